// The plugin libraries of a run, and the device that they run on.
#pragma once

#include <vector>

#include "host/driver/device.h"
#include "host/driver/instance.h"
#include "host/driver/library.h"
#include "host/value.h"
#include "model/plugin_node.h"

namespace plugsmith::host {

/// What to load. A plain value, which an isolated child turns into Plugins.
struct Setup {
  std::vector<fs::path> libraries;
  bool on_gpu = false;
};

/// Asks a child what the libraries offer.
std::vector<model::PluginKey> list_plugins(const std::vector<fs::path>& libraries);

class Plugins {
 public:
  explicit Plugins(const Setup& setup);

  Device& device() const { return *device_; }

  /// Whether the node is for one of these plugins, or is one of plugsmith's and so should be.
  bool claims(const onnx::NodeProto& node) const;

  /// A Fault if there is none, which lists what there is.
  abi::Creator& creator_for(const onnx::NodeProto& node) const;

  void reverse_threads(bool reverse) const;

 private:
  abi::Creator* find(const onnx::NodeProto& node) const;

  std::unique_ptr<Device> device_;
  std::vector<Library> libraries_;
};

/// A plugin node, bound to its inputs and to fresh outputs.
class Invocation {
 public:
  Invocation(const Plugins& plugins, const onnx::NodeProto& node, const std::vector<Value>& inputs);

  const std::vector<int32_t>& tactics() const { return instance_.tactics(); }

  /// The bytes of its inputs and outputs.
  size_t traffic() const;

  /// Runs the plugin once, waits for it, and checks the guards around every buffer.
  std::vector<Value> run(int32_t tactic);

  /// Only queues the work. It must follow a `run`.
  void enqueue();

 private:
  std::vector<Value> collect() const;

  Device& device_;
  std::vector<Value> inputs_;  ///< Without the shape inputs
  Instance instance_;
  std::vector<std::shared_ptr<Buffer>> outputs_;
  std::unique_ptr<Buffer> workspace_;
};

}  // namespace plugsmith::host
