#include "compiler/print/plugin.h"

#include <algorithm>

#include "base/text.h"
#include "compiler/ir/index.h"
#include "compiler/print/version.h"
#include "plugsmith/dim.h"
#include "plugsmith/tensorrt/layouts.h"

namespace plugsmith::compiler {
namespace {

Exprs expressions_of(const Program& program) {
  Exprs all;
  for (const Stage* stage : launches_of(program.stages)) {
    all = std::move(all) + stage->expressions() + stage->variables + stage->sizes();
  }
  for (const routine::Loop* loop : loops_in(program.stages)) {
    all.push_back(loop->steps);
  }
  for (const auto& slot : program.slots) {
    for (const Buffer* buffer : slot) {
      all = std::move(all) + buffer->shape;
    }
  }
  for (const Output& output : program.outputs) {
    all = std::move(all) + output.shape;
  }
  return all;
}

Exprs extents_in(const Exprs& roots) {
  Exprs found;
  walk(roots, [&](Expr e) {
    if (e->op == Op::kExtent) {
      found.push_back(e);
    }
    return !is_given(e);
  });
  std::sort(found.begin(), found.end(), Older());
  return found;
}

std::vector<DataType> data_types(const std::vector<Element>& elements) {
  std::vector<DataType> types;
  std::ranges::transform(elements, std::back_inserter(types),
                         [](Element element) { return model::boundary_type(element).value(); });
  return types;
}

class PluginPrinter {
 public:
  explicit PluginPrinter(const Plugin& plugin)
      : plugin_(plugin), outputs_(plugin.general->outputs), derived_(derived_extents(plugin)) {
    std::ranges::transform(outputs_, std::back_inserter(output_shapes_), [](const Output& output) {
      return output.counted_axis < 0 ? output.shape : output.shape.with(output.counted_axis, 0);
    });
    std::ranges::transform(carried_extents(plugin), std::back_inserter(output_shapes_),
                           [](const Exprs& carried) { return carried.inserting(0, 0); });
    for (const Buffer* input : plugin.general->inputs) {
      symbols_.buffers[input] = symbols_.names.fresh(input->name);
    }
    for (const Output& output : outputs_) {
      output_names_.push_back(symbols_.names.fresh(output.buffer->name));
    }
  }

  std::string print(const Schedules& schedules) {
    const Code extents = print_extents();
    std::vector<Version> versions = {
        print_version(*plugin_.general, schedules, symbols_, output_names_, plugin_.stays_small)};
    if (plugin_.special != nullptr) {
      versions.push_back(print_version(*plugin_.special, schedules, symbols_, output_names_, plugin_.stays_small));
    }
    Code code = opening(versions);
    std::string alternatives;
    for (const std::string& other : plugin_.alternatives) {
      code.line("namespace plugsmith::generated::{} {{", other)
          .line("extern const Definition kDefinition;")
          .line("}}  // namespace plugsmith::generated::{}", other)
          .blank();
      alternatives += fmt::format("&{}::kDefinition, ", other);
    }
    code.line("namespace plugsmith::generated::{} {{", plugin_.identifier).line("namespace {{").blank();
    code.add(extents).add(print_check()).add(print_shapes());
    if (versions.size() == 1) {
      code.add(versions[0].code);
    } else {
      code.add(both(versions));
    }
    std::vector<Element> output_types(output_shapes_.size(), Proto::INT32);
    std::ranges::transform(outputs_, output_types.begin(), [](const Output& output) { return output.buffer->element; });
    code.line("Signature signature() {{")
        .line("return {};",
              print_signature({data_types(plugin_.input_types), data_types(output_types), plugin_.formats}))
        .line("}}")
        .blank();
    if (!alternatives.empty()) {
      code.line("const Definition* const kAlternatives[] = {{{}nullptr}};", alternatives).blank();
    }
    code.line("}}  // namespace").blank();
    size_t tactics = 0;
    for (const auto& [stage, each] : schedules) {
      tactics = std::max(tactics, each.size());
    }
    std::string optional = alternatives.empty() ? "" : ", kAlternatives";
    if (tactics > 1) {
      optional = fmt::format("{}, {}", optional.empty() ? ", nullptr" : optional, tactics);
    }
    code.line("extern const Definition kDefinition = {{{}, {}, signature, check, shapes, workspace, enqueue{}}};",
              cpp_literal(plugin_.name), (std::ranges::count_if(derived_, is_given) + kMaxRank - 1) / kMaxRank,
              optional);
    return code.blank().line("}}  // namespace plugsmith::generated::{}", plugin_.identifier).text();
  }

 private:
  std::string shape_text(const Exprs& shape) const {
    std::vector<std::string> all;
    std::ranges::transform(shape, std::back_inserter(all), [&](Expr e) { return symbols_.dimension(e, "").text; });
    return fmt::format("[{}]", fmt::join(all, ", "));
  }

  std::string layout_text(size_t position) const {
    const bool is_linear = position >= plugin_.formats.size() || plugin_.formats[position] == Format::kLinear;
    return is_linear ? "" : fmt::format(" as {}", tensorrt::layout_of(plugin_.formats[position]).name);
  }

  Code opening(const std::vector<Version>& versions) const {
    Code code;
    code.line("// {}, generated by plugsmith from", escape(plugin_.name)).line("//");
    for (const std::string& line : plugin_.description) {
      code.line("//   {}", line);
    }
    code.line("//");
    for (const Buffer* input : plugin_.general->inputs) {
      code.line("// Input {}: {} {}{}", symbols_.buffers.at(input),
                model::name_of(plugin_.input_types[input->position]), shape_text(plugin_.input_shapes[input->position]),
                layout_text(input->position));
    }
    for (size_t index = 0; index < outputs_.size(); ++index) {
      code.line("// Output {}: {} {}{}{}", output_names_[index], model::name_of(outputs_[index].buffer->element),
                shape_text(outputs_[index].shape), outputs_[index].counted_axis < 0 ? "" : " at most",
                layout_text(plugin_.input_shapes.size() + index));
    }
    code.line("//");
    std::set<std::string> skeletons = {"chain", "functions", "lanes"};
    for (const Version& version : versions) {
      skeletons.insert(version.skeletons.begin(), version.skeletons.end());
    }
    for (const std::string& line : versions.back().summaries) {
      code.line("// {}.", line);
    }
    code.line("#include \"plugsmith/generated.h\"");
    for (const std::string& name : skeletons) {
      code.line("#include \"plugsmith/kernels/{}.h\"", name);
    }
    return code.blank();
  }

  /// The output and the axis at which `enqueue` can see an extent.
  std::optional<std::pair<size_t, int64_t>> place_of(Expr e) const {
    for (size_t output = 0; output < output_shapes_.size(); ++output) {
      const Exprs& shape = output_shapes_[output];
      if (const auto found = std::ranges::find_if(shape, [&](Expr other) { return same(e, other); });
          found != shape.end()) {
        return std::pair(output, found - shape.begin());
      }
    }
    return std::nullopt;
  }

  Code print_extents() {
    Code code;
    code.line("struct Extents {{").line("const Shapes& shapes;");
    const auto add = [&](Expr e, const std::string& wish, const std::string& value) {
      code.line("Dim {} = {};", symbols_.extents[e] = symbols_.names.fresh(wish), value);
    };
    for (size_t input = 0; input < plugin_.input_shapes.size(); ++input) {
      for (int axis = 0; axis < plugin_.input_shapes[input].rank(); ++axis) {
        if (const Expr e = plugin_.input_shapes[input][axis]; e->op == Op::kSymbol) {
          add(e, e->name, fmt::format("shapes.inputs[{}][{}]", input, axis));
        }
      }
    }
    int given = 0;
    for (const Expr& e : derived_) {
      const auto place = place_of(e);
      std::string wish = e->name.empty() ? "extent" : e->name;
      if (place && place->first < outputs_.size()) {
        wish = fmt::format("{}_{}", output_names_[place->first], place->second);
      }
      add(e, wish,
          is_given(e) ? fmt::format("given_extent(shapes, {}, {}, {})", given++, place->first, place->second)
                      : symbols_.dimension(e->args[0], "").text);
    }
    return code.line("}};").blank();
  }

  Code print_check() const {
    std::vector<int> ranks;
    for (const Exprs& shape : plugin_.input_shapes) {
      ranks.push_back(shape.rank());
    }
    Code code;
    code.line("Status check(const Shapes& shapes) {{")
        .line("PLUGSMITH_TRY(check_ranks(shapes, {{{}}}));", fmt::join(ranks, ", "));
    code.line("const Extents extents{{shapes}};");
    const auto test = [&](const std::string& condition, const std::string& text) {
      code.line("if ({}) {{", condition).line("return misfit(shapes, {});", cpp_literal(text)).line("}}");
    };
    for (size_t input = 0; input < plugin_.input_shapes.size(); ++input) {
      for (int axis = 0; axis < plugin_.input_shapes[input].rank(); ++axis) {
        if (const auto fixed = plugin_.input_shapes[input][axis].integer()) {
          test(fmt::format("differ(shapes.inputs[{}][{}], {})", input, axis, *fixed),
               fmt::format("axis {} of input {} must be {}, as the model declares", axis, input, *fixed));
        }
      }
    }
    for (const Requirement& requirement : plugin_.general->requirements) {
      test(fmt::format("fails({})", symbols_.dimension(requirement.condition, "extents.").text), requirement.text);
    }
    for (const Expr& e : extents_in(expressions_of(*plugin_.general))) {
      if (!is_given(e) && !is_non_negative(e->args[0])) {
        test(fmt::format("fails(less(-1, extents.{}))", symbols_.extents.at(e)),
             "the inputs must be large enough for the windows and slices");
      }
    }
    return code.line("return {{}};").line("}}").blank();
  }

  Code print_shapes() const {
    Code code;
    code.line("void shapes(Shapes& shapes) {{").line("const Extents extents{{shapes}};");
    std::map<int, std::string> counts;
    for (size_t index = 0; index < output_shapes_.size(); ++index) {
      std::vector<std::string> all;
      std::ranges::transform(output_shapes_[index], std::back_inserter(all),
                             [&](Expr e) { return symbols_.dimension(e, "extents.").text; });
      if (index < outputs_.size() && outputs_[index].counted_axis >= 0) {
        const Output& output = outputs_[index];
        if (counts.try_emplace(output.count, output_names_[output.count]).second) {
          code.line("const Dim {0} = shapes.data_dependent({1}, ceil_div(Dim({2}), 2), {2});", counts[output.count],
                    output.count, symbols_.dimension(output.shape[output.counted_axis], "extents.").text);
        }
        all[output.counted_axis] = counts[output.count];
      }
      if (index == outputs_.size()) {
        code.line("// Empty outputs carry extents to enqueue.");
      }
      code.line("shapes.outputs[{}] = {{{}}};", index, fmt::join(all, ", "));
    }
    return code.line("}}").blank();
  }

  Code both(const std::vector<Version>& versions) const {
    Code code;
    code.line("/// For shapes where nothing broadcasts or changes by surprise.")
        .line("namespace usual {{")
        .blank()
        .add(versions[1].code)
        .line("}}  // namespace usual")
        .blank();
    code.line("namespace general {{").blank().add(versions[0].code).line("}}  // namespace general").blank();
    code.line(
            "Dim workspace(const Shapes& shapes) {{ return max(usual::workspace(shapes), general::workspace(shapes)); "
            "}}")
        .blank();
    code.line("Status enqueue(const Call& call) {{").line("const Extents problem{{*call.shapes}};");
    code.line("const bool is_usual = {};", symbols_.condition(plugin_.assumptions));
    return code.line("return is_usual ? usual::enqueue(call) : general::enqueue(call);").line("}}").blank();
  }

  const Plugin& plugin_;
  const std::vector<Output>& outputs_;
  Exprs derived_;
  Symbols symbols_;
  std::vector<Exprs> output_shapes_;
  std::vector<std::string> output_names_;
};

}  // namespace

Exprs derived_extents(const Plugin& plugin) {
  Exprs roots = expressions_of(*plugin.general) + plugin.assumptions +
                (plugin.special != nullptr ? expressions_of(*plugin.special) : Exprs());
  std::ranges::transform(plugin.general->requirements, std::back_inserter(roots), &Requirement::condition);
  return extents_in(roots);
}

std::vector<Exprs> carried_extents(const Plugin& plugin) {
  std::vector<Exprs> carriers;
  for (const Expr& e : derived_extents(plugin)) {
    const auto has_it = [&](const Output& output) { return output.counted_axis < 0 && output.shape.contains(e); };
    if (is_given(e) && std::ranges::none_of(plugin.general->outputs, has_it)) {
      (carriers.empty() || carriers.back().rank() == kMaxRank - 1 ? carriers.emplace_back() : carriers.back())
          .push_back(e);
    }
  }
  return carriers;
}

std::string print_plugin(const Plugin& plugin, const Schedules& schedules) {
  return PluginPrinter(plugin).print(schedules);
}

}  // namespace plugsmith::compiler
