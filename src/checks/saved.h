// A case as a folder, which `plugsmith replay`, NumPy and trtexec can each read.
#pragma once

#include "checks/judge.h"

namespace plugsmith::checks {

/// How the case was checked.
struct Terms {
  Tolerance tolerance;
  std::string sources;  ///< See Settings.
  bool may_run_unattached = true;
};

void save_case(const fs::path& folder, const Case& test, const Subject& subject, Judge& judge, const Terms& terms);

struct Saved : Terms {
  explicit Saved(const fs::path& folder);

  runtime::Setup setup;
  onnx::NodeProto node;
  onnx::FunctionProto original;  ///< See Semantics::saved_form.
  std::vector<Value> inputs;
  runtime::Axes axes;
  Outputs expected;
  Outputs allowances;
};

/// Makes every check of the case again, in this process.
Result replay(const Saved& saved, const op::Operators& operators, const Settings& settings);

/// Only runs it, once and on bare memory, for a sanitizer to watch.
void replay_bare(const Saved& saved);

/// The name, made safe as one word of a path.
std::string file_name_of(const std::string& name);

}  // namespace plugsmith::checks
