#include "compiler/ir/program.h"

#include <algorithm>

namespace plugsmith::compiler {

Exprs Stage::expressions() const {
  Exprs all = {condition};
  for (const Source& source : sources) {
    all = std::move(all) + source.values;
  }
  for (const Store& store : stores) {
    all = std::move(all) + Exprs{store.value, store.guard} + store.indices;
  }
  return all;
}

void Stage::transform(Transform transform) {
  condition = transform(condition);
  for (Source& source : sources) {
    source.values = transform(source.values);
  }
  for (Store& store : stores) {
    store.indices = transform(store.indices);
    store.value = transform(store.value);
    store.guard = transform(store.guard);
  }
}

bool Stage::writes(const Buffer* buffer) const {
  return std::find(buffers.begin(), buffers.end(), buffer) != buffers.end() ||
         std::any_of(stores.begin(), stores.end(), [&](const Store& store) { return store.buffer == buffer; });
}

Exprs Stage::shape() const {
  Exprs extents;
  std::transform(variables.begin(), variables.end(), std::back_inserter(extents), extent_of);
  return extents;
}

bool Stage::defines(const Store& store) const {
  return routine == Routine::kMap && condition.is(1) && store.guard.is(1) && !store.combine &&
         same(store.indices, variables) && same(store.buffer->shape, shape());
}

int64_t Program::count_writers(const Buffer* buffer) const {
  return std::ranges::count_if(stages, [&](const Stage& stage) { return stage.writes(buffer); });
}

}  // namespace plugsmith::compiler
