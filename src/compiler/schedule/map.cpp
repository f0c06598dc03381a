// The schedules of stages whose elements are independent.
#include <algorithm>

#include "compiler/ir/index.h"
#include "compiler/schedule/kernel.h"

namespace plugsmith::compiler {
namespace {

using Layout = MapKernel::Layout;

constexpr int kTileRows = 32;
constexpr int kLeastColumns = 16;            // Of a tensor that is worth tiles
constexpr int kMostTiledElements = 1 << 29;  // Padding may double the items, which must still fit 32 bits.

MapKernel along_memory(Stage stage, int period, int most_lanes) {
  const Expr inner = stage.variables[-1];
  Lanes lanes(extent_of(inner), period, width_symbol());
  stage.transform(substitution({inner}, {lanes.position()}));
  stage.variables[-1] = lanes.item;
  stage.stores =
      with_expressions(stage.stores, lanes.vectorize(expressions_of(stage.stores), stage.stores, most_lanes));
  lanes.mark_vector_stores(stage.stores);
  // A single axis may leave a tail, which a second launch takes.
  const Expr divides = stage.variables.rank() == 1 || is_multiple(extent_of(inner), period * lanes.vector_width);
  lanes.require_first(divides);
  return {std::move(stage), Layout::kContiguous, lanes, divides.is(0) ? 1 : lanes.vector_width};
}

/// The last lanes may repeat the last element, which they then store twice.
MapKernel across_axis(Stage stage, int axis) {
  const Expr length = extent_of(stage.variables[axis]);
  const int64_t count = length.integer() && length->most <= 8 ? std::max<int64_t>(length->most, 2) : 4;
  Lanes lanes(divide_up(length, count) * count, static_cast<int>(count), 1);
  stage.transform(substitution({stage.variables[axis]}, {named(min(lanes.position(), length - 1), "plane")}));
  stage.variables[axis] = lanes.item;
  return {std::move(stage), Layout::kPlanes, lanes};
}

/// The kernel for a loop over rows that cannot be read as vectors: with single elements, too few loads would be in
/// flight. Several threads may store the last element.
MapKernel across_quarters(Stage stage) {
  const Expr length = extent_of(stage.variables[-1]);
  const Expr quarter = divide_up(length, 4);
  Lanes lanes(quarter * 4, 4, 1);
  stage.transform(
      substitution({stage.variables[-1]}, {named(min(lanes.item + lanes.lane * quarter, length - 1), "column")}));
  stage.variables[-1] = lanes.item;
  return {std::move(stage), Layout::kQuarters, lanes};
}

bool reads_own_stores(const Stage& stage) {
  return std::ranges::any_of(stage.loads(), [&](Expr e) { return stage.writes(e->buffer); });
}

bool scatters(const Stage& stage) {
  return std::ranges::any_of(stage.stores, [](const Store& store) { return store.combine || store.indices[0]->reads; });
}

bool may_have_lanes(const Stage& stage) {
  return !scatters(stage) && stage.condition.is(1) && !stage.variables.empty();
}

MapKernel choose_layout(Stage stage, int period) {
  if (!may_have_lanes(stage)) {
    if (scatters(stage)) {
      stream_inputs(stage);
    }
    return {std::move(stage)};
  }
  MapKernel wide = along_memory(stage, period, 8);
  if (period > 1 || (wide.lanes->gathers == 0 && wide.lanes->vector_width > 1)) {
    return wide;
  }
  if (const auto axis = sharing_axis(stage)) {
    return across_axis(stage, *axis);
  }
  if (std::ssize(wide.lanes->aligned) > 1 + wide.lanes->gathers) {
    return wide;
  }
  // Lanes spread a warp's scalar loads over more cache lines, which only stores of small types make up for.
  if (std::ranges::all_of(stage.stores,
                          [](const Store& store) { return model::size_of(store.buffer->element) <= 2; })) {
    return along_memory(stage, 1, 4);
  }
  return {std::move(stage)};
}

/// Where the rows repeat a pattern too, a thread takes whole periods of them. The last may be stored twice.
Expr share_rows(Stage& stage) {
  const int period = stage.variables.rank() > 1 && stage.condition.is(1) ? period_of(stage, stage.variables[-2]) : 1;
  if (period == 1 || period > 4 || !is_multiple(extent_of(stage.variables[-2]), period).is(1) ||
      !collect(stage.expressions(), Op::kReduce).empty() ||
      std::ranges::any_of(stage.stores, [](const Store& store) { return store.combine.has_value(); })) {
    return {};
  }
  const Expr together = extent(4 / period * max(2 / width_symbol(), 1));  // Without vectors, twice as many
  const Expr periods = extent_of(stage.variables[-2]) / period;
  const Expr band = variable("band", extent(divide_up(periods, together)));
  const Expr repeat = variable("repeat", together * period);
  stage.transform(
      substitution({stage.variables[-2]},
                   {named(min(band * together + repeat / period, periods - 1), "cycle") * period + repeat % period}));
  stage.variables[-2] = band;
  return repeat;
}

/// A thread with few loads takes several items, so that more are in flight.
MapKernel unrolled(MapKernel kernel, Expr repeat = {}) {
  if (repeat.defined()) {
    kernel.repeat = repeat;
    const auto at_width = [&](int width) {
      return static_cast<int>(substitute(extent_of(repeat), {width_symbol()}, {width}).integer().value());
    };
    kernel.scalar_unroll = at_width(1);
    kernel.vector_unroll = at_width(kernel.vector_width);
    return kernel;
  }
  const Exprs expressions = expressions_of(kernel.stage.stores);
  const Exprs loads = loads_in(expressions);
  const bool chases_pointers =
      std::ranges::any_of(loads, [](Expr e) { return e->args[0]->reads && e->buffer->kind == Buffer::Kind::kScratch; });
  const bool is_busy = chases_pointers || loads.size() > 4 || !collect(expressions, Op::kReduce).empty() ||
                       (kernel.lanes && kernel.lanes->count.integer());
  if (!is_busy) {
    kernel.scalar_unroll = 4;
    kernel.vector_unroll = kernel.lanes && kernel.lanes->vector_width > 1 ? 2 : 4;
  }
  return kernel;
}

/// How far the load moves as the variable does. Where that varies, as under a Tile, the first step stands for all.
Expr step_of(Expr load, Expr variable) {
  const auto offset_at = [&](Expr value) { return substitute(load->args[1], {variable}, {value}); };
  const Expr step = offset_at(variable + 1) - load->args[1];
  return step->is_dimension ? step : offset_at(1) - offset_at(0);
}

/// The outer axis along which a load is contiguous, if that load takes long steps along the innermost.
std::optional<int> transposed_axis(const Stage& stage) {
  if (!may_have_lanes(stage) || !collect(stage.expressions(), Op::kReduce).empty() || reads_own_stores(stage) ||
      extent_of(stage.variables[-1])->most < kLeastColumns) {
    return std::nullopt;
  }
  for (const Expr& e : stage.loads()) {
    const auto step = [&](int axis) { return step_of(e, stage.variables[axis]); };
    if (e->args[1]->reads || !step(-1)->is_dimension || step(-1)->most < kTileRows) {
      continue;
    }
    for (int axis = 0; axis + 1 < stage.variables.rank(); ++axis) {
      if (step(axis).is(1) && extent_of(stage.variables[axis])->most >= kTileRows) {
        return axis;
      }
    }
  }
  return std::nullopt;
}

/// Orders the items by tiles, which have `height` places on `axis` and `run` items of the innermost axis. At the edges,
/// several threads store the same elements.
MapKernel in_tiles(Stage stage, int axis, Expr height, Expr run, int most_lanes = 8) {
  const Expr rows = extent_of(stage.variables[axis]);
  const Expr columns = extent_of(stage.variables[-1]);
  Lanes lanes(columns, 1, width_symbol());
  const Exprs tiled = {variable("band", extent(divide_up(rows, height))), variable("tile", divide_up(lanes.items, run)),
                       variable("row", height), variable("place", run)};
  lanes.item = named(min(tiled[1] * run + tiled[3], lanes.items - 1), "column");
  const Expr row = named(min(tiled[0] * height + tiled[2], rows - 1), stage.variables[axis]->name);
  stage.transform(substitution({stage.variables[axis], stage.variables[-1]}, {row, lanes.position()}));
  stage.variables = stage.variables.without(stage.variables.rank() - 1).without(axis) + tiled;
  stage.stores =
      with_expressions(stage.stores, lanes.vectorize(expressions_of(stage.stores), stage.stores, most_lanes));
  lanes.mark_vector_stores(stage.stores);
  const Expr divides = is_multiple(columns, lanes.vector_width);
  lanes.require_first(divides);
  return {std::move(stage), Layout::kTiles, lanes, divides.is(0) ? 1 : lanes.vector_width};
}

/// A few neighbouring threads write whole sectors, and the next take the following places on `axis`, which they read
/// together.
MapKernel transposing(const Stage& stage, int axis, int most_lanes) {
  const int least = model::size_of(stage.stores[0].buffer->element) <= 2 ? 2 : 4;
  return in_tiles(stage, axis, kTileRows, extent(max(8 / width_symbol(), least)), most_lanes);
}

/// Whether each row sums a window of rows, which overlaps those of its neighbours.
bool has_window_of_rows(const Stage& stage) {
  const Exprs reductions = collect(stage.expressions(), Op::kReduce);
  const auto is_window = [&](Expr e) {
    return std::ranges::any_of(terms_of(e->args[1]), [&](const Term& term) {
      return depends_on(term.value(), stage.variables[-2]) && depends_on(term.value(), reductions[0]->args[0]);
    });
  };
  return stage.variables.rank() > 1 && !reductions.empty() && std::ranges::any_of(loads_in(reductions), is_window);
}

/// A block takes a piece of several rows, so that L1 serves what their windows share.
MapKernel sharing_windows(const Stage& stage) {
  const auto even_share = [](Expr length, int most) {
    return extent(max(divide_up(length, max(divide_up(length, most), 1)), 1));
  };
  return in_tiles(stage, stage.variables.rank() - 2, even_share(extent_of(stage.variables[-2]), 8),
                  even_share(extent_of(stage.variables[-1]) / width_symbol(), 32));
}

/// Tiles need both axes to be long.
Expr suits_tiles(const Stage& stage, int axis) {
  return extent_of(stage.variables[axis]) >= kTileRows && extent_of(stage.variables[-1]) >= kLeastColumns &&
         stage.shape().product() < kMostTiledElements;
}

/// A reduction reads far more than it writes, so its threads go along the axis on which it reads neighbours.
void follow_reads(Stage& stage) {
  Exprs loads = loads_in(collect(stage.expressions(), Op::kReduce));
  std::erase_if(loads, [&](Expr e) {  // Those that stay in one place are served by the cache.
    return std::ranges::all_of(e->args[1]->free, [&](Expr v) { return stage.variables.contains(v); });
  });
  const auto reads_along = [&](Expr variable) {
    return variable->op == Op::kVariable &&
           std::ranges::any_of(loads, [&](Expr e) { return step_of(e, variable).is(1); });
  };
  const auto is_strided = [&](Expr e) {
    const Expr step = step_of(e, stage.variables[-1]);
    return step->is_dimension && step->most >= kTileRows;
  };
  if (!may_have_lanes(stage) || stage.variables[-1]->op != Op::kVariable || !std::ranges::all_of(loads, is_strided)) {
    return;
  }
  if (const auto axis = std::ranges::find_if(stage.variables, reads_along); axis != stage.variables.end()) {
    std::rotate(axis, axis + 1, stage.variables.end());
  }
}

/// Makes a short axis the repeats of an item, if they all read the same elements, as in a softmax over three classes.
Expr share_short_axis(Stage& stage) {
  if (!may_have_lanes(stage) || reads_own_stores(stage)) {
    return {};
  }
  const Exprs loads = stage.loads();
  for (int axis = 0; axis + 1 < stage.variables.rank(); ++axis) {
    const Expr repeat = stage.variables[axis];
    const auto is_shared = [&](Expr e) { return !depends_on(e, repeat) && depends_on(e, stage.variables[-1]); };
    if (is_short_axis(repeat) && std::ranges::count_if(loads, is_shared) >= extent_of(repeat)->most) {
      stage.variables = stage.variables.without(axis);
      return repeat;
    }
  }
  return {};
}

Stage collapsed(Stage stage) {
  collapse_axes(stage, 0, stage.variables.rank());
  follow_reads(stage);
  return stage;
}

}  // namespace

MapSchedule schedule_map(const Stage& original, int most_tile_lanes) {
  const Stage stage = collapsed(original);
  const int period = stage.variables.empty() ? 1 : period_of(stage, stage.variables[-1]);
  const Expr is_periodic = period == 1 ? Expr(true) : is_multiple(extent_of(stage.variables[-1]), period);
  Stage banded = stage;
  const Expr repeat = period > 1 && !is_periodic.is(0) ? share_rows(banded) : Expr();
  if (const Expr axis = period == 1 ? share_short_axis(banded) : Expr(); axis.defined()) {
    return {unrolled(along_memory(banded, 1, 4), axis)};
  }
  MapSchedule schedule{unrolled(choose_layout(banded, is_periodic.is(0) ? 1 : period), repeat)};
  if (const auto axis = period == 1 ? transposed_axis(stage) : std::nullopt) {
    const Expr suits = suits_tiles(stage, *axis);
    if (!suits.is(0)) {
      return {unrolled(transposing(stage, *axis, most_tile_lanes)), suits,
              suits.is(1) ? std::nullopt : std::optional(schedule.kernel)};
    }
  }
  const std::optional<Lanes>& lanes = schedule.kernel.lanes;
  if (!is_periodic.integer() && lanes) {
    schedule.is_regular = is_periodic;
    schedule.ragged = unrolled(choose_layout(stage, 1));
  } else if (period == 1 && schedule.kernel.vector_width > 1 && !lanes->conditions[0].integer() &&
             !collect(stage.expressions(), Op::kReduce).empty() && !reads_own_stores(stage)) {
    schedule.is_regular = lanes->conditions[0];
    schedule.ragged = unrolled(across_quarters(stage));
    if (has_window_of_rows(stage)) {
      schedule.is_regular = schedule.is_regular && stage.shape().product() < kMostTiledElements;
      schedule.kernel = unrolled(sharing_windows(stage));
    }
  }
  return schedule;
}

void add_map_candidates(const Stage& original, std::vector<KernelSchedule>& all) {
  const Stage stage = collapsed(original);
  if (transposed_axis(stage)) {
    all.emplace_back(schedule_map(original, 2));  // Its vectors fit more lengths of a row.
  }
  std::vector<MapKernel> kernels;
  const bool may_repeat = may_have_lanes(stage) && !reads_own_stores(stage);  // Some compute an element twice.
  if (may_have_lanes(stage)) {
    kernels.push_back(unrolled(along_memory(stage, 1, 8)));
  }
  kernels.push_back(unrolled({stage}));
  if (const auto axis = may_repeat ? sharing_axis(stage) : std::nullopt) {
    kernels.push_back(unrolled(across_axis(stage, *axis)));
  }
  if (may_repeat) {
    kernels.push_back(unrolled(across_quarters(stage)));
  }
  if (may_have_lanes(stage)) {
    kernels.push_back(unrolled(along_memory(stage, 1, 2)));
  }
  std::ranges::transform(kernels, std::back_inserter(all), [](const MapKernel& kernel) { return MapSchedule{kernel}; });
  for (MapKernel& kernel : kernels) {
    if (stage.condition.is(1)) {
      kernel.scalar_unroll = kernel.vector_unroll = kernel.scalar_unroll == 1 ? 2 : 1;
      all.emplace_back(MapSchedule{kernel});
    }
  }
}

}  // namespace plugsmith::compiler
