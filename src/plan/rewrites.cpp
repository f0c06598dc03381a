#include "plan/rewrites.h"

#include "model/definitions.h"
#include "model/weights.h"
#include "plan/equivalents.h"
#include "plan/extract.h"
#include "plan/legacy.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;

class Rewriter {
 public:
  Rewriter(model::Editor& editor, const Dataflow& flow) : editor_(editor), flow_(flow) {}

  /// Gives what it did, or nothing.
  const char* rewrite(size_t index, const Need& need) {
    const onnx::NodeProto& node = *flow_.site(index).node;
    if (!need.problem || need.remedy != Remedy::kNone) {
      return nullptr;
    }
    if (const char* how = rewrite_legacy(editor_, flow_, index, need)) {
      return how;
    }
    if (const char* how = respell(editor_, flow_, index, need)) {
      return how;
    }
    if (model::is_standard(node, "Constant") && model::find_attribute(node, "sparse_value") != nullptr) {
      editor_.add(index, model::make_constant(node.output(0), model::values_of_constant(editor_.node(index)).value()));
      editor_.remove(index);
      return "to a dense constant";
    }
    if (model::is_standard(node, "NonMaxSuppression") && flow_.site(index).input(0).type.element() == Proto::BFLOAT16) {
      for (int input = 0; input < 2; ++input) {
        editor_.node(index).set_input(input, editor_.add_cast(index, node.input(input), Proto::FLOAT));
      }
      return "to take float32";
    }
    if (need.is_chosen) {
      return nullptr;
    }
    if (model::is_standard(node, "ScatterND") && model::string_attribute(node, "reduction", "") == "none") {
      editor_.node(index).clear_attribute();
      return "without its attribute, which says the default";
    }
    return fold(index)                                                  ? "to its constant result"
           : model::is_standard(node, "CenterCropPad") && expand(index) ? "to the nodes that ONNX defines it by"
                                                                        : nullptr;
  }

 private:
  bool fold(size_t index) {
    constexpr int64_t kMostElements = 1 << 20;
    const model::Site& site = flow_.site(index);
    const onnx::NodeProto& node = *site.node;
    const auto is_known = [&](const std::string& name) { return name.empty() || flow_.tensor(name).small_values(); };
    if (node.input_size() == 0 || model::is_random(node) || !model::subgraphs_of(node).empty() ||
        !std::ranges::all_of(node.input(), is_known)) {
      return false;
    }
    const compiler::Region region = extract_region(flow_, {index}, {false, false});
    std::vector<model::Array> inputs;
    std::ranges::transform(region.input(), std::back_inserter(inputs),
                           [&](const std::string& name) { return *flow_.tensor(name).small_values(); });
    try {
      const std::vector<model::Array> outputs = compiler::interpret(region, inputs, {.most_elements = kMostElements});
      for (int output = 0; output < region.output_size(); ++output) {
        editor_.add(index, model::make_constant(region.output(output), outputs[output]));
      }
    } catch (const Error&) {
      return false;  // The compiler says why, if it refuses the node too.
    }
    editor_.remove(index);
    return true;
  }

  bool expand(size_t index) {
    const model::Site& site = flow_.site(index);
    std::vector<onnx::TypeProto> types;
    std::ranges::transform(site.input_types(), std::back_inserter(types), &model::Type::proto);
    const auto body = model::definition_of(*site.node, site.opset, types);
    std::map<std::string, std::string> names;
    for (int input = 0; body && input < body->input_size(); ++input) {
      names[body->input(input)] = input < site.node->input_size() ? site.node->input(input) : "";
    }
    if (body) {
      names[body->output(0)] = site.node->output(0);
      editor_.add_renamed(index, body->node(), names);
      editor_.remove(index);
    }
    return body.has_value();
  }

  model::Editor& editor_;
  const Dataflow& flow_;
};

/// Adds the node, and the body's nodes that it needs, unless one of them could fail when the body is not run.
bool collect_hoistable(const Dataflow& flow, size_t index, std::set<size_t>& nodes) {
  const model::Site& site = flow.site(index);
  nodes.insert(index);
  return std::ranges::all_of(site.node->input(), [&](const std::string& name) {
    const auto producer = flow.producer(name);
    if (!producer) {
      return !site.scope->tensors.contains(name) || site.scope->outer->find(name).type.element() != Proto::UNDEFINED;
    }
    const model::Site& before = flow.site(*producer);
    const auto shaped =
        std::ranges::count_if(before.input_types(), [](const model::Type& type) { return type.rank() != 0; });
    static const std::set<std::string> harmless = {
        "Abs", "Cast", "Constant", "Equal", "Greater", "GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Not"};
    return harmless.contains(before.node->op_type()) && shaped <= 1 && collect_hoistable(flow, *producer, nodes);
  });
}

/// Moves a node with a data-dependent size into the graph around its own.
bool hoist(model::Editor& editor, const Dataflow& flow, size_t index) {
  const model::Site& site = flow.site(index);
  std::set<size_t> sites;
  if (!site.in_subgraph() || !model::is_data_dependent(*site.node) || !collect_hoistable(flow, index, sites)) {
    return false;
  }
  size_t owner = flow.sites[0];
  while (flow.site(owner).scope != site.scope->outer) {
    --owner;
  }
  model::Nodes nodes;
  std::ranges::for_each(sites, [&](size_t own) { *nodes.Add() = editor.node(own); });
  std::map<std::string, std::string> names;
  editor.add_renamed(owner, nodes, names);
  editor.graph(owner).mutable_node()->rbegin()->set_name(model::label_of(*site.node));
  for (const std::string& output : site.node->output()) {
    if (!output.empty()) {
      editor.add(index, model::make_node("Identity", {names[output]}, {output}));
      editor.may_drop(output);
    }
  }
  editor.remove(index);
  return true;
}

}  // namespace

bool rewrite(onnx::ModelProto& model, const model::Analysis& analysis, const Needs& needs, std::vector<Need>& met) {
  if (needs.empty()) {
    return false;
  }
  model::Editor editor(model);
  const size_t before = met.size();
  const auto meet = [&](size_t index, const char* how) {
    if (const auto found = needs.find(index); found != needs.end() && how != nullptr) {
      met.push_back(found->second);
      met.back().remedy = Remedy::kRewrite;
      met.back().caveat = how;
    }
  };
  const std::vector<size_t> sequences = rewrite_sequences(editor, analysis);
  std::ranges::for_each(sequences, [&](size_t index) { meet(index, "to use the tensors themselves"); });
  bool moved = !sequences.empty();
  for (std::vector<size_t>& sites : moved ? std::vector<std::vector<size_t>>() : analysis.sites_by_graph()) {
    const Dataflow flow(analysis, std::move(sites));
    for (const size_t index : flow.sites) {
      if (needs.contains(index) && hoist(editor, flow, index)) {
        moved = true;
      } else if (needs.contains(index)) {
        meet(index, Rewriter(editor, flow).rewrite(index, needs.at(index)));
      }
    }
  }
  if (moved || met.size() > before) {
    editor.finish();
  }
  return moved || met.size() > before;
}

}  // namespace plugsmith::plan
