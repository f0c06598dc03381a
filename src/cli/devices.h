// Which libraries are made, and where and how they are checked, from the flags and from what the machine has.
#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"
#include "host/cases.h"
#include "project/compile.h"

namespace plugsmith::cli {

struct Devices {
  std::vector<std::string> architectures;
  std::vector<project::Toolchain> toolchains;  ///< The last is the one to check.
  std::vector<std::string> files;              ///< Where each one's library goes
  bool has_gpu_library = false;
  bool check_on_gpu = false;
};

target::Target target_of(const Arguments& arguments);
plan::Selection selection_of(const Arguments& arguments);

Devices choose_devices(const Arguments& arguments, const target::Target& target);

/// A library for each toolchain. If only nvcc can compile the user's own CUDA, `devices` loses the emulator.
std::vector<fs::path> compile_for(Devices& devices, const project::Files& sources);

/// `sources` is the output folder, if there is one.
checks::Settings check_settings(const Arguments& arguments, const std::string& sources);

/// From --input, if that was given.
void read_inputs(const Arguments& arguments, host::Subject& subject);

/// Each is empty if its flag was not given.
host::ShapeRange flagged_range(const Arguments& arguments, const onnx::GraphProto& graph);

/// From all three flags, without repeats.
std::vector<host::InputShapes> flagged_shapes(const Arguments& arguments, const onnx::GraphProto& graph);

}  // namespace plugsmith::cli
