#include "cli/terminal.h"

#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/process.h"

namespace plugsmith::cli {
namespace {

enum Colour { kRed = 31, kGreen = 32, kYellow = 33 };

constexpr auto kVerdicts = std::to_array<std::pair<std::string_view, Colour>>({
    {"refused:", kRed},
    {"wrong:", kRed},
    {"slow:", kYellow},
    {"  unresolved:", kRed},
    {"Check passed:", kGreen},
    {"Check failed:", kRed},
    {"Check skipped:", kYellow},
    {"Checks skipped", kYellow},
    {"Engine passed", kGreen},
    {"Engine failed", kRed},
    {"Engine skipped:", kYellow},
    {"found  ", kGreen},
    {"missing", kYellow},
    {"problem", kRed},
    {"plugsmith: error:", kRed},
});

}  // namespace

void show(std::string_view text, std::FILE* stream) {
  const bool is_coloured =
      isatty(fileno(stream)) != 0 && environment("NO_COLOR").empty() && environment("TERM") != "dumb";
  while (is_coloured && !text.empty()) {
    const auto* verdict = std::ranges::find_if(kVerdicts, [&](const auto& one) { return text.starts_with(one.first); });
    if (verdict != kVerdicts.end()) {
      fmt::print(stream, "\033[1;{}m{}\033[0m", static_cast<int>(verdict->second), verdict->first);
      text.remove_prefix(verdict->first.size());
    }
    const size_t length = std::min(text.find('\n'), text.size() - 1) + 1;
    fmt::print(stream, "{}", text.substr(0, length));
    text.remove_prefix(length);
  }
  fmt::print(stream, "{}", text);
}

}  // namespace plugsmith::cli
