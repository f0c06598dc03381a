#include "compiler/compile.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "compiler/ir/dump.h"
#include "compiler/ir/index.h"
#include "compiler/ir/lazy.h"
#include "compiler/lower/region.h"
#include "compiler/meaning.h"
#include "compiler/print/plugin.h"
#include "compiler/print/sizes.h"
#include "compiler/schedule/interpreter.h"
#include "compiler/schedule/schedule.h"
#include "model/definitions.h"
#include "model/type.h"

namespace plugsmith::compiler {
namespace {

std::string name_for(const Region& region, const LoweredRegion& lowered, bool is_small) {
  constexpr size_t kLongest = 32;
  std::string meaning =
      meaning_of(region, [](int64_t length) { return length > kLargestBakedExtent ? "many" : std::to_string(length); });
  for (const Exprs& shape : lowered.shapes) {
    for (Expr length : shape) {
      for (const Equation& known : lowered.certain) {
        length = same(length, known.symbol) ? known.value : length;
      }
      meaning += fmt::format("{},", length.integer().value_or(-1));
    }
  }
  std::string op_types;
  for (const onnx::NodeProto& node : region.nodes) {
    if (!node.name().empty() && op_types.find(node.op_type()) == std::string::npos &&
        (op_types.empty() || op_types.size() + node.op_type().size() <= kLongest)) {
      op_types += node.op_type();
    }
  }
  return fmt::format("Plugsmith{}_{}", op_types, hash_of(meaning + (is_small ? "small" : "")).substr(0, 12));
}

std::vector<std::string> describe(const Region& region) {
  constexpr size_t kLongest = 110;
  std::vector<std::string> lines;
  for (const onnx::NodeProto& node : region.nodes) {
    std::vector<std::string> attributes;
    for (const onnx::AttributeProto& given : node.attribute()) {
      const std::string value = given.has_i()           ? std::to_string(given.i())
                                : given.has_f()         ? fmt::format("{}", given.f())
                                : given.has_s()         ? quote(given.s())
                                : given.ints_size() > 0 ? fmt::format("[{}]", fmt::join(given.ints(), ","))
                                                        : "...";
      attributes.push_back(fmt::format("{}={}", escape(given.name()), value));
    }
    if (!node.name().empty()) {  // A full stop ends the line, which a backslash must not.
      lines.push_back(
          fmt::format("{}{}{}", model::place_of(node), attributes.empty() ? "" : " ", fmt::join(attributes, " "))
              .substr(0, kLongest) +
          ".");
    }
  }
  return lines;
}

/// Whether an extent never shrinks when an input's grows.
bool grows(Expr e) {
  const auto all = [](const Exprs& parts) { return std::ranges::all_of(parts, grows); };
  switch (e->op) {
    case Op::kConstant:
    case Op::kSymbol: return true;
    case Op::kExtent: return !is_given(e) && all(e->args);
    case Op::kMultiply: return all(e->args) && std::ranges::all_of(e->args, is_non_negative);
    case Op::kDivide: return grows(e->args[0]) && e->args[1].integer();
    case Op::kAdd:
    case Op::kMin:
    case Op::kMax: return all(e->args);
    default: return false;
  }
}

bool workspace_grows(const Program& program) {
  return std::ranges::all_of(program.slots, [](const auto& slot) {
    return std::ranges::all_of(slot, [](const Buffer* buffer) { return std::ranges::all_of(buffer->shape, grows); });
  });
}

/// TensorRT cannot size a tensor by a floating-point input, so there the shape that the model declares stands in.
Exprs given_extents(const Region& region, const Plugin& plugin) {
  Exprs given = derived_extents(plugin);
  std::erase_if(given, [](Expr e) { return !is_given(e); });
  for (size_t index = 0; index < region.outputs.size(); ++index) {
    const model::Extents declared = region.outputs[index].declared().extents();
    const Exprs& shape = plugin.general->outputs[index].shape;
    for (int axis = 0; axis < shape.rank() && std::ssize(declared) == shape.rank(); ++axis) {
      if (declared[axis] >= 0 &&
          std::ranges::any_of(collect(shape[axis]->args, Op::kLoad), [](Expr e) { return is_real(e->type); })) {
        std::ranges::replace_if(
            given, [&](Expr e) { return same(e, shape[axis]); }, declared[axis]);
      }
    }
  }
  return given;
}

bool stays_small(const Program& program) {
  return std::ranges::all_of(index_ranges(program),
                             [&](Expr size) { return program.as_declared(size)->most < 1 << 30; });
}

Plugin boundary_of(const Region& region, const LoweredRegion& lowered, const Program& program) {
  const bool is_small = stays_small(program);
  const std::string name = name_for(region, lowered, is_small);
  Plugin plugin{name,    lower_case(name.substr(std::strlen("Plugsmith"))), describe(region), lowered.shapes, {},
                &program};
  plugin.stays_small = is_small;
  for (const std::vector<op::Port>* ports : {&region.inputs, &region.outputs}) {
    std::ranges::transform(*ports, std::back_inserter(plugin.formats),
                           [](const op::Port& port) { return port.formats.front(); });
  }
  for (const Buffer* input : program.inputs) {
    const op::Port& port = region.inputs[input->position];
    plugin.input_types.push_back(port.carrier);
    if (port.encoding == op::Encoding::kPacked) {
      plugin.input_shapes[input->position] = {divide_up(input->shape.product() * model::size_of(input->element), 4)};
    }
  }
  return plugin;
}

/// Afterwards the linear inputs have their own symbols again, whatever those were found to equal.
Program& prepare(LoweredRegion& lowered, bool speculate, bool scheduled, const PassLog& log = {}) {
  Program& program = lowered.lower(speculate);
  if (log) {
    log(speculate ? "lowering for the usual shapes" : "lowering", program);
  }
  if (scheduled) {
    run_passes(program, log);
  }
  for (Buffer* input : program.inputs) {
    input->shape = input->channels.defined() ? input->shape : lowered.shapes[input->position];
  }
  for (auto equation = lowered.certain.rbegin(); equation != lowered.certain.rend(); ++equation) {
    program.requirements.insert(program.requirements.begin(), {equation->symbol == equation->value, equation->text});
  }
  return program;
}

void add_special_version(LoweredRegion& lowered, Plugin& plugin, const PassLog& log = {}) {
  try {
    const Program& special = prepare(lowered, true, true, log);
    if (!lowered.assumed.empty()) {
      plugin.special = &special;
      std::ranges::transform(lowered.assumed, std::back_inserter(plugin.assumptions),
                             [](const Equation& e) { return e.symbol == e.value; });
    }
  } catch (const Refusal&) {
    plugin.special = nullptr;  // What looked likely cannot all hold at once.
  }
}

/// The region's programs after the passes. They live in `lowered`.
Plugin plugin_of(const Region& region, LoweredRegion& lowered, const PassLog& log = {}) {
  Plugin plugin = boundary_of(region, lowered, prepare(lowered, false, true, log));
  if (lowered.may_speculate) {
    add_special_version(lowered, plugin, log);
  }
  return plugin;
}

Schedules schedules_of(const Plugin& plugin, Tactics tactics = {}) {
  Schedules schedules = choose_schedules(*plugin.general, tactics.first, plugin.special != nullptr ? 1 : tactics.count);
  if (plugin.special != nullptr) {
    schedules.merge(choose_schedules(*plugin.special, tactics.first, tactics.count));
  }
  return schedules;
}

std::string print_region(const Region& region, const std::string& name, const std::string& identifier,
                         const std::vector<std::string>& alternatives, Tactics tactics) {
  const Arena arena;
  LoweredRegion lowered(region, false);
  Plugin plugin = plugin_of(region, lowered);
  plugin.name = name;
  plugin.identifier = identifier;
  plugin.alternatives = alternatives;
  return print_plugin(plugin, schedules_of(plugin, tactics));
}

std::vector<onnx::TypeProto> output_types(const Region& region, const Program& program) {
  std::vector<onnx::TypeProto> types;
  for (const Output& output : std::span(program.outputs).first(region.outputs.size())) {
    model::Extents extents;
    for (const Expr& length : output.shape) {
      extents.push_back(std::ssize(extents) == output.counted_axis ? -1 : length.integer().value_or(-1));
    }
    types.push_back(model::tensor_type(output.element, extents));
  }
  return types;
}

}  // namespace

bool knows(const onnx::NodeProto& node, int opset) {
  return find_lowering(node) != nullptr || model::has_definition(node, opset);
}

std::vector<onnx::TypeProto> infer_known(const onnx::NodeProto& node, const std::vector<model::Type>& inputs) {
  if (!knows(node, 0)) {
    return {};
  }
  Region region;
  onnx::NodeProto& own = *region.nodes.Add() = node;
  for (int index = 0; index < node.input_size(); ++index) {
    if (model::has_input(node, index)) {
      own.set_input(index, fmt::format("{}.{}", node.input(index), index));
      region.add_input(own.input(index), inputs.at(index).proto());
    }
  }
  for (const std::string& name : node.output()) {
    if (!name.empty()) {
      region.add_output(name);
    }
  }
  try {
    const Arena arena;
    LoweredRegion lowered(region, true);
    std::vector<onnx::TypeProto> types = output_types(region, lowered.lower(false));
    for (int index = 0; index < node.output_size(); ++index) {
      if (!model::has_output(node, index)) {
        types.emplace(types.begin() + index);
      }
    }
    return types;
  } catch (const Refusal&) {
    return {};
  }
}

std::string fingerprint(const Region& region) {
  std::string text = meaning_of(region, [](int64_t length) { return std::to_string(length); });
  for (const op::Port& port : region.outputs) {
    text += model::text_of(port.declared().extents());
  }
  return hash_of(text);
}

Compiled compile(const Region& region) {
  constexpr int64_t kManyNodes = 20'000;
  const Arena arena;
  LoweredRegion lowered(region, false);
  const Plugin plugin = plugin_of(region, lowered);
  const Program& general = *plugin.general;
  Compiled compiled;
  compiled.region = region;
  compiled.name = plugin.name;
  compiled.identifier = plugin.identifier;
  const Exprs given = given_extents(region, plugin);
  compiled.given_extents = given.rank();
  compiled.sizes = print_sizes(region.function(), lowered.shapes, given);
  if (Arena::serial() > kManyNodes) {  // Scheduling adds nodes, so a kernel that is too large must be refused now.
    print_plugin(plugin, schedules_of(plugin));
  }
  compiled.outputs = output_types(region, general);
  compiled.stages = general.stages.size();
  compiled.size_tensors = static_cast<int>(general.outputs.size() - region.outputs.size());
  compiled.extra_outputs = compiled.size_tensors + static_cast<int>(carried_extents(plugin).size());
  compiled.needs_scratch_output =
      !workspace_grows(general) || (plugin.special != nullptr && !workspace_grows(*plugin.special));
  return compiled;
}

bool loops_in_registers(const Region& region) {
  try {
    const Arena arena;
    LoweredRegion lowered(region, false);
    const Plugin plugin = plugin_of(region, lowered);
    return loops_in((plugin.special != nullptr ? plugin.special : plugin.general)->stages).empty();
  } catch (const Refusal&) {
    return false;
  }
}

std::string emit(const Compiled& compiled, const std::string& name, const std::vector<const Compiled*>& alternatives,
                 Tactics tactics) {
  std::vector<std::string> identifiers;
  while (identifiers.size() < alternatives.size()) {
    identifiers.push_back(fmt::format("{}_alternative_{}", compiled.identifier, identifiers.size() + 1));
  }
  std::string source = print_region(compiled.region, name, compiled.identifier, identifiers, tactics);
  for (size_t index = 0; index < alternatives.size(); ++index) {
    source += "\n" + print_region(alternatives[index]->region, name, identifiers[index], {}, tactics);
  }
  return source;
}

std::string dump_passes(const Compiled& compiled) {
  const Arena arena;
  LoweredRegion lowered(compiled.region, false);
  std::string text = fmt::format("==== {}\n", escape(compiled.name));
  std::string last;
  const Plugin plugin = plugin_of(compiled.region, lowered, [&](std::string_view pass, const Program& program) {
    const std::string before = std::exchange(last, dump_program(program));
    text += fmt::format("\n== After {}:{}", pass, last == before ? " no change\n" : "\n" + last);
  });
  const Schedules schedules = schedules_of(plugin);
  for (const Program* program : {plugin.general, plugin.special}) {
    if (program != nullptr) {
      text += fmt::format("\n== Schedules{}:\n", program == plugin.special ? " for the usual shapes" : "");
      for (const Stage* stage : launches_of(program->stages)) {
        text += dump_schedule(schedules.at(stage).front());
      }
    }
  }
  return text;
}

bool fits(const Region& region, const std::vector<model::Array>& inputs) {
  const Arena arena;
  LoweredRegion lowered(region, true);
  return !Interpreter(prepare(lowered, false, false), inputs).unmet_requirement();
}

std::vector<model::Array> interpret(const Region& region, const std::vector<model::Array>& inputs, Interpretation how) {
  const Arena arena;
  LoweredRegion lowered(region, true);
  Plugin plugin{};
  const Program* program = &prepare(lowered, false, how.scheduled);
  if (how.speculates && lowered.may_speculate) {
    add_special_version(lowered, plugin);
  }
  if (plugin.special != nullptr && Interpreter(*program, inputs).holds(plugin.assumptions)) {
    program = plugin.special;
  }
  std::vector<model::Array> outputs =
      how.scheduled
          ? ScheduledInterpreter(*program, inputs, choose_schedules(*program, how.candidate)).outputs(how.most_elements)
          : Interpreter(*program, inputs).outputs(how.most_elements);
  outputs.resize(region.outputs.size());
  return outputs;
}

std::vector<OutputSample> sample_outputs(const Region& region, const InputElement& input_element, int64_t count) {
  const Arena arena;
  LoweredRegion lowered(region, true);
  std::vector<model::Array> inputs;
  for (const op::Port& port : region.inputs) {
    inputs.push_back({port.element(), port.declared().extents(), {}});
  }
  return sample_outputs(prepare(lowered, false, false), inputs, input_element, count);
}

}  // namespace plugsmith::compiler
