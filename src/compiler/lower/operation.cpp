#include "compiler/lower/operation.h"

#include <onnx/defs/schema.h>

#include "base/text.h"
#include "model/weights.h"
#include "operator/tuned_support.h"

namespace plugsmith::compiler {

const Tensor& Operation::operator[](int input) const {
  if (!has(input)) {
    throw Refusal("it needs input {}, but has none; check the export", input);
  }
  return inputs[input];
}

const onnx::AttributeProto* Operation::attribute(const std::string& name) const {
  if (const onnx::AttributeProto* given = model::find_attribute(node, name); given != nullptr || schema == nullptr) {
    return given;
  }
  const auto declared = schema->attributes().find(name);
  return declared != schema->attributes().end() && declared->second.default_value.has_type()
             ? &declared->second.default_value
             : nullptr;
}

int64_t Operation::integer(const std::string& name, int64_t fallback) const {
  return model::int_attribute(node, name, attribute(name) != nullptr ? attribute(name)->i() : fallback);
}

double Operation::real(const std::string& name, double fallback) const {
  return attribute(name) != nullptr ? model::float_attribute(node, name, attribute(name)->f()) : fallback;
}

std::string Operation::text(const std::string& name, const std::string& fallback) const {
  return model::string_attribute(node, name, attribute(name) != nullptr ? attribute(name)->s() : fallback);
}

std::vector<double> Operation::reals(const std::string& name) const {
  const onnx::AttributeProto* found = attribute(name);
  if (found == nullptr) {
    return {};
  }
  if (found->has_t()) {
    return op::values_of(model::read_tensor(found->t(), {}));
  }
  if (found->ints().empty()) {
    return {found->floats().begin(), found->floats().end()};
  }
  return {found->ints().begin(), found->ints().end()};
}

Exprs Operation::integers(const std::string& name, Exprs fallback) const {
  const std::vector<int64_t> given = model::ints_attribute(node, name);
  return given.empty() ? std::move(fallback) : Exprs(given.begin(), given.end());
}

Element Operation::element(const std::string& name, Element fallback) const {
  const int64_t number = integer(name);
  return number > 0 && number <= Proto::DataType_MAX ? static_cast<Element>(number) : fallback;
}

int Operation::choice(const std::string& name, const std::vector<std::string_view>& choices) const {
  const std::string given = text(name, std::string(choices.front()));
  const auto found = std::find(choices.begin(), choices.end(), given);
  if (found == choices.end()) {
    throw Refusal("attribute {} must be one of {}, but is {}; check the export", quote(name), fmt::join(choices, ", "),
                  quote(given));
  }
  return static_cast<int>(found - choices.begin());
}

int Operation::axis(int rank, const std::string& name) const { return from_front(integer(name), rank, name); }

Exprs Operation::values(int input, const std::string& attribute, Exprs fallback) const {
  if (!has(input)) {
    return integers(attribute, std::move(fallback));
  }
  constexpr int64_t kMostValues = 1024;
  const Tensor& tensor = inputs[input];
  const int64_t count = constant(tensor.shape.product(), fmt::format("the length of input {}", input));
  require(count <= kMostValues, fmt::format("input {} may have {} values, but has {}", input, kMostValues, count));
  Exprs all;
  for (int64_t offset = 0; offset < count; ++offset) {
    const Expr value = tensor.flat(offset);
    if (value->reads && value->type == Scalar::kInt64) {  // An index may have 32 bits.
      all.push_back(call("saturated", {value}, Scalar::kIndex));
    } else {
      all.push_back(is_real(value->type) ? value : as_index(value));
    }
  }
  return all.empty() ? std::move(fallback) : all;
}

int from_front(Expr axis, int rank, std::string_view what) {
  const int64_t given = constant(axis, what);
  if (given < -rank || given >= rank) {
    throw Refusal("{} must be from {} to {}, but is {}; check the export", what, -rank, rank - 1, given);
  }
  return static_cast<int>(given < 0 ? given + rank : given);
}

}  // namespace plugsmith::compiler
