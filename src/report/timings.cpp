#include "report/timings.h"

#include <numeric>
#include <set>

#include "base/text.h"

namespace plugsmith::report {
namespace {

constexpr size_t kLayersShown = 20;

bool is_plugin(const std::string& type) { return type.starts_with("Plugin") || type == "custom_layer"; }

Cost cost_of(const Json& layer, const std::set<std::string>& plugin_tensors) {
  const std::string type = layer.at("type");
  if (type == "Reformat") {
    const auto is_a_plugins = [&](const Json& name) { return plugin_tensors.contains(name); };
    return std::ranges::any_of(layer.at("inputs"), is_a_plugins) ||
                   std::ranges::any_of(layer.at("outputs"), is_a_plugins)
               ? Cost::kPluginReformat
               : Cost::kOtherReformat;
  }
  if (type == "DeviceToShapeHost" || type == "TrainStation") {
    return Cost::kStall;
  }
  return is_plugin(type) ? Cost::kPlugin : Cost::kTensorRt;
}

std::string layers_text(const EngineTiming& engine) {
  const double sum = engine.sum_of_layers();
  const auto row = [&](double us, const std::string& rest) {
    return fmt::format("{:10.1f} {:5.0f}%  {}\n", us, sum > 0 ? 100 * us / sum : 0, rest);
  };
  std::string text = fmt::format("\n{:>10} {:>6}  spent on, by TensorRT's profiler\n", "time (us)", "share");
  const auto totals = engine.totals();
  for (size_t cost = 0; cost < totals.size(); ++cost) {
    text += row(totals.at(cost), kCostNames.at(cost).title);
  }
  std::vector<LayerTiming> layers = engine.layers;
  std::ranges::stable_sort(layers, std::greater(), &LayerTiming::us);
  text += fmt::format("\n{:>10} {:>6}  layer\n", "time (us)", "share");
  for (size_t index = 0; index < std::min(layers.size(), kLayersShown); ++index) {
    constexpr size_t kLongestName = 70;  // That of a fusion lists all its nodes.
    const LayerTiming& layer = layers[index];
    text += row(layer.us, fmt::format("{} {}{}", escape(layer.type), quote(layer.name.substr(0, kLongestName)),
                                      layer.name.size() > kLongestName ? "..." : ""));
  }
  if (layers.size() > kLayersShown) {
    text += fmt::format("and {} more, which --json and --html list\n", layers.size() - kLayersShown);
  }
  return text;
}

Json engine_json(const EngineTiming& engine) {
  if (!engine.obstacle.empty()) {
    return {{"error", engine.obstacle}};
  }
  Json json = {{"flags", engine.flags},
               {"us", engine.us},
               {"enqueued_us", engine.enqueued_us},
               {"captured", engine.is_captured},
               {"device_bytes", engine.device_bytes},
               {"layers", Json::array()}};
  const auto totals = engine.totals();
  for (size_t cost = 0; cost < totals.size(); ++cost) {
    json["costs_us"][kCostNames.at(cost).key] = totals.at(cost);
  }
  for (const LayerTiming& layer : engine.layers) {
    json["layers"].push_back({{"name", layer.name},
                              {"type", layer.type},
                              {"format", layer.format},
                              {"us", layer.us},
                              {"cost", name_of(layer.cost).key}});
  }
  return json;
}

}  // namespace

std::array<double, kCostNames.size()> EngineTiming::totals() const {
  std::array<double, kCostNames.size()> sums = {};
  for (const LayerTiming& layer : layers) {
    sums.at(static_cast<size_t>(layer.cost)) += layer.us;
  }
  return sums;
}

double EngineTiming::sum_of_layers() const {
  const auto sums = totals();
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

std::string EngineTiming::summary() const {
  if (!obstacle.empty()) {
    return "none, since " + obstacle;
  }
  return fmt::format("{:.1f} us{}; {:.1f} MB of device memory{}", us,
                     is_captured ? fmt::format(" as a CUDA graph, {:.1f} us without", enqueued_us)
                                 : ", and it cannot be captured in a CUDA graph",
                     static_cast<double>(device_bytes) / 1e6, flags.empty() ? "" : "; built with " + flags);
}

EngineTiming read_timing(const Json& answer, const std::string& flags) {
  EngineTiming engine{
      "", flags, answer.at("us"), answer.at("enqueued_us"), answer.at("captured"), answer.at("device_bytes")};
  std::set<std::string> plugin_tensors;
  for (const Json& layer : answer.at("layers")) {
    if (is_plugin(layer.at("type"))) {
      plugin_tensors.merge(layer.at("inputs").get<std::set<std::string>>());
      plugin_tensors.merge(layer.at("outputs").get<std::set<std::string>>());
    }
  }
  for (const Json& layer : answer.at("layers")) {
    engine.layers.push_back(
        {layer.at("name"), layer.at("type"), layer.at("format"), layer.at("us"), cost_of(layer, plugin_tensors)});
  }
  return engine;
}

std::string Timings::comparison() const {
  if (engine.us <= 0 || original.us <= 0) {
    return "";
  }
  return engine.us <= original.us
             ? fmt::format("{:.2f} times as fast as the original model's", original.us / engine.us)
             : fmt::format("{:.2f} times as slow as the original model's", engine.us / original.us);
}

std::string plugin_timings_text(const Json& rows) {
  if (rows.empty()) {
    return "The model has no plugin of plugsmith's to time.\n";
  }
  std::string text = fmt::format(
      "{}: CUDA graph replay, cold L2, median. The copy moves the inputs' and outputs' bytes.\n"
      "{:>10} {:>10} {:>8}  node\n",
      rows[0]["gpu"].get<std::string>(), "time (us)", "copy (us)", "GB/s");
  for (const Json& row : rows) {
    const auto microseconds = row["plugsmith_us"].get<double>();
    text +=
        fmt::format("{:10.1f} {:10.1f} {:8.0f}  {} on {} {}\n", microseconds, row["floor_us"].get<double>(),
                    row["bytes"].get<double>() / microseconds / 1e3, quote(row["node"].get<std::string>()),
                    row["source"].get<std::string>(), fmt::join(row["inputs"].get<std::vector<std::string>>(), ", "));
  }
  return text;
}

std::string timings_text(const Timings& timings) {
  const std::string plugins = plugin_timings_text(timings.plugins);
  if (!timings.obstacle.empty()) {
    return fmt::format("{}No engine was timed: {}.\n", plugins, timings.obstacle);
  }
  std::string text = fmt::format("{}{}: cold L2, median.\nEngine: {}\nThe original model's: {}\n", timings.tensorrt,
                                 timings.shapes.empty() ? "" : " at " + escape(timings.shapes),
                                 timings.engine.summary(), timings.original.summary());
  text += timings.comparison().empty() ? "" : fmt::format("The engine is {}.\n", timings.comparison());
  text += timings.engine.obstacle.empty() ? layers_text(timings.engine) : "";
  return timings.plugins.empty() ? text : text + "\nEach plugin alone, on the " + plugins;
}

Json timings_json(const Timings& timings) {
  const bool was_asked = timings.obstacle.empty();
  return {{"plugins", timings.plugins},
          {"tensorrt", was_asked ? Json(timings.tensorrt) : Json()},
          {"shapes", was_asked ? Json(timings.shapes) : Json()},
          {"engine", was_asked ? engine_json(timings.engine) : Json()},
          {"original", was_asked ? engine_json(timings.original) : Json()}};
}

}  // namespace plugsmith::report
