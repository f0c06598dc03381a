// The plugin libraries of a run, and the device that they run on.
#pragma once

#include "base/json.h"
#include "operator/plugin_node.h"
#include "runtime/driver/instance.h"
#include "runtime/driver/library.h"
#include "runtime/value.h"

namespace plugsmith::runtime {

/// What to load, and how to use memory. A plain value, which an isolated child turns into Plugins.
struct Setup {
  std::vector<fs::path> libraries;
  bool on_gpu = false;
  Memory memory = Memory::kGuarded;
  WeightBudget weight_budget = {};
};

/// Asks a child what the library offers: [{"name", "version", "namespace", "interface", "fields": [{"name", "type"}]}].
Json describe_creators(const fs::path& library);
std::vector<op::PluginKey> list_plugins(const std::vector<fs::path>& libraries);

class Plugins {
 public:
  explicit Plugins(const Setup& setup);
  Plugins(const Plugins&) = delete;
  Plugins& operator=(const Plugins&) = delete;
  ~Plugins();

  Device& device() const { return *device_; }
  WeightBudget weight_budget() const { return weight_budget_; }

  /// Whether the node is for one of these plugins, or is one of plugsmith's and so should be.
  bool claims(const onnx::NodeProto& node) const;

  /// Whatever TensorRT's own importers would do with the node. Null if there is none.
  const Creator* find(const onnx::NodeProto& node) const;

  /// A Fault if there is none, which lists what there is.
  const Creator& creator_for(const onnx::NodeProto& node) const;

  /// Each creator's name, version and namespace.
  std::string offer() const;

  const Library& library_of(const Creator& creator) const;

  /// False for CUDA code without a GPU.
  bool can_run(const Creator& creator) const {
    return device_->is_gpu() || !(creator.needs_gpu || library_of(creator).image().uses_cuda);
  }

  void reverse_threads(bool reverse) const;

 private:
  std::unique_ptr<Device> device_;
  WeightBudget weight_budget_;
  std::vector<Library> libraries_;
};

}  // namespace plugsmith::runtime
