#include "spec/extract.h"

#include <set>

#include "base/text.h"
#include "compiler/print/code.h"
#include "operator/plugin_node.h"
#include "spec/spec.h"
#include "target/verdict.h"

namespace plugsmith::spec {
namespace {

using onnx::AttributeProto;

/// One input or output, in each node that has it.
struct Slot {
  bool is_input;
  int index;
  std::vector<const model::Scope::Tensor*> tensors;  ///< Null where the node lacks it

  /// Nothing if it is unknown in all, or differs.
  std::optional<int> rank() const {
    const std::set<int> all = ranks();
    return all.size() == 1 ? std::optional(*all.begin()) : std::nullopt;
  }

  std::set<int> ranks() const {
    std::set<int> all;
    for (const auto* tensor : tensors) {
      if (tensor != nullptr && tensor->type.rank()) {
        all.insert(*tensor->type.rank());
      }
    }
    return all;
  }

  /// In each node: a number, a symbol in quotes, or nothing.
  std::vector<std::string> extents(int axis) const {
    std::vector<std::string> all;
    for (const auto* tensor : tensors) {
      const bool is_known = tensor != nullptr && axis < tensor->type.rank().value_or(0);
      const std::string symbol = is_known ? tensor->type.shape().dim(axis).dim_param() : "";
      all.push_back(is_known && tensor->type.extents()[axis] >= 0 ? std::to_string(tensor->type.extents()[axis])
                    : symbol.empty()                              ? ""
                                                                  : "'" + symbol);
    }
    return all;
  }
};

std::vector<Slot> slots_of(const Uses& uses) {
  std::vector<Slot> slots;
  for (const bool is_input : {true, false}) {
    int count = 0;
    for (const auto* site : uses) {
      count = std::max(count, is_input ? site->node->input_size() : site->node->output_size());
    }
    for (int index = 0; index < count; ++index) {
      Slot& slot = slots.emplace_back(Slot{is_input, index, {}});
      for (const model::Site* site : uses) {
        const bool has_it = is_input ? model::has_input(*site->node, index) : model::has_output(*site->node, index);
        slot.tensors.push_back(!has_it ? nullptr : is_input ? &site->input(index) : &site->output(index));
      }
    }
  }
  return slots;
}

/// The number that an extent is wherever it is known.
std::optional<std::string> fixed_value(const Slot& slot, int axis) {
  std::set<std::string> values;
  const std::vector<std::string> all = slot.extents(axis);
  for (size_t use = 0; use < all.size(); ++use) {
    if (slot.tensors[use] != nullptr && slot.tensors[use]->type.rank()) {
      values.insert(all[use]);
    }
  }
  return values.size() == 1 && parse_integer(*values.begin()) ? std::optional(*values.begin()) : std::nullopt;
}

std::string datatype_of(const AttributeProto& attribute) {
  const auto is_wide = [](int64_t value) { return !std::in_range<int32_t>(value); };
  switch (attribute.type()) {
    case AttributeProto::INT: return is_wide(attribute.i()) ? "int64" : "int32";
    case AttributeProto::INTS: return std::ranges::any_of(attribute.ints(), is_wide) ? "int64[]" : "int32[]";
    case AttributeProto::FLOAT: return "float32";
    case AttributeProto::FLOATS: return "float32[]";
    case AttributeProto::STRING:
    case AttributeProto::STRINGS: return "char[]";
    case AttributeProto::TENSOR: return model::is_float(model::element_of(attribute.t())) ? "float32[]" : "int64[]";
    default: return std::string(kUnknownMark);
  }
}

/// Empty if it is too long to be worth showing.
std::string example_of(const AttributeProto& attribute) {
  const std::string text = attribute.has_i()             ? std::to_string(attribute.i())
                           : attribute.has_f()           ? fmt::format("{}", attribute.f())
                           : attribute.has_s()           ? yaml_word(attribute.s())
                           : !attribute.ints().empty()   ? fmt::format("[{}]", fmt::join(attribute.ints(), ", "))
                           : !attribute.floats().empty() ? fmt::format("[{}]", fmt::join(attribute.floats(), ", "))
                                                         : "";
  return text.size() <= 200 ? text : "";
}

std::string print_attributes(const Uses& uses, bool is_tpg) {
  std::map<std::string, std::vector<const AttributeProto*>> by_name;
  for (const model::Site* site : uses) {
    for (const AttributeProto& one : site->node->attribute()) {
      by_name[one.name()].push_back(&one);
    }
  }
  std::erase_if(by_name, [](const auto& entry) { return op::is_key_attribute(entry.first); });
  std::string text = by_name.empty() ? "" : "  attributes:\n";
  for (const auto& [name, all] : by_name) {
    std::string type = datatype_of(*all[0]);
    for (const AttributeProto* other : all) {  // The one that can hold the others
      const std::string own = datatype_of(*other);
      const auto width = [](const std::string& one) {
        return one.starts_with("float") ? 2 : one.starts_with("int64") ? 1 : 0;
      };
      type = split(width(own) > width(type) ? own : type, '[')[0] +
             (own.ends_with(']') || type.ends_with(']') ? "[]" : "");
    }
    text += fmt::format("    {}:\n      datatype: {}\n", yaml_word(name), type);
    if (all.size() < uses.size()) {
      text += fmt::format("      default_value: {}  # Some nodes lack it.\n", kUnknownMark);
    } else if (!is_tpg && !example_of(*all[0]).empty()) {
      text += fmt::format("      example: {}\n", example_of(*all[0]));
    }
  }
  return text;
}

std::vector<std::string> combinations_of(const Uses& uses, const std::vector<Slot>& slots) {
  std::vector<std::string> all;
  for (size_t use = 0; use < uses.size(); ++use) {
    std::vector<std::string> types;
    for (const Slot& slot : slots) {
      const auto present = std::ranges::find_if(slot.tensors, [](const auto* tensor) { return tensor != nullptr; });
      const auto* tensor = slot.tensors[use] != nullptr || present == slot.tensors.end() ? slot.tensors[use] : *present;
      types.emplace_back(tensor == nullptr ? "float32"
                         : tensor->type.element() == onnx::TensorProto::UNDEFINED
                             ? std::string(kUnknownMark)
                             : model::name_of(tensor->type.element()));
    }
    if (std::string text = fmt::format("{}", fmt::join(types, "+")); std::ranges::count(all, text) == 0) {
      all.push_back(std::move(text));
    }
  }
  std::erase_if(all, [known = all](const std::string& text) {  // Another node may tell what this one does not.
    const auto agree = [](const std::string& a, const std::string& b) { return a == kUnknownMark || a == b; };
    return std::ranges::any_of(known, [&](const std::string& other) {
      return other != text && std::ranges::equal(split(text, '+'), split(other, '+'), agree);
    });
  });
  return all;
}

std::string print_combinations(const std::vector<std::string>& combinations) {
  return fmt::format("  support_format_combination:\n    - {}\n", fmt::join(combinations, "\n    - "));
}

class ShapeNamer {
 public:
  ShapeNamer(const Uses& uses, const std::vector<Slot>& slots) : uses_(uses) {
    for (const model::Site* site : uses) {
      for (const AttributeProto& attribute : site->node->attribute()) {
        used_.insert(attribute.name());
      }
    }
    const auto varies = [](const Slot& slot) { return slot.is_input && slot.ranks().size() > 1; };
    const auto found = std::ranges::find_if(slots, varies);
    pattern_ = found != slots.end() ? &*found : nullptr;
  }

  std::string tensor_name(const Slot& slot) {
    const onnx::NodeProto& node = *uses_[0]->node;
    const auto& names = slot.is_input ? node.input() : node.output();
    const std::string own = slot.index < names.size() ? names[slot.index].substr(names[slot.index].rfind('.') + 1) : "";
    const bool is_telling = own == plain_name(own) && own.size() <= 24 && !is_reserved_in_cpp(own);
    return fresh(is_telling ? own : fmt::format("{}_{}", slot.is_input ? "input" : "output", slot.index));
  }

  std::string shape(const Slot& slot) {
    if (std::ranges::count(slot.tensors, nullptr) == std::ssize(slot.tensors) && slot.is_input) {
      return "[]";  // No node has it.
    }
    if (!slot.rank()) {
      return is_like_pattern(slot) ? "[...]" : std::string(kUnknownMark);
    }
    std::vector<std::string> extents;
    for (int axis = 0; axis < *slot.rank(); ++axis) {
      extents.push_back(fixed_value(slot, axis).value_or(""));
      extents.back() = extents.back().empty() ? symbol(slot, axis) : extents.back();
    }
    return fmt::format("[{}]", fmt::join(extents, ", "));
  }

 private:
  bool is_like_pattern(const Slot& slot) const {
    bool is_like = pattern_ != nullptr && slot.ranks() == pattern_->ranks();
    for (int axis = 0; axis < kMaxRank && is_like; ++axis) {
      is_like = slot.extents(axis) == pattern_->extents(axis);
    }
    return is_like;
  }

  std::string fresh(const std::string& stem) { return claim_name(used_, stem); }

  std::string symbol(const Slot& slot, int axis) {
    const std::vector<std::string> own = slot.extents(axis);
    const bool is_known = std::ranges::any_of(own, [](const std::string& one) { return !one.empty(); });
    for (const auto& [other, name] : symbols_) {
      if (is_known &&
          std::ranges::equal(own, other, [](const auto& a, const auto& b) { return a.empty() || a == b; })) {
        return name;
      }
    }
    if (!slot.is_input) {
      return "-1";
    }
    const bool has_name = own[0].starts_with('\'') && !own[0].starts_with("'unk__") && own[0].size() <= 24;
    const std::string name = fresh(has_name ? plain_name(own[0]) : fmt::format("D{}", symbols_.size()));
    return yaml_word(name) == name ? symbols_.emplace_back(own, name).second
                                   : symbols_.emplace_back(own, fresh(name + "0")).second;
  }

  const Uses& uses_;
  const Slot* pattern_;
  std::set<std::string> used_;
  std::vector<std::pair<std::vector<std::string>, std::string>> symbols_;
};

std::string heading(const Slot& slot) { return slot.index > 0 ? "" : slot.is_input ? "  inputs:\n" : "  outputs:\n"; }

bool is_optional(const Slot& slot) { return slot.is_input && std::ranges::count(slot.tensors, nullptr) > 0; }

}  // namespace

std::vector<Uses> find_uses(const model::Graph& graph, const std::function<bool(const model::Site&)>& wanted) {
  std::vector<Uses> all;
  std::map<std::string, size_t> positions;
  for (const model::Site& site : graph.sites()) {
    if (wanted(site)) {
      const size_t position = positions.try_emplace(site.node->op_type(), all.size()).first->second;
      all.resize(positions.size());
      all[position].push_back(&site);
    }
  }
  return all;
}

std::string extract_spec(const Uses& uses) {
  const onnx::NodeProto& first = *uses[0]->node;
  const std::vector<Slot> slots = slots_of(uses);
  const bool needs_domain = target::is_built_in(first.op_type()) && !model::is_standard(first.domain());
  std::string text = fmt::format(
      "# From {}, the first being {}\n{}:\n{}{}", count_of(uses.size(), "node"), quote(model::label_of(first)),
      yaml_word((needs_domain ? first.domain() + "::" : "") + first.op_type()), print_attributes(uses, false),
      std::ranges::any_of(slots, &Slot::is_input) ? "" : "  inputs: {}\n");
  ShapeNamer namer(uses, slots);
  for (const Slot& slot : slots) {
    const std::string name = namer.tensor_name(slot);
    const std::string shape = namer.shape(slot);
    text += fmt::format("{}    {}: {{shape: {}{}}}{}\n", heading(slot), yaml_word(name), shape,
                        is_optional(slot) ? ", optional: true" : "",
                        shape.find("-1") != std::string::npos
                            ? "  # Give each -1 a formula, or set it in the scaffold's `shapes`."
                            : "");
  }
  return text + print_combinations(combinations_of(uses, slots)) +
         "  # reference: FILE.py:FUNCTION  # In NumPy or PyTorch, for the checks\n";
}

std::string extract_tpg_spec(const Uses& uses, const TpgHints& hints) {
  const std::vector<Slot> slots = slots_of(uses);
  const std::string& op_type = uses[0]->node->op_type();
  const auto inputs = static_cast<size_t>(std::ranges::count(slots, true, &Slot::is_input));
  if (hints.inputs.size() > inputs || hints.outputs.size() > slots.size() - inputs) {
    throw Error("--io_tensors: {} has {} and {}, but there are more shapes than that", quote(op_type),
                count_of(inputs, "input"), count_of(slots.size() - inputs, "output"));
  }
  std::string text =
      fmt::format("{}:\n  plugin_type: IPluginV2DynamicExt\n{}", yaml_word(op_type), print_attributes(uses, true));
  for (const Slot& slot : slots) {
    std::vector<std::string> extents;
    bool agrees = slot.rank().has_value();
    for (int axis = 0; axis < slot.rank().value_or(0); ++axis) {
      extents.push_back(fixed_value(slot, axis).value_or("-1"));
      agrees &= extents.back() != "-1" || std::ranges::none_of(slot.extents(axis), [](const auto& one) {
                  return parse_integer(one).has_value();
                });
    }
    const std::vector<std::string>& given = slot.is_input ? hints.inputs : hints.outputs;
    const std::string shape = slot.index < std::ssize(given) ? given[slot.index]
                              : agrees                       ? fmt::format("{}", fmt::join(extents, "x"))
                                                             : std::string(kUnknownMark);
    const bool is_plain =
        !shape.empty() && !shape.starts_with("0x") && shape.find_first_not_of("-x0123456789") == std::string::npos;
    text +=
        fmt::format("{}    tpg_{}_{}:\n      shape: {}\n{}", heading(slot), slot.is_input ? "input" : "output",
                    slot.index, is_plain ? shape : yaml_word(shape), is_optional(slot) ? "      optional: true\n" : "");
  }
  std::vector<std::string> combinations;
  std::ranges::transform(hints.combinations, std::back_inserter(combinations), yaml_word);
  return text + print_combinations(combinations.empty() ? std::vector{std::string(kUnknownMark)} : combinations);
}

}  // namespace plugsmith::spec
