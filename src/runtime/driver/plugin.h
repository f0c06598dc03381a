// One face for TensorRT's plugin interfaces. A plugin that breaks the contract, or reports a failure, throws a Fault.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "plugsmith/tensorrt/fields.h"
#include "runtime/driver/expressions.h"

namespace plugsmith::runtime {

/// The inputs, and then the outputs.
template <class Desc>
struct Descs {
  std::vector<Desc> all;
  int32_t inputs = 0;

  int32_t outputs() const { return static_cast<int32_t>(all.size()) - inputs; }
  const Desc* first_output() const { return all.data() + inputs; }
};

struct Addresses {
  const void* const* inputs;
  void* const* outputs;
  void* workspace;
  Stream stream;
};

class Plugin {
 public:
  using Shapes = std::vector<abi::DimExpressions>;

  virtual ~Plugin() = default;
  virtual std::unique_ptr<Plugin> clone() = 0;

  /// Whether it takes a batch size and fixed extents, as IPluginV2IOExt does.
  virtual bool is_batched() const { return false; }

  virtual std::vector<DataType> output_types(const std::vector<DataType>& inputs) = 0;
  virtual int32_t output_count() = 0;
  virtual Shapes output_shapes(const Shapes& inputs, const Shapes& values, ExpressionBuilder& builder) = 0;
  virtual bool supports(int32_t position, const Descs<abi::DynamicTensorDesc>& tensors) = 0;

  /// Gives the workspace's bytes.
  virtual size_t configure(const Descs<abi::DynamicTensorDesc>& tensors) = 0;
  virtual std::vector<int32_t> tactics() { return {0}; }

  /// The input whose memory an output shares, or -1.
  virtual int32_t aliased_input(int32_t /*output*/) { return -1; }

  /// What an engine would store.
  virtual tensorrt::FieldList serialize() = 0;

  /// The copy that an execution context owns.
  virtual std::unique_ptr<Plugin> attach() = 0;

  /// Gets it as ready to run by itself as it can be without a copy.
  virtual void stand_alone() {}

  virtual void prepare(int32_t tactic, const Descs<abi::TensorDesc>& tensors) = 0;
  virtual int32_t enqueue(const Descs<abi::TensorDesc>& tensors, const Addresses& addresses) = 0;
};

class Creator {
 public:
  virtual ~Creator() = default;
  virtual std::unique_ptr<Plugin> create(const abi::Fields& fields) const = 0;
  virtual std::unique_ptr<Plugin> restore(const abi::Fields& stored) const = 0;

  std::string name;
  std::string version;
  std::string name_space;
  std::string interface;  ///< "V3", "V2" or "V2 for TensorRT 8"
  std::vector<abi::Field> fields;
  bool is_narrow = false;  ///< It is for a TensorRT that has no int64.
  bool is_ours = false;    ///< plugsmith's sdk made it.
  bool needs_gpu = false;  ///< It is in the emulator's library, but its kernels are only for the GPU.
  void* library = nullptr;

 protected:
  /// Fills in the names and fields.
  template <class Foreign>
  void read(Foreign& creator) {
    const auto text = [](const char* characters) { return characters != nullptr ? characters : ""; };
    name = text(creator.name());
    version = text(creator.version());
    name_space = text(creator.name_space());
    const abi::Fields* declared = creator.field_names();
    for (int32_t index = 0; declared != nullptr && index < declared->count; ++index) {
      abi::Field& field = fields.emplace_back(declared->fields[index]);
      field.name = text(field.name);
    }
  }
};

std::unique_ptr<Creator> v3_creator(abi::Creator& creator);

/// `creator` is a V2 one, of any release.
std::unique_ptr<Creator> v2_creator(void* creator, bool is_before_10);

const char* name_of(abi::FieldType type);
size_t size_of(abi::FieldType type);

}  // namespace plugsmith::runtime
