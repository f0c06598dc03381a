// An index of a lattice's sites: a tree of bitmaps, whose words also count the bits before them in their level.
//
// A site's key is its cell's number, with the last axis padded to whole words. The top level is dense. Each bit that is
// set there has one word in the next level, and so on down to the leaves, whose bits are the sites. So a site's rank
// among all keys follows from one load a level, which also answers for its neighbours along the last axis.
//
// Unlike a hash table, it is the same whatever order threads run in, and it sorts the sites for free: neighbouring rows
// then share their neighbours, and lack the same taps. Building it takes two kernels a level. Grids of 16 million cells
// have one level, and each further level multiplies that by 32.
#pragma once

#include "plugsmith/device/atomic.h"
#include "plugsmith/kernels/teams.h"
#include "sparse/problem.h"
#include "sparse/sites.cuh"
#include "sparse/spread.cuh"

namespace plugsmith::sparse {

constexpr int kMostRankThreads = 1024;

struct alignas(8) Word {
  uint32_t bits;
  int32_t before;

  /// The bit's rank, or -1 if it is not set.
  PLUGSMITH_DEVICE int32_t rank(int bit) const {
    const uint32_t up_to = bits << (31 - bit);
    return static_cast<int32_t>(up_to) < 0 ? before + count_bits(up_to) - 1 : -1;
  }
};

/// What the blocks that count a level's bits tell each other.
struct Ledger {
  int32_t tickets;
  int32_t total;
  int32_t shares[TreePlan::kMostScanBlocks];  ///< One more than each block's count; 0 until that is known
};
static_assert(sizeof(Ledger) == TreePlan::kLedgerWords * sizeof(Word));

class Tree {
 public:
  /// Sites beyond the first `capacity` are lost. It keeps one more, to know that there were.
  Tree(const Lattice& lattice, int32_t capacity, int64_t* scratch)
      : lattice_(lattice),
        plan_(lattice),
        radices_{Radix<int32_t>(lattice.extents[0]), Radix<int32_t>(lattice.extents[1]),
                 Radix<int32_t>(divide_up(lattice.extents[2], 32))},
        slots_(capacity + 1),
        size_(plan_.words(capacity).value()),
        scratch_(scratch) {}

  PLUGSMITH_HOST_DEVICE const Lattice& lattice() const { return lattice_; }
  PLUGSMITH_HOST_DEVICE int leaf_level() const { return plan_.levels - 1; }
  PLUGSMITH_HOST_DEVICE int32_t capacity() const { return slots_ - 1; }
  PLUGSMITH_HOST_DEVICE int64_t size() const { return size_; }
  PLUGSMITH_HOST_DEVICE int32_t most_words(int level) const {
    return level == 0 ? static_cast<int32_t>(plan_.top_words) : slots_;
  }

  PLUGSMITH_DEVICE int64_t* memory() const { return scratch_; }
  PLUGSMITH_DEVICE Ledger& ledger(int level) const { return reinterpret_cast<Ledger*>(scratch_)[level]; }
  PLUGSMITH_DEVICE Word* words(int level) const {
    return reinterpret_cast<Word*>(&ledger(plan_.levels)) +
           (level == 0 ? 0 : plan_.top_words + int64_t{level - 1} * slots_);
  }

  /// How many words a level has. The one above must be complete.
  PLUGSMITH_DEVICE int32_t words_in(int level) const {
    return level == 0 ? most_words(0) : lesser(ledger(level - 1).total, most_words(level));
  }

  /// The room after the tree has one of two tables: the first row that has each rank, or each leaf's number.
  PLUGSMITH_HOST_DEVICE int32_t* rows() const { return reinterpret_cast<int32_t*>(scratch_ + size_); }
  PLUGSMITH_DEVICE int64_t* leaf_numbers() const { return scratch_ + size_; }

  /// The number of a leaf is its sites' key divided by 32. These give that of a plane's first, and of a line's.
  PLUGSMITH_DEVICE int64_t plane_of(int32_t batch, int32_t z) const {
    return (int64_t{batch} * lattice_.extents[0] + z) * lattice_.extents[1] * radices_[2].value();
  }
  PLUGSMITH_DEVICE int64_t line_of(int64_t plane, int32_t y) const { return plane + int64_t{y} * radices_[2].value(); }

  PLUGSMITH_DEVICE Point first_point_of(int64_t leaf) const {
    Point point{};
    PLUGSMITH_UNROLL
    for (int axis = kAxes - 1; axis >= 0; --axis) {
      const Radix<int32_t>& radix = radices_[axis];
      const int64_t rest = leaf <= INT32_MAX ? static_cast<int32_t>(leaf) / radix : leaf / radix.value();
      point.at[axis] = static_cast<int32_t>(leaf - rest * radix.value());
      leaf = rest;
    }
    point.batch = static_cast<int32_t>(leaf);
    point.at[2] *= 32;
    return point;
  }

  PLUGSMITH_DEVICE int32_t top_slot(int64_t leaf) const {
    return static_cast<int32_t>(leaf >> (TreePlan::kBitsPerLevel * leaf_level()));
  }

  PLUGSMITH_DEVICE int bit_towards(int64_t leaf, int level) const {
    return static_cast<int>(leaf >> (TreePlan::kBitsPerLevel * (leaf_level() - 1 - level))) & 31;
  }

 private:
  Lattice lattice_;
  TreePlan plan_;
  Radix<int32_t> radices_[kAxes];  ///< The radices of a leaf's number
  int32_t slots_;
  int64_t size_;
  int64_t* scratch_;
};

struct Totals {
  int32_t before;  ///< The total of the threads before this one
  int32_t all;
};

/// A block-wide prefix sum. Unlike scan_warps, it takes no longer with 32 warps than with 4. `partial` is shared, with
/// room for each warp.
PLUGSMITH_DEVICE Totals scan_block(int32_t own, int32_t* partial) {
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  const int warp = static_cast<int>(threadIdx.x / kWarpSize);
  const int32_t in_warp = warp_scan<Sum>(own);
  if (lane == kWarpSize - 1) {
    partial[warp] = in_warp;
  }
  __syncthreads();
  const int32_t up_to = warp_scan<Sum>(lane < static_cast<int>(blockDim.x / kWarpSize) ? partial[lane] : 0);
  return {shuffle(up_to, warp) - partial[warp] + in_warp - own, shuffle(up_to, kWarpSize - 1)};
}

/// The sum of the shares before this block's. Tickets go to blocks that run already, so the wait always ends.
PLUGSMITH_DEVICE int32_t count_before(Ledger& ledger, int ticket, int32_t share, int32_t* partial) {
  volatile int32_t* shares = ledger.shares;
  if (threadIdx.x == 0) {
    shares[ticket] = share + 1;
  }
  int32_t known = static_cast<int>(threadIdx.x) < ticket ? 0 : 1;
  while (known == 0) {
    known = shares[threadIdx.x];
  }
  return scan_block(known - 1, partial).all;
}

/// Writes the indices of a leaf's sites, each in the row of its rank.
PLUGSMITH_DEVICE void list_leaf(const Tree& tree, int32_t slot, int32_t* indices) {
  auto word = load<Word>(tree.words(tree.leaf_level()) + slot);
  if (word.bits == 0) {
    return;
  }
  Point point = tree.first_point_of(tree.leaf_level() == 0 ? slot : tree.leaf_numbers()[slot]);
  const int32_t first = point.at[2];
  const auto list = [&](const auto& write) {
    const int32_t end = lesser(word.before + count_bits(word.bits), tree.capacity());
    PLUGSMITH_NO_UNROLL
    for (int32_t row = word.before; row < end; ++row, word.bits &= word.bits - 1) {
      point.at[2] = first + lowest_bit(word.bits);
      write(row);
    }
  };
  if (holds_points(indices, tree.lattice())) {
    list([&](int32_t row) { store(reinterpret_cast<Point*>(indices) + row, point); });
  } else {
    list([&](int32_t row) { write_point(indices, tree.lattice().rank, row, point); });
  }
}

/// Completes a level whose bits are set, in one pass.
static __global__ void __launch_bounds__(kMostRankThreads) rank_kernel(const Tree tree, int level) {
  Ledger& ledger = tree.ledger(level);
  const int32_t size = tree.words_in(level);
  int32_t* shared_ticket = shared_memory<int32_t>();
  if (threadIdx.x == 0) {
    *shared_ticket = atomic_add(&ledger.tickets, 1);
  }
  __syncthreads();
  const int ticket = *shared_ticket;
  const int32_t span = divide_up(size, gridDim.x * blockDim.x);
  const int32_t begin = lesser(static_cast<int32_t>(ticket * blockDim.x + threadIdx.x) * span, size);
  const int32_t end = lesser(begin + span, size);
  Word* words = tree.words(level);
  pdl_wait_and_trigger();  // The previous kernel writes only the bits, and has itself waited for all else.
  int32_t own = 0;
  for (int32_t slot = begin; slot < end; ++slot) {
    own += count_bits(words[slot].bits);
  }
  const Totals threads = scan_block(own, shared_ticket + kWarpSize);
  const int32_t blocks_before = count_before(ledger, ticket, threads.all, shared_ticket + 2 * kWarpSize);

  int32_t before = blocks_before + threads.before;
  PLUGSMITH_NO_UNROLL
  for (int32_t slot = begin; slot < end && own > 0; ++slot) {
    if (const uint32_t bits = words[slot].bits; bits != 0) {
      words[slot].before = before;
      before += count_bits(bits);
    }
  }
  if (ticket == static_cast<int>(gridDim.x) - 1 && threadIdx.x == 0) {
    ledger.total = blocks_before + threads.all;
  }
}

static __global__ void __launch_bounds__(kThreads) clear_kernel(const Tree tree, bool has_rows) {
  pdl_wait_and_trigger();
  for_each_item(tree.size(), [&](int64_t word) { tree.memory()[word] = 0; });
  for_each_item(has_rows ? tree.capacity() : 0, [&](int32_t rank) { tree.rows()[rank] = -1; });
}

/// Queues the kernels that build the tree, and with `has_rows` empty its table of rows. `mark(level)` queues the kernel
/// that sets a level's bits.
template <class Mark>
Status build_tree(const Tree& tree, bool has_rows, Stream stream, const Mark& mark) {
  PLUGSMITH_TRY(launch_with_pdl(clear_kernel, spread(tree.size() / 4), stream, tree, has_rows));
  const int most_blocks = lesser(TreePlan::kMostScanBlocks, device_limits().multiprocessors);
  for (int level = 0; level <= tree.leaf_level(); ++level) {
    PLUGSMITH_TRY(mark(level));
    const int threads =  // At least one for each block
        power_of_two(divide_up(tree.most_words(level), most_blocks), TreePlan::kMostScanBlocks, kMostRankThreads);
    const Grid grid{lesser(divide_up(tree.most_words(level), threads), most_blocks), threads,
                    3 * kWarpSize * sizeof(int32_t)};
    PLUGSMITH_TRY(launch_with_pdl(rank_kernel, grid, stream, tree, level));
  }
  return {};
}

}  // namespace plugsmith::sparse
