// `build --engine` and `scan --parser`, which ask the user's own TensorRT.
#pragma once

#include "checks/result.h"
#include "cli/commands.h"
#include "host/cases.h"
#include "host/tensorrt.h"
#include "plan/plan.h"

namespace plugsmith::cli {

class EngineBuild {
 public:
  /// Whatever would stop it is an Error here, before anything compiles.
  EngineBuild(const Arguments& arguments, const host::Subject& subject);

  /// From the output folder, once that is written. Unless --no-check was given, the engine is then checked.
  void make(host::Subject subject, checks::Result& result);

 private:
  const Arguments& arguments_;
  host::TensorRt tensorrt_;
  host::Profile profile_;
};

/// As host::TensorRt::parse. Each error also says whether the survey has its node: "listed".
Json ask_parser(const Arguments& arguments, const plan::Survey& survey);

}  // namespace plugsmith::cli
