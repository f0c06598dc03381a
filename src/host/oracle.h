// What a replaced node should give, by the most independent judge that can say.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "host/python.h"
#include "model/tuned.h"

namespace plugsmith::host {

struct Oracle {
  std::string name;
  std::function<std::optional<std::vector<model::Array>>()> outputs;  ///< Nothing if it cannot compute them
};

/// In order of preference. `original` is a function of Rewiring::originals. The arguments must outlive the result.
std::vector<Oracle> foreign_oracles(const onnx::FunctionProto& original, const model::Tuned& tuned,
                                    const std::vector<model::Array>& inputs, Python& python);

/// For when none of those can say.
Oracle plain_reference(const model::Tuned& tuned, const std::vector<model::Array>& inputs);

}  // namespace plugsmith::host
