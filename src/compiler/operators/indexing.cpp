// Gathers and scatters. An index outside its tensor reads zero, and writes nothing.
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

Tensor scatter_as(N n, const std::function<Placement(Indices)>& rule) {
  constexpr std::array<std::optional<Op>, 6> kOps = {std::nullopt, Op::kAdd, Op::kMultiply,
                                                     Op::kMin,     Op::kMax, Op::kAdd};
  const Tensor& x = n[0];
  const std::optional<Op> combine = kOps.at(n.choice("reduction", {"none", "add", "mul", "min", "max", "mean"}));
  if (n.text("reduction") != "mean") {
    return scatter(x, n[2].shape, rule, combine);
  }
  const Tensor sums = scatter(retyped(x, is_real(x.type()) ? precise(x) : Proto::INT64), n[2].shape, rule, combine);
  const auto one_more = [&](Indices i) { return Placement{rule(i).indices, 1, rule(i).guard}; };
  const Tensor counts = scatter(view(Proto::INT32, x.shape, [](Indices) { return 1; }), n[2].shape, one_more, combine);
  return compute(x.element, x.shape, [&](Indices i) {
    const Expr count = cast(counts(i), sums.type());
    return (is_real(x.type()) ? sums(i) : sums(i) - sums(i) % count) / count;  // Integers round down.
  });
}

/// The indices that the last axis of `indices` holds at `at`, into the axes of `shape`.
Placement tuple_at(const Tensor& indices, Indices at, const Exprs& shape) {
  Placement place;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Position position = position_in(indices(at + Exprs{axis}), shape[axis]);
    place.indices.push_back(position.index);
    place.guard = place.guard && position.valid;
  }
  return place;
}

void require_within(const Exprs& indices, const Exprs& data, int axis) {
  require(indices.rank() == data.rank(), "the indices must have the data's rank");
  for (int other = 0; other < data.rank(); ++other) {
    require(other == axis || indices[other] <= data[other],
            "the indices may only be longer than the data along the axis");
  }
}

Tensors gather(N n) {
  const Tensor& x = n[0];
  const int axis = n.axis(x.rank());
  const int end = axis + n[1].rank();
  return {compute(x.element, x.shape.slice(0, axis) + n[1].shape + x.shape.slice(axis + 1), [&](Indices i) {
    const Position position = position_in(n[1](i.slice(axis, end)), x.shape[axis]);
    return x(i.slice(0, axis) + Exprs{position.index} + i.slice(end), position.valid);
  })};
}

Tensors gather_elements(N n) {
  const int axis = n.axis(n[0].rank());
  require_within(n[1].shape, n[0].shape, axis);
  return {compute(n[0].element, n[1].shape, [&](Indices i) {
    const Position position = position_in(n[1](i), n[0].shape[axis]);
    return n[0](i.with(axis, position.index), position.valid);
  })};
}

Tensors gather_nd(N n) {
  const Tensor& x = n[0];
  const int64_t batch = n.integer("batch_dims");
  const int64_t end = batch + constant(n[1].shape[-1], "the indices' last extent");
  const int lead = n[1].rank() - 1;
  require(batch >= 0 && batch <= lead && end <= x.rank(), "the indices name more axes than the data has");
  require_equal(x.shape.slice(0, batch), n[1].shape.slice(0, batch), "the batch axes must be equal");
  return {compute(x.element, n[1].shape.slice(0, lead) + x.shape.slice(end), [&](Indices i) {
    const Placement place = tuple_at(n[1], i.slice(0, lead), x.shape.slice(batch, end));
    return x(i.slice(0, batch) + place.indices + i.slice(lead), place.guard);
  })};
}

Tensors scatter_elements(N n) {
  const Tensor& x = n[0];
  const int axis = n.axis(x.rank());
  require_within(n[1].shape, x.shape, axis);
  require_equal(n[1].shape, n[2].shape, "the indices and the updates must have one shape");
  return {scatter_as(n, [&](Indices i) {
    const Position position = position_in(n[1](i), x.shape[axis]);
    return Placement{i.with(axis, position.index), n[2](i), position.valid};
  })};
}

Tensors scatter_nd(N n) {
  const Tensor& x = n[0];
  const int64_t named_axes = constant(n[1].shape[-1], "the indices' last extent");
  const int lead = n[1].rank() - 1;
  require(named_axes <= x.rank(), "the indices name more axes than the data has");
  require_equal(n[2].shape, n[1].shape.slice(0, lead) + x.shape.slice(named_axes),
                "the updates' shape must follow from the indices' and the data's");
  const auto rule = [&](Indices i) {
    const Placement place = tuple_at(n[1], i.slice(0, lead), x.shape.slice(0, named_axes));
    return Placement{place.indices + i.slice(lead), n[2](i), place.guard};
  };
  return {scatter_as(n, rule)};
}

Tensors tensor_scatter(N n) {
  const Tensor& cache = n[0];
  const int axis = n.axis(cache.rank());
  require_equal(cache.shape.without(axis), n[1].shape.without(axis),
                "the cache and the update may only differ along the axis");
  require_equal(n.has(2) ? n[2].shape : cache.shape.slice(0, 1), cache.shape.slice(0, 1),
                "there must be one write index for each sample");
  return {compute(cache.element, cache.shape, [&](Indices i) {
    const Expr length = cache.shape[axis];
    const Expr written = n.has(2) ? cast(i[axis], Scalar::kInt64) - n[2]({i[0]}) : i[axis];
    const Expr at = n.choice("mode", {"linear", "circular"}) == 1 ? written % cast(length, written->type) : written;
    const Expr is_new = at >= 0 && at < cast(n[1].shape[axis], at->type);
    return select(is_new, n[1](i.with(axis, as_index(at)), is_new), cache(i));
  })};
}

Tensors one_hot(N n) {
  const int axis = n.axis(n[0].rank() + 1);
  const Expr depth = extent(as_index(n.values(1)[0]));
  require_equal({n[2].shape.product()}, {2}, "there must be two values");
  return {compute(n[2].element, n[0].shape.inserting(axis, depth), [&](Indices i) {
    const Position position = position_in(cast(n[0](i.without(axis)), Scalar::kInt64), depth);
    return select(position.valid && position.index == i[axis], n[2].flat(1), n[2].flat(0));
  })};
}

Tensors reverse_sequence(N n) {
  const int time = n.axis(n[0].rank(), "time_axis");
  const int batch = n.axis(n[0].rank(), "batch_axis");
  require_equal(n[1].shape, {n[0].shape[batch]}, "there must be one length for each sample");
  return {compute(n[0].element, n[0].shape, [&](Indices i) {
    const Expr length = as_index(clamp(n[1]({i[batch]}), 0, cast(n[0].shape[time], n[1].type())));
    return n[0](i.with(time, select(i[time] < length, length - 1 - i[time], i[time])));
  })};
}

}  // namespace

Position position_in(Expr value, Expr length) {
  if (as_index(value)->is_dimension || !value->reads) {
    const Expr index = from_front(as_index(value), length);
    return {index, inside({index}, {length})};
  }
  value = bytes_of(value->type) < 4 ? cast(value, Scalar::kInt32) : value;
  const Expr index = named(from_front(value, length), "index");
  return {as_index(index), named(index >= 0 && index < cast(length, index->type), "valid")};
}

Lowerings indexing_lowerings() {
  return {
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"TensorScatter", tensor_scatter},
  };
}

}  // namespace plugsmith::compiler
