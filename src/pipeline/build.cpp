#include "pipeline/build.h"

#include "base/text.h"
#include "checks/whole_model/magnitudes.h"
#include "pipeline/engine.h"
#include "pipeline/healing.h"
#include "pipeline/optimization.h"
#include "pipeline/verdict.h"
#include "plan/limits.h"

namespace plugsmith::pipeline {
namespace {

std::string namespace_of(const BuildOptions& options, const model::Model& model) {
  constexpr size_t kLongest = 1023;
  if (options.name_space && options.name_space->size() > kLongest) {
    throw Error("--namespace: TensorRT allows {} bytes, but this has {}; shorten it", kLongest,
                options.name_space->size());
  }
  return options.name_space ? *options.name_space : plan::default_namespace(model.proto);
}

/// Tells the plan the shapes of --input and of the shape flags.
void add_shapes(const Options& options, const checks::Subject& subject, plan::Options& wanted) {
  const onnx::GraphProto& graph = subject.model.proto.graph();
  wanted.likely_shapes = flagged_shapes(options, graph);
  wanted.largest_shapes = flagged_range(options, graph).back();
  if (subject.inputs) {
    wanted.likely_shapes.push_back(runtime::shapes_of(graph, *subject.inputs));
  }
}

/// Reads the inputs and the shape flags as they apply to that model.
void read_flags(const Options& options, checks::Subject& subject) {
  read_inputs(options, subject);
  subject.shapes = flagged_shapes(options, subject.model.proto.graph());
}

void tell_of(const plan::Plan& plan, const BuildOptions& how) {
  if (how.dump_plan) {
    fmt::print(stderr, "{}", plan.dump());
  }
  if (const auto count = std::ranges::count(plan.diagnoses, plan::kNarrowedToInt32, &plan::Diagnosis::caveat);
      count > 0) {
    note(fmt::format("warning: at {}: {}", count_of(count, "node"), plan::kNarrowedToInt32));
  }
}

/// One plan, applied, compiled and checked.
struct Assembly {
  Built built;
  plan::Rewired rewired = {};
  std::optional<checks::WholeModel> whole = {};
};

/// What all plans of one build share.
struct Assembler {
  Destination& destination;
  const GivenSpecs& specs;
  const plan::Naming& naming;
  const Options& options;
  const BuildOptions& how;
  std::shared_ptr<runtime::Python> python;

  std::unique_ptr<Assembly> assemble(model::Model original, const plan::Options& wanted) const {
    const plan::Registry& registry = specs.registry();
    auto assembly =
        std::make_unique<Assembly>(Built{plan::make_plan(original, registry, wanted), {}, naming.name_space});
    Built& built = assembly->built;
    built.plan.options.measure = nullptr;
    tell_of(built.plan, how);
    plan::Rewired& rewired = assembly->rewired = plan::apply(original, built.plan, registry.operators, naming);
    built.plugins = std::move(rewired.plugins);
    for (const plan::Plugin& plugin : built.plugins) {
      fmt::print(stderr, "{}", how.dump_ir ? plugin.implementation->dump_ir() : "");
    }

    // A mistake in --input or in a shape flag is found before anything compiles.
    spec::expand_definitions(original, specs.all(), registry.operators);
    checks::WholeModel& whole =
        assembly->whole.emplace(checks::Subject{rewired.model, registry}, checks::Baseline{std::move(original)},
                                wanted.target, precision_for(options, wanted.target), wanted.requantizes);
    checks::Subject& subject = whole.subject;
    subject.python = python;
    read_flags(options, subject);
    subject.originals = std::move(rewired.originals);
    subject.incomplete = !built.plan.with(plan::Remedy::kNone).empty();

    subject.setup = destination.compile(built, subject, specs);
    subject.setup.weight_budget = runtime::kBuildBudget;
    if (!how.no_check) {
      built.checked = check_all(whole, check_settings(options, destination.sources()));
    }
    return assembly;
  }
};

void add_engine_check(checks::OutputCheck check, const Healing& healing, checks::Result& result) {
  if (healing.status == "refused") {
    check.fail("engine", healing.reason + "; TensorRT's log is " + healing.log);
  }
  if (check.status == "failed") {
    result.findings.push_back({"", "engine", check.reason, check.picture});
  }
  result.engine = std::move(check);
}

}  // namespace

plan::Plan scan(const fs::path& model, const Options& options, const plan::Options& wanted) {
  plan::Options settled = plan_options(options, wanted);
  settled.reads_external_data = false;
  const GivenSpecs specs(options.specs);
  model::Model loaded = specs.load(model);
  settled.selection.check(loaded.proto);
  checks::Subject subject{loaded, specs.registry()};
  read_flags(options, subject);
  add_shapes(options, subject, settled);
  return plan::make_plan(loaded, specs.registry(), settled);
}

Built build(const fs::path& model, Destination& destination, const Options& options, const BuildOptions& how) {
  plan::Options wanted = plan_options(options, how.plan);
  wanted.target = destination.choose_target(wanted.target);
  wanted.precision = checks::storage_of(precision_for(options, wanted.target));
  wanted.builder_lowers = options.fp16 && wanted.target.is_legacy();
  const GivenSpecs specs(options.specs);
  const plan::Registry& registry = specs.registry();
  model::Model original = specs.load(model);
  wanted.selection.check(original.proto);
  Optimization optimization = how.replay.empty() ? Optimization() : replay(how.replay, wanted);
  checks::Subject unplanned{original, registry};
  unplanned.setup.libraries = {options.plugins.begin(), options.plugins.end()};
  try {
    read_flags(options, unplanned);
    add_shapes(options, unplanned, wanted);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they may be for inputs that the plan adds. See below.
  }
  std::map<std::set<std::string>, std::map<std::string, double>> measured;  // Healing makes several plans.
  wanted.measure = [&](model::Model model_so_far, const std::set<std::string>& tensors) {
    if (!measured.contains(tensors)) {
      checks::Subject subject{model_so_far, registry, {}, unplanned.setup};
      subject.python = unplanned.python;
      read_flags(options, subject);
      measured[tensors] = checks::measure_magnitudes(subject, tensors);
    }
    return measured[tensors];
  };

  const plan::Naming naming{namespace_of(how, original), how.plugin_name};
  EngineTrials trials(unplanned, specs, naming, options, how);
  Healer healer(trials, wanted);
  if (how.asks_tensorrt) {
    healer.mend_refusals();
  }
  const bool runs_engine = healer.can_run();
  unplanned.inputs.reset();
  const Assembler assembler{destination, specs, naming, options, how, unplanned.python};
  std::unique_ptr<Assembly> assembly =
      assembler.assemble(runs_engine ? model::Model(original) : std::exchange(original, {}), wanted);

  // No engine runs before its plugins have passed by themselves, since that names their faults better.
  checks::OutputCheck engine_check;
  if (const checks::Result& checked = assembly->built.checked; runs_engine && checked.findings.empty()) {
    if (!how.no_check) {
      engine_check = healer.mend_results(checked);
    }
    if (wanted.optimize && options.optimize_seconds > 0 && optimization.choices.empty() &&
        engine_check.status != "failed") {
      optimization = keep_faster(trials, healer.candidate(), how.no_check ? nullptr : &checked, engine_check);
      optimization.restrict(wanted);
    }
    if (!healer.result().wrong_results.empty() || !std::ranges::all_of(optimization.choices, &Choice::is_kept)) {
      assembly = assembler.assemble(original, wanted);
    }
  }

  Built& built = assembly->built;
  built.healing = healer.result();
  built.optimization = optimization;
  built.engine = healer.candidate() != nullptr ? healer.candidate()->engine.file : "";
  add_engine_check(engine_check, built.healing, built.checked);
  built.status = exit_status(options, built);
  destination.write(built, assembly->whole.value());
  return std::move(built);
}

int exit_status(const Options& options, const Built& built) {
  return built.plan.with(plan::Remedy::kNone).empty() ? exit_status(options, built.checked) : 1;
}

}  // namespace plugsmith::pipeline
