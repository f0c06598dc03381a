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
  if (n.integer("sorted", 1) == 0) {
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

/// Autoware's has the values, the inverse, the counts, and how many there are.
Tensors custom_unique(N n) {
  const Tensors all = unique(n);
  return {all[0], all[2], all[3], retyped(reshape(*all[0].count, {1}), Proto::INT64)};
}

/// The first values in order, and their positions. Equal ones keep their order, and NaN is the largest.
Tensors first_in_order(const Tensor& x, int axis, Expr count, bool descending) {
  const Exprs shape = x.shape.with(axis, count);
  const Tensor positions = reshape(sort_positions(around(x, axis), count, descending), shape);
  return {compute(x.element, shape, [&](Indices i) { return x(i.with(axis, as_index(positions(i)))); }),
          retyped(positions, Proto::INT64)};
}

Tensors top_k(N n) {
  const int axis = n.axis(n[0].rank());
  const Expr count = extent(n.has(1) ? n.values(1)[0] : Expr(n.integer("k")));
  require(count <= n[0].shape[axis], "K must not exceed the extent of the axis");
  return first_in_order(n[0], axis, count, n.integer("largest", 1) != 0);
}

Tensors sort(N n) {
  const int axis = n.axis(n[0].rank());
  return first_in_order(n[0], axis, n[0].shape[axis], n.flag("descending"));
}

/// The lower of the two middle values, or a NaN if there is one.
Tensors median(N n) {
  const auto input = input_and_axis(n);
  const Tensor& x = input.first;
  const int axis = input.second;
  const Expr length = x.shape[axis];
  require(length > 0, "the axis must not be empty");
  const Tensors sorted = first_in_order(x, axis, length, false);
  Tensors results;
  for (const Tensor& all : sorted) {
    const Tensor middle = compute(all.element, x.shape.with(axis, 1), [&](Indices i) {
      return select(is_nan(sorted[0](i.with(axis, length - 1))), all(i.with(axis, length - 1)),
                    all(i.with(axis, (length - 1) / 2)));
    });
    results.push_back(n.flag("keepdims") ? middle : reshape(middle, x.shape.without(axis)));
  }
  return results;
}

/// Each step finds one hexadecimal digit of the result, from the highest, by counting the pivots that come before.
Tensors search_sorted(N n) {
  const Tensor& sorted = n[0];
  const Tensor& values = n[1];
  require(sorted.rank() > 0 && sorted.shape[-1] < (1 << 30), "the sequence must have an axis shorter than 2^30");
  if (sorted.rank() > 1) {
    require_equal(sorted.shape.without(-1), values.shape.slice(0, -1),
                  "the two must differ only in their last extents");
  }
  const Expr length = sorted.shape[-1];
  const Scalar type = sorted.type() == values.type() ? sorted.type() : Scalar::kFloat64;
  const bool goes_right = n.flag("right");
  Exprs units;
  Expr digits = 0;
  for (int64_t unit = 1; unit < (1 << 30); unit *= 16) {
    units.push_back(unit);
    digits = digits + min(length / unit, 1);
  }
  const Tensor zeros = view(Proto::INT32, values.shape, [](Indices) { return 0; });
  const Tensor found = repeat(digits, {zeros}, [&](Expr step, const Tensors& state) {
    return Tensors{view(Proto::INT32, values.shape, [&](Indices i) {
      const Expr unit = named(pick(units, digits - 1 - step), "unit");
      const Expr before = named(as_index(state[0](i)), "before");
      const Expr digit = sum({clamp((length - before) / max(unit, 1), 0, 15)}, [&](Indices k) {
        const Expr pivot = cast(sorted(i.slice(0, sorted.rank() - 1) + Exprs{before + (k[0] + 1) * unit - 1}), type);
        return as_index(!(goes_right ? pivot > cast(values(i), type) : pivot >= cast(values(i), type)));
      });
      return before + digit * unit;
    })};
  })[0];
  return {retyped(found, n.flag("int32") ? Proto::INT32 : Proto::INT64)};
}

Tensors is_in(N n) {
  const Scalar type = n[0].type() == n[1].type() ? n[0].type() : Scalar::kFloat64;
  return {compute(Proto::BOOL, n[0].shape, [&](Indices i) {
    const Expr matches = sum({n[1].shape.product()}, [&](Indices k) {
      return cast(cast(n[0](i), type) == cast(n[1].flat(k[0]), type), Scalar::kInt32);
    });
    return n.flag("invert") ? matches == 0 : matches > 0;
  })};
}

}  // namespace

Lowerings sorting_lowerings() {
  return {{"Compress", compress},
          {"NonZero", non_zero},
          {"TopK", top_k},
          {"Unique", unique},
          {"autoware::Argsort", [](N n) { return Tensors{sort(n)[1]}; }},
          {"autoware::CustomUnique", custom_unique},
          {"torch::IsIn", is_in},
          {"torch::Median", median},
          {"torch::SearchSorted", search_sorted},
          {"torch::Sort", sort}};
}

}  // namespace plugsmith::compiler
