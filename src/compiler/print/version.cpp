#include "compiler/print/version.h"

#include <algorithm>

#include "compiler/print/kernels.h"
#include "compiler/schedule/schedule.h"

namespace plugsmith::compiler {
namespace {

Code print_tables(const Program& program, Symbols& symbols) {
  Code code;
  std::map<std::pair<Element, std::string>, std::string> printed;
  for (const Stage* stage : launches_of(program.stages)) {
    for (const Expr& e : stage->loads()) {
      const Buffer& buffer = *e->buffer;
      if (buffer.kind != Buffer::Kind::kTable) {
        continue;
      }
      const auto [entry, is_new] = printed.try_emplace({buffer.element, buffer.table.bytes});
      if (is_new) {
        std::vector<std::string> values;
        for (int64_t index = 0; index < buffer.table.size(); ++index) {
          values.push_back(print_literal(Expr(e->type, read_number(buffer.table, index))));
        }
        entry->second = symbols.names.fresh(buffer.name);
        code.line("__device__ const {} {}[] = {{{}}};", cpp_name(buffer.element), entry->second,
                  fmt::join(values, ", "))
            .blank();
      }
      symbols.buffers[&buffer] = entry->second;
    }
  }
  return code;
}

std::string bytes_of(const Buffer& buffer, const Symbols& symbols) {
  std::vector<std::string> arguments;
  std::ranges::transform(buffer.shape, std::back_inserter(arguments),
                         [&](Expr e) { return symbols.dimension(e, "extents.").text; });
  return buffer.formula.empty()
             ? symbols.dimension(buffer.shape.product() * model::size_of(buffer.element), "extents.").text
             : fmt::format("{}({})", buffer.formula, fmt::join(arguments, ", "));
}

Code print_workspace(const Program& program, const Symbols& symbols) {
  Code code;
  if (program.slots.empty()) {
    return code.line("Dim workspace(const Shapes& /*shapes*/) {{ return 0; }}").blank();
  }
  code.line("WorkspacePlan plan(const Extents& extents) {{").line("WorkspacePlan plan;");
  for (const std::vector<Buffer*>& slot : program.slots) {
    std::vector<std::string> sizes;
    std::string most;
    for (const Buffer* buffer : slot) {
      if (const std::string bytes = bytes_of(*buffer, symbols); std::ranges::count(sizes, bytes) == 0) {
        most = most.empty() ? bytes : fmt::format("max(Dim({}), {})", bytes, most);
        sizes.push_back(bytes);
      }
    }
    code.line("plan.add<char>({});", most);
  }
  return code.line("return plan;")
      .line("}}")
      .blank()
      .line("Dim workspace(const Shapes& shapes) {{ return plan({{shapes}}).end(); }}")
      .blank();
}

Code print_problem(const Program& program, Symbols& symbols) {
  Code code;
  code.line("struct Problem : Extents {{").line("const Call& call;").line("Stream stream = call.stream;");
  const auto pointer = [&](const Buffer* buffer, const std::string& address) {
    const std::string type =
        fmt::format("{}{}*", buffer->kind == Buffer::Kind::kInput ? "const " : "", cpp_name(buffer->element));
    code.line("{0} {1} = static_cast<{0}>({2});", type, symbols.buffers.at(buffer), address);
  };
  for (const Buffer* input : program.inputs) {
    pointer(input, fmt::format("call.inputs[{}].data", input->position));
  }
  for (const Output& output : program.outputs) {
    pointer(output.buffer, fmt::format("call.outputs[{}].data", output.buffer->position));
  }
  const std::string layout = symbols.names.fresh("layout");
  if (!program.slots.empty()) {
    code.line("WorkspacePlan {} = plan(*this);", layout);
  }
  for (size_t slot = 0; slot < program.slots.size(); ++slot) {
    for (const Buffer* buffer : program.slots[slot]) {
      symbols.buffers[buffer] = symbols.names.fresh(buffer->name);
      pointer(buffer, fmt::format("{}.locate(call.buffer<void>(0), {})", layout, slot));
    }
  }
  for (const routine::Loop* loop : loops_in(program.stages)) {
    code.line("Dim {} = 0;", symbols.extents[loop->step] = symbols.names.fresh("step"));
  }
  return code.line("}};").blank();
}

std::vector<std::string> sizes_of(const Program& program, const Symbols& symbols) {
  std::vector<std::string> texts;
  for (const Expr& size : index_ranges(program)) {
    const std::string text = symbols.dimension(size, "problem.").text;
    if (size->most > 1 << 30 && std::ranges::count(texts, text) == 0) {
      texts.push_back(text);
    }
  }
  return texts;
}

/// The statements that launch the stages. Their kernels go into `version`.
Code print_launches(const std::vector<Stage>& stages, const Schedules& schedules, Symbols& symbols, Version& version) {
  Code code;
  for (const Stage& stage : stages) {
    if (const auto* loop = std::get_if<routine::Loop>(&stage.routine)) {
      code.line("for (problem.{0} = 0; number(problem.{0}) < {1}; problem.{0} = problem.{0} + 1) {{",
                symbols.extents.at(loop->step), symbols.number(loop->steps));
      code.add(print_launches(loop->body, schedules, symbols, version)).line("}}");
      continue;
    }
    const std::vector<KernelSchedule>& tactics = schedules.at(&stage);
    std::vector<std::string> calls;
    for (const KernelSchedule& schedule : tactics) {
      const Kernel kernel = std::visit([&](const auto& one) { return print_kernel(one, symbols); }, schedule);
      version.code.add(kernel.types);
      version.skeletons.insert(kernel.skeleton);
      calls.push_back(fmt::format("PLUGSMITH_TRY({});", kernel.call));
      version.summaries.push_back((calls.size() > 1 ? fmt::format("  Tactic {}, ", calls.size()) : "") +
                                  kernel.summary);
    }
    for (size_t index = 1; index < calls.size(); ++index) {
      code.line("{}if (problem.call.tactic == {}) {{", index > 1 ? "} else " : "", index + 1).line("{}", calls[index]);
    }
    if (calls.size() > 1) {
      code.line("}} else {{").line("{}", calls[0]).line("}}");
    } else {
      code.line("{}", calls[0]);
    }
  }
  return code;
}

}  // namespace

Version print_version(const Program& program, const Schedules& schedules, Symbols symbols,
                      const std::vector<std::string>& output_names, bool stays_small) {
  for (size_t index = 0; index < output_names.size(); ++index) {
    symbols.buffers[program.outputs[index].buffer] = output_names[index];
  }
  Version version;
  version.code.add(print_tables(program, symbols))
      .add(print_workspace(program, symbols))
      .add(print_problem(program, symbols));
  const Code run = print_launches(program.stages, schedules, symbols, version);
  version.code.line("template <class Index>")
      .line("Status run(Problem& problem) {{")
      .add(run)
      .line("return {{}};")
      .line("}}")
      .blank();
  version.code.line("Status enqueue(const Call& call) {{").line("Problem problem{{{{*call.shapes}}, call}};");
  if (const std::vector<std::string> sizes = sizes_of(program, symbols); sizes.empty()) {
    version.code.line("return run<int32_t>(problem);");
  } else {
    version.code.line("const bool is_small = are_small({{{}}});", fmt::join(sizes, ", "));
    version.code.line("return is_small ? run<int32_t>(problem) : {};",
                      stays_small ? R"(misfit(*call.shapes, "the tensors must be as small as the model declares"))"
                                  : "run<int64_t>(problem)");
  }
  version.code.line("}}").blank();
  return version;
}

}  // namespace plugsmith::compiler
