// Operators that choose elements by their values. Most have outputs whose size depends on the data.
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

/// The positions at which a rule holds, in order.
struct Chosen {
  Tensor count;
  Tensor positions;
};

Chosen choose(Expr length, const Rule& holds) {
  const Tensor flags = view(Proto::INT32, {1, length, 1}, [&](Indices i) { return holds({i[1]}); });
  require(length <= INT32_MAX, "a size that depends on the data must stay below 2^31");
  const Tensor running = reshape(scan(Op::kAdd, flags), {length});
  Canvas positions(Proto::INT32, {length}, "positions");
  positions.scatter({length}, [&](Indices i) {
    const Expr before = running.padded({i[0] - 1});
    return Placement{{as_index(before)}, i[0], running(i) > before};
  });
  return {view(Proto::INT32, {}, [&](Indices) { return running.padded({length - 1}); }), positions.tensor()};
}

Tensors non_zero(N n) {
  const Tensor& x = n[0];
  const Chosen chosen = choose(x.shape.product(), [&](Indices i) { return cast(x.flat(i[0]), Scalar::kBool); });
  return {counted(Proto::INT64, {x.rank(), x.shape.product()}, 1, chosen.count,
                  [&](Indices i) { return pick(unflatten(as_index(chosen.positions({i[1]})), x.shape), i[0]); })};
}

/// The input and its axis. With no axis, these operators flatten their input.
std::pair<Tensor, int> input_and_axis(N n) {
  return n.attribute("axis") != nullptr ? std::pair(n[0], n.axis(n[0].rank()))
                                        : std::pair(reshape(n[0], {n[0].shape.product()}), 0);
}

Tensor take(const Tensor& x, int axis, Expr most, const Tensor& count, const std::function<Expr(Expr)>& position) {
  return counted(x.element, x.shape.with(axis, most), axis, count,
                 [&](Indices i) { return x(i.with(axis, position(i[axis]))); });
}

Tensors compress(N n) {
  const auto [x, axis] = input_and_axis(n);
  const Expr most = extent(min(x.shape[axis], n[1].shape[0]));
  const Chosen chosen = choose(most, n[1]);
  return {take(x, axis, most, chosen.count, [&](Expr i) { return as_index(chosen.positions({i})); })};
}

Tensors unique(N n) {
  const auto input = input_and_axis(n);
  const Tensor& x = input.first;
  const int axis = input.second;
  const Expr length = x.shape[axis];
  const Exprs others = x.shape.without(axis);
  const Tensor rows = view(x.element, {length, others.product()},
                           [&](Indices i) { return x(unflatten(i[1], others).inserting(axis, i[0])); });
  Distinct groups = distinct_rows(rows);
  if (!n.flag("sorted")) {
    groups.order = choose(length, [&](Indices i) { return as_index(groups.leaders(i)) == i[0]; }).positions;
  }
  const auto leader = [&](Expr group) { return as_index(groups.order({group})); };
  Canvas places(Proto::INT32, {length}, "places");
  places.scatter({length}, [&](Indices i) {
    const Expr exists = i[0] < as_index(groups.count({}));
    return Placement{{guarded(leader(i[0]), exists)}, i[0], exists};
  });
  return {take(x, axis, length, groups.count, leader),
          counted(Proto::INT64, {length}, 0, groups.count, [&](Indices i) { return leader(i[0]); }),
          compute(Proto::INT64, {length}, [&](Indices i) { return places.tensor()({as_index(groups.leaders(i))}); }),
          counted(Proto::INT64, {length}, 0, groups.count, [&](Indices i) { return groups.sizes({leader(i[0])}); })};
}

Tensors top_k(N n) {
  const int axis = n.axis(n[0].rank());
  const Expr count = extent(n.has(1) ? n.values(1)[0] : Expr(n.integer("k")));
  require(count <= n[0].shape[axis], "K must not exceed the extent of the axis");
  const Exprs shape = n[0].shape.with(axis, count);
  const Tensor positions = reshape(sort_positions(around(n[0], axis), count, n.integer("largest", 1) != 0), shape);
  return {compute(n[0].element, shape, [&](Indices i) { return n[0](i.with(axis, as_index(positions(i)))); }),
          retyped(positions, Proto::INT64)};
}

}  // namespace

Lowerings sorting_lowerings() {
  return {{"Compress", compress}, {"NonZero", non_zero}, {"TopK", top_k}, {"Unique", unique}};
}

}  // namespace plugsmith::compiler
