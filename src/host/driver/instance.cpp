#include "host/driver/instance.h"

#include "base/error.h"
#include "base/isolate.h"
#include "host/driver/expressions.h"
#include "host/driver/library.h"

namespace plugsmith::host {
namespace {

/// Makes one call into the plugin. `succeeds` says whether it went well.
template <class Call>
void step(const char* kind, const char* method, Call succeeds) {
  set_activity(method);
  if (!succeeds()) {
    const std::string reason = Library::take_error();
    throw Fault(kind, "{} failed{}", method, reason.empty() ? ", and gave no reason" : ": " + reason);
  }
}

template <class Call>
std::unique_ptr<abi::Plugin> obtain(const char* kind, const char* method, Call call) {
  std::unique_ptr<abi::Plugin> plugin;
  step(kind, method, [&] { return (plugin = std::unique_ptr<abi::Plugin>(call())) != nullptr; });
  return plugin;
}

template <class Capability>
Capability& capability_of(abi::Plugin& plugin, abi::Capability which) {
  abi::Interface* found = nullptr;
  step("crash", "getCapabilityInterface", [&] { return (found = plugin.capability(which)) != nullptr; });
  return static_cast<Capability&>(*found);
}

abi::Build& build_of(abi::Plugin& plugin) { return capability_of<abi::Build>(plugin, abi::Capability::kBuild); }
abi::Runtime& runtime_of(abi::Plugin& plugin) { return capability_of<abi::Runtime>(plugin, abi::Capability::kRuntime); }

size_t element_bytes(abi::FieldType type) {
  switch (type) {
    case abi::FieldType::kDims: return sizeof(abi::Dims);
    case abi::FieldType::kFloat64:
    case abi::FieldType::kInt64: return 8;
    case abi::FieldType::kFloat32:
    case abi::FieldType::kInt32: return 4;
    case abi::FieldType::kFloat16:
    case abi::FieldType::kBFloat16:
    case abi::FieldType::kInt16: return 2;
    default: return 1;
  }
}

std::unique_ptr<abi::Plugin> parse(abi::Creator& creator, tensorrt::FieldList fields) {
  set_activity("getFieldNames");
  const abi::Fields* declared = creator.field_names();
  const abi::Fields& given = *fields.view();
  std::vector<abi::Field> passed;
  for (int32_t index = 0; declared != nullptr && index < declared->count; ++index) {
    std::copy_if(given.fields, given.fields + given.count, std::back_inserter(passed),
                 [&](const abi::Field& field) { return std::string_view(field.name) == declared->fields[index].name; });
  }
  const abi::Fields view{static_cast<int32_t>(passed.size()), passed.data()};
  const auto original =
      obtain("attribute", "createPlugin", [&] { return creator.create("layer", &view, abi::Phase::kBuild); });
  return obtain("clone", "clone", [&] { return original->clone(); });  // The original and its fields die here.
}

/// What an engine would store.
tensorrt::FieldList serialize(abi::Plugin& plugin) {
  const abi::Fields* fields = nullptr;
  abi::Runtime& runtime = runtime_of(plugin);
  step("serialization", "getFieldsToSerialize", [&] { return (fields = runtime.fields_to_serialize()) != nullptr; });
  tensorrt::FieldList stored;
  for (int32_t index = 0; index < fields->count; ++index) {
    const abi::Field& field = fields->fields[index];
    stored.add(field.name, field.type, field.data, field.length, field.length * element_bytes(field.type));
  }
  return stored;
}

abi::Dims dims_of(const std::vector<int64_t>& extents) {
  abi::Dims dims{static_cast<int32_t>(extents.size()), {}};
  std::copy(extents.begin(), extents.end(), dims.extents);
  return dims;
}

/// As TensorRT shows it: a data-dependent extent is -1, with a minimum of 0.
abi::DynamicTensorDesc describe(const TensorSpec& tensor) {
  const abi::Dims dims = dims_of(tensor.extents);
  abi::DynamicTensorDesc desc{{dims, tensor.type, abi::Format::kLinear, 1}, dims, dims, dims};
  for (const auto& [axis, output] : tensor.size_outputs) {
    desc.desc.dims.extents[axis] = -1;
    desc.min.extents[axis] = 0;
  }
  return desc;
}

}  // namespace

size_t TensorSpec::bytes() const {
  size_t bytes = size_of(type);
  for (const int64_t extent : extents) {
    bytes *= extent;
  }
  return bytes;
}

Instance::Instance(abi::Creator& creator, tensorrt::FieldList fields, std::vector<TensorSpec> inputs,
                   const std::vector<std::vector<int64_t>>& shape_inputs)
    : inputs_(std::move(inputs)) {
  Plugin plugin = parse(creator, std::move(fields));
  infer_types(build_of(*plugin));
  infer_shapes(build_of(*plugin), shape_inputs);
  plugin = obtain("clone", "clone", [&] { return plugin->clone(); });
  configure(build_of(*plugin));

  tensorrt::FieldList stored = serialize(*plugin);
  plugin.reset();
  restored_ = obtain("serialization", "createPlugin from the serialized fields",
                     [&] { return creator.create("layer", stored.view(), abi::Phase::kRuntime); });
  static abi::ResourceContext context;
  abi::Runtime& runtime = runtime_of(*restored_);
  attached_ = obtain("clone", "attachToContext", [&] { return runtime.attach_to_context(&context); });
}

void Instance::infer_types(abi::Build& build) {
  std::vector<DataType> inputs;
  for (const TensorSpec& input : inputs_) {
    inputs.push_back(input.type);
  }
  set_activity("getNbOutputs");
  std::vector<DataType> outputs(std::max(build.output_count(), 0));
  step("format", "getOutputDataTypes", [&] {
    return build.output_types(outputs.data(), static_cast<int32_t>(outputs.size()), inputs.data(),
                              static_cast<int32_t>(inputs.size())) == 0;
  });
  for (const DataType type : outputs) {
    outputs_.push_back({type, {}});
  }
}

void Instance::infer_shapes(abi::Build& build, const std::vector<std::vector<int64_t>>& shape_inputs) {
  ExpressionBuilder builder;
  const auto express = [&](const std::vector<int64_t>& values) {
    if (values.size() > kMaxRank) {
      throw Fault("shape", "TensorRT allows {} extents, but a tensor has [{}]", kMaxRank, fmt::join(values, ","));
    }
    abi::DimExpressions dims{static_cast<int32_t>(values.size()), {}};
    std::transform(values.begin(), values.end(), dims.extents, [&](int64_t value) { return builder.dynamic(value); });
    return dims;
  };
  std::vector<abi::DimExpressions> inputs;
  std::vector<abi::DimExpressions> values;
  std::vector<abi::DimExpressions> outputs(outputs_.size());
  std::transform(inputs_.begin(), inputs_.end(), std::back_inserter(inputs),
                 [&](const TensorSpec& input) { return express(input.extents); });
  std::transform(shape_inputs.begin(), shape_inputs.end(), std::back_inserter(values), express);
  step("shape", "getOutputShapes", [&] {
    return build.output_shapes(inputs.data(), static_cast<int32_t>(inputs.size()), values.data(),
                               static_cast<int32_t>(values.size()), outputs.data(),
                               static_cast<int32_t>(outputs.size()), builder.handle()) == 0;
  });

  for (size_t index = 0; index < outputs.size(); ++index) {
    for (int axis = 0; axis < outputs[index].rank; ++axis) {
      const abi::Expression* extent = axis < kMaxRank ? outputs[index].extents[axis] : nullptr;
      if (extent == nullptr || ExpressionBuilder::node_of(*extent).value < 0) {
        throw Fault("shape", "getOutputShapes left axis {} of output {} unset or negative", axis, index);
      }
      const ExpressionBuilder::Node& node = ExpressionBuilder::node_of(*extent);
      outputs_[index].extents.push_back(node.value);
      if (node.size_output) {
        outputs_[index].size_outputs[axis] = *node.size_output;
      }
    }
  }
}

void Instance::configure(abi::Build& build) {
  std::vector<abi::DynamicTensorDesc> tensors;
  std::transform(inputs_.begin(), inputs_.end(), std::back_inserter(tensors), describe);
  std::transform(outputs_.begin(), outputs_.end(), std::back_inserter(tensors), describe);
  const auto input_count = static_cast<int32_t>(inputs_.size());
  const auto output_count = static_cast<int32_t>(outputs_.size());

  set_activity("supportsFormatCombination");
  for (int32_t position = 0; position < input_count + output_count; ++position) {
    if (!build.supports_format(position, tensors.data(), input_count, output_count)) {
      throw Fault("format", "supportsFormatCombination refuses linear {} for {} {}",
                  name_of(tensors[position].desc.type), position < input_count ? "input" : "output",
                  position < input_count ? position : position - input_count);
    }
    descs_.push_back(tensors[position].desc);
  }
  step("shape", "configurePlugin",
       [&] { return build.configure(tensors.data(), input_count, tensors.data() + input_count, output_count) == 0; });
  set_activity("getWorkspaceSize");
  workspace_bytes_ = build.workspace_size(tensors.data(), input_count, tensors.data() + input_count, output_count);

  set_activity("getNbTactics");
  const int32_t count = build.tactic_count();
  tactics_.resize(std::max(count, 1));
  step("tactic", "getValidTactics", [&] { return count <= 0 || build.valid_tactics(tactics_.data(), count) == 0; });
}

void Instance::choose_tactic(int32_t tactic) {
  abi::Runtime& runtime = runtime_of(*attached_);
  step("tactic", "setTactic", [&] { return runtime.set_tactic(tactic) == 0; });
  step("shape", "onShapeChange", [&] {
    return runtime.on_shape_change(descs_.data(), static_cast<int32_t>(inputs_.size()), descs_.data() + inputs_.size(),
                                   static_cast<int32_t>(outputs_.size())) == 0;
  });
}

void Instance::enqueue(const void* const* inputs, void* const* outputs, void* workspace, Stream stream) {
  abi::Runtime& runtime = runtime_of(*attached_);
  set_activity("enqueue");
  if (runtime.enqueue(descs_.data(), descs_.data() + inputs_.size(), inputs, outputs, workspace, stream) == 0) {
    return;
  }
  const std::string reason = Library::take_error();
  const auto says = [&](const char* words) { return reason.find(words) != std::string::npos; };
  const char* kind = says(": misaligned ")  ? "misaligned"
                     : says(": overrun")    ? "overrun"
                     : says(": divergent ") ? "hang"
                                            : "unwritten";
  throw Fault(kind, "enqueue failed{}", reason.empty() ? ", and gave no reason" : ": " + reason);
}

}  // namespace plugsmith::host
