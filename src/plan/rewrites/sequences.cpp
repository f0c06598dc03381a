// TensorRT has no sequences or optionals, so their readers are given the tensors themselves.
#include <numeric>

#include "plan/rewrites/round.h"

namespace plugsmith::plan {
namespace {

/// An optional is a sequence of one tensor or none. Elements are made only when a reader at some site asks for them.
struct Sequence {
  std::optional<int64_t> length;
  std::function<Value(Writer&, int64_t position)> element;
  std::function<model::Type(int64_t position)> type = [](int64_t /*position*/) { return model::Type(); };

  // A sequence that is a tensor in parts also has these, for lengths and positions that only the engine knows.
  std::function<Value(Writer&)> count = nullptr;
  std::function<Value(Writer&, const Value& position)> element_at = nullptr;
  std::function<Value(Writer&, int64_t axis, bool is_new_axis)> joined = nullptr;
};

Sequence sequence_of(const model::Site& site, const std::vector<std::string>& names) {
  return {std::ssize(names),
          [=, &site](Writer& writer, int64_t position) { return value_of(writer, site, names[position]); },
          [=, &site](int64_t position) { return site.scope->find(names[position]).type; }};
}

/// The result of SplitToSequence.
class Parts {
 public:
  Parts(const model::Site& site, int64_t axis)
      : site_(site),
        axis_(axis),
        rank_(site.input(0).type.rank().value_or(0)),
        is_given_(model::has_input(*site.node, 1)),
        is_even_(!is_given_ || site.input(1).type.rank() == 0),
        keeps_axis_(is_given_ || model::int_attribute(*site.node, "keepdims", 1) != 0) {}

  std::optional<int64_t> length() const {
    const int64_t total = axis_ >= 0 && axis_ < rank_ ? site_.input(0).type.extents()[axis_] : -1;
    const model::Extents sizes = site_.input(1).type.extents();
    if (!is_even_) {
      return sizes.size() == 1 && sizes[0] >= 0 ? std::optional(sizes[0]) : std::nullopt;
    }
    const int64_t size = !is_given_ ? 1 : site_.known(1).value_or(model::integer_array({}, {0})).integer(0);
    return total >= 0 && size > 0 ? std::optional(total / size + (total % size > 0 ? 1 : 0)) : std::nullopt;
  }

  Value count(Writer& writer) const {
    if (!is_even_) {
      return length_of(sizes(writer), 0);
    }
    const Value total = length_of(input_of(writer, site_, 0), axis_);
    return is_given_ ? (total + sizes(writer) - 1) / sizes(writer) : total;
  }

  /// The position counts from the front.
  Value at(Writer& writer, const Value& position) const {
    const Value whole = input_of(writer, site_, 0);
    if (!is_given_) {
      return gather(whole, keeps_axis_ ? unsqueeze(position, {0}) : position, axis_);
    }
    const auto edge = [&](const Value& parts) {
      return is_even_ ? parts * sizes(writer)
                      : reduce("ReduceSum", slice(sizes(writer), 0, writer.integers({0}), parts), {0}, true);
    };
    return slice(whole, axis_, edge(unsqueeze(position, {0})), edge(unsqueeze(position, {0}) + 1));
  }

  /// Nothing if the parts may differ in shape.
  Value joined(Writer& writer, int64_t axis, bool is_new_axis) const {
    Value whole = input_of(writer, site_, 0);
    const int64_t rank = rank_ - (keeps_axis_ ? 0 : 1) + (is_new_axis ? 1 : 0);
    axis += axis < 0 ? rank : 0;
    if (keeps_axis_ && !is_new_axis && axis == axis_) {
      return whole;
    }
    if (is_given_ || rank_ == 0 || axis < 0 || axis >= rank) {
      return {};
    }
    const Value parts = keeps_axis_ ? unsqueeze(whole, {axis_ + 1}) : whole;
    std::vector<int64_t> order(rank_ + (keeps_axis_ ? 1 : 0));
    std::iota(order.begin(), order.end(), 0);
    order.erase(order.begin() + axis_);
    order.insert(order.begin() + axis, axis_);
    const Value stacked = transpose(parts, order);
    return is_new_axis ? stacked : merge_axes(stacked, axis);
  }

 private:
  Value sizes(Writer& writer) const { return cast(input_of(writer, site_, 1), Proto::INT64); }

  const model::Site& site_;
  int64_t axis_;
  int64_t rank_;
  bool is_given_;
  bool is_even_;
  bool keeps_axis_;
};

class SequenceRewriter {
 public:
  explicit SequenceRewriter(Round& round) : round_(round), graph_(round.graph), sites_(graph_.sites()) {}

  void rewrite() {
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
      } else if (model::is_one_of(
                     node, "ConcatFromSequence OptionalGetElement OptionalHasElement SequenceAt SequenceLength")) {
        replace_reader(index);
      }
    }
    if (!replaced_.empty()) {
      remove_unread(makers);
    }
  }

 private:
  static constexpr const char* kHow = "to use the tensors themselves";

  const Sequence* input(size_t index, int position = 0) const {
    const auto found = known_.find(&sites_[index].input(position));
    return found != known_.end() ? &found->second : nullptr;
  }

  /// From the front, if it is known and within `length`.
  std::optional<int64_t> position(size_t index, int input, std::optional<int64_t> length, int64_t fallback,
                                  int64_t beyond = 0) const {
    const auto given = sites_[index].known(input);
    if (model::has_input(*sites_[index].node, input) && (!given || given->size() != 1)) {
      return std::nullopt;
    }
    const int64_t at = given ? given->integer(0) : fallback;
    const int64_t counted = at < 0 ? at + length.value_or(0) : at;
    return counted >= 0 && (!length || counted < *length + beyond) ? std::optional(counted) : std::nullopt;
  }

  std::optional<Sequence> split(size_t index) const {
    const model::Site& site = sites_[index];
    const int64_t axis = model::int_attribute(*site.node, "axis", 0);
    const Parts parts(site, axis < 0 ? axis + site.input(0).type.rank().value_or(0) : axis);
    Sequence sequence{parts.length(),
                      [=](Writer& writer, int64_t position) { return parts.at(writer, writer.integer(position)); }};
    sequence.count = [=](Writer& writer) { return parts.count(writer); };
    sequence.element_at = [=](Writer& writer, const Value& position) { return parts.at(writer, position); };
    sequence.joined = [=](Writer& writer, int64_t on, bool is_new) { return parts.joined(writer, on, is_new); };
    return sequence;
  }

  std::optional<Sequence> edit(size_t index, const Sequence& old) const {
    const model::Site& site = sites_[index];
    const bool inserts = site.node->op_type() == "SequenceInsert";
    const auto at = old.length
                        ? position(index, inserts ? 2 : 1, old.length, inserts ? *old.length : -1, inserts ? 1 : 0)
                        : std::nullopt;
    if (!at || (inserts && !model::has_input(*site.node, 1))) {
      return std::nullopt;
    }
    const auto before = [=](int64_t own) { return own < *at ? own : own + (inserts ? -1 : 1); };
    return Sequence{
        *old.length + (inserts ? 1 : -1),
        [=, &site, &old](Writer& writer, int64_t own) {
          return inserts && own == *at ? input_of(writer, site, 1) : old.element(writer, before(own));
        },
        [=, &site, &old](int64_t own) { return inserts && own == *at ? site.input(1).type : old.type(before(own)); }};
  }

  std::optional<Sequence> make(size_t index) const {
    const model::Site& site = sites_[index];
    const std::string& op = site.node->op_type();
    if (op == "SequenceEmpty" || op == "SequenceConstruct" ||
        (op == "Optional" && !site.input(0).type.is_container())) {
      return sequence_of(site, model::reads_of(*site.node));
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
    const auto bodies = model::subgraphs_of(graph_.node(index));
    bool is_known = site.node->op_type() == "SequenceMap" && input(index) != nullptr && bodies.size() == 1 &&
                    bodies[0]->input_size() == site.node->input_size() &&
                    bodies[0]->output_size() == site.node->output_size();
    for (int other = 1; other < site.node->input_size(); ++other) {
      is_known = is_known && (input(index, other) != nullptr || !site.input(other).type.is_container());
    }
    for (int output = 0; is_known && output < site.node->output_size(); ++output) {
      known_[&site.output(output)] = {
          input(index)->length, [=, this, &site](Writer& writer, int64_t position) {
            Values arguments;
            for (int other = 0; other < site.node->input_size(); ++other) {
              const Sequence* own = input(index, other);
              arguments.push_back(own != nullptr ? own->element(writer, position) : input_of(writer, site, other));
            }
            return writer.inline_graph(*bodies[0], arguments).at(output);
          }};
    }
    return is_known;
  }

  static Value concatenate(Writer& writer, const onnx::NodeProto& node, const Sequence& sequence) {
    constexpr int64_t kMostParts = model::kMaxNodes / 8;  // A part that is split off takes several nodes.
    const int64_t axis = model::int_attribute(node, "axis", 0);
    const bool is_new_axis = model::int_attribute(node, "new_axis", 0) != 0;
    if (Value whole = sequence.joined ? sequence.joined(writer, axis, is_new_axis) : Value()) {
      return whole;
    }
    if (sequence.length.value_or(0) == 0 || *sequence.length > kMostParts) {
      return {};
    }
    Values parts;
    for (int64_t position = 0; position < *sequence.length; ++position) {
      const Value part = sequence.element(writer, position);
      parts.push_back(is_new_axis ? unsqueeze(part, {axis}) : part);
    }
    return concat(parts, axis);
  }

  /// At a position that only the engine knows.
  static Value pick(Writer& writer, const Value& given, const Sequence& sequence) {
    constexpr int64_t kMostChoices = 1024;
    const Value count = sequence.count ? sequence.count(writer) : writer.integer(sequence.length.value_or(0));
    const Value position = where(less(given, given.like(0)), given + count, given);
    if (sequence.element_at) {
      return sequence.element_at(writer, position);
    }
    Values elements;
    std::vector<model::Type> types;
    for (int64_t own = 0; own < std::min(sequence.length.value_or(0), kMostChoices); ++own) {
      elements.push_back(sequence.element(writer, own));
      types.push_back(sequence.type(own));
    }
    const auto differs_in_rank = [&](const model::Type& type) {
      return type.rank() && types[0].rank() && type.rank() != types[0].rank();
    };
    const bool can_choose =
        !elements.empty() && std::ssize(elements) == sequence.length && std::ranges::none_of(types, differs_in_rank);
    return can_choose ? choose(elements, types, position) : Value();
  }

  /// The tensor that a reader gives.
  Value read(Writer& writer, size_t index, const Sequence& sequence) const {
    const model::Site& site = sites_[index];
    const std::string& op = site.node->op_type();
    if (op == "ConcatFromSequence") {
      return concatenate(writer, *site.node, sequence);
    }
    if (op == "SequenceLength" || op == "OptionalHasElement") {
      const model::Element element = op == "SequenceLength" ? Proto::INT64 : Proto::BOOL;
      if (sequence.length) {
        return writer.constant(model::integer_array({}, {*sequence.length}, element));
      }
      return sequence.count ? sequence.count(writer) : Value();
    }
    if (const auto at = position(index, 1, sequence.length, 0)) {
      return sequence.element(writer, *at);
    }
    if (!model::has_input(*site.node, 1) || (sequence.length && site.known(1))) {
      return {};
    }
    return pick(writer, reshape(cast(input_of(writer, site, 1), Proto::INT64), std::vector<int64_t>()), sequence);
  }

  void replace_reader(size_t index) {
    const model::Site& site = sites_[index];
    const bool is_plain = site.node->op_type().starts_with("Optional") &&
                          (!model::has_input(*site.node, 0) || site.input(0).type.element() != Proto::UNDEFINED);
    const Sequence plain = sequence_of(site, is_plain ? model::reads_of(*site.node) : std::vector<std::string>());
    const Sequence* sequence = is_plain ? &plain : input(index);
    Writer writer = graph_.writer(index);
    if (const Value result = sequence != nullptr ? read(writer, index, *sequence) : Value()) {
      round_.replace(index, writer, {result}, kHow);
      replaced_.insert(index);
    }
  }

  void remove_unread(const std::vector<size_t>& makers) {
    std::map<const model::Scope::Tensor*, int> readers;
    const auto count = [&](size_t index, int change) {
      for (const std::string& name : sites_[index].node->input()) {
        readers[&sites_[index].scope->find(name)] += change;
      }
    };
    for (size_t index = 0; index < sites_.size(); ++index) {
      count(index, replaced_.contains(index) ? 0 : 1);
    }
    for (const model::Scope& scope : graph_.scopes()) {
      for (const auto& output : scope.graph->output()) {
        ++readers[&scope.find(output.name())];
      }
    }
    for (auto maker = makers.rbegin(); maker != makers.rend(); ++maker) {
      const model::Site& site = sites_[*maker];
      if (std::ranges::all_of(site.node->output(),
                              [&](const std::string& name) { return readers[&site.scope->find(name)] == 0; })) {
        graph_.remove(*maker);
        round_.cure(*maker, kHow);
        count(*maker, -1);
      }
    }
  }

  Round& round_;
  model::Graph& graph_;
  const std::vector<model::Site>& sites_;
  std::map<const model::Scope::Tensor*, Sequence> known_;
  std::set<size_t> replaced_;
};

}  // namespace

void follow_sequences(Round& round) { SequenceRewriter(round).rewrite(); }

}  // namespace plugsmith::plan
