#include "checks/cases/samples.h"

#include "model/weights.h"
#include "runtime/inputs.h"

namespace plugsmith::checks {

bool NodeContext::is_too_large() const {
  constexpr double kMostGeneratedElements = 1 << 27;
  std::vector<model::Type> types = site.input_types();
  types.push_back(site.output(0).type);
  return reads_mapped_weight || std::ranges::any_of(types, [](const model::Type& type) {
           double elements = 1;
           for (const int64_t extent : type.extents()) {
             elements *= extent < 0 ? 1 : static_cast<double>(extent);
           }
           return elements > kMostGeneratedElements;
         });
}

std::optional<model::Array> NodeContext::weights(int input) const {
  std::optional<model::Array> values = site.constant(input);
  for (const onnx::TensorProto& initializer : model.proto.graph().initializer()) {
    if (!values && site.input(input).is_constant && initializer.name() == site.node->input(input)) {
      values = model::read_tensor(initializer, model.path);
    }
  }
  return values;
}

std::optional<Sample> NodeContext::declared_sample() const {
  onnx::GraphProto graph;
  for (const model::Type& type : site.input_types()) {
    if (!type.rank() || model::size_of(type.element()) == 0) {
      return std::nullopt;
    }
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(std::to_string(graph.input_size() - 1));
    *input.mutable_type() = type.proto();
  }
  Arrays invented = runtime::invent_inputs(graph, runtime::plausible_shapes(graph, 2), 0);
  Sample inputs;
  for (int input = 0; input < graph.input_size(); ++input) {
    inputs.push_back(weights(input).value_or(std::move(invented[std::to_string(input)])));
  }
  return inputs;
}

}  // namespace plugsmith::checks
