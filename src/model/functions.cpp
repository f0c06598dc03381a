#include "model/functions.h"

#include <map>

#include "base/text.h"
#include "model/model.h"
#include "model/node.h"
#include "model/weights.h"

namespace plugsmith::model {
namespace {

struct Size {
  int64_t nodes = 0;
  int depth = 0;
};

/// Measures the model as it would be after inlining, without inlining it.
class Measure {
 public:
  explicit Measure(const onnx::ModelProto& model) {
    for (const auto& function : model.functions()) {
      functions_[{function_id(function), function.overload()}] = &function;
    }
  }

  Size of(const Nodes& nodes, int depth) {
    check({0, depth});
    Size total;
    const auto include = [&](Size inner) {
      total = {total.nodes + inner.nodes, std::max(total.depth, inner.depth + 1)};
    };
    for (const auto& node : nodes) {
      for (const auto* graph : subgraphs_of(node)) {
        include(of(graph->node(), depth + 1));
      }
      const auto called = functions_.empty() ? functions_.end() : functions_.find({function_id(node), node.overload()});
      if (called != functions_.end()) {
        include(of(*called->second, depth + 1));
      } else {
        ++total.nodes;
      }
      check({total.nodes, depth + total.depth});
    }
    return total;
  }

 private:
  static void check(Size size) {
    if (size.depth > kMaxNesting) {
      throw Error("subgraphs and functions may nest {} deep, but this model's go deeper; flatten it", kMaxNesting);
    }
    if (size.nodes > kMaxNodes) {
      throw Error("a model may have {} nodes after inlining, but this one has more; split it", kMaxNodes);
    }
  }

  Size of(const onnx::FunctionProto& function, int depth) {
    const auto [entry, is_new] = sizes_.try_emplace(&function);
    if (is_new) {
      entry->second = of(function.node(), depth);
    } else if (!entry->second) {
      throw Error("function {} calls itself, which ONNX forbids; check the export", quote(function_id(function)));
    }
    return *entry->second;
  }

  std::map<std::pair<std::string, std::string>, const onnx::FunctionProto*> functions_;
  std::map<const onnx::FunctionProto*, std::optional<Size>> sizes_;
};

}  // namespace

std::string function_id(const onnx::FunctionProto& function) { return function.domain() + "::" + function.name(); }
std::string function_id(const onnx::NodeProto& call) { return call.domain() + "::" + call.op_type(); }

void check_size(const onnx::ModelProto& model) { Measure(model).of(model.graph().node(), 0); }

std::set<std::string> functions_with(const onnx::ModelProto& model,
                                     const std::function<bool(const onnx::NodeProto&)>& wanted) {
  std::set<std::string> ids;
  for (const auto& function : model.functions()) {
    for_each_node(function.node(), [&](const onnx::NodeProto& node) {
      if (wanted(node)) {
        ids.insert(function_id(function));
      }
    });
  }
  return ids;
}

const onnx::AttributeProto* argument_of(const onnx::NodeProto& call, const onnx::FunctionProto& function,
                                        const std::string& name) {
  if (const onnx::AttributeProto* given = find_attribute(call, name)) {
    return given;
  }
  const auto found = std::ranges::find(function.attribute_proto(), name, &onnx::AttributeProto::name);
  return found != function.attribute_proto().end() ? &*found : nullptr;
}

Model flat_without_weights(Model& model) {
  Model flat{without_weights(model), model.path};
  inline_all_functions(flat.proto);
  return flat;
}

}  // namespace plugsmith::model
