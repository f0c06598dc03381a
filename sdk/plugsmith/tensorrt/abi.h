// TensorRT's V3 plugin interface, as binary layout: the order of virtual functions and fields is the contract.
// It holds from 10.0 to 11.4 under the Itanium C++ ABI, so neither plugins nor hosts need NVIDIA's headers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "plugsmith/dim.h"
#include "plugsmith/scalar.h"
#include "plugsmith/stream.h"
#include "plugsmith/tensor.h"

namespace plugsmith::abi {

enum class FieldType : int32_t {
  kFloat16,
  kFloat32,
  kFloat64,
  kInt8,
  kInt16,
  kInt32,
  kChar,
  kDims,
  kUnknown,
  kBFloat16,
  kInt64,
};
enum class Capability : int32_t { kCore, kBuild, kRuntime };
enum class Phase : int32_t { kBuild, kRuntime };
using plugsmith::Format;

/// A plugin's attribute. `length` counts elements. `data` may be unaligned.
struct Field {
  const char* name;
  const void* data;
  FieldType type;
  int32_t length;
};

struct Fields {
  int32_t count;
  const Field* fields;
};

struct Dims {
  int32_t rank;
  int64_t extents[kMaxRank];
};

struct TensorDesc {
  Dims dims;
  DataType type;
  Format format;
  float scale;
};

struct DynamicTensorDesc {
  TensorDesc desc;
  Dims min;
  Dims max;
  Dims opt;
};

/// What TensorRT passes for expressions and their builder: a table that plugins never use, and the implementation.
template <class Implementation>
struct Handle {
  const void* table;
  Implementation* implementation;
};

struct ExpressionImplementation {
  virtual ~ExpressionImplementation() = default;
  virtual bool is_constant() const noexcept = 0;
  virtual int64_t constant_value() const noexcept = 0;
  virtual bool is_size_tensor() const noexcept = 0;
};
using Expression = Handle<ExpressionImplementation>;

struct BuilderImplementation {
  virtual ~BuilderImplementation() = default;
  virtual const Expression* constant(int64_t value) noexcept = 0;
  virtual const Expression* operation(DimOp op, const Expression& a, const Expression& b) noexcept = 0;
  virtual const Expression* declare_size_tensor(int32_t output, const Expression& typical,
                                                const Expression& most) noexcept = 0;
};
using ExpressionBuilder = Handle<BuilderImplementation>;

struct DimExpressions {
  int32_t rank;
  const Expression* extents[kMaxRank];
};

static_assert(sizeof(Field) == 24 && sizeof(Dims) == 72 && sizeof(DimExpressions) == 72);
static_assert(sizeof(TensorDesc) == 88 && offsetof(DynamicTensorDesc, opt) == 232);

struct ResourceContext {
  virtual void* gpu_allocator() const noexcept { return nullptr; }
  virtual void* error_recorder() const noexcept { return nullptr; }
  virtual ~ResourceContext() = default;
};

struct InterfaceInfo {
  const char* kind;
  int32_t major;
  int32_t minor;
};

/// The base of the interfaces below. Every int32_t that they return as a status is 0 for success.
struct Interface {
  virtual int32_t language() const noexcept { return 0; }
  virtual InterfaceInfo info() const noexcept = 0;
  virtual ~Interface() = default;
};

struct Plugin : Interface {
  InterfaceInfo info() const noexcept override { return {"PLUGIN", 1, 0}; }
  virtual Interface* capability(Capability which) noexcept = 0;
  virtual Plugin* clone() noexcept = 0;
};

struct Core : Interface {
  InterfaceInfo info() const noexcept override { return {"PLUGIN_V3ONE_CORE", 1, 0}; }
  virtual const char* name() const noexcept = 0;
  virtual const char* version() const noexcept = 0;
  virtual const char* name_space() const noexcept = 0;
};

struct Build : Interface {
  InterfaceInfo info() const noexcept override { return {"PLUGIN_V3ONE_BUILD", 1, 0}; }
  virtual int32_t configure(const DynamicTensorDesc* inputs, int32_t input_count, const DynamicTensorDesc* outputs,
                            int32_t output_count) noexcept = 0;
  virtual int32_t output_types(DataType* outputs, int32_t output_count, const DataType* inputs,
                               int32_t input_count) const noexcept = 0;
  virtual int32_t output_shapes(const DimExpressions* inputs, int32_t input_count, const DimExpressions* shape_inputs,
                                int32_t shape_input_count, DimExpressions* outputs, int32_t output_count,
                                ExpressionBuilder& builder) noexcept = 0;
  /// Whether the tensor at `position` is acceptable. `tensors` holds the inputs, then the outputs. Entries after
  /// `position` are garbage.
  virtual bool supports_format(int32_t position, const DynamicTensorDesc* tensors, int32_t input_count,
                               int32_t output_count) noexcept = 0;
  virtual int32_t output_count() const noexcept = 0;
  virtual size_t workspace_size(const DynamicTensorDesc* inputs, int32_t input_count, const DynamicTensorDesc* outputs,
                                int32_t output_count) const noexcept = 0;
  virtual int32_t valid_tactics(int32_t* tactics, int32_t count) noexcept = 0;
  virtual int32_t tactic_count() noexcept = 0;
  virtual const char* timing_cache_id() noexcept = 0;
  virtual int32_t format_combination_limit() noexcept { return 100; }
  virtual const char* metadata() noexcept { return nullptr; }
};

struct Runtime : Interface {
  InterfaceInfo info() const noexcept override { return {"PLUGIN_V3ONE_RUNTIME", 1, 0}; }
  virtual int32_t set_tactic(int32_t tactic) noexcept = 0;
  virtual int32_t on_shape_change(const TensorDesc* inputs, int32_t input_count, const TensorDesc* outputs,
                                  int32_t output_count) noexcept = 0;
  virtual int32_t enqueue(const TensorDesc* input_descs, const TensorDesc* output_descs, const void* const* inputs,
                          void* const* outputs, void* workspace, Stream stream) noexcept = 0;
  virtual Plugin* attach_to_context(ResourceContext* context) noexcept = 0;
  virtual const Fields* fields_to_serialize() noexcept = 0;
};

struct Creator : Interface {
  static constexpr const char* kKind = "PLUGIN CREATOR_V3ONE";

  InterfaceInfo info() const noexcept override { return {kKind, 1, 0}; }
  virtual Plugin* create(const char* layer, const Fields* fields, Phase phase) noexcept = 0;
  virtual const Fields* field_names() noexcept = 0;
  virtual const char* name() const noexcept = 0;
  virtual const char* version() const noexcept = 0;
  virtual const char* name_space() const noexcept = 0;
};

}  // namespace plugsmith::abi
