// `definition: FILE.onnx`: an operator's meaning as a graph, which takes each of its nodes' place.
#include <onnx/defs/attr_proto_util.h>
#include <onnx/version_converter/convert.h>

#include "base/text.h"
#include "compiler/ir/scalar.h"
#include "model/functions.h"
#include "model/graph.h"
#include "model/weights.h"
#include "spec/apply.h"
#include "spec/node.h"
#include "spec/values.h"

namespace plugsmith::spec {
namespace {

/// In the model's opset, with its weights read.
onnx::ModelProto load_definition(const Spec& spec, int opset) {
  model::Model definition = model::load(spec.definition);
  model::inline_all_functions(definition.proto);
  for (onnx::TensorProto& weights : *definition.proto.mutable_graph()->mutable_initializer()) {
    weights = model::tensor_of(model::read_tensor(weights, definition.path), weights.name());
  }
  for (onnx::NodeProto& node : *definition.proto.mutable_graph()->mutable_node()) {
    if (const auto values = model::is_standard(node, "Constant") ? model::values_of_constant(node) : std::nullopt) {
      node.clear_attribute();  // The converter knows only this form.
      *node.add_attribute() = onnx::MakeAttribute("value", *values);
    }
  }
  const int own = model::opset_of(definition.proto.opset_import(), "");
  try {
    return own == opset || own == 0 || opset == 0 ? definition.proto
                                                  : onnx::version_conversion::ConvertVersion(definition.proto, opset);
  } catch (const std::exception& error) {
    const std::string reason = trimmed(split(error.what(), ':').back());  // After its place in ONNX's source
    throw Error("{}: it has opset {}, and cannot be converted to the model's ({}); export it with opset {}",
                spec.definition.string(), own, escape(reason), opset);
  }
}

model::Array array_of(const onnx::AttributeProto& attribute, model::Element element) {
  const bool is_list =
      attribute.type() == onnx::AttributeProto::INTS || attribute.type() == onnx::AttributeProto::FLOATS;
  const bool is_real = attribute.has_f() || !attribute.floats().empty();
  model::Array array =
      model::Array::zeros(is_real ? onnx::TensorProto::FLOAT : onnx::TensorProto::INT64,
                          model::Extents(is_list ? 1 : 0, attribute.ints_size() + attribute.floats_size()));
  for (int index = 0; index < array.size(); ++index) {
    compiler::write_number(array, index,
                           is_real ? compiler::Number{0, is_list ? attribute.floats(index) : attribute.f()}
                                   : compiler::Number{is_list ? attribute.ints(index) : attribute.i()});
  }
  return array.converted(element);
}

class Expansion {
 public:
  Expansion(model::Graph& graph, size_t index, const model::Site& site, const SpecNode& node,
            const onnx::GraphProto& body)
      : graph_(graph), index_(index), site_(site), node_(node), spec_(node.spec()), body_(body) {}

  /// Selects the nodes that compute, by their labels.
  void expand(std::set<std::string>& selected) {
    auto& nodes = *graph_.edit_scope(index_).mutable_node();
    const int first = nodes.size();
    connect_inputs();
    for (const onnx::TensorProto& weights : body_.initializer()) {
      if (!names_.contains(weights.name())) {
        names_[weights.name()] = graph_.add(index_, "Constant", {}, {onnx::MakeAttribute("value", weights)});
      }
    }
    if (body_.output_size() != std::ssize(spec_.outputs)) {
      throw Error("{}: the spec ({}) has {}, but this graph has {}; make them agree", spec_.definition.string(),
                  spec_.place, count_of(spec_.outputs.size(), "output"), body_.output_size());
    }
    graph_.add_renamed(index_, body_.node(), names_);
    const std::vector<onnx::TypeProto> outputs = node_.infer(site_.input_types());
    for (int output = 0; output < site_.node->output_size(); ++output) {
      if (model::has_output(*site_.node, output)) {
        const model::Element declared = model::Type(&body_.output(output).type()).element();
        const std::string result =
            cast(names_[body_.output(output).name()], declared, model::Type(&outputs[output]).element());
        graph_.add(index_, model::make_node("Identity", {result}, {site_.node->output(output)}));
      }
    }
    graph_.remove(index_);
    const std::string label = model::label_of(*site_.node);
    for (int at = nodes.size() - 1; at >= first; --at) {
      if (!model::is_standard(nodes[at], "Constant")) {
        nodes[at].set_name(at == nodes.size() - 1 ? label : graph_.node_names.fresh(label + "/" + nodes[at].op_type()));
        selected.insert(nodes[at].name());
      }
    }
  }

 private:
  std::string cast(const std::string& tensor, model::Element from, model::Element to) {
    return from == to || to == onnx::TensorProto::UNDEFINED ? tensor : graph_.add_cast(index_, tensor, to);
  }

  /// A graph input is the attribute or the input of its name, or else the next input.
  void connect_inputs() {
    int next = 0;
    for (const onnx::ValueInfoProto& input : body_.input()) {
      const model::Element element = model::Type(&input.type()).element();
      const bool has_default = std::ranges::count(body_.initializer(), input.name(), &onnx::TensorProto::name) > 0;
      const Tensor* named = find_named(spec_.inputs, input.name());
      if (const Parameter* attribute = find_named(spec_.attributes, input.name());
          attribute != nullptr && named == nullptr) {
        if (model::size_of(element) == 0 || attribute->datatype.starts_with("char")) {
          throw Error("{}: its input {} must be a number, or a list of them", spec_.definition.string(),
                      quote(input.name()));
        }
        names_[input.name()] =
            graph_.add_constant(index_, array_of(attribute_of("", node_.value(*attribute)), element));
      } else if (named != nullptr || !has_default) {
        const int position = named != nullptr ? static_cast<int>(named - spec_.inputs.data()) : next;
        if (next = position + 1; position >= std::ssize(spec_.inputs)) {
          throw Error("{}: its input {} is no input or attribute of the spec ({}); give it the name of one",
                      spec_.definition.string(), quote(input.name()), spec_.place);
        }
        if (model::has_input(*site_.node, position)) {
          names_[input.name()] = cast(site_.node->input(position), site_.input(position).type.element(), element);
        } else if (!has_default) {
          names_[input.name()] = "";
        }
      }
    }
  }

  model::Graph& graph_;
  size_t index_;
  const model::Site& site_;
  const SpecNode& node_;
  const Spec& spec_;
  const onnx::GraphProto& body_;
  std::map<std::string, std::string> names_;
};

/// Null unless a spec with a definition answers to the node.
std::shared_ptr<const Spec> defining_spec(const Specs& specs, const onnx::NodeProto& node) {
  const auto found = std::ranges::find_if(specs, [&](const auto& spec) {
    return !spec->definition.empty() && spec->answers_to(node.domain(), node.op_type());
  });
  return found != specs.end() ? *found : nullptr;
}

}  // namespace

void expand_definitions(plan::Planning& planning, const Specs& specs) {
  model::Graph& graph = planning.graph;
  std::map<const Spec*, onnx::ModelProto> definitions;
  for (size_t index = 0; index < graph.size(); ++index) {
    const std::shared_ptr<const Spec> spec = defining_spec(specs, graph.node(index));
    if (spec == nullptr) {
      continue;
    }
    const model::Site& site = graph.sites()[index];
    onnx::ModelProto& definition = definitions[spec.get()];
    if (!definition.has_graph()) {
      definition = load_definition(*spec, site.opset);
    }
    for (const auto& opset : definition.opset_import()) {
      model::import_opset(*graph.model().proto.mutable_opset_import(), opset.domain(),
                          static_cast<int>(opset.version()));
    }
    Expansion(graph, index, site, SpecNode(spec, *site.node), definition.graph())
        .expand(planning.options.selection.labels);

    plan::Diagnosis& diagnosis = planning.diagnoses.emplace_back(plan::diagnosis_of(site));
    diagnosis.problem = target::judge(site, planning.options.target);
    diagnosis.is_selected = diagnosis.is_requested = true;
    diagnosis.remedy = plan::Remedy::kSpec;
  }
  if (!definitions.empty()) {
    graph.commit();
  }
}

void expand_definitions(model::Model& model, const Specs& specs, const op::Operators& operators) {
  if (std::ranges::all_of(specs, [](const auto& spec) { return spec->definition.empty(); })) {
    return;
  }
  const auto is_defined = [&](const onnx::NodeProto& node) { return defining_spec(specs, node) != nullptr; };
  model::inline_functions(model.proto, model::functions_with(model.proto, is_defined));
  model::Graph graph(model, operators);
  plan::Planning planning{graph, operators, {}};
  expand_definitions(planning, specs);
}

}  // namespace plugsmith::spec
