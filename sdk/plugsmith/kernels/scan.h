// Running totals along lines. `prologue(line, position)` gives a value, and `epilogue(line, position, total)` takes the
// total up to and including it. The order of the sums depends only on the shape and the GPU, so results repeat.
#pragma once

#include "plugsmith/dim.h"
#include "plugsmith/kernels/chain.h"
#include "plugsmith/kernels/lanes.h"
#include "plugsmith/kernels/teams.h"

namespace plugsmith {
namespace detail {

constexpr int kScanThreads = 256;
constexpr int kScanItems = 8;
constexpr int kWarpSpan = kWarpSize * kScanItems;
/// The limit for all lines together, when they are too few to fill the GPU and so are cut
constexpr int kMostSegments = 1024;

template <class Index>
struct Segments {
  Radix<Index> per_line;
  Index span;
  Index length;

  PLUGSMITH_DEVICE Index line() const { return static_cast<Index>(blockIdx.x) / per_line; }
  PLUGSMITH_DEVICE Index number() const { return static_cast<Index>(blockIdx.x) % per_line; }
  PLUGSMITH_DEVICE Index begin() const { return number() * span; }
  PLUGSMITH_DEVICE Index end() const { return begin() + lesser(span, length - begin()); }
};

/// A warp's elements, lane by lane, so that each load is one contiguous run.
template <class Combine, class T, class Prologue, class Index>
PLUGSMITH_DEVICE Lanes<T, kScanItems> read_span(const Prologue& prologue, Index line, Index first, Index end) {
  Lanes<T, kScanItems> values;
  PLUGSMITH_UNROLL
  for (int item = 0; item < kScanItems; ++item) {
    const Index position = first + item * kWarpSize;
    const T value = prologue(line, lesser<Index>(position, end - 1));
    values[item] = position < end ? value : Combine::template kIdentity<T>;
  }
  return values;
}

template <class Index>
PLUGSMITH_DEVICE Index own_position() {
  return static_cast<Index>(threadIdx.x / kWarpSize * kWarpSpan + threadIdx.x % kWarpSize);
}

template <class Combine, class T, class Prologue, class Index>
__global__ void __launch_bounds__(kScanThreads)
    total_kernel(const Prologue prologue, Segments<Index> segments, T* totals) {
  pdl_wait_and_trigger();
  T total = Combine::template kIdentity<T>;
  for (Index first = segments.begin(); first < segments.end(); first += kScanThreads * kScanItems) {
    const auto values = read_span<Combine, T>(prologue, segments.line(), first + own_position<Index>(), segments.end());
    PLUGSMITH_UNROLL
    for (int item = 0; item < kScanItems; ++item) {
      total = Combine()(total, values[item]);
    }
  }
  total = team_reduce<Combine>(total, kScanThreads);
  if (threadIdx.x == 0) {
    totals[blockIdx.x] = total;
  }
}

template <class Combine, class T, class Prologue, class Epilogue, class Index>
__global__ void __launch_bounds__(2 * kScanThreads)
    scan_kernel(const Prologue prologue, const Epilogue epilogue, Segments<Index> segments, const T* totals) {
  pdl_wait_and_trigger();
  T carried = Combine::template kIdentity<T>;
  if (segments.number() > 0) {
    for (Index earlier = threadIdx.x; earlier < segments.number(); earlier += blockDim.x) {
      carried = Combine()(carried, totals[blockIdx.x - 1 - earlier]);
    }
    carried = team_reduce<Combine>(carried, static_cast<int>(blockDim.x));
  }
  const Index line = segments.line();
  const Index end = segments.end();
  for (Index first = segments.begin(); first < end; first += blockDim.x * kScanItems) {
    auto values = read_span<Combine, T>(prologue, line, first + own_position<Index>(), end);
    T total = Combine::template kIdentity<T>;
    PLUGSMITH_UNROLL
    for (int item = 0; item < kScanItems; ++item) {
      values[item] = Combine()(total, warp_scan<Combine>(values[item]));
      total = shuffle(values[item], kWarpSize - 1);
    }
    const WarpTotals<T> warps = scan_warps<Combine>(total);
    const T before = Combine()(carried, warps.before);
    PLUGSMITH_UNROLL
    for (int item = 0; item < kScanItems; ++item) {
      if (const Index position = first + own_position<Index>() + item * kWarpSize; position < end) {
        epilogue(line, position, Combine()(before, values[item]));
      }
    }
    carried = Combine()(carried, warps.all);
  }
}

template <class Combine, class T, class Prologue, class Epilogue, class Index>
__global__ void __launch_bounds__(kScanThreads)
    serial_scan_kernel(const Prologue prologue, const Epilogue epilogue, Index lines, Index length) {
  pdl_wait_and_trigger();
  const Index line = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
  T total = Combine::template kIdentity<T>;
  for (Index first = 0; first < length && line < lines; first += kScanItems) {
    Lanes<T, kScanItems> values;
    PLUGSMITH_UNROLL
    for (int item = 0; item < kScanItems; ++item) {
      values[item] = prologue(line, lesser<Index>(first + item, length - 1));
    }
    PLUGSMITH_UNROLL
    for (int item = 0; item < kScanItems; ++item) {
      if (first + item < length) {
        epilogue(line, first + item, total = Combine()(total, values[item]));
      }
    }
  }
}

}  // namespace detail

inline Dim scan_scratch_bytes() { return detail::kMostSegments * sizeof(int64_t); }

/// Queues the scan. `stride` is the distance in memory between a line's neighbours, which decides how threads are laid
/// out.
template <class Combine, class Index, class Prologue, class Epilogue>
Status run_scan(Stream stream, const Prologue& prologue, const Epilogue& epilogue, void* scratch, int64_t lines,
                int64_t length, int64_t stride) {
  using namespace detail;
  using T = decltype(prologue(Index{}, Index{}));
  if (lines == 0 || length == 0) {
    return {};
  }
  if (length <= 16 || (stride >= 8 && lines * 8 >= length)) {
    return launch_with_pdl(serial_scan_kernel<Combine, T, Prologue, Epilogue, Index>, {divide_up(lines, 64), 64},
                           stream, prologue, epilogue, static_cast<Index>(lines), static_cast<Index>(length));
  }
  constexpr int kSpan = kScanThreads * kScanItems;
  const int64_t cuts = length <= 4 * kSpan ? 1 : std::max<int64_t>(kMostSegments / lines, 1);
  const int64_t span = round_up(divide_up(length, cuts), kSpan);
  const int64_t per_line = divide_up(length, span);
  const Segments<Index> segments{Radix<Index>(per_line), static_cast<Index>(span), static_cast<Index>(length)};
  if (per_line > 1) {
    PLUGSMITH_TRY(launch_with_pdl(total_kernel<Combine, T, Prologue, Index>,
                                  {lines * per_line, kScanThreads, kTeamSharedBytes}, stream, prologue, segments,
                                  static_cast<T*>(scratch)));
  }
  // Whole lines are covered in equal steps, so that no last step runs nearly empty.
  const int64_t warps = divide_up(length, kWarpSpan);
  const int threads =
      per_line > 1 ? kScanThreads : kWarpSize * static_cast<int>(divide_up(warps, divide_up(warps, 16)));
  return launch_with_pdl(scan_kernel<Combine, T, Prologue, Epilogue, Index>,
                         {lines * per_line, threads, kTeamSharedBytes}, stream, prologue, epilogue, segments,
                         static_cast<const T*>(scratch));
}

}  // namespace plugsmith
