// V3 plugins as others write them, without the sdk's adapter. Each computes y = x * scale on a [N,C,H,W] tensor, and
// has the fault that its name says. tests/test_gallery.py says what should be found.
#include <cstring>
#include <string>
#include <vector>

#include "plugsmith/device.h"
#include "plugsmith/tensorrt/library.h"

namespace {

using namespace plugsmith;

constexpr int kThreads = 64;

enum class Slip { kNone, kChannel, kBorder, kTransposed, kAdds, kOneMore, kInput, kVector, kWild, kSpins };

struct Extents {
  int64_t count = 0;
  int64_t channels = 1;
  int64_t height = 1;
  int64_t width = 1;
};

__global__ void scale_kernel(const float* x, float* y, Extents size, float scale, Slip slip) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index >= size.count) {
    return;
  }
  const int64_t column = index % size.width;
  const int64_t row = index / size.width % size.height;
  const int64_t plane = index / size.width / size.height;
  const bool is_lost = (slip == Slip::kChannel && plane % size.channels == 1) ||
                       (slip == Slip::kBorder && (column == 0 || row == size.height - 1));
  const int64_t target = slip == Slip::kTransposed ? (plane * size.width + column) * size.height + row : index;
  y[target] = (is_lost ? 0 : x[index] * scale) + (slip == Slip::kAdds ? y[target] : 0);
  if (index > 0) {
    return;
  }
  switch (slip) {
    case Slip::kOneMore: y[size.count] = 0; break;
    case Slip::kInput: const_cast<float*>(x)[0] = 7; break;
    case Slip::kVector: store(y, load<Vector<float, 4>>(x + 1)); break;
    case Slip::kWild: y[int64_t{1} << 44] = 0; break;
    case Slip::kSpins:
      while (*static_cast<const volatile float*>(x) < 1e9F) {
      }
      break;
    default: break;
  }
}

Extents extents_of(const abi::Dims& dims) {
  const int64_t* at = dims.extents;
  return {at[0] * at[1] * at[2] * at[3], at[1], at[2], at[3]};
}

class Scale final : public abi::Plugin, public abi::Core, public abi::Build, public abi::Runtime {
 public:
  Scale(std::string name, float scale) : name_(std::move(name)), scale_(scale) {}

  const char* name() const noexcept override { return name_.c_str(); }
  const char* version() const noexcept override { return "1"; }
  const char* name_space() const noexcept override { return ""; }
  int32_t output_count() const noexcept override { return 1; }
  const char* timing_cache_id() noexcept override { return nullptr; }
  int32_t tactic_count() noexcept override { return is("Good") || is("BadTactic") ? 2 : 0; }
  abi::Plugin* attach_to_context(abi::ResourceContext* /*context*/) noexcept override {
    auto* copy = static_cast<Scale*>(clone());
    copy->is_attached_ = true;
    return copy;
  }
  abi::Plugin* clone() noexcept override {
    return is("CloneForgets") ? new (std::nothrow) Scale(name_, 1) : new (std::nothrow) Scale(*this);
  }

  abi::Interface* capability(abi::Capability which) noexcept override {
    if (which == abi::Capability::kCore) {
      return static_cast<abi::Core*>(this);
    }
    return which == abi::Capability::kBuild ? static_cast<abi::Interface*>(static_cast<abi::Build*>(this))
                                            : static_cast<abi::Runtime*>(this);
  }

  int32_t output_types(DataType* outputs, int32_t /*count*/, const DataType* inputs,
                       int32_t /*input_count*/) const noexcept override {
    outputs[0] = inputs[0];
    return 0;
  }

  int32_t output_shapes(const abi::DimExpressions* inputs, int32_t /*count*/, const abi::DimExpressions* /*values*/,
                        int32_t /*value_count*/, abi::DimExpressions* outputs, int32_t /*output_count*/,
                        abi::ExpressionBuilder& builder) noexcept override {
    outputs[0] = inputs[0];
    if (is("SwapsExtents")) {
      std::swap(outputs[0].extents[2], outputs[0].extents[3]);
    }
    const int axis = is("FreezesBatch") ? 0 : 1;  // The channels are a constant of the model.
    outputs[0].extents[axis] =
        builder.implementation->constant(outputs[0].extents[axis]->implementation->constant_value());
    return 0;
  }

  bool supports_format(int32_t position, const abi::DynamicTensorDesc* tensors, int32_t /*inputs*/,
                       int32_t /*outputs*/) noexcept override {
    const abi::TensorDesc& desc = tensors[position].desc;
    return desc.format == abi::Format::kLinear &&
           desc.type == (is("OnlyHalf") ? DataType::kFloat16 : DataType::kFloat32);
  }

  int32_t configure(const abi::DynamicTensorDesc* /*inputs*/, int32_t /*count*/,
                    const abi::DynamicTensorDesc* /*outputs*/, int32_t /*output_count*/) noexcept override {
    return 0;
  }

  size_t workspace_size(const abi::DynamicTensorDesc* inputs, int32_t /*count*/,
                        const abi::DynamicTensorDesc* /*outputs*/, int32_t /*output_count*/) const noexcept override {
    return extents_of(is("WorkspaceForOptimum") ? inputs[0].opt : inputs[0].max).count * sizeof(float);
  }

  int32_t valid_tactics(int32_t* tactics, int32_t /*count*/) noexcept override {
    tactics[0] = 10;
    tactics[1] = 20;
    return 0;
  }

  int32_t set_tactic(int32_t tactic) noexcept override {
    tactic_ = tactic;
    return 0;
  }

  const abi::Fields* fields_to_serialize() noexcept override {
    field_ = {"scale", &scale_, abi::FieldType::kFloat32, 1};
    fields_ = {is("StoresNothing") ? 0 : 1, &field_};
    return &fields_;
  }

  int32_t on_shape_change(const abi::TensorDesc* inputs, int32_t /*count*/, const abi::TensorDesc* /*outputs*/,
                          int32_t /*output_count*/) noexcept override {
    extents() = extents_of(inputs[0].dims);
    float* table = nullptr;
    if (is("Leaks") || is("GoodAllocator")) {
      cudaMalloc(&table, 4096);
    }
    if (is("GoodAllocator")) {
      cudaFree(table);
    }
    return 0;
  }

  int32_t enqueue(const abi::TensorDesc* /*input_descs*/, const abi::TensorDesc* /*output_descs*/,
                  const void* const* inputs, void* const* outputs, void* workspace, Stream stream) noexcept override {
#ifdef PLUGSMITH_EMULATOR
    const emulator::LogScope scope(stream);
#endif
    if (is("GoodOnlyInContext") && !is_attached_) {
      std::abort();
    }
    if (extents().count == 0) {
      return is("FailsOnEmpty") ? 1 : 0;
    }
    const auto* x = static_cast<const float*>(inputs[0]);
    auto* y = static_cast<float*>(is("ReassignsPointer") ? workspace : outputs[0]);
    return tensorrt::guarded(
        name(), [&] { return run(x, y, static_cast<float*>(workspace), is("DefaultStream") ? nullptr : stream); });
  }

 private:
  bool is(const char* fault) const { return name_ == fault; }

  Extents& extents() {
    static Extents shared;
    return is("SharesShapes") ? shared : extents_;
  }

  Slip slip() const {
    const std::pair<const char*, Slip> slips[] = {{"LosesChannel", Slip::kChannel},
                                                  {"LosesBorder", Slip::kBorder},
                                                  {"Transposes", Slip::kTransposed},
                                                  {"AddsToOutput", Slip::kAdds},
                                                  {"WritesOneMore", Slip::kOneMore},
                                                  {"WritesInput", Slip::kInput},
                                                  {"MisalignsVector", Slip::kVector},
                                                  {"WritesWildly", Slip::kWild},
                                                  {"Spins", Slip::kSpins},
                                                  {tactic_ == 20 ? "BadTactic" : "", Slip::kBorder}};
    const auto* found =
        std::find_if(std::begin(slips), std::end(slips), [&](const auto& entry) { return is(entry.first); });
    return found != std::end(slips) ? found->second : Slip::kNone;
  }

  Status run(const float* x, float* y, float* scratch, Stream stream) {
    const Extents size = extents();
    const Launch grid{dim3(is("DropsTail") ? size.count / kThreads : divide_up(size.count, kThreads)), kThreads, 0,
                      stream};
    if (is("Allocates") && cudaMalloc(&scratch, size.count * sizeof(float)) != cudaSuccess) {
      return Status::error("no memory");
    }
    PLUGSMITH_TRY(
        launch(scale_kernel, grid, x, scratch, size, 1.0F, is("AddsToWorkspace") ? Slip::kAdds : Slip::kNone));
    if (is("Synchronises")) {
      cudaStreamSynchronize(stream);
    }
    PLUGSMITH_TRY(launch(scale_kernel, grid, slip() == Slip::kInput ? x : scratch, y, size, scale_, slip()));
    if (is("CopiesFromStack")) {
      const float first[64] = {scale_};  // The test's first input is 1.
      cudaMemcpyAsync(y, first, sizeof(float), cudaMemcpyHostToDevice, stream);
    }
    if (is("Allocates")) {
      cudaFree(scratch);
    }
    return {};
  }

  std::string name_;
  float scale_;
  int32_t tactic_ = 0;
  bool is_attached_ = false;
  Extents extents_;
  abi::Field field_{};
  abi::Fields fields_{};
};

class ScaleCreator final : public abi::Creator {
 public:
  explicit ScaleCreator(const char* name) : name_(name) {}

  const char* name() const noexcept override { return name_; }
  const char* version() const noexcept override { return "1"; }
  const char* name_space() const noexcept override { return ""; }

  const abi::Fields* field_names() noexcept override {
    static const abi::Field field{"scale", nullptr, abi::FieldType::kFloat32, 1};
    static const abi::Fields fields{1, &field};
    return &fields;
  }

  abi::Plugin* create(const char* /*layer*/, const abi::Fields* fields, abi::Phase /*phase*/) noexcept override {
    float scale = 0;
    if (fields->count > 0) {
      std::memcpy(&scale, fields->fields[0].data, sizeof scale);
    }
    return new (std::nothrow) Scale(name_, scale);
  }

 private:
  const char* name_;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these names are TensorRT's.
PLUGSMITH_EXPORT void setLoggerFinder(void* /*finder*/) {}

PLUGSMITH_EXPORT abi::Creator* const* getCreators(int32_t& count) {
  static const std::vector<abi::Creator*> creators = [] {
    std::vector<abi::Creator*> all;
    for (const char* name :
         {"Good",          "GoodAllocator",    "GoodOnlyInContext", "OnlyHalf",        "SwapsExtents",
          "FreezesBatch",  "ReassignsPointer", "DropsTail",         "WritesOneMore",   "WorkspaceForOptimum",
          "WritesInput",   "AddsToOutput",     "AddsToWorkspace",   "MisalignsVector", "WritesWildly",
          "Spins",         "DefaultStream",    "Allocates",         "Synchronises",    "CopiesFromStack",
          "StoresNothing", "CloneForgets",     "SharesShapes",      "BadTactic",       "FailsOnEmpty",
          "Leaks",         "LosesChannel",     "LosesBorder",       "Transposes",      "Relu"}) {
      all.push_back(new ScaleCreator(name));
    }
    return all;
  }();
  count = static_cast<int32_t>(creators.size());
  return creators.data();
}

PLUGSMITH_EMULATOR_EXPORTS
// NOLINTEND(readability-identifier-naming)
