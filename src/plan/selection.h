// Which nodes need a plugin or were asked to have one, and what became of each.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/plugin_node.h"
#include "model/tuned.h"
#include "target/judge.h"

namespace plugsmith::plan {

struct SparseOptions {
  int32_t capacity = 0;  ///< Of every layer that makes new sites; 0 leaves each its own
  bool overflow_output = false;
};

struct Selection {
  target::Target target;
  std::vector<model::PluginKey> served;  ///< Plugins that the user has already
  std::vector<std::string> op_types;     ///< These three add nodes that TensorRT could import.
  std::vector<std::string> node_names;
  bool optimize = false;
  bool portable = false;  ///< Weights keep their shapes, so that a local function can use them.

  std::set<std::string> functions = {};  ///< Local functions whose calls were chosen

  /// TPAT's way, if set: only the chosen nodes, each by itself. It has the plugins' names, by node.
  std::optional<std::map<std::string, std::string>> tpat_names = {};

  std::optional<SparseOptions> sparse = {};  ///< Only `build` has them.

  /// Empty, unless it is TPAT's way.
  std::string plugin_name(const std::string& node) const;
  bool chooses(const onnx::NodeProto& node) const;
};

enum class Remedy { kNone, kTuned, kGenerated, kRewrite, kNative };

const char* name_of(Remedy remedy);

struct Need {
  std::string name;
  std::string op_type;
  std::string domain;
  std::string place;
  std::optional<target::Problem> problem;  ///< Nothing if TensorRT could import it
  bool is_chosen = false;
  Remedy remedy = Remedy::kNone;
  std::shared_ptr<model::Tuned> tuned = {};
  std::string plugin = {};
  std::string caveat = {};  ///< What the user should know about the remedy
  std::string advice = {};  ///< Without a remedy, what the user can do
  bool is_users = false;    ///< A spec answers to it. Its remedy then counts as tuned.
  bool wants_spec = false;  ///< One could.

  bool is_slow() const { return problem && problem->verdict == target::Verdict::kSlow; }

  /// Whether TensorRT cannot do without a remedy.
  bool blocks() const { return problem && !is_slow(); }

  /// What is merely slow stays as it is, unless the user asks.
  void leave_slow();

  /// As scan and build name it.
  const char* remedy_name() const;
};

/// By site.
using Needs = std::map<size_t, Need>;

/// What a pass that replaces several nodes at once has found and done.
struct PassResult {
  std::vector<Need> needs;  ///< Of the user's nodes

  /// The names of the plugin nodes that it added. Each has the user's nodes that it stands for, unless it is named
  /// after its own.
  std::map<std::string, std::vector<std::string>> added;
};

Need need_of(const model::Site& site);

/// Has tuned operators chosen already. All malformed nodes are named in one Error. `left_native` counts the nodes that
/// have a tuned operator, but do not need it.
Needs find_needs(const model::Analysis& analysis, const Selection& selection, size_t& left_native);

/// Whether the user could write a plugin for a node that nothing implements.
bool suits_spec(const model::Site& site);

/// For a node that nothing implements.
std::string advise(const onnx::NodeProto& node, const Need& need, const Selection& selection);

/// An Error if -t or -n names something that the model lacks.
void check_selection(const onnx::ModelProto& model, const Selection& selection);

}  // namespace plugsmith::plan
