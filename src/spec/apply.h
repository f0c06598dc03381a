// Applies specs to a model.
#pragma once

#include "plan/registry.h"
#include "spec/spec.h"

namespace plugsmith::spec {

/// Has the specs answer to their nodes before any other operator, and adds the pass that expands their definitions.
void register_with(plan::Registry& registry, const Specs& specs);

/// Drops the local functions that specs stand in for, and holds each node to its spec. All disagreements are one Error.
/// `operators` must have the specs.
void check_model(model::Model& model, const Specs& specs, const op::Operators& operators);

/// Puts the nodes of its definition in the place of each node whose spec has one. It is in definitions.cpp.
void expand_definitions(plan::Planning& planning, const Specs& specs);

/// The same for a model that is to be a reference.
void expand_definitions(model::Model& model, const Specs& specs, const op::Operators& operators);

/// A node for each combination of types, with the attributes' examples, and one without the optional inputs.
model::Model example_model(const Specs& specs);

}  // namespace plugsmith::spec
