// One plugin, taken through its life in TensorRT's order: parsed, built, serialized, restored, attached and run.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "plugsmith/tensorrt/abi.h"
#include "plugsmith/tensorrt/fields.h"

namespace plugsmith::host {

struct TensorSpec {
  DataType type;
  std::vector<int64_t> extents;
  std::map<int, int> size_outputs =
      {};  ///< For each data-dependent axis, whose extent is a bound: the output with its value

  size_t bytes() const;
};

/// A plugin that breaks the contract, or reports a failure, throws a Fault.
class Instance {
 public:
  /// Of `fields`, only those that the creator declares are passed on, as by the ONNX parser.
  Instance(abi::Creator& creator, tensorrt::FieldList fields, std::vector<TensorSpec> inputs,
           const std::vector<std::vector<int64_t>>& shape_inputs = {});

  const std::vector<TensorSpec>& outputs() const { return outputs_; }
  size_t workspace_bytes() const { return workspace_bytes_; }

  /// Never empty: 0 stands for a plugin that declares none.
  const std::vector<int32_t>& tactics() const { return tactics_; }

  /// Must come before `enqueue`.
  void choose_tactic(int32_t tactic);

  void enqueue(const void* const* inputs, void* const* outputs, void* workspace, Stream stream);

 private:
  using Plugin = std::unique_ptr<abi::Plugin>;

  void infer_types(abi::Build& build);
  void infer_shapes(abi::Build& build, const std::vector<std::vector<int64_t>>& shape_inputs);
  void configure(abi::Build& build);

  std::vector<TensorSpec> inputs_;
  std::vector<TensorSpec> outputs_;
  size_t workspace_bytes_ = 0;
  std::vector<int32_t> tactics_;
  std::vector<abi::TensorDesc> descs_;  ///< The inputs, then the outputs
  Plugin restored_;
  Plugin attached_;
};

}  // namespace plugsmith::host
