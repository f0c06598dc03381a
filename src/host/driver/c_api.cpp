// The driver as a C library, for python/plugsmith/driver.py: it runs a plugin on memory that the caller owns.
// Text goes both ways as JSON. Each function returns a JSON object, which has the key "error" if the call failed.
#include "base/error.h"
#include "base/json.h"
#include "host/driver/instance.h"
#include "host/driver/library.h"

namespace {

using plugsmith::Json;

struct Opened {
  plugsmith::host::Library library;
  std::optional<plugsmith::host::Instance> instance = {};
  std::optional<plugsmith::host::Context> context = {};
};

template <class Body>
const char* answer(Body body) {
  static thread_local std::string text;
  try {
    text = plugsmith::dump(body());
  } catch (const std::exception& error) {
    text = plugsmith::dump({{"error", error.what()}});
  }
  return text.c_str();
}

plugsmith::tensorrt::FieldList fields_of(const Json& values) {
  plugsmith::tensorrt::FieldList fields;
  for (const auto& [name, value] : values.items()) {
    const Json list = value.is_array() ? value : Json::array({value});
    if (value.is_string()) {
      fields.add(name, value.get<std::string>());
    } else if (!list.empty() && list[0].is_number_float()) {
      fields.add(name, list.get<std::vector<float>>());
    } else {
      fields.add(name, list.get<std::vector<int32_t>>());
    }
  }
  return fields;
}

}  // namespace

#define PLUGSMITH_API extern "C" __attribute__((visibility("default")))

/// Takes {"library", "name", "fields", "inputs": [{"type", "extents"}]}. Gives {"outputs", "workspace_bytes"}.
PLUGSMITH_API const char* plugsmith_open(const char* request_text, Opened** result) {
  return answer([&] {
    const Json request = Json::parse(request_text);
    auto opened = std::make_unique<Opened>(Opened{plugsmith::host::Library(request.at("library").get<std::string>())});
    const plugsmith::host::Library& library = opened->library;
    const auto creator = std::find_if(library.creators().begin(), library.creators().end(),
                                      [&](const auto& candidate) { return request.at("name") == candidate->name; });
    if (creator == library.creators().end()) {
      throw plugsmith::Error("{} has no plugin called {}", library.path().string(), request.at("name").dump());
    }
    std::vector<plugsmith::host::TensorSpec> inputs;
    for (const Json& input : request.at("inputs")) {
      inputs.push_back({input.at("type"), input.at("extents")});
    }
    auto& instance =
        opened->instance.emplace(**creator, plugsmith::host::Blueprint{fields_of(request.at("fields")), inputs});
    opened->context.emplace(instance.attach()).prepare(instance.tactics().front(), instance.most());
    Json needs = {{"workspace_bytes", instance.workspace_bytes()}};
    for (const auto& output : instance.most().outputs) {
      needs["outputs"].push_back({{"type", output.type}, {"extents", output.extents}});
    }
    *result = opened.release();
    return needs;
  });
}

PLUGSMITH_API const char* plugsmith_enqueue(Opened* opened, const void* const* inputs, void* const* outputs,
                                            void* workspace, plugsmith::Stream stream) {
  return answer([&] {
    opened->context->enqueue({inputs, outputs, workspace, stream});
    return Json::object();
  });
}

PLUGSMITH_API void plugsmith_close(Opened* opened) { delete opened; }
