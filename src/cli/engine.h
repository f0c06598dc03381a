// `build --engine` and `scan --parser`, which ask the user's own TensorRT.
#pragma once

#include "checks/engine.h"
#include "cli/commands.h"
#include "plan/plan.h"

namespace plugsmith::cli {

/// From --engine, --fp16, --bf16 and the flags for the builder.
checks::EngineSettings engine_settings(const Arguments& arguments);

class EngineBuild {
 public:
  /// Whatever would stop it is an Error here or in `expect_fit`, before anything compiles.
  explicit EngineBuild(const Arguments& arguments);

  /// The target that --trt names, or else the installed TensorRT if the default target leaves that out.
  target::Target target(const target::Target& named) const;

  void expect_fit(const host::Profile& profile);

  /// From the output folder, once that is written. Unless --no-check was given, the engine is then checked.
  void make(checks::WholeModel whole, const host::Profile& profile, checks::Result& result);

 private:
  const Arguments& arguments_;
  host::TensorRt tensorrt_;
  host::TensorRt::Installation installation_;
};

/// As host::TensorRt::parse. Each error also says whether the survey has its node: "listed".
Json ask_parser(const Arguments& arguments, const plan::Survey& survey);

}  // namespace plugsmith::cli
