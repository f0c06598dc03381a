#include "spec/interface.h"

#include "base/text.h"
#include "compiler/ir/scalar.h"
#include "spec/print.h"

namespace plugsmith::spec {
namespace {

using compiler::Code;
using compiler::cpp_name;

std::string member_type(const Value& value) {
  const std::string type = cpp_type(value);
  if (type == "std::string") {
    return "std::string_view";
  }
  return type.starts_with("std::vector") ? "List" + type.substr(type.find('<')) : type;
}

std::string shape_remark(const Tensor& tensor) {
  return tensor.has_any_rank ? "Of any rank, seen as a vector"
                             : tensor.rule + (tensor.is_optional ? ", with null data if absent" : "");
}

/// A comment's text, which the user's names cannot end or continue.
std::string remark_of(const std::string& text) { return escape(text) + (text.ends_with('\\') ? "." : ""); }

std::string type_parameter(size_t index) {
  return index < 4 ? std::string(1, "TUVW"[index]) : fmt::format("T{}", index + 1);
}

std::string template_line(const std::vector<std::string>& parameters) {
  return fmt::format("template <class {}>", fmt::join(parameters, ", class "));
}

Code print_extents(const Spec& spec) {
  Code code;
  code.line(
          "/// For `shapes`, which sets each extent that the spec has as -1. An extent is a number or a symbol: see "
          "Dim.")
      .line("struct Extents {{");
  for (const Tensor& input : spec.inputs) {
    code.line("const Shape {};", input.identifier);
  }
  for (const Tensor& output : spec.outputs) {
    code.line("Shape& {};", output.identifier);
  }
  for (const Parameter& attribute : spec.attributes) {
    code.line("const {}& {};", cpp_type(attribute.value), attribute.identifier);
  }
  return code.line("}};").blank();
}

}  // namespace

std::string cpp_type(const Value& value) {
  return std::array{"bool",
                    "int32_t",
                    "int64_t",
                    "float",
                    "std::string",
                    "std::vector<int32_t>",
                    "std::vector<int64_t>",
                    "std::vector<float>"}
      .at(value.index());
}

Interface::Interface(const Spec& spec) : spec_(spec) {
  for (size_t position = 0; position < spec.combinations[0].size(); ++position) {
    const std::vector<DataType> own = column(position);
    if (std::ranges::count(own, own[0]) < std::ssize(own) &&
        std::ranges::none_of(varying_, [&](size_t other) { return column(other) == own; })) {
      varying_.push_back(position);
    }
  }
  varying_.resize(std::max<size_t>(varying_.size(), 1));
  for (int output = 0; output < std::ssize(spec.outputs); ++output) {
    const std::vector<Extent>& shape = spec.outputs[output].shape;
    const auto counted = std::ranges::find(shape, Extent::Kind::kCounted, &Extent::kind);
    if (counted != shape.end() &&
        !std::all_of(shape.begin(), counted, [](const Extent& extent) { return extent.formula.is(1); })) {
      padded_.push_back(output);
    }
  }
}

std::vector<DataType> Interface::column(size_t position) const {
  std::vector<DataType> types;
  std::ranges::transform(spec_.combinations, std::back_inserter(types),
                         [&](const Combination& one) { return one[position].carrier(); });
  return types;
}

std::vector<std::string> Interface::parameters() const {
  std::vector<std::string> names;
  while (names.size() < varying_.size()) {
    const std::string name = type_parameter(names.size());
    const auto has_it = [&](const auto& items) { return std::ranges::count(items, name, &Named::identifier) > 0; };
    const bool is_taken = has_it(spec_.inputs) || has_it(spec_.outputs) || has_it(spec_.attributes) ||
                          has_it(spec_.workspace) || has_it(spec_.symbols) || has_it(spec_.counts);
    names.push_back(is_taken ? name + "_" : name);  // No identifier of the user's ends like that.
  }
  return names;
}

std::vector<std::string> Interface::arguments(const Combination& combination) const {
  std::vector<std::string> types;
  for (const size_t position : varying_) {
    types.emplace_back(cpp_name(model::element_of(combination[position].carrier())));
  }
  return types;
}

std::vector<Combination> Interface::distinct_combinations() const {
  std::set<std::vector<std::string>> seen;
  std::vector<Combination> distinct;
  std::ranges::copy_if(spec_.combinations, std::back_inserter(distinct),
                       [&](const Combination& one) { return seen.insert(arguments(one)).second; });
  return distinct;
}

std::string Interface::element_type(size_t position) const {
  const auto found = std::ranges::find_if(varying_, [&](size_t other) { return column(other) == column(position); });
  return found != varying_.end() ? parameters()[found - varying_.begin()]
                                 : std::string(cpp_name(model::element_of(column(position)[0])));
}

Member Interface::tensor_member(size_t position) const {
  const bool is_input = position < spec_.inputs.size();
  const int index = static_cast<int>(is_input ? position : position - spec_.inputs.size());
  const Tensor& tensor = (is_input ? spec_.inputs : spec_.outputs)[index];
  const bool is_formatted = std::ranges::any_of(spec_.combinations,
                                                [&](const Combination& combination) {
                                                  return combination[position].format != Format::kLinear ||
                                                         combination[position].element == onnx::TensorProto::INT8;
                                                }) &&
                            !tensor.has(Extent::Kind::kCounted);
  const std::string types =
      fmt::format("<{}{}, {}>", is_input ? "const " : "", element_type(position), tensor.view_rank());
  const auto padded = std::ranges::find(padded_, is_input ? -1 : index);
  std::string source = fmt::format("call.outputs[{}]", index);
  if (is_input) {
    source = fmt::format("op.input(call.inputs, {})", index);
  } else if (padded != padded_.end()) {
    source = fmt::format("call.buffer<void>({}), call.outputs[{}].shape",
                         spec_.workspace.size() + (padded - padded_.begin()), index);
  }
  return {(is_formatted ? "FormattedView" : "View") + types, tensor.identifier,
          fmt::format("{}view_of{}({})", is_formatted ? "formatted_" : "", types, source),
          fmt::format("{} {}", is_input ? "Input" : "Output", shape_remark(tensor))};
}

std::vector<Member> Interface::members() const {
  std::vector<Member> all;
  for (size_t position = 0; position < spec_.combinations[0].size(); ++position) {
    all.push_back(tensor_member(position));
  }
  for (const Count& count : spec_.counts) {
    if (count.output >= std::ssize(spec_.outputs)) {
      all.push_back({"View<int32_t, 0>", count.identifier,
                     fmt::format("view_of<int32_t, 0>(call.outputs[{}])", count.output),
                     "Write the data-dependent extent here. It starts as 0."});
    }
  }
  for (size_t index = 0; index < spec_.workspace.size(); ++index) {
    const Tensor& buffer = spec_.workspace[index];
    const std::string types = fmt::format("<{}, {}>", cpp_name(buffer.element), buffer.view_rank());
    all.push_back({"View" + types, buffer.identifier,
                   fmt::format("view_of{0}(call.buffer<void>({1}), buffers[{1}])", types, index),
                   fmt::format("Workspace {}. It starts as garbage.", shape_remark(buffer))});
  }
  for (const Parameter& attribute : spec_.attributes) {
    const std::string type = member_type(attribute.value);
    const std::string value = "op.given." + attribute.identifier;
    all.push_back({type, attribute.identifier, type.starts_with("List") ? fmt::format("{}({})", type, value) : value,
                   type == "std::string_view" ? "For the host only" : ""});
  }
  for (const Symbol& symbol : spec_.symbols) {
    all.push_back({"int64_t", symbol.identifier, fmt::format("sizes.{}.value()", symbol.identifier)});
  }
  all.push_back({"Stream", "stream", "call.stream"});
  if (!spec_.triton.empty()) {
    all.push_back({"int", "tactic", "call.tactic"});
  }
  return all;
}

Code print_arguments(const Spec& spec) {
  const Interface interface(spec);
  Code code;
  code.line("// What the functions of {} receive. Generated by plugsmith from its spec.", quote(spec.name))
      .line("#pragma once")
      .blank();
  code.line("#include \"plugsmith/user/arguments.h\"").blank().line("namespace plugsmith::{} {{", spec.folder).blank();
  code.line("/// For `enqueue`. It can be passed to a kernel as it is.")
      .line("{}", template_line(interface.parameters()))
      .line("struct Arguments {{");
  for (const Member& member : interface.members()) {
    if (!member.remark.empty()) {
      code.line("/// {}", remark_of(member.remark));
    }
    code.line("{} {};", member.type, member.name);
  }
  code.line("}};").blank();
  return code.add(spec.needs_shape_function() ? print_extents(spec) : Code())
      .line("}}  // namespace plugsmith::{}", spec.folder);
}

std::string print_skeleton(const Spec& spec) {
  std::vector<std::string> types;
  for (size_t index = 0; index < Interface(spec).parameters().size(); ++index) {
    types.push_back(type_parameter(index));
  }
  Code code;
  code.line("// The kernel of {}. This file is yours: plugsmith never changes it.", quote(spec.name));
  code.line("#include \"{}/arguments.h\"", spec.folder).blank().line("namespace plugsmith::{} {{", spec.folder).blank();
  if (spec.needs_shape_function()) {
    code.line("Status shapes([[maybe_unused]] Extents& extents) {{");
    for (const Tensor& output : spec.outputs) {
      for (size_t axis = 0; axis < output.shape.size(); ++axis) {
        if (output.shape[axis].kind == Extent::Kind::kAny) {
          code.line("// extents.{}[{}] = {};", output.identifier, axis,
                    !spec.inputs.empty() && axis < spec.inputs[0].shape.size()
                        ? fmt::format("extents.{}[{}]", spec.inputs[0].identifier, axis)
                        : "...");
        }
      }
    }
    code.line("return not_written(\"shapes\");").line("}}").blank();
  }
  const Tensor& output = spec.outputs[0];
  const std::vector<std::string> indices =
      split(std::string("i j k l m n o p").substr(0, std::max(2 * output.view_rank() - 1, 0)), ' ');
  code.line("{}", template_line(types))
      .line("Status enqueue([[maybe_unused]] const Arguments<{}>& args) {{", fmt::join(types, ", "));
  code.line("// return for_each(args.{}, args.stream, [=] __device__({}{}) {{", output.identifier,
            output.view_rank() > 0 ? "int " : "", fmt::join(indices, ", int "));
  code.line("//   args.{}({}) = ...;", output.identifier, fmt::join(indices, ", ")).line("// }});");
  code.line("return not_written(\"enqueue\");").line("}}").blank();
  return code.line("}}  // namespace plugsmith::{}", spec.folder).text();
}

}  // namespace plugsmith::spec
