// IPluginV2DynamicExt and IPluginV2IOExt, in the layouts of TensorRT 8, 10 and 11.
#include "plugsmith/tensorrt/abi_v2.h"
#include "runtime/driver/calls.h"
#include "runtime/driver/plugin.h"
#include "runtime/driver/resources.h"

namespace plugsmith::runtime {
namespace {

namespace v2 = abi::v2;

std::unique_ptr<Plugin> adopt(void* plugin, void* library);

template <int Major>
class V2Plugin final : public Plugin {
 public:
  V2Plugin(void* plugin, bool is_batched, void* library)
      : plugin_(static_cast<v2::Ext<Major>*>(plugin)), is_batched_(is_batched), library_(library) {}
  V2Plugin(const V2Plugin&) = delete;
  V2Plugin& operator=(const V2Plugin&) = delete;

  ~V2Plugin() override {
    if (is_attached_) {
      const Announcement call("detachFromContext");
      plugin_->detach();
    }
    if (is_initialized_) {
      const Announcement call("terminate");
      plugin_->terminate();
    }
    const Announcement call("destroy");
    plugin_->destroy();
  }

  bool is_batched() const override { return is_batched_; }

  std::unique_ptr<Plugin> clone() override {
    v2::Plugin<Major>* copy = nullptr;
    step("clone", "clone", [&] { return (copy = plugin_->clone()) != nullptr; });
    if (copy == plugin_) {
      throw Fault("clone", "clone returned the plugin itself, which TensorRT then destroys twice");
    }
    return adopt(copy, library_);
  }

  int32_t output_count() override {
    const Announcement call("getNbOutputs");
    return std::max(plugin_->output_count(), 0);
  }

  std::vector<DataType> output_types(const std::vector<DataType>& inputs) override {
    std::vector<DataType> outputs(output_count());
    const Announcement call("getOutputDataType");
    for (int32_t index = 0; index < std::ssize(outputs); ++index) {
      outputs[index] = plugin_->output_type(index, inputs.data(), static_cast<int32_t>(inputs.size()));
    }
    return outputs;
  }

  Shapes output_shapes(const Shapes& inputs, const Shapes& values, ExpressionBuilder& builder) override {
    if (!values.empty()) {
      throw Fault("shape", "the node lists shape inputs, which only a V3 plugin can take");
    }
    builder.narrow(Major == 8);
    Shapes outputs(output_count());
    const Announcement call("getOutputDimensions");
    for (int32_t index = 0; index < std::ssize(outputs); ++index) {
      outputs[index] = is_batched_ ? batched_shape(index, inputs, builder)
                                   : dynamic().output_shape(index, inputs.data(), static_cast<int32_t>(inputs.size()),
                                                            builder.handle());
    }
    return outputs;
  }

  bool supports(int32_t position, const Descs<abi::DynamicTensorDesc>& tensors) override {
    const Announcement call("supportsFormatCombination",
                            [&] { return fmt::format("{}: {}", position, trace_of(&tensors.all[position].desc, 1)); });
    const auto own = descs(tensors, !is_batched_);
    return is_batched_ ? batched().supports_format(position, own.data(), tensors.inputs, tensors.outputs())
                       : dynamic().supports_format(position, own.data(), tensors.inputs, tensors.outputs());
  }

  size_t configure(const Descs<abi::DynamicTensorDesc>& tensors) override {
    announce_shapes(tensors);
    const auto largest = descs(tensors, false);
    const Announcement call("getWorkspaceSize");
    return is_batched_ ? plugin_->batch_workspace_size(batch_of(tensors.all.at(0).max))
                       : dynamic().workspace_size(largest.data(), tensors.inputs, largest.data() + tensors.inputs,
                                                  tensors.outputs());
  }

  tensorrt::FieldList serialize() override {
    constexpr size_t kGuardBytes = 4096;
    initialize();
    const Announcement call("serialize");
    const size_t size = plugin_->serialized_size();
    std::string bytes(size + kGuardBytes, '\xfd');
    plugin_->serialize(bytes.data());
    if (const size_t last = bytes.find_last_not_of('\xfd'); last != std::string::npos && last >= size) {
      throw Fault("serialization", "serialize wrote {} bytes, but getSerializationSize says {}", last + 1, size);
    }
    tensorrt::FieldList stored;
    stored.add("bytes", abi::FieldType::kUnknown, bytes.data(), size, size);
    return stored;
  }

  std::unique_ptr<Plugin> attach() override {
    initialize();
    std::unique_ptr<Plugin> copy = clone();
    static_cast<V2Plugin&>(*copy).attach_here();
    return copy;
  }

  void stand_alone() override {
    initialize();
    attach_here();
  }

  void prepare(int32_t /*tactic*/, const Descs<abi::TensorDesc>& tensors) override {
    Descs<abi::DynamicTensorDesc> actual{{}, tensors.inputs};
    for (const abi::TensorDesc& tensor : tensors.all) {
      actual.all.push_back({tensor, tensor.dims, tensor.dims, tensor.dims});
    }
    prepared_ = descs(actual, false);
    take_logged_error();
    if (!is_batched_) {
      announce_shapes(actual);
    }
    if (const std::string refusal = take_logged_error(); !refusal.empty()) {  // It has no other way to refuse shapes.
      throw_failure("shape", "configurePlugin reports: " + refusal);
    }
  }

  int32_t enqueue(const Descs<abi::TensorDesc>& tensors, const Addresses& at) override {
    return is_batched_ ? plugin_->enqueue_batch(batch_of(tensors.all.at(0).dims), at.inputs, at.outputs, at.workspace,
                                                at.stream)
                       : dynamic().enqueue(prepared_.data(), prepared_.data() + tensors.inputs, at.inputs, at.outputs,
                                           at.workspace, at.stream);
  }

 private:
  v2::DynamicExt<Major>& dynamic() { return static_cast<v2::DynamicExt<Major>&>(*plugin_); }
  v2::IoExt<Major>& batched() { return static_cast<v2::IoExt<Major>&>(*plugin_); }
  static int32_t batch_of(const abi::Dims& dims) { return dims.rank > 0 ? static_cast<int32_t>(dims.extents[0]) : 1; }

  /// A batched plugin never sees the first axis.
  v2::Dims<Major> own_dims(const abi::Dims& dims) const {
    const int first = is_batched_ && dims.rank > 0 ? 1 : 0;
    v2::Dims<Major> own{dims.rank - first, {}};
    std::copy(dims.extents + first, dims.extents + dims.rank, own.extents);
    return own;
  }

  /// With -1 for dynamic extents, or else at the largest shapes.
  std::vector<v2::TensorDesc<Major>> descs(const Descs<abi::DynamicTensorDesc>& tensors, bool wildcards) const {
    std::vector<v2::TensorDesc<Major>> own;
    for (const auto& [desc, least, most, usual] : tensors.all) {
      own.push_back({own_dims(wildcards ? desc.dims : most), desc.type, desc.format, desc.scale});
    }
    return own;
  }

  void announce_shapes(const Descs<abi::DynamicTensorDesc>& tensors) {
    const Announcement call("configurePlugin", [&] { return trace_of(tensors.all); });
    const auto plain = descs(tensors, !is_batched_);
    if (is_batched_) {
      return batched().configure(plain.data(), tensors.inputs, plain.data() + tensors.inputs, tensors.outputs());
    }
    std::vector<v2::DynamicTensorDesc<Major>> own;
    if constexpr (Major == 8) {
      for (size_t index = 0; index < plain.size(); ++index) {
        own.push_back({plain[index], own_dims(tensors.all[index].min), own_dims(tensors.all[index].max)});
      }
    } else {
      own = tensors.all;
    }
    dynamic().configure(own.data(), tensors.inputs, own.data() + tensors.inputs, tensors.outputs());
  }

  abi::DimExpressions batched_shape(int32_t output, const Shapes& inputs, ExpressionBuilder& builder) {
    std::vector<v2::Dims<Major>> samples;
    for (const abi::DimExpressions& input : inputs) {
      abi::Dims dims{input.rank, {}};
      std::transform(input.extents, input.extents + input.rank, dims.extents,
                     [](const abi::Expression* extent) { return ExpressionBuilder::node_of(*extent).value; });
      samples.push_back(own_dims(dims));
    }
    const v2::Dims<Major> sample = plugin_->sample_shape(output, samples.data(), static_cast<int32_t>(samples.size()));
    abi::DimExpressions shape{sample.rank + 1, {inputs.at(0).extents[0]}};
    for (int axis = 0; axis < std::min(sample.rank, kMaxRank - 1); ++axis) {
      shape.extents[axis + 1] = builder.constant(sample.extents[axis]);
    }
    return shape;
  }

  void initialize() {
    if (!is_initialized_) {
      step("crash", "initialize", [&] { return plugin_->initialize() == 0; });
      is_initialized_ = true;
    }
  }

  void attach_here() {
    void* cudnn = lend_handle(library_, "cudnnCreate");
    void* cublas = lend_handle(library_, "cublasCreate_v2");
    const Announcement call("attachToContext");
    plugin_->attach(cudnn, cublas, lend_allocator(Major == 8));
    is_attached_ = true;
  }

  v2::Ext<Major>* plugin_;
  bool is_batched_;
  void* library_;
  bool is_initialized_ = false;
  bool is_attached_ = false;
  std::vector<v2::TensorDesc<Major>> prepared_;
};

/// Every release's plugin begins by saying which it is.
std::unique_ptr<Plugin> adopt(void* plugin, void* library) {
  constexpr int32_t kKindBits = 0x3f;  // The next marks a plugin in Python.
  const int32_t release = static_cast<v2::Plugin<8>*>(plugin)->release();
  const auto kind = static_cast<v2::Kind>(release >> 24 & kKindBits);
  const int major = v2::major_of(release);
  if ((kind != v2::Kind::kIoExt && kind != v2::Kind::kDynamicExt) || major < 8 || major > 11) {
    throw Error(
        "expected an IPluginV2DynamicExt or IPluginV2IOExt for TensorRT 8 to 11, but getTensorRTVersion gives "
        "{:#x}; derive the plugin from one of those, or from IPluginV3",
        release);
  }
  const bool is_batched = kind == v2::Kind::kIoExt;
  if (major < 10) {
    return std::make_unique<V2Plugin<8>>(plugin, is_batched, library);
  }
  if (major == 10) {
    return std::make_unique<V2Plugin<10>>(plugin, is_batched, library);
  }
  return std::make_unique<V2Plugin<11>>(plugin, is_batched, library);
}

template <int Major>
class V2Creator final : public Creator {
 public:
  explicit V2Creator(void* creator) : creator_(*static_cast<v2::Creator<Major>*>(creator)) {
    read(creator_);
    is_narrow = Major == 8;
    interface = is_narrow ? "V2 for TensorRT 8" : "V2";
  }

  std::unique_ptr<Plugin> create(const abi::Fields& given) const override {
    void* plugin = nullptr;
    step(
        "attribute", "createPlugin", [&] { return (plugin = creator_.create("layer", &given)) != nullptr; },
        [&] { return trace_of(given); });
    return adopt(plugin, library);
  }

  std::unique_ptr<Plugin> restore(const abi::Fields& stored) const override {
    void* plugin = nullptr;
    const abi::Field& bytes = stored.fields[0];
    step(
        "serialization", "deserializePlugin",
        [&] { return (plugin = creator_.deserialize("layer", bytes.data, bytes.length)) != nullptr; },
        [&] { return trace_of(stored); });
    return adopt(plugin, library);
  }

 private:
  v2::Creator<Major>& creator_;
};

}  // namespace

std::unique_ptr<Creator> v2_creator(void* creator, bool is_before_10) {
  if (is_before_10) {
    return std::make_unique<V2Creator<8>>(creator);
  }
  return std::make_unique<V2Creator<10>>(creator);
}

}  // namespace plugsmith::runtime
