#include "runtime/clients/python.h"

#include <sys/socket.h>
#include <unistd.h>

#include <deque>

#include "base/embedded.h"
#include "base/error.h"
#include "base/process.h"
#include "model/make.h"
#include "model/weights.h"
#include "operator/tuned_support.h"

namespace plugsmith::runtime {
namespace {

constexpr int kWorkerDescriptor = 3;

/// Paths are bytes, which JSON cannot hold, so they travel as numbers.
Json path_of(const fs::path& path) { return std::vector<unsigned char>(path.native().begin(), path.native().end()); }

/// Python can only name a tensor in UTF-8, so any other input or output is reached through an Identity. Gives the name
/// to use.
std::string reachable(onnx::ModelProto& model, const std::string& name, bool is_input) {
  if (as_text(name) == name) {
    return name;
  }
  std::string alias = fmt::format("{} {}", is_input ? "input" : "output", hash_of(name));
  model::import_opset(*model.mutable_opset_import(), "", 20);
  model::Nodes& nodes = *model.mutable_graph()->mutable_node();
  *nodes.Add() = model::make_node("Identity", {is_input ? alias : name}, {is_input ? name : alias});
  std::rotate(nodes.pointer_begin(), is_input ? nodes.pointer_end() - 1 : nodes.pointer_end(), nodes.pointer_end());
  return alias;
}

/// A reference's attribute travels as an array, because importing onnx to read a node would take a second.
model::Array array_of(const onnx::AttributeProto& attribute) {
  const std::vector<double> reals(attribute.floats().begin(), attribute.floats().end());
  const model::Extents integers(attribute.ints().begin(), attribute.ints().end());
  switch (attribute.type()) {
    case onnx::AttributeProto::INT: return model::integer_array({}, {attribute.i()});
    case onnx::AttributeProto::INTS: return model::integer_array({std::ssize(integers)}, integers);
    case onnx::AttributeProto::FLOAT: return op::array_of({}, {attribute.f()}).converted(onnx::TensorProto::FLOAT);
    case onnx::AttributeProto::FLOATS:
      return op::array_of({std::ssize(reals)}, reals).converted(onnx::TensorProto::FLOAT);
    default: return {onnx::TensorProto::UINT8, {std::ssize(attribute.s())}, attribute.s()};
  }
}

}  // namespace

fs::path find_python() {
  const auto python = find_program(environment("PLUGSMITH_PYTHON", "python3"));
  if (!python) {
    throw Error("this step needs Python with onnx and onnxruntime, but there is none; set $PLUGSMITH_PYTHON to one");
  }
  return *python;
}

std::string as_text(const std::string& name) { return Json::parse(dump(name)); }

std::vector<const model::Array*> addresses_of(const std::vector<model::Array>& arrays) {
  std::vector<const model::Array*> addresses;
  std::ranges::transform(arrays, std::back_inserter(addresses), [](const model::Array& array) { return &array; });
  return addresses;
}

Python::~Python() { stop(); }

void Python::start() {
  const fs::path python = find_python();
  auto [ours, theirs] = Channel::pair();
  // With -c, Python would import from the current folder, where an "onnx" may be anything.
  const std::string program = "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv[1])";
  child_ = spawn({python, "-c", program, std::string(embedded_files().at("python/plugsmith/worker.py"))},
                 {{theirs.descriptor(), kWorkerDescriptor}, {STDERR_FILENO, STDOUT_FILENO}});
  channel_.emplace(std::move(ours));
}

std::optional<std::string> Python::stop() {
  if (!channel_) {
    return std::nullopt;
  }
  shutdown(channel_->descriptor(), SHUT_RDWR);  // A parent process may have the channel open too.
  channel_.reset();
  return wait_for(child_);
}

void Python::send(Json header, const std::vector<const model::Array*>& arrays, std::string_view attachment) {
  if (!channel_) {
    start();
  }
  header["arrays"] = Json::array();
  for (const model::Array* array : arrays) {
    header["arrays"].push_back({{"element", array->element}, {"extents", array->extents}});
  }
  channel_->send(dump(header));
  channel_->send(attachment);
  for (const model::Array* array : arrays) {
    channel_->send(array->bytes);
  }
}

void Python::warm_up() { send({{"do", "warm_up"}}, {}, {}); }

void Python::limit_memory(size_t bytes) { ask({{"do", "limit_memory"}, {"bytes", bytes}}); }

Python::Reply Python::ask(Json header, const std::vector<const model::Array*>& arrays, std::string_view attachment) {
  send(std::move(header), arrays, attachment);
  const auto receive = [&] {
    auto message = channel_->receive();
    if (!message) {
      const auto failure = stop();
      throw Error("the Python worker died{}", failure ? " (" + *failure + ")" : "");
    }
    return std::move(*message);
  };
  Reply reply{Json::parse(receive()), {}};
  if (reply.header.contains("error")) {
    throw Error("{}", reply.header["error"].get<std::string>());
  }
  for (const Json& array : reply.header["arrays"]) {
    reply.arrays.push_back({array["element"], array["extents"], receive()});
  }
  return reply;
}

std::vector<model::Array> Python::evaluate(onnx::ModelProto model, std::vector<std::string> names,
                                           const std::vector<const model::Array*>& inputs, Engine engine,
                                           const fs::path& folder) {
  model.set_ir_version(10);  // ONNX Runtime refuses later ones, whatever they hold.
  for (onnx::ValueInfoProto& output : *model.mutable_graph()->mutable_output()) {
    output.set_name(reachable(model, output.name(), false));
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    names[index] = reachable(model, names[index], true);
    if (inputs[index]->element != onnx::TensorProto::UNDEFINED) {
      onnx::ValueInfoProto* input = model.mutable_graph()->add_input();
      input->set_name(names[index]);
      *input->mutable_type() = model::tensor_type(inputs[index]->element, model::Extents(inputs[index]->rank(), -1));
    }
  }
  Json engines = Json::array();
  if (engine != Engine::kReferenceEvaluator) {
    engines.push_back("onnxruntime");
  }
  if (engine != Engine::kOnnxRuntime) {
    engines.push_back("reference");
  }
  const fs::path root = model::resolve_data_links(model, folder);
  return ask({{"do", "evaluate"},
              {"names", names},
              {"engines", engines},
              {"path", path_of(root)},
              {"seconds", seconds_},
              {"retries_runs", engine == Engine::kFirstThatWorks}},
             inputs, model.SerializeAsString())
      .arrays;
}

std::vector<model::Array> Python::call(const op::Script& script) {
  Json header = {{"do", "call"},
                 {"path", path_of(script.file)},
                 {"function", script.function},
                 {"inputs", script.call.input()},
                 {"outputs", script.call.output()},
                 {"attributes", Json::array()}};
  std::vector<const model::Array*> arrays = addresses_of(script.inputs);
  std::deque<model::Array> attributes;
  for (const onnx::AttributeProto& attribute : script.call.attribute()) {
    header["attributes"].push_back(attribute.name());
    arrays.push_back(&attributes.emplace_back(array_of(attribute)));
  }
  try {
    return ask(std::move(header), arrays).arrays;
  } catch (const Error& error) {
    throw ScriptError("{}", error.what());
  }
}

std::pair<Json, std::vector<std::string>> Python::compile_triton(const fs::path& file, Json request) {
  request["do"] = "compile_triton";
  request["path"] = path_of(file);
  Reply reply = ask(std::move(request), {}, embedded_files().at("python/plugsmith/_triton.py"));
  std::vector<std::string> cubins;
  std::ranges::transform(reply.arrays, std::back_inserter(cubins), &model::Array::bytes);
  return {std::move(reply.header), std::move(cubins)};
}

Arrays Python::load(const fs::path& file) {
  Reply reply = ask({{"do", "load"}, {"path", path_of(file)}});
  Arrays named;
  for (size_t index = 0; index < reply.arrays.size(); ++index) {
    named[reply.header["names"][index]] = std::move(reply.arrays[index]);
  }
  return named;
}

void Python::save(const fs::path& file, const Arrays& arrays) {
  Json names = Json::array();
  std::vector<const model::Array*> values;
  for (const auto& [name, array] : arrays) {
    names.push_back(name);
    values.push_back(&array);
  }
  ask({{"do", "save"}, {"path", path_of(file)}, {"names", names}}, values);
}

fs::path Python::locate(const std::string& package) {
  const auto bytes = ask({{"do", "locate"}, {"package", package}}).header["path"].get<std::vector<unsigned char>>();
  return std::string(bytes.begin(), bytes.end());
}

Json Python::versions() { return ask({{"do", "versions"}}).header["versions"]; }

}  // namespace plugsmith::runtime
