// Nodes that break ONNX's rules beyond mending.
#pragma once

#include "plan/diagnosis.h"

namespace plugsmith::plan {

/// What the reason for such a node begins with, and that for one which was mended.
constexpr const char* kInvalid = "the model is invalid ONNX: ";

/// The inputs that ONNX demands one type of, but that have several. Empty if there are none.
std::vector<int> mixed_inputs(const model::Site& site);

/// Says which types those inputs have.
std::string describe_mixture(const model::Site& site, const std::vector<int>& inputs);

/// Only those that no runtime can take count. A branch that may never run gets the benefit of the doubt.
void add_invalid_nodes(const model::Graph& graph, Diagnoses& diagnoses);

}  // namespace plugsmith::plan
