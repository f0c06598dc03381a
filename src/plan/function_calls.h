// The calls of local functions that TensorRT's parser refuses or misreads when it inlines them itself.
#pragma once

#include "plan/diagnosis.h"

namespace plugsmith::plan {

/// Those that the model's graphs make to the functions `ids`. The remedy of each is to inline it.
std::vector<Diagnosis> find_misread_calls(const onnx::ModelProto& model, const std::set<std::string>& ids,
                                          const target::Target& target);

}  // namespace plugsmith::plan
