// Readies a model for its specs, before it is planned.
#pragma once

#include "model/analysis.h"
#include "spec/spec.h"

namespace plugsmith::spec {

/// With all functions inlined, and with the types that plugsmith can infer beyond ONNX's.
std::unique_ptr<model::Analysis> analyse_flat(model::Model& model);

/// Drops the local functions that specs stand in for, and holds each node to its spec. All disagreements are one Error.
/// The specs must be enlisted.
void check_model(model::Model& model, const Specs& specs);

/// Puts the nodes of its definition in the place of each node whose spec has one. Gives their names.
std::vector<std::string> expand_definitions(model::Model& model, const Specs& specs);

/// A node for each combination of types, with the attributes' examples, and one without the optional inputs.
model::Model example_model(const Specs& specs);

}  // namespace plugsmith::spec
