#include "model/declarations.h"

#include <unordered_set>

#include "model/graph.h"

namespace plugsmith::model {
namespace {

using Dimension = onnx::TensorShapeProto::Dimension;

bool is_typed(const onnx::TypeProto& type) {
  return Type(&type).is_container() || Type(&type).element() != onnx::TensorProto::UNDEFINED || Type(&type).rank();
}

/// Those of a graph's inputs and initializers.
std::unordered_map<std::string, onnx::TypeProto> given_types(const onnx::GraphProto& graph) {
  std::unordered_map<std::string, onnx::TypeProto> types;
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    types[initializer.name()] = tensor_type(element_of(initializer), extents_of(initializer));
  }
  for (const onnx::ValueInfoProto& input : graph.input()) {
    types.try_emplace(input.name(), input.type());
  }
  return types;
}

class DeclarationCorrector {
 public:
  DeclarationCorrector(const onnx::GraphProto& graph, const std::vector<Site>& sites) : sites_(sites) {
    for (const onnx::ValueInfoProto& input : graph.input()) {
      const Type type(&input.type());
      has_dynamic_input_ = has_dynamic_input_ || !type.rank() || type.has_dynamic_extent();
      for (const Dimension& dim : type.shape().dim()) {
        input_symbols_.insert(dim.dim_param());
      }
    }
    input_symbols_.erase("");
    for_each_node(graph.node(),
                  [&](const onnx::NodeProto& node) { read_.insert(node.input().begin(), node.input().end()); });
  }

  void correct(onnx::GraphProto& graph) {
    if (graph.node().empty()) {
      return;
    }
    const Scope& scope = *sites_.at(next_site_).scope;
    for (onnx::ValueInfoProto& value : *graph.mutable_value_info()) {
      correct_inner(*value.mutable_type(), scope.find(value.name()).type);
    }
    for (onnx::ValueInfoProto& output : *graph.mutable_output()) {
      if (scope.outer != nullptr) {
        correct_inner(*output.mutable_type(), scope.find(output.name()).type);
      } else {
        correct_output(output, scope.find(output.name()).type);
      }
    }
    for (int index = 0; scope.outer != nullptr && index < graph.input_size(); ++index) {
      correct_inner(*graph.mutable_input(index)->mutable_type(), scope.find(graph.input(index).name()).type);
    }
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      ++next_site_;
      for (onnx::GraphProto* body : subgraphs_of(node)) {
        correct(*body);
      }
    }
  }

 private:
  /// Gives what was found, with as many axes as `declared` then has.
  static onnx::TensorShapeProto correct_rank(onnx::TypeProto& declared, const Type& found) {
    const onnx::TypeProto implied = without_invented_symbols(found.proto());
    onnx::TensorShapeProto shape = implied.tensor_type().shape();
    if (!found.rank()) {
      for (int axis = 0; axis < *Type(&declared).rank(); ++axis) {
        shape.add_dim();
      }
    } else if (found.rank() != Type(&declared).rank()) {
      *declared.mutable_tensor_type()->mutable_shape() = shape;
    }
    return shape;
  }

  static void correct_inner(onnx::TypeProto& declared, const Type& found) {
    if (Type(&declared).is_container()) {
      forget_extents(declared);
    }
    if (Type(&declared).element() != onnx::TensorProto::UNDEFINED && found.element() != onnx::TensorProto::UNDEFINED) {
      declared.mutable_tensor_type()->set_elem_type(found.element());
    }
    if (!Type(&declared).rank()) {
      return;
    }
    const onnx::TensorShapeProto implied = correct_rank(declared, found);
    for (int axis = 0; axis < implied.dim_size(); ++axis) {
      Dimension& dim = *declared.mutable_tensor_type()->mutable_shape()->mutable_dim(axis);
      if (dim.value_case() != Dimension::VALUE_NOT_SET && !are_equal(dim, implied.dim(axis))) {
        dim = implied.dim(axis);
      }
    }
  }

  /// The model's outputs are its interface. They keep their own names for extents, and also those extents that were
  /// neither confirmed nor contradicted, unless nodes could rely on them or they look like an example's.
  void correct_output(onnx::ValueInfoProto& output, const Type& found) const {
    const Type declared(&output.type());
    if (!declared.rank()) {
      if (!declared.is_container() && found.rank()) {
        *output.mutable_type() = without_invented_symbols(found.proto());
      }
      return;
    }
    const bool is_plausible = !read_.contains(output.name()) && (!has_dynamic_input_ || declared.has_dynamic_extent());
    const onnx::TensorShapeProto implied = correct_rank(*output.mutable_type(), found);
    for (int axis = 0; axis < implied.dim_size(); ++axis) {
      Dimension& dim = *output.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(axis);
      const bool claims = dim.has_dim_value() || input_symbols_.contains(dim.dim_param());
      const bool is_found = implied.dim(axis).value_case() != Dimension::VALUE_NOT_SET;
      if (claims && (is_found || !is_plausible) && !are_equal(dim, implied.dim(axis))) {
        dim = implied.dim(axis);
      }
    }
  }

  const std::vector<Site>& sites_;
  size_t next_site_ = 0;
  bool has_dynamic_input_ = false;
  std::unordered_set<std::string> input_symbols_;
  std::unordered_set<std::string> read_;
};

}  // namespace

void forget_extents(onnx::TypeProto& type) {
  if (type.sequence_type().has_elem_type()) {
    forget_extents(*type.mutable_sequence_type()->mutable_elem_type());
  } else if (type.optional_type().has_elem_type()) {
    forget_extents(*type.mutable_optional_type()->mutable_elem_type());
  } else if (Type(&type).rank()) {
    for (Dimension& dim : *type.mutable_tensor_type()->mutable_shape()->mutable_dim()) {
      dim.clear_value();
    }
  }
}

Declarations::Declarations(onnx::GraphProto& graph, IsCompleted is_completed) : is_completed_(std::move(is_completed)) {
  record(graph);
  clear(graph);
}

void Declarations::record(onnx::GraphProto& graph) {
  std::unordered_map<std::string_view, const onnx::TypeProto*> types;
  for (const auto* values : {&graph.output(), &graph.value_info()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      if (is_typed(value.type()) && !(types.contains(value.name()) && Type(types[value.name()]).rank())) {
        types[value.name()] = &value.type();
      }
    }
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (int index = 0; index < node.output_size(); ++index) {
      if (const auto found = types.find(node.output(index)); found != types.end()) {
        outputs_[&node].resize(node.output_size());
        outputs_[&node][index] = *found->second;
      }
    }
    for (onnx::GraphProto* body : subgraphs_of(node)) {
      for (int index = kFirstCarried; is_standard(node, "Loop") && index < body->input_size(); ++index) {
        forget_extents(*body->mutable_input(index)->mutable_type());
      }
      record(*body);
    }
  }
}

void Declarations::clear(onnx::GraphProto& graph) const {
  std::unordered_map<std::string_view, bool> are_completed;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    const bool is_completed = is_completed_(node);
    for (const std::string& output : node.output()) {
      are_completed[output] = is_completed;
    }
    for (onnx::GraphProto* body : subgraphs_of(node)) {
      for (int index = 0; !is_standard(node, "Loop") && index < body->input_size(); ++index) {
        forget_extents(*body->mutable_input(index)->mutable_type());
      }
      clear(*body);
    }
  }
  google::protobuf::RepeatedPtrField<onnx::ValueInfoProto> kept;
  for (onnx::ValueInfoProto& value : *graph.mutable_value_info()) {
    if (const auto found = are_completed.find(value.name()); found != are_completed.end() && !found->second) {
      forget_extents(*value.mutable_type());
      *kept.Add() = std::move(value);
    }
  }
  graph.mutable_value_info()->Swap(&kept);

  const auto given = given_types(graph);
  for (onnx::ValueInfoProto& output : *graph.mutable_output()) {
    if (const auto source = given.find(output.name()); source != given.end() && is_typed(source->second)) {
      *output.mutable_type() = source->second;
    } else if (are_completed[output.name()]) {
      output.clear_type();
    } else if (output.has_type()) {
      forget_extents(*output.mutable_type());
    }
  }
}

void Declarations::complete(const onnx::NodeProto& node, size_t output, bool is_only_source,
                            onnx::TypeProto& type) const {
  const auto found = outputs_.find(&node);
  if (found == outputs_.end() || !is_typed(found->second.at(output))) {
    return;
  }
  onnx::TypeProto declared = found->second[output];
  if (!is_only_source) {
    forget_extents(declared);
  }
  if (!is_typed(type)) {
    type = declared;
  } else if (type.has_tensor_type()) {
    if (Type(&type).element() == onnx::TensorProto::UNDEFINED) {
      type.mutable_tensor_type()->set_elem_type(Type(&declared).element());
    }
    if (Type(&declared).rank() && (!Type(&type).rank() || is_only_source)) {
      *type.mutable_tensor_type()->mutable_shape() = Type(&declared).shape();
    }
  }
}

void correct_declarations(Graph& graph) {
  onnx::GraphProto& proto = *graph.model().proto.mutable_graph();
  DeclarationCorrector(proto, graph.sites()).correct(proto);
}

}  // namespace plugsmith::model
