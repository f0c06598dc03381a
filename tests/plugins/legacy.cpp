// V2 plugins for the TensorRT of RELEASE, which register themselves and compute y = x * scale on the host.
#include <cstring>
#include <string>
#include <vector>

#include "plugsmith/tensorrt/abi_v2.h"

extern "C" void* getPluginRegistry();  // NOLINT(readability-identifier-naming): the name is TensorRT's.

namespace {

using namespace plugsmith;
namespace v2 = abi::v2;
using Desc = v2::TensorDesc<RELEASE>;
using Dims = v2::Dims<RELEASE>;

int64_t volume(const Dims& dims) {
  int64_t count = 1;
  std::for_each(dims.extents, dims.extents + dims.rank, [&](int64_t extent) { count *= extent; });
  return count;
}

struct State {
  float scale = 0;
  int64_t sample = 0;  ///< Only a batched plugin learns it.
};

template <class Self, class Base, v2::Kind kKind>
struct Common : Base {
  std::string type;
  State state;

  int32_t release() const noexcept override { return static_cast<int32_t>(kKind) << 24 | v2::first_release(RELEASE); }
  const char* name() const noexcept override { return type.c_str(); }
  const char* version() const noexcept override { return "1"; }
  const char* name_space() const noexcept override { return ""; }
  void set_name_space(const char* /*name_space*/) noexcept override {}
  int32_t output_count() const noexcept override { return 1; }
  DataType output_type(int32_t /*output*/, const DataType* inputs, int32_t /*count*/) const noexcept override {
    return inputs[0];
  }
  size_t serialized_size() const noexcept override { return type == "UnderstatesSize" ? sizeof(float) : sizeof state; }
  void serialize(void* buffer) const noexcept override { std::memcpy(buffer, &state, sizeof state); }
  void destroy() noexcept override { delete this; }
  v2::Plugin<RELEASE>* clone() const noexcept override {
    return new (std::nothrow) Self(static_cast<const Self&>(*this));
  }

  int32_t apply(int64_t count, const void* const* inputs, void* const* outputs) const {
    const auto* x = static_cast<const float*>(inputs[0]);
    std::transform(x, x + count, static_cast<float*>(outputs[0]), [&](float value) { return value * state.scale; });
    return 0;
  }
};

struct Dynamic final : Common<Dynamic, v2::DynamicExt<RELEASE>, v2::Kind::kDynamicExt> {
  abi::DimExpressions output_shape(int32_t /*output*/, const abi::DimExpressions* inputs, int32_t /*count*/,
                                   abi::ExpressionBuilder& /*builder*/) noexcept override {
    return inputs[0];
  }
  bool supports_format(int32_t position, const Desc* tensors, int32_t /*inputs*/,
                       int32_t /*outputs*/) noexcept override {
    constexpr abi::Format kHwc{8};
    return tensors[position].type == DataType::kFloat32 &&
           tensors[position].format == (type == "ChannelLast" && position == 0 ? kHwc : abi::Format::kLinear);
  }
  void configure(const v2::DynamicTensorDesc<RELEASE>* /*inputs*/, int32_t /*count*/,
                 const v2::DynamicTensorDesc<RELEASE>* /*outputs*/, int32_t /*output_count*/) noexcept override {}
  size_t workspace_size(const Desc* /*inputs*/, int32_t /*count*/, const Desc* /*outputs*/,
                        int32_t /*output_count*/) const noexcept override {
    return 0;
  }
  int32_t enqueue(const Desc* descs, const Desc* /*output_descs*/, const void* const* inputs, void* const* outputs,
                  void* /*workspace*/, Stream /*stream*/) noexcept override {
    const int64_t count = volume(descs[0].dims);
    if (type != "ChannelLast") {
      return apply(count, inputs, outputs);
    }
    const int64_t channels = descs[0].dims.extents[1];
    const int64_t plane = int64_t{descs[0].dims.extents[2]} * descs[0].dims.extents[3];
    for (int64_t index = 0; index < count; ++index) {
      const int64_t source = (index / plane / channels * plane + index % plane) * channels + index / plane % channels;
      static_cast<float*>(outputs[0])[index] = static_cast<const float*>(inputs[0])[source] * state.scale;
    }
    return 0;
  }
};

struct Batched final : Common<Batched, v2::IoExt<RELEASE>, v2::Kind::kIoExt> {
  Dims sample_shape(int32_t /*output*/, const Dims* inputs, int32_t /*count*/) noexcept override { return inputs[0]; }
  bool supports_format(int32_t position, const Desc* tensors, int32_t /*inputs*/,
                       int32_t /*outputs*/) const noexcept override {
    return tensors[position].type == DataType::kFloat32 && tensors[position].format == abi::Format::kLinear;
  }
  void configure(const Desc* inputs, int32_t /*count*/, const Desc* /*outputs*/,
                 int32_t /*output_count*/) noexcept override {
    state.sample = volume(inputs[0].dims);
  }
  int32_t enqueue_batch(int32_t batch, const void* const* inputs, void* const* outputs, void* /*workspace*/,
                        Stream /*stream*/) noexcept override {
    return apply((type == "IgnoresBatch" ? 1 : batch) * state.sample, inputs, outputs);
  }
};

template <class Self>
struct Creator final : v2::Creator<RELEASE> {
  const char* type;

  explicit Creator(const char* type) : type(type) {
    void* registry = getPluginRegistry();
    const auto* table = *static_cast<bool (***)(void*, void*, const char*)>(registry);
    table[RELEASE == 11 ? 8 : 0](registry, this, "");
  }

  const char* name() const noexcept override { return type; }
  const char* version() const noexcept override { return "1"; }
  const char* name_space() const noexcept override { return ""; }
  void set_name_space(const char* /*name_space*/) noexcept override {}

  const abi::Fields* field_names() noexcept override {
    static const abi::Field field{"scale", nullptr, abi::FieldType::kFloat32, 1};
    static const abi::Fields fields{1, &field};
    return &fields;
  }

  v2::Plugin<RELEASE>* create(const char* layer, const abi::Fields* fields) noexcept override {
    return deserialize(layer, fields->fields[0].data, sizeof(float));
  }

  v2::Plugin<RELEASE>* deserialize(const char* /*layer*/, const void* bytes, size_t size) noexcept override {
    auto* plugin = new (std::nothrow) Self;
    plugin->type = type;
    std::memcpy(static_cast<void*>(&plugin->state), bytes, size);
    return plugin;
  }
};

Creator<Dynamic> dynamic[] = {Creator<Dynamic>("Dynamic"), Creator<Dynamic>("ChannelLast"),
                              Creator<Dynamic>("UnderstatesSize")};
Creator<Batched> batched[] = {Creator<Batched>("Batched"), Creator<Batched>("IgnoresBatch")};

}  // namespace
