// Building maps. Where several rows have one site, the first stands for it: as unsigned, -1 is beyond every row.
#include "sparse/walk.cuh"

namespace plugsmith::sparse {
namespace {

constexpr int kSide = 3;

template <int Side>
__global__ void __launch_bounds__(kThreads)
    mark_kernel(const Walk<Side> walk, const Tree tree, int level, bool keep_numbers) {
  pdl_wait_and_trigger();
  walk.for_each_patch(tree, false, [&](const Patch<Side>& patch) { patch.mark(tree, level, keep_numbers); });
}

/// Maps from the sources to the tree's ranks: fills `table`, which is [taps, capacity] and starts as -1.
template <int Side>
__global__ void __launch_bounds__(kThreads) claim_kernel(const Walk<Side> walk, const Tree tree, int32_t* table) {
  pdl_wait_and_trigger();
  walk.for_each_patch(tree, false, [&](const Patch<Side>& patch) {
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
PLUGSMITH_DEVICE void look_up(const Walk<kSide>& walk, const Tree& tree, const int32_t* rows, int32_t* map) {
  walk.for_each_patch(tree, true, [&](const Patch<kSide>& patch) {
    int32_t found[kSide * kSide];
    patch.find(tree, found);
    PLUGSMITH_UNROLL
    for (int32_t& rank : found) {
      rank = rows != nullptr && rank >= 0 ? rows[rank] : rank;
    }
    patch.for_each(found, walk.rows(), [&](uint32_t offset, int32_t row) { map[offset + patch.row] = row; });
  });
}

__global__ void __launch_bounds__(kThreads) look_up_kernel(const Walk<kSide> walk, const Tree tree, int32_t* map) {
  pdl_wait_and_trigger();
  look_up(walk, tree, tree.rows(), map);
}

/// Empties the map that leads to the sites that the tree has listed, and fills the one among them.
__global__ void __launch_bounds__(kThreads)
    prepare_kernel(const Walk<kSide> inner, const Tree tree, int32_t* inner_map, int32_t* map, int taps) {
  pdl_wait_and_trigger();
  for_each_item(inner.count(), [&](int32_t row) {
    for (auto tap = static_cast<int>(blockIdx.y); tap < taps; tap += static_cast<int>(gridDim.y)) {
      map[tap * inner.rows() + row] = -1;
    }
  });
  if (inner_map != nullptr) {
    look_up(inner, tree, nullptr, inner_map);
  }
}

template <int Side>
Status build(const Tree& tree, const Walk<Side>& walk, const Listing& listing, Stream stream) {
  return build_tree(tree, listing, stream, [&](int level) {
    const bool keep_numbers = listing.count != nullptr && level > 0 && level == tree.leaf_level();
    return walk.launch(mark_kernel<Side>, stream, tree, level, keep_numbers);
  });
}

}  // namespace

Status run(const Lookup& problem) {
  const Tree tree(problem.sources.lattice, problem.sources.rows, problem.scratch);
  const Walk<1> in_place(problem.sources, Window(), true);
  PLUGSMITH_TRY(build(tree, in_place, {}, problem.stream));
  PLUGSMITH_TRY(in_place.launch(claim_kernel<1>, problem.stream, tree, tree.rows()));
  return Walk<kSide>(problem.targets, problem.window, !problem.transposed)
      .launch(look_up_kernel, problem.stream, tree, problem.map);
}

Status run(const Resampling& problem) {
  const Tree tree(problem.lattice, problem.capacity, problem.scratch);
  const Walk<kSide> walk(problem.sources, problem.window, problem.transposed);
  const Walk<kSide> inner({problem.indices, problem.count, problem.capacity, problem.lattice}, problem.inner_window,
                          true);
  PLUGSMITH_TRY(build(tree, walk, {problem.indices, problem.count, problem.overflow}, problem.stream));
  PLUGSMITH_TRY(
      inner.launch(prepare_kernel, problem.stream, tree, problem.inner_map, problem.map, problem.window.taps()));
  return walk.launch(claim_kernel<kSide>, problem.stream, tree, problem.map);
}

}  // namespace plugsmith::sparse
