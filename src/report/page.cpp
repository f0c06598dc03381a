#include "report/page.h"

#include <fmt/format.h>

namespace plugsmith::report {
namespace {

constexpr const char* kCommonStyle = R"(
:root { color-scheme: light dark; --bad: #d1342f; --good: #2b8a4b; --faint: #8884; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.15rem; margin-top: 2rem; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid var(--faint); }
th { white-space: nowrap; }
pre { background: #8882; padding: .6rem; white-space: pre-wrap; }
)";

}  // namespace

std::string html(std::string_view text) {
  std::string safe;
  for (const char character : text) {
    safe += std::string_view("&<>\"'").find(character) != std::string_view::npos ? fmt::format("&#{};", int{character})
                                                                                 : std::string(1, character);
  }
  return safe;
}

std::string page(const std::string& title, std::string_view style, const std::string& body) {
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{}</title>
<style>{}{}</style>
{}</html>
)",
                     html(title), kCommonStyle, style, body);
}

}  // namespace plugsmith::report
