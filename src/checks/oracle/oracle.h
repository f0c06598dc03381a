// The implementations that a plugin is compared with: here ONNX Runtime and ONNX's reference evaluator.
#pragma once

#include "runtime/clients/python.h"
#include "runtime/value.h"

namespace plugsmith::checks {

using runtime::Arrays;
using runtime::Python;
using runtime::Value;

using Sample = std::vector<model::Array>;  ///< A node's inputs
using Outputs = std::vector<model::Array>;

struct Oracle {
  std::string name;
  std::function<std::optional<Outputs>()> outputs;  ///< Gives nothing if it cannot compute them.
  bool is_independent = true;                       ///< plugsmith did not write it.
  std::string caveat = {};                          ///< A note for the report, if the plugin agrees with it
};

constexpr const char* kOnnxRuntime = "onnxruntime";
constexpr const char* kEvaluator = "onnx.reference";
constexpr const char* kInterpreter = "plugsmith's interpreter";

/// What the first of them gives that can say.
std::optional<Outputs> first_answer(const std::vector<Oracle>& oracles);

/// The opset in which an operator's definition is asked for.
constexpr int kDefinitionOpset = 20;

/// ONNX's evaluator loops over elements in Python, at up to a millisecond each.
constexpr int64_t kMostElementsForEvaluator = 20'000;

/// Functions that mean the same. An oracle runs the first that it can.
using Forms = std::vector<onnx::FunctionProto>;

/// The forms of a region that ONNX Runtime is likeliest to take, and to compute exactly.
Forms forms_of(const onnx::FunctionProto& region, const Sample& inputs);

/// ONNX Runtime, and then the evaluator unless the inputs have too many elements. The arguments after `forms` must
/// outlive the result.
std::vector<Oracle> onnx_oracles(const Forms& forms, const Sample& inputs, Python& python,
                                 int64_t most_for_evaluator = kMostElementsForEvaluator);

/// The values on the host, where a mapped one has its type and shape but no bytes.
Sample without_mapped_bytes(const std::vector<Value>& values);

/// Runs ONNX Runtime in a worker of its own, which maps the same files as `values` and has no room for a copy of one.
/// `inputs` are the forms' own, made from `without_mapped_bytes`.
std::optional<Outputs> evaluate_in_place(const Forms& forms, const Sample& inputs, const std::vector<Value>& values);

/// The outputs of a function that only computes sizes. It is an Error if no implementation of ONNX takes it.
Outputs evaluate_sizes(const onnx::FunctionProto& sizes, const Sample& inputs, Python& python);

}  // namespace plugsmith::checks
