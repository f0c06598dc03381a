// Keys that sort as their values do, and a radix selection of the candidates for a line's first few places.
//
// Two histograms find the first 22 bits of the last key that is wanted. Every key up to those bits is a candidate, so
// there may be more than were asked for, and the sort that follows settles the ties.
#pragma once

#include "plugsmith/device/atomic.h"
#include "plugsmith/kernels/chain.h"
#include "plugsmith/kernels/lanes.h"
#include "plugsmith/kernels/teams.h"

namespace plugsmith {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

/// A value's sort key. Both zeros are equal, and NaN is the greatest.
template <class T>
PLUGSMITH_DEVICE KeyOf<T> key_of(T value) {
  using Key = KeyOf<T>;
  constexpr Key kTop = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    const Key bits = bit_cast<Key>(value == 0 ? T(0) : value);
    return std::isnan(value) ? ~Key{0} : (bits & kTop) != 0 ? ~bits : bits | kTop;
  } else {
    return (static_cast<Key>(value) << 8 * (sizeof(Key) - sizeof(T))) ^ (std::is_signed_v<T> ? kTop : 0);
  }
}

template <class Key>
struct alignas(2 * sizeof(Key)) SortItem {
  Key key;
  int32_t position;
};

namespace detail {

constexpr int kSelectThreads = 256;
constexpr int kSelectItems = 8;
constexpr int kDigitBits = 11;
constexpr int kBins = 1 << kDigitBits;
constexpr size_t kSelectSharedBytes = kTeamSharedBytes + (kBins + 2) * sizeof(int32_t);

/// One line's state. It starts as zeros.
struct Selection {
  int32_t histograms[2][kBins];
  int32_t candidates;
};

struct Cut {
  int32_t bin;
  int32_t wanted;  ///< How many to take from that bin
};

/// The bin in which the count reaches `wanted`.
PLUGSMITH_DEVICE Cut find_cut(const int32_t* histogram, int32_t wanted) {
  constexpr int kOwn = kBins / kSelectThreads;
  Lanes<int32_t, kOwn> counts;
  int32_t own = 0;
  PLUGSMITH_UNROLL
  for (int bin = 0; bin < kOwn; ++bin) {
    own += counts[bin] = histogram[threadIdx.x * kOwn + bin];
  }
  int32_t before = sum_before(own);
  Cut* cut = reinterpret_cast<Cut*>(shared_memory<char>() + kTeamSharedBytes);
  PLUGSMITH_UNROLL
  for (int bin = 0; bin < kOwn; ++bin) {
    if (before < wanted && before + counts[bin] >= wanted) {
      *cut = {static_cast<int32_t>(threadIdx.x) * kOwn + bin, wanted - before};
    }
    before += counts[bin];
  }
  __syncthreads();
  return *cut;
}

template <class Unused>
__global__ void clear_kernel(Selection* selections) {
  pdl_wait_and_trigger();
  auto* words = reinterpret_cast<int32_t*>(selections + blockIdx.x);
  for (unsigned word = threadIdx.x; word < sizeof(Selection) / sizeof(int32_t); word += blockDim.x) {
    words[word] = 0;
  }
}

/// Passes 0 and 1 fill a histogram each, and pass 2 collects. `keys(line, position)` gives a key.
template <int Pass, class Keys, class Key>
__global__ void __launch_bounds__(kSelectThreads)
    select_kernel(const Keys keys, int32_t length, int32_t wanted, Radix<int32_t> parts, Selection* selections,
                  SortItem<Key>* items) {
  pdl_wait_and_trigger();
  const int32_t line = static_cast<int32_t>(blockIdx.x) / parts;
  Selection& selection = selections[line];
  int32_t prefix = 0;
  for (int pass = 0; pass < Pass; ++pass) {
    const Cut cut = find_cut(selection.histograms[pass], wanted);
    prefix = prefix * kBins + cut.bin;
    wanted = cut.wanted;
  }
  int32_t* histogram = reinterpret_cast<int32_t*>(shared_memory<char>() + kTeamSharedBytes + sizeof(Cut));
  for (unsigned bin = threadIdx.x; bin < kBins && Pass < 2; bin += kSelectThreads) {
    histogram[bin] = 0;
  }
  __syncthreads();

  constexpr int kSpan = kSelectThreads * kSelectItems;
  for (int64_t first = static_cast<int32_t>(blockIdx.x) % parts * kSpan + threadIdx.x; first < length;
       first += parts.value() * kSpan) {
    Lanes<Key, kSelectItems> own;
    PLUGSMITH_UNROLL
    for (int item = 0; item < kSelectItems; ++item) {
      own[item] = keys(line, static_cast<int32_t>(lesser<int64_t>(first + item * kSelectThreads, length - 1)));
    }
    PLUGSMITH_UNROLL
    for (int item = 0; item < kSelectItems; ++item) {
      const int64_t position = first + item * kSelectThreads;
      const auto digits = static_cast<int32_t>(own[item] >> (8 * sizeof(Key) - 2 * kDigitBits));
      if (position < length && Pass == 2 && digits <= prefix) {
        items[int64_t{line} * length + atomic_add(&selection.candidates, 1)] = {own[item],
                                                                                static_cast<int32_t>(position)};
      } else if (position < length && (Pass == 0 || (Pass == 1 && digits / kBins == prefix))) {
        atomic_add(histogram + (Pass == 0 ? digits / kBins : digits % kBins), 1);
      }
    }
  }

  __syncthreads();
  for (unsigned bin = threadIdx.x; bin < kBins && Pass < 2; bin += kSelectThreads) {
    if (histogram[bin] != 0) {
      atomic_add(&selection.histograms[Pass % 2][bin], histogram[bin]);
    }
  }
}

/// Leaves each line's candidates at the start of its `length` items, in no order.
template <class Keys, class Key>
Status select_candidates(Stream stream, const Keys& keys, int64_t lines, int32_t length, int32_t wanted,
                         Selection* selections, SortItem<Key>* items) {
  const int64_t parts = std::min<int64_t>(divide_up(length, kSelectThreads * kSelectItems),
                                          divide_up(resident_blocks(kSelectThreads), lines));
  PLUGSMITH_TRY(launch_with_pdl(clear_kernel<Key>, {lines, 1024}, stream, selections));
  for (const auto kernel : {select_kernel<0, Keys, Key>, select_kernel<1, Keys, Key>, select_kernel<2, Keys, Key>}) {
    PLUGSMITH_TRY(launch_with_pdl(kernel, {lines * parts, kSelectThreads, kSelectSharedBytes}, stream, keys, length,
                                  wanted, Radix<int32_t>(parts), selections, items));
  }
  return {};
}

}  // namespace detail
}  // namespace plugsmith
