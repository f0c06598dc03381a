#include "plan/patterns.h"

#include "base/text.h"
#include "compiler/compile.h"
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

struct Substitute {
  size_t site;         ///< Of the node that goes
  model::Nodes nodes;  ///< The last has its output.
};

std::optional<Substitute> find_substitute(const Dataflow& flow, const Pattern& pattern, const Occurrence& occurrence,
                                          model::Names& names) {
  for (const Reading& reading : occurrence.readings) {
    const size_t last = flow.producer(reading.output).value();
    Draft draft(flow, names, reading.output);
    try {
      const std::optional<std::string> result = pattern.propose(reading, draft);
      if (result && frees_all(flow, occurrence, last, draft.nodes()) && draft.confirm(*result, reading.output)) {
        Substitute substitute{last, draft.nodes()};
        substitute.nodes.rbegin()->set_output(0, reading.output);
        return substitute;
      }
    } catch (const Error&) {
      continue;  // Read this way, the shapes or the types do not fit.
    }
  }
  return std::nullopt;
}

class Search {
 public:
  Search(model::Model& model, const Selection& selection)
      : selection_(selection), analysis_(model::without_weights(model), compiler::infer_known), editor_(model.proto) {}

  FoundPatterns run() {
    for (std::vector<size_t>& sites : analysis_.sites_by_graph()) {
      const Dataflow flow(analysis_, std::move(sites));
      for (const size_t site : flow.sites) {
        std::ranges::for_each(kPatterns, [&](const Pattern* pattern) { visit(flow, *pattern, site); });
      }
    }
    if (!found_.added.empty()) {
      found_.nodes = analysis_.sites().size();
      editor_.finish();
    }
    return std::move(found_);
  }

 private:
  void visit(const Dataflow& flow, const Pattern& pattern, size_t root) {
    std::optional<Occurrence> occurrence = find_form(flow, pattern.form, root);
    std::optional<Substitute> substitute =
        occurrence ? find_substitute(flow, pattern, *occurrence, editor_.tensor_names) : std::nullopt;
    if (!occurrence || !substitute) {
      return;
    }
    onnx::NodeProto& plugin = *std::ranges::find(substitute->nodes, model::kPluginDomain, &onnx::NodeProto::domain);
    std::vector<std::string> labels;
    std::ranges::sort(occurrence->sites);
    for (const size_t site : occurrence->sites) {
      labels.push_back(add_need(flow.site(site), pattern, plugin.op_type()).name);
    }
    if (selection_.optimize) {
      plugin.set_name(editor_.node_names.fresh(labels.back() + "_fused"));
      found_.added[plugin.name()] = std::move(labels);
      std::ranges::for_each(substitute->nodes, [&](onnx::NodeProto& node) { editor_.add(root, std::move(node)); });
      editor_.remove(substitute->site);
    }
  }

  const Need& add_need(const model::Site& site, const Pattern& pattern, const std::string& plugin) {
    if (const std::string* function = model::find_metadata(*site.node, model::kFunctionKey)) {
      found_.functions.insert(*function);
    }
    Need& need = found_.needs.emplace_back(need_of(site));
    need.problem =
        target::judge(site, selection_.target)
            .value_or(target::Problem{target::Verdict::kSlow,
                                      fmt::format("it is a step of {}, which TensorRT runs as a chain of layers "
                                                  "with large tensors between them",
                                                  pattern.name),
                                      target::kNever});
    if (selection_.optimize) {
      need.remedy = Remedy::kTuned;
      need.plugin = plugin;
    } else {
      need.leave_slow();
    }
    return need;
  }

  const Selection& selection_;
  const model::Analysis analysis_;
  model::Editor editor_;
  FoundPatterns found_;
};

}  // namespace

FoundPatterns find_patterns(model::Model& model, const Selection& selection) {
  std::set<std::string> op_types;
  model::for_each_node(model.proto.graph().node(),
                       [&](const onnx::NodeProto& node) { op_types.insert(node.op_type()); });
  const bool is_promising =
      std::ranges::any_of(kPatterns, [&](const Pattern* pattern) { return has_operators(pattern->form, op_types); });
  return is_promising && !selection.tpat_names ? Search(model, selection).run() : FoundPatterns();
}

}  // namespace plugsmith::plan
