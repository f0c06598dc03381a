// Which libraries are made, and where and how they are checked, from the flags and from what the machine has.
#pragma once

#include <string>
#include <vector>

#include "checks/subject.h"
#include "pipeline/options.h"
#include "pipeline/specs.h"
#include "project/build_library.h"

namespace plugsmith::pipeline {

struct Devices {
  std::vector<std::string> architectures;
  std::vector<project::Toolchain> toolchains;  ///< The last is the one to check.
  std::vector<std::string> files;              ///< Where each one's library goes
  bool has_gpu_library = false;
  bool check_on_gpu = false;
};

target::Target target_of(const Options& options);

/// With the target and the served plugins.
plan::Options plan_options(const Options& options, plan::Options given = {});

Devices choose_devices(const Options& options, const target::Target& target, const BuildOptions& build = {});

/// Those of the one library that `build` makes.
project::Files sources_for(const std::vector<plan::Plugin>& plugins, const std::string& name_space,
                           const GivenSpecs& specs, const target::Target& target, const BuildOptions& how,
                           const std::vector<std::string>& architectures);

/// A library for each toolchain. If only nvcc can compile the user's own CUDA, `devices` loses the emulator.
std::vector<fs::path> compile_for(Devices& devices, const project::Files& sources);

/// `sources` is the output folder, if there is one.
checks::Settings check_settings(const Options& options, const std::string& sources);

/// From --input, if that was given.
void read_inputs(const Options& options, checks::Subject& subject);

/// Each is empty if its flag was not given.
runtime::ShapeRange flagged_range(const Options& options, const onnx::GraphProto& graph);

/// From all three flags, without repeats.
std::vector<runtime::InputShapes> flagged_shapes(const Options& options, const onnx::GraphProto& graph);

}  // namespace plugsmith::pipeline
