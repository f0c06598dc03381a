#include "runtime/plugins.h"

#include "base/isolate.h"
#include "base/text.h"
#include "model/node.h"
#include "runtime/driver/resources.h"
#include "target/verdict.h"

namespace plugsmith::runtime {
namespace {

op::PluginKey key_of(const Creator& creator) { return {creator.name, creator.version, creator.name_space}; }

std::string text_of(const op::PluginKey& key) {
  return fmt::format("{} version {} in namespace {}", quote(key.name), quote(key.version), quote(key.name_space));
}

}  // namespace

Json describe_creators(const fs::path& library) {
  return isolate([&] {
    const Library loaded(library);
    Json all = Json::array();
    for (const auto& creator : loaded.creators()) {
      Json fields = Json::array();
      for (const abi::Field& field : creator->fields) {
        fields.push_back({{"name", field.name}, {"type", name_of(field.type)}});
      }
      all.push_back({{"name", creator->name},
                     {"version", creator->version},
                     {"namespace", creator->name_space},
                     {"interface", creator->interface},
                     {"fields", fields}});
    }
    return all;
  });
}

std::vector<op::PluginKey> list_plugins(const std::vector<fs::path>& libraries) {
  std::vector<op::PluginKey> keys;
  for (const fs::path& path : libraries) {
    for (const Json& creator : describe_creators(path)) {
      keys.push_back({creator["name"], creator["version"], creator["namespace"]});
    }
  }
  return keys;
}

Plugins::Plugins(const Setup& setup)
    : device_(setup.on_gpu ? open_gpu(setup.memory) : nullptr), weight_budget_(setup.weight_budget) {
  if (setup.on_gpu && device_ == nullptr) {
    throw Error("expected a GPU, but the NVIDIA driver finds none; use --device cpu");
  }
  for (const fs::path& path : setup.libraries) {
    const Library& library = libraries_.emplace_back(path);
    if (library.is_ours() && library.is_emulated() && setup.on_gpu) {
      throw Error("{}: this run is on the GPU, but the library is for the emulator; pass its twin, or change --device",
                  path.string());
    }
  }
  if (!setup.on_gpu) {  // Our kernels assume no more than 16 bytes, and others' may assume what TensorRT usually gives.
    device_ = open_emulator(std::ranges::all_of(libraries_, &Library::is_ours) ? 16 : 256, setup.memory);
  }
  lend_memory_of(device_.get());
}

Plugins::~Plugins() { lend_memory_of(nullptr); }

const Creator* Plugins::find(const onnx::NodeProto& node) const {
  for (const op::PluginKey& key : op::plugin_keys(node)) {
    for (const Library& library : libraries_) {
      for (const auto& creator : library.creators()) {
        if (key_of(*creator) == key) {
          return creator.get();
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

const Creator& Plugins::creator_for(const onnx::NodeProto& node) const {
  if (const Creator* creator = find(node)) {
    return *creator;
  }
  throw Fault("not_found", "it needs {}, but the libraries offer {}{}", text_of(op::plugin_keys(node)[0]), offer(),
              node.domain() == model::kPluginDomain ? "; use the library that was built with this model" : "");
}

std::string Plugins::offer() const {
  std::vector<std::string> offered;
  for (const Library& library : libraries_) {
    for (const auto& creator : library.creators()) {
      offered.push_back(text_of(key_of(*creator)));
    }
  }
  return offered.empty() ? "nothing" : fmt::format("{}", fmt::join(offered, ", "));
}

const Library& Plugins::library_of(const Creator& creator) const {
  return *std::ranges::find_if(libraries_, [&](const Library& library) {
    return std::ranges::any_of(library.creators(), [&](const auto& own) { return own.get() == &creator; });
  });
}

void Plugins::reverse_threads(bool reverse) const {
  for (const Library& library : libraries_) {
    library.reverse_threads(reverse);
  }
}

}  // namespace plugsmith::runtime
