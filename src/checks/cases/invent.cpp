#include "checks/cases/invent.h"

#include <cmath>

#include "checks/oracle/precise.h"
#include "model/definitions.h"

namespace plugsmith::checks {
namespace {

using model::Array;
using Proto = onnx::TensorProto;

/// The first node that reads an input, and as which of its own.
std::pair<const onnx::NodeProto*, int> reader_of(const compiler::Region& region, const std::string& name) {
  for (const onnx::NodeProto& node : region.nodes) {
    if (const auto found = std::ranges::find(node.input(), name); found != node.input().end()) {
      return {&node, static_cast<int>(found - node.input().begin())};
    }
  }
  return {&onnx::NodeProto::default_instance(), 0};
}

/// Indices that never repeat, where repeats would leave the result undefined: each update's own place, backwards.
std::optional<int64_t> distinct_index(const onnx::NodeProto& reader, const Array& indices, int64_t offset) {
  const std::string& op = reader.op_type();
  if (op == "MaxUnpool") {
    return indices.size() - 1 - offset;
  }
  if (!op.starts_with("Scatter") || model::string_attribute(reader, "reduction", "none") != "none" ||
      indices.rank() == 0) {
    return std::nullopt;
  }
  const int64_t last = indices.extents.back();
  if (op == "ScatterND") {
    return offset % last == 0 ? indices.size() / last - 1 - offset / last : 0;
  }
  const int64_t axis = (model::int_attribute(reader, "axis", 0) + indices.rank()) % indices.rank();
  return indices.extents.at(axis) - 1 -
         offset / model::volume({indices.extents.begin() + axis + 1, indices.extents.end()}) % indices.extents.at(axis);
}

/// The lengths of the axes that a gather's or a scatter's indices take turns to address. Empty if they are not known.
model::Extents indexed_lengths(const compiler::Region& region, const onnx::NodeProto& reader,
                               const InputExtents& shapes, const model::Extents& indices) {
  const std::string& op = reader.op_type();
  const auto data = std::ranges::find(region.inputs, reader.input(0), &op::Port::tensor);
  if (!(op.starts_with("Gather") || op.starts_with("Scatter")) || data == region.inputs.end()) {
    return {};
  }
  const model::Extents& extents = shapes[data - region.inputs.begin()];
  const bool has_tuples = op.ends_with("ND") && !indices.empty();
  int64_t first = model::int_attribute(reader, has_tuples ? "batch_dims" : "axis", 0);
  first += first < 0 ? std::ssize(extents) : 0;
  const int64_t end = first + (has_tuples ? indices.back() : 1);
  return first < 0 || end > std::ssize(extents) ? model::Extents()
                                                : model::Extents(extents.begin() + first, extents.begin() + end);
}

/// Whether integers of a few digits mean the same to it as small ones, and cannot overflow.
bool takes_any_integer(const onnx::NodeProto& node) {
  return never_rounds(node) || is_one_of(node, "Add CumSum Div Mod Mul ReduceSum Sub");
}

double invent_magnitude(Magnitudes magnitudes, model::Element element, double chance, std::mt19937& random) {
  const bool is_half = element == Proto::FLOAT16;
  switch (magnitudes) {
    case Magnitudes::kEdges: return random() % 3 == 0 ? static_cast<double>(random() % 6) / 2 : 4 * chance;
    case Magnitudes::kLarge: return 1 + (is_half ? 9 : 39) * chance * chance;  // The exponential stays finite.
    case Magnitudes::kHuge: return 1 + 199 * chance;
    case Magnitudes::kTiny: return std::exp2(is_half ? -7 - 7 * chance : -13 - 24 * chance);
    default: return chance;
  }
}

double invent_real(const onnx::NodeProto& reader, int position, const Array& array, bool is_first,
                   const ValueStyle& style, std::mt19937& random) {
  const std::string& op = reader.op_type();
  const double chance = std::uniform_real_distribution<double>()(random);
  if (position > 0 && (op.ends_with("Linear") || op.starts_with("QLinear") || op.ends_with("Loss"))) {
    return 0.02 + 0.1 * chance;  // A scale
  }
  if (op == "Bernoulli" || (op == "Dropout" && position == 1)) {
    return op == "Bernoulli" ? chance : 0.2 + 0.2 * chance;
  }
  if (style.magnitudes == Magnitudes::kOrdinary) {
    return style.signs == Signs::kAny ? 2 * chance - 1 : 0.1 + 0.9 * chance;
  }
  const double magnitude = invent_magnitude(style.magnitudes, array.element, chance, random);
  if (magnitude == 0) {
    return style.signs == Signs::kAny || (style.signs == Signs::kNotNegative && is_first) ? 0 : 1;
  }
  return style.signs == Signs::kAny && random() % 2 == 0 ? -magnitude : magnitude;
}

void invent_integers(const compiler::Region& region, int input, const InputExtents& shapes, const ValueStyle& style,
                     Array& array, std::mt19937& random) {
  const auto [reader, position] = reader_of(region, region.inputs[input].tensor);
  const int64_t least = reader->op_type() == "Pow" ? 1 : style.least;  // 0 to a negative power is no integer.
  const model::Extents lengths = style.spreads_integers && position == 1
                                     ? indexed_lengths(region, *reader, shapes, array.extents)
                                     : model::Extents();
  const bool is_large = style.spreads_integers && std::ranges::all_of(region.nodes, takes_any_integer);
  const bool is_signed = model::name_of(array.element).starts_with("int");
  for (int64_t offset = 0, count = array.size(); offset < count; ++offset) {
    const double chance = std::uniform_real_distribution<double>()(random);
    int64_t value = least < 0 ? 0 : least + static_cast<int64_t>(3 * chance);
    if (const auto distinct = position == 1 ? distinct_index(*reader, array, offset) : std::nullopt) {
      value = *distinct;
    } else if (!lengths.empty()) {
      value =
          static_cast<int64_t>(std::floor((2 * chance - 1) * static_cast<double>(lengths[offset % lengths.size()])));
    } else if (is_large) {
      value = static_cast<int64_t>(100 * chance) - (is_signed ? 50 : 0);
      value += value == 0 && position > 0 ? 1 : 0;  // It may be a divisor.
    } else if (style.signs == Signs::kPositive && count > 1) {
      value = count - 1 - offset;
    }
    array.set(offset, static_cast<double>(value));
  }
}

}  // namespace

Array invent_input(const compiler::Region& region, int input, const InputExtents& shapes, const ValueStyle& style,
                   std::mt19937& random) {
  Array array = Array::zeros(region.inputs[input].declared().element(), shapes[input]);
  const auto [reader, position] = reader_of(region, region.inputs[input].tensor);
  const bool is_size = model::is_shape_operand(*reader, position);
  const bool is_real = model::is_float(array.element);
  const bool is_byte = array.element == Proto::UINT8 || array.element == Proto::INT8;
  if (!is_size && !is_real && !is_byte && array.element != Proto::BOOL) {
    invent_integers(region, input, shapes, style, array, random);
    return array.converted(region.inputs[input].carrier);
  }
  for (int64_t offset = 0, count = array.size(); offset < count; ++offset) {
    if (is_size) {
      array.set(offset, static_cast<double>(is_real ? 1 + style.size % 2 : style.size));
    } else if (is_real) {
      array.set(offset, invent_real(*reader, position, array, input == 0, style, random));
    } else {
      const double chance = std::uniform_real_distribution<double>()(random);
      const double flag = reader->op_type() == "Dropout" ? 1 : 2 * chance;  // A Dropout is tried in training mode.
      array.set(offset, std::floor(is_byte ? 1 + 126 * chance : flag));
    }
  }
  return array.converted(region.inputs[input].carrier);
}

}  // namespace plugsmith::checks
