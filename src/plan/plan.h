// Decides, node by node, what TensorRT can keep and who implements the rest.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/model.h"
#include "model/plugin_node.h"
#include "model/tuned.h"
#include "target/judge.h"

namespace plugsmith::plan {

struct Selection {
  target::Target target;
  std::vector<model::PluginKey> served;  ///< Plugins that the user has already
  std::vector<std::string> op_types;     ///< These three add nodes that TensorRT could import.
  std::vector<std::string> node_names;
  bool optimize = false;
};

/// A node that needs a plugin, or was asked to have one.
struct Need {
  std::string name;
  std::string op_type;
  std::string domain;
  std::string place;
  std::optional<target::Problem> problem;  ///< Nothing if TensorRT could import it
  std::shared_ptr<model::Tuned> tuned;     ///< Null if nothing implements it
  std::string advice;                      ///< If so, what the user can do

  const char* remedy() const { return tuned != nullptr ? "tuned" : "none"; }
};

struct Survey {
  std::vector<Need> needs;
  size_t nodes = 0;        ///< In all, after inlining
  size_t left_native = 0;  ///< How many of them have a tuned operator, but do not need it
};

/// Looks at every node, in subgraphs and functions too. All malformed nodes are named in one Error.
Survey survey(model::Model& model, const Selection& selection);

struct Replacement {
  Need need;
  size_t site;  ///< The node's place in the order of for_each_node
  bool in_subgraph;
  std::vector<onnx::TypeProto> inputs;
  std::vector<onnx::TypeProto> outputs;
};

struct Plan {
  Survey survey;
  std::vector<Replacement> replacements;

  std::vector<Need> unresolved() const;
};

/// Inlines those functions of the model that hold a node to replace.
Plan make_plan(model::Model& model, const Selection& selection);

}  // namespace plugsmith::plan
