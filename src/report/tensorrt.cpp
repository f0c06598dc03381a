#include "report/tensorrt.h"

#include "base/error.h"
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

}  // namespace plugsmith::report
