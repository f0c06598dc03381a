#include "model/functions.h"

#include <onnx/inliner/inliner.h>

#include <map>

#include "base/text.h"
#include "model/model.h"
#include "model/node.h"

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

void remember_origin(onnx::NodeProto& node, const std::string& function) {
  if (find_metadata(node, kFunctionKey) == nullptr) {
    for (const auto& [key, value] : {std::pair(kLabelKey, label_of(node)), std::pair(kFunctionKey, function)}) {
      auto* entry = node.add_metadata_props();
      entry->set_key(std::string(key));
      entry->set_value(value);
    }
  }
}

/// The inliner refuses any function whose opsets differ from the model's. ONNX lets them differ only where its nodes
/// mean the same in both, so they can simply be made equal.
void share_opsets(onnx::ModelProto& model, onnx::FunctionProto& function) {
  for (auto& opset : *function.mutable_opset_import()) {
    import_opset(*model.mutable_opset_import(), opset.domain(), static_cast<int>(opset.version()));
    opset.set_version(opset_of(model.opset_import(), opset.domain()));
  }
}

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

void inline_functions(onnx::ModelProto& model, std::set<std::string> ids) {
  if (ids.empty()) {
    return;
  }
  for (size_t known = 0; known < ids.size();) {
    known = ids.size();
    ids.merge(functions_with(model, [&](const onnx::NodeProto& node) { return ids.contains(function_id(node)); }));
  }
  onnx::inliner::FunctionIdVector chosen;
  std::map<std::pair<std::string, std::string>, Opsets> own_opsets;
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    own_opsets[{function_id(function), function.overload()}] = function.opset_import();
    share_opsets(model, function);
    if (ids.contains(function_id(function))) {
      chosen.emplace_back(function.domain(), function.name());
      for_each_node(*function.mutable_node(),
                    [&](onnx::NodeProto& node) { remember_origin(node, function_id(function)); });
    }
  }
  try {
    onnx::inliner::InlineSelectedLocalFunctions(model, *onnx::inliner::FunctionIdSet::Create(std::move(chosen)));
  } catch (const std::exception& error) {
    throw Error("the model's functions cannot be inlined ({}); check the export with onnx.checker",
                escape(error.what()));
  }
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    *function.mutable_opset_import() = own_opsets[{function_id(function), function.overload()}];
  }
}

void inline_all_functions(onnx::ModelProto& model) {
  inline_functions(model, functions_with(model, [](const auto& /*node*/) { return true; }));
}

}  // namespace plugsmith::model
