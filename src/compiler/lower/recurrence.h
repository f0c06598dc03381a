// Loops in which each part of the state depends only on itself, so that a thread can keep it in registers.
#pragma once

#include "compiler/lower/tensor.h"

namespace plugsmith::compiler {

/// A loop's body, lowered for one step.
struct Iteration {
  Expr step;  ///< A symbol
  Expr steps;
  Tensors initial;
  std::vector<const Buffer*> states;  ///< Where the body reads each state. Their first index does not count.
  std::vector<Stage> stages;
  Tensors results;  ///< The next state, and then the tensors to stack
};

/// Adds stages that give what `repeat` does. Nothing if the state's elements depend on too many others.
std::optional<Tensors> repeat_in_registers(const Iteration& iteration);

}  // namespace plugsmith::compiler
