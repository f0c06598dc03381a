#include "checks/whole_model/magnitudes.h"

#include "base/text.h"
#include "checks/whole_model/model_cases.h"
#include "model/renaming.h"

namespace plugsmith::checks {
namespace {

using Proto = onnx::TensorProto;

constexpr double kUnreached = -1;

/// Adds nodes that find the magnitudes, so that no activation has to be kept.
class Probe {
 public:
  Probe(onnx::ModelProto& model, const std::set<std::string>& tensors)
      : tensors_(tensors),
        names_(model::tensor_names_of(model.graph())),
        opset_(model::opset_of(model.opset_import(), "")) {}

  /// Gives the graph one more output, which has a magnitude for each of the tensors: kUnreached for those that it has
  /// not computed.
  std::string add_output(onnx::GraphProto& graph) {
    model::Writer writer(names_, "magnitude", opset_);
    const model::Value unreached = writer.constant(filled({1, std::ssize(tensors_)}, kUnreached));
    std::set<std::string> own;
    std::ranges::transform(graph.input(), std::inserter(own, own.end()), &onnx::ValueInfoProto::name);
    model::Values rows = {unreached};
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      own.insert(node.output().begin(), node.output().end());
      if (model::is_standard(node, "If Loop Scan") && defines_any(node)) {
        rows.push_back(reshape(writer.tensor(add_output(node), Proto::FLOAT), {-1, std::ssize(tensors_)}));
      }
    }
    model::Values each;
    for (const std::string& name : tensors_) {
      each.push_back(own.contains(name) ? magnitude_of(writer.tensor(name, Proto::FLOAT))
                                        : writer.constant(filled({1}, kUnreached)));
    }
    rows.push_back(unsqueeze(model::concat(each, 0), {0}));
    const std::string output = reduce("ReduceMax", model::concat(rows, 0), {0}, false).name;
    graph.mutable_node()->MergeFrom(writer.take_nodes());
    onnx::ValueInfoProto& declared = *graph.add_output();
    declared.set_name(output);
    *declared.mutable_type() = model::tensor_type(Proto::FLOAT, {std::ssize(tensors_)});
    return output;
  }

 private:
  static model::Array filled(const model::Extents& extents, double value) {
    model::Array array = model::Array::zeros(Proto::FLOAT, extents);
    for (int64_t index = 0; index < array.size(); ++index) {
      array.set(index, value);
    }
    return array;
  }

  static model::Value magnitude_of(const model::Value& tensor) {
    const model::Value values = unary("Abs", tensor);
    const model::Value finite = where(less(values, values.like(INFINITY)), values, values.like(0));
    return reduce("ReduceMax", model::concat({reshape(finite, {-1}), unsqueeze(values.like(0), {0})}, 0), {0}, true);
  }

  bool defines_any(const onnx::NodeProto& node) const {
    return std::ranges::any_of(model::subgraphs_of(node), [&](const onnx::GraphProto* body) {
      return model::any_node(body->node(), [&](const onnx::NodeProto& inner) {
        return std::ranges::any_of(inner.output(), [&](const std::string& name) { return tensors_.contains(name); });
      });
    });
  }

  /// That of a Loop or a Scan is a scan output, with a row for each iteration.
  std::string add_output(onnx::NodeProto& node) {
    for (onnx::GraphProto* body : model::subgraphs_of(node)) {
      add_output(*body);
    }
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.name().starts_with("scan_output_")) {
        attribute.add_ints(0);
      }
    }
    return *node.add_output() = names_.fresh("magnitudes");
  }

  const std::set<std::string>& tensors_;
  model::Names names_;
  int opset_;
};

}  // namespace

std::map<std::string, double> magnitudes_in_process(const Subject& subject, const runtime::Plugins& plugins,
                                                    const std::set<std::string>& tensors) {
  if (tensors.empty()) {
    return {};
  }
  WholeModel whole{subject, Baseline{subject.model, "the model"}, {}};
  onnx::ModelProto& probed = whole.baseline->model.proto;
  const std::string output = Probe(probed, tensors).add_output(*probed.mutable_graph());
  BaselineRunner runner(*whole.baseline, subject, plugins, {output});
  const ModelCases found = find_model_cases(whole, runner, plugins, 2);
  if (found.cases.empty()) {
    throw Error("{}", found.obstacle);
  }
  std::map<std::string, double> largest;
  for (const ModelCase& test : found.cases) {
    int64_t index = 0;
    for (const std::string& name : tensors) {
      double& own = largest.try_emplace(name, kUnreached).first->second;
      own = std::max(own, test.expected.at(output).get(index++));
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
