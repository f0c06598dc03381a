// Why a node cannot stay with TensorRT, or should not, and what becomes of it.
#pragma once

#include <map>

#include "operator/operators.h"
#include "plan/options.h"
#include "target/verdict.h"

namespace plugsmith::plan {

using op::Remedy;

const char* name_of(Remedy remedy);

struct Diagnosis {
  std::string name;
  std::string op_type;
  std::string domain;
  std::string place;
  model::NodeId node = {};
  std::optional<target::Problem> problem = {};  ///< It has none if TensorRT could import the node.
  bool is_selected = false;
  bool is_requested = false;  ///< The user's own operator answers to the node: see op::Tuned.
  Remedy remedy = Remedy::kNone;
  std::string plugin = {};
  std::string caveat = {};  ///< What the user should know about the remedy
  std::string advice = {};  ///< What the user can do, if there is no remedy
  bool is_invalid = false;  ///< The node breaks ONNX's rules, so that nothing can say what it computes.
  bool is_further = false;  ///< An earlier diagnosis is about the same node of the user's, which was expanded.
  bool suits_spec = false;  ///< Nothing implements the node, and the user could write a plugin for it.

  bool is_slow() const { return problem && problem->verdict == target::Verdict::kSlow; }

  /// Whether TensorRT cannot do without a remedy.
  bool blocks() const { return problem && !is_slow(); }

  /// Leaves a node that is merely slow to TensorRT, and says how to change that.
  void leave_slow();

  /// The remedy as `scan` and `build` name it. For a slow node, it is the one that --optimize would use.
  const char* remedy_name() const;
};

/// With the node's identity, and nothing found yet.
Diagnosis diagnosis_of(const onnx::NodeProto& node, model::NodeId id = {});
inline Diagnosis diagnosis_of(const model::Site& site) { return diagnosis_of(*site.node, site.id); }

/// By site.
using Diagnoses = std::map<size_t, Diagnosis>;

/// Gives the node at a site the problem, unless it has one that needs a remedy already.
void add_problem(Diagnoses& diagnoses, size_t index, const model::Site& site, target::Problem problem);

/// One look at every node of a graph.
struct Examination {
  Diagnoses diagnoses;
  std::map<size_t, std::shared_ptr<op::Tuned>> operators;  ///< Those that are the remedies, by site
  size_t left_native = 0;                                  ///< How many nodes have a tuned operator, but do not need it
};

/// A node that a tuned operator or a spec serves gets that as its remedy, and the others get none yet. All malformed
/// nodes are named in one Error.
Examination examine(const model::Graph& graph, const op::Operators& operators, const Options& options, Blames& blames);

/// Fills in `advice` and `suits_spec`, for a node with a problem that nothing implements.
void advise(Diagnosis& diagnosis, const model::Site& site, const Options& options);

}  // namespace plugsmith::plan
