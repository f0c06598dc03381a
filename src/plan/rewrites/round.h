// One round of rewrites, and the steps that it may take.
#pragma once

#include "plan/rewrites/constants.h"
#include "plan/rewrites/rewrites.h"

namespace plugsmith::plan {

using model::attribute;
using model::concat;
using model::Value;
using model::Values;
using model::Writer;
using Proto = onnx::TensorProto;

/// A step looks at the graph as the round found it, and leaves a node alone that it has edited or removed already.
class Round {
 public:
  Round(Planning& planning, const Diagnoses& diagnoses)
      : planning(planning), graph(planning.graph), constants(graph, planning.options), diagnoses_(diagnoses) {}

  Planning& planning;
  model::Graph& graph;
  Constants constants;

  const model::Site& site(size_t index) const { return graph.sites()[index]; }
  const target::Target& target() const { return planning.options.target; }

  /// Whether the opset is one that a Writer can spell.
  bool can_write() const { return graph.size() > 0 && site(0).opset >= Writer::kOldestOpset; }

  /// The diagnosis of a node that cannot stay as it is, or null.
  const Diagnosis* obstacle(size_t index) const;

  /// The same, unless the user wants a plugin for the node.
  const Diagnosis* open(size_t index) const;

  /// Whether --optimize may rewrite the node: it is valid, TensorRT takes it, and the user wants no plugin for it.
  bool may_speed_up(size_t index) const;

  /// Whether one of the nodes in its subgraphs has an obstacle, and satisfies `test`.
  bool holds_obstacle(size_t index, const std::function<bool(const model::Site&)>& test) const;

  /// Records an edit. `how` follows "rewritten", and is empty if the node is to be judged again before it is reported.
  void cure(size_t index, const std::string& how);

  /// Puts what the writer has in the node's place. `outputs` are the node's.
  void replace(size_t index, Writer& writer, const Values& outputs, const std::string& how);

  /// Selects the node that computes `value` for a generated plugin, even if TensorRT would take it.
  Value fused(const Value& value);

  /// Reports that TensorRT is slow at the node. `how` follows "rewritten"; without it, a generated plugin takes the
  /// node.
  void report_slow(size_t index, const std::string& reason, const std::string& how = "");

  /// Keeps the reason for the user, in case nothing else takes the node.
  void advise(size_t index, const std::string& reason) { planning.advice[site(index).id] = reason; }

  bool has_changed() const { return !cured_.empty(); }

  /// Commits the edits. A node that has gone with those around it counts as rewritten too.
  void finish();

 private:
  const Diagnoses& diagnoses_;
  std::map<size_t, std::string> cured_;
};

/// A tensor of the site's scope.
Value value_of(Writer& writer, const model::Site& site, const std::string& name);
inline Value input_of(Writer& writer, const model::Site& site, int input) {
  return model::has_input(*site.node, input) ? value_of(writer, site, site.node->input(input)) : Value();
}

/// A node as it would be after an edit, to ask the target about.
class Trial {
 public:
  explicit Trial(const model::Site& site);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  onnx::NodeProto node;

  void retype(const std::string& tensor, model::Element element);
  void make_constant(const std::string& tensor, const model::Array& values);

  /// Why the target could not take it, or else "".
  std::string objection(const target::Target& target) const;

 private:
  const model::Site& site_;
  model::Scope scope_;
  std::deque<onnx::TypeProto> types_;
  std::deque<onnx::TensorProto> constants_;
};

/// One of several tensors of equal rank, by a scalar position. `types` say what is known of each.
Value choose(const Values& tensors, const std::vector<model::Type>& types, const Value& position);

/// Whether the node only moves or picks the elements of its first input, so that it commutes with a change of type.
bool only_moves(const onnx::NodeProto& node);

/// Replaces the node by its results, if those are constants that TensorRT can hold.
bool fold_node(Round& round, size_t index);

/// Integers of any width, 4 bits included, as float32.
model::Array unpacked(const model::Array& integers);

// The steps, each in a file of its own. The first to edit anything ends the round, since the others need the types that
// its edits reveal.

void inline_known_branches(Round& round);
void expand_definitions(Round& round);
void expand_block_quantized(Round& round);
void follow_sequences(Round& round);
void fold_operands(Round& round);
void rewrite_quantization(Round& round);
void hoist_invariants(Round& round);
void respell_nodes(Round& round);
void lift_out_of_subgraphs(Round& round);
void rewrite_loops(Round& round);
void gather_shifted_copies(Round& round);
void roll_recurrences(Round& round);
void keep_counts_on_device(Round& round);
void rewrite_unpooling(Round& round);
void fold_computed_constants(Round& round);
void merge_parallel_convolutions(Round& round);
void take_picked_parts(Round& round);
void replace_running_sums(Round& round);
void widen_types(Round& round);

}  // namespace plugsmith::plan
