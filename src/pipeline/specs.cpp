#include "pipeline/specs.h"

#include "base/text.h"
#include "runtime/clients/python.h"
#include "spec/read.h"
#include "spec/triton.h"

namespace plugsmith::pipeline {
namespace {

const project::SpecSource* source_of(const std::vector<project::SpecSource>& sources, const spec::Spec& spec) {
  const auto found = std::ranges::find_if(sources, [&](const project::SpecSource& source) {
    return fs::equivalent(source.file(), spec.file) && (source.covers(spec) || !spec.has_cuda_kernel());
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

project::Files compile_triton(const spec::Spec& spec, const std::vector<std::string>& architectures) {
  runtime::Python python;
  std::vector<spec::CompiledLaunch> compiled;
  for (const spec::TritonLaunch& launch : spec.triton) {
    if (!architectures.empty()) {
      note(fmt::format("Compiling {} with Triton", quote(launch.function)));
    }
    auto [description, cubins] = python.compile_triton(launch.file, spec::triton_request(spec, launch, architectures));
    compiled.push_back({std::move(description), std::move(cubins)});
  }
  project::Files files;
  for (auto& [path, contents] : spec::print_triton(spec, compiled)) {
    files["src/" + path] = std::move(contents);
  }
  return files;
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
  std::ranges::copy_if(specs_, std::back_inserter(specs), [](const auto& spec) { return spec->has_cuda_kernel(); });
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

project::Files GivenSpecs::sources(const std::vector<plan::Plugin>& plugins,
                                   const std::vector<std::string>& architectures) const {
  project::Files files;
  for (const auto& spec : used_by(plugins)) {
    if (spec->triton.empty()) {
      files.merge(project::user_sources(*spec, source_of(sources_, *spec)->find_kernel(*spec)));
      continue;
    }
    project::Files& own = compiled_[{spec->folder, architectures}];  // Healing asks for them many times.
    if (own.empty()) {
      own = compile_triton(*spec, architectures);
    }
    files.insert(own.begin(), own.end());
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
