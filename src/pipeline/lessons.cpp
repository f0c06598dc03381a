#include "pipeline/lessons.h"

#include "base/text.h"
#include "project/folder.h"

namespace plugsmith::pipeline {
namespace {

constexpr std::array kKindNames = {"layer", "fusion", "precision", "range"};

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
Json or_null(const std::optional<double>& number) { return number ? Json(*number) : Json(); }
std::optional<double> number_in(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.get<double>());
}

plan::Blame blame_in(const Json& json) {
  const auto* const cure = std::ranges::find(plan::kCureNames, json.at("cure").get<std::string>());
  if (cure == plan::kCureNames.end()) {
    throw Error("a cure is {}", json.at("cure").dump());
  }
  return {json.at("node"), json.at("op_type"), json.at("reason"),
          json.at("verdict") == "wrong" ? target::Verdict::kWrong : target::Verdict::kRefused,
          static_cast<plan::Cure>(cure - plan::kCureNames.begin())};
}

}  // namespace

Json Healing::json(const plan::Options& learned) const {
  if (status.empty() && learned.blames.empty() && learned.faster_dynamic_shapes) {
    return {};
  }
  Json blamed = Json::array();
  for (const plan::Blame& blame : learned.blames) {
    blamed.push_back({{"node", blame.node},
                      {"op_type", blame.op_type},
                      {"verdict", target::name_of(blame.verdict)},
                      {"reason", blame.reason},
                      {"cure", plan::kCureNames.at(static_cast<size_t>(blame.cure))}});
  }
  Json faults = Json::array();
  for (const WrongResult& wrong : wrong_results) {
    faults.push_back({{"kind", kKindNames.at(static_cast<size_t>(wrong.kind))},
                      {"nodes", wrong.nodes},
                      {"evidence", wrong.evidence},
                      {"reproducer", or_null(wrong.reproducer ? reproducer_folder(faults.size()) : "")}});
  }
  return {{"status", status.empty() ? "replayed" : status},
          {"tensorrt", or_null(tensorrt)},
          {"reason", or_null(reason)},
          {"builds", builds},
          {"blamed", blamed},
          {"faster_dynamic_shapes", learned.faster_dynamic_shapes},
          {"wrong_results", faults},
          {"log", or_null(log)}};
}

std::string Healing::text(const plan::Options& learned, const fs::path& folder) const {
  std::string text;
  if (status == "skipped") {
    text = fmt::format("{} was not asked: {}.\n", tensorrt, reason);
  } else if (status == "parsed") {
    text = fmt::format("{} parses the model, but {}.\n", tensorrt, reason);
  } else if (status == "accepted") {
    const std::string after = fmt::format(", after {} that it refused or got wrong, in {}",
                                          count_of(learned.blames.size(), "node"), count_of(builds, "build"));
    text = fmt::format("{} builds the model{}{}.\n", tensorrt,
                       learned.faster_dynamic_shapes ? "" : " only without its preview of faster dynamic shapes",
                       learned.blames.empty() ? "" : after);
  }
  for (size_t index = 0; index < wrong_results.size(); ++index) {
    if (wrong_results[index].reproducer) {
      text += fmt::format("  {} has a smallest model that it gets wrong, for a report to NVIDIA.\n",
                          (folder / reproducer_folder(index)).string());
    }
  }
  return text;
}

void Optimization::restrict(plan::Options& wanted) const {
  for (const Choice& choice : choices) {
    if (!choice.is_kept) {
      wanted.declined.insert(choice.nodes.begin(), choice.nodes.end());
    }
  }
  if (!choices.empty() && std::ranges::none_of(choices, &Choice::is_kept)) {
    wanted.optimize = false;
    wanted.declined.clear();
  }
}

Json Optimization::json() const {
  Json rows = Json::array();
  for (const Choice& choice : choices) {
    rows.push_back({{"plugin", choice.plugin},
                    {"nodes", choice.nodes},
                    {"kept", choice.is_kept},
                    {"with_us", or_null(choice.with_us)},
                    {"without_us", or_null(choice.without_us)}});
  }
  return choices.empty() ? Json() : Json{{"us", or_null(us)}, {"plain_us", or_null(plain_us)}, {"choices", rows}};
}

std::string Optimization::text() const {
  if (!us) {
    return "";
  }
  std::string text = fmt::format("The engine takes {:.1f} us{}.\n", *us,
                                 plain_us ? fmt::format(", and {:.1f} us without --optimize", *plain_us) : "");
  for (const Choice& choice : choices) {
    text += fmt::format("  {} {} for {}", choice.is_kept ? "kept" : "left out", escape(choice.plugin),
                        quote_all(choice.nodes));
    text += choice.with_us && choice.without_us
                ? fmt::format(": {:.1f} us with it, {:.1f} us without\n", *choice.with_us, *choice.without_us)
                : "\n";
  }
  return text;
}

Optimization replay(const fs::path& path, plan::Options& wanted) {
  const fs::path file = fs::is_directory(path) ? path / project::kReportFile : path;
  const std::string text = read_file(file);
  Optimization optimization;
  try {
    const Json report = Json::parse(text);
    if (const Json& healing = report.at("healing"); !healing.is_null()) {
      std::ranges::transform(healing.at("blamed"), std::back_inserter(wanted.blames), blame_in);
      wanted.faster_dynamic_shapes = healing.value("faster_dynamic_shapes", true);
    }
    if (const Json& stored = report.at("optimization"); !stored.is_null() && wanted.optimize) {
      optimization = {{}, number_in(stored.at("us")), number_in(stored.at("plain_us"))};
      for (const Json& row : stored.at("choices")) {
        optimization.choices.push_back({row.at("plugin"), row.at("nodes"), row.at("kept"), number_in(row.at("with_us")),
                                        number_in(row.at("without_us"))});
      }
    }
  } catch (const std::exception& error) {
    throw Error("--replay: expected a report.json that `build` wrote, but in {}: {}; build again where TensorRT is",
                file.string(), error.what());
  }
  optimization.restrict(wanted);
  return optimization;
}

}  // namespace plugsmith::pipeline
