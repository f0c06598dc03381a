#include "runtime/inputs.h"

#include <random>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "model/definitions.h"
#include "model/type.h"
#include "operator/plugin_node.h"

namespace plugsmith::runtime {
namespace {

using Proto = onnx::TensorProto;

/// The inputs that have no initializer to fall back on.
std::vector<const onnx::ValueInfoProto*> required_inputs(const onnx::GraphProto& graph) {
  std::set<std::string_view> initialized;
  for (const auto& initializer : graph.initializer()) {
    initialized.insert(initializer.name());
  }
  std::vector<const onnx::ValueInfoProto*> inputs;
  for (const auto& input : graph.input()) {
    if (!initialized.contains(input.name())) {
      inputs.push_back(&input);
    }
  }
  return inputs;
}

std::string input_names(const onnx::GraphProto& graph) {
  std::vector<std::string> names;
  for (const auto* input : required_inputs(graph)) {
    names.push_back(input->name());
  }
  return quote_all(names);
}

const onnx::ValueInfoProto* find_input(const onnx::GraphProto& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.input(), name, &onnx::ValueInfoProto::name);
  return found != graph.input().end() ? &*found : nullptr;
}

bool is_dynamic(const onnx::ValueInfoProto* input) { return model::Type(&input->type()).has_dynamic_extent(); }

model::Type declared_type(const onnx::GraphProto& graph, const std::string& name, const std::string& place) {
  const onnx::ValueInfoProto* input = find_input(graph, name);
  if (input == nullptr) {
    throw Error("{}: the model has no input {}; its inputs are {}", place, quote(name), input_names(graph));
  }
  return model::Type(&input->type());
}

void check_shape(const model::Type& type, const std::string& name, const model::Extents& given,
                 const std::string& place) {
  const model::Extents declared = type.extents();
  if (type.rank() && !std::equal(declared.begin(), declared.end(), given.begin(), given.end(),
                                 [](int64_t wanted, int64_t extent) { return wanted < 0 || wanted == extent; })) {
    throw Error("{}: input {} must have the shape {}, but has {}", place, quote(name), model::text_of(declared),
                model::text_of(given));
  }
}

void add_input(const onnx::GraphProto& graph, const std::string& name, model::Array array, const std::string& place,
               Arrays& inputs) {
  const model::Type type = declared_type(graph, name, place);
  if (type.element() == Proto::BFLOAT16 && array.element == Proto::FLOAT) {
    array = array.converted(Proto::BFLOAT16);
  }
  if (array.element != type.element() && type.element() != Proto::STRING) {
    const std::string wanted = model::name_of(type.element() == Proto::BFLOAT16 ? Proto::FLOAT : type.element());
    throw Error("{}: input {} must be {}, but is {}; save it with .astype(\"{}\")", place, quote(name), wanted,
                model::name_of(array.element), wanted);
  }
  check_shape(type, name, array.extents, place);
  inputs[name] = std::move(array);
}

/// A name and a path may both contain "=". The split that names an input wins, then a whole that names a file.
std::pair<std::optional<std::string>, fs::path> split_spec(const onnx::GraphProto& graph, const std::string& spec) {
  for (size_t at = spec.find('='); at != std::string::npos; at = spec.find('=', at + 1)) {
    if (find_input(graph, spec.substr(0, at)) != nullptr) {
      return {spec.substr(0, at), spec.substr(at + 1)};
    }
  }
  if (const size_t at = spec.find('='); at != std::string::npos && !fs::exists(spec)) {
    declared_type(graph, spec.substr(0, at), "--input");
  }
  return {std::nullopt, spec};
}

/// The input that a key of an .npz file stands for, or else the key.
std::string name_for(const onnx::GraphProto& graph, const std::string& key) {
  const auto is_meant = [&](const auto& input) { return as_text(input.name()) == key; };
  const auto found =
      find_input(graph, key) == nullptr ? std::ranges::find_if(graph.input(), is_meant) : graph.input().end();
  return found != graph.input().end() ? found->name() : key;
}

void load_file(const onnx::GraphProto& graph, const std::string& spec, Python& python, Arrays& inputs) {
  const auto [name, file] = split_spec(graph, spec);
  Arrays arrays = python.load(file);
  const auto required = required_inputs(graph);
  if (arrays.contains("") != name.has_value() && !(arrays.contains("") && required.size() == 1)) {
    throw Error("--input: expected NAME=FILE.npy or FILE.npz, but got {}; the model's inputs are {}", quote(spec),
                input_names(graph));
  }
  for (auto& [key, array] : arrays) {
    // A test case may keep its inputs as "in:NAME" beside its expected outputs, "out:NAME".
    const bool exact = find_input(graph, name_for(graph, key)) != nullptr;
    if (key.empty()) {
      add_input(graph, name ? *name : required[0]->name(), std::move(array), file, inputs);
    } else if (exact || !key.starts_with("out:")) {
      add_input(graph, name_for(graph, !exact && key.starts_with("in:") ? key.substr(3) : key), std::move(array), file,
                inputs);
    }
  }
}

/// Whether TensorRT can take a tensor of this type for a shape.
bool can_be_shape_tensor(const model::Type& type) {
  constexpr int64_t kLongest = 64;
  return (type.element() == Proto::INT64 || type.element() == Proto::INT32) && type.rank().value_or(2) <= 1 &&
         !type.has_dynamic_extent() && model::volume(type.extents()) <= kLongest;
}

bool takes_as_shape(const onnx::NodeProto& node, int input) {
  if (model::is_standard(node, "Loop")) {  // The trip count is the length of the scan outputs.
    return input == 0 && node.output_size() > node.input_size() - 2;
  }
  return model::is_standard(node.domain())
             ? model::is_shape_operand(node, input)
             : std::ranges::count(model::ints_attribute(node, op::kShapeInputsAttribute), input) > 0;
}

/// Adds the tensors whose values some shape follows from.
void add_shape_sources(const onnx::GraphProto& graph, std::set<std::string>& sources) {
  for (auto node = graph.node().rbegin(); node != graph.node().rend(); ++node) {
    for (const onnx::GraphProto* body : model::subgraphs_of(*node)) {
      add_shape_sources(*body, sources);
    }
    const bool passes_values =
        model::is_standard(node->domain()) && !model::reads_only_shape(*node) && !model::is_data_dependent(*node) &&
        std::ranges::any_of(node->output(), [&](const std::string& name) { return sources.contains(name); });
    for (int input = 0; input < node->input_size(); ++input) {
      if (model::has_input(*node, input) && (passes_values || takes_as_shape(*node, input))) {
        sources.insert(node->input(input));
      }
    }
  }
}

int64_t position_on_longest_axis(const model::Extents& extents, int64_t offset) {
  const auto longest = std::ranges::max_element(extents);
  return longest == extents.end() ? 0 : offset / model::volume({longest + 1, extents.end()}) % *longest;
}

}  // namespace

std::set<std::string> shape_tensors(const onnx::GraphProto& graph) {
  std::set<std::string> sources;
  add_shape_sources(graph, sources);
  std::set<std::string> names;
  for (const auto* input : required_inputs(graph)) {
    if (sources.contains(input->name()) && can_be_shape_tensor(model::Type(&input->type()))) {
      names.insert(input->name());
    }
  }
  return names;
}

Arrays load_inputs(const onnx::GraphProto& graph, const std::vector<std::string>& specs, Python& python) {
  Arrays inputs;
  for (const std::string& spec : specs) {
    load_file(graph, spec, python, inputs);
  }
  for (const auto* input : required_inputs(graph)) {
    if (!inputs.contains(input->name())) {
      throw Error("--input: the model's input {} has no value; add --input {}", quote(input->name()),
                  shell_word(escape(input->name()) + "=FILE.npy"));
    }
  }
  return inputs;
}

InputShapes parse_shapes(const onnx::GraphProto& graph, const std::string& text, const std::string& flag) {
  const std::set<std::string> with_values = shape_tensors(graph);
  InputShapes shapes;
  for (const std::string& item : split(text, ',')) {
    const size_t colon = item.rfind(':');
    const auto malformed = [&] {
      return Error("{}: expected shapes such as image:1x3x64x64, but got {}", flag, quote(item));
    };
    if (colon == std::string::npos) {
      throw malformed();
    }
    std::string name = item.substr(0, colon);
    name.erase(0, name.find_first_not_of(' '));
    if (name.size() >= 2 && name.front() == '\'' && name.back() == '\'') {
      name = name.substr(1, name.size() - 2);
    }
    std::string dims = item.substr(colon + 1);
    std::replace(dims.begin(), dims.end(), 'X', 'x');
    std::erase(dims, ' ');
    model::Extents extents;
    for (const std::string& part : dims == "scalar" ? std::vector<std::string>() : split(dims, 'x')) {
      const std::optional<int64_t> number = parse_integer(part);
      if (!number || (*number < 0 && !with_values.contains(name))) {
        throw malformed();
      }
      extents.push_back(*number);
    }
    const model::Type type = declared_type(graph, name, flag);
    if (!with_values.contains(name)) {
      check_shape(type, name, extents, flag);
      if (!can_be_shape_tensor(type)) {
        shapes[name] = extents;
      }
    } else if (std::ssize(extents) == model::volume(type.extents())) {
      shapes[name] = extents;
    } else if (extents != type.extents()) {
      throw Error("{}: input {} is a shape, so expected its {}, but got {}", flag, quote(name),
                  count_of(model::volume(type.extents()), "value"), quote(item));
    }
  }
  return shapes;
}

Arrays invent_inputs(const onnx::GraphProto& graph, const InputShapes& shapes, const ValueRanges& ranges) {
  std::map<std::string, int64_t> symbols;
  for (const auto& [name, extents] : shapes) {
    const model::Type type = declared_type(graph, name, "shapes");
    const auto& dims = type.shape().dim();
    for (int axis = 0; axis < dims.size() && !can_be_shape_tensor(type); ++axis) {
      symbols[dims[axis].dim_param()] = extents[axis];
    }
  }
  symbols.erase("");

  std::mt19937 random(1);
  std::uniform_real_distribution<double> reals(ranges.reals.first, ranges.reals.second);
  std::uniform_int_distribution<int> integers(ranges.integers.first, ranges.integers.second);
  Arrays inputs;
  for (const auto* input : required_inputs(graph)) {
    const model::Type type(&input->type());
    model::Extents extents = type.extents();
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if (const auto symbol = symbols.find(type.shape().dim(axis).dim_param()); extents[axis] < 0) {
        extents[axis] = symbol != symbols.end() ? symbol->second : 1;
      }
    }
    if (can_be_shape_tensor(type) && shapes.contains(input->name())) {
      inputs[input->name()] = model::integer_array(extents, shapes.at(input->name()), type.element());
      continue;
    }
    model::Array array =
        model::Array::zeros(type.element(), shapes.contains(input->name()) ? shapes.at(input->name()) : extents);
    for (int64_t index = 0, count = array.size(); index < count; ++index) {
      const int64_t position = ranges.adds_position ? position_on_longest_axis(array.extents, index) : 0;
      const double value =
          model::is_float(array.element) ? reals(random) : static_cast<double>(integers(random) + position);
      array.set(index, array.element == Proto::BOOL ? std::min(value, 1.0) : value);
    }
    inputs[input->name()] = std::move(array);
  }
  return inputs;
}

InputShapes plausible_shapes(const onnx::GraphProto& graph, int64_t batch, int64_t other) {
  std::map<std::string, int64_t> symbols;
  InputShapes shapes;
  for (const auto* input : required_inputs(graph)) {
    if (!is_dynamic(input)) {
      continue;
    }
    model::Extents& extents = shapes[input->name()] = model::Type(&input->type()).extents();
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      const std::string& symbol = input->type().tensor_type().shape().dim(static_cast<int>(axis)).dim_param();
      if (const int64_t own = axis == 0 ? batch : other; extents[axis] < 0) {
        extents[axis] = symbol.empty() ? own : symbols.try_emplace(symbol, own).first->second;
      }
    }
  }
  return shapes;
}

InputShapes shapes_of(const onnx::GraphProto& graph, const Arrays& inputs) {
  InputShapes shapes;
  for (const auto* input : required_inputs(graph)) {
    if (is_dynamic(input)) {
      shapes[input->name()] = inputs.at(input->name()).extents;
    } else if (can_be_shape_tensor(model::Type(&input->type()))) {
      shapes[input->name()] = inputs.at(input->name()).integers();
    }
  }
  return shapes;
}

std::string text_of(const InputShapes& shapes) {
  std::vector<std::string> items;
  for (const auto& [name, numbers] : shapes) {
    const bool has_colon = name.find(':') != std::string::npos;
    items.push_back(fmt::format("{}:{}", has_colon ? "'" + name + "'" : name, fmt::join(numbers, "x")));
  }
  return fmt::format("{}", fmt::join(items, ","));
}

std::vector<std::string> dynamic_inputs(const onnx::GraphProto& graph) {
  std::vector<std::string> names;
  for (const auto* input : required_inputs(graph)) {
    if (is_dynamic(input)) {
      names.push_back(input->name());
    }
  }
  return names;
}

}  // namespace plugsmith::runtime
