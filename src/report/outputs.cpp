#include "report/outputs.h"

namespace plugsmith::report {

std::string outputs_text(const std::string& title, const checks::OutputCheck& check) {
  if (check.status != "passed") {
    return check.status.empty()
               ? ""
               : fmt::format("{} {}{}\n", title, check.status, check.status == "skipped" ? ": " + check.reason : "");
  }
  std::string text = fmt::format("{} passed against {}", title, fmt::join(check.references, " and "));
  if (!check.inputs.empty()) {
    text += fmt::format(", largest error {:.2g}\n  inputs: {}", check.max_abs_error, fmt::join(check.inputs, "; "));
  }
  for (const std::string& remark : check.notes) {
    text += "\n  note: " + remark;
  }
  return text + "\n";
}

Json outputs_json(const checks::OutputCheck& check) {
  if (check.status.empty()) {
    return {};
  }
  const bool compared = !check.references.empty();
  return {{"status", check.status},
          {"reason", check.reason.empty() ? Json() : Json(check.reason)},
          {"reference", compared ? Json(fmt::format("{}", fmt::join(check.references, ", "))) : Json()},
          {"max_abs_error", compared ? Json(check.max_abs_error) : Json()},
          {"inputs", check.inputs},
          {"notes", check.notes}};
}

}  // namespace plugsmith::report
