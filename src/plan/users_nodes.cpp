#include "plan/users_nodes.h"

namespace plugsmith::plan {
namespace {

class Summary {
 public:
  /// `diagnosis` has the identity of the user's node already. An added node is `is_new` unless it is a copy of one of
  /// those.
  void add(Diagnosis diagnosis, bool is_added, bool is_new) {
    const auto known = first_of_.find(diagnosis.node);
    const bool is_for_plugin =
        is_added && diagnosis.domain == model::kPluginDomain && diagnosis.remedy != Remedy::kNone;
    if (known != first_of_.end()) {
      add_to(kept_[known->second], std::move(diagnosis), is_added, is_for_plugin);
    } else if (!is_for_plugin && !(is_new && diagnosis.remedy == Remedy::kRewrite)) {
      first_of_[diagnosis.node] = kept_.size();
      told_.emplace(diagnosis.node, diagnosis.place);
      kept_.push_back(std::move(diagnosis));
    }
  }

  std::vector<Diagnosis> sorted() && {
    std::ranges::stable_sort(kept_, {}, &Diagnosis::node);
    return std::move(kept_);
  }

 private:
  void add_to(Diagnosis& first, Diagnosis next, bool is_added, bool is_for_plugin) {
    const bool was_rewritten = first.remedy == Remedy::kRewrite && first.place == next.place;
    if (is_for_plugin || (is_added && first.remedy == Remedy::kSpec && next.remedy != Remedy::kNone)) {
      first.plugin = first.plugin.empty() ? next.plugin : first.plugin;
    } else if (is_added && next.is_selected && !first.is_selected &&
               next.remedy == Remedy::kGenerated) {  // A rewrite has written it for the compiler.
      first.remedy = next.remedy;
      first.plugin = next.plugin;
      first.caveat = next.caveat;
    } else if (next.remedy == Remedy::kRewrite) {
      first.caveat = was_rewritten ? next.caveat : first.caveat;
    } else if (was_rewritten) {
      next.problem = next.blocks() ? next.problem : first.problem;
      first = next.remedy == Remedy::kNative ? first : next;
    } else if (told_.emplace(next.node, next.place).second || next.remedy == Remedy::kNone) {
      next.is_further = is_added;
      kept_.push_back(std::move(next));
    }
  }

  std::vector<Diagnosis> kept_;
  std::unordered_map<model::NodeId, size_t> first_of_;
  std::set<std::pair<model::NodeId, std::string>> told_;  ///< Copies of one node, as in an unrolled loop, count once.
};

}  // namespace

std::vector<Diagnosis> of_users_nodes(const Inventory& before, const Planning& planning, const Diagnoses& last) {
  std::vector<Diagnosis> all = planning.diagnoses;
  for (const auto& [site, diagnosis] : last) {
    all.push_back(diagnosis);
  }
  std::set<std::pair<std::string_view, std::string_view>> users;
  for (const Inventory::Node& node : before.nodes) {
    users.emplace(node.label, node.op_type);
  }
  Summary summary;
  for (Diagnosis& diagnosis : all) {
    const bool is_added = planning.graph.is_added(diagnosis.node);
    diagnosis.node = planning.graph.origins(diagnosis.node).back();
    const bool is_copy = users.contains({diagnosis.name, diagnosis.op_type});
    summary.add(std::move(diagnosis), is_added, is_added && !is_copy);
  }
  return std::move(summary).sorted();
}

}  // namespace plugsmith::plan
