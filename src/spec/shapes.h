// Reads the shapes and ranges of a spec's tensors, and ties their names to extents and attributes.
#pragma once

#include "spec/spec.h"

namespace plugsmith::spec {

/// Reads the shapes into `spec`, which has its attributes and its tensors' names. `operator_map` is its YAML.
void read_shapes(const Yaml& operator_map, Spec& spec);

/// A list's formulas, joined again where YAML has cut min(a, b) at its comma.
std::vector<Yaml> listed_formulas(const Yaml& list);

/// The map made whole: in braces, YAML also cuts {at_most: min(a, b)}, and takes the rest for a key.
Yaml mended(Yaml map);

/// An Error unless the formula at `yaml` can read the attribute as `named` does.
void use_attribute(Parameter& attribute, const Formula& named, const Yaml& yaml);

}  // namespace plugsmith::spec
