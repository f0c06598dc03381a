#include "plan/patterns.h"

#include "base/text.h"
#include "compiler/compile.h"
#include "model/definitions.h"
#include "model/weights.h"
#include "plan/pattern.h"

namespace plugsmith::plan {
namespace {

const std::array kPatterns = {&kDeformableAttention};

bool has_operators(const Form& form, const std::set<std::string>& op_types) {
  return form.operands.empty() ||
         (op_types.contains(form.name) &&
          std::ranges::all_of(form.operands, [&](const Form& operand) { return has_operators(operand, op_types); }));
}

/// Spares most models the search.
bool is_promising(const onnx::ModelProto& model, const Selection& selection) {
  std::set<std::string> op_types;
  model::for_each_node(model.graph().node(), [&](const onnx::NodeProto& node) { op_types.insert(node.op_type()); });
  return !selection.tpat_names &&
         std::ranges::any_of(kPatterns, [&](const Pattern* pattern) { return has_operators(pattern->form, op_types); });
}

/// Whether the form's nodes all go with the output's producer. If another reader kept one, it would run twice.
bool frees_all(const Dataflow& flow, const Occurrence& occurrence, size_t last, const model::Nodes& added) {
  std::set<std::string> kept;
  std::ranges::for_each(added, [&](const auto& node) { kept.insert(node.input().begin(), node.input().end()); });
  std::set<size_t> gone;
  const auto is_unread = [&](const std::string& name) {
    return !kept.contains(name) && !flow.is_output(name) &&
           std::ranges::all_of(flow.readers(name), [&](size_t reader) { return gone.contains(reader); });
  };
  const size_t first = std::ranges::min(occurrence.sites);
  for (std::set<size_t, std::greater<>> pending = {last}; !pending.empty() && *pending.begin() >= first;) {
    const size_t site = pending.extract(pending.begin()).value();
    if (site == last || std::ranges::all_of(flow.site(site).node->output(), is_unread)) {
      gone.insert(site);
      for (const std::string& input : flow.site(site).node->input()) {
        if (const auto producer = flow.producer(input)) {
          pending.insert(*producer);
        }
      }
    }
  }
  return std::ranges::all_of(occurrence.sites, [&](size_t site) { return gone.contains(site); });
}

/// Where the nodes between the reading's sources and its output came from, if they were inlined.
std::set<std::string> functions_of(const Dataflow& flow, const Reading& reading) {
  std::set<std::string> functions;
  std::set<std::string> seen;
  std::ranges::for_each(reading.sources, [&](const auto& source) { seen.insert(source.second.tensor); });
  for (std::vector<std::string> pending = {reading.output}; !pending.empty();) {
    const auto producer = seen.insert(pending.back()).second ? flow.producer(pending.back()) : std::nullopt;
    pending.pop_back();
    if (!producer) {
      continue;
    }
    const onnx::NodeProto& node = *flow.site(*producer).node;
    if (const std::string* function = model::find_metadata(node, model::kFunctionKey)) {
      functions.insert(*function);
    }
    if (!model::reads_only_shape(node)) {
      pending.insert(pending.end(), node.input().begin(), node.input().end());
    }
  }
  return functions;
}

/// An occurrence that has passed its trial.
struct Match {
  const Pattern* pattern;
  std::vector<size_t> sites;  ///< Of the form's operators, in order
  size_t last;                ///< The site of the node that gives way
  model::Nodes nodes;         ///< The last has its output.
  std::set<std::string> functions;

  onnx::NodeProto& plugin() { return *std::ranges::find(nodes, model::kPluginDomain, &onnx::NodeProto::domain); }
};

std::optional<Match> match_at(const Dataflow& flow, const Pattern& pattern, size_t root, model::Names& names) {
  const std::optional<Occurrence> occurrence = find_form(flow, pattern.form, root);
  if (!occurrence) {
    return std::nullopt;
  }
  for (const Reading& reading : occurrence->readings) {
    const size_t last = flow.producer(reading.output).value();
    Draft draft(flow, names, reading.output);
    try {
      const std::optional<std::string> result = pattern.propose(reading, draft);
      if (result && frees_all(flow, *occurrence, last, draft.nodes()) && draft.confirm(*result, reading.output)) {
        Match match{&pattern, occurrence->sites, last, draft.nodes(), functions_of(flow, reading)};
        std::ranges::sort(match.sites);
        match.nodes.rbegin()->set_output(0, reading.output);
        return match;
      }
    } catch (const Error&) {
      continue;  // Read this way, the shapes or the types do not fit.
    }
  }
  return std::nullopt;
}

std::vector<Match> find_matches(const model::Analysis& analysis) {
  std::vector<std::vector<size_t>> graphs = analysis.sites_by_graph();
  model::Names names;
  for (const std::vector<size_t>& sites : graphs) {
    std::ranges::for_each(analysis.sites()[sites[0]].scope->tensors,
                          [&](const auto& tensor) { names.add(tensor.first); });
  }
  std::vector<Match> matches;
  for (std::vector<size_t>& sites : graphs) {
    const Dataflow flow(analysis, std::move(sites));
    for (const size_t site : flow.sites) {
      for (const Pattern* pattern : kPatterns) {
        if (std::optional<Match> match = match_at(flow, *pattern, site, names)) {
          matches.push_back(std::move(*match));
        }
      }
    }
  }
  return matches;
}

/// Gives the names of the nodes.
std::vector<std::string> add_needs(const model::Analysis& analysis, const Selection& selection, Match& match,
                                   std::vector<Need>& needs) {
  const target::Problem slow{
      target::Verdict::kSlow,
      fmt::format("it is a step of {}, which TensorRT runs as a chain of layers with large tensors between them",
                  match.pattern->name),
      target::kNever};
  std::vector<std::string> labels;
  for (const size_t site : match.sites) {
    Need& need = needs.emplace_back(need_of(analysis.sites()[site]));
    need.problem = target::judge(analysis.sites()[site], selection.target).value_or(slow);
    if (selection.optimize) {
      need.remedy = Remedy::kTuned;
      need.plugin = match.plugin().op_type();
    } else {
      need.leave_slow();
    }
    labels.push_back(need.name);
  }
  return labels;
}

}  // namespace

PassResult find_patterns(const model::Analysis& analysis, const Selection& selection,
                         std::set<std::string>& functions) {
  PassResult result;
  for (Match& match : is_promising(analysis.model(), selection) ? find_matches(analysis) : std::vector<Match>()) {
    add_needs(analysis, selection, match, result.needs);
    functions.merge(match.functions);
  }
  return result;
}

PassResult rewrite_patterns(model::Model& model, const Selection& selection) {
  if (!is_promising(model.proto, selection)) {
    return {};
  }
  const model::Analysis analysis(model::without_weights(model), compiler::infer_known);
  model::Editor editor(model.proto);
  PassResult result;
  for (Match& match : find_matches(analysis)) {
    std::vector<std::string> labels = add_needs(analysis, selection, match, result.needs);
    if (selection.optimize) {
      match.plugin().set_name(editor.node_names.fresh(labels.back() + "_fused"));
      result.added[match.plugin().name()] = std::move(labels);
      std::ranges::for_each(match.nodes, [&](onnx::NodeProto& node) { editor.add(match.last, std::move(node)); });
      editor.remove(match.last);
    }
  }
  if (!result.added.empty()) {
    editor.finish();
  }
  return result;
}

}  // namespace plugsmith::plan
