#include "checks/whole_model/magnitudes.h"

#include "base/text.h"
#include "checks/whole_model/model_cases.h"
#include "model/renaming.h"

namespace plugsmith::checks {
namespace {

/// Adds an output with the magnitudes, so that no activation has to be kept. Gives its name.
std::string add_magnitudes(onnx::ModelProto& proto, const std::set<std::string>& tensors) {
  onnx::GraphProto& graph = *proto.mutable_graph();
  model::Names names = model::tensor_names_of(graph);
  model::Writer writer(names, "magnitude", model::opset_of(proto.opset_import(), ""));
  model::Values all;
  for (const std::string& name : tensors) {
    const model::Value values = unary("Abs", writer.tensor(name, onnx::TensorProto::FLOAT));
    const model::Value finite = where(less(values, values.like(INFINITY)), values, values.like(0));
    const model::Value flat = reshape(finite, {-1});
    all.push_back(reduce("ReduceMax", model::concat({flat, unsqueeze(values.like(0), {0})}, 0), {0}, true));
  }
  const std::string output = model::concat(all, 0).name;
  graph.mutable_node()->MergeFrom(writer.take_nodes());
  graph.add_output()->set_name(output);
  return output;
}

}  // namespace

std::map<std::string, double> magnitudes_in_process(const Subject& subject, const runtime::Plugins& plugins,
                                                    const std::set<std::string>& tensors) {
  if (tensors.empty()) {
    return {};
  }
  WholeModel whole{subject, Baseline{subject.model, "the model"}, {}};
  const std::string output = add_magnitudes(whole.baseline->model.proto, tensors);
  BaselineRunner runner(*whole.baseline, subject, plugins, {output});
  const ModelCases found = find_model_cases(whole, runner, plugins, 2);
  if (found.cases.empty()) {
    throw Error("{}", found.obstacle);
  }
  std::map<std::string, double> largest;
  for (const ModelCase& test : found.cases) {
    int64_t index = 0;
    for (const std::string& name : tensors) {
      largest[name] = std::max(largest[name], test.expected.at(output).get(index++));
    }
  }
  return largest;
}

std::map<std::string, double> measure_magnitudes(const Subject& subject, const std::set<std::string>& tensors) {
  std::map<std::string, double> magnitudes;
  if (tensors.empty()) {
    return magnitudes;
  }
  if (!subject.inputs) {
    note("warning: the activations' ranges are measured on generated inputs; pass real ones with --input");
  }
  try {
    const Json largest = isolate([&] {
      Json in_order;  // JSON would change names that are not UTF-8.
      for (const auto& entry : magnitudes_in_process(subject, runtime::Plugins(subject.setup), tensors)) {
        in_order.push_back(entry.second);
      }
      return in_order;
    });
    for (const std::string& name : tensors) {
      magnitudes.emplace(name, largest.at(magnitudes.size()).get<double>());
    }
  } catch (const Error& error) {
    note(fmt::format("warning: the activations' ranges could not be measured: {}", error.what()));
  }
  subject.python->stop();
  return magnitudes;
}

}  // namespace plugsmith::checks
