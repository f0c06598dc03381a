#include "host/samples.h"

#include <random>

#include "base/text.h"
#include "compiler/compile.h"
#include "host/defined.h"
#include "host/inputs.h"
#include "model/definitions.h"
#include "model/weights.h"

namespace plugsmith::host {
namespace {

using model::Array;
using Proto = onnx::TensorProto;

struct Guess {
  int64_t extent;        ///< Of the last axis, if it is dynamic
  int64_t spread;        ///< How much shorter each axis before that is
  int64_t size;          ///< For inputs that are shapes, axes or counts
  int64_t least;         ///< Integers run from here up to `least + 2`.
  bool is_tame = false;  ///< Then reals are positive, and the integers of a tensor do not repeat.
};

constexpr Guess kOdd[] = {{11, 2, 3, 0}, {7, 0, 7, 0}, {7, 0, 1, 1}, {3, 0, 2, 0}, {2, 0, 0, -1}, {1, 0, 1, -1}};
constexpr Guess kAligned[] = {{16, 4, 8, 0}, {8, 0, 8, 0}, {8, 0, 1, 1}, {16, 0, 2, 0}, {4, 0, 4, -1}, {32, 0, 0, -1}};

/// The first node that reads an input, and as which of its own.
std::pair<const onnx::NodeProto*, int> reader_of(const onnx::FunctionProto& region, const std::string& name) {
  for (const onnx::NodeProto& node : region.node()) {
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

model::Extents invent_extents(model::Extents extents, const Guess& guess) {
  for (int64_t axis = 0, last = std::ssize(extents) - 1; axis <= last; ++axis) {
    if (extents[axis] < 0) {
      extents[axis] = std::max<int64_t>(guess.extent - guess.spread * (last - axis), guess.spread == 0 ? 1 : 2);
    }
  }
  return extents;
}

/// From a number that is uniform in [0, 1).
double invent_real(const onnx::NodeProto& reader, int position, const Guess& guess, double chance) {
  const std::string& op = reader.op_type();
  const bool is_scale = position > 0 && (op.ends_with("Linear") || op.starts_with("QLinear") || op.ends_with("Loss"));
  return is_scale ? 0.02 + 0.1 * chance : guess.is_tame ? 0.1 + 0.9 * chance : 2 * chance - 1;
}

Array invent(const onnx::FunctionProto& region, int input, const Guess& guess, std::mt19937& random) {
  const model::Type type(&region.value_info().at(input).type());
  Array array = Array::zeros(type.element(), invent_extents(type.extents(), guess));
  const auto [reader, position] = reader_of(region, region.input(input));
  const bool is_size = model::is_shape_operand(*reader, position);
  const int64_t least = reader->op_type() == "Pow" ? 1 : guess.least;  // 0 to a negative power is no integer.
  const bool is_byte = array.element == Proto::UINT8 || array.element == Proto::INT8;
  for (int64_t offset = 0, count = array.size(); offset < count; ++offset) {
    const double chance = std::uniform_real_distribution<double>()(random);
    if (is_size) {
      array.set(offset, static_cast<double>(model::is_float(array.element) ? 1 + guess.size % 2 : guess.size));
    } else if (model::is_float(array.element)) {
      array.set(offset, invent_real(*reader, position, guess, chance));
    } else if (is_byte || array.element == Proto::BOOL) {
      array.set(offset, std::floor(is_byte ? 1 + 126 * chance : 2 * chance));
    } else {
      const int64_t few = least < 0 ? 0 : least + static_cast<int64_t>(3 * chance);
      const int64_t any = guess.is_tame && count > 1 ? count - 1 - offset : few;
      array.set(offset,
                static_cast<double>(position == 1 ? distinct_index(*reader, array, offset).value_or(any) : any));
    }
  }
  return array.converted(compiler::carrier_of(array.element, region.doc_string() == compiler::kNarrow));
}

std::optional<Array> weights_of(const model::Model& model, const model::Site& site, int input) {
  std::optional<Array> values = site.constant(input);
  for (const Proto& initializer : model.proto.graph().initializer()) {
    if (!values && site.input(input).is_constant && initializer.name() == site.node->input(input)) {
      values = model::read_tensor(initializer, model.path);
    }
  }
  return values;
}

/// A plugin for TensorRT 8 takes a shape input as extents.
Array as_taken(const onnx::FunctionProto& region, const Array& sizes) {
  model::Extents extents = {0};
  for (int64_t index = 0; index < sizes.size(); ++index) {
    extents.push_back(sizes.integer(index));
  }
  return region.doc_string() == compiler::kNarrow ? Array::zeros(Proto::INT32, extents) : sizes;
}

}  // namespace

std::optional<std::vector<Array>> sample_users(const model::Tuned& users, const model::Site& site,
                                               const model::Model& model, bool aligned) {
  if (!aligned && std::ranges::all_of(site.input_types(), [](const model::Type& type) {
        return type.rank() && !type.has_dynamic_extent();
      })) {
    return std::nullopt;
  }
  std::mt19937 random(1);
  std::vector<Array> inputs = users.sample(site.input_types(), aligned, random);
  for (int input = 0; input < std::ssize(inputs); ++input) {
    Array& array = inputs[input];
    if (std::optional<Array> weights = weights_of(model, site, input)) {
      array = std::move(*weights);
    } else if (aligned && !model::is_float(array.element) && array.bytes.find_first_not_of('\0') == std::string::npos) {
      note(fmt::format("warning: {}: input {} is tried with zeros only; give it a `range` in the spec, or pass --input",
                       model::place_of(*site.node), input));
    }
  }
  if (const auto objection = users.reject_values(inputs)) {
    note(fmt::format("warning: {}: the inputs that were made up do not do ({}); pass --input",
                     model::place_of(*site.node), *objection));
    return std::nullopt;
  }
  return inputs;
}

std::optional<std::vector<Array>> sample_region(const Original& original, const model::Site& site,
                                                const model::Model& model, bool aligned, Python& python) {
  const onnx::FunctionProto& region = *original.function;
  if (!aligned && std::ranges::none_of(site.input_types(), &model::Type::has_dynamic_extent)) {
    return std::nullopt;
  }
  const auto attempt = [&](const Guess& guess, size_t judge) -> std::optional<std::vector<Array>> {
    std::mt19937 random(1);
    std::vector<Array> inputs;
    for (int input = 0; input < region.input_size(); ++input) {
      std::optional<Array> weights = weights_of(model, site, input);
      inputs.push_back(weights ? std::move(*weights) : invent(region, input, guess, random));
    }
    const std::vector<Array> own = original.own_inputs(inputs);
    std::vector<Oracle> oracles = foreign_oracles(original, own, python);
    oracles.push_back(plain_reference(original, own));
    const auto outputs = judge < oracles.size() ? oracles[judge].outputs() : std::nullopt;
    if (!outputs || !original.declares(*outputs) || !compiler::fits(region, own)) {
      return std::nullopt;
    }
    std::ranges::transform(shape_inputs(original, own, python), std::back_inserter(inputs),
                           [&](const Array& sizes) { return as_taken(region, sizes); });
    return inputs;
  };
  // ONNX Runtime is the strictest about what is valid, so it is asked about every guess before the others are.
  for (const size_t judge : {0, 1, 2}) {
    for (Guess guess : aligned ? kAligned : kOdd) {
      for (const bool is_tame : {false, true}) {
        guess.is_tame = is_tame;
        auto inputs = attempt(guess, judge);
        if (!inputs) {
          break;
        }
        if (is_defined(original, *inputs, python)) {
          return inputs;
        }
      }
    }
  }
  return std::nullopt;
}

std::optional<std::vector<Array>> sample_declared(const model::Site& site, const model::Model& model) {
  onnx::GraphProto graph;
  for (const model::Type& type : site.input_types()) {
    if (!type.rank() || model::size_of(type.element()) == 0) {
      return std::nullopt;
    }
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(std::to_string(graph.input_size() - 1));
    *input.mutable_type() = type.proto();
  }
  Arrays invented = invent_inputs(graph, plausible_shapes(graph, 2), 0);
  std::vector<Array> inputs;
  for (int input = 0; input < graph.input_size(); ++input) {
    inputs.push_back(weights_of(model, site, input).value_or(std::move(invented[std::to_string(input)])));
  }
  return inputs;
}

}  // namespace plugsmith::host
