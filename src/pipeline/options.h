// What the commands are told. `plugsmith COMMAND --help` explains each of these as a flag.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "checks/subject.h"
#include "plan/apply.h"
#include "runtime/clients/tensorrt.h"

namespace plugsmith::pipeline {

using runtime::kShapeKinds;

/// What several commands take.
struct Options {
  std::string tensorrt = "any";
  std::string device = "auto";
  std::vector<std::string> plugins = {};
  std::vector<std::string> specs = {};
  std::vector<std::string> inputs = {};
  std::array<std::string, kShapeKinds.size()> shapes = {};
  checks::Settings checks = {};
  bool allow_unchecked = false;

  std::string engine = {};
  runtime::BuilderEffort effort = {};
  int heal_seconds = 3600;
  int bisect_seconds = 3600;
  int optimize_seconds = 3600;
  std::string kept_engines = {};  ///< The folder in which `bench` keeps its engines
  bool fp16 = false;
  bool bf16 = false;
};

struct BuildOptions {
  plan::Options plan = {};  ///< Its target and its served plugins follow from the Options.
  std::optional<std::string> name_space = {};
  std::function<std::string(const plan::PluginCall&)> plugin_name = nullptr;  ///< See plan::Naming.
  std::string architectures = {};
  bool asks_tensorrt = false;  ///< Whether the installed TensorRT builds, runs and times the model
  std::string replay = {};     ///< A report whose blames and choices to start from
  bool no_check = false;
  bool dump_plan = false;
  bool dump_ir = false;
};

struct CheckOptions {
  std::string model = {};
  std::string expect = {};
  std::string reference = {};
  bool sanitize = false;
  bool no_engine = false;

  /// It is told of libraries before any is loaded, and may be null.
  std::function<void(const std::vector<fs::path>&)> before_loading = nullptr;
};

}  // namespace plugsmith::pipeline
