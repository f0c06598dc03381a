// What the checks found, and the messages by which that leaves the process that runs the plugins.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/isolate.h"

namespace plugsmith::checks {

struct Finding {
  std::string plugin;
  std::string kind;
  std::string message;
  Json picture = {};       ///< See picture_of.
  std::string saved = {};  ///< The folder that has its case
};

struct SavedCase {
  std::string plugin;
  std::string description;
  std::string folder;
};

/// How one plugin fared, over all of its nodes.
struct PluginCheck {
  std::set<std::string> nodes;
  std::set<std::string> compared_nodes;
  std::set<std::string> oracles;
  std::set<std::string> sources;
  std::set<std::string> notes;
  std::set<std::string> probes;  ///< The kinds of finding that were looked for
  double max_abs_error = 0;
  bool failed = false;

  std::vector<std::string> uncompared_nodes() const;

  /// "failed", "passed", or "skipped" if a node was compared with nothing.
  std::string_view status() const;
};

/// How the outputs of a whole model, or of its engine, compared.
struct OutputCheck {
  std::string status = {};  ///< As a plugin's; empty if there was none to make
  std::string reason = {};  ///< Why it failed or was skipped
  std::string kind = {};    ///< Of the finding, if it failed
  Json picture = {};
  std::set<std::string> references = {};
  std::set<std::string> inputs = {};
  std::set<std::string> notes = {};
  double max_abs_error = 0;

  void fail(const std::string& its_kind, const std::string& evidence);
};

void to_json(Json& json, const OutputCheck& check);
void from_json(const Json& json, OutputCheck& check);

struct Result {
  std::string device;  ///< "gpu" or "cpu"; empty if nothing was checked
  std::string device_name;
  std::map<std::string, PluginCheck> plugins;
  std::vector<Finding> findings;
  std::vector<SavedCase> saved;
  Json timings = Json::array();  ///< The rows of `bench`
  bool has_sources = false;
  OutputCheck model;
  std::map<std::string, std::vector<int64_t>> shapes;  ///< Of inputs that the model took: see runtime::shapes_of
  OutputCheck engine;
  std::string engine_file;    ///< If one was written
  bool needs_engine = false;  ///< Whether a skipped engine counts as not compared

  /// What was not compared, and why.
  std::vector<std::string> unchecked() const;

  /// Without a `fix`, it has the likeliest for its kind.
  Finding& add(const std::string& plugin, const std::string& kind, const std::string& evidence,
               const std::string& fix = "");
};

/// A Fault whose finder knows more.
struct Flaw : Fault {
  Flaw(const std::string& kind, const std::string& evidence, std::string fix = "", Json picture = {})
      : Fault(kind, "{}", evidence), fix(std::move(fix)), picture(std::move(picture)) {}

  std::string fix;
  Json picture;
};

/// The child's end. What it says is of the case that it last began.
class Log {
 public:
  explicit Log(Send send) : send_(std::move(send)) {}

  void begin(const std::string& plugin, const std::string& node, const std::string& source,
             const std::string& description);
  void end() { send_({{"end", true}}); }
  void device(const std::string& name) { send_({{"device", name}}); }
  void note(const std::string& text) { send_({{"note", text}}); }
  void looked_for(const std::vector<std::string>& kinds) { send_({{"probes", kinds}}); }
  void agreed(const std::string& oracle, double error) { send_({{"oracle", oracle}, {"error", error}}); }
  void timed(const Json& row) { send_({{"timing", row}}); }
  void saved(const std::string& folder) { send_({{"saved", folder}}); }
  void found(const Flaw& flaw);

  /// From here on a Fault, or death, is of this kind, and happened `when`. An empty kind ends that.
  void suspect(const std::string& kind, const std::string& when = "", const std::string& fix = "");
  void failed(const Fault& fault);

  const std::string& suspicion() const { return suspicion_; }
  size_t findings() const { return findings_; }

 private:
  Send send_;
  std::string suspicion_;
  size_t findings_ = 0;
};

/// The parent's end.
class Recorder {
 public:
  explicit Recorder(Result& result) : result_(result) {}

  void receive(const Json& message);
  void failed(const std::string& kind, const std::string& evidence);

  /// Null between cases.
  const Json& current() const { return current_; }
  std::string suspect() const { return suspect_.is_null() ? "" : suspect_["suspect"]; }

 private:
  void add(const Json& flaw);

  Result& result_;
  Json current_;
  Json suspect_;
  std::map<std::string, std::vector<size_t>> unsaved_;  ///< Findings, by their case
};

}  // namespace plugsmith::checks
