// One plugin, taken through its life in TensorRT's order: parsed, built, serialized, restored, attached and run.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/driver/formats.h"

namespace plugsmith::runtime {

/// A plugin's tensors at one set of shapes.
struct Tensors {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;

  size_t bytes() const;
};

/// How far a plugin goes before it runs. TensorRT only runs the last; the others show which step spoils it.
enum class Life { kCreated, kCloned, kAttached, kRestored };

struct Blueprint {
  tensorrt::FieldList fields;
  std::vector<TensorSpec> inputs;  ///< At the profile's maximum
  std::vector<std::vector<int64_t>> shape_inputs = {};
  std::vector<TensorSpec> least_inputs = {};  ///< At its minimum, if that differs. It is the optimum too, unless empty.
  Life life = Life::kRestored;
  std::vector<abi::Format> formats = {};  ///< Required, from the first input on. Others are linear if possible.
};

/// An execution context's plugin. It must not outlive its Instance.
class Context {
 public:
  explicit Context(std::shared_ptr<Plugin> plugin) : plugin_(std::move(plugin)) {}

  /// Must come before `enqueue`.
  void prepare(int32_t tactic, const Tensors& tensors);
  void enqueue(const Addresses& addresses);

 private:
  std::shared_ptr<Plugin> plugin_;
  Descs<abi::TensorDesc> descs_;
};

class Instance {
 public:
  /// Of the fields, only those that the creator declares are passed on, as by the ONNX parser.
  Instance(const Creator& creator, Blueprint blueprint);

  const Tensors& most() const { return most_; }
  const Tensors& least() const { return least_; }
  size_t workspace_bytes() const { return workspace_bytes_; }
  bool is_batched() const { return plugin_->is_batched(); }

  /// Never empty: 0 stands for a plugin that declares none.
  const std::vector<int32_t>& tactics() const { return tactics_; }

  /// The one that the user asked for, or else the first. An Error if the plugin does not offer it.
  int32_t tactic(std::optional<int32_t> wanted) const;

  /// Before Life::kAttached, there can be only one.
  Context attach();

 private:
  void configure(const std::vector<abi::Format>& formats);

  Life life_;
  std::shared_ptr<Plugin> plugin_;
  Tensors most_;
  Tensors least_;
  size_t workspace_bytes_ = 0;
  std::vector<int32_t> tactics_;
};

}  // namespace plugsmith::runtime
