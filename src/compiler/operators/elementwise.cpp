// Operators whose every output element depends on one element of each input.
#include <numbers>

#include "base/text.h"
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

using Unary = Expr (*)(N n, Expr x);
using Binary = Expr (*)(N n, Expr a, Expr b);

// clang-format off
const ActivationKind kActivations[] = {
    {"relu", {}, [](Expr x, double, double) { return max(x, 0); }},
    {"tanh", {}, [](Expr x, double, double) { return tanh(x); }},
    {"sigmoid", {}, [](Expr x, double, double) { return sigmoid(x); }},
    {"softsign", {}, [](Expr x, double, double) { return x / (1 + abs(x)); }},
    {"softplus", {}, [](Expr x, double, double) { return softplus(x); }},
    {"leakyrelu", {0.01}, [](Expr x, double alpha, double) { return select(x < 0, alpha * x, x); }},
    {"thresholdedrelu", {1}, [](Expr x, double alpha, double) { return select(x > alpha, x, 0); }},
    {"elu", {1}, [](Expr x, double alpha, double) { return select(x < 0, alpha * call("expm1", {x}), x); }},
    {"affine", {1, 0}, [](Expr x, double alpha, double beta) { return alpha * x + beta; }},
    {"scaledtanh", {1, 1}, [](Expr x, double alpha, double beta) { return alpha * tanh(beta * x); }},
    {"hardsigmoid", {0.2, 0.5}, [](Expr x, double alpha, double beta) { return clamp(alpha * x + beta, 0, 1); }},
};
// clang-format on

Lowering unary(Unary function, Element result = Proto::UNDEFINED) {
  return [=](N n) -> Tensors {
    return {elementwise(result != Proto::UNDEFINED ? result : n[0].element, {n[0]},
                        [&](Indices x) { return function(n, x[0]); })};
  };
}

Tensors activation(N n) {
  const ActivationKind& kind = *find_activation(n.node.op_type());
  const double alpha = kind.defaults.empty() ? 0 : n.real("alpha", kind.defaults[0]);
  const double beta = kind.defaults.size() < 2 ? 0 : n.real("beta", kind.defaults[1]);
  return {elementwise(n[0].element, {n[0]}, [&](Indices x) { return kind.apply(x[0], alpha, beta); })};
}

Lowering math(std::string_view name) {
  return [=](N n) -> Tensors {
    return {elementwise(n[0].element, {n[0]}, [&](Indices x) { return call(name, {as_real(x[0])}); })};
  };
}

Lowering binary(Binary function) {
  return [=](N n) -> Tensors {
    return {elementwise(n[0].element, {n[0], n[1]}, [&](Indices x) { return function(n, x[0], x[1]); })};
  };
}

Expr combine_all(Op op, Indices values) {
  Expr result = values[0];
  for (const Expr& value : values.slice(1)) {
    result = apply(op, {result, value});
  }
  return result;
}

Lowering variadic(Op op) {
  return [=](N n) -> Tensors {
    return {elementwise(n[0].element, n.inputs, [&](Indices x) { return combine_all(op, x); })};
  };
}

Lowering comparison(Op op, bool swapped) {
  return [=](N n) -> Tensors {
    return {
        elementwise(Proto::BOOL, {n[swapped ? 1 : 0], n[swapped ? 0 : 1]}, [&](Indices x) { return apply(op, x); })};
  };
}

Tensors mean(N n) {
  return {elementwise(n[0].element, n.inputs, [](Indices x) { return combine_all(Op::kAdd, x) / x.rank(); })};
}

Tensors where(N n) {
  return {elementwise(n[1].element, n.inputs, [](Indices x) { return select(x[0], x[1], x[2]); })};
}

Tensors clip(N n) {
  const Scalar type = n[0].type();
  const auto limit = [&](int input, const std::string& name, Expr none) {
    if (n.has(input)) {
      return n[input].flat(0);
    }
    return n.attribute(name) != nullptr ? cast(n.real(name), type) : none;
  };
  return {elementwise(n[0].element, {n[0]}, [&](Indices x) {
    return clamp(x[0], limit(1, "min", lowest(type)), limit(2, "max", highest(type)));
  })};
}

Tensors cast_to(N n, Element to) {
  return {to == n[0].element ? n[0] : elementwise(to, {n[0]}, [&](Indices x) { return convert(x[0], to); })};
}

Tensors bit_cast_to(N n) {
  const Element from = n[0].element;
  const Element to = n.element("to", from);
  require(model::size_of(from) == model::size_of(to), "the two types must be equally wide");
  return {elementwise(to, {n[0]}, [&](Indices x) {
    const Expr bits =
        is_narrow_float(from) ? call(from == Proto::FLOAT16 ? "half_bits" : "bfloat16_bits", x, Scalar::kUint16) : x[0];
    if (is_narrow_float(to)) {
      return call(to == Proto::FLOAT16 ? "from_half_bits" : "from_bfloat16_bits", {cast(bits, Scalar::kUint16)},
                  Scalar::kFloat32);
    }
    return is_real(bits->type) == model::is_float(to) ? bits : call("bit_cast", {bits}, scalar_of(to));
  })};
}

Tensors dropout(N n) {
  if (n.has(2) && !(n[2].flat(0) && (n.has(1) ? n[1].flat(0) != 0 : Expr(true))).is(0)) {
    const Tensor chance = uniform(n, n[0].element, n[0].shape);
    const Expr ratio = select(n[2].flat(0), n.has(1) ? cast(n[1].flat(0), n[0].type()) : Expr(0.5), 0);
    const Tensor kept = view(Proto::BOOL, n[0].shape, [&](Indices i) { return chance(i) >= ratio; });
    return {compute(n[0].element, n[0].shape, [&](Indices i) { return select(kept(i), n[0](i) / (1 - ratio), 0); }),
            kept};
  }
  return {n[0], view(n.opset < 10 ? n[0].element : Proto::BOOL, n[0].shape, [](Indices) { return true; })};
}

Tensors biased_gelu(N n, bool by_tanh) {
  return {elementwise(n[0].element, n.has(1) ? Tensors{n[0], n[1]} : Tensors{n[0]},
                      [&](Indices x) { return gelu(combine_all(Op::kAdd, x), by_tanh); })};
}

Expr is_infinite(N n, Expr x) {
  return (n.flag("detect_positive") && x == highest(x->type)) || (n.flag("detect_negative") && x == lowest(x->type));
}

}  // namespace

const ActivationKind* find_activation(const std::string& name) {
  const auto* found = std::ranges::find(kActivations, lower_case(name), &ActivationKind::name);
  return found != std::end(kActivations) ? found : nullptr;
}

Expr power(Expr base, Expr exponent) {
  if (exponent->op == Op::kConstant) {
    const double value = cast(exponent, Scalar::kFloat64)->value.real;
    if (value == 1 || value == 2 || value == 3) {
      return combine_all(Op::kMultiply, Exprs(static_cast<size_t>(value), base));
    }
    if (value == 0.5 && is_real(base->type)) {
      return sqrt(base);
    }
  }
  if (!is_real(base->type) && !is_real(exponent->type)) {
    return call("integer_power", {base, cast(exponent, Scalar::kInt64)});
  }
  return cast(call("pow", {as_real(base), cast(exponent, as_real(base)->type)}), base->type);
}

Expr gelu(Expr x, bool by_tanh) {
  if (!by_tanh && x->type == Scalar::kFloat32) {
    return x * call("normal_cdf", {x});
  }
  const double steepness = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x *
         (1 + (by_tanh ? tanh(steepness * (x + 0.044715 * x * x * x)) : call("erf", {x * (std::numbers::sqrt2 / 2)})));
}

Tensor retyped(const Tensor& x, Element element) { return view(element, x.shape, x); }

Lowerings elementwise_lowerings() {
  // clang-format off
  return {
      {"Acos", math("acos")}, {"Acosh", math("acosh")}, {"Asin", math("asin")}, {"Asinh", math("asinh")},
      {"Atan", math("atan")}, {"Atanh", math("atanh")}, {"Ceil", math("ceil")}, {"Cos", math("cos")},
      {"Cosh", math("cosh")}, {"Erf", math("erf")}, {"Exp", math("exp")}, {"Expm1", math("expm1")},
      {"Floor", math("floor")}, {"Log", math("log")}, {"Log1p", math("log1p")}, {"Round", math("nearbyint")},
      {"Sin", math("sin")}, {"Sinh", math("sinh")}, {"Sqrt", math("sqrt")}, {"Tan", math("tan")}, {"Tanh", math("tanh")},

      {"Elu", activation}, {"HardSigmoid", activation}, {"LeakyRelu", activation}, {"Relu", activation},
      {"ScaledTanh", activation}, {"Sigmoid", activation}, {"Softplus", activation}, {"Softsign", activation},
      {"ThresholdedRelu", activation},

      {"Abs", unary([](N, Expr x) { return abs(x); })},
      {"BitwiseNot", unary([](N, Expr x) { return !x; })},
      {"Gelu", unary([](N n, Expr x) { return gelu(x, n.choice("approximate", {"none", "tanh"}) == 1); })},
      {"IsInf", unary(is_infinite, Proto::BOOL)},
      {"IsNaN", unary([](N, Expr x) { return is_nan(x); }, Proto::BOOL)},
      {"Neg", unary([](N, Expr x) { return -x; })},
      {"Not", unary([](N, Expr x) { return !x; })},
      {"ParametricSoftplus", unary([](N n, Expr x) { return n.real("alpha", 1) * softplus(n.real("beta", 1) * x); })},
      {"Reciprocal", unary([](N, Expr x) { return 1 / x; })},
      {"Selu", unary([](N n, Expr x) { return n.real("gamma") * select(x > 0, x, n.real("alpha") * call("expm1", {x})); })},
      {"Shrink", unary([](N n, Expr x) {
         x = as_real(x);
         return select(x < -n.real("lambd"), x + n.real("bias"), select(x > n.real("lambd"), x - n.real("bias"), 0)); })},
      {"Sign", unary([](N, Expr x) { return select(x > 0, 1, select(x < 0, -1, x)); })},

      {"Add", variadic(Op::kAdd)}, {"Sum", variadic(Op::kAdd)}, {"Sub", variadic(Op::kSubtract)},
      {"Mul", variadic(Op::kMultiply)}, {"Div", variadic(Op::kDivide)}, {"Min", variadic(Op::kMin)},
      {"Max", variadic(Op::kMax)}, {"And", variadic(Op::kAnd)}, {"Or", variadic(Op::kOr)}, {"Xor", variadic(Op::kXor)},
      {"BitwiseAnd", variadic(Op::kAnd)}, {"BitwiseOr", variadic(Op::kOr)}, {"BitwiseXor", variadic(Op::kXor)},
      {"Less", comparison(Op::kLess, false)}, {"LessOrEqual", comparison(Op::kLessEqual, false)},
      {"Greater", comparison(Op::kLess, true)}, {"GreaterOrEqual", comparison(Op::kLessEqual, true)},
      {"Equal", comparison(Op::kEqual, false)},

      {"BitShift", binary([](N n, Expr a, Expr b) { return call(n.choice("direction", {"LEFT", "RIGHT"}) == 0 ? "shift_left" : "shift_right", {a, b}); })},
      {"Mod", binary([](N n, Expr a, Expr b) { return n.flag("fmod") ? call("truncated_remainder", {a, b}) : a % b; })},
      {"Pow", binary([](N, Expr a, Expr b) { return power(a, b); })},
      {"PRelu", binary([](N, Expr x, Expr slope) { return select(x < 0, slope * x, x); })},

      {"BitCast", bit_cast_to}, {"Clip", clip}, {"Dropout", dropout}, {"Mean", mean}, {"Where", where},
      {"Cast", [](N n) { return cast_to(n, n.element("to", Proto::UNDEFINED)); }},
      {"CastLike", [](N n) { return cast_to(n, n[1].element); }},
      {"Identity", [](N n) { return Tensors{n[0]}; }},

      {"com.microsoft::BiasAdd", variadic(Op::kAdd)},
      {"com.microsoft::BiasGelu", [](N n) { return biased_gelu(n, false); }},
      {"com.microsoft::FastGelu", [](N n) { return biased_gelu(n, true); }},
      {"com.microsoft::Gelu", [](N n) { return biased_gelu(n, false); }},
      {"com.microsoft::QuickGelu", unary([](N n, Expr x) { return x * sigmoid(n.real("alpha", 1.702) * x); })},
  };
  // clang-format on
}

}  // namespace plugsmith::compiler
