// From a node and its inputs' values to a plugin that is ready to run, and the buffers that it runs on.
#pragma once

#include "runtime/plugins.h"

namespace plugsmith::runtime {

/// What the model says of an extent. A dynamic one is that of one of the model's inputs.
enum class Axis { kFixed, kDynamic, kUnknown };

/// By input. Without any, all count as unknown.
using Axes = std::vector<std::vector<Axis>>;

bool is_shape_input(const onnx::NodeProto& node, int index);

/// Our own plugins are shown no extent as a constant. Others are shown all that are not known to be dynamic.
Blueprint blueprint_of(const Creator& creator, const onnx::NodeProto& node, const std::vector<Value>& inputs,
                       const Axes& axes = {});

/// The plugin for a profile from `least` to `most`, or for `most` alone. A Fault if the node has another number of
/// outputs.
Instance instantiate(const Creator& creator, const onnx::NodeProto& node, const std::vector<Value>& most,
                     const Axes& axes, Life life, const std::vector<Value>* least = nullptr,
                     const std::vector<abi::Format>& formats = {});

/// All ones: NaN as any floating-point type.
constexpr unsigned char kPoison = 0xff;

class Bindings {
 public:
  Bindings(Device& device, const onnx::NodeProto& node, const std::vector<Value>& inputs, Tensors tensors,
           size_t workspace_bytes);

  const Tensors& tensors() const { return tensors_; }
  const std::vector<Value>& inputs() const { return inputs_; }

  void fill(unsigned char outputs, unsigned char workspace);

  /// Empty tensors then have null addresses.
  void drop_empty();
  Addresses on(Stream stream) const {
    return {input_addresses_.data(), output_addresses_.data(), workspace_->data(), stream};
  }

  /// Waits for the device, and checks the guards around every buffer.
  void finish() const;

  /// They share the buffers.
  std::vector<Value> outputs() const;

  /// What the outputs and the workspace hold.
  std::string contents() const;

  /// Makes sure that there is another copy of each input, to which `find_changed_input` can compare it.
  void remember_inputs() const;
  std::optional<size_t> find_changed_input() const;

 private:
  Device& device_;
  Tensors tensors_;
  size_t workspace_bytes_;
  std::vector<Value> inputs_;  ///< Without the shape inputs, and in the plugin's types and layouts
  std::vector<std::shared_ptr<Buffer>> outputs_;
  std::unique_ptr<Buffer> workspace_;
  std::vector<const void*> input_addresses_;
  std::vector<void*> output_addresses_;
};

/// A plugin node, as an engine would run it.
struct Invocation {
  Invocation(const Plugins& plugins, const onnx::NodeProto& node, const std::vector<Value>& inputs,
             const Axes& axes = {}, Life life = Life::kRestored, const std::vector<abi::Format>& formats = {});

  const std::vector<int32_t>& tactics() const { return instance.tactics(); }
  void prepare(int32_t tactic) { context.prepare(tactic, instance.most()); }

  /// Only queues the work. It must follow a `prepare` or a `run`.
  void enqueue() { context.enqueue(bindings.on(device.stream())); }

  /// Runs the plugin once on poisoned outputs, and waits for it.
  std::vector<Value> run(int32_t tactic);

  Device& device;
  Instance instance;
  Context context;
  Bindings bindings;
};

}  // namespace plugsmith::runtime
