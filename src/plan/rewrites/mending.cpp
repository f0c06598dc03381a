// Mends nodes whose inputs must have one type, and do not.
#include <onnx/defs/schema.h>

#include "model/definitions.h"
#include "plan/invalid.h"
#include "plan/rewrites/round.h"

namespace plugsmith::plan {
namespace {

/// The type that holds the values of both, or as in PyTorch the real one of the two. UNDEFINED if there is none.
model::Element promoted(model::Element a, model::Element b) {
  if (model::size_of(a) == 0 || model::size_of(b) == 0) {
    return Proto::UNDEFINED;
  }
  if (model::is_float(a) != model::is_float(b)) {
    return model::is_float(a) ? a : b;
  }
  if (a != b && model::size_of(a) == model::size_of(b)) {
    return model::is_float(a) ? Proto::FLOAT : Proto::INT64;
  }
  return model::size_of(a) >= model::size_of(b) ? a : b;
}

/// The element types that the model itself declares, which inference has replaced in the sites.
std::map<std::string, model::Element> declared_elements(const model::Graph& graph) {
  std::map<std::string, model::Element> elements;
  const auto add = [&](const onnx::GraphProto& scope) {
    for (const auto* values : {&scope.value_info(), &scope.output()}) {
      for (const onnx::ValueInfoProto& value : *values) {
        elements[value.name()] = model::Type(&value.type()).element();
      }
    }
  };
  add(graph.model().proto.graph());
  for (size_t index = 0; index < graph.size(); ++index) {
    for (const onnx::GraphProto* body : model::subgraphs_of(graph.node(index))) {
      add(*body);
    }
  }
  return elements;
}

/// The node computes in the widest type. Its result has the type that is declared for it, or else that of the data
/// rather than of a constant. Gives that type, or nothing if it cannot be mended.
std::optional<model::Element> mend(model::Graph& graph, size_t index, const std::vector<int>& inputs,
                                   const std::map<std::string, model::Element>& declared) {
  const model::Site& site = graph.sites()[index];
  std::optional<model::Element> widest;
  std::optional<model::Element> of_data;
  for (const int input : inputs) {
    const model::Element own = site.input(input).type.element();
    widest = promoted(widest.value_or(own), own);
    if (!site.input(input).is_constant) {
      of_data = promoted(of_data.value_or(own), own);
    }
  }
  if (widest == Proto::UNDEFINED || model::is_one_of(*site.node, "DequantizeLinear QuantizeLinear") ||
      site.node->op_type().starts_with("QLinear")) {
    return std::nullopt;
  }
  onnx::NodeProto& node = graph.edit(index);
  for (const int input : inputs) {
    if (site.input(input).type.element() != widest) {
      node.set_input(input, graph.add_cast(index, node.input(input), *widest));
    }
  }
  const onnx::OpSchema& schema = *model::find_schema(node, site.opset);
  const std::string& constraint = schema.inputs()[std::min<size_t>(inputs[0], schema.inputs().size() - 1)].GetTypeStr();
  model::Element result = site.output(0).type.element();
  for (int output = 0; output < node.output_size(); ++output) {
    const std::string name = node.output(output);
    model::Element wanted = of_data && model::is_float(*of_data) == model::is_float(*widest) ? *of_data : *widest;
    if (const auto found = declared.find(name); found != declared.end() && found->second != Proto::UNDEFINED) {
      wanted = found->second;
    }
    const auto& formal = schema.outputs()[std::min<size_t>(output, schema.outputs().size() - 1)];
    if (name.empty() || formal.GetTypeStr() != constraint) {
      continue;
    }
    result = output == 0 ? wanted : result;
    if (wanted != widest) {
      graph.add(index, model::make_cast(graph.divert_output(index, output, "_wide"), name, wanted));
    }
  }
  return result;
}

/// A mended node may give another type than inference assumed, so its readers wait for the next round.
std::vector<Diagnosis> mend_all(model::Graph& graph, const op::Operators& operators) {
  std::vector<Diagnosis> mended;
  for (size_t before = SIZE_MAX; before != mended.size();) {
    before = mended.size();
    const std::map<std::string, model::Element> declared = declared_elements(graph);
    std::set<std::string> doubtful;
    for (size_t index = 0; index < graph.sites().size(); ++index) {
      const model::Site& site = graph.sites()[index];
      const std::vector<int> inputs = mixed_inputs(site);
      bool is_doubtful =
          std::ranges::any_of(site.node->input(), [&](const auto& name) { return doubtful.contains(name); });
      const bool is_mixed = !is_doubtful && !inputs.empty() && operators.match(*site.node) == nullptr;
      if (const auto result = is_mixed ? mend(graph, index, inputs, declared) : std::nullopt) {
        Diagnosis& diagnosis = mended.emplace_back(diagnosis_of(site));
        diagnosis.problem = {target::Verdict::kRefused, kInvalid + describe_mixture(site, inputs), target::kNever};
        diagnosis.remedy = Remedy::kRewrite;
        diagnosis.caveat = "to compute in the wider type, between casts";
        is_doubtful = result != site.output(0).type.element();
      }
      if (is_doubtful) {
        doubtful.insert(site.node->output().begin(), site.node->output().end());
        doubtful.erase("");
      }
    }
    if (before != mended.size()) {
      graph.commit();
    }
  }
  return mended;
}

}  // namespace

Pass mending_pass() {
  return {[](Planning& planning) {
            if (!planning.options.only_selected) {
              std::ranges::move(mend_all(planning.graph, planning.operators), std::back_inserter(planning.diagnoses));
            }
          },
          [](model::Model& model, const op::Operators& operators) {
            model::Graph graph(model, operators);
            mend_all(graph, operators);
          }};
}

}  // namespace plugsmith::plan
