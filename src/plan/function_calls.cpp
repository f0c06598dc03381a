#include "plan/function_calls.h"

#include <unordered_set>

#include "base/text.h"
#include "model/functions.h"

namespace plugsmith::plan {
namespace {

using target::Problem;
using target::Verdict;

Problem misreading(const std::string& reason) { return {Verdict::kWrong, "TensorRT " + reason, target::kNever}; }

/// Follows the parser through the graphs and functions, with the names that it has at each call.
class CallReader {
 public:
  CallReader(const onnx::ModelProto& model, const std::set<std::string>& ids, const target::Target& target)
      : target_(target) {
    for (const onnx::FunctionProto& function : model.functions()) {
      ++namesakes_[function.name()];
      if (ids.contains(model::function_id(function))) {
        functions_[{model::function_id(function), function.overload()}] = &function;
      }
    }
    for (const onnx::ValueInfoProto& output : model.graph().output()) {
      define(output.name());
    }
  }

  void read(const onnx::GraphProto& graph, std::vector<Diagnosis>& diagnoses) {
    const size_t outer = defined_.size();
    for (const onnx::ValueInfoProto& input : graph.input()) {
      define(input.name());
    }
    for (const onnx::TensorProto& initializer : graph.initializer()) {
      define(initializer.name());
    }
    read(graph.node(), diagnoses);
    forget_since(outer);
  }

 private:
  void define(const std::string& name) { visible_.insert(defined_.emplace_back(name)); }

  void forget_since(size_t count) {
    for (; defined_.size() > count; defined_.pop_back()) {
      visible_.erase(visible_.find(defined_.back()));
    }
  }

  const onnx::FunctionProto* callee_of(const onnx::NodeProto& node) const {
    const auto found = functions_.find({model::function_id(node), node.overload()});
    return found != functions_.end() ? found->second : nullptr;
  }

  void read(const model::Nodes& nodes, std::vector<Diagnosis>& diagnoses) {
    for (const onnx::NodeProto& node : nodes) {
      const onnx::FunctionProto* function = callee_of(node);
      if (const auto problem = function != nullptr ? judge_call(node, *function) : std::nullopt) {
        Diagnosis& diagnosis = diagnoses.emplace_back(diagnosis_of(node));
        diagnosis.problem = problem;
        diagnosis.remedy = Remedy::kRewrite;
        diagnosis.caveat = "to its function's nodes";
      }
      for (const onnx::GraphProto* graph : model::subgraphs_of(node)) {
        read(*graph, diagnoses);
      }
      for (const std::string& output : node.output()) {
        define(output);
      }
    }
  }

  /// The parser does not resolve a reference that has no value, that is passed on, or that describes a window.
  bool loses_reference(const onnx::NodeProto& call, const onnx::FunctionProto& function,
                       const onnx::NodeProto& node) const {
    const bool has_window = node.op_type().find("Conv") != std::string::npos || node.op_type().ends_with("Pool");
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      const std::string& source = attribute.ref_attr_name();
      if (!source.empty() &&
          (has_window || callee_of(node) != nullptr || model::argument_of(call, function, source) == nullptr)) {
        return true;
      }
    }
    return false;
  }

  std::optional<Problem> judge_call(const onnx::NodeProto& call, const onnx::FunctionProto& function) {
    if (target_.lacks({9, 0})) {
      return Problem{Verdict::kRefused, "TensorRT has no local functions before 9.0", {9, 0}};
    }
    if (namesakes_[function.name()] > 1 || target::is_built_in(function.name())) {
      return misreading(fmt::format("finds a function by its name alone, and has another {}", quote(function.name())));
    }
    for (int index = 0; index < function.input_size(); ++index) {
      if (!model::has_input(call, index)) {
        return Problem{Verdict::kRefused, "TensorRT needs every input of a function", target::kNever};
      }
      if (call.input(index) != function.input(index) && visible_.contains(function.input(index))) {
        return misreading(fmt::format("would read the caller's {} for the function's input of that name",
                                      quote(function.input(index))));
      }
    }
    const auto is_lost = [&](const onnx::NodeProto& node) { return loses_reference(call, function, node); };
    if (model::any_node(function.node(), is_lost)) {
      return misreading("loses an attribute that the function refers to");
    }
    const size_t outer = defined_.size();
    for (const std::string& input : function.input()) {
      define(input);
    }
    std::vector<Diagnosis> inner;
    read(function.node(), inner);
    forget_since(outer);
    return inner.empty() ? std::nullopt : inner.front().problem;
  }

  const target::Target& target_;
  std::map<std::pair<std::string, std::string>, const onnx::FunctionProto*> functions_;
  std::map<std::string, int> namesakes_;
  std::vector<std::string> defined_;
  std::unordered_multiset<std::string> visible_;
};

}  // namespace

std::vector<Diagnosis> find_misread_calls(const onnx::ModelProto& model, const std::set<std::string>& ids,
                                          const target::Target& target) {
  std::vector<Diagnosis> diagnoses;
  CallReader(model, ids, target).read(model.graph(), diagnoses);
  return diagnoses;
}

}  // namespace plugsmith::plan
