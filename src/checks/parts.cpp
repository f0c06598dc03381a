#include "checks/parts.h"

#include "model/weights.h"

namespace plugsmith::checks {
namespace {

using Proto = onnx::TensorProto;

/// Whether TensorRT would refuse the tensor as an output of the model, whatever computes it.
bool suits_no_output(const model::Scope::Tensor& tensor) {
  return tensor.is_constant || tensor.type.is_container() ||
         (tensor.producer != nullptr && model::is_standard(*tensor.producer, "QuantizeLinear"));
}

bool is_shape(const model::Scope::Tensor& tensor) {
  return tensor.is_static && (tensor.type.element() == Proto::INT64 || tensor.type.element() == Proto::INT32);
}

}  // namespace

Part::Part(const model::Graph& graph, const std::vector<size_t>& sites)
    : graph_(graph), scope_(graph.scopes().front()) {
  std::set<size_t> members(sites.begin(), sites.end());
  const auto is_outside = [&](size_t site) { return !members.contains(site); };
  for (const size_t site : sites) {
    for (const std::string& name : graph.node(site).output()) {
      const bool is_needed = scope_.is_output(name) || std::ranges::any_of(scope_.readers(name), is_outside);
      if (!name.empty() && is_needed && !suits_no_output(scope_.find(name))) {
        outputs_.insert(name);
      }
    }
  }
  for (std::vector<size_t> pending = sites; !pending.empty();) {
    const onnx::NodeProto& node = graph.node(pending.back());
    pending.pop_back();
    for (const std::string& name : model::reads_of(node)) {
      const std::optional<size_t> producer = scope_.producer(name);
      const model::Scope::Tensor& tensor = scope_.find(name);
      if (!producer || !is_outside(*producer)) {
        continue;
      }
      if (suits_no_output(tensor) || (tensor.is_static && !is_shape(tensor))) {
        members.insert(*producer);
        pending.push_back(*producer);
      } else {
        inputs_.insert(name);
      }
    }
  }
}

model::Model Part::model(const runtime::Arrays& values) const {
  std::map<std::string, onnx::TypeProto> given;
  for (const std::string& name : inputs_) {
    given[name] = model::tensor_type(values.at(name).element, values.at(name).extents);
  }
  model::Model part = model::cut_out(graph_.model(), outputs_, given);
  onnx::GraphProto& graph = *part.proto.mutable_graph();
  for (onnx::ValueInfoProto& output : *graph.mutable_output()) {
    const model::Element element = scope_.find(output.name()).type.element();
    output.mutable_type()->mutable_tensor_type()->set_elem_type(element != Proto::UNDEFINED ? element : Proto::FLOAT);
  }
  for (int index = graph.input_size() - 1; index >= 0; --index) {
    if (const std::string name = graph.input(index).name(); inputs_.contains(name) && is_shape(scope_.find(name))) {
      *graph.add_initializer() = model::tensor_of(values.at(name), name);
      graph.mutable_input()->DeleteSubrange(index, 1);
    }
  }
  model::drop_unread_sources(graph);
  return part;
}

}  // namespace plugsmith::checks
