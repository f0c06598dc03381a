// Computes single elements of a program's outputs, each from only the elements that it needs.
#pragma once

#include "compiler/ir/program.h"
#include "compiler/output_sample.h"

namespace plugsmith::compiler {

/// Evaluates some elements of each output. Of `inputs`, only the extents are read.
std::vector<OutputSample> sample_outputs(const Program& program, const std::vector<model::Array>& inputs,
                                         const InputElement& input_element, int64_t count);

}  // namespace plugsmith::compiler
