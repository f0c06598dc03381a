// How a stage is laid over threads. A schedule holds each decision, and the stage as those decisions rewrite it.
#pragma once

#include "compiler/schedule/lanes.h"

namespace plugsmith::compiler {

/// Whether the variable's extent is fixed, and so small that a thread may take all its values.
inline bool is_short_axis(Expr variable) {
  const int64_t length = extent_of(variable).integer().value_or(kUnbounded);
  return length > 1 && length <= 4;
}

/// One body for the sdk's kernels/map.h. A thread takes items, which are the values of the stage's variables.
struct MapKernel {
  /// What an item's lanes are.
  enum class Layout {
    kScalar,      ///< A thread has single elements.
    kContiguous,  ///< Neighbours along the innermost axis, accessed as vectors
    kPlanes,      ///< Places along an outer axis, which share the work on the inner ones
    kTiles,       ///< As kContiguous, but in tiles: for reads along another axis, or for those that rows share
    kQuarters,    ///< An element of each quarter of the innermost axis
  };

  Stage stage;
  Layout layout = Layout::kScalar;
  std::optional<Lanes> lanes = {};
  int vector_width = 1;   ///< The width where the lanes' conditions hold. Elsewhere, and for a tail, it is 1.
  int scalar_unroll = 1;  ///< A thread's items at a width of 1
  int vector_unroll = 1;  ///< A thread's items at a greater width
  Expr repeat = {};  ///< If an item is unrolled over neighbouring rows or a short axis instead, the variable over those
};

struct MapSchedule {
  MapKernel kernel;
  Expr is_regular = {};                  ///< With `ragged`, the condition on the shapes under which `kernel` runs
  std::optional<MapKernel> ragged = {};  ///< The kernel for other shapes
};

/// A body for kernels/rows.h, in which a team of threads makes one pass over a row for each reduction.
struct RowSchedule {
  /// A value of each of the row's elements that stays in registers between the passes.
  struct Kept {
    Expr placeholder;
    Expr value;
  };

  struct Reduction {
    Op combine;
    Expr accumulator;  ///< A placeholder, which later passes and the stores use
    Expr term;
  };

  Stage stage;  ///< The stage, whose variables choose the row
  Lanes lanes;
  std::vector<Kept> kept = {};
  std::vector<Reduction> reductions = {};
  bool has_columns = false;  ///< Whether the stores are made for each element, and not once for the row
  bool is_strided = false;   ///< Whether neighbouring threads take neighbouring rows, and not places in one
};

/// The operands and the epilogue for kernels/product.h, which picks the tile size when it is launched.
struct ProductSchedule {
  struct Operand {
    Source source;     ///< One of its variables counts vectors.
    bool along_depth;  ///< Whether those run along K, and not along the rows or the columns
    Lanes lanes;
  };

  Stage stage;
  std::vector<Operand> operands;  ///< The left and the right
};

/// The sources and the epilogue for one of the other skeletons, which lay out their threads themselves.
struct RoutineSchedule {
  Stage stage;
  int vector_width = 1;  ///< The vector width: 2 where a prologue loads a complex number as one vector
};

using KernelSchedule = std::variant<MapSchedule, RowSchedule, ProductSchedule, RoutineSchedule>;

/// For each stage, one for each tactic. A tactic beyond a stage's last takes its first.
using Schedules = std::map<const Stage*, std::vector<KernelSchedule>>;

/// The schedule that the heuristics choose for a stage that is no loop.
KernelSchedule choose_schedule(const Stage& stage);

/// A stage's schedules: the heuristics' choice first, and then others that give the same values. No two are alike.
std::vector<KernelSchedule> candidates(const Stage& stage);

/// For each stage of a program that `run_passes` has finished, up to `tactics` candidates from the one at `first`,
/// which is counted round and round.
Schedules choose_schedules(const Program& program, size_t first = 0, size_t tactics = 1);

/// The decisions, and the stage after them.
std::string dump_schedule(const KernelSchedule& schedule);

// The parts of `choose_schedule` and `candidates`.

MapSchedule schedule_map(const Stage& stage, int most_tile_lanes = 8);
void add_map_candidates(const Stage& stage, std::vector<KernelSchedule>& all);

/// The stage must have a `row_layout`.
RowSchedule schedule_rows(const Stage& stage, int most_lanes = 8, size_t most_kept = 2);

}  // namespace plugsmith::compiler
