// The driver as a C library, for python/plugsmith/_driver.py: it runs a plugin on memory that the caller owns.
// Text goes both ways as JSON. Each function returns a JSON object, which has the key "error" if the call failed.
#include <sys/stat.h>

#include <mutex>

#include "base/error.h"
#include "base/json.h"
#include "runtime/driver/instance.h"
#include "runtime/driver/library.h"
#include "runtime/driver/resources.h"

namespace plugsmith::runtime {
namespace {

struct Opened {
  Opened(const Creator& creator, Blueprint blueprint)
      : instance(creator, std::move(blueprint)), context(instance.attach()) {}

  Instance instance;
  Context context;
};

template <class Body>
const char* answer(Body body) {
  static thread_local std::string text;
  try {
    text = dump(body());
  } catch (const std::exception& error) {
    text = dump({{"error", error.what()}, {"is_fault", dynamic_cast<const Fault*>(&error) != nullptr}});
  }
  return text.c_str();
}

/// A library registers its creators only once, so each file is kept. The loader knows a library by its path, so one
/// that was built again needs another spelling of that.
const Library& library_at(const fs::path& path) {
  static auto& files = *new std::map<std::pair<dev_t, ino_t>, Library>;  // Plugins may be closed after `exit` began.
  struct stat status {};
  stat(path.c_str(), &status);
  fs::path spelling = fs::absolute(path).parent_path();
  for (size_t count = 0; count <= files.size(); ++count) {
    spelling /= ".";
  }
  return files.try_emplace({status.st_dev, status.st_ino}, spelling / path.filename()).first->second;
}

const Creator& creator_of(const Library& library, const Json& request) {
  for (const auto& creator : library.creators()) {
    if (request.at("name") == creator->name && request.value("version", creator->version) == creator->version &&
        request.value("namespace", creator->name_space) == creator->name_space) {
      return *creator;
    }
  }
  throw Error("{} has no plugin called {}", library.path().lexically_normal().string(), request.at("name").dump());
}

/// Others' plugins may ask for memory, or for a cuBLAS handle.
void lend_gpu(int index) {
  static auto& gpus = *new std::map<int, std::unique_ptr<Gpu>>;
  if (!gpus.contains(index)) {
    gpus[index] = open_gpu(Memory::kBare, index);
  }
  lend_memory_of(gpus[index].get());
}

/// Each is an integer or a list of them, which are cut to 32 bits as by the parser, or else {"type", "count", "bytes"}.
tensorrt::FieldList fields_of(const Json& values) {
  tensorrt::FieldList fields;
  for (const auto& [name, value] : values.items()) {
    if (value.is_object()) {
      const auto bytes = value.at("bytes").get<std::vector<unsigned char>>();
      fields.add(name, value.at("type"), bytes.data(), value.at("count"), bytes.size());
    } else {
      fields.add(name, (value.is_array() ? value : Json::array({value})).get<std::vector<int32_t>>());
    }
  }
  return fields;
}

Json needs_of(const Instance& instance) {
  for (const auto* tensors : {&instance.most().inputs, &instance.most().outputs}) {
    for (const TensorSpec& tensor : *tensors) {
      if (tensor.format != abi::Format::kLinear) {
        throw Error(
            "the plugin wants a tensor as {}, but these are row-major; call it on NumPy arrays, which are converted",
            text_of(tensor.type, tensor.format));
      }
    }
  }
  Json outputs = Json::array();
  for (const TensorSpec& output : instance.most().outputs) {
    outputs.push_back({{"type", output.type},
                       {"extents", output.extents},
                       {"size_outputs", output.size_outputs},
                       {"aliased_input", output.aliased_input}});
  }
  return {{"outputs", outputs}, {"workspace_bytes", instance.workspace_bytes()}, {"tactics", instance.tactics()}};
}

Json open(const Json& request, Opened** result) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const Library& library = library_at(request.at("library").get<std::string>());
  const Creator& creator = creator_of(library, request);
  if (!creator.is_ours && library.image().uses_cuda) {
    lend_gpu(request.value("gpu", 0));
  }
  Blueprint blueprint{fields_of(request.at("fields")), {}, request.at("shape_inputs")};
  for (const Json& input : request.at("inputs")) {
    blueprint.inputs.push_back({input.at("type"), input.at("extents"), creator.is_ours ? 0 : ~0U});
  }
  auto opened = std::make_unique<Opened>(creator, std::move(blueprint));
  const Instance& instance = opened->instance;
  Json needs = needs_of(instance);
  opened->context.prepare(
      instance.tactic(request.contains("tactic") ? std::optional<int32_t>(request["tactic"]) : std::nullopt),
      instance.most());
  *result = opened.release();
  return needs;
}

}  // namespace

#define PLUGSMITH_API extern "C" __attribute__((visibility("default")))

/// Takes {"library", "name", "fields", "inputs": [{"type", "extents"}], "shape_inputs"}, and perhaps "version",
/// "namespace", "tactic" and "gpu". Gives {"outputs", "workspace_bytes", "tactics"}.
PLUGSMITH_API const char* plugsmith_open(const char* request, Opened** result) {
  return answer([&] { return open(Json::parse(request), result); });
}

PLUGSMITH_API const char* plugsmith_enqueue(Opened* opened, const void* const* inputs, void* const* outputs,
                                            void* workspace, Stream stream) {
  return answer([&] {
    opened->context.enqueue({inputs, outputs, workspace, stream});
    return Json::object();
  });
}

PLUGSMITH_API void plugsmith_close(Opened* opened) { delete opened; }

}  // namespace plugsmith::runtime
