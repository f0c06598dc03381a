// Building maps. Where several rows have one site, the first stands for it: as unsigned, -1 is beyond every row.
#include "sparse/walk.cuh"

namespace plugsmith::sparse {
namespace {

constexpr int kSide = 3;
constexpr int kClearingWarps = 4;  // So many share the taps of 32 rows.

template <int Side>
__global__ void __launch_bounds__(kThreads)
    mark_kernel(const Walk<Side> walk, const Tree tree, int level, bool keep_numbers) {
  walk.for_each_patch(tree, blockIdx.y, false,
                      [&](const Patch<Side>& patch) { patch.mark(tree, level, keep_numbers); });
}

/// Maps from the sources to the tree's ranks: fills `table`, which is [taps, capacity] and starts as -1.
template <int Side>
PLUGSMITH_DEVICE void claim(const Walk<Side>& walk, int number, const Tree& tree, int32_t* table) {
  walk.for_each_patch(tree, number, false, [&](const Patch<Side>& patch) {
    int32_t ranks[Side * Side];
    patch.find(tree, ranks);
    patch.for_each(ranks, tree.capacity(), [&](uint32_t offset, int32_t rank) {
      if (rank >= 0) {
        atomic_min(reinterpret_cast<uint32_t*>(table) + (offset + rank), static_cast<uint32_t>(patch.row));
      }
    });
  });
}

/// Maps from the targets to the tree's rows, or without `rows` to its ranks.
PLUGSMITH_DEVICE void look_up(const Walk<kSide>& walk, int number, const Tree& tree, const int32_t* rows,
                              int32_t* map) {
  walk.for_each_patch(tree, number, true, [&](const Patch<kSide>& patch) {
    int32_t found[kSide * kSide];
    patch.find(tree, found);
    PLUGSMITH_UNROLL
    for (int32_t& rank : found) {
      rank = rows != nullptr && rank >= 0 ? rows[rank] : rank;
    }
    patch.for_each(found, walk.rows(), [&](uint32_t offset, int32_t row) { map[offset + patch.row] = row; });
  });
}

__global__ void __launch_bounds__(kThreads) claim_kernel(const Walk<1> walk, const Tree tree) {
  claim(walk, 0, tree, tree.rows());
}

__global__ void __launch_bounds__(kThreads) look_up_kernel(const Walk<kSide> walk, const Tree tree, int32_t* map) {
  look_up(walk, blockIdx.y, tree, tree.rows(), map);
}

/// Lists the tree's sites, and empties the map that leads to them. The sites crowd in a few parts of the grid, so this
/// deals out the leaves more finely than rank_kernel could.
__global__ void __launch_bounds__(kThreads) list_kernel(const Tree tree, const Resampling problem) {
  pdl_wait_and_trigger();
  const int32_t total = tree.ledger(tree.leaf_level()).total;
  for_each_item(tree.words_in(tree.leaf_level()), [&](int32_t slot) { list_leaf(tree, slot, problem.indices); });
  const int32_t count = lesser(total, tree.capacity());
  for_each_item(int64_t{divide_up(count, kWarpSize)} * kClearingWarps * kWarpSize, [&](int64_t item) {
    const auto warp = static_cast<uint32_t>(item / kWarpSize);
    const auto row = static_cast<int32_t>(warp / kClearingWarps * kWarpSize + threadIdx.x % kWarpSize);
    for (auto tap = static_cast<int>(warp % kClearingWarps); tap < problem.window.taps() && row < count;
         tap += kClearingWarps) {
      problem.map[tap * problem.capacity + row] = -1;
    }
  });
  for_each_item(1, [&](int /*item*/) {
    *problem.count = count;
    *problem.overflow = total > count ? 1 : 0;
  });
}

/// The first rows of blocks fill the map to the listed sites, and any others the one among them.
__global__ void __launch_bounds__(kThreads)
    link_kernel(const Walk<kSide> walk, const Walk<kSide> inner, const Tree tree, int32_t* map, int32_t* inner_map) {
  if (const auto number = static_cast<int>(blockIdx.y); number < walk.patches()) {
    claim(walk, number, tree, map);
  } else {
    pdl_wait();  // The previous kernel lists these sites.
    look_up(inner, number - walk.patches(), tree, nullptr, inner_map);
  }
}

template <int Side>
Status build(const Tree& tree, const Walk<Side>& walk, bool is_listed, Stream stream) {
  return build_tree(tree, !is_listed, stream, [&](int level) {
    return walk.launch(mark_kernel<Side>, stream, tree, level, is_listed && level > 0 && level == tree.leaf_level());
  });
}

}  // namespace

Status run(const Lookup& problem) {
  const Tree tree(problem.sources.lattice, problem.sources.rows, problem.scratch);
  const Walk<1> in_place(problem.sources, Window(), true);
  PLUGSMITH_TRY(build(tree, in_place, false, problem.stream));
  PLUGSMITH_TRY(in_place.launch(claim_kernel, problem.stream, tree));
  return Walk<kSide>(problem.targets, problem.window, !problem.transposed)
      .launch(look_up_kernel, problem.stream, tree, problem.map);
}

Status run(const Resampling& problem) {
  const Tree tree(problem.lattice, problem.capacity, problem.scratch);
  const Walk<kSide> walk(problem.sources, problem.window, problem.transposed);
  const Walk<kSide> inner({problem.indices, problem.count, problem.capacity, problem.lattice}, problem.inner_window,
                          true);
  PLUGSMITH_TRY(build(tree, walk, true, problem.stream));
  PLUGSMITH_TRY(launch_with_pdl(list_kernel, spread(greater(tree.most_words(tree.leaf_level()), problem.capacity)),
                                problem.stream, tree, problem));
  const dim3 grid = grid_for(greater(problem.sources.rows, problem.capacity),
                             walk.patches() + (problem.inner_map != nullptr ? inner.patches() : 0));
  return launch(link_kernel, {grid, kThreads, 0, problem.stream, true}, walk, inner, tree, problem.map,
                problem.inner_map);
}

}  // namespace plugsmith::sparse
