// `build --engine` and `scan --parser`, which ask the user's own TensorRT.
#pragma once

#include "checks/whole_model/engine.h"
#include "pipeline/options.h"
#include "plan/plan.h"

namespace plugsmith::pipeline {

/// What --fp16 or --bf16 has the model converted to. TensorRT 8 has no strong typing, so there the builder chooses the
/// layers' precision, and the model stays as it is.
runtime::Precision precision_for(const Options& options, const target::Target& target);

/// From --engine and the flags for the builder.
checks::EngineSettings engine_settings(const Options& options, const checks::WholeModel& whole);

class EngineBuild {
 public:
  /// Whatever would stop it is an Error here or in `expect_fit`, before anything compiles.
  EngineBuild(const Options& options, const fs::path& folder);

  /// The target that --trt names, or else the installed TensorRT if the default target leaves that out.
  target::Target target(const target::Target& named) const;

  void expect_fit(const runtime::Profile& profile);

  /// From the output folder, once that is written, unless `ready` names its engine. With `is_checked`, that is then
  /// checked.
  void make(checks::WholeModel whole, const runtime::Profile& profile, const fs::path& ready, bool is_checked,
            checks::Result& result);

 private:
  const Options& options_;
  fs::path folder_;
  runtime::TensorRt tensorrt_;
  runtime::TensorRt::Installation installation_;
};

/// As runtime::TensorRt::parse. Each error also says whether the plan has its node: "listed".
Json ask_parser(const fs::path& model, const Options& options, const plan::Plan& plan);

}  // namespace plugsmith::pipeline
