#include "spec/node.h"

#include "base/text.h"
#include "operator/plugin_node.h"
#include "spec/values.h"

namespace plugsmith::spec {
namespace {

size_t length_of(const Value& value) {
  return std::visit(
      []<class T>(const T& own) -> size_t {
        if constexpr (std::is_arithmetic_v<T>) {
          return 1;
        } else {
          return own.size();
        }
      },
      value);
}

}  // namespace

SpecNode::SpecNode(std::shared_ptr<const Spec> spec, const onnx::NodeProto& node) : spec_(std::move(spec)) {
  for (int input = 0; input < std::max<int64_t>(node.input_size(), std::ssize(spec_->inputs)); ++input) {
    const bool is_listed = input < std::ssize(spec_->inputs);
    if (model::has_input(node, input) && !is_listed) {
      throw model::error_at(node, "its spec ({}) has {}, but the node has {}; add the others", spec_->place,
                            count_of(spec_->inputs.size(), "input"), node.input_size());
    }
    if (model::has_input(node, input)) {
      present_.push_back(input);
    } else if (is_listed && !spec_->inputs[input].is_optional) {
      throw model::error_at(node, "its spec ({}) needs the input {}, but the node lacks it; mark it `optional: true`",
                            spec_->place, quote(spec_->inputs[input].name));
    } else if (is_listed) {
      op_.absent_inputs |= 1 << input;
    }
  }
  if (node.output_size() > std::ssize(spec_->outputs) || node.output_size() == 0) {
    throw model::error_at(node, "its spec ({}) has {}, but the node has {}; make them agree", spec_->place,
                          count_of(spec_->outputs.size(), "output"), node.output_size());
  }
  read_attributes(node);
}

void SpecNode::read_attributes(const onnx::NodeProto& node) {
  std::vector<std::string> names;
  std::ranges::transform(spec_->attributes, std::back_inserter(names), &Named::name);
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const std::string& name = attribute.name();
    if (std::ranges::count(names, name) > 0 || op::is_key_attribute(name)) {
      continue;
    }
    if (const std::string near = nearest_word(name, names); !spec_->is_tpg) {
      throw model::error_at(node, "it has the attribute {}, but its spec ({}) does not; {}", quote(name), spec_->place,
                            near.empty() ? "declare it there" : "is that " + quote(near) + " misspelt?");
    }
    caveat_ = fmt::format("the spec lacks the attribute {}, so it is dropped, as by tpg", quote(name));
  }
  for (const Parameter& parameter : spec_->attributes) {
    const onnx::AttributeProto* attribute = model::find_attribute(node, parameter.name);
    if (attribute == nullptr && parameter.required) {
      throw model::error_at(
          node, "its spec ({}) needs the attribute {}, but the node lacks it; export it, or give it a default_value",
          spec_->place, quote(parameter.name));
    }
    try {
      values_.push_back(attribute != nullptr ? value_of(*attribute, parameter) : parameter.value);
      if (length_of(values_.back()) < parameter.least_length) {
        throw Error("has {}, where a formula needs {}", count_of(length_of(values_.back()), "value"),
                    parameter.least_length);
      }
    } catch (const Error& error) {
      throw model::error_at(node, "its spec ({}) has the attribute {} as {}, but the node's {}; make them agree",
                            spec_->place, quote(parameter.name), parameter.datatype, error.what());
    }
  }
}

std::vector<Attribute> SpecNode::attributes() {
  std::vector<Attribute> all;
  for (size_t index = 0; index < values_.size(); ++index) {
    std::visit([&](auto& value) { all.push_back({spec_->attributes[index].name.c_str(), &value}); }, values_[index]);
  }
  if (spec_->has_optional_inputs()) {
    all.push_back({UserOperator::kAbsentField, &op_.absent_inputs});
  }
  return all;
}

std::vector<Signature> SpecNode::signatures() const {
  std::vector<Signature> all;
  std::ranges::transform(spec_->combinations, std::back_inserter(all),
                         [&](const Combination& combination) { return spec_->signature_of(combination); });
  return op_.without_absent(all);
}

Dim SpecNode::evaluate(const Formula& formula, const std::vector<Shape>& inputs) const {
  return formula.evaluate([&](const Formula& named) -> Dim {
    if (const Symbol* symbol = find_named(spec_->symbols, named.name)) {
      return op_.input(inputs, symbol->input)[symbol->axis];
    }
    const onnx::AttributeProto own = attribute_of("", value(*find_named(spec_->attributes, named.name)));
    return named.index ? own.ints(*named.index) : own.i();
  });
}

Shape SpecNode::shape_of(const Tensor& tensor, const std::vector<Shape>& inputs) const {
  Shape shape = tensor.has_any_rank ? op_.input(inputs, spec_->pattern.value()) : Shape();
  std::ranges::for_each(tensor.shape, [&](const Extent& extent) { shape.push_back(evaluate(extent.formula, inputs)); });
  return shape;
}

Status SpecNode::apply_rule(Shapes& shapes) const {
  for (const bool extents_too : {false, true}) {
    for (const int input : present_) {
      const Tensor& tensor = spec_->inputs[input];
      const Shape shape = op_.input(shapes.inputs, input);
      const std::string name = quote(tensor.name);
      PLUGSMITH_TRY(extents_too
                        ? expect_shape(name.c_str(), shape, shape_of(tensor, shapes.inputs), tensor.rule.c_str())
                    : tensor.has_any_rank ? Status()
                                          : expect_rank(name.c_str(), shape, tensor.view_rank(), tensor.rule.c_str()));
    }
  }
  for (size_t output = 0; output < spec_->outputs.size(); ++output) {
    const Tensor& tensor = spec_->outputs[output];
    Shape& shape = shapes.outputs.at(output) = shape_of(tensor, shapes.inputs);
    if (!tensor.has(Extent::Kind::kAny)) {
      PLUGSMITH_TRY(expect_extents(quote(tensor.name).c_str(), shape, shape.rank(), tensor.rule.c_str()));
    }
    for (int axis = 0; axis < std::ssize(tensor.shape); ++axis) {
      if (const Extent& extent = tensor.shape[axis]; extent.kind == Extent::Kind::kCounted) {
        shape[axis] = shapes.data_dependent(spec_->counts[extent.count].output, shape[axis], shape[axis]);
      }
    }
  }
  return {};
}

Status SpecNode::shapes(Shapes& shapes) const {
  const Status status = apply_rule(shapes);
  return status.ok() ? status : Status::error("by its spec (", spec_->place, "), ", status.message());
}

std::vector<model::Type> SpecNode::present(const std::vector<model::Type>& inputs) const {
  std::vector<model::Type> own;
  std::ranges::transform(present_, std::back_inserter(own), [&](int input) {
    return inputs.size() == present_.size() ? inputs[own.size()] : inputs.at(input);
  });
  return own;
}

const Combination* SpecNode::find_combination(const std::vector<model::Element>& present) const {
  for (const bool carried : {false, true}) {
    for (const Combination& combination : spec_->combinations) {
      const auto fits = [&](int input, model::Element element) {
        const Port& port = combination[input];
        const bool is_narrowed = port.element == onnx::TensorProto::INT64 && element == onnx::TensorProto::INT32;
        return element == onnx::TensorProto::UNDEFINED || element == port.element ||
               (carried && (is_narrowed || element == model::element_of(port.carrier())));
      };
      if (std::ranges::equal(present_, present, fits)) {
        return &combination;
      }
    }
  }
  return nullptr;
}

const Combination* SpecNode::find_combination(const std::vector<model::Type>& inputs) const {
  std::vector<model::Element> elements;
  std::ranges::transform(present(inputs), std::back_inserter(elements), &model::Type::element);
  return find_combination(elements);
}

std::optional<std::string> SpecNode::reject_types(const std::vector<model::Type>& inputs) const {
  const std::vector<model::Type> own = present(inputs);
  const auto misfits = [&](const Combination& combination) {
    std::vector<size_t> found;
    for (size_t index = 0; index < own.size(); ++index) {
      if (own[index].element() != onnx::TensorProto::UNDEFINED &&
          own[index].element() != combination[present_[index]].element) {
        found.push_back(index);
      }
    }
    return found;
  };
  const Combination& nearest =
      *std::ranges::min_element(spec_->combinations, {}, [&](const auto& one) { return misfits(one).size(); });
  if (misfits(nearest).empty()) {
    return std::nullopt;
  }
  const size_t first = misfits(nearest)[0];
  return fmt::format(
      "its spec ({}) takes the input {} as {}, in {}, but the node feeds it {}; add that to "
      "support_format_combination, or cast it in the model",
      spec_->place, quote(spec_->inputs[present_[first]].name), model::name_of(nearest[present_[first]].element),
      text_of(nearest), model::name_of(own[first].element()));
}

std::vector<onnx::TypeProto> SpecNode::infer(const std::vector<model::Type>& inputs) const {
  std::vector<model::Type> own = present(inputs);
  std::vector<onnx::TypeProto> ranked(own.size());
  for (size_t index = 0; index < own.size(); ++index) {
    if (const Tensor& tensor = spec_->inputs[present_[index]]; !own[index].rank() && !tensor.has_any_rank) {
      ranked[index] = model::tensor_type(own[index].element(), model::Extents(tensor.shape.size(), -1));
      own[index] = model::Type(&ranked[index]);
    }
  }
  std::vector<onnx::TypeProto> outputs = Tuned::infer(own);
  const bool is_sure = spec_->combinations.size() == 1 ||
                       std::ranges::count(own, onnx::TensorProto::UNDEFINED, &model::Type::element) == 0;
  if (const Combination* combination = find_combination(own); combination != nullptr && is_sure) {
    for (size_t index = 0; index < outputs.size(); ++index) {
      outputs[index].mutable_tensor_type()->set_elem_type(index < spec_->outputs.size()
                                                              ? (*combination)[spec_->inputs.size() + index].element
                                                              : onnx::TensorProto::INT32);
    }
  }
  return outputs;
}

std::optional<op::Script> SpecNode::script(const std::vector<model::Array>& inputs) const {
  if (spec_->reference.empty()) {
    return std::nullopt;
  }
  op::Script script{spec_->reference, spec_->function, {}, {}};
  std::vector<model::Element> elements;
  std::ranges::transform(inputs, std::back_inserter(elements), &model::Array::element);
  const Combination* combination = find_combination(elements);
  for (int input = 0; input < std::ssize(spec_->inputs); ++input) {
    script.call.add_input(op_.has(input) ? spec_->inputs[input].name : "");
    if (op_.has(input)) {
      const model::Array& array = inputs.at(script.inputs.size());
      const model::Element element = combination != nullptr ? (*combination)[input].element : array.element;
      script.inputs.push_back(array.converted(model::is_float(element) ? onnx::TensorProto::FLOAT : element));
    }
  }
  std::ranges::for_each(spec_->outputs, [&](const Tensor& output) { script.call.add_output(output.name); });
  for (const Parameter& attribute : spec_->attributes) {
    *script.call.add_attribute() = attribute_of(attribute.name, value(attribute));
  }
  return script;
}

}  // namespace plugsmith::spec
