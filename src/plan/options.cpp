#include "plan/options.h"

#include "base/text.h"
#include "model/functions.h"
#include "model/node.h"

namespace plugsmith::plan {
namespace {

/// One message for each name that is not present.
std::vector<std::string> absences(const std::string& flag, const std::set<std::string>& wanted,
                                  const std::set<std::string>& present) {
  std::vector<std::string> messages;
  for (const std::string& name : wanted) {
    if (!present.contains(name)) {
      std::vector<std::string> similar;
      std::copy_if(present.begin(), present.end(), std::back_inserter(similar), [&](const std::string& other) {
        return lower_case(other).find(lower_case(name)) != std::string::npos;
      });
      messages.push_back(fmt::format(
          "{}: the model has no node with {}; {} {}", flag, quote(name), similar.empty() ? "it has" : "did you mean",
          quote_all(similar.empty() ? std::vector(present.begin(), present.end()) : similar)));
    }
  }
  return messages;
}

}  // namespace

bool Selection::has(const onnx::NodeProto& node) const {
  const std::string* function = model::find_metadata(node, model::kFunctionKey);
  return (function != nullptr && functions.contains(*function)) || op_types.contains(node.op_type()) ||
         (!labels.empty() && labels.contains(model::label_of(node)));
}

void Selection::check(const onnx::ModelProto& model) const {
  std::set<std::string> present_types;
  std::set<std::string> present_labels;
  const auto add = [&](const onnx::NodeProto& node) {
    present_types.insert(node.op_type());
    if (!labels.empty()) {
      present_labels.insert(model::label_of(node));
    }
  };
  model::for_each_node(model.graph().node(), add);
  for (const onnx::FunctionProto& function : model.functions()) {
    model::for_each_node(function.node(), add);
  }
  if (const std::vector<std::string> errors = absences("-n", labels, present_labels); !errors.empty()) {
    throw Error("{}", errors[0]);
  }
  for (const std::string& message : absences("-t", op_types, present_types)) {
    note("note: " + message);
  }
}

void Selection::add_callees(const onnx::ModelProto& model) {
  std::set<std::string> called;
  const auto note_calls = [&](const model::Nodes& nodes, bool are_all_selected) {
    model::for_each_node(nodes, [&](const onnx::NodeProto& node) {
      if (are_all_selected || has(node)) {
        called.insert(model::function_id(node));
      }
    });
  };
  note_calls(model.graph().node(), false);
  for (size_t known = SIZE_MAX; known != called.size() + functions.size();) {
    known = called.size() + functions.size();
    for (const onnx::FunctionProto& function : model.functions()) {
      const bool is_called = called.contains(model::function_id(function));
      note_calls(function.node(), is_called);
      if (is_called) {
        functions.insert(model::function_id(function));
      }
    }
  }
}

}  // namespace plugsmith::plan
