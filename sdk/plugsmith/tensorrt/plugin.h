// The one adapter from an operator struct (operator.h) to TensorRT's IPluginV3.
#pragma once

#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "plugsmith/emulator/stream.h"
#include "plugsmith/operator.h"
#include "plugsmith/tensorrt/abi.h"
#include "plugsmith/tensorrt/combinations.h"
#include "plugsmith/tensorrt/errors.h"
#include "plugsmith/tensorrt/expressions.h"
#include "plugsmith/tensorrt/fields.h"

namespace plugsmith::tensorrt {

/// An engine stores this number in the field kFormatField, followed by one field per attribute.
constexpr int32_t kFieldFormat = 1;
constexpr const char* kFormatField = "plugsmith_format";

/// An attribute of every plugin. If set, the workspace is one more output, because TensorRT may refuse a workspace
/// inside If and Loop.
constexpr const char* kScratchField = "scratch_output";

/// An operator that stands for several plugins has `name()` in place of kName.
template <class Op>
auto plugin_name(const Op& op) -> decltype(op.definition, op.name()) {
  return op.name();
}
template <class Op, class = decltype(Op::kName)>
const char* plugin_name(const Op& /*op*/) {
  return Op::kName;
}

template <class Op>
class Plugin final : public abi::Plugin, public abi::Core, public abi::Build, public abi::Runtime {
 public:
  explicit Plugin(const char* name_space, const Op& prototype = {}) : name_space_(name_space), op_(prototype) {}

  std::vector<Attribute> attributes() {
    std::vector<Attribute> all = op_.attributes();
    all.push_back({kScratchField, &scratch_output_});
    if (!op_.optional_signatures().empty()) {
      all.push_back({kCombinationsField, &combinations_});
      all.push_back({kChannelsField, &channels_});
    }
    return all;
  }

  Status initialise(const abi::Fields* fields, abi::Phase phase) {
    if (phase == abi::Phase::kRuntime) {
      int32_t format = kFieldFormat;
      PLUGSMITH_TRY(read_fields(fields, {{kFormatField, &format}}));
      if (format > kFieldFormat) {
        return Status::error("the engine's fields have format ", format, ", but this library reads up to ",
                             kFieldFormat, "; load the library that the engine was built with, or a later one");
      }
    }
    PLUGSMITH_TRY(read_fields(fields, attributes()));
    PLUGSMITH_TRY(op_.validate());
    signatures_ = op_.signatures();
    for (const Signature& signature : op_.optional_signatures()) {
      if (lists(combinations_, signature)) {
        signatures_.push_back(signature);
      }
    }
    // Sized here, so that enqueue never allocates.
    shapes_.inputs.resize(signatures_.at(0).inputs.size());
    shapes_.outputs.resize(signatures_.at(0).outputs.size());
    shapes_.types.resize(shapes_.inputs.size());
    call_.inputs.resize(shapes_.inputs.size());
    call_.outputs.resize(shapes_.outputs.size());

    serialized_.add(kFormatField, std::vector<int32_t>{kFieldFormat});
    for (const Attribute& attribute : attributes()) {
      serialized_.add(attribute);
    }
    cache_id_ = serialized_.fingerprint();
    return {};
  }

  const std::vector<Signature>& signatures() const { return signatures_; }
  int shape_inputs() const { return op_.shape_inputs(); }

  // Identity

  abi::Interface* capability(abi::Capability which) noexcept override {
    switch (which) {
      case abi::Capability::kCore: return static_cast<abi::Core*>(this);
      case abi::Capability::kBuild: return static_cast<abi::Build*>(this);
      case abi::Capability::kRuntime: return static_cast<abi::Runtime*>(this);
    }
    return nullptr;
  }

  abi::Plugin* clone() noexcept override {
    abi::Plugin* copy = nullptr;
    guarded(name(), [&] {
      copy = std::make_unique<Plugin>(*this).release();
      return Status();
    });
    return copy;
  }

  const char* name() const noexcept override { return plugin_name(op_); }
  const char* version() const noexcept override { return Op::kVersion; }
  const char* name_space() const noexcept override { return name_space_; }

  // Building

  int32_t output_count() const noexcept override { return own_outputs() + (scratch_output_ ? 1 : 0); }

  int32_t output_types(DataType* outputs, int32_t output_count, const DataType* inputs,
                       int32_t input_count) const noexcept override {
    return guarded(name(), [&] {
      PLUGSMITH_TRY(check_counts(input_count, output_count));
      const std::vector<DataType> given(inputs, inputs + input_count);
      std::string accepted;
      for (const Signature& signature : signatures_) {
        if (signature.inputs == given) {
          for (int index = 0; index < output_count; ++index) {
            outputs[index] = signature.type_at(input_count + index);
          }
          return Status();
        }
        accepted += (accepted.empty() ? "" : ", ") + text_of(signature.inputs);
      }
      return Status::error("the inputs' types must be one of ", accepted, ", but are ", text_of(given));
    });
  }

  int32_t output_shapes(const abi::DimExpressions* inputs, int32_t input_count, const abi::DimExpressions* shape_inputs,
                        int32_t shape_input_count, abi::DimExpressions* outputs, int32_t output_count,
                        abi::ExpressionBuilder& builder) noexcept override {
    return guarded(name(), [&] {
      PLUGSMITH_TRY(check_counts(input_count, output_count));
      if (shape_input_count != op_.shape_inputs()) {
        return Status::error("it takes ", op_.shape_inputs(), " shape inputs, but was given ", shape_input_count);
      }
      Expressions expressions(builder);
      Shapes shapes;
      for (int index = 0; index < input_count; ++index) {
        shapes.inputs.push_back(expressions.shape_of(inputs[index]));
      }
      for (int index = 0; index < shape_input_count; ++index) {
        shapes.values.push_back(expressions.shape_of(shape_inputs[index]));
      }
      shapes.outputs.resize(own_outputs());
      shapes.data_dependent = [&](int output, const Dim& typical, const Dim& most) {
        return expressions.declare_size_tensor(output, typical, most);
      };
      PLUGSMITH_TRY(op_.shapes(shapes));
      if (scratch_output_) {
        shapes.types = widest_input_types();
        shapes.outputs.push_back({max(floor_div(plan_for(shapes).bytes(), sizeof(int32_t)), 1)});
      }
      for (int index = 0; index < output_count; ++index) {
        outputs[index] = expressions.expressions_of(shapes.outputs[index]);
      }
      return Status();
    });
  }

  bool supports_format(int32_t position, const abi::DynamicTensorDesc* tensors, int32_t /*input_count*/,
                       int32_t /*output_count*/) noexcept override {
    const auto fits = [&](const Signature& signature) {
      for (int index = 0; index <= position; ++index) {
        const abi::TensorDesc& desc = tensors[index].desc;
        if (desc.type != signature.type_at(index) || desc.format != signature.format_at(index)) {
          return false;
        }
      }
      return true;
    };
    return std::any_of(signatures_.begin(), signatures_.end(), fits);
  }

  int32_t configure(const abi::DynamicTensorDesc* /*inputs*/, int32_t input_count,
                    const abi::DynamicTensorDesc* /*outputs*/, int32_t output_count) noexcept override {
    return guarded(name(), [&] { return check_counts(input_count, output_count); });
  }

  size_t workspace_size(const abi::DynamicTensorDesc* inputs, int32_t input_count,
                        const abi::DynamicTensorDesc* outputs, int32_t /*output_count*/) const noexcept override {
    size_t bytes = 0;
    guarded(name(), [&] {
      Shapes largest;
      for (int index = 0; index < input_count; ++index) {
        largest.inputs.push_back(shape_of(inputs[index].max));
        largest.types.push_back(inputs[index].desc.type);
        largest.formats.push_back(inputs[index].desc.format);
      }
      for (int index = 0; index < own_outputs(); ++index) {
        largest.outputs.push_back(shape_of(outputs[index].max));
        largest.formats.push_back(outputs[index].desc.format);
      }
      bytes = scratch_output_ ? 0 : plan_for(largest).bytes().value();
      return Status();
    });
    return bytes;
  }

  int32_t tactic_count() noexcept override { return op_.tactics(); }

  int32_t valid_tactics(int32_t* tactics, int32_t count) noexcept override {
    std::iota(tactics, tactics + count, 1);
    return count == op_.tactics() ? 0 : 1;
  }

  const char* timing_cache_id() noexcept override { return cache_id_.c_str(); }

  // Running

  const abi::Fields* fields_to_serialize() noexcept override {
    const abi::Fields* fields = nullptr;
    guarded(name(), [&] {
      fields = serialized_.view();
      return Status();
    });
    return fields;
  }

  abi::Plugin* attach_to_context(abi::ResourceContext* /*context*/) noexcept override { return clone(); }

  /// Tactics only differ in speed, so one that this library lacks (the engine may be another release's) is the default.
  int32_t set_tactic(int32_t tactic) noexcept override {
    call_.tactic = tactic > 0 && tactic <= op_.tactics() ? tactic : 0;
    return 0;
  }

  int32_t on_shape_change(const abi::TensorDesc* inputs, int32_t input_count, const abi::TensorDesc* outputs,
                          int32_t output_count) noexcept override {
    return guarded(name(), [&] {
      PLUGSMITH_TRY(check_counts(input_count, output_count));
      const auto pending = [](const abi::TensorDesc& input) {  // A data-dependent extent is still -1 here.
        return std::any_of(input.dims.extents, input.dims.extents + input.dims.rank, [](int64_t n) { return n < 0; });
      };
      return std::any_of(inputs, inputs + input_count, pending) ? Status() : take_shapes(inputs, outputs);
    });
  }

  int32_t enqueue(const abi::TensorDesc* input_descs, const abi::TensorDesc* output_descs, const void* const* inputs,
                  void* const* outputs, void* workspace, Stream stream) noexcept override {
    return guarded(name(), [&] {
      PLUGSMITH_TRY(take_shapes(input_descs, output_descs));
      for (size_t index = 0; index < call_.inputs.size(); ++index) {
        const abi::TensorDesc& desc = input_descs[index];
        call_.inputs[index] = {inputs[index], desc.type, shapes_.inputs[index], desc.format, desc.scale};
      }
      for (size_t index = 0; index < call_.outputs.size(); ++index) {
        const abi::TensorDesc& desc = output_descs[index];
        call_.outputs[index] = {outputs[index], desc.type, shapes_.outputs[index], desc.format, desc.scale};
      }
      PLUGSMITH_TRY(check_formats());
      call_.plan = plan_for(shapes_);
      call_.workspace = scratch_output_ ? outputs[own_outputs()] : workspace;
      call_.stream = stream;
      call_.shapes = &shapes_;
#ifdef PLUGSMITH_EMULATOR
      const emulator::LogScope scope(stream);
#endif
      return op_.enqueue(call_);
    });
  }

 private:
  int own_outputs() const { return static_cast<int>(shapes_.outputs.size()); }

  std::vector<DataType> widest_input_types() const {
    std::vector<DataType> widest = signatures_.front().inputs;
    for (const Signature& signature : signatures_) {
      std::transform(widest.begin(), widest.end(), signature.inputs.begin(), widest.begin(),
                     [](DataType a, DataType b) { return size_of(a) < size_of(b) ? b : a; });
    }
    return widest;
  }

  static std::string text_of(const std::vector<DataType>& types) {
    std::string text;
    for (const DataType type : types) {
      text += (text.empty() ? "" : "+") + std::string(name_of(type));
    }
    return text;
  }

  Status check_counts(int32_t inputs, int32_t outputs) const {
    if (inputs == static_cast<int32_t>(shapes_.inputs.size()) && outputs == output_count()) {
      return {};
    }
    return Status::error("it takes ", shapes_.inputs.size(), " inputs and ", output_count(), " outputs, but was given ",
                         inputs, " and ", outputs);
  }

  Status check_formats() const {
    const auto fits = [&](const Signature& signature) { return call_.has_formats_of(signature); };
    if (std::none_of(signatures_.begin(), signatures_.end(), fits)) {
      return Status::error("this library has no kernel for the engine's layouts; build it from the engine's model");
    }
    return {};
  }

  /// At run time, some releases show a tensor's padded channels in the place of its own.
  Status take_shape(const abi::TensorDesc& desc, size_t position, Shape& shape) const {
    shape = shape_of(desc.dims);
    if (combinations_.empty() || desc.format == Format::kLinear) {
      return {};
    }
    const int64_t shown = shape[1].value();
    const int64_t own = position < channels_.size() ? channels_[position] : padded_channels(shown, desc.format);
    shape[1] = own;
    if (shown == own || (!channels_.empty() && shown == padded_channels(own, desc.format))) {
      return {};
    }
    return Status::misfit("a channel-last tensor must have the model's channels, but has ", shown);
  }

  WorkspacePlan plan_for(const Shapes& shapes) const {
    WorkspacePlan plan;
    op_.workspace(shapes, plan);
    return plan;
  }

  /// Runs the shape rule on the actual extents, which checks them and turns data-dependent ones into their bounds.
  /// The values of shape inputs are not available at run time, so an operator that has any gets TensorRT's extents.
  Status take_shapes(const abi::TensorDesc* inputs, const abi::TensorDesc* outputs) {
    for (size_t index = 0; index < shapes_.inputs.size(); ++index) {
      PLUGSMITH_TRY(take_shape(inputs[index], index, shapes_.inputs[index]));
      shapes_.types[index] = inputs[index].type;
    }
    const bool from_rule = op_.shape_inputs() == 0;
    for (size_t index = 0; index < shapes_.outputs.size(); ++index) {
      PLUGSMITH_TRY(take_shape(outputs[index], shapes_.inputs.size() + index, shapes_.outputs[index]));
      shapes_.outputs[index] = from_rule ? Shape() : shapes_.outputs[index];
    }
    return from_rule ? op_.shapes(shapes_) : Status();
  }

  const char* name_space_;
  Op op_;
  bool scratch_output_ = false;
  std::string combinations_;
  std::vector<int32_t> channels_;
  std::vector<Signature> signatures_;
  FieldList serialized_;
  std::string cache_id_;
  Shapes shapes_;
  Call call_;
};

template <class Op>
class Creator final : public abi::Creator {
 public:
  explicit Creator(const char* name_space, const Op& prototype = {}) : name_space_(name_space), prototype_(prototype) {
    Plugin<Op> defaults(name_space, prototype);
    for (const Attribute& attribute : defaults.attributes()) {
      defaults_.add(attribute);
    }
    const abi::Fields* view = defaults_.view();
    declared_.assign(view->fields, view->fields + view->count);
    for (abi::Field& field : declared_) {
      field.data = nullptr;
    }
    names_ = {view->count, declared_.data()};
  }

  abi::Plugin* create(const char* /*layer*/, const abi::Fields* fields, abi::Phase phase) noexcept override {
    std::unique_ptr<Plugin<Op>> plugin;
    const int32_t failed = guarded(name(), [&] {
      plugin = std::make_unique<Plugin<Op>>(name_space_, prototype_);
      return plugin->initialise(fields, phase);
    });
    return failed != 0 ? nullptr : plugin.release();
  }

  const abi::Fields* field_names() noexcept override { return &names_; }
  const char* name() const noexcept override { return plugin_name(prototype_); }
  const char* version() const noexcept override { return Op::kVersion; }
  const char* name_space() const noexcept override { return name_space_; }

 private:
  const char* name_space_;
  Op prototype_;
  FieldList defaults_;
  std::vector<abi::Field> declared_;
  abi::Fields names_{};
};

}  // namespace plugsmith::tensorrt
