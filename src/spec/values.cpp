#include "spec/values.h"

#include <onnx/defs/attr_proto_util.h>

#include <charconv>
#include <map>

#include "base/text.h"
#include "model/weights.h"
#include "plugsmith/tensorrt/layouts.h"

namespace plugsmith::spec {
namespace {

using Proto = onnx::TensorProto;

template <class T>
constexpr bool kIsList = false;
template <class T>
constexpr bool kIsList<std::vector<T>> = true;

/// Numbers or text, before they have a type.
struct Given {
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::optional<std::string> text;
};

std::string usual_spelling(const std::string& word) {
  static const std::map<std::string, std::string> others = {
      {"bf16", "bfloat16"}, {"double", "float64"}, {"float", "float32"}, {"fp16", "float16"}, {"fp32", "float32"},
      {"half", "float16"},  {"int", "int32"},      {"str", "char"},      {"string", "char"}};
  const std::string lower = lower_case(trimmed(word));
  return others.contains(lower) ? others.at(lower) : lower;
}

Format read_format(const Yaml& yaml, const std::string& word) {
  std::vector<std::string> names;
  for (const tensorrt::Layout& layout : tensorrt::kLayouts) {
    if (lower_case(names.emplace_back(layout.name)) == lower_case(trimmed(word))) {
      return layout.format;
    }
  }
  throw yaml.error("there is no format {}; {}", quote(trimmed(word)), suggestion(trimmed(word), names));
}

template <class T>
std::vector<T> numbers_of(const Given& given, int bits) {
  if (given.text || (std::is_integral_v<T> && !given.reals.empty())) {
    throw Error("is {}", given.text ? "the text " + quote(*given.text) : fmt::format("the float {}", given.reals[0]));
  }
  std::vector<T> numbers(given.reals.begin(), given.reals.end());
  for (const int64_t integer : given.integers) {
    if (std::is_integral_v<T> && (integer >> (bits - 1) != 0 && integer >> (bits - 1) != -1)) {
      throw Error("is {}, which does not fit", integer);
    }
    numbers.push_back(static_cast<T>(integer));
  }
  return numbers;
}

/// The Error's message follows "but".
Value typed(const Given& given, const Parameter& parameter) {
  return std::visit(
      [&]<class T>(const T& /*type*/) -> Value {
        if constexpr (std::is_same_v<T, std::string>) {
          return given.text ? *given.text : throw Error("is a number");
        } else if constexpr (kIsList<T>) {
          return numbers_of<typename T::value_type>(given, parameter.bits);
        } else {
          const std::vector<T> numbers = numbers_of<T>(given, parameter.bits);
          return numbers.size() == 1 ? T(numbers[0]) : throw Error("has {}", count_of(numbers.size(), "value"));
        }
      },
      parameter.value);
}

Value read_value(const Yaml& yaml, const Parameter& parameter) {
  Given given;
  const bool is_real = parameter.datatype.find("float") != std::string::npos;
  given.text = std::holds_alternative<std::string>(parameter.value) ? std::optional("") : std::nullopt;
  for (const Yaml& item : filled_in(yaml).list("a value, or a list of them")) {
    const std::string& text = item.scalar("a value");
    const auto integer = parse_integer(text.starts_with('+') ? text.substr(1) : text);
    if (given.text) {
      *given.text += text;
    } else if (std::holds_alternative<bool>(parameter.value)) {
      given.integers.push_back(item.flag() ? 1 : 0);
    } else if (is_real && parse_real(text)) {
      given.reals.push_back(static_cast<float>(*parse_real(text)));
    } else {
      given.integers.push_back(
          integer ? *integer : throw item.error("expected {}, but found {}", parameter.datatype, item.found()));
    }
  }
  try {
    return typed(given, parameter);
  } catch (const Error& error) {
    throw yaml.error("expected {}, but this {}; correct it, or the datatype", parameter.datatype, error.what());
  }
}

template <class T>
void set_type(Parameter& parameter, std::optional<int64_t> length) {
  parameter.value = length ? Value(std::vector<T>()) : Value(T());
  parameter.example = length ? Value(std::vector<T>(*length, 1)) : Value(T(1));
}

}  // namespace

const Yaml& filled_in(const Yaml& yaml) {
  if (yaml.text.find(kUnknownMark) != std::string::npos) {
    throw yaml.error("the model did not tell this; write it in the place of {}", kUnknownMark);
  }
  return yaml;  // NOLINT(bugprone-return-const-ref-from-parameter): callers pass a part of a document.
}

std::optional<double> parse_real(const std::string& text) {
  std::string word = lower_case(text.starts_with('+') ? text.substr(1) : text);
  if (word.ends_with(".inf") || word.ends_with(".nan")) {  // As YAML spells them
    word.erase(word.size() - 4, 1);
  }
  double value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(value) : std::nullopt;
}

model::Element read_element(const Yaml& yaml, const std::string& word) {
  std::vector<std::string> names;
  for (const auto element : {Proto::FLOAT, Proto::FLOAT16, Proto::BFLOAT16, Proto::INT32, Proto::INT64, Proto::INT8,
                             Proto::UINT8, Proto::BOOL}) {
    if (names.emplace_back(model::name_of(element)) == usual_spelling(word)) {
      return element;
    }
  }
  throw yaml.error("a plugin has no tensors of the type {}; {}", quote(trimmed(word)),
                   suggestion(trimmed(word), names));
}

std::pair<fs::path, std::string> read_function(const Yaml& yaml, const fs::path& spec_file) {
  const std::string& text = yaml.scalar("FILE.py:FUNCTION");
  const size_t colon = text.rfind(':');
  const std::string function = trimmed(text.substr(colon + 1));
  if (colon == std::string::npos || function.empty()) {
    throw yaml.error("expected FILE.py:FUNCTION, but found {}; add the function", yaml.found());
  }
  return {spec_file.parent_path() / trimmed(text.substr(0, colon)), function};
}

Combination read_combination(const Yaml& yaml) {
  Combination combination;
  for (const std::string& port : split(filled_in(yaml).scalar("types such as float32+float16:HWC8"), '+')) {
    const size_t colon = port.find(':');
    combination.push_back({read_element(yaml, port.substr(0, colon)),
                           colon == std::string::npos ? Format::kLinear : read_format(yaml, port.substr(colon + 1))});
  }
  return combination;
}

std::string text_of(const Combination& combination) {
  std::vector<std::string> names;
  std::ranges::transform(combination, std::back_inserter(names),
                         [](Port port) { return model::name_of(port.element); });
  return fmt::format("{}", fmt::join(names, "+"));
}

Parameter read_parameter(const Yaml& yaml) {
  const bool has_old_key = yaml.map("a map such as {datatype: int32}").find("datetype") != nullptr;  // tpg wrote it.
  const char* key = has_old_key ? "datetype" : "datatype";
  yaml.allow_keys({key, "default_value", "example"});
  const Yaml& datatype = filled_in(yaml.require(key, "int32"));
  const std::string text = trimmed(datatype.scalar("a type such as int32 or float32[]"));
  const size_t bracket = text.find('[');
  const std::string type = usual_spelling(text.substr(0, bracket));
  std::optional<int64_t> length;
  if (bracket != std::string::npos) {
    const std::string inside = trimmed(text.substr(bracket + 1, text.size() - bracket - 2));
    length = inside.empty() ? 2 : parse_integer(inside);
    if (!text.ends_with(']') || length.value_or(-1) < 0) {
      throw datatype.error("expected a list's type such as int32[] or int32[4], but found {}", datatype.found());
    }
    length = std::min<int64_t>(*length, 4096);
  }
  const std::vector<std::string> types =
      split("bool char int8 int16 int32 int64 float16 bfloat16 float32 float64", ' ');
  if (std::ranges::count(types, type) == 0) {
    throw datatype.error("an attribute has no type {}; {}", quote(type), suggestion(type, types));
  }

  Parameter parameter;
  parameter.datatype = type + (length ? "[]" : "");
  parameter.bits = static_cast<int>(type.starts_with("int") ? parse_integer(type.substr(3)).value() : 32);
  if (type == "char") {
    parameter.value = parameter.example = std::string();
  } else if (type == "bool" && !length) {
    parameter.value = parameter.example = false;
  } else if (type.find("float") != std::string::npos) {
    set_type<float>(parameter, length);
  } else if (type == "int64") {
    set_type<int64_t>(parameter, length);
  } else {
    set_type<int32_t>(parameter, length);
  }
  const Yaml* fallback = yaml.find("default_value");
  parameter.required = fallback == nullptr;
  if (!parameter.required) {
    parameter.example = parameter.value = read_value(*fallback, parameter);
  }
  parameter.has_example = fallback != nullptr || yaml.find("example") != nullptr;
  if (const Yaml* example = yaml.find("example")) {
    parameter.example = read_value(*example, parameter);
  }
  return parameter;
}

void require_length(Parameter& parameter, size_t length) {
  parameter.least_length = std::max(parameter.least_length, length);
  std::visit(
      [&]<class T>(T& example) {
        if constexpr (kIsList<T>) {
          example.resize(std::max(example.size(), parameter.has_example ? 0 : length), 1);
        }
      },
      parameter.example);
}

Value value_of(const onnx::AttributeProto& attribute, const Parameter& parameter) {
  using Type = onnx::AttributeProto;
  Given given{
      {attribute.ints().begin(), attribute.ints().end()}, {attribute.floats().begin(), attribute.floats().end()}, {}};
  switch (attribute.type()) {
    case Type::INTS:
    case Type::FLOATS: break;
    case Type::INT: given.integers = {attribute.i()}; break;
    case Type::FLOAT: given.reals = {attribute.f()}; break;
    case Type::STRING: given.text = attribute.s(); break;
    case Type::STRINGS:
      given.text = fmt::format("{}", fmt::join(attribute.strings(), std::string_view("\0", 1)));
      break;
    case Type::TENSOR: {
      const model::Array array = model::read_tensor(attribute.t(), {});
      for (int64_t index = 0; index < array.size(); ++index) {
        model::is_float(array.element) ? given.reals.push_back(static_cast<float>(array.get(index)))
                                       : given.integers.push_back(array.integer(index));
      }
      break;
    }
    default: throw Error("is of a kind that no plugin can take");
  }
  return typed(given, parameter);
}

onnx::AttributeProto attribute_of(const std::string& name, const Value& value) {
  return std::visit(
      [&]<class T>(const T& own) {
        if constexpr (std::is_integral_v<T>) {
          return onnx::MakeAttribute(name, static_cast<int64_t>(own));
        } else if constexpr (std::is_same_v<T, std::vector<int32_t>>) {
          return onnx::MakeAttribute(name, std::vector<int64_t>(own.begin(), own.end()));
        } else {
          return onnx::MakeAttribute(name, own);
        }
      },
      value);
}

}  // namespace plugsmith::spec
