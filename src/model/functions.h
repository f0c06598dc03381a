// A model's local functions.
#pragma once

#include <onnx/onnx_pb.h>

#include <functional>
#include <set>
#include <string>

#include "model/model.h"

namespace plugsmith::model {

/// "domain::name". All overloads share it.
std::string function_id(const onnx::FunctionProto& function);
std::string function_id(const onnx::NodeProto& call);

/// Refuses recursion, and a model that inlining would take past kMaxNesting or kMaxNodes.
void check_size(const onnx::ModelProto& model);

/// The functions with a node that satisfies `wanted`.
std::set<std::string> functions_with(const onnx::ModelProto& model,
                                     const std::function<bool(const onnx::NodeProto&)>& wanted);

/// The value of a function's attribute in a call: the call's own, else the default, else null.
const onnx::AttributeProto* argument_of(const onnx::NodeProto& call, const onnx::FunctionProto& function,
                                        const std::string& name);

/// Inlines the functions `ids`, and those that call them. The others stay. Nodes remember their origin: see label_of.
void inline_functions(onnx::ModelProto& model, std::set<std::string> ids);
void inline_all_functions(onnx::ModelProto& model);

/// A copy without large weights, in which all functions are inlined. `model` is the same afterwards.
Model flat_without_weights(Model& model);

}  // namespace plugsmith::model
