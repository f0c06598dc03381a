// What `bench` has measured, and that as text and as JSON.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"

namespace plugsmith::report {

/// What a layer's time is spent on.
enum class Cost {
  kTensorRt,
  kPlugin,
  kPluginReformat,  ///< A copy into or out of the layout or the type that a plugin takes
  kOtherReformat,
  kStall,  ///< The host waits for a data-dependent size.
};

struct CostName {
  const char* key;  ///< In JSON and in style sheets
  const char* title;
};

constexpr std::array<CostName, 5> kCostNames = {{{"tensorrt", "TensorRT's layers"},
                                                 {"plugin", "plugins"},
                                                 {"plugin_reformat", "reformats around plugins"},
                                                 {"other_reformat", "other reformats"},
                                                 {"stall", "waits for sizes"}}};

inline const CostName& name_of(Cost cost) { return kCostNames.at(static_cast<size_t>(cost)); }

struct LayerTiming {
  std::string name;
  std::string type;
  std::string format;  ///< Of its first output
  double us;
  Cost cost;
};

struct EngineTiming {
  std::string obstacle = {};  ///< Why there is no engine
  std::string flags = {};     ///< As trtexec's
  double us = 0;
  double enqueued_us = 0;
  bool is_captured = false;
  size_t device_bytes = 0;
  std::vector<LayerTiming> layers = {};  ///< In the order in which they run

  /// By Cost. The profiler waits after each layer, so their sum is more than `us`.
  std::array<double, kCostNames.size()> totals() const;
  double sum_of_layers() const;

  /// Its time, whether that is a CUDA graph's, and its memory.
  std::string summary() const;
};

/// From the answer of runtime::TensorRt::time.
EngineTiming read_timing(const Json& answer, const std::string& flags);

struct Timings {
  Json plugins;               ///< The rows of checks::bench
  std::string obstacle = {};  ///< Why TensorRT was not asked
  std::string tensorrt = {};
  std::string shapes = {};
  EngineTiming engine = {};
  EngineTiming original = {};

  /// Such as "1.4 times as fast as the original model's". Empty unless both were timed.
  std::string comparison() const;
};

std::string plugin_timings_text(const Json& rows);
std::string timings_text(const Timings& timings);
Json timings_json(const Timings& timings);

}  // namespace plugsmith::report
