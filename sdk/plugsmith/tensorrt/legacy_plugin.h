// The V3 adapter (plugin.h) as an IPluginV2DynamicExt for TensorRT 8. It makes up for two things that this lacks:
//
// - An int64 tensor crosses as int32, and is converted in the workspace.
// - The values of a shape input come as the extents of an empty tensor, [0, values...], after the other inputs.
//
// A stored engine may also have float16 where a generated plugin has 8-bit values as float32. That is converted too.
#pragma once

#include "plugsmith/device.h"
#include "plugsmith/tensorrt/abi_v2.h"
#include "plugsmith/tensorrt/legacy_expressions.h"
#include "plugsmith/tensorrt/legacy_fields.h"
#include "plugsmith/tensorrt/plugin.h"
#include "plugsmith/tensorrt/registry.h"

namespace plugsmith::tensorrt {

template <class From, class To>
__global__ void convert_width(const From* from, To* to, int64_t count) {
  if (const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; index < count) {
    if constexpr (std::is_integral_v<From>) {
      to[index] = static_cast<To>(lesser<int64_t>(greater<int64_t>(from[index], INT32_MIN), INT32_MAX));
    } else {
      to[index] = static_cast<To>(from[index]);
    }
  }
}

template <class Op>
class LegacyPlugin final : public abi::v2::DynamicExt<8> {
 public:
  using Desc = abi::v2::TensorDesc32;

  explicit LegacyPlugin(tensorrt::Plugin<Op> plugin)
      : plugin_(std::move(plugin)),
        stored_(bytes_of(*plugin_.fields_to_serialize())),
        inputs_(static_cast<int>(plugin_.signatures()[0].inputs.size())),
        descs_(inputs_ + output_count()),
        addresses_(descs_.size()) {}

  int32_t release() const noexcept override {
    return static_cast<int32_t>(abi::v2::Kind::kDynamicExt) << 24 | release_in_use;
  }
  const char* name() const noexcept override { return plugin_.name(); }
  const char* version() const noexcept override { return plugin_.version(); }
  const char* name_space() const noexcept override { return plugin_.name_space(); }
  void set_name_space(const char* /*name_space*/) noexcept override {}
  int32_t output_count() const noexcept override { return plugin_.output_count(); }

  size_t serialized_size() const noexcept override { return stored_.size(); }
  void serialize(void* buffer) const noexcept override { stored_.copy(static_cast<char*>(buffer), stored_.size()); }
  void destroy() noexcept override { delete this; }

  LegacyPlugin* clone() const noexcept override {
    LegacyPlugin* copy = nullptr;
    guarded(name(), [&] {
      copy = std::make_unique<LegacyPlugin>(*this).release();
      return Status();
    });
    return copy;
  }

  /// An output's type. TensorRT 8 may still change the inputs' types, so any that fit no signature stand for the first.
  DataType output_type(int32_t output, const DataType* inputs, int32_t count) const noexcept override {
    const auto type_at = [&](int position) { return inputs[position]; };
    const Signature* signature = find_signature(std::min(inputs_, count), type_at);
    return narrowed((signature != nullptr ? *signature : plugin_.signatures()[0]).type_at(inputs_ + output));
  }

  abi::DimExpressions output_shape(int32_t output, const abi::DimExpressions* inputs, int32_t count,
                                   abi::ExpressionBuilder& builder) noexcept override {
    abi::DimExpressions shape{-1, {}};
    guarded(name(), [&] {
      LegacyExpressions expressions(builder);
      const int32_t own = std::max(count - plugin_.shape_inputs(), 0);
      std::vector<abi::DimExpressions> given;
      for (int32_t index = 0; index < count; ++index) {
        given.push_back(expressions.wrap(inputs[index], index >= own && inputs[index].rank > 0 ? 1 : 0));
      }
      std::vector<abi::DimExpressions> outputs(output_count());
      if (plugin_.output_shapes(given.data(), own, given.data() + own, count - own, outputs.data(), output_count(),
                                expressions.handle()) == 0) {
        shape = LegacyExpressions::unwrap(outputs.at(output));
      }
      return Status();
    });
    return shape;
  }

  bool supports_format(int32_t position, const Desc* tensors, int32_t input_count,
                       int32_t /*output_count*/) noexcept override {
    if (position >= inputs_ && position < input_count) {
      return tensors[position].type == DataType::kInt32 && tensors[position].format == abi::Format::kLinear;
    }
    const int known = position < inputs_ ? position + 1 : position + 1 - (input_count - inputs_);
    const auto at = [&](int own) -> const Desc& { return tensors[own < inputs_ ? own : own + input_count - inputs_]; };
    return std::any_of(plugin_.signatures().begin(), plugin_.signatures().end(), [&](const Signature& signature) {
      bool fits = true;
      for (int own = 0; own < known; ++own) {
        fits &= narrowed(signature.type_at(own)) == at(own).type && signature.format_at(own) == at(own).format;
      }
      return fits;
    });
  }

  /// Configuring cannot fail, but it says early why `enqueue` will.
  void configure(const abi::v2::DynamicTensorDesc32* inputs, int32_t /*input_count*/,
                 const abi::v2::DynamicTensorDesc32* outputs, int32_t /*output_count*/) noexcept override {
    guarded(name(), [&] {
      widen([&](int own) -> const Desc& { return (own < inputs_ ? inputs[own] : outputs[own - inputs_]).desc; },
            descs_);
      plugin_.on_shape_change(descs_.data(), inputs_, descs_.data() + inputs_, output_count());
      return Status();
    });
  }

  size_t workspace_size(const Desc* inputs, int32_t /*input_count*/, const Desc* outputs,
                        int32_t /*output_count*/) const noexcept override {
    size_t bytes = 0;
    guarded(name(), [&] {
      std::vector<abi::TensorDesc> descs(descs_.size());
      const WorkspacePlan wide = widen(inputs, outputs, descs);
      std::vector<abi::DynamicTensorDesc> ranges;
      for (const abi::TensorDesc& desc : descs) {
        ranges.push_back({desc, desc.dims, desc.dims, desc.dims});
      }
      bytes = wide.bytes().value() +
              plugin_.workspace_size(ranges.data(), inputs_, ranges.data() + inputs_, output_count());
      return Status();
    });
    return bytes;
  }

  int32_t enqueue(const Desc* input_descs, const Desc* output_descs, const void* const* inputs, void* const* outputs,
                  void* workspace, Stream stream) noexcept override {
    const auto all = static_cast<int>(descs_.size());
    const auto type_given = [&](int own) {
      return (own < inputs_ ? input_descs[own] : output_descs[own - inputs_]).type;
    };
    WorkspacePlan wide;
    const auto before = [&] {
      wide = widen(input_descs, output_descs, descs_);
      for (int own = 0, buffer = 0; own < all; ++own) {
        addresses_[own] = own < inputs_ ? const_cast<void*>(inputs[own]) : outputs[own - inputs_];
        if (descs_[own].type != type_given(own)) {
          addresses_[own] = wide.locate(workspace, buffer++);
          PLUGSMITH_TRY(own < inputs_ ? convert(own, inputs[own], addresses_[own], stream) : Status());
        }
      }
      return Status();
    };
    const auto run = [&] {
      return plugin_.enqueue(descs_.data(), descs_.data() + inputs_, addresses_.data(), addresses_.data() + inputs_,
                             static_cast<char*>(workspace) + wide.bytes().value(), stream);
    };
    const auto after = [&] {
      for (int own = inputs_; own < all; ++own) {
        if (descs_[own].type != type_given(own)) {
          PLUGSMITH_TRY(convert(own, addresses_[own], outputs[own - inputs_], stream));
        }
      }
      return Status();
    };
    return guarded(name(), before) != 0 || run() != 0 ? 1 : guarded(name(), after);
  }

 private:
  static DataType narrowed(DataType type) { return type == DataType::kInt64 ? DataType::kInt32 : type; }

  /// The signature that fits the first `count` tensors. One that needs no conversion is preferred.
  template <class TypeAt>
  const Signature* find_signature(int count, const TypeAt& type_at) const {
    for (const bool converts : {false, true}) {
      for (const Signature& signature : plugin_.signatures()) {
        int own = 0;
        while (own < count && (converts ? narrowed(signature.type_at(own)) : signature.type_at(own)) == type_at(own)) {
          ++own;
        }
        if (own == count) {
          return &signature;
        }
      }
    }
    return nullptr;
  }

  /// Describes the tensors as the operator takes them, and plans a buffer for each that has another type there.
  WorkspacePlan widen(const Desc* inputs, const Desc* outputs, std::vector<abi::TensorDesc>& descs) const {
    return widen([&](int own) -> const Desc& { return own < inputs_ ? inputs[own] : outputs[own - inputs_]; }, descs);
  }

  template <class DescAt>
  WorkspacePlan widen(const DescAt& at, std::vector<abi::TensorDesc>& descs) const {
    const auto all = static_cast<int>(descs.size());
    const Signature* signature = find_signature(all, [&](int own) { return at(own).type; });
    if (signature == nullptr && plugin_.signatures().size() == 1) {
      signature = find_signature(all, [&](int own) {
        const bool is_widened =
            at(own).type == DataType::kFloat16 && plugin_.signatures()[0].type_at(own) == DataType::kFloat32;
        return is_widened ? DataType::kFloat32 : at(own).type;
      });
    }
    if (signature == nullptr) {
      throw std::logic_error(std::string(name()) + ": it was given types that it did not accept");
    }
    WorkspacePlan plan;
    for (int own = 0; own < all; ++own) {
      const auto& [dims, type, format, scale] = at(own);
      descs[own] = {{dims.rank, {}}, signature->type_at(own), format, scale};
      std::copy_n(dims.extents, dims.rank, descs[own].dims.extents);
      if (descs[own].type != type) {
        plan.add<char>(shape_of(descs[own].dims).volume() * static_cast<int64_t>(size_of(descs[own].type)));
      }
    }
    return plan;
  }

  /// An input to the operator's type, or an output from it.
  Status convert(int own, const void* from, void* to, Stream stream) const {
    const int64_t count = shape_of(descs_[own].dims).volume().value();
    if (descs_[own].type == DataType::kInt64) {
      return own < inputs_ ? convert<int32_t, int64_t>(from, to, count, stream)
                           : convert<int64_t, int32_t>(from, to, count, stream);
    }
    return own < inputs_ ? convert<Half, float>(from, to, count, stream)
                         : convert<float, Half>(from, to, count, stream);
  }

  template <class From, class To>
  static Status convert(const void* from, void* to, int64_t count, Stream stream) {
    constexpr int kThreads = 256;
    return launch(convert_width<From, To>, {dim3(divide_up(count, kThreads)), kThreads, 0, stream},
                  static_cast<const From*>(from), static_cast<To*>(to), count);
  }

  tensorrt::Plugin<Op> plugin_;
  std::string stored_;
  int inputs_;  ///< The number of inputs, without those that stand for shape inputs

  // Of the operator's own inputs and outputs. They are kept so that enqueue never allocates.
  std::vector<abi::TensorDesc> descs_;
  std::vector<void*> addresses_;
};

template <class Op>
class LegacyCreator final : public abi::v2::Creator<8> {
 public:
  LegacyCreator(const char* name_space, const Op& prototype) : creator_(name_space, prototype) {}

  int32_t release() const noexcept override { return release_in_use; }
  const char* name() const noexcept override { return creator_.name(); }
  const char* version() const noexcept override { return creator_.version(); }
  const char* name_space() const noexcept override { return creator_.name_space(); }
  void set_name_space(const char* /*name_space*/) noexcept override {}
  const abi::Fields* field_names() noexcept override { return creator_.field_names(); }

  LegacyPlugin<Op>* create(const char* layer, const abi::Fields* fields) noexcept override {
    return adopt(creator_.create(layer, fields, abi::Phase::kBuild));
  }

  LegacyPlugin<Op>* deserialize(const char* layer, const void* bytes, size_t size) noexcept override {
    abi::Plugin* plugin = nullptr;
    guarded(name(), [&] {
      FieldList fields;
      PLUGSMITH_TRY(read_bytes({static_cast<const char*>(bytes), size}, fields));
      plugin = creator_.create(layer, fields.view(), abi::Phase::kRuntime);
      return Status();
    });
    return adopt(plugin);
  }

 private:
  LegacyPlugin<Op>* adopt(abi::Plugin* made) const {
    const std::unique_ptr<tensorrt::Plugin<Op>> owner(static_cast<tensorrt::Plugin<Op>*>(made));
    LegacyPlugin<Op>* plugin = nullptr;
    guarded(name(), [&] {
      plugin = owner == nullptr ? nullptr : std::make_unique<LegacyPlugin<Op>>(*owner).release();
      return Status();
    });
    return plugin;
  }

  tensorrt::Creator<Op> creator_;
};

}  // namespace plugsmith::tensorrt
