// What the table in restrictions.cpp asks about a node.
#pragma once

#include <cmath>
#include <map>
#include <set>

#include "base/text.h"
#include "model/definitions.h"
#include "model/graph.h"
#include "target/operators.h"

namespace plugsmith::target::conditions {

using model::Element;
using model::Site;
using Proto = onnx::TensorProto;
using S = const Site&;

inline int64_t number(S s, std::string_view name, int64_t fallback = 0) {
  return model::int_attribute(*s.node, name, fallback);
}
inline std::string text(S s, std::string_view name) { return model::string_attribute(*s.node, name, ""); }
inline std::vector<int64_t> numbers(S s, std::string_view name) { return model::ints_attribute(*s.node, name); }
inline bool has_input(S s, int index) { return model::has_input(*s.node, index); }
inline bool has_output(S s, int index) { return model::has_output(*s.node, index); }
inline bool has_later_output(S s) { return has_output(s, 1) || has_output(s, 2) || has_output(s, 3); }
inline Element element(S s, int input) { return s.input(input).type.element(); }
inline int rank(S s, int input, int fallback) { return s.input(input).type.rank().value_or(fallback); }
inline bool is_computed(S s, int input) { return has_input(s, input) && !s.input(input).is_constant; }
inline bool depends_on_data(S s, int input) { return has_input(s, input) && !s.input(input).is_static; }

template <class T>
bool among(const T& value, std::initializer_list<T> values) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

/// 0 if it is not known.
inline double largest_constant(S s, int input) {
  double largest = 0;
  if (const auto values = s.constant(input)) {
    for (int64_t index = 0; index < values->size(); ++index) {
      largest = std::max(largest, std::abs(values->get(index)));
    }
  }
  return largest;
}

/// Infinite if it is not known.
inline double smallest_constant(S s, int input) {
  const auto values = s.constant(input);
  double smallest = INFINITY;
  for (int64_t index = 0; values && index < values->size(); ++index) {
    smallest = std::min(smallest, values->get(index));
  }
  return smallest;
}

/// -1 if it is not known.
inline int64_t extent(S s, int input, int64_t axis) {
  const model::Extents extents = s.input(input).type.extents();
  axis += axis < 0 ? std::ssize(extents) : 0;
  return axis >= 0 && axis < std::ssize(extents) ? extents[axis] : -1;
}

inline bool has_dynamic_axis(S s, int input, int64_t axis) {
  return axis >= -rank(s, input, 0) && axis < rank(s, input, 0) && extent(s, input, axis) < 0;
}

inline const onnx::GraphProto& main_graph(S s) {
  const model::Scope* top = s.scope;
  while (top->outer != nullptr) {
    top = top->outer;
  }
  return *top->graph;
}

inline bool has_control_flow(S s) {
  return std::ranges::any_of(main_graph(s).node(),
                             [](const onnx::NodeProto& node) { return model::is_one_of(node, "If Loop Scan"); });
}

inline bool slices_first_axes(S s) {
  return has_input(s, 1) && !has_input(s, 3) && extent(s, 1, 0) >= 0 && extent(s, 1, 0) < rank(s, 0, 0);
}

/// Whether the extent is certainly one of the model's dynamic ones. TensorRT often knows others that inference does
/// not.
inline bool follows_input(S s, int input, int axis) {
  if (!has_dynamic_axis(s, input, axis)) {
    return false;
  }
  const auto& dims = s.input(input).type.shape().dim();
  const std::string& symbol = dims[axis < 0 ? axis + dims.size() : axis].dim_param();
  const auto has_symbol = [&](const onnx::ValueInfoProto& value) {
    return std::ranges::count(model::Type(&value.type()).shape().dim(), symbol,
                              &onnx::TensorShapeProto::Dimension::dim_param) > 0;
  };
  return s.input(input).is_model_input || (!symbol.empty() && std::ranges::any_of(main_graph(s).input(), has_symbol));
}

inline bool any_follows_input(S s, int input, int first_axis) {
  bool found = false;
  for (int axis = first_axis; axis < rank(s, input, 0); ++axis) {
    found |= follows_input(s, input, axis);
  }
  return found;
}

/// Whether some extent of the first input is one of the model's dynamic ones, or is computed from such, as by a
/// convolution.
inline bool has_extent_from_input(S s) {
  for (const model::Site* site = &s; !any_follows_input(*site, 0, 0);) {
    const std::optional<size_t> producer = site->scope->producer(site->node->input(0));
    if (!producer || !site->input(0).type.has_dynamic_extent() || !has_input(site->scope->site(*producer), 0)) {
      return false;
    }
    site = &site->scope->site(*producer);
    for (int input = 1; input < site->node->input_size(); ++input) {
      if (model::is_shape_operand(*site->node, input) && has_input(*site, input) && !site->known(input)) {
        return false;  // Inference may have lost a fixed extent there.
      }
    }
  }
  return true;
}

/// The parser turns a ConvTranspose's output_shape into pads, of which only those at the end may be negative.
inline bool misses_output_shape(S s) {
  const auto wanted = numbers(s, "output_shape");
  const model::Extents input = s.input(0).type.extents();
  const model::Extents kernel = s.input(1).type.extents();
  if (wanted.empty() || !among<std::string>(text(s, "auto_pad"), {"", "NOTSET"}) || input.size() != wanted.size() + 2 ||
      kernel.size() != input.size()) {
    return false;
  }
  bool found = any_follows_input(s, 0, 2);
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    const auto of = [&](std::string_view name, int64_t fallback) {
      const auto values = numbers(s, name);
      return static_cast<double>(axis < values.size() ? values[axis] : fallback);
    };
    const double full = of("strides", 1) * static_cast<double>(input[axis + 2] - 1) + of("output_padding", 0) +
                        of("dilations", 1) * static_cast<double>(kernel[axis + 2] - 1) + 1;
    found |= input[axis + 2] >= 0 && kernel[axis + 2] >= 0 && static_cast<double>(wanted[axis]) > full + 1;
  }
  return found;
}

/// Whether a Resize changes an axis before the last `inner`.
inline bool resizes_outer_axis(S s, int inner) {
  const model::Extents before = s.input(0).type.extents();
  const model::Extents after = s.output(0).type.extents();
  const auto scales = s.constant(s.opset < 11 ? 1 : 2);
  const bool has_scales = scales && scales->size() == std::ssize(before) && numbers(s, "axes").empty();
  bool found = false;
  for (int axis = 0; axis + inner < std::ssize(before); ++axis) {
    found |= has_scales ? scales->get(axis) != 1
                        : after.size() == before.size() && std::min(before[axis], after[axis]) >= 0 &&
                              before[axis] != after[axis];
  }
  return found;
}

inline bool blocks_outer_axis(S s) {
  const int64_t axis = number(s, "axis", 1);
  return number(s, "block_size") > 0 && (axis < 0 ? axis : axis - rank(s, 0, 0)) < -2;
}

/// TensorRT's limit on the elements of a window depends on its number of axes.
inline bool has_large_window(const model::Extents& window) {
  double elements = 1;
  for (const int64_t extent : window) {
    elements *= static_cast<double>(extent);
  }
  return elements >= (window.size() < 3 ? 1e5 : 1e8);
}

inline model::Extents kernel_of(S s) {
  const model::Extents weights = s.input(1).type.extents();
  return {weights.begin() + std::min<int64_t>(2, std::ssize(weights)), weights.end()};
}

/// 0 if it is not known.
inline int64_t top_count(S s) {
  const auto given = s.known(1);
  return given && given->size() == 1 ? given->integer(0) : number(s, "k");
}

/// Whether a TopK takes all of an axis whose extent is not known.
inline bool sorts_dynamic_axis(S s) {
  const model::PartialValues* count = s.input(1).deduced;
  const int64_t axis = number(s, "axis", -1);
  return count != nullptr && count->dim_size() == 1 && has_dynamic_axis(s, 0, axis) &&
         model::are_equal(count->dim(0),
                          s.input(0).type.shape().dim(static_cast<int>(axis < 0 ? axis + rank(s, 0, 0) : axis)));
}

inline bool lacks_axis_of_scales(S s) {
  return model::find_attribute(*s.node, "axis") == nullptr && rank(s, 1, 0) == 1 && extent(s, 1, 0) != 1;
}

inline bool is_dilated(S s) {
  const auto dilations = numbers(s, "dilations");
  return std::any_of(dilations.begin(), dilations.end(), [](int64_t step) { return step != 1; });
}

inline bool has_uneven_pads(S s) {
  const auto pads = numbers(s, "pads");
  const auto half = pads.begin() + std::ssize(pads) / 2;
  return !std::equal(pads.begin(), half, half);
}

inline bool directions_differ(S s) {
  const onnx::AttributeProto* activations = model::find_attribute(*s.node, "activations");
  if (text(s, "direction") != "bidirectional" || activations == nullptr) {
    return false;
  }
  const auto& names = activations->strings();
  return !std::equal(names.begin(), names.begin() + names.size() / 2, names.begin() + names.size() / 2);
}

/// Whether one of an Einsum's labels has two extents.
inline bool broadcasts_label(S s) {
  std::string equation = text(s, "equation");
  std::erase(equation, ' ');
  const auto terms = split(equation.substr(0, equation.find('-')), ',');
  std::map<char, int64_t> extents;
  for (int input = 0; input < std::ssize(terms) && equation.find('.') == std::string::npos; ++input) {
    for (int axis = 0; axis < std::ssize(terms[input]); ++axis) {
      const int64_t own = extent(s, input, axis);
      if (own >= 0 && extents.try_emplace(terms[input][axis], own).first->second != own) {
        return true;
      }
    }
  }
  return false;
}

inline bool has_mixed_types(S s) {
  std::set<Element> elements;
  for (int input = 0; input < s.node->input_size(); ++input) {
    elements.insert(element(s, input));
  }
  elements.erase(Proto::UNDEFINED);
  return elements.size() > 1;
}

inline bool scatters_more_than_fits(S s) {
  const int64_t room = extent(s, 0, number(s, "axis"));
  return among<std::string>(text(s, "reduction"), {"", "none"}) && room >= 0 && extent(s, 1, number(s, "axis")) > room;
}

inline bool has_advanced_equation(S s) {
  const std::string equation = text(s, "equation");
  const auto repeats = [](std::string term) {
    std::erase(term, ' ');
    return std::set(term.begin(), term.end()).size() < term.size();
  };
  const auto terms = split(equation.substr(0, equation.find('-')), ',');
  return equation.find('.') != std::string::npos || std::any_of(terms.begin(), terms.end(), repeats);
}

inline bool mask_is_short(S s) {
  const model::Extents keys = s.input(1).type.extents();
  const model::Extents mask = s.input(3).type.extents();
  return keys.size() >= 2 && !mask.empty() && mask.back() > 1 && mask.back() < keys[keys.size() - 2];
}

inline bool scales_lack_axes(S s) {
  const auto axes = numbers(s, "axes");
  return is_computed(s, 2) && !axes.empty() &&
         (std::ssize(axes) != rank(s, 0, 0) || !std::is_sorted(axes.begin(), axes.end()));
}

inline bool pads_freely(S s) {
  const auto given = s.constant(1);
  const std::vector<int64_t> pads = given ? given->integers() : numbers(s, "pads");
  bool is_free = is_computed(s, 1) || is_computed(s, 2) || largest_constant(s, 2) != 0 ||
                 model::float_attribute(*s.node, "value", 0) != 0 ||
                 !among<std::string>(text(s, "mode"), {"", "constant"});
  for (size_t index = 0, axes = pads.size() / 2; index < 2 * axes; ++index) {
    is_free |= pads[index] != 0 && index % axes + 2 < axes;
  }
  return is_free;
}

inline bool is_made_by(S s, int input, std::string_view op_type) {
  return s.input(input).producer != nullptr && s.input(input).producer->op_type() == op_type;
}
inline bool is_integer(Element type) { return among(type, {Proto::INT32, Proto::INT64}); }
inline bool is_16_bit(Element type) { return among(type, {Proto::FLOAT16, Proto::BFLOAT16}); }
inline bool has_bfloat16_input(S s) { return element(s, 0) == Proto::BFLOAT16 || element(s, 1) == Proto::BFLOAT16; }
inline bool is_quantized(Element type) { return among(type, {Proto::FLOAT8E4M3FN, Proto::INT4, Proto::FLOAT4E2M1}); }

/// Whether an operator that does more than convert has an input that satisfies `test`.
template <class Test>
bool computes_on(S s, Test test) {
  const std::string& op = s.node->op_type();
  if (among<std::string>(op, {"Cast", "CastLike", "Identity"}) || op.ends_with("uantizeLinear")) {
    return false;
  }
  for (int index = 0; index < s.node->input_size(); ++index) {
    if (test(s.input(index))) {
      return true;
    }
  }
  return false;
}

/// The parser makes a constant of that type int32.
inline bool is_uint8(const model::Scope::Tensor& tensor) {
  return !tensor.is_constant && tensor.type.element() == Proto::UINT8;
}

/// A QuantizeLinear has a rule of its own.
inline bool has_inner_uint8(S s) {
  if (s.in_subgraph()) {
    return is_uint8(s.input(0)) || is_uint8(s.output(0));
  }
  const bool is_output = has_output(s, 0) && std::ranges::count(s.scope->graph->output(), s.node->output(0),
                                                                &onnx::ValueInfoProto::name) > 0;
  return is_uint8(s.output(0)) &&
         (model::is_one_of(*s.node, "If Loop") || (!is_output && model::is_one_of(*s.node, "Cast CastLike Identity")));
}

inline bool is_int8_constant(const model::Scope::Tensor& tensor) {
  return tensor.is_constant && tensor.type.element() == Proto::INT8;
}

/// An Identity or a Cast to int8 may be making a zero point, which the parser reads through them.
inline bool misuses_int8_constant(S s) {
  const std::string& op = s.node->op_type();
  if (op == "DequantizeLinear") {
    return is_int8_constant(s.input(0)) && is_made_by(s, 0, "Identity");
  }
  if (op.starts_with("Cast")) {
    return is_int8_constant(s.input(0)) && s.output(0).type.element() != Proto::INT8;
  }
  return !among<std::string>(op, {"Shape", "Size"}) && !is_stock_plugin(op) && model::subgraphs_of(*s.node).empty() &&
         computes_on(s, is_int8_constant);
}

inline bool gives_widened_uint8(S s) {
  return s.output(0).type.element() == Proto::UINT8 && !computes_on(s, is_uint8) &&
         computes_on(s, [](const auto& tensor) { return tensor.type.element() == Proto::UINT8; }) &&
         std::ranges::count(s.scope->graph->output(), s.node->output(0), &onnx::ValueInfoProto::name) > 0;
}

inline bool misfits_stock_attention(S s) {
  const auto differs = [&](int input) {
    return element(s, 0) != Proto::UNDEFINED && !among(element(s, input), {Proto::UNDEFINED, element(s, 0)});
  };
  return element(s, 1) == Proto::INT64 || element(s, 2) == Proto::INT64 || element(s, 0) == Proto::BFLOAT16 ||
         differs(3) || differs(4);
}

}  // namespace plugsmith::target::conditions
