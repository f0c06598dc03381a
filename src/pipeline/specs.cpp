#include "pipeline/specs.h"

#include "spec/read.h"

namespace plugsmith::pipeline {
namespace {

const project::SpecSource* source_of(const std::vector<project::SpecSource>& sources, const spec::Spec& spec) {
  const auto found = std::ranges::find_if(sources, [&](const project::SpecSource& source) {
    return fs::equivalent(source.file(), spec.file) && (source.covers(spec) || !spec.definition.empty());
  });
  return found != sources.end() ? &*found : nullptr;
}

spec::Specs read_all(const std::vector<project::SpecSource>& sources, spec::Specs more) {
  std::vector<fs::path> files;
  for (const project::SpecSource& source : sources) {
    if (std::ranges::none_of(files, [&](const fs::path& file) {
          return fs::weakly_canonical(file) == fs::weakly_canonical(source.file());
        })) {
      files.push_back(source.file());
    }
  }
  spec::Specs specs = spec::read_specs(files);
  std::erase_if(specs, [&](const auto& spec) { return source_of(sources, *spec) == nullptr; });
  std::ranges::move(more, std::back_inserter(specs));
  return specs;
}

}  // namespace

GivenSpecs::GivenSpecs(const std::vector<std::string>& paths, spec::Specs more)
    : sources_(paths.begin(), paths.end()), specs_(read_all(sources_, std::move(more))) {
  spec::register_with(registry_, specs_);
}

model::Model GivenSpecs::load(const fs::path& path) const {
  model::Model model = model::load(path);
  spec::check_model(model, specs_, registry_.operators);
  return model;
}

spec::Specs GivenSpecs::with_kernels() const {
  spec::Specs specs;
  std::ranges::copy_if(specs_, std::back_inserter(specs), [](const auto& spec) { return spec->definition.empty(); });
  return specs;
}

std::vector<fs::path> GivenSpecs::kernel_files() const {
  std::vector<fs::path> files;
  for (const auto& spec : with_kernels()) {
    for (const fs::path& kernel : source_of(sources_, *spec)->kernels(*spec)) {
      std::ranges::move(project::with_includes(kernel), std::back_inserter(files));
    }
  }
  return files;
}

spec::Specs GivenSpecs::used_by(const std::vector<plan::Plugin>& plugins) const {
  spec::Specs specs = specs_;
  std::erase_if(specs, [&](const auto& spec) {
    return std::ranges::count(plugins, spec->plugin_type(), &plan::Plugin::type) == 0;
  });
  return specs;
}

project::Files GivenSpecs::sources(const std::vector<plan::Plugin>& plugins) const {
  project::Files files;
  for (const auto& spec : used_by(plugins)) {
    files.merge(project::user_sources(*spec, source_of(sources_, *spec)->find_kernel(*spec)));
  }
  return files;
}

project::Files GivenSpecs::stored(const std::vector<plan::Plugin>& plugins) const {
  project::Files files;
  for (const auto& spec : used_by(plugins)) {
    files.merge(project::stored_spec(*spec));
  }
  return files;
}

}  // namespace plugsmith::pipeline
