// Reductions over axes, and running totals along one.
#include "compiler/operators/operators.h"
#include "operator/operators.h"

namespace plugsmith::compiler {
namespace {

/// Combines a function of the elements that belong to one output.
using Over = std::function<Expr(Op combine, const std::function<Expr(Expr)>& term)>;
using Reduction = Expr (*)(const Over& over, Expr count);

Expr itself(Expr x) { return x; }
Expr square(Expr x) { return x * x; }

/// A result that its type cannot hold becomes the nearest that it can, as in ONNX Runtime.
Expr fit_result(Expr value, const Tensor& x) {
  if (x.element == Proto::BOOL) {
    return cast(value, Scalar::kBool);
  }
  if (is_real(x.type()) || value->type == x.type() || bytes_of(x.type()) > 4) {
    return value;
  }
  const Expr real = as_real(value);
  return select(is_nan(real), 0, clamp(real, as_real(lowest(x.type())), as_real(highest(x.type()))));
}

/// The axes need not be constants: each has a kept extent and a reduced one, of which one is 1.
Tensor reduce_axes(const Tensor& x, const Exprs& axes, bool keep, Reduction reduction) {
  Exprs dropped;
  Exprs kept;
  Exprs reduced;
  for (int axis = 0; axis < x.rank(); ++axis) {
    Expr is_named = false;
    for (const Expr& given : axes) {
      require(given >= -x.rank() && given < x.rank(), "the axes must be the input's");
      is_named = is_named || from_front(given, x.rank()) == axis;
    }
    dropped.push_back(is_named);
    kept.push_back(extent(select(is_named, 1, x.shape[axis])));
    reduced.push_back(extent(select(is_named, x.shape[axis], 1)));
  }
  const Tensor result = compute(x.element, kept, [&](Indices i) {
    const Over over = [&](Op combine, const std::function<Expr(Expr)>& term) {
      return fold(combine, reduced, [&](Exprs k) {
        std::transform(k.begin(), k.end(), i.begin(), k.begin(), [](Expr a, Expr b) { return a + b; });
        return term(x.element == Proto::BOOL ? cast(x(k), Scalar::kUint8) : x(k));
      });
    };
    return fit_result(reduction(over, reduced.product()), x);
  });
  return keep ? result : reshape(result, remove_axes(x.shape, dropped, axes.rank()));
}

Lowering reducing(Reduction reduction) {
  return [=](N n) -> Tensors {
    const Exprs axes = n.values(1, "axes", n.flag("noop_with_empty_axes") ? Exprs() : axes_from(0, n[0].rank()));
    return {reduce_axes(n[0], axes, n.flag("keepdims"), reduction)};
  };
}

Lowering global_pool(Reduction reduction) {
  return [=](N n) -> Tensors { return {reduce_axes(n[0], axes_from(2, n[0].rank()), true, reduction)}; };
}

Expr greatest(const Over& over, Expr /*count*/) { return over(Op::kMax, itself); }

/// Whether it is an integer to widen. Those that are made of extents stay in their own type, in which sizes can follow
/// from them.
bool is_narrow_integer(Expr x) { return !is_real(x->type) && bytes_of(x->type) <= 4 && x->reads; }

/// Sums of 32-bit integers are formed in 64 bits, and their products in double.
Expr as_summand(Expr x) { return is_narrow_integer(x) ? cast(x, Scalar::kInt64) : x; }
Expr as_factor(Expr x) { return is_narrow_integer(x) ? as_real(x) : x; }

/// The mean, which is 0 for no elements.
Expr average(const Over& over, Expr count) {
  bool may_overflow = false;
  const Expr total = over(Op::kAdd, [&](Expr x) {
    may_overflow = x->type == Scalar::kInt64 || x->type == Scalar::kUint64;
    return as_summand(x);
  });
  const Expr mean = total / cast(max(count, 1), total->type);
  if (!may_overflow) {
    return mean;
  }
  constexpr double kSafeTotal = 9e18;  // Below 2^63, by more than the rough total's error
  const Expr rough = over(Op::kAdd, as_real);
  return select(abs(rough) < kSafeTotal, mean, cast(rough / as_real(max(count, 1)), total->type));
}

Expr log_sum_exp(const Over& over, Expr /*count*/) {
  const Expr largest = over(Op::kMax, as_real);
  const Expr shift = named(select(abs(largest) < highest(largest->type), largest, 0), "shift");
  return shift + log(over(Op::kAdd, [&](Expr x) { return exp(as_real(x) - shift); }));
}

/// Keeps the axis, with an extent of 1. NaN counts as the best.
Tensor best_position(const Tensor& x, int axis, Op combine, bool last) {
  const Expr length = x.shape[axis];
  return compute(Proto::INT64, x.shape.with(axis, 1), [&](Indices i) {
    const auto value = [&](Indices k) { return x(i.with(axis, k[0])); };
    const Expr best = named(fold(combine, {length}, value), "best");
    return fold(last ? Op::kMax : Op::kMin, {length},
                [&](Indices k) { return select(value(k) == best || is_nan(value(k)), k[0], last ? Expr(0) : length); });
  });
}

Tensors arg_best(N n, Op combine) {
  const int axis = n.axis(n[0].rank());
  const Tensor positions = best_position(n[0], axis, combine, n.flag("select_last_index"));
  return {n.flag("keepdims") ? positions : reshape(positions, n[0].shape.without(axis))};
}

/// Before opset 13, these operators took all axes from theirs on as one.
Lowering along_one_axis(Tensor (*function)(const Tensor&, int)) {
  return [=](N n) -> Tensors {
    const Tensor& x = n[0];
    const int axis = n.axis(x.rank());
    return {reshape(
        function(n.opset < 13 ? reshape(x, x.shape.slice(0, axis) + Exprs{x.shape.slice(axis).product()}) : x, axis),
        x.shape)};
  };
}

Tensor hardmax(const Tensor& x, int axis) {
  const Tensor best = best_position(x, axis, Op::kMax, false);
  return compute(x.element, x.shape, [&](Indices i) { return as_index(best(i.with(axis, 0))) == i[axis]; });
}

/// The scan along the middle axis of three.
Tensor running_total(const Tensor& x, Op combine, bool reverse, bool exclusive) {
  const auto mirrored = [&](const Tensor& t) {
    return view(t.element, t.shape, [&](Indices i) { return t(reverse ? i.with(1, t.shape[1] - 1 - i[1]) : i); });
  };
  const Tensor terms = view(x.element, x.shape, [&](Indices i) {
    const Expr at = i[1] - (exclusive ? 1 : 0);
    return select(at >= 0, mirrored(x)(i.with(1, at), at >= 0), neutral_of(combine, x.type()));
  });
  return mirrored(scan(combine, terms));
}

Tensors running(N n, Op combine) {
  const Tensor x = around(n[0], from_front(n.values(1)[0], n[0].rank()));
  return {reshape(running_total(x, combine, n.flag("reverse"), n.flag("exclusive")), n[0].shape)};
}

/// PyTorch's cummax and cummin: of equal values the last counts, and NaN is the best.
Tensors running_best(N n, Op combine) {
  const Tensor x = around(n[0], n.axis(n[0].rank(), "dim"));
  const Tensor best = scan(combine, x);
  if (!n.wants(1)) {
    return {reshape(best, n[0].shape)};
  }
  require(x.shape[1] <= INT32_MAX, "the axis must be shorter than 2^31");
  const Tensor leads = view(Proto::INT32, x.shape, [&](Indices i) {
    return cast(select(x(i) == best(i) || is_nan(x(i)), i[1], 0), Scalar::kInt32);
  });
  const Tensor positions = retyped(scan(Op::kMax, leads), n.element(op::kIndexTypeAttribute, Proto::INT64));
  return {reshape(best, n[0].shape), reshape(positions, n[0].shape)};
}

/// Each pixel takes the greatest of those from it to the edge opposite the mode's.
Tensors corner_pool(N n) {
  const int64_t mode = n.integer("mode", -1);
  require(n[0].rank() == 4 && mode >= 0 && mode < 4,
          "the input must be 4-D, and the mode 0 (top), 1 (bottom), 2 (left) or 3 (right)");
  return {reshape(running_total(around(n[0], 2 + mode / 2), Op::kMax, mode % 2 == 0, false), n[0].shape)};
}

}  // namespace

Tensor softmax(const Tensor& x, int axis, bool logarithm) {
  const auto over_axis = [&](Op combine, const Rule& term, const std::string& name) {
    return compute(
        precise(x), x.shape.with(axis, 1),
        [&](Indices i) { return fold(combine, {x.shape[axis]}, [&](Indices k) { return term(i.with(axis, k[0])); }); },
        name);
  };
  const Tensor largest = over_axis(Op::kMax, x, "largest");
  const auto shifted = [&](Indices i) { return x(i) - largest(i.with(axis, 0)); };
  if (!logarithm) {
    const auto term = [&](Indices i) {
      return call(x.type() == Scalar::kFloat32 ? "exp_of_difference" : "exp", {shifted(i)});
    };
    const auto share_of_row = [&](Indices i) {
      return 1 / sum({x.shape[axis]}, [&](Indices k) { return term(i.with(axis, k[0])); });
    };
    const Tensor scale = compute(precise(x), x.shape.with(axis, 1), share_of_row, "scale");
    return compute(x.element, x.shape, [&](Indices i) { return term(i) * scale(i.with(axis, 0)); });
  }
  // The largest terms are exactly 1, and would swallow the others, on which a small loss depends.
  const Tensor ties = over_axis(
      Op::kAdd, [&](Indices i) { return select(shifted(i) == 0, cast(1, x.type()), 0); }, "ties");
  const Tensor rest = over_axis(
      Op::kAdd, [&](Indices i) { return select(shifted(i) == 0, 0, exp(shifted(i))); }, "rest");
  return compute(x.element, x.shape, [&](Indices i) {
    return shifted(i) - call("log1p", {ties(i.with(axis, 0)) - 1 + rest(i.with(axis, 0))});
  });
}

Lowerings reduction_lowerings() {
  using O = const Over&;
  return {
      {"ArgMax", [](N n) { return arg_best(n, Op::kMax); }},
      {"ArgMin", [](N n) { return arg_best(n, Op::kMin); }},
      {"CumProd", [](N n) { return running(n, Op::kMultiply); }},
      {"CumSum", [](N n) { return running(n, Op::kAdd); }},
      {"GlobalAveragePool", global_pool(average)},
      {"GlobalMaxPool", global_pool(greatest)},
      {"Hardmax", along_one_axis(hardmax)},
      {"LogSoftmax", along_one_axis([](const Tensor& x, int axis) { return softmax(x, axis, true); })},
      {"ReduceL1", reducing([](O over, Expr) { return over(Op::kAdd, [](Expr x) { return abs(as_summand(x)); }); })},
      {"ReduceL2",
       reducing([](O over, Expr) { return sqrt(over(Op::kAdd, [](Expr x) { return square(as_real(x)); })); })},
      {"ReduceLogSum", reducing([](O over, Expr) { return log(over(Op::kAdd, as_real)); })},
      {"ReduceLogSumExp", reducing(log_sum_exp)},
      {"ReduceMax", reducing(greatest)},
      {"ReduceMean", reducing(average)},
      {"ReduceMin", reducing([](O over, Expr) { return over(Op::kMin, itself); })},
      {"ReduceProd", reducing([](O over, Expr) { return over(Op::kMultiply, as_factor); })},
      {"ReduceSum", reducing([](O over, Expr) { return over(Op::kAdd, as_summand); })},
      {"ReduceSumSquare",
       reducing([](O over, Expr) { return over(Op::kAdd, [](Expr x) { return square(as_factor(x)); }); })},
      {"Softmax", along_one_axis([](const Tensor& x, int axis) { return softmax(x, axis); })},
      {"mmcv::MMCVCornerPool", corner_pool},
      {"mmcv::cummax", [](N n) { return running_best(n, Op::kMax); }},
      {"mmcv::cummin", [](N n) { return running_best(n, Op::kMin); }},
  };
}

}  // namespace plugsmith::compiler
