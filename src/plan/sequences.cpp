// TensorRT has no sequences or optionals, so their readers are given the tensors themselves.
#include <onnx/defs/attr_proto_util.h>

#include "plan/rewrites.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;

/// An optional is a sequence of one tensor or none. Elements are made only when they are asked for.
struct Sequence {
  std::optional<int64_t> length;
  std::function<std::string(size_t site, int64_t position)> element;
};

Sequence sequence_of(const std::vector<std::string>& names) {
  return {std::ssize(names), [=](size_t /*site*/, int64_t position) { return names[position]; }};
}

class SequenceRewriter {
 public:
  explicit SequenceRewriter(model::Graph& graph) : graph_(graph), sites_(graph.sites()) {}

  std::vector<size_t> rewrite() {
    std::vector<size_t> makers;
    for (size_t index = 0; index < sites_.size(); ++index) {
      const onnx::NodeProto& node = *sites_[index].node;
      if (!model::is_standard(node.domain()) || node.output_size() == 0) {
        continue;
      }
      if (std::optional<Sequence> made = make(index)) {
        known_[&sites_[index].output(0)] = std::move(*made);
        makers.push_back(index);
      } else if (map(index)) {
        makers.push_back(index);
      } else if (const std::optional<std::string> result = read(index)) {
        graph_.add(index, model::make_node("Identity", {*result}, {node.output(0)}));
        replaced_.insert(index);
      }
    }
    if (!replaced_.empty()) {
      remove_unread(makers);
    }
    for (size_t index : replaced_) {
      graph_.remove(index);
    }
    return {replaced_.begin(), replaced_.end()};
  }

 private:
  const Sequence* input(size_t index, int position = 0) const {
    const auto found = known_.find(&sites_[index].input(position));
    return found != known_.end() ? &found->second : nullptr;
  }

  /// From the front, if it is a constant within `length`.
  std::optional<int64_t> position(size_t index, int input, std::optional<int64_t> length, int64_t fallback,
                                  int64_t beyond = 0) const {
    const auto given = sites_[index].constant(input);
    if (model::has_input(*sites_[index].node, input) && (!given || given->size() != 1)) {
      return std::nullopt;
    }
    const int64_t at = given ? given->integer(0) : fallback;
    const int64_t counted = at < 0 ? at + length.value_or(0) : at;
    return counted >= 0 && (!length || counted < *length + beyond) ? std::optional(counted) : std::nullopt;
  }

  /// Squeeze or Unsqueeze, whose axes became an input in opset 13.
  std::string on_axis(size_t index, const std::string& op_type, const std::string& tensor, int64_t axis) const {
    return sites_[index].opset >= 13
               ? graph_.add(index, op_type, {tensor, graph_.add_constant(index, model::integer_array({1}, {axis}))})
               : graph_.add(index, op_type, {tensor}, {onnx::MakeAttribute("axes", std::vector{axis})});
  }

  std::optional<Sequence> split(size_t index) const {
    const model::Site& site = sites_[index];
    const int64_t axis = model::int_attribute(*site.node, "axis", 0);
    const model::Extents extents = site.input(0).type.extents();
    const int64_t total = axis >= -std::ssize(extents) && axis < std::ssize(extents)
                              ? extents[(axis + extents.size()) % extents.size()]
                              : -1;
    const bool is_given = model::has_input(*site.node, 1);
    const model::Extents sizes = site.input(1).type.extents();
    const bool is_even = !is_given || site.input(1).type.rank() == 0;
    if (!is_even && (sizes.size() != 1 || sizes[0] < 0)) {
      return std::nullopt;
    }
    const int64_t size = !is_given ? 1 : is_even && site.constant(1) ? site.constant(1)->integer(0) : 0;
    const auto element = [=, this, &site](size_t at, int64_t position) {
      const auto constant = [&](int64_t value) { return graph_.add_constant(at, model::integer_array({1}, {value})); };
      const auto edge = [&](int64_t parts) {
        if (size > 0 || parts == 0) {
          return constant(parts * size);
        }
        const std::string given = graph_.add_cast(at, site.node->input(1), Proto::INT64);
        return is_even ? graph_.add(at, "Mul", {given, constant(parts)})
                       : graph_.add(at, "ReduceSum", {graph_.add(at, "Slice", {given, constant(0), constant(parts)})});
      };
      const std::string part =
          graph_.add(at, "Slice", {site.node->input(0), edge(position), edge(position + 1), constant(axis)});
      return is_given || model::int_attribute(*site.node, "keepdims", 1) != 0 ? part
                                                                              : on_axis(at, "Squeeze", part, axis);
    };
    return Sequence{!is_even                 ? sizes[0]
                    : total >= 0 && size > 0 ? std::optional(total / size + (total % size > 0 ? 1 : 0))
                                             : std::nullopt,
                    element};
  }

  std::optional<Sequence> edit(size_t index, const Sequence& old) const {
    const onnx::NodeProto& node = *sites_[index].node;
    const bool inserts = node.op_type() == "SequenceInsert";
    const auto at = old.length
                        ? position(index, inserts ? 2 : 1, old.length, inserts ? *old.length : -1, inserts ? 1 : 0)
                        : std::nullopt;
    if (!at || (inserts && !model::has_input(node, 1))) {
      return std::nullopt;
    }
    return Sequence{*old.length + (inserts ? 1 : -1), [=, &node, &old](size_t site, int64_t own) {
                      return inserts && own == *at ? node.input(1)
                                                   : old.element(site, own < *at ? own : own + (inserts ? -1 : 1));
                    }};
  }

  std::optional<Sequence> make(size_t index) const {
    const model::Site& site = sites_[index];
    const std::string& op = site.node->op_type();
    if (op == "SequenceEmpty" || op == "SequenceConstruct" ||
        (op == "Optional" && !site.input(0).type.is_container())) {
      return sequence_of(model::reads_of(*site.node));
    }
    if (op == "SplitToSequence") {
      return split(index);
    }
    const Sequence* old = input(index);
    if (old != nullptr && (op == "SequenceInsert" || op == "SequenceErase")) {
      return edit(index, *old);
    }
    return old != nullptr && op == "Identity" ? std::optional(*old) : std::nullopt;
  }

  /// SequenceMap's body is copied for each element that is asked for.
  bool map(size_t index) {
    const model::Site& site = sites_[index];
    const auto bodies = model::subgraphs_of(graph_.edit(index));
    bool is_known = site.node->op_type() == "SequenceMap" && input(index) != nullptr && bodies.size() == 1 &&
                    bodies[0]->input_size() == site.node->input_size() &&
                    bodies[0]->output_size() == site.node->output_size();
    for (int other = 1; other < site.node->input_size(); ++other) {
      is_known = is_known && (input(index, other) != nullptr || !site.input(other).type.is_container());
    }
    for (int output = 0; is_known && output < site.node->output_size(); ++output) {
      known_[&site.output(output)] = {
          input(index)->length, [=, this, &site](size_t at, int64_t position) {
            std::map<std::string, std::string> names;
            for (int other = 0; other < site.node->input_size(); ++other) {
              names[bodies[0]->input().at(other).name()] =
                  input(index, other) != nullptr ? input(index, other)->element(at, position) : site.node->input(other);
            }
            for (const Proto& initializer : bodies[0]->initializer()) {
              names[initializer.name()] = graph_.add(at, "Constant", {}, {onnx::MakeAttribute("value", initializer)});
            }
            graph_.add_renamed(at, bodies[0]->node(), names);
            const std::string& result = bodies[0]->output().at(output).name();
            return names.try_emplace(result, result).first->second;
          }};
    }
    return is_known;
  }

  std::string concatenate(size_t index, const Sequence& sequence) const {
    const onnx::NodeProto& node = *sites_[index].node;
    const int64_t axis = model::int_attribute(node, "axis", 0);
    std::vector<std::string> parts;
    for (int64_t position = 0; position < *sequence.length; ++position) {
      const std::string part = sequence.element(index, position);
      parts.push_back(model::int_attribute(node, "new_axis", 0) != 0 ? on_axis(index, "Unsqueeze", part, axis) : part);
    }
    return graph_.add(index, "Concat", parts, {onnx::MakeAttribute("axis", axis)});
  }

  /// The tensor that a reader gives.
  std::optional<std::string> read(size_t index) const {
    const model::Site& site = sites_[index];
    const std::string& op = site.node->op_type();
    const bool is_plain = op.starts_with("Optional") && op != "Optional" &&
                          (!model::has_input(*site.node, 0) || site.input(0).type.element() != Proto::UNDEFINED);
    const Sequence plain = sequence_of(is_plain ? model::reads_of(*site.node) : std::vector<std::string>());
    const Sequence* sequence = is_plain ? &plain : input(index);
    if (sequence != nullptr && (op == "SequenceAt" || op == "OptionalGetElement")) {
      const auto at = position(index, 1, sequence->length, 0);
      return at ? std::optional(sequence->element(index, *at)) : std::nullopt;
    }
    if (sequence == nullptr || !sequence->length) {
      return std::nullopt;
    }
    if (op == "SequenceLength" || op == "OptionalHasElement") {
      return graph_.add_constant(
          index, model::integer_array({}, {*sequence->length}, op == "SequenceLength" ? Proto::INT64 : Proto::BOOL));
    }
    constexpr int64_t kMostParts = model::kMaxNodes / 4;  // A part that is split off takes four nodes.
    return op == "ConcatFromSequence" && *sequence->length > 0 && *sequence->length <= kMostParts
               ? std::optional(concatenate(index, *sequence))
               : std::nullopt;
  }

  void remove_unread(const std::vector<size_t>& makers) {
    std::map<const model::Scope::Tensor*, int> readers;
    const auto count = [&](size_t index, int change) {
      for (const std::string& name : sites_[index].node->input()) {
        readers[&sites_[index].scope->find(name)] += change;
      }
    };
    std::set<const model::Scope*> scopes;
    for (size_t index = 0; index < sites_.size(); ++index) {
      count(index, replaced_.contains(index) ? 0 : 1);
      if (const model::Scope* scope = sites_[index].scope; scopes.insert(scope).second) {
        for (const auto& output : scope->graph->output()) {
          ++readers[&scope->find(output.name())];
        }
      }
    }
    for (auto maker = makers.rbegin(); maker != makers.rend(); ++maker) {
      const model::Site& site = sites_[*maker];
      if (std::ranges::all_of(site.node->output(),
                              [&](const std::string& name) { return readers[&site.scope->find(name)] == 0; })) {
        replaced_.insert(*maker);
        count(*maker, -1);
      }
    }
  }

  model::Graph& graph_;
  const std::vector<model::Site>& sites_;
  std::map<const model::Scope::Tensor*, Sequence> known_;
  std::set<size_t> replaced_;
};

}  // namespace

std::vector<size_t> rewrite_sequences(model::Graph& graph) { return SequenceRewriter(graph).rewrite(); }

}  // namespace plugsmith::plan
