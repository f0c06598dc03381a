#include "checks/whole_model/model_cases.h"

#include <chrono>

#include "base/isolate.h"
#include "base/text.h"

namespace plugsmith::checks {
namespace {

/// A model may loop for ever on made-up values.
constexpr std::chrono::seconds kLongestSearch(120);

/// From the most telling to the most harmless. The last is for scatters, whose indices must differ.
const runtime::ValueRanges kRanges[] = {{{0, 2}}, {{1, 1}, {0.1, 1}}, {{0, 0}}, {{0, 0}, {0.1, 1}, true}};

/// A dynamic first extent, and any other. The first two differ in every way; the others suit models that need more.
constexpr std::pair<int64_t, int64_t> kLikelyExtents[] = {{2, 32}, {3, 37}, {1, 64}, {5, 5}, {1, 224}, {1, 1}};

/// Many dynamic axes get shorter ones, so that the emulator is not kept waiting.
runtime::InputShapes modest_shapes(const onnx::GraphProto& graph, int64_t batch, int64_t other) {
  constexpr double kMostGrowth = 1 << 18;
  const runtime::InputShapes least = runtime::plausible_shapes(graph, 1, 1);
  for (;; other = other / 2 + other % 2) {
    runtime::InputShapes shapes = runtime::plausible_shapes(graph, batch, other);
    const auto is_modest = [&](const auto& entry) {
      return static_cast<double>(model::volume(entry.second)) <=
             kMostGrowth * static_cast<double>(model::volume(least.at(entry.first)));
    };
    if (other <= 2 || std::ranges::all_of(shapes, is_modest)) {
      return shapes;
    }
  }
}

/// How many values are numbers, and how many are NaN.
std::pair<int64_t, int64_t> count_values(const Arrays& arrays) {
  int64_t values = 0;
  int64_t nans = 0;
  for (const auto& [name, array] : arrays) {
    for (int64_t index = 0, count = array.size(); index < count; ++index) {
      nans += model::is_float(array.element) && std::isnan(array.get(index)) ? 1 : 0;
    }
    values += array.size();
  }
  return {values - nans, nans};
}

/// The values that the plugins' own checks make up for tensors that are the model's inputs. Those know which indices
/// and shapes go together.
Arrays plugin_samples(Subject subject, const runtime::Plugins& plugins) {
  const onnx::GraphProto& graph = subject.model.proto.graph();
  std::map<std::string, const onnx::ValueInfoProto*> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    inputs[input.name()] = &input;
  }
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    inputs.erase(initializer.name());
  }
  for (const onnx::NodeProto& node : graph.node()) {
    if (model::is_standard(node, "Cast") && inputs.contains(node.input(0))) {
      inputs[node.output(0)] = inputs[node.input(0)];
    }
  }
  Arrays samples;
  const auto collect = [&](const Case& test) {
    for (int index = 0; index < std::min<int64_t>(test.node.input_size(), std::ssize(test.inputs)); ++index) {
      const auto input = inputs.find(test.node.input(index));
      if (input != inputs.end() && !samples.contains(input->second->name())) {
        samples[input->second->name()] =
            test.inputs[index].on_host().converted(model::Type(&input->second->type()).element());
      }
    }
    return false;
  };
  subject.inputs.reset();
  subject.shapes.clear();
  subject.reference = {};
  for_each_case(subject, plugins, {.visit = collect, .is_quiet = true});
  return samples;
}

class Search {
 public:
  Search(const onnx::GraphProto& graph, BaselineRunner& runner) : graph_(graph), runner_(runner) {}

  /// Values of those shapes that the baseline accepts. Those that make no NaN are preferred, and outputs must have some
  /// number. `fixed` are taken as they are.
  std::optional<ModelCase> at(const runtime::InputShapes& shapes, const Arrays& fixed = {}) {
    std::optional<ModelCase> found;
    for (const runtime::ValueRanges& ranges : kRanges) {
      if (std::chrono::steady_clock::now() > deadline_) {
        break;
      }
      try {
        ModelCase test{fixed, {}, true};
        test.inputs.merge(runtime::invent_inputs(graph_, shapes, ranges));
        test.expected = runner_.evaluate_strictly(test.inputs);
        const auto [numbers, nans] = count_values(test.expected);
        if (numbers > 0 && nans == 0) {
          return test;
        }
        if (numbers > 0 && !found) {
          found = std::move(test);
        }
        note_obstacle("its outputs are empty or NaN");
      } catch (const runtime::ScriptError&) {
        throw;
      } catch (const Error& error) {
        note_obstacle(error.what());
      }
    }
    return found;
  }

  const std::string& obstacle() const { return obstacle_; }

 private:
  void note_obstacle(const std::string& text) { obstacle_ = obstacle_.empty() ? text : obstacle_; }

  const onnx::GraphProto& graph_;
  BaselineRunner& runner_;
  std::chrono::steady_clock::time_point deadline_ = std::chrono::steady_clock::now() + kLongestSearch;
  std::string obstacle_;
};

void add_guesses(const WholeModel& whole, const runtime::Plugins& plugins, size_t count, Search& search,
                 std::vector<ModelCase>& cases) {
  const onnx::GraphProto& graph = whole.subject.model.proto.graph();
  std::vector<runtime::InputShapes> guesses(whole.known_shapes.empty() ? 0 : 1, whole.known_shapes);
  for (const auto& [batch, other] : kLikelyExtents) {
    if (runtime::InputShapes shapes = modest_shapes(graph, batch, other); std::ranges::count(guesses, shapes) == 0) {
      guesses.push_back(std::move(shapes));
    }
  }
  constexpr size_t kGuessesForMore = 3;  // Once one case is found
  for (size_t index = 0; index < guesses.size() && cases.size() < count; ++index) {
    if (auto test = cases.empty() || index < kGuessesForMore ? search.at(guesses[index]) : std::nullopt) {
      cases.push_back(std::move(*test));
    }
  }
  if (!cases.empty()) {
    return;
  }
  const Arrays samples = plugin_samples(whole.subject, plugins);
  runtime::InputShapes shapes;
  for (const std::string& name : runtime::dynamic_inputs(graph)) {
    if (samples.contains(name)) {
      shapes[name] = samples.at(name).extents;
    }
  }
  if (auto test = samples.empty() ? std::nullopt : search.at(shapes, samples)) {
    cases.push_back(std::move(*test));
  }
}

}  // namespace

std::string ModelCase::describe(const onnx::GraphProto& graph) const {
  if (!is_generated) {
    return "--input";
  }
  runtime::InputShapes shapes;
  for (const std::string& name : runtime::dynamic_inputs(graph)) {
    shapes[name] = inputs.at(name).extents;
  }
  return shapes.empty() ? "generated inputs" : "generated inputs " + escape(runtime::text_of(shapes));
}

ModelCases find_model_cases(const WholeModel& whole, BaselineRunner& runner, const runtime::Plugins& plugins,
                            size_t guesses) {
  const Subject& subject = whole.subject;
  const Baseline& baseline = runner.baseline();
  ModelCases found;
  if (subject.inputs) {
    try {
      found.cases.push_back({*subject.inputs, runner.evaluate(*subject.inputs)});
    } catch (const runtime::ScriptError&) {
      throw;
    } catch (const Error& error) {
      if (baseline.is_the_users) {
        throw Error("--reference: cannot run {} on these inputs: {}", baseline.model.path.string(), error.what());
      }
      return {{}, fmt::format("{} does not run on --input: {}", baseline.name, error.what())};
    }
  }
  Search search(subject.model.proto.graph(), runner);
  subject.python->limit_time(kLongestSearch.count());
  for (const runtime::InputShapes& shapes : subject.shapes) {
    if (auto test = search.at(shapes)) {
      found.cases.push_back(std::move(*test));
    }
  }
  if (found.cases.empty() && subject.shapes.empty()) {
    add_guesses(whole, plugins, guesses, search, found.cases);
  }
  subject.python->limit_time(0);
  if (found.cases.empty()) {
    found.obstacle =
        fmt::format("{} gives no result for generated inputs ({}); pass --input", baseline.name, search.obstacle());
  }
  return found;
}

std::optional<runtime::InputShapes> find_usual_shapes(const Subject& subject) {
  const onnx::GraphProto& graph = subject.model.proto.graph();
  const auto search = [&] {
    const WholeModel whole{subject, Baseline{subject.model}, {}};
    const runtime::Plugins plugins(subject.setup);
    const std::vector<std::string> outputs = output_names(graph);
    BaselineRunner runner(*whole.baseline, subject, plugins, {outputs.begin(), outputs.end()});
    const ModelCases found = find_model_cases(whole, runner, plugins, 1);
    return found.cases.empty() ? Json() : Json(runtime::shapes_of(graph, found.cases[0].inputs));
  };
  Json shapes;
  try {
    shapes = isolate(search);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the checks say why the model does not run.
  }
  subject.python->stop();
  return shapes.is_null() ? std::nullopt : std::optional(shapes.get<runtime::InputShapes>());
}

}  // namespace plugsmith::checks
