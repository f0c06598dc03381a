#include "report/tensorrt.h"

#include "base/text.h"

namespace plugsmith::report {

std::string parser_text(const Json& answer) {
  std::string text = fmt::format("The parser of TensorRT {} {} the model.\n", answer["tensorrt"].get<std::string>(),
                                 answer["accepted"] ? "accepts" : "refuses");
  for (const Json& error : answer["errors"]) {
    const std::string name = error["name"];
    const std::string op_type = error["op_type"];
    text += fmt::format("  {}{}\n", op_type.empty() ? "" : fmt::format("node {} ({}): ", quote(name), escape(op_type)),
                        escape(error["reason"].get<std::string>()));
    if (!error["listed"] && !op_type.empty()) {
      text += fmt::format("    It is not listed above; `build {} {}` replaces it too.\n", name.empty() ? "-t" : "-n",
                          shell_word(escape(name.empty() ? op_type : name)));
    }
  }
  return text;
}

std::string engine_text(const checks::EngineCheck& engine) {
  if (engine.status == "passed") {
    return fmt::format("Engine passed against {}, largest error {:.2g}\n", engine.reference, engine.max_abs_error);
  }
  return engine.status.empty()        ? ""
         : engine.status == "skipped" ? fmt::format("Engine skipped: {}\n", engine.reason)
                                      : "Engine failed\n";
}

Json engine_json(const checks::EngineCheck& engine) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return engine.status.empty() ? Json()
                               : Json{{"status", engine.status},
                                      {"reason", or_null(engine.reason)},
                                      {"reference", or_null(engine.reference)},
                                      {"max_abs_error", engine.reference.empty() ? Json() : Json(engine.max_abs_error)},
                                      {"file", or_null(engine.file)}};
}

}  // namespace plugsmith::report
