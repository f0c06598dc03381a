// TensorRT's V2 plugin interfaces, as binary layout. Unlike V3's, it differs between releases: 8 stands for 8.0 to 9.3,
// whose extents have 32 bits, and 11 lacks two functions.
#pragma once

#include <type_traits>

#include "plugsmith/tensorrt/abi.h"

namespace plugsmith::abi::v2 {

/// The top byte of a plugin's `release()`.
enum class Kind : int32_t { kPlain, kExt, kIoExt, kDynamicExt };

struct Dims32 {
  int32_t rank;
  int32_t extents[kMaxRank];
};

struct TensorDesc32 {
  Dims32 dims;
  DataType type;
  Format format;
  float scale;
};

struct DynamicTensorDesc32 {
  TensorDesc32 desc;
  Dims32 min;
  Dims32 max;
};

template <int Major>
using Dims = std::conditional_t<Major == 8, Dims32, abi::Dims>;
template <int Major>
using TensorDesc = std::conditional_t<Major == 8, TensorDesc32, abi::TensorDesc>;
template <int Major>
using DynamicTensorDesc = std::conditional_t<Major == 8, DynamicTensorDesc32, abi::DynamicTensorDesc>;

/// A major version's first release, as NV_TENSORRT_VERSION counts.
constexpr int32_t first_release(int major) { return major * (major < 10 ? 1000 : 10000); }
constexpr int major_of(int32_t release) {
  return (release & 0xffffff) / ((release & 0xffffff) < 100000 ? 1000 : 10000);
}

/// Functions that take a batch size, or extents without one, are IPluginV2IOExt's.
template <int Major>
struct Plugin {
  virtual int32_t release() const noexcept = 0;
  virtual const char* name() const noexcept = 0;
  virtual const char* version() const noexcept = 0;
  virtual int32_t output_count() const noexcept = 0;
  virtual Dims<Major> sample_shape(int32_t /*output*/, const Dims<Major>* /*inputs*/, int32_t /*count*/) noexcept {
    return {-1, {}};
  }
  virtual bool supports_plain_format() const noexcept { return false; }
  virtual void configure_plain() noexcept {}
  virtual int32_t initialize() noexcept { return 0; }
  virtual void terminate() noexcept {}
  virtual size_t batch_workspace_size(int32_t /*largest_batch*/) const noexcept { return 0; }
  virtual int32_t enqueue_batch(int32_t /*batch*/, const void* const* /*inputs*/, void* const* /*outputs*/,
                                void* /*workspace*/, Stream /*stream*/) noexcept {
    return 1;
  }
  virtual size_t serialized_size() const noexcept = 0;
  virtual void serialize(void* buffer) const noexcept = 0;
  virtual void destroy() noexcept = 0;
  virtual Plugin* clone() const noexcept = 0;
  virtual void set_name_space(const char* name_space) noexcept = 0;
  virtual const char* name_space() const noexcept = 0;
  virtual ~Plugin() = default;
  virtual DataType output_type(int32_t output, const DataType* inputs, int32_t count) const noexcept = 0;
};

template <int Major>
struct Broadcasting : Plugin<Major> {
  virtual bool broadcasts_output() const noexcept { return false; }
  virtual bool may_broadcast_input() const noexcept { return false; }
};

template <int Major>
struct Ext : std::conditional_t<Major == 11, Plugin<Major>, Broadcasting<Major>> {
  virtual void configure_ext() noexcept {}
  virtual void attach(void* /*cudnn*/, void* /*cublas*/, void* /*allocator*/) noexcept {}
  virtual void detach() noexcept {}
};

template <int Major>
struct IoExt : Ext<Major> {
  virtual void configure(const TensorDesc<Major>* inputs, int32_t input_count, const TensorDesc<Major>* outputs,
                         int32_t output_count) noexcept = 0;
  virtual bool supports_format(int32_t position, const TensorDesc<Major>* tensors, int32_t input_count,
                               int32_t output_count) const noexcept = 0;
};

template <int Major>
struct DynamicExt : Ext<Major> {
  virtual DimExpressions output_shape(int32_t output, const DimExpressions* inputs, int32_t count,
                                      ExpressionBuilder& builder) noexcept = 0;
  virtual bool supports_format(int32_t position, const TensorDesc<Major>* tensors, int32_t input_count,
                               int32_t output_count) noexcept = 0;
  virtual void configure(const DynamicTensorDesc<Major>* inputs, int32_t input_count,
                         const DynamicTensorDesc<Major>* outputs, int32_t output_count) noexcept = 0;
  virtual size_t workspace_size(const TensorDesc<Major>* inputs, int32_t input_count, const TensorDesc<Major>* outputs,
                                int32_t output_count) const noexcept = 0;
  virtual int32_t enqueue(const TensorDesc<Major>* input_descs, const TensorDesc<Major>* output_descs,
                          const void* const* inputs, void* const* outputs, void* workspace, Stream stream) noexcept = 0;
};

/// How a creator begins before 10.0. Its destructor comes last, and TensorRT never calls it.
struct OldInterface {
  virtual int32_t release() const noexcept { return first_release(8); }

 protected:
  ~OldInterface() = default;
};

struct NewInterface : Interface {
  static constexpr const char* kKind = "PLUGIN CREATOR_V1";

  InterfaceInfo info() const noexcept override { return {kKind, 1, 0}; }
};

/// A V2 creator. Those of 10 and 11 are alike, and only their plugins tell them apart.
template <int Major>
struct Creator : std::conditional_t<Major == 8, OldInterface, NewInterface> {
  virtual const char* name() const noexcept = 0;
  virtual const char* version() const noexcept = 0;
  virtual const Fields* field_names() noexcept = 0;
  virtual Plugin<Major>* create(const char* layer, const Fields* fields) noexcept = 0;
  virtual Plugin<Major>* deserialize(const char* layer, const void* bytes, size_t size) noexcept = 0;
  virtual void set_name_space(const char* name_space) noexcept = 0;
  virtual const char* name_space() const noexcept = 0;
};

}  // namespace plugsmith::abi::v2
