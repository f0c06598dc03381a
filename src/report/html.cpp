#include "report/html.h"

#include "base/text.h"
#include "report/page.h"
#include "report/text.h"
#include "report/timings.h"

namespace plugsmith::report {
namespace {

constexpr const char* kStyle = R"(
td.passed, td.failed, td.skipped { white-space: nowrap; }
.failed { color: var(--bad); } .passed { color: var(--good); }
.planes { display: flex; flex-wrap: wrap; gap: .8rem; } figure { margin: 0; font-size: .8rem; }
svg { display: block; background: var(--faint); fill: var(--bad); max-width: 100%; }
)";

std::string joined(const std::set<std::string>& texts, const char* separator) {
  return html(fmt::format("{}", fmt::join(texts, separator)));
}

std::string plane_html(const Json& plane, size_t rank) {
  const auto rows = plane["rows"].get<std::vector<std::string>>();
  const size_t columns = rows.at(0).size();
  const size_t cell = std::clamp<size_t>((rows.size() == 1 ? 900 : 200) / std::max(columns, rows.size()), 3, 20);
  std::string cells;
  for (size_t y = 0; y < rows.size(); ++y) {
    for (size_t x = 0, end = 0; x < columns; x = end) {
      end = std::min(rows[y].find_first_not_of(rows[y][x], x), columns);
      cells += rows[y][x] == '0' ? ""
                                 : fmt::format(R"(<rect x="{}" y="{}" width="{}" height="1" opacity="{:.2f}"/>)", x, y,
                                               end - x, 0.35 + 0.65 * (rows[y][x] - '0') / 9);
    }
  }
  std::vector<std::string> index;
  std::ranges::transform(plane["index"], std::back_inserter(index), [](const Json& at) { return at.dump(); });
  index.resize(rank, ":");
  return fmt::format(R"(<figure><svg role="img" viewBox="0 0 {} {}" width="{}" height="{}" preserveAspectRatio="none" )"
                     R"(shape-rendering="crispEdges">{}</svg><figcaption>[{}]</figcaption></figure>)",
                     columns, rows.size(), columns * cell, std::max<size_t>(rows.size() * cell, 24), cells,
                     fmt::join(index, ", "));
}

std::string finding_html(const checks::Finding& finding) {
  std::string text =
      fmt::format("<h2><span class=\"failed\">{}</span> in {}</h2>\n<p>{}</p>\n", html(finding.kind),
                  finding.plugin.empty() ? "the whole" : html(escape(finding.plugin)), html(finding.message));
  if (!finding.picture.is_null()) {
    text += fmt::format("<p>Red is wrong, in the worst planes of the tensor {}:</p>\n<div class=\"planes\">",
                        finding.picture["extents"].dump());
    for (const Json& plane : finding.picture["planes"]) {
      text += plane_html(plane, finding.picture["extents"].size());
    }
    text += "</div>\n";
  }
  return finding.saved.empty() ? text : text + fmt::format("<pre>{}</pre>\n", html(replay_command(finding)));
}

std::string headline(const checks::Result& result) {
  if (!result.findings.empty()) {
    return count_of(result.findings.size(), "finding");
  }
  return result.unchecked().empty() ? "No findings" : "No findings, but not all was compared";
}

}  // namespace

std::string check_html(const checks::Result& result, const std::string& subject) {
  std::string body = "<table>\n<tr><th>Plugin<th>Result<th>Compared with<th>Largest error<th>Looked for\n";
  for (const auto& [name, plugin] : result.plugins) {
    body += fmt::format("<tr><td>{0}<td class=\"{1}\">{1}<td>{2}<td>{3}<td>{4}<br><i>{5}</i>\n", html(escape(name)),
                        plugin.status(), joined(plugin.oracles, ", "),
                        plugin.oracles.empty() ? "" : fmt::format("{:.2g}", plugin.max_abs_error),
                        joined(plugin.probes, ", "), joined(plugin.notes, "; "));
  }
  for (const auto& [title, check] :
       {std::pair("The whole model", &result.model), std::pair("The engine", &result.engine)}) {
    if (!check->status.empty()) {
      body += fmt::format("<tr><td>{0}<td class=\"{1}\">{1}<td>{2}<td>{3}<td><i>{4}</i>\n", title, check->status,
                          joined(check->references, ", "),
                          check->references.empty() ? "" : fmt::format("{:.2g}", check->max_abs_error),
                          check->status == "skipped" ? html(check->reason) : joined(check->notes, "; "));
    }
  }
  body += "</table>\n";
  for (const checks::Finding& finding : result.findings) {
    body += finding_html(finding);
  }
  if (!result.timings.empty()) {
    body += fmt::format("<h2>Timings</h2>\n<pre>{}</pre>\n", html(plugin_timings_text(result.timings)));
  }
  return page("plugsmith check " + escape(subject), kStyle,
              fmt::format("<h1>{}</h1>\n<p>{}, on the {}</p>\n{}", headline(result), html(escape(subject)),
                          html(result.device_name), body));
}

}  // namespace plugsmith::report
