#include "plan/patterns.h"

#include "model/definitions.h"

namespace plugsmith::plan {
namespace {

/// Spares most models the search.
bool has_operators(const PatternTree& tree, const std::set<std::string>& op_types) {
  return tree.operands.empty() ||
         (op_types.contains(tree.name) && std::ranges::all_of(tree.operands, [&](const PatternTree& operand) {
            return has_operators(operand, op_types);
          }));
}

/// Whether the tree's nodes all go with the output's producer. If another reader kept one, it would run twice.
bool frees_all(const model::Scope& scope, const Occurrence& occurrence, size_t last, const model::Nodes& added) {
  std::set<std::string> kept;
  for (const auto& node : added) {
    kept.insert(node.input().begin(), node.input().end());
  }
  std::set<size_t> gone;
  const auto is_unread = [&](const std::string& name) {
    return !kept.contains(name) && !scope.is_output(name) &&
           std::ranges::all_of(scope.readers(name), [&](size_t reader) { return gone.contains(reader); });
  };
  const size_t first = std::ranges::min(occurrence.sites);
  for (std::set<size_t, std::greater<>> pending = {last}; !pending.empty() && *pending.begin() >= first;) {
    const size_t site = pending.extract(pending.begin()).value();
    const onnx::NodeProto& node = *scope.site(site).node;
    if (site == last || (std::ranges::all_of(node.output(), is_unread) && model::subgraphs_of(node).empty())) {
      gone.insert(site);
      for (const std::string& input : node.input()) {
        if (const auto producer = scope.producer(input)) {
          pending.insert(*producer);
        }
      }
    }
  }
  return std::ranges::all_of(occurrence.sites, [&](size_t site) { return gone.contains(site); });
}

/// Where the nodes between the binding's sources and its output came from, if they were inlined.
std::set<std::string> functions_of(const model::Scope& scope, const Binding& binding) {
  std::set<std::string> functions;
  std::set<std::string> seen;
  for (const auto& source : binding.sources) {
    seen.insert(source.second.tensor);
  }
  for (std::vector<std::string> pending = {binding.output}; !pending.empty();) {
    const auto producer = seen.insert(pending.back()).second ? scope.producer(pending.back()) : std::nullopt;
    pending.pop_back();
    if (!producer) {
      continue;
    }
    const onnx::NodeProto& node = *scope.site(*producer).node;
    if (const std::string* function = model::find_metadata(node, model::kFunctionKey)) {
      functions.insert(*function);
    }
    if (!model::reads_only_shape(node)) {
      pending.insert(pending.end(), node.input().begin(), node.input().end());
    }
  }
  return functions;
}

/// What holds at the extents of one trial may not at others. It is enough if the model's nodes take no others.
bool holds_at_other_extents(const model::Scope& scope, const Pattern& pattern, const Binding& binding, int64_t nodes,
                            model::Names& names) {
  Candidate candidate(scope, names, binding.output + " again", 1);
  try {
    const std::optional<std::string> result = pattern.propose(binding, candidate);
    return result && candidate.confirm(*result, binding.output, nodes);
  } catch (const Error&) {
    return true;
  }
}

std::optional<Match> match_at(const model::Scope& scope, const Pattern& pattern, size_t root, model::Names& names) {
  const std::optional<Occurrence> occurrence = find_tree(scope, pattern.tree, root);
  if (!occurrence) {
    return std::nullopt;
  }
  const int64_t nodes = std::ssize(occurrence->sites);
  for (const Binding& binding : occurrence->bindings) {
    const size_t last = scope.producer(binding.output).value();
    Candidate candidate(scope, names, binding.output);
    try {
      const std::optional<std::string> result = pattern.propose(binding, candidate);
      if (result && frees_all(scope, *occurrence, last, candidate.nodes()) &&
          candidate.confirm(*result, binding.output, nodes) &&
          holds_at_other_extents(scope, pattern, binding, nodes, names)) {
        Match match{&pattern, occurrence->sites, last, candidate.nodes(), functions_of(scope, binding)};
        std::ranges::sort(match.sites);
        match.nodes.rbegin()->set_output(0, binding.output);
        return match;
      }
    } catch (const Error&) {
      continue;  // Read this way, the shapes or the types do not fit.
    }
  }
  return std::nullopt;
}

const onnx::NodeProto& plugin_of(const Match& match) {
  return *std::ranges::find(match.nodes, model::kPluginDomain, &onnx::NodeProto::domain);
}

}  // namespace

std::vector<Match> find_matches(model::Graph& graph, const std::vector<Pattern>& patterns, const Options& options) {
  std::set<std::string> op_types;
  model::for_each_node(graph.model().proto.graph().node(),
                       [&](const onnx::NodeProto& node) { op_types.insert(node.op_type()); });
  const auto is_declined = [&](size_t site) { return options.declined.contains(model::label_of(graph.node(site))); };
  std::vector<Match> matches;
  for (const Pattern& pattern : patterns) {
    if (options.only_selected || !has_operators(pattern.tree, op_types)) {
      continue;
    }
    for (size_t site = 0; site < graph.size(); ++site) {
      std::optional<Match> match = match_at(*graph.sites()[site].scope, pattern, site, graph.tensor_names);
      if (match && std::ranges::none_of(match->sites, is_declined)) {
        matches.push_back(std::move(*match));
      }
    }
  }
  return matches;
}

std::vector<Diagnosis> diagnose_matches(const model::Graph& graph, const std::vector<Match>& matches,
                                        const Options& options) {
  std::vector<Diagnosis> diagnoses;
  for (const Match& match : matches) {
    const target::Problem slow{
        target::Verdict::kSlow,
        fmt::format("it is a step of {}, which TensorRT runs as a chain of layers with large tensors between them",
                    match.pattern->name),
        target::kNever};
    for (const size_t index : match.sites) {
      const model::Site& site = graph.sites()[index];
      Diagnosis& diagnosis = diagnoses.emplace_back(diagnosis_of(site));
      diagnosis.problem = target::judge(site, options.target).value_or(slow);
      if (options.optimize) {
        diagnosis.remedy = Remedy::kTuned;
        diagnosis.plugin = plugin_of(match).op_type();
      } else {
        diagnosis.leave_slow();
      }
    }
  }
  return diagnoses;
}

void replace_matches(model::Graph& graph, const std::vector<Match>& matches) {
  for (const Match& match : matches) {
    for (const onnx::NodeProto& node : match.nodes) {
      onnx::NodeProto& added = graph.add(match.last, node, match.sites);
      if (&node == &plugin_of(match)) {
        added.set_name(graph.node_names.fresh(model::label_of(graph.node(match.sites.back())) + "_fused"));
      }
    }
    graph.remove(match.last);
    for (const size_t site : match.sites) {
      graph.remove(site);
    }
  }
  graph.commit();
}

}  // namespace plugsmith::plan
