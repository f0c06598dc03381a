#include "plan/registry.h"

#include "compiler/compile.h"

namespace plugsmith::plan {

Registry::Registry() { operators.add_shape_rule(compiler::infer_known); }

void lower_for_reference(model::Model& model, const Registry& registry) {
  for (const Pass& pass : registry.passes) {
    if (pass.lower_for_reference) {
      pass.lower_for_reference(model, registry.operators);
    }
  }
}

}  // namespace plugsmith::plan
