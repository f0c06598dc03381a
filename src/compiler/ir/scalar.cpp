#include "compiler/ir/scalar.h"

#include <algorithm>
#include <cstring>

#include "plugsmith/dim.h"
#include "plugsmith/kernels/functions.h"

namespace plugsmith::compiler {
namespace {

using Numbers = std::span<const Number>;

struct ScalarFacts {
  Element element;
  std::string_view name;
};

constexpr ScalarFacts kScalars[] = {
    {Proto::BOOL, "bool"},     {Proto::INT64, "Index"},     {Proto::INT8, "int8_t"},   {Proto::UINT8, "uint8_t"},
    {Proto::INT16, "int16_t"}, {Proto::UINT16, "uint16_t"}, {Proto::INT32, "int32_t"}, {Proto::UINT32, "uint32_t"},
    {Proto::INT64, "int64_t"}, {Proto::UINT64, "uint64_t"}, {Proto::FLOAT, "float"},   {Proto::DOUBLE, "double"},
};

template <class T>
Number number_of(T value) {
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here.
  return std::is_floating_point_v<T> ? Number{0, static_cast<double>(value)} : Number{static_cast<int64_t>(value), 0};
}

template <class T>
T value_of(Number number) {
  return std::is_floating_point_v<T> ? static_cast<T>(number.real) : static_cast<T>(number.integer);
}

/// Calls `visit` with a value of the C++ type. A boolean is a uint8_t.
template <class Visit>
Number with_scalar(Scalar type, Visit visit) {
  switch (type) {
    case Scalar::kInt8: return visit(int8_t{});
    case Scalar::kBool:
    case Scalar::kUint8: return visit(uint8_t{});
    case Scalar::kInt16: return visit(int16_t{});
    case Scalar::kUint16: return visit(uint16_t{});
    case Scalar::kInt32: return visit(int32_t{});
    case Scalar::kUint32: return visit(uint32_t{});
    case Scalar::kUint64: return visit(uint64_t{});
    case Scalar::kFloat32: return visit(float{});
    case Scalar::kFloat64: return visit(double{});
    default: return visit(int64_t{});
  }
}

/// Applies a function of two integers of one type.
template <class Visit>
Number on_integers(Scalar type, Numbers arguments, Visit visit) {
  return with_scalar(type, [&]<class T>(T /*type*/) {
    if constexpr (std::is_integral_v<T>) {
      return number_of(visit(value_of<T>(arguments[0]), value_of<T>(arguments[1])));
    } else {
      return Number();
    }
  });
}

template <class T>
Number evaluate_binary(Op op, T a, T b) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (op) {
    case Op::kAdd: return number_of(static_cast<Wide>(a) + static_cast<Wide>(b));
    case Op::kSubtract: return number_of(static_cast<Wide>(a) - static_cast<Wide>(b));
    case Op::kMultiply: return number_of(static_cast<Wide>(a) * static_cast<Wide>(b));
    case Op::kNegate: return number_of(-static_cast<Wide>(a));
    case Op::kModulo: return number_of(floor_remainder(a, b));
    case Op::kMin: return number_of(minimum(a, b));
    case Op::kMax: return number_of(maximum(a, b));
    case Op::kLess: return number_of(a < b);
    case Op::kLessEqual: return number_of(a <= b);
    case Op::kEqual: return number_of(a == b);
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    return number_of(quotient(a, b));
  } else {
    return number_of(a / b);
  }
}

Number convert(Number number, Scalar from, Scalar to) {
  if (to == Scalar::kBool) {
    return number_of(is_real(from) ? number.real != 0 : number.integer != 0);
  }
  return with_scalar(to, [&]<class T>(T /*type*/) {
    if (!is_real(from)) {
      return number_of(from == Scalar::kUint64 ? static_cast<T>(value_of<uint64_t>(number))
                                               : static_cast<T>(number.integer));
    }
    if constexpr (std::is_integral_v<T>) {
      return number_of(to_integer<T>(number.real));
    } else {
      return number;
    }
  });
}

Number reinterpret(Scalar from, Numbers arguments) {
  const Number number = arguments[0];
  const bool is_short = bytes_of(from) == 4;
  int64_t bits = number.integer;
  if (is_real(from)) {
    bits = is_short ? bit_cast<uint32_t>(static_cast<float>(number.real)) : bit_cast<int64_t>(number.real);
  }
  return {bits, is_short ? bit_cast<float>(static_cast<uint32_t>(bits)) : bit_cast<double>(bits)};
}

#define PLUGSMITH_MATH(name, cost)                                                                        \
  {                                                                                                       \
#name, "std::" #name "({1})", cost, [](Scalar, Numbers x) { return number_of(std::name(x[0].real)); } \
  }

// clang-format off
const Function kFunctions[] = {
    PLUGSMITH_MATH(fabs, 0), PLUGSMITH_MATH(floor, 1), PLUGSMITH_MATH(ceil, 1), PLUGSMITH_MATH(nearbyint, 1),
    PLUGSMITH_MATH(isnan, 1), PLUGSMITH_MATH(isinf, 1), PLUGSMITH_MATH(sqrt, 8), PLUGSMITH_MATH(exp, 8),
    PLUGSMITH_MATH(expm1, 20), PLUGSMITH_MATH(log, 20), PLUGSMITH_MATH(log1p, 20), PLUGSMITH_MATH(erf, 20),
    PLUGSMITH_MATH(sin, 20), PLUGSMITH_MATH(cos, 20), PLUGSMITH_MATH(tan, 30), PLUGSMITH_MATH(asin, 20),
    PLUGSMITH_MATH(acos, 20), PLUGSMITH_MATH(atan, 20), PLUGSMITH_MATH(sinh, 20), PLUGSMITH_MATH(cosh, 20),
    PLUGSMITH_MATH(tanh, 16), PLUGSMITH_MATH(asinh, 40), PLUGSMITH_MATH(acosh, 40), PLUGSMITH_MATH(atanh, 30),
    {"pow", "std::pow({1}, {2})", 60, [](Scalar, Numbers x) { return number_of(std::pow(x[0].real, x[1].real)); }},
    {"integer_power", "integer_power<{0}>({1}, {2})", 40, [](Scalar, Numbers x) { return number_of(integer_power(x[0].integer, x[1].integer)); }},
    {"truncated_remainder", "truncated_remainder<{0}>({1}, {2})", 30, [](Scalar type, Numbers x) {
       return with_scalar(type, [&]<class T>(T) { return number_of(truncated_remainder(value_of<T>(x[0]), value_of<T>(x[1]))); }); }},
    {"shift_left", "shift_left<{0}>({1}, {2})", 2, [](Scalar type, Numbers x) { return on_integers(type, x, [](auto a, auto b) { return shift_left(a, b); }); }},
    {"shift_right", "shift_right<{0}>({1}, {2})", 2, [](Scalar type, Numbers x) { return on_integers(type, x, [](auto a, auto b) { return shift_right(a, b); }); }},
    {"exp_of_difference", "exp_of_difference({1})", 4, [](Scalar, Numbers x) { return number_of(std::exp(x[0].real)); }},
    {"normal_cdf", "normal_cdf({1})", 12, [](Scalar, Numbers x) { return number_of(std::erfc(-x[0].real * M_SQRT1_2) / 2); }},
    {"saturated", "saturated<{0}>({1})", 2, [](Scalar, Numbers x) { return x[0]; }},
    {"bit_cast", "bit_cast<{0}, {3}>({1})", 0, reinterpret},
    {"half_bits", "Half({1}).bits", 1, [](Scalar, Numbers x) { return number_of(Half(value_of<float>(x[0])).bits); }},
    {"bfloat16_bits", "BFloat16({1}).bits", 1, [](Scalar, Numbers x) { return number_of(BFloat16(value_of<float>(x[0])).bits); }},
    {"from_half_bits", "float(bit_cast<Half, {3}>({1}))", 1, [](Scalar, Numbers x) { return number_of(static_cast<float>(bit_cast<Half>(value_of<uint16_t>(x[0])))); }},
    {"from_bfloat16_bits", "float(bit_cast<BFloat16, {3}>({1}))", 1, [](Scalar, Numbers x) { return number_of(static_cast<float>(bit_cast<BFloat16>(value_of<uint16_t>(x[0])))); }},
    {"round_to_half", "float(Half({1}))", 2, [](Scalar, Numbers x) { return number_of(static_cast<float>(Half(value_of<float>(x[0])))); }},
    {"round_to_bfloat16", "float(BFloat16({1}))", 2, [](Scalar, Numbers x) { return number_of(static_cast<float>(BFloat16(value_of<float>(x[0])))); }},
    {"random_uniform", "random_uniform({1}, {2})", 40, [](Scalar, Numbers x) { return number_of(random_uniform(x[0].integer, x[1].integer)); }},
};
// clang-format on

#undef PLUGSMITH_MATH

}  // namespace

Scalar scalar_of(Element element) {
  for (int index = std::ssize(kScalars) - 1; index >= 0; --index) {
    if (kScalars[index].element == (is_narrow_float(element) ? Proto::FLOAT : element)) {
      return static_cast<Scalar>(index);
    }
  }
  throw Refusal("generated kernels cannot compute with {} tensors; export the model without that type",
                model::name_of(element));
}

Element element_of(Scalar type) { return kScalars[static_cast<int>(type)].element; }

std::string_view cpp_name(Scalar type) { return kScalars[static_cast<int>(type)].name; }

std::string_view cpp_name(Element element) {
  switch (element) {
    case Proto::FLOAT16: return "Half";
    case Proto::BFLOAT16: return "BFloat16";
    default: return cpp_name(scalar_of(element));
  }
}

const Function& find_function(std::string_view name) {
  const auto* found = std::find_if(std::begin(kFunctions), std::end(kFunctions),
                                   [&](const Function& function) { return function.name == name; });
  if (found == std::end(kFunctions)) {
    throw std::logic_error("the IR has no function " + std::string(name));
  }
  return *found;
}

Number fit(Number number, Scalar type) {
  return with_scalar(type, [&]<class T>(T /*type*/) { return number_of(value_of<T>(number)); });
}

Number evaluate(Op op, Scalar type, Scalar operands, Numbers arguments) {
  const Number a = arguments.front();
  const Number b = arguments.back();
  switch (op) {
    case Op::kSelect: return a.integer != 0 ? arguments[1] : b;
    case Op::kCast: return fit(convert(a, operands, type), type);
    case Op::kAnd: return {a.integer & b.integer};
    case Op::kOr: return {a.integer | b.integer};
    case Op::kXor: return {a.integer ^ b.integer};
    case Op::kNot: return fit({type == Scalar::kBool ? 1 - a.integer : ~a.integer}, type);
    default: break;
  }
  if (op == Op::kDivide && type == Scalar::kIndex) {
    return {plugsmith::evaluate(DimOp::kFloorDivide, a.integer, b.integer)};
  }
  return fit(
      with_scalar(operands, [&]<class T>(T /*type*/) { return evaluate_binary(op, value_of<T>(a), value_of<T>(b)); }),
      type);
}

Number identity_of(Op combine, Scalar type) {
  return with_scalar(type, [&]<class T>(T /*type*/) {
    switch (combine) {
      case Op::kMin: return number_of(kHighest<T>);
      case Op::kMax: return number_of(kLowest<T>);
      case Op::kAdd: return number_of(T(0));
      default: return number_of(T(1));
    }
  });
}

std::string_view functor_of(Op combine) {
  switch (combine) {
    case Op::kAdd: return "Sum";
    case Op::kMultiply: return "Product";
    case Op::kMin: return "Minimum";
    default: return "Maximum";
  }
}

Number read_number(const model::Array& array, int64_t index) {
  return model::is_float(array.element) ? Number{0, array.get(index)} : Number{array.integer(index), 0};
}

void write_number(model::Array& array, int64_t index, Number number) {
  if (model::is_float(array.element)) {
    array.set(index, number.real);
  } else {
    const size_t size = model::size_of(array.element);
    std::memcpy(array.bytes.data() + index * size, &number.integer, size);  // ONNX's files are little-endian too.
  }
}

}  // namespace plugsmith::compiler
