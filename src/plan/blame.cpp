#include "plan/blame.h"

namespace plugsmith::plan {

Blames::Blames(const std::vector<Blame>& blames) {
  for (const Blame& blame : blames) {
    if (blame.cure != Cure::kFloat32) {
      by_name_.emplace(std::pair(blame.node, blame.op_type), blame);
    }
  }
}

const Blame* Blames::find(const model::Site& site) {
  if (by_name_.empty()) {
    return nullptr;
  }
  if (const auto named = by_name_.find({model::label_of(*site.node), site.node->op_type()}); named != by_name_.end()) {
    by_id_[site.id] = &named->second;
  }
  const auto known = by_id_.find(site.id);
  return known != by_id_.end() ? known->second : nullptr;
}

void Blames::note_rewrite(model::NodeId node) {
  if (const auto known = by_id_.find(node); known != by_id_.end()) {
    rewritten_.insert(known->second);
  }
}

}  // namespace plugsmith::plan
