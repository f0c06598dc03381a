// Lowers a region at its boundary: symbols for the inputs' extents, and buffers in the types that cross.
#pragma once

#include "compiler/compile.h"
#include "compiler/lower/graph.h"

namespace plugsmith::compiler {

/// Larger ones stay symbols, so that regions of different sizes share a plugin.
constexpr int64_t kLargestBakedExtent = 4;

class LoweredRegion {
 public:
  /// With `as_declared`, buffers have the model's own types.
  LoweredRegion(const Region& region, bool as_declared);

  /// Lowers again until nothing new is learnt. With `speculate`, likely equations are assumed too.
  Program& lower(bool speculate);

  std::vector<Exprs> shapes;  ///< Of the inputs
  ExprMap<int64_t> symbols;   ///< The inputs' extents, each with what the model declares, or -1
  std::vector<Equation> certain;
  std::vector<Equation> assumed;
  bool may_speculate = false;  ///< The last lowering found likely equations.

 private:
  Expr resolve(Expr e) const;
  bool learn(const std::vector<Equation>& found, std::vector<Equation>& known);
  void add_output(Program& program, const Tensor& tensor, const op::Port& port) const;

  const Region& region_;
  onnx::FunctionProto function_;
  bool as_declared_;
  std::deque<Buffer> inputs_;
  std::deque<Program> programs_;
};

}  // namespace plugsmith::compiler
