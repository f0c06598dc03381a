// Types and attributes' values, from a spec's text and from a node.
#pragma once

#include "spec/spec.h"

namespace plugsmith::spec {

/// An Error if the scalar is what `extract` left to be filled in.
const Yaml& filled_in(const Yaml& yaml);

std::optional<double> parse_real(const std::string& text);

/// The type that `word`, which is part of `yaml`, names.
model::Element read_element(const Yaml& yaml, const std::string& word);

/// FILE.py:FUNCTION, whose path starts from the folder of `spec_file`.
std::pair<fs::path, std::string> read_function(const Yaml& yaml, const fs::path& spec_file);

Combination read_combination(const Yaml& yaml);
std::string text_of(const Combination& combination);

/// Reads all of a parameter but its names.
Parameter read_parameter(const Yaml& yaml);

/// A formula reads so many values of a list. An example that the user did not give grows to that.
void require_length(Parameter& parameter, size_t length);

/// An attribute's value in the parameter's type. One that does not fit is an Error.
Value value_of(const onnx::AttributeProto& attribute, const Parameter& parameter);
onnx::AttributeProto attribute_of(const std::string& name, const Value& value);

}  // namespace plugsmith::spec
