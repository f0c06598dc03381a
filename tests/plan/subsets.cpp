// Applies every subset of a model's plan, for test_plan.py.
//
//   subsets MODEL FOLDER    Writes FOLDER/N.onnx, where bit I of N says whether replacement I was applied. The plugins
//                           are portable, so that ONNX Runtime runs each model.
#include "plan/apply.h"

int main(int /*count*/, char** words) {
  using namespace plugsmith;
  const model::Model original = model::load(words[1]);
  const plan::Registry registry = plan::built_in_registry();
  const plan::Plan whole = plan::make_plan(original, registry, {.portable = true});
  for (size_t subset = 0; subset < size_t{1} << whole.replacements.size(); ++subset) {
    plan::Plan part = whole;
    part.replacements.clear();
    for (size_t index = 0; index < whole.replacements.size(); ++index) {
      if ((subset >> index) % 2 == 1) {
        part.replacements.push_back(whole.replacements[index]);
      }
    }
    plan::Rewired rewired = plan::apply(original, part, registry.operators, {"test"});
    model::save(rewired.model, fs::path(words[2]) / fmt::format("{}.onnx", subset));
  }
}
