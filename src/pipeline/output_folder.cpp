#include "pipeline/output_folder.h"

#include "project/folder.h"
#include "project/original.h"
#include "report/json.h"
#include "report/text.h"

namespace plugsmith::pipeline {
namespace {

/// The shape flags that were given, by kind.
Json shape_flags(const Options& options) {
  Json shapes = Json::object();
  for (size_t index = 0; index < kShapeKinds.size(); ++index) {
    if (!options.shapes.at(index).empty()) {
      shapes[kShapeKinds.at(index)] = options.shapes.at(index);
    }
  }
  return shapes;
}

/// With the shapes at which the model was compared, or else with likely ones, for the inputs that no flag settles.
runtime::Profile example_profile(const onnx::GraphProto& graph, const runtime::ShapeRange& flagged,
                                 runtime::InputShapes usual) {
  usual.merge(runtime::plausible_shapes(graph));
  const std::set<std::string> shape_tensors = runtime::shape_tensors(graph);
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (shape_tensors.contains(input.name())) {
      usual.try_emplace(input.name(), model::Extents(model::volume(model::Type(&input.type()).extents()), 1));
    }
  }
  return {graph, flagged, usual};
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, const Options& options, const BuildOptions& how)
    : path_(std::move(path)), options_(options), how_(how) {
  if (!options.engine.empty()) {
    engine_.emplace(options, path_);
  }
}

target::Target OutputFolder::choose_target(const target::Target& named) {
  return engine_ ? engine_->target(named) : named;
}

runtime::Setup OutputFolder::compile(const Built& built, checks::Subject& subject, const GivenSpecs& specs) {
  project::check_destination(path_);
  devices_ = {};  // Those of an earlier plan
  files_.clear();
  libraries_.clear();
  const onnx::GraphProto& graph = subject.model.proto.graph();
  profile_.emplace(graph, flagged_range(options_, graph), shapes_of_inputs(subject));
  if (engine_) {
    engine_->expect_fit(*profile_);
  }
  runtime::Setup setup{{options_.plugins.begin(), options_.plugins.end()}};
  if (built.plugins.empty()) {
    setup.on_gpu = !setup.libraries.empty() && options_.device != "cpu" && runtime::probe_gpu();
    return setup;
  }

  const target::Target& target = built.plan.options.target;
  devices_ = choose_devices(options_, target, how_);
  files_ = sources_for(built.plugins, built.name_space, specs, target, how_, devices_.architectures);
  libraries_ = compile_for(devices_, files_);
  files_["CMakeLists.txt"] = project::cmake_lists(files_, devices_.architectures);
  files_.merge(specs.stored(built.plugins));
  files_[project::kOriginalsFile] = subject.originals.SerializeAsString();
  setup.libraries.insert(setup.libraries.begin(), libraries_.back());
  setup.on_gpu = devices_.check_on_gpu;
  return setup;
}

void OutputFolder::write(Built& built, checks::WholeModel& whole) {
  const checks::Subject& subject = whole.subject;
  const onnx::GraphProto& graph = subject.model.proto.graph();
  const target::Target& target = built.plan.options.target;
  const runtime::Profile example = example_profile(graph, flagged_range(options_, graph),
                                                   subject.inputs ? shapes_of_inputs(subject) : built.checked.shapes);
  line_.settings = runtime::BuilderFlags::choose(subject.model, subject.registry.operators, target,
                                                 engine_settings(options_, whole).precision)
                       .trtexec_flags() +
                   example.trtexec_flags();
  line_.has_example_shapes = example.trtexec_flags() != profile_->trtexec_flags();
  for (const std::string& library : options_.plugins) {
    line_.libraries += project::trtexec_library_flag(fs::absolute(library), target);
  }
  const std::string cuda = devices_.has_gpu_library ? project::version_of(project::find_nvcc().value(), "release") : "";
  files_["README.md"] = project::readme(built.plugins, built.name_space, line_, target, cuda);

  make_report(built, example);
  if (built.healing.has_died && fs::exists(path_ / project::kReportFile)) {
    return;
  }
  is_written_ = true;
  const auto lock =
      project::write_folder(path_, report_, [&](const fs::path& folder) { fill(folder, whole, built.healing); });
  if (engine_) {
    engine_->make(whole, *profile_, built.engine, !how_.no_check, built.checked);
    built.status = exit_status(options_, built);
    make_report(built, example);
    project::update_report(path_, report_);
  }
}

void OutputFolder::fill(const fs::path& folder, const checks::WholeModel& whole, const Healing& healing) const {
  project::store_original(whole.baseline.value().model, whole.subject.model, folder);
  model::save(whole.subject.model, folder / project::kModelFile);
  for (const auto& [path, contents] : files_) {
    write_file(folder / path, contents);
  }
  for (size_t index = 0; index < libraries_.size(); ++index) {
    fs::create_directories((folder / devices_.files[index]).parent_path());
    fs::copy_file(libraries_[index], folder / devices_.files[index]);
  }
  for (size_t index = 0; index < healing.wrong_results.size(); ++index) {
    if (const auto& reproducer = healing.wrong_results[index].reproducer) {
      fs::create_directories(folder / reproducer_folder(index));
      fs::copy(reproducer->path(), folder / reproducer_folder(index));
    }
  }
}

void OutputFolder::make_report(const Built& built, const runtime::Profile& profile) {
  const char* precision = options_.fp16 ? "fp16" : "bf16";
  report_ = report::build_json(built.plan, built.plugins, built.checked, built.status == 0);
  report_.update({{"namespace", built.name_space},
                  {"healing", built.healing.json(built.plan.options)},
                  {"optimization", built.optimization.json()},
                  {"architectures", devices_.has_gpu_library ? Json(devices_.architectures) : Json::array()},
                  {"shapes", shape_flags(options_)},
                  {"usual_shapes", runtime::text_of(profile.needed_part(1))},
                  {"precision", options_.fp16 || options_.bf16 ? Json(precision) : Json()}});
}

std::string OutputFolder::usage(const target::Target& target) const {
  const report::Library library = devices_.has_gpu_library ? report::Library::kGpu : report::Library::kEmulatorOnly;
  return report::usage_text(path_, libraries_.empty() ? report::Library::kNone : library, line_, target);
}

}  // namespace plugsmith::pipeline
