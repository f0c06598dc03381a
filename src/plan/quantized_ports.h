// Between TensorRT's quantized layers, a plugin can take and give int8. The graph must then be QuantizeLinear, plugin,
// DequantizeLinear, so the plugin takes in the other half of each pair.
#pragma once

#include "compiler/region.h"
#include "model/graph.h"
#include "plan/options.h"

namespace plugsmith::plan {

/// The DequantizeLinear nodes that only the group reads, and the QuantizeLinear nodes that alone read its results.
/// There are none unless there is one of the former.
std::vector<size_t> quantization_around(const model::Scope& scope, const std::vector<size_t>& group,
                                        const Options& options);

/// Has such tensors cross as int8.
void mark_quantized_ports(compiler::Region& region, const model::Scope& scope);

}  // namespace plugsmith::plan
