// The nodes around a plugin. TensorRT fuses nothing into a plugin, and reformats what a convolution exchanges with it.
#pragma once

#include <functional>

#include "model/graph.h"

namespace plugsmith::plan {

using SiteTest = std::function<bool(const model::Site&)>;
using NodeTest = bool (*)(const onnx::NodeProto&);

/// Whether the tensor comes from a node that `is_goal`, in at most `steps` nodes, through those that it `passes`.
bool comes_from(const model::Scope& scope, const std::string& tensor, const SiteTest& is_goal, const SiteTest& passes,
                int steps);

/// The nodes that read the tensor, where those that it `passes` give way to their own readers.
std::vector<const onnx::NodeProto*> readers_behind(const model::Scope& scope, const std::string& tensor,
                                                   NodeTest passes);

/// A convolution or a matrix product.
bool is_product(const onnx::NodeProto& node);

/// Whether the node only computes each element from those at the same place.
bool is_pointwise(const onnx::NodeProto& node);

/// Whether it only moves elements, and makes no more of them.
bool is_rearrangement(const model::Site& site);

/// Whether it is an Add of a constant vector.
bool adds_bias(const model::Site& site);

/// Whether TensorRT can fuse the tensor's maker into a convolution or a product, as its epilogue.
bool follows_product(const model::Scope& scope, const std::string& tensor);

/// Whether the tensor is the result of a matrix product, but for its bias and its shape.
bool is_linear_layer(const model::Scope& scope, const std::string& tensor);

// Whether the tensor comes from a convolution or a product, or goes to one, through layers that work in its type.
bool follows_layer(const model::Scope& scope, const std::string& tensor);
bool precedes_layer(const model::Scope& scope, const std::string& tensor);

// Whether the tensor comes from a convolution, or goes to one, through layers that keep its layout.
bool follows_convolution(const model::Scope& scope, const std::string& tensor);
bool precedes_convolution(const model::Scope& scope, const std::string& tensor);

}  // namespace plugsmith::plan
