// The types of the IR's values, its operations, and what they give on numbers.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "compiler/refusal.h"
#include "model/array.h"

namespace plugsmith::compiler {

using model::Element;
using Proto = onnx::TensorProto;

/// The types of values. 16-bit floats are only stored: their values are kFloat32. kIndex is for positions and extents,
/// and never overflows.
enum class Scalar : uint8_t {
  kBool,
  kIndex,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat32,
  kFloat64
};

/// A Refusal for a type that kernels cannot compute with.
Scalar scalar_of(Element element);
Element element_of(Scalar type);
inline size_t bytes_of(Scalar type) { return model::size_of(element_of(type)); }
inline bool is_real(Scalar type) { return type >= Scalar::kFloat32; }
inline bool is_narrow_float(Element element) { return element == Proto::FLOAT16 || element == Proto::BFLOAT16; }

/// A type's name in generated code.
std::string_view cpp_name(Scalar type);
std::string_view cpp_name(Element element);

enum class Op : uint8_t {
  kConstant,
  kVariable,       ///< Runs from 0 up to its argument. Without one, it stands for a value that a skeleton supplies.
  kSymbol,         ///< A value that is known when the plugin runs, such as an input's extent
  kExtent,         ///< Its argument, as one factor that is not negative: see `extent`
  kLoad,           ///< A guard, then the indices. Unless the guard holds, nothing is read and the value is zero.
  kStreamingLoad,  ///< A kLoad of an element that is not needed again, so that it is the first to leave L2
  kVectorLoad,     ///< A guard and an offset. It reads `value` times the vector width elements, for kLane.
  kKept,           ///< A placeholder and an item: that item's vector of values that a row keeps in registers, for kLane
  kLane,           ///< A vector, then the position of one of its elements
  kReduce,         ///< A variable, then what is combined over it
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,  ///< Indices round down; other integers round toward zero.
  kModulo,  ///< Has the divisor's sign.
  kNegate,
  kMin,
  kMax,
  kLess,
  kLessEqual,
  kEqual,
  kAnd,  ///< These four work on the bits of integers.
  kOr,
  kXor,
  kNot,
  kSelect,
  kCast,
  kCall,
};

/// One member is used, by the type.
struct Number {
  int64_t integer = 0;
  double real = 0;
};

/// A function that generated code can call.
struct Function {
  std::string_view name;
  /// Its C++: {0} is the result's type, {1} and {2} the arguments, and {3} the first one's type.
  std::string_view format;
  int cost;  ///< Its cost, roughly in instructions
  Number (*evaluate)(Scalar operands, std::span<const Number> arguments);
};

const Function& find_function(std::string_view name);

/// Rounds or wraps a number as a variable of the type would.
Number fit(Number number, Scalar type);

/// Computes an operation from kAdd to kCast. `operands` is the type of the last argument.
Number evaluate(Op op, Scalar type, Scalar operands, std::span<const Number> arguments);

/// What combining no values gives, for kAdd, kMultiply, kMin and kMax.
Number identity_of(Op combine, Scalar type);

/// The sdk's name for one of those four: Sum, Product, Minimum or Maximum.
std::string_view functor_of(Op combine);

Number read_number(const model::Array& array, int64_t index);
void write_number(model::Array& array, int64_t index, Number number);

}  // namespace plugsmith::compiler
