// Reads the shapes and ranges of a spec's tensors, and ties their names to extents and attributes.
#pragma once

#include "spec/spec.h"

namespace plugsmith::spec {

/// Reads the shapes into `spec`, which has its attributes and its tensors' names. `operator_map` is its YAML.
void read_shapes(const Yaml& operator_map, Spec& spec);

}  // namespace plugsmith::spec
