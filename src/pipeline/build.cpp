#include "pipeline/build.h"

#include "base/text.h"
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

void check_precision(const Options& options, const target::Target& target) {
  if (options.bf16 && target.lacks({9, 0})) {
    throw Error("--bf16: TensorRT {} has no bfloat16; use --fp16", target.text);
  }
  if ((options.fp16 || options.bf16) && target.newest >= target::Release{11, 0}) {
    note(fmt::format("warning: from 11.0 on, TensorRT keeps the model's types, and has no --{}",
                     options.fp16 ? "fp16" : "bf16"));
  }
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

}  // namespace

plan::Plan scan(const fs::path& model, const Options& options, const plan::Options& wanted) {
  plan::Options settled = plan_options(options, wanted);
  settled.reads_external_data = false;
  const GivenSpecs specs(options.specs);
  return plan::make_plan(specs.load(model), specs.registry(), settled);
}

Built build(const fs::path& model, Destination& destination, const Options& options, const BuildOptions& how) {
  plan::Options wanted = plan_options(options, how.plan);
  wanted.target = destination.choose_target(wanted.target);
  check_precision(options, wanted.target);
  const GivenSpecs specs(options.specs);
  const plan::Registry& registry = specs.registry();
  model::Model original = specs.load(model);

  Built built{plan::make_plan(original, registry, wanted), {}, namespace_of(how, original)};
  tell_of(built.plan, how);
  plan::Rewired rewired = plan::apply(original, built.plan, registry.operators, {built.name_space, how.plugin_name});
  built.plugins = std::move(rewired.plugins);
  for (const plan::Plugin& plugin : built.plugins) {
    fmt::print(stderr, "{}", how.dump_ir ? plugin.implementation->dump_ir() : "");
  }

  // A mistake in --input or in a shape flag is found before anything compiles.
  spec::expand_definitions(original, specs.all(), registry.operators);
  checks::WholeModel whole{{rewired.model, registry}, checks::Baseline{std::move(original)}, wanted.target};
  checks::Subject& subject = whole.subject;
  read_inputs(options, subject);
  subject.shapes = flagged_shapes(options, rewired.model.proto.graph());
  subject.originals = std::move(rewired.originals);
  subject.incomplete = !built.plan.with(plan::Remedy::kNone).empty();

  subject.setup = destination.compile(built, subject, specs);
  subject.setup.weight_budget = runtime::kBuildBudget;
  if (!how.no_check) {
    built.checked = check_all(whole, check_settings(options, destination.sources()));
  }
  built.status = exit_status(options, built);
  destination.write(built, whole);
  return built;
}

int exit_status(const Options& options, const Built& built) {
  return built.plan.with(plan::Remedy::kNone).empty() ? exit_status(options, built.checked) : 1;
}

}  // namespace plugsmith::pipeline
