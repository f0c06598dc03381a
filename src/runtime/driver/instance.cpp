#include "runtime/driver/instance.h"

#include <cstring>

#include "runtime/driver/calls.h"

namespace plugsmith::runtime {
namespace {

/// Fields die once the plugin is made, and one that kept a pointer into them should find out.
void spoil(const abi::Fields& fields) {
  for (int32_t index = 0; index < fields.count; ++index) {
    const abi::Field& field = fields.fields[index];
    if (field.data != nullptr) {  // A mislabelled field may have only a byte for each element.
      const size_t size = field.type == abi::FieldType::kFloat16 ? 1 : size_of(field.type);
      std::memset(const_cast<void*>(field.data), 0x7f, field.length * size);
    }
  }
}

std::unique_ptr<Plugin> parse(const Creator& creator, tensorrt::FieldList fields) {
  const abi::Fields& given = *fields.view();
  std::vector<abi::Field> passed;
  for (const abi::Field& declared : creator.fields) {
    std::copy_if(given.fields, given.fields + given.count, std::back_inserter(passed),
                 [&](const abi::Field& field) { return std::string_view(field.name) == declared.name; });
  }
  std::unique_ptr<Plugin> plugin = creator.create({static_cast<int32_t>(passed.size()), passed.data()});
  spoil(given);
  return plugin;
}

abi::Dims dims_of(const std::vector<int64_t>& extents) {
  abi::Dims dims{static_cast<int32_t>(extents.size()), {}};
  std::copy(extents.begin(), extents.end(), dims.extents);
  return dims;
}

/// As TensorRT shows it at run time: a data-dependent extent is -1.
abi::TensorDesc describe(const TensorSpec& tensor) {
  abi::TensorDesc desc{dims_of(tensor.extents), tensor.type, tensor.format, 1};
  for (const auto& [axis, output] : tensor.size_outputs) {
    desc.dims.extents[axis] = -1;
  }
  return desc;
}

/// As it shows it while it builds: so is every dynamic one.
abi::DynamicTensorDesc describe_range(const TensorSpec& least, const TensorSpec& most) {
  abi::DynamicTensorDesc range{describe(most), dims_of(least.extents), dims_of(most.extents), {}};
  range.opt = least.bytes() > 0 ? range.min : range.max;
  for (int axis = 0; axis < range.max.rank; ++axis) {
    range.desc.dims.extents[axis] = (most.fixed_axes >> axis & 1) != 0 ? most.extents[axis] : -1;
    range.min.extents[axis] = most.size_outputs.contains(axis) ? 0 : range.min.extents[axis];
  }
  return range;
}

Descs<abi::DynamicTensorDesc> describe_ranges(const Tensors& least, const Tensors& most) {
  Descs<abi::DynamicTensorDesc> ranges{{}, static_cast<int32_t>(most.inputs.size())};
  std::ranges::transform(least.inputs, most.inputs, std::back_inserter(ranges.all), describe_range);
  std::ranges::transform(least.outputs, most.outputs, std::back_inserter(ranges.all), describe_range);
  return ranges;
}

abi::DimExpressions express(ExpressionBuilder& builder, const std::vector<int64_t>& values, uint32_t fixed) {
  if (values.size() > kMaxRank) {
    throw Fault("shape", "TensorRT allows {} extents, but a tensor has [{}]", kMaxRank, fmt::join(values, ","));
  }
  abi::DimExpressions dims{static_cast<int32_t>(values.size()), {}};
  for (int axis = 0; axis < dims.rank; ++axis) {
    dims.extents[axis] = (fixed >> axis & 1) != 0 ? builder.constant(values[axis]) : builder.dynamic(values[axis]);
  }
  return dims;
}

void take_shape(const abi::DimExpressions& shape, size_t index, const ExpressionBuilder& builder, TensorSpec& output) {
  constexpr double kMostElements = 0x1p40;
  double elements = 1;
  for (int axis = 0; axis < shape.rank || shape.rank < 0; ++axis) {
    const abi::Expression* extent = axis < kMaxRank && shape.rank > 0 ? shape.extents[axis] : nullptr;
    const ExpressionBuilder::Node* node = builder.owns(extent) ? &ExpressionBuilder::node_of(*extent) : nullptr;
    if (node == nullptr || node->value < 0 || (elements *= static_cast<double>(node->value)) > kMostElements) {
      throw Fault("shape", "the shape rule left axis {} of output {} {}{}", axis, index,
                  node == nullptr ? "unset" : fmt::format("as {}", node->value),
                  builder.was_misused() ? ", after it asked getConstantValue of a dynamic extent" : "");
    }
    output.extents.push_back(node->value);
    output.fixed_axes |= node->constant ? 1U << axis : 0;
    if (node->size_output) {
      output.size_outputs[axis] = *node->size_output;
    }
  }
}

Tensors infer(Plugin& plugin, const std::vector<TensorSpec>& inputs, const std::vector<std::vector<int64_t>>& values) {
  ExpressionBuilder builder;
  std::vector<DataType> types;
  Plugin::Shapes input_shapes;
  Plugin::Shapes value_shapes;
  for (const TensorSpec& input : inputs) {
    types.push_back(input.type);
    input_shapes.push_back(express(builder, input.extents, input.fixed_axes));
  }
  std::ranges::for_each(values, [&](const auto& list) { value_shapes.push_back(express(builder, list, 0)); });
  Tensors tensors{inputs, {}};
  for (const DataType type : plugin.output_types(types)) {
    tensors.outputs.push_back({type, {}});
  }
  const Plugin::Shapes shapes = plugin.output_shapes(input_shapes, value_shapes, builder);
  for (size_t index = 0; index < tensors.outputs.size(); ++index) {
    take_shape(shapes.at(index), index, builder, tensors.outputs[index]);
  }
  return tensors;
}

}  // namespace

size_t Tensors::bytes() const {
  size_t bytes = 0;
  for (const auto* list : {&inputs, &outputs}) {
    std::ranges::for_each(*list, [&](const TensorSpec& tensor) { bytes += tensor.bytes(); });
  }
  return bytes;
}

Instance::Instance(const Creator& creator, Blueprint blueprint)
    : life_(blueprint.life), plugin_(parse(creator, std::move(blueprint.fields))) {
  const auto replace_by_clone = [&] { plugin_ = life_ == Life::kCreated ? plugin_ : plugin_->clone(); };
  replace_by_clone();
  most_ = infer(*plugin_, blueprint.inputs, blueprint.shape_inputs);
  least_ = blueprint.least_inputs.empty() ? most_ : infer(*plugin_, blueprint.least_inputs, blueprint.shape_inputs);
  replace_by_clone();
  configure(blueprint.formats);
  if (life_ == Life::kRestored) {
    tensorrt::FieldList stored = plugin_->serialize();
    plugin_.reset();
    plugin_ = creator.restore(*stored.view());
    spoil(*stored.view());
  }
}

void Instance::configure(const std::vector<abi::Format>& formats) {
  Descs<abi::DynamicTensorDesc> ranges = describe_ranges(least_, most_);
  if (!choose_layouts(*plugin_, ranges, formats)) {
    throw Fault("format", "{}", explain_refusal(*plugin_, ranges));
  }
  for (Tensors* tensors : {&least_, &most_}) {
    for (int32_t index = 0; index < std::ssize(ranges.all); ++index) {
      const int32_t output = index - ranges.inputs;
      TensorSpec& tensor = output < 0 ? tensors->inputs[index] : tensors->outputs[output];
      tensor.format = ranges.all[index].desc.format;
      tensor.aliased_input = output < 0 ? -1 : plugin_->aliased_input(output);
    }
  }
  constexpr size_t kMostWorkspace = size_t{1} << 40;
  if (workspace_bytes_ = plugin_->configure(ranges); workspace_bytes_ > kMostWorkspace) {
    throw Fault("overrun", "getWorkspaceSize gives {} bytes, as if from `desc.dims`, where a dynamic extent is -1",
                static_cast<int64_t>(workspace_bytes_));
  }
  tactics_ = plugin_->tactics();
}

int32_t Instance::tactic(std::optional<int32_t> wanted) const {
  if (wanted && std::ranges::count(tactics_, *wanted) == 0) {
    throw Error("the plugin's tactics are {}, but {} was asked for", fmt::join(tactics_, ", "), *wanted);
  }
  return wanted.value_or(tactics_.front());
}

Context Instance::attach() {
  if (life_ >= Life::kAttached) {
    return Context(plugin_->attach());
  }
  plugin_->stand_alone();
  return Context(plugin_);
}

void Context::prepare(int32_t tactic, const Tensors& tensors) {
  descs_.all.clear();
  descs_.inputs = static_cast<int32_t>(tensors.inputs.size());
  std::ranges::transform(tensors.inputs, std::back_inserter(descs_.all), describe);
  std::ranges::transform(tensors.outputs, std::back_inserter(descs_.all), describe);
  plugin_->prepare(tactic, descs_);
}

void Context::enqueue(const Addresses& at) {
  const Announcement call("enqueue", [&] {
    return fmt::format("{} -> {}; workspace at {}, stream {}", trace_of(descs_.all.data(), descs_.inputs, at.inputs),
                       trace_of(descs_.first_output(), descs_.outputs(), at.outputs), at.workspace,
                       static_cast<void*>(at.stream));
  });
  if (plugin_->enqueue(descs_, at) == 0) {
    return;
  }
  const std::string failure = failure_of("enqueue");
  const auto says = [&](const char* words) { return failure.find(words) != std::string::npos; };
  const char* kind = says(": misaligned ")  ? "misaligned"
                     : says(": overrun")    ? "overrun"
                     : says(": divergent ") ? "hang"
                                            : "unwritten";
  throw_failure(kind, failure);
}

}  // namespace plugsmith::runtime
