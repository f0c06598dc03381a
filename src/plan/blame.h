// What the user's own TensorRT has shown of nodes, beyond the tables of src/target.
#pragma once

#include <array>
#include <map>
#include <set>

#include "model/graph.h"
#include "target/verdict.h"

namespace plugsmith::plan {

/// From the cheapest to the dearest.
enum class Cure {
  kFloat32,
  kRewrite,  ///< Or a plugin, if there is none
  kPlugin,
};

constexpr std::array<std::string_view, 3> kCureNames = {"float32", "rewrite", "plugin"};

/// A node that TensorRT has refused or got wrong. It is the user's, or one that a rewrite made, and is named as the
/// rewired model had it.
struct Blame {
  std::string node = {};
  std::string op_type = {};
  std::string reason = {};
  target::Verdict verdict = target::Verdict::kRefused;
  Cure cure = Cure::kRewrite;

  target::Problem problem() const { return {verdict, reason, target::kNever}; }
};

/// Follows the nodes that need a rewrite or a plugin through the edits of one plan.
class Blames {
 public:
  explicit Blames(const std::vector<Blame>& blames);
  Blames(const Blames&) = delete;
  Blames& operator=(const Blames&) = delete;

  /// Null if the node has never had a blamed name.
  const Blame* find(const model::Site& site);

  /// Whether the node still counts as refused: a rewrite of it ends that, unless it needs a plugin.
  bool is_open(const Blame& blame) const { return blame.cure == Cure::kPlugin || !rewritten_.contains(&blame); }
  void note_rewrite(model::NodeId node);

 private:
  std::map<std::pair<std::string, std::string>, Blame> by_name_;
  std::map<model::NodeId, const Blame*> by_id_;
  std::set<const Blame*> rewritten_;
};

}  // namespace plugsmith::plan
