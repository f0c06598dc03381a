#include "host/plugins.h"

#include "base/isolate.h"
#include "base/text.h"
#include "model/node.h"
#include "model/tuned.h"
#include "target/judge.h"

namespace plugsmith::host {
namespace {

model::PluginKey key_of(const abi::Creator& creator) {
  const auto text = [](const char* characters) { return std::string(characters != nullptr ? characters : ""); };
  return {text(creator.name()), text(creator.version()), text(creator.name_space())};
}

std::string text_of(const model::PluginKey& key) {
  return fmt::format("{} version {} in namespace {}", quote(key.name), quote(key.version), quote(key.name_space));
}

bool is_shape_input(const onnx::NodeProto& node, int index) {
  const auto indices = model::ints_attribute(node, "tensorrt_plugin_shape_input_indices");
  return std::any_of(indices.begin(), indices.end(),
                     [&](int64_t i) { return i == index || i == index - node.input_size(); });
}

std::vector<Value> data_inputs(const onnx::NodeProto& node, const std::vector<Value>& inputs) {
  std::vector<Value> data;
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (!is_shape_input(node, index)) {
      data.push_back(inputs[index]);
    }
  }
  return data;
}

Instance instantiate(abi::Creator& creator, const onnx::NodeProto& node, const std::vector<Value>& inputs) {
  std::vector<TensorSpec> specs;
  std::vector<std::vector<int64_t>> shapes;
  for (int index = 0; index < std::ssize(inputs); ++index) {
    const Value& input = inputs[index];
    if (is_shape_input(node, index)) {
      std::vector<int64_t>& values = shapes.emplace_back();
      for (int64_t at = 0; at < input.on_host().size(); ++at) {
        values.push_back(input.on_host().integer(at));
      }
    } else if (const auto type = model::boundary_type(input.element())) {
      specs.push_back({*type, input.extents()});
    } else {
      throw Fault("format", "input {} is {}, which no plugin can take", index, model::name_of(input.element()));
    }
  }
  Instance instance(creator, model::fields_of(node), specs, shapes);
  const auto named =
      std::count_if(node.output().begin(), node.output().end(), [](const auto& name) { return !name.empty(); });
  if (named != std::ssize(instance.outputs())) {
    throw Fault("shape", "the plugin has {}, but the node names {}; name them all, size tensors too",
                count_of(instance.outputs().size(), "output"), named);
  }
  return instance;
}

void check_guards(const Buffer& buffer, const std::string& what) {
  if (!buffer.guards_intact()) {
    throw Fault("overrun", "enqueue wrote outside {}", what);
  }
}

}  // namespace

std::vector<model::PluginKey> list_plugins(const std::vector<fs::path>& libraries) {
  std::vector<model::PluginKey> keys;
  for (const fs::path& path : libraries) {
    isolate(
        [&](const Send& send) {
          const Library library(path);
          for (const abi::Creator* creator : library.creators()) {
            const model::PluginKey key = key_of(*creator);
            send(Json::array({key.name, key.version, key.name_space}));
          }
        },
        [&](const Json& key) {
          keys.push_back({key[0], key[1], key[2]});
        });
  }
  return keys;
}

Plugins::Plugins(const Setup& setup) : device_(setup.on_gpu ? open_gpu() : open_emulator()) {
  if (device_ == nullptr) {
    throw Error("expected a GPU, but the NVIDIA driver finds none; use --device cpu");
  }
  for (const fs::path& path : setup.libraries) {
    const Library& library = libraries_.emplace_back(path);
    if (library.is_ours() && library.is_emulated() == setup.on_gpu) {
      throw Error("{}: this run is on the {}, but the library is for the {}; pass its twin, or change --device",
                  path.string(), setup.on_gpu ? "GPU" : "emulator", setup.on_gpu ? "emulator" : "GPU");
    }
  }
}

abi::Creator* Plugins::find(const onnx::NodeProto& node) const {
  for (const model::PluginKey& key : model::plugin_keys(node)) {
    for (const Library& library : libraries_) {
      for (abi::Creator* creator : library.creators()) {
        if (key_of(*creator) == key) {
          return creator;
        }
      }
    }
  }
  return nullptr;
}

bool Plugins::claims(const onnx::NodeProto& node) const {
  const bool may_be_plugin =
      !target::is_built_in(node.op_type()) || model::find_attribute(node, "plugin_namespace") != nullptr;
  return node.domain() == model::kPluginDomain || (may_be_plugin && find(node) != nullptr);
}

abi::Creator& Plugins::creator_for(const onnx::NodeProto& node) const {
  if (abi::Creator* creator = find(node)) {
    return *creator;
  }
  std::vector<std::string> offered;
  for (const Library& library : libraries_) {
    for (const abi::Creator* creator : library.creators()) {
      offered.push_back(text_of(key_of(*creator)));
    }
  }
  throw Fault("not_found", "it needs {}, but the libraries offer {}; use the library that was built with this model",
              text_of(model::plugin_keys(node)[0]),
              offered.empty() ? "nothing" : fmt::format("{}", fmt::join(offered, ", ")));
}

void Plugins::reverse_threads(bool reverse) const {
  for (const Library& library : libraries_) {
    library.reverse_threads(reverse);
  }
}

Invocation::Invocation(const Plugins& plugins, const onnx::NodeProto& node, const std::vector<Value>& inputs)
    : device_(plugins.device()),
      inputs_(data_inputs(node, inputs)),
      instance_(instantiate(plugins.creator_for(node), node, inputs)) {}

size_t Invocation::traffic() const {
  size_t bytes = 0;
  for (const Value& input : inputs_) {
    bytes += model::volume(input.extents()) * model::size_of(input.element());
  }
  for (const TensorSpec& output : instance_.outputs()) {
    bytes += output.bytes();
  }
  return bytes;
}

void Invocation::enqueue() {
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  std::transform(inputs_.begin(), inputs_.end(), std::back_inserter(inputs),
                 [&](const Value& input) { return input.on(device_).data(); });
  std::transform(outputs_.begin(), outputs_.end(), std::back_inserter(outputs),
                 [](const auto& output) { return output->data(); });
  instance_.enqueue(inputs.data(), outputs.data(), instance_.workspace_bytes() > 0 ? workspace_->data() : nullptr,
                    device_.stream());
}

std::vector<Value> Invocation::run(int32_t tactic) {
  outputs_.clear();
  for (const TensorSpec& output : instance_.outputs()) {
    outputs_.push_back(device_.allocate(output.bytes()));
  }
  workspace_ = device_.allocate(instance_.workspace_bytes());
  instance_.choose_tactic(tactic);
  enqueue();
  device_.finish();

  for (size_t index = 0; index < inputs_.size(); ++index) {
    check_guards(inputs_[index].on(device_), fmt::format("input {}", index));
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    check_guards(*outputs_[index], fmt::format("output {}, of {} bytes", index, instance_.outputs()[index].bytes()));
  }
  check_guards(*workspace_, fmt::format("the workspace, of {} bytes", instance_.workspace_bytes()));
  return collect();
}

std::vector<Value> Invocation::collect() const {
  const std::vector<TensorSpec>& specs = instance_.outputs();
  std::vector<Value> values;
  for (size_t index = 0; index < specs.size(); ++index) {
    model::Extents extents = specs[index].extents;
    for (const auto& [axis, output] : specs[index].size_outputs) {
      const int64_t actual =
          Value(model::element_of(specs.at(output).type), {}, outputs_.at(output)).on_host().integer(0);
      if (actual < 0 || actual > extents[axis]) {
        throw Fault("shape", "size tensor {} must be from 0 to its bound, {}, but enqueue left {}", output,
                    extents[axis], actual);
      }
      extents[axis] = actual;
    }
    values.emplace_back(model::element_of(specs[index].type), extents, outputs_[index]);
  }
  return values;
}

}  // namespace plugsmith::host
