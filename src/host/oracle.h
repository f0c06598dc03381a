// What a replaced node should give, by the most independent judge that can say.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "host/python.h"
#include "host/value.h"
#include "model/tuned.h"

namespace plugsmith::host {

struct Oracle {
  std::string name;
  std::function<std::optional<std::vector<model::Array>>()> outputs;  ///< Nothing if it cannot compute them
};

/// What a plugin node replaced, from Rewiring::originals.
struct Original {
  const onnx::FunctionProto* function;
  std::shared_ptr<model::Tuned> tuned;  ///< Null for a generated plugin, whose function is a region
  const onnx::FunctionProto* sizes = nullptr;

  bool is_users() const { return tuned != nullptr && tuned->plugin().is_users; }

  bool has_node(const std::function<bool(const onnx::NodeProto&)>& holds) const {
    return std::ranges::any_of(function->node(), holds);
  }

  /// Whether outputs have the shapes that the model declares, which may say more than follows from a region's nodes.
  bool declares(const std::vector<model::Array>& outputs) const;

  /// The same for a region's own inputs.
  bool declares_inputs(const std::vector<model::Array>& inputs) const;

  /// A region's inputs, from those of its plugin node.
  std::vector<model::Array> own_inputs(std::vector<model::Array> inputs) const;
};

/// From Rewiring::originals, by the name of the plugin node. The argument must outlive the result.
std::map<std::string, Original> read_originals(const onnx::ModelProto& originals);

/// ONNX's evaluator loops over elements in Python, at up to a millisecond each.
constexpr int64_t kMostElementsForEvaluator = 20'000;

/// In order of preference, for the function's own inputs. The arguments must outlive the result.
std::vector<Oracle> foreign_oracles(const Original& original, const std::vector<model::Array>& inputs, Python& python,
                                    int64_t most_for_evaluator = kMostElementsForEvaluator);

/// For a plugin node's inputs, some of which are a LargeWeight: ONNX Runtime, in a worker of its own that maps those
/// from their files and has no room for a second copy. The arguments must outlive the result.
Oracle frugal_oracle(const Original& original, const std::vector<Value>& inputs);

/// For when none of those can say.
Oracle plain_reference(const Original& original, const std::vector<model::Array>& inputs);

/// The values of the plugin node's shape inputs.
std::vector<model::Array> shape_inputs(const Original& original, const std::vector<model::Array>& inputs,
                                       Python& python);

}  // namespace plugsmith::host
