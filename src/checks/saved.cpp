#include "checks/saved.h"

#include "base/text.h"
#include "checks/examine.h"

namespace plugsmith::checks {
namespace {

using model::Array;
using Proto = onnx::TensorProto;

constexpr int kCaseFormat = 1;

/// NumPy's format 1.0. It has no bfloat16.
std::string npy_of(const Array& given) {
  const Array array = given.element == Proto::BFLOAT16 ? given.converted(Proto::FLOAT) : given;
  std::string header =
      fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{})}}", model::name_of(array.element)[0],
                  model::size_of(array.element), fmt::join(array.extents, ", "), array.rank() == 1 ? "," : "");
  header.resize((header.size() + 10) / 64 * 64 + 53, ' ');
  header += '\n';
  return std::string("\x93NUMPY\x01\0", 8) + static_cast<char>(header.size() & 0xff) +
         static_cast<char>(header.size() >> 8) + header + array.bytes;
}

Json save_array(const fs::path& folder, const std::string& name, const Array& array) {
  if (array.element == Proto::UNDEFINED) {
    return {};
  }
  write_file(folder / (name + ".bin"), array.bytes);
  write_file(folder / (name + ".npy"), npy_of(array));
  return {{"name", name}, {"element", array.element}, {"extents", array.extents}};
}

Array load_array(const fs::path& folder, const Json& entry) {
  if (entry.is_null()) {
    return {};
  }
  const fs::path file = folder / (entry.at("name").get<std::string>() + ".bin");
  Array array{entry.at("element"), entry.at("extents"), read_file(file)};
  if (array.bytes.size() != array.size() * model::size_of(array.element)) {
    throw Error("{}: expected the bytes of {}, but it has {}; save the case again", file.string(), array.describe(),
                array.bytes.size());
  }
  return array;
}

onnx::ModelProto node_alone(const Case& test, const onnx::ModelProto& whole) {
  onnx::ModelProto model;
  model.set_ir_version(whole.ir_version());
  *model.mutable_opset_import() = whole.opset_import();
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("case");
  onnx::NodeProto& node = *graph.add_node() = test.node;
  node.clear_input();
  for (const Value& input : test.inputs) {
    node.add_input(fmt::format("input_{}", node.input_size()));
    graph.add_input()->set_name(*node.input().rbegin());
    *graph.mutable_input()->rbegin()->mutable_type() = model::tensor_type(input.element(), input.extents());
  }
  for (const std::string& name : node.output()) {
    if (!name.empty()) {  // The plugin's own type wins over this one.
      graph.add_output()->set_name(name);
      graph.mutable_output()->rbegin()->mutable_type()->mutable_tensor_type()->set_elem_type(Proto::FLOAT);
    }
  }
  return model;
}

Json optional_json(const std::optional<double>& value) { return value ? Json(*value) : Json(); }
std::optional<double> optional_of(const Json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<double>());
}

}  // namespace

std::string file_name_of(const std::string& name) {
  std::string safe = name.substr(name.size() - std::min<size_t>(name.size(), 48));
  std::ranges::replace_if(
      safe, [](unsigned char character) { return character > 127 || std::isalnum(character) == 0; }, '_');
  return safe;
}

void save_case(const fs::path& folder, const Case& test, const Subject& subject, Judge& judge, const Terms& terms) {
  const auto& [tolerance, sources, may_run_unattached] = terms;
  Json record = {{"format", kCaseFormat},
                 {"on_gpu", subject.setup.on_gpu},
                 {"libraries", Json::array()},
                 {"sources", sources.empty() ? "" : fs::absolute(sources).string()},
                 {"rtol", optional_json(tolerance.rtol)},
                 {"atol", optional_json(tolerance.atol)},
                 {"is_chain", tolerance.is_chain},
                 {"rounds", tolerance.rounds},
                 {"least_atol", tolerance.least_atol},
                 {"may_run_unattached", may_run_unattached},
                 {"axes", test.axes},
                 {"inputs", Json::array()},
                 {"expected", Json::array()},
                 {"allowances", Json::array()}};
  for (const fs::path& library : subject.setup.libraries) {
    record["libraries"].push_back(fs::absolute(library).string());
  }
  std::vector<std::string> loads;
  for (const Value& input : test.inputs) {
    const std::string name = fmt::format("input_{}", loads.size());
    record["inputs"].push_back(save_array(folder, name, input.on_host()));
    loads.push_back(fmt::format("{0}:{0}.bin", name));
  }
  for (const Array& allowance : judge.allowances()) {
    record["allowances"].push_back(
        save_array(folder, fmt::format("allowance_{}", record["allowances"].size()), allowance));
  }
  const Outputs* expected = judge.expected();
  for (size_t index = 0; expected != nullptr && index < expected->size(); ++index) {
    record["expected"].push_back(save_array(folder, fmt::format("expected_{}", index), (*expected)[index]));
  }
  write_file(folder / "node.onnx", node_alone(test, subject.model.proto).SerializeAsString());
  if (const onnx::FunctionProto* original = test.semantics.saved_form()) {
    write_file(folder / "original.pb", original->SerializeAsString());
  }
  write_file(folder / "trtexec.txt",
             fmt::format("trtexec --onnx=node.onnx --staticPlugins={} --loadInputs={} --dumpOutput\n",
                         shell_word(record["libraries"][0].get<std::string>()), fmt::join(loads, ",")));
  write_file(folder / "case.json", dump(record, 1) + "\n");
}

Saved::Saved(const fs::path& folder) {
  if (!fs::exists(folder / "case.json")) {
    throw Error("{}: expected a case that `plugsmith check` saved, but it has no case.json", folder.string());
  }
  try {
    const Json record = Json::parse(read_file(folder / "case.json"));
    if (record.at("format") > kCaseFormat) {
      throw Error("{}: a later plugsmith saved this case; upgrade", folder.string());
    }
    std::ranges::copy(record.at("libraries").get<std::vector<std::string>>(), std::back_inserter(setup.libraries));
    setup.on_gpu = record.at("on_gpu");
    sources = record.at("sources");
    may_run_unattached = record.at("may_run_unattached");
    tolerance = {optional_of(record.at("rtol")), optional_of(record.at("atol")), record.at("is_chain"),
                 record.at("rounds")};
    tolerance.least_atol = record.value("least_atol", 0.0);
    for (const Json& entry : record.value("allowances", Json::array())) {
      allowances.push_back(load_array(folder, entry));
    }
    axes = record.at("axes").get<runtime::Axes>();
    for (const Json& entry : record.at("inputs")) {
      inputs.emplace_back(load_array(folder, entry));
    }
    for (const Json& entry : record.at("expected")) {
      expected.push_back(load_array(folder, entry));
    }
  } catch (const Json::exception& error) {
    throw Error("{}: case.json is damaged ({}); save the case again", folder.string(), error.what());
  }
  onnx::ModelProto model;
  const auto fits = [](const Value& input, const auto& own) { return input.extents().size() == own.size(); };
  if (!model.ParseFromString(read_file(folder / "node.onnx")) || model.graph().node_size() != 1 ||
      !std::ranges::equal(inputs, axes, fits) ||
      (fs::exists(folder / "original.pb") && !original.ParseFromString(read_file(folder / "original.pb")))) {
    throw Error("{}: one of its files is damaged; save the case again", folder.string());
  }
  node = model.graph().node(0);
}

Result replay(const Saved& saved, const op::Operators& operators, const Settings& settings) {
  Result result;
  result.device = saved.setup.on_gpu ? "gpu" : "cpu";
  Recorder recorder(result);
  Log log([&](const Json& message) { recorder.receive(message); });
  const runtime::Plugins plugins(saved.setup);
  const Oracle oracle{"the saved reference",
                      [&] { return saved.expected.empty() ? std::nullopt : std::optional(saved.expected); }};
  const std::unique_ptr<Semantics> semantics = saved_semantics(saved.original, operators);
  const Case test{saved.node, *semantics, saved.inputs, "the saved inputs", saved.axes, oracle};
  Python unused;
  Judge judge(test, saved.tolerance, unused);
  judge.allow(saved.allowances);
  log.device(plugins.device().name());
  log.begin(saved.node.op_type(), model::label_of(saved.node), test.source, test.describe());
  try {
    examine(plugins, test, settings, {true, saved.may_run_unattached}, judge, log);
  } catch (const Fault& fault) {
    log.failed(fault);
  }
  return result;
}

void replay_bare(const Saved& saved) {
  runtime::Setup setup = saved.setup;
  setup.memory = runtime::Memory::kBare;
  const runtime::Plugins plugins(setup);
  runtime::Invocation invocation(plugins, saved.node, saved.inputs, saved.axes);
  invocation.bindings.fill(0, 0);
  for (const int32_t tactic : invocation.tactics()) {
    invocation.prepare(tactic);
    invocation.enqueue();
    plugins.device().finish();
  }
}

}  // namespace plugsmith::checks
