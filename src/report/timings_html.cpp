#include "report/timings_html.h"

#include "base/text.h"
#include "report/page.h"

namespace plugsmith::report {
namespace {

constexpr const char* kTimingsStyle = R"(
.tensorrt { --colour: #8a94a0; } .plugin { --colour: #1f77c4; } .plugin_reformat { --colour: #e8871e; }
.other_reformat { --colour: #d9c27a; } .stall { --colour: var(--bad); }
.timeline { display: flex; height: 2.2rem; } .timeline div { background: var(--colour); box-shadow: inset -1px 0 #0003; }
.bar { background: var(--colour); height: .8rem; margin-top: .35rem; }
.legend { display: flex; flex-wrap: wrap; gap: .2rem 1.2rem; padding: 0; list-style: none; }
.legend li::before { content: ""; display: inline-block; width: .8rem; height: .8rem; margin-right: .4rem; background: var(--colour); }
table { table-layout: fixed; } th { white-space: normal; } th:nth-child(1) { width: 4.5rem; } th:nth-child(2) { width: 18%; }
th:first-child, td:first-child { text-align: right; font-variant-numeric: tabular-nums; }
small { opacity: .7; }
)";

double percent(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

/// Its width is the engine's time, and the layers share that as the profiler says.
std::string timeline_html(const EngineTiming& engine, double longest_us) {
  std::string text =
      fmt::format(R"(<div class="timeline" role="img" aria-label="The layers in order" style="width: {:.2f}%">)",
                  percent(engine.us, longest_us));
  for (const LayerTiming& layer : engine.layers) {
    text +=
        fmt::format(R"(<div class="{}" style="width: {:.3f}%" title="{}: {:.1f} µs"></div>)", name_of(layer.cost).key,
                    percent(layer.us, engine.sum_of_layers()), html(escape(layer.name)), layer.us);
  }
  text += "</div>\n<ul class=\"legend\">\n";
  const auto totals = engine.totals();
  for (size_t cost = 0; cost < totals.size(); ++cost) {
    if (totals.at(cost) > 0) {
      text += fmt::format("<li class=\"{}\">{} {:.0f}%\n", kCostNames.at(cost).key, html(kCostNames.at(cost).title),
                          percent(totals.at(cost), engine.sum_of_layers()));
    }
  }
  return text + "</ul>\n";
}

std::string layers_html(const char* title, const EngineTiming& engine) {
  if (engine.layers.empty()) {
    return "";
  }
  const double longest = std::ranges::max(engine.layers, {}, &LayerTiming::us).us;
  std::string text =
      fmt::format("<h2>{}</h2>\n<table>\n<tr><th>µs<th><th>Layer, with its type and its output's format\n", title);
  for (const LayerTiming& layer : engine.layers) {
    text += fmt::format(
        R"(<tr><td>{:.1f}<td><div class="bar {}" style="width: {:.1f}%"></div><td>{}<br><small>{} {}</small>)"
        "\n",
        layer.us, name_of(layer.cost).key, percent(layer.us, longest), html(escape(layer.name)),
        html(escape(layer.type)), html(escape(layer.format)));
  }
  return text + "</table>\n";
}

std::string engines_html(const Timings& timings) {
  std::string text = fmt::format("<p>{}{}. Each time is a median, from a cold L2 cache.</p>\n", html(timings.tensorrt),
                                 timings.shapes.empty() ? "" : " at " + html(escape(timings.shapes)));
  for (const auto& [title, engine] :
       {std::pair("The engine", &timings.engine), std::pair("The original model's engine", &timings.original)}) {
    text += fmt::format("<h2>{}</h2>\n<p>{}</p>\n", title, html(engine->summary()));
    text += engine->obstacle.empty() ? timeline_html(*engine, std::max(timings.engine.us, timings.original.us)) : "";
  }
  return text + layers_html("The engine's layers", timings.engine) +
         layers_html("The original model's layers", timings.original);
}

}  // namespace

std::string timings_html(const Timings& timings, const std::string& subject) {
  const std::string comparison = timings.comparison();
  std::string body =
      fmt::format("<h1>{}{}</h1>\n", html(escape(subject)), comparison.empty() ? "" : ": " + html(comparison));
  body += timings.obstacle.empty() ? engines_html(timings)
                                   : fmt::format("<p>No engine was timed: {}.</p>\n", html(timings.obstacle));
  if (!timings.plugins.empty()) {
    body += fmt::format("<h2>Each plugin alone</h2>\n<pre>{}</pre>\n", html(plugin_timings_text(timings.plugins)));
  }
  return page("plugsmith bench " + escape(subject), kTimingsStyle, body);
}

}  // namespace plugsmith::report
