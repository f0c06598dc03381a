#include "pipeline/optimization.h"

#include <chrono>

#include "base/text.h"

namespace plugsmith::pipeline {
namespace {

using Clock = std::chrono::steady_clock;

/// Two builds of one model differ by about this much, so plugins must gain more to be worth their library.
constexpr double kNoise = 1.01;

/// The tuned plugins and the fused neighbours that only the first plan has. A model's blocks repeat, and one trial
/// decides for all of them.
std::vector<Choice> optional_plugins(const plan::Plan& optimized, const plan::Plan& plain) {
  std::set<std::pair<std::string, std::vector<std::string>>> needed;
  std::set<std::string> replaced;
  for (const plan::Replacement& replacement : plain.replacements) {
    for (const plan::PluginCall& call : replacement.calls) {
      needed.emplace(call.implementation->plugin().name, call.labels);
      replaced.insert(call.labels.begin(), call.labels.end());
    }
  }
  std::vector<Choice> choices;
  std::map<std::string, size_t> positions;
  for (const plan::Replacement& replacement : optimized.replacements) {
    for (const plan::PluginCall& call : replacement.calls) {
      const op::PluginType type = call.implementation->plugin();
      std::vector<std::string> nodes = call.labels;
      if (type.kind == plan::Remedy::kGenerated) {
        std::erase_if(nodes, [&](const std::string& label) { return replaced.contains(label); });
      }
      if (nodes.empty() || needed.contains({type.name, call.labels})) {
        continue;
      }
      std::string form = type.name;
      for (const op::Port& port : call.boundary.inputs) {
        form += fmt::format(" {} {}", port.element(), port.declared().extents());
      }
      const auto [position, is_new] = positions.try_emplace(form, choices.size());
      Choice& choice = is_new ? choices.emplace_back(type.name) : choices[position->second];
      choice.nodes.insert(choice.nodes.end(), nodes.begin(), nodes.end());
    }
  }
  return choices;
}

struct Rival {
  std::unique_ptr<Candidate> candidate = nullptr;
  checks::OutputCheck check = {};
  std::optional<double> us = {};  ///< There is none if TensorRT refuses it or gets it wrong.
};

Rival try_out(EngineTrials& trials, plan::Plan plan, const checks::Result* checked) {
  Rival rival;
  try {
    rival.candidate = trials.prepare(std::move(plan));
    if (trials.build(*rival.candidate) || !trials.can_run(*rival.candidate)) {
      return {};
    }
    if (checked != nullptr) {
      rival.check = trials.compare(*rival.candidate, *checked);
    }
    if (rival.check.status != "failed") {
      rival.us = trials.microseconds(*rival.candidate);
    }
  } catch (const Untried&) {
    return {};
  }
  return rival;
}

}  // namespace

Optimization keep_faster(EngineTrials& trials, std::unique_ptr<Candidate>& best, const checks::Result* checked,
                         checks::OutputCheck& check) {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(trials.options().optimize_seconds);
  const plan::Options wanted = best->plan.options;
  plan::Options without = wanted;
  without.optimize = false;
  plan::Plan plain_plan = trials.plan(without);
  Optimization result{optional_plugins(best->plan, plain_plan)};
  if (!result.choices.empty() && best->has_guessed_shapes) {
    note(
        "warning: --optimize keeps all its plugins, since it has no shapes to time them at; add --opt-shapes or "
        "--input");
    return {};
  }
  if (result.choices.empty()) {
    return {};
  }
  const auto adopt = [&](Rival& rival) {
    best = std::move(rival.candidate);
    check = rival.check;
    result.us = rival.us;
  };

  note("timing the engine with and without --optimize");
  result.us = trials.microseconds(*best);
  Rival plain = try_out(trials, std::move(plain_plan), checked);
  result.plain_us = plain.us;
  for (Choice& choice : result.choices) {
    choice.with_us = result.us;
    if (std::ranges::count(result.choices, true, &Choice::is_kept) == 1) {
      choice.without_us = plain.us;
      continue;
    }
    if (Clock::now() > deadline) {
      note("warning: --optimize-timeout is over, so the other plugins are kept or left out together");
      break;
    }
    note(fmt::format("timing it without {} for {}", escape(choice.plugin), quote_all(choice.nodes)));
    choice.is_kept = false;
    plan::Options fewer = wanted;
    result.restrict(fewer);
    Rival rival = try_out(trials, trials.plan(fewer), checked);
    choice.without_us = rival.us;
    choice.is_kept = !rival.us || rival.us > result.us;
    if (!choice.is_kept) {
      adopt(rival);
    }
  }
  if (plain.us && *plain.us < result.us.value() * kNoise) {
    adopt(plain);
    for (Choice& choice : result.choices) {
      choice.is_kept = false;
    }
  }
  return result;
}

}  // namespace plugsmith::pipeline
