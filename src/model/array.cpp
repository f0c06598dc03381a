#include "model/array.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace plugsmith::model {
namespace {

using Proto = onnx::TensorProto;

constexpr std::array<std::pair<Element, DataType>, 7> kBoundaryTypes = {{
    {Proto::FLOAT, DataType::kFloat32},
    {Proto::FLOAT16, DataType::kFloat16},
    {Proto::BFLOAT16, DataType::kBFloat16},
    {Proto::INT8, DataType::kInt8},
    {Proto::INT32, DataType::kInt32},
    {Proto::INT64, DataType::kInt64},
    {Proto::BOOL, DataType::kBool},
}};

/// Calls `visit` with a value of the element's C++ type, if it has one.
template <class Visit>
bool with_type(Element element, Visit visit) {
  switch (element) {
    case Proto::FLOAT: return visit(float{}), true;
    case Proto::DOUBLE: return visit(double{}), true;
    case Proto::FLOAT16: return visit(Half{}), true;
    case Proto::BFLOAT16: return visit(BFloat16{}), true;
    case Proto::INT8: return visit(int8_t{}), true;
    case Proto::INT16: return visit(int16_t{}), true;
    case Proto::INT32: return visit(int32_t{}), true;
    case Proto::INT64: return visit(int64_t{}), true;
    case Proto::BOOL:
    case Proto::UINT8: return visit(uint8_t{}), true;
    case Proto::UINT16: return visit(uint16_t{}), true;
    case Proto::UINT32: return visit(uint32_t{}), true;
    case Proto::UINT64: return visit(uint64_t{}), true;
    default: return false;
  }
}

/// The type through which a stored T converts.
template <class T>
using Arithmetic = std::conditional_t<std::is_arithmetic_v<T>, T, float>;

template <class Result>
Result read(const Array& array, int64_t index) {
  Result result{};
  const bool known = with_type(array.element, [&]<class T>(T stored) {
    std::memcpy(&stored, array.bytes.data() + index * sizeof stored, sizeof stored);
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here.
    result = static_cast<Result>(static_cast<Arithmetic<T>>(stored));
  });
  if (!known) {
    throw Error("cannot read the values of a {} tensor", name_of(array.element));
  }
  return result;
}

}  // namespace

std::string name_of(Element element) {
  if (element == Proto::FLOAT || element == Proto::DOUBLE) {
    return element == Proto::FLOAT ? "float32" : "float64";
  }
  return Proto::DataType_IsValid(element) ? lower_case(Proto::DataType_Name(element)) : "unknown";
}

size_t size_of(Element element) {
  size_t size = 0;
  with_type(element, [&](auto stored) { size = sizeof stored; });
  return size;
}

bool is_float(Element element) {
  return element == Proto::FLOAT || element == Proto::DOUBLE || element == Proto::FLOAT16 || element == Proto::BFLOAT16;
}

std::optional<DataType> boundary_type(Element element) {
  const auto* found = std::ranges::find(kBoundaryTypes, element, &std::pair<Element, DataType>::first);
  return found != kBoundaryTypes.end() ? std::optional(found->second) : std::nullopt;
}

Element element_of(DataType type) {
  const auto* found =
      std::find_if(kBoundaryTypes.begin(), kBoundaryTypes.end(), [&](auto pair) { return pair.second == type; });
  if (found == kBoundaryTypes.end()) {
    throw Error("TensorRT's data type {} cannot cross a plugin's boundary here", static_cast<int>(type));
  }
  return found->first;
}

int64_t volume(const Extents& extents) {
  int64_t product = 1;
  for (const int64_t extent : extents) {
    if (extent < 0 || __builtin_mul_overflow(product, extent, &product) || product > int64_t{1} << 56) {
      throw Error("no tensor can have the shape [{}]", fmt::join(extents, ","));
    }
  }
  return product;
}

std::string text_of(const Extents& extents) {
  std::string text;
  for (const int64_t extent : extents) {
    text += (text.empty() ? "" : ",") + (extent < 0 ? "?" : std::to_string(extent));
  }
  return "[" + text + "]";
}

Array Array::zeros(Element element, Extents extents) {
  std::string bytes(volume(extents) * size_of(element), '\0');
  return {element, std::move(extents), std::move(bytes)};
}

double Array::get(int64_t index) const { return read<double>(*this, index); }

int64_t Array::integer(int64_t index) const { return read<int64_t>(*this, index); }

std::vector<int64_t> Array::integers() const {
  std::vector<int64_t> values(size());
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    values[index] = integer(index);
  }
  return values;
}

void Array::set(int64_t index, double value) {
  with_type(element, [&]<class T>(T /*type*/) {
    const T stored(static_cast<Arithmetic<T>>(value));
    std::memcpy(bytes.data() + index * sizeof stored, &stored, sizeof stored);
  });
}

Array Array::converted(Element to) const {
  if (to == element) {
    return *this;
  }
  Array result = zeros(to, extents);
  for (int64_t index = 0, count = size(); index < count; ++index) {
    if (is_float(to) || is_float(element)) {
      result.set(index, get(index));
    } else {  // A double cannot hold every 64-bit integer.
      const int64_t value = integer(index);
      std::memcpy(result.bytes.data() + index * size_of(to), &value, size_of(to));
    }
  }
  return result;
}

std::string Array::describe() const { return name_of(element) + text_of(extents); }

ReadPart converting(ReadPart read, Element from, Element to) {
  if (from == to) {
    return read;
  }
  return [read = std::move(read), from, to](uint64_t offset, uint64_t bytes) {
    const auto count = static_cast<int64_t>(bytes / size_of(to));
    return Array{from, {count}, read(offset / size_of(to) * size_of(from), count * size_of(from))}.converted(to).bytes;
  };
}

Array integer_array(const Extents& extents, const std::vector<int64_t>& values, Element element) {
  const std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int64_t));
  return Array{Proto::INT64, extents, bytes}.converted(element);
}

}  // namespace plugsmith::model
