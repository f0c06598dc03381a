// Reads the shapes and ranges of a spec's tensors, and ties their names to extents and attributes.
#pragma once

#include "spec/spec.h"

namespace plugsmith::spec {

/// `spec` has its attributes, and its tensors with their names. `operator_map` is its YAML.
void read_shapes(const Yaml& operator_map, Spec& spec);

}  // namespace plugsmith::spec
