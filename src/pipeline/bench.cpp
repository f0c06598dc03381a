#include "pipeline/bench.h"

#include "base/text.h"
#include "checks/check.h"
#include "pipeline/devices.h"
#include "pipeline/engine.h"
#include "pipeline/folder.h"
#include "project/folder.h"

namespace plugsmith::pipeline {
namespace {

class EngineBench {
 public:
  EngineBench(const checks::WholeModel& whole, const runtime::Profile& profile, const Options& options,
              runtime::TensorRt& tensorrt)
      : whole_(whole), profile_(profile), tensorrt_(tensorrt), effort_(options.effort) {
    engines_ = options.kept_engines.empty() ? scratch_.path() : fs::path(options.kept_engines);
    fs::create_directories(engines_);
    effort_.describes_layers = true;
    if (effort_.timing_cache.empty()) {
      effort_.timing_cache = scratch_.path() / "timings";
    }
  }

  report::EngineTiming of_rewired(runtime::Precision lowered) {
    note("building and timing the engine; --no-engine leaves that out");
    return measure(whole_.subject, lowered);
  }

  report::EngineTiming of_original(checks::Baseline original, runtime::Precision lowered) {
    if (original.uses_stored_nodes) {
      return {.obstacle = fmt::format("the folder has no {}", project::kOriginalGraphFile)};
    }
    note("building and timing the original model's engine");
    model::save(original.model, scratch_.path() / project::kModelFile);
    original.model.path = scratch_.path() / project::kModelFile;
    return measure({original.model, whole_.subject.registry, {}, whole_.subject.setup}, lowered);
  }

 private:
  report::EngineTiming measure(const checks::Subject& subject, runtime::Precision lowered) {
    const runtime::BuilderFlags flags = runtime::BuilderFlags::choose(subject.model, subject.registry.operators,
                                                                      tensorrt_.find().value().release(), lowered);
    const runtime::Network network = checks::network_of(subject);
    const checks::EngineSettings engine{file_of(network, flags), lowered, effort_};
    try {
      if (!fs::exists(engine.file)) {
        tensorrt_.build(network, profile_, flags, effort_, engine.file);
      }
      return report::read_timing(checks::time_engine(whole_, tensorrt_, engine, profile_),
                                 trimmed(flags.trtexec_flags()));
    } catch (const Error& error) {
      return {.obstacle = error.what()};
    }
  }

  /// Its name is a hash of all that the builder is given.
  fs::path file_of(const runtime::Network& network, const runtime::BuilderFlags& flags) const {
    Json given = {tensorrt_.find().value().name(), flags.trtexec_flags(), profile_.range(), effort_.level.value_or(-1),
                  hash_of_file(network.model)};
    std::ranges::transform(network.libraries, std::back_inserter(given), hash_of_file);
    return engines_ / (hash_of(dump(given)) + ".engine");
  }

  const checks::WholeModel& whole_;
  const runtime::Profile& profile_;
  runtime::TensorRt& tensorrt_;
  runtime::BuilderEffort effort_;
  ScratchFolder scratch_{fs::temp_directory_path()};
  fs::path engines_;
};

}  // namespace

report::Timings bench(const fs::path& path, const Options& options, bool uses_tensorrt) {
  Folder folder(path, options);
  runtime::TensorRt tensorrt;
  const bool is_simulated = uses_tensorrt && tensorrt.runs_on(false);
  checks::WholeModel whole{folder.subject(is_simulated ? "cpu" : "gpu", {"opt"}, false), {}, folder.target()};
  checks::Subject& subject = whole.subject;
  read_inputs(options, subject);
  const onnx::GraphProto& graph = folder.model().proto.graph();
  if (!subject.inputs && subject.shapes.empty() && runtime::has_dynamic_inputs(graph)) {
    note("warning: the model's shapes are dynamic, so small ones are timed; give --input, or build with --opt-shapes");
  }
  report::Timings timings{is_simulated ? Json::array() : checks::bench(subject)};
  timings.obstacle = uses_tensorrt ? checks::engine_obstacle(whole, tensorrt, true) : "--no-engine was given";
  if (!timings.obstacle.empty()) {
    return timings;
  }

  runtime::InputShapes shapes = checks::shapes_of_inputs(subject);
  shapes.merge(folder.usual_shapes());
  const runtime::Profile profile(graph, {}, shapes);
  profile.expect_complete("bench");
  timings.tensorrt = tensorrt.find().value().name();
  timings.shapes = runtime::text_of(profile.needed_part(1));
  const runtime::Precision asked = std::max(folder.precision(), runtime::Precision::kTf32);
  EngineBench engines(whole, profile, options, tensorrt);
  timings.engine = engines.of_rewired(folder.target().is_legacy() ? asked : runtime::Precision::kTf32);
  timings.original = engines.of_original(folder.baseline(), asked);
  return timings;
}

}  // namespace plugsmith::pipeline
