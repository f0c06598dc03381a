// Keys that sort as their values do, and a radix selection of the candidates for a line's first few places.
//
// A histogram finds the first 11 bits of the last key that is wanted, and if many keys share those, a second finds 11
// more. Every key up to those bits is a candidate, so there may be more than were asked for, and the sort that follows
// settles the ties.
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
constexpr int kSelectItems = 12;
constexpr int kSelectSpan = kSelectThreads * kSelectItems;
constexpr int kDigitBits = 11;
constexpr int kBins = 1 << kDigitBits;
constexpr int kOwnBins = kBins / kSelectThreads;
constexpr int kMostSurplus = 4096;  ///< So many more candidates cost the sort less than a second histogram costs.
constexpr int32_t kCollected = -1;  ///< In the first bin of a second histogram that was not needed

/// Each line has two histograms and a count of its candidates. They start as zeros.
struct Selections {
  int32_t* histograms;
  int32_t* counts;

  static constexpr size_t kBytesPerLine = (2 * kBins + 1) * sizeof(int32_t);

  /// `scratch` is aligned to 16 bytes.
  Selections(void* scratch, int64_t lines)
      : histograms(static_cast<int32_t*>(scratch)), counts(histograms + 2 * kBins * lines) {}

  PLUGSMITH_DEVICE int32_t* histogram(int64_t line, int pass) const { return histograms + (2 * line + pass) * kBins; }
};

struct Cut {
  int32_t bin;
  int32_t wanted;   ///< How many to take from that bin
  int32_t surplus;  ///< How many more it has
};

/// A block's shared memory.
struct SelectMemory {
  char teams[kTeamSharedBytes];
  Cut cut;
  int32_t first_place;
  int32_t histogram[kBins];
};

/// The bin in which the count reaches `wanted`. `counts` are those of the thread's own bins.
PLUGSMITH_DEVICE Cut find_cut(const Lanes<int32_t, kOwnBins>& counts, int32_t wanted) {
  int32_t own = 0;
  PLUGSMITH_UNROLL
  for (int bin = 0; bin < kOwnBins; ++bin) {
    own += counts[bin];
  }
  int32_t before = sum_before(own);
  Cut& cut = shared_memory<SelectMemory>()->cut;
  PLUGSMITH_UNROLL
  for (int bin = 0; bin < kOwnBins; ++bin) {
    if (before < wanted && before + counts[bin] >= wanted) {
      cut = {static_cast<int32_t>(threadIdx.x) * kOwnBins + bin, wanted - before, before + counts[bin] - wanted};
    }
    before += counts[bin];
  }
  __syncthreads();
  return cut;
}

/// The keys at `first` and on, which are a block's width apart. Some may lie beyond the line.
template <class Key>
struct OwnKeys {
  Lanes<Key, kSelectItems> keys;
  int32_t first;
  int32_t length;

  PLUGSMITH_DEVICE int32_t position(int item) const { return first + item * kSelectThreads; }
  PLUGSMITH_DEVICE bool has(int item) const { return position(item) < length; }
  PLUGSMITH_DEVICE int32_t digits(int item) const {
    return static_cast<int32_t>(keys[item] >> (8 * sizeof(Key) - 2 * kDigitBits));
  }
};

/// Pass 0 counts the keys' first digits. Pass 1 counts the second digits of those whose first is that of `last`.
template <int Pass, class Key>
PLUGSMITH_DEVICE void count_digits(const OwnKeys<Key>& own, int32_t last, int32_t* histogram) {
  PLUGSMITH_UNROLL
  for (int item = 0; item < kSelectItems; ++item) {
    if (own.has(item) && (Pass == 0 || own.digits(item) / kBins == last / kBins)) {
      atomic_add(histogram + (Pass == 0 ? own.digits(item) / kBins : own.digits(item) % kBins), 1);
    }
  }
}

/// Appends the block's keys whose digits are at most `last` to the line's `items`, with one atomic addition.
template <class Key>
PLUGSMITH_DEVICE void collect(const OwnKeys<Key>& own, int32_t last, int32_t* count, SortItem<Key>* items) {
  uint32_t taken = 0;
  PLUGSMITH_UNROLL
  for (int item = 0; item < kSelectItems; ++item) {
    taken |= own.has(item) && own.digits(item) <= last ? 1U << item : 0;
  }
  const int32_t before = sum_before(count_bits(taken));
  int32_t& first_place = shared_memory<SelectMemory>()->first_place;
  if (threadIdx.x == kSelectThreads - 1) {
    first_place = atomic_add(count, before + count_bits(taken));
  }
  __syncthreads();
  SortItem<Key>* next = items + first_place + before;
  PLUGSMITH_UNROLL
  for (int item = 0; item < kSelectItems; ++item) {
    if ((taken >> item & 1) != 0) {
      store(next++, SortItem<Key>{own.keys[item], own.position(item)});
    }
  }
}

template <class Unused>
__global__ void clear_kernel(Selections selections) {
  pdl_wait_and_trigger();
  for (unsigned bin = threadIdx.x; bin < 2 * kBins; bin += blockDim.x) {
    selections.histogram(blockIdx.x, 0)[bin] = 0;
  }
  if (threadIdx.x == 0) {
    selections.counts[blockIdx.x] = 0;
  }
}

/// Pass 0 fills a histogram. Pass 1 fills the other or collects, and pass 2 collects if pass 1 has not.
/// `keys(line, position)` gives a key.
template <int Pass, class Keys, class Key>
__global__ void __launch_bounds__(kSelectThreads, 1024 / kSelectThreads)
    select_kernel(const Keys keys, int32_t length, int32_t wanted, Radix<int32_t> parts, Selections selections,
                  SortItem<Key>* items) {
  int32_t* histogram = shared_memory<SelectMemory>()->histogram;
  for (unsigned bin = threadIdx.x; bin < kBins && Pass < 2; bin += kSelectThreads) {
    histogram[bin] = 0;
  }
  __syncthreads();
  pdl_wait();
  if constexpr (Pass < 2) {  // See SortPass.
    pdl_trigger();
  }
  const int32_t line = static_cast<int32_t>(blockIdx.x) / parts;
  if (Pass == 2 && *selections.histogram(line, 1) == kCollected) {
    return;
  }
  Lanes<Lanes<int32_t, kOwnBins>, 2> counts{};
  PLUGSMITH_UNROLL
  for (int pass = 0; pass < Pass; ++pass) {
    counts[pass] = load_lanes<kOwnBins>(selections.histogram(line, pass) + threadIdx.x * kOwnBins);
  }

  const int32_t begin = static_cast<int32_t>(blockIdx.x) % parts * kSelectSpan;
  int32_t last = 0;  // The greatest digits that a candidate may have
  bool collects = Pass == 2;
  for (int32_t start = begin; start < length; start += parts.value() * kSelectSpan) {
    OwnKeys<Key> own{{}, start + static_cast<int32_t>(threadIdx.x), length};
    PLUGSMITH_UNROLL
    for (int item = 0; item < kSelectItems; ++item) {
      own.keys[item] = keys(line, lesser(own.position(item), length - 1));
    }
    if (Pass > 0 && start == begin) {  // Only now, so that the keys and the counts have been in flight together.
      const Cut cut = find_cut(counts[0], wanted);
      last = cut.bin * kBins + (Pass == 2 ? find_cut(counts[1], cut.wanted).bin : kBins - 1);
      collects |= cut.surplus <= lesser(wanted, kMostSurplus);
    }
    if (collects) {
      collect(own, last, selections.counts + line, items + int64_t{line} * length);
    } else {
      count_digits<Pass>(own, last, histogram);
    }
  }

  if (!collects) {
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < kBins; bin += kSelectThreads) {
      if (histogram[bin] != 0) {
        atomic_add(selections.histogram(line, Pass) + bin, histogram[bin]);
      }
    }
  } else if (Pass == 1 && begin == 0 && threadIdx.x == 0) {
    *selections.histogram(line, 1) = kCollected;
  }
}

/// Leaves each line's candidates at the start of its `length` items, in no order.
template <class Keys, class Key>
Status select_candidates(Stream stream, const Keys& keys, int64_t lines, int32_t length, int32_t wanted,
                         Selections selections, SortItem<Key>* items) {
  const int64_t parts =
      std::min<int64_t>(divide_up(length, kSelectSpan), divide_up(resident_blocks(kSelectThreads), lines));
  PLUGSMITH_TRY(launch_with_pdl(clear_kernel<Key>, {lines, 1024}, stream, selections));
  for (const auto kernel : {select_kernel<0, Keys, Key>, select_kernel<1, Keys, Key>, select_kernel<2, Keys, Key>}) {
    PLUGSMITH_TRY(launch_with_pdl(kernel, {lines * parts, kSelectThreads, sizeof(SelectMemory)}, stream, keys, length,
                                  wanted, Radix<int32_t>(parts), selections, items));
  }
  return {};
}

}  // namespace detail
}  // namespace plugsmith
