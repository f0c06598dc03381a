// What `build` has learned from the user's own TensorRT, as it is printed, and as report.json keeps it for --replay.
#pragma once

#include "checks/whole_model/wrong_layers.h"
#include "plan/options.h"

namespace plugsmith::pipeline {

struct WrongResult {
  checks::WrongLayers::Kind kind;
  std::string evidence;
  std::vector<std::string> nodes = {};
  std::shared_ptr<ScratchFolder> reproducer = nullptr;
};

/// Where the output folder has the reproducer of the wrong result at that position.
inline std::string reproducer_folder(size_t index) { return fmt::format("faults/{}", index + 1); }

struct Healing {
  /// "accepted", "parsed" if only the parser could be asked, "refused", or "skipped". Empty if there was nothing to
  /// ask.
  std::string status = {};
  std::string tensorrt = {};  ///< Its name and version
  std::string reason = {};    ///< Why it is not "accepted"
  std::vector<WrongResult> wrong_results = {};
  int builds = 0;

  bool has_died = false;  ///< In the end TensorRT crashed, hung or ran out of memory.
  std::string log = {};   ///< A file with what TensorRT printed when it refused

  Json json(const plan::Options& learned) const;
  std::string text(const plan::Options& learned, const fs::path& folder) const;
};

/// The nodes that --optimize gives one tuned plugin, at the same shapes.
struct Choice {
  std::string plugin;
  std::vector<std::string> nodes = {};
  bool is_kept = true;

  /// The engine's times. There is none if it was not tried, or was refused or wrong.
  std::optional<double> with_us = {};
  std::optional<double> without_us = {};
};

struct Optimization {
  std::vector<Choice> choices = {};
  std::optional<double> us = {};        ///< Of the engine that was chosen
  std::optional<double> plain_us = {};  ///< Without --optimize

  /// Has the plan leave out what is not kept.
  void restrict(plan::Options& wanted) const;

  Json json() const;
  std::string text() const;
};

/// Has the plan follow a folder's report.json, and gives the choices in that. `path` is either of the two.
Optimization replay(const fs::path& path, plan::Options& wanted);

}  // namespace plugsmith::pipeline
