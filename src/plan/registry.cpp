#include "plan/registry.h"

#include "compiler/compile.h"
#include "plan/rewrites/rewrites.h"
#include "vendor/definitions.h"

namespace plugsmith::plan {

Registry::Registry() {
  operators.add_shape_rule(infer_block_quantized);
  operators.add_shape_rule(vendor::infer);
  operators.add_shape_rule(compiler::infer_known);
  passes.push_back(mending_pass());
}

void lower_for_reference(model::Model& model, const Registry& registry) {
  for (const Pass& pass : registry.passes) {
    if (pass.lower_for_reference) {
      pass.lower_for_reference(model, registry.operators);
    }
  }
  expand_for_reference(model, registry.operators);
}

}  // namespace plugsmith::plan
