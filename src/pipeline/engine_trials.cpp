#include "pipeline/engine_trials.h"

#include "checks/refusals.h"
#include "pipeline/devices.h"
#include "pipeline/engine.h"
#include "project/folder.h"

namespace plugsmith::pipeline {

Candidate::Candidate(plan::Plan made, plan::Rewired applied, const plan::Registry& registry)
    : plan(std::move(made)),
      rewired(std::move(applied)),
      graph(rewired.model, registry.operators),
      whole{{rewired.model, registry, rewired.originals}, {}, plan.options.target} {
  for (size_t site = 0; site < graph.size(); ++site) {
    labels.push_back(model::label_of(graph.node(site)));
  }
  checks::name_every_node(graph);
}

plan::Plan EngineTrials::plan(const plan::Options& wanted) const {
  return plan::make_plan(original_.model, specs_.registry(), wanted);
}

bool EngineTrials::has_gpu() const { return options_.device != "cpu" && runtime::probe_gpu(); }

std::unique_ptr<Candidate> EngineTrials::prepare(plan::Plan plan) {
  if (!installation().suits(plan.options.target)) {
    throw Untried("it is not a release that --trt names");
  }
  if (!installation().is_rtx && !tensorrt_.runs_on(has_gpu())) {
    throw Untried("its builder needs the GPU");
  }
  if (!plan.with(plan::Remedy::kNone).empty()) {
    throw Untried("nodes are unresolved");
  }
  plan::Rewired rewired = plan::apply(original_.model, plan, specs_.registry().operators, naming_);
  if (installation().is_rtx && model::any_node(rewired.model.proto.graph().node(), checks::is_tensorrts_own)) {
    throw Untried("it lacks NVIDIA's stock plugins");
  }
  tensorrt_.warm_up(options_.effort);
  auto candidate = std::make_unique<Candidate>(std::move(plan), std::move(rewired), specs_.registry());
  checks::WholeModel& whole = candidate->whole;
  whole.precision = precision_for(options_, *whole.target);
  whole.is_requantized = candidate->plan.options.requantizes;
  checks::Subject& subject = whole.subject;
  subject.python = original_.python;
  read_inputs(options_, subject);
  choose_profile(*candidate);

  subject.setup = {{options_.plugins.begin(), options_.plugins.end()}, has_gpu()};
  if (!candidate->rewired.plugins.empty()) {
    subject.setup.on_gpu = has_gpu() && project::find_nvcc();
    subject.setup.libraries.insert(subject.setup.libraries.begin(), compile(*candidate));
  }
  const fs::path& folder = candidate->folder->path();
  model::save(subject.model, folder / project::kModelFile);
  subject.model.path = folder / project::kModelFile;  // Its external data has moved.

  checks::EngineSettings& engine = candidate->engine = engine_settings(options_, whole);
  engine.file = folder / "engine";
  engine.effort.only_parses = !candidate->profile->is_complete();
  if (engine.effort.timing_cache.empty()) {
    engine.effort.timing_cache = scratch_.path() / "timings";
  }
  return candidate;
}

void EngineTrials::choose_profile(Candidate& candidate) {
  const checks::Subject& subject = candidate.whole.subject;
  const onnx::GraphProto& graph = subject.model.proto.graph();
  const runtime::ShapeRange flagged = flagged_range(options_, graph);
  candidate.profile.emplace(graph, flagged, checks::shapes_of_inputs(subject));
  if (!candidate.profile->is_complete() && options_.engine.empty()) {
    if (!guessed_shapes_) {
      guessed_shapes_ = checks::find_usual_shapes(original_).value_or(runtime::InputShapes());
    }
    candidate.profile.emplace(graph, flagged, *guessed_shapes_);
    candidate.has_guessed_shapes = true;
  }
}

/// All but TensorRT-RTX may time a plugin, and so need the GPU's library.
fs::path EngineTrials::compile(const Candidate& candidate) {
  const target::Target& target = candidate.plan.options.target;
  const bool on_gpu = candidate.whole.subject.setup.on_gpu;
  if (!installation().is_rtx && !tensorrt_.runs_on(on_gpu)) {
    throw Untried("it needs the GPU's library, and so nvcc");
  }
  const Devices devices = on_gpu ? choose_devices(options_, target, how_) : Devices();
  const project::Files sources =
      sources_for(candidate.rewired.plugins, naming_.name_space, specs_, target, how_, devices.architectures);
  try {
    return project::compile(sources, {on_gpu ? devices.toolchains.front() : project::emulator_toolchain()})[0];
  } catch (const Error&) {
    throw Untried("the library for it does not compile");  // If that matters to the build, it says why.
  }
}

std::optional<runtime::Refusal> EngineTrials::build(Candidate& candidate, model::Model* part) {
  const checks::Subject& subject = candidate.whole.subject;
  runtime::Network network = checks::network_of(subject);
  if (part != nullptr) {
    network.model.replace_filename("part.onnx");
    write_file(network.model, part->proto.SerializeAsString());
  }
  const checks::EngineSettings& engine = candidate.engine;
  // A part has flags of its own: with int8 but no quantized layer, TensorRT asks for a calibration.
  const runtime::BuilderFlags flags = runtime::BuilderFlags::choose(
      part != nullptr ? *part : subject.model, subject.registry.operators, installation().release(), engine.precision);
  try {
    tensorrt_.build(network, candidate.profile.value(), flags, engine.effort, engine.file);
    return std::nullopt;
  } catch (const runtime::Refusal& refusal) {
    return refusal;
  }
}

bool EngineTrials::can_run(const Candidate& candidate) {
  return checks::engine_obstacle(candidate.whole, tensorrt_, true).empty();
}

checks::OutputCheck EngineTrials::compare(Candidate& candidate, const checks::Result& checked) {
  checks::WholeModel& whole = candidate.whole;
  whole.baseline = {original_.model};
  spec::expand_definitions(whole.baseline->model, specs_.all(), specs_.registry().operators);
  checks::keep_to_profile(candidate.profile.value(), whole.subject);
  checks::Result result = checked;
  checks::check_engine(whole, tensorrt_, candidate.engine, options_.checks, result);
  return result.engine;
}

double EngineTrials::microseconds(const Candidate& candidate) {
  return checks::time_engine(candidate.whole, tensorrt_, candidate.engine, candidate.profile.value()).at("us");
}

}  // namespace plugsmith::pipeline
