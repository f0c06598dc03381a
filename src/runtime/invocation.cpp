#include "runtime/invocation.h"

#include "base/text.h"
#include "model/node.h"

namespace plugsmith::runtime {
namespace {

/// As the plugin takes it. Padded bytes count as a vector of that many.
Value in_own_form(const Value& input, const TensorSpec& tensor) {
  const model::Element element = model::element_of(tensor.type);
  if (tensor.format == abi::Format::kLinear && element == input.element()) {
    // A mapped weight gets a buffer of its own, which is then freed with the bindings.
    return input.mapped() != nullptr ? Value(*input.mapped()) : input;
  }
  ReadPart linear = model::converting(input.reader(), input.element(), element);
  if (tensor.format == abi::Format::kLinear) {
    return {element, input.extents(), std::move(linear)};
  }
  return {onnx::TensorProto::UINT8, {static_cast<int64_t>(tensor.bytes())}, in_layout(tensor, std::move(linear))};
}

void check_guards(const Buffer& buffer, const std::string& what) {
  if (!buffer.guards_intact()) {
    throw Fault("overrun", "enqueue wrote outside {}", what);
  }
}

}  // namespace

bool is_shape_input(const onnx::NodeProto& node, int index) {
  return std::ranges::any_of(model::ints_attribute(node, op::kShapeInputsAttribute),
                             [&](int64_t i) { return i == index || i == index - node.input_size(); });
}

Blueprint blueprint_of(const Creator& creator, const onnx::NodeProto& node, const std::vector<Value>& inputs,
                       const Axes& axes) {
  Blueprint blueprint{op::fields_of(node), {}};
  for (int index = 0; index < std::ssize(inputs); ++index) {
    const Value& input = inputs[index];
    const auto type = model::boundary_type(input.element());
    if (is_shape_input(node, index)) {
      blueprint.shape_inputs.push_back(input.on_host().integers());
    } else if (type) {
      uint32_t fixed = creator.is_ours ? 0 : ~0U;
      for (size_t axis = 0; !axes.empty() && axis < axes[index].size(); ++axis) {
        fixed &= axes[index][axis] == Axis::kDynamic ? ~(1U << axis) : ~0U;
      }
      blueprint.inputs.push_back(
          {creator.is_narrow && type == DataType::kInt64 ? DataType::kInt32 : *type, input.extents(), fixed});
    } else {
      throw Fault("format", "input {} is {}, which no plugin can take", index, model::name_of(input.element()));
    }
  }
  return blueprint;
}

Instance instantiate(const Creator& creator, const onnx::NodeProto& node, const std::vector<Value>& most,
                     const Axes& axes, Life life, const std::vector<Value>* least,
                     const std::vector<abi::Format>& formats) {
  Blueprint blueprint = blueprint_of(creator, node, most, axes);
  blueprint.life = life;
  blueprint.formats = formats;
  if (least != nullptr) {
    blueprint.least_inputs = blueprint_of(creator, node, *least, axes).inputs;
  }
  Instance instance(creator, std::move(blueprint));
  const auto named = std::ranges::count_if(node.output(), [](const auto& name) { return !name.empty(); });
  if (named != std::ssize(instance.most().outputs)) {
    throw Fault("shape", "the plugin has {}, but the node names {}; name them all, size tensors too",
                count_of(instance.most().outputs.size(), "output"), named);
  }
  return instance;
}

Bindings::Bindings(Device& device, const onnx::NodeProto& node, const std::vector<Value>& inputs, Tensors tensors,
                   size_t workspace_bytes)
    : device_(device),
      tensors_(std::move(tensors)),
      workspace_bytes_(workspace_bytes),
      workspace_(device.allocate(workspace_bytes, "the workspace")) {
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (!is_shape_input(node, index)) {
      inputs_.push_back(in_own_form(inputs[index], tensors_.inputs.at(inputs_.size())));
      input_addresses_.push_back(inputs_.back().on(device, fmt::format("input {}", index)).data());
    }
  }
  for (const TensorSpec& output : tensors_.outputs) {
    outputs_.push_back(device.allocate(output.bytes(), fmt::format("output {}", outputs_.size())));
    output_addresses_.push_back(outputs_.back()->data());
    if (output.aliased_input >= 0) {
      if (output.aliased_input >= std::ssize(inputs_) ||
          tensors_.inputs[output.aliased_input].bytes() != output.bytes()) {
        throw Fault("shape", "getAliasedInput names {}, which is no input of its output's size", output.aliased_input);
      }
      input_addresses_[output.aliased_input] = outputs_.back()->data();
    }
  }
}

void Bindings::fill(unsigned char outputs, unsigned char workspace) {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (const int input = tensors_.outputs[index].aliased_input; input >= 0) {
      inputs_[input].copy_to(*outputs_[index]);
    } else {
      outputs_[index]->fill(outputs);
    }
  }
  workspace_->fill(workspace);
}

void Bindings::drop_empty() {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    input_addresses_[index] = tensors_.inputs[index].bytes() > 0 ? input_addresses_[index] : nullptr;
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    output_addresses_[index] = tensors_.outputs[index].bytes() > 0 ? output_addresses_[index] : nullptr;
  }
}

void Bindings::finish() const {
  device_.finish();
  check_guards(*workspace_, fmt::format("the workspace, of {} bytes", workspace_bytes_));
  for (size_t index = 0; index < outputs_.size(); ++index) {
    check_guards(*outputs_[index], fmt::format("output {}, of {} bytes", index, tensors_.outputs[index].bytes()));
  }
  for (size_t index = 0; index < inputs_.size(); ++index) {
    check_guards(inputs_[index].on(device_), fmt::format("input {}", index));
  }
}

std::vector<Value> Bindings::outputs() const {
  const std::vector<TensorSpec>& specs = tensors_.outputs;
  std::vector<Value> values;
  for (size_t index = 0; index < specs.size(); ++index) {
    TensorSpec actual = specs[index];
    for (const auto& [axis, output] : actual.size_outputs) {
      const int64_t count =
          Value(model::element_of(specs.at(output).type), {}, outputs_.at(output)).on_host().integer(0);
      if (count < 0 || count > actual.extents[axis]) {
        throw Fault("shape", "size tensor {} must be from 0 to its bound, {}, but enqueue left {}", output,
                    actual.extents[axis], count);
      }
      actual.extents[axis] = count;
    }
    const model::Element element = model::element_of(actual.type);
    values.push_back(
        actual.format == abi::Format::kLinear
            ? Value(element, actual.extents, outputs_[index])
            : Value({element, actual.extents, from_layout(actual, outputs_[index]->download(actual.bytes()))}));
  }
  return values;
}

std::string Bindings::contents() const {
  std::string bytes = workspace_->download(workspace_bytes_);
  for (size_t index = 0; index < outputs_.size(); ++index) {
    bytes += outputs_[index]->download(tensors_.outputs[index].bytes());
  }
  return bytes;
}

void Bindings::remember_inputs() const {
  for (const Value& input : inputs_) {
    input.keep();
  }
}

std::optional<size_t> Bindings::find_changed_input() const {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (inputs_[index].restore(device_)) {  // Other nodes may read it too.
      return index;
    }
  }
  return std::nullopt;
}

Invocation::Invocation(const Plugins& plugins, const onnx::NodeProto& node, const std::vector<Value>& inputs,
                       const Axes& axes, Life life, const std::vector<abi::Format>& formats)
    : device(plugins.device()),
      instance(instantiate(plugins.creator_for(node), node, inputs, axes, life, nullptr, formats)),
      context(instance.attach()),
      bindings(device, node, inputs, instance.most(), instance.workspace_bytes()) {}

std::vector<Value> Invocation::run(int32_t tactic) {
  bindings.fill(kPoison, kPoison);
  prepare(tactic);
  enqueue();
  bindings.finish();
  return bindings.outputs();
}

}  // namespace plugsmith::runtime
