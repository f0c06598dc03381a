// A node as its lowering sees it, and the table of lowerings.
#pragma once

#include <onnx/onnx_pb.h>

#include "compiler/lower/routines.h"
#include "model/node.h"

namespace onnx {
class OpSchema;
}

namespace plugsmith::compiler {

class Operation {
 public:
  using RunGraph = std::function<Tensors(const onnx::GraphProto&, const Tensors&)>;

  const onnx::NodeProto& node;
  const onnx::OpSchema* schema;  ///< ONNX's schema, or null for a vendor's node
  int opset;
  Tensors inputs;
  RunGraph run_graph;

  bool has(int input) const { return input < std::ssize(inputs) && inputs[input].exists(); }
  const Tensor& operator[](int input) const;
  bool wants(int output) const { return model::has_output(node, output); }

  /// The attribute, or the default that ONNX gives it, or null.
  const onnx::AttributeProto* attribute(const std::string& name) const;
  int64_t integer(const std::string& name, int64_t fallback = 0) const;
  bool flag(const std::string& name) const { return integer(name) != 0; }
  double real(const std::string& name, double fallback = 0) const;
  std::string text(const std::string& name, const std::string& fallback = "") const;
  std::vector<double> reals(const std::string& name) const;
  Exprs integers(const std::string& name, Exprs fallback = {}) const;
  Element element(const std::string& name, Element fallback) const;

  /// The position of the attribute's text among `choices`.
  int choice(const std::string& name, const std::vector<std::string_view>& choices) const;

  /// The attribute, counted from the front of so many axes.
  int axis(int rank, const std::string& name = "axis") const;

  /// The values of a 1-D or scalar input, or of the attribute that it was in earlier opsets. Integers become indices.
  Exprs values(int input, const std::string& attribute = "", Exprs fallback = {}) const;
};

/// Counts a negative position from the end.
inline Expr from_front(Expr position, Expr length) {
  return select(position < 0, position + cast(length, position->type), position);
}
int from_front(Expr axis, int rank, std::string_view what);

using Lowering = std::function<Tensors(const Operation&)>;

/// A table of lowerings, keyed by op_type, with "domain::" before a vendor's.
using Lowerings = std::vector<std::pair<std::string_view, Lowering>>;

/// The node's lowering, or null if it has none of its own.
const Lowering* find_lowering(const onnx::NodeProto& node);

}  // namespace plugsmith::compiler
