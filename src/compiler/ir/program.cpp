#include "compiler/ir/program.h"

#include <algorithm>

namespace plugsmith::compiler {

namespace {

struct SizesOf {
  Exprs operator()(const routine::Map& /*map*/) const { return {}; }
  Exprs operator()(const routine::Product& r) const { return {r.batches, r.rows, r.columns, r.depth}; }
  Exprs operator()(const routine::Scan& r) const { return {r.lines, r.length, r.stride}; }
  Exprs operator()(const routine::Sort& r) const { return {r.lines, r.length, r.count}; }
  Exprs operator()(const routine::Distinct& r) const { return {r.rows, r.columns}; }
  Exprs operator()(const routine::Fourier& r) const {
    return Exprs{r.lines, r.length, r.bins, r.stride} + (r.height.defined() ? Exprs{r.height} : Exprs());
  }
  Exprs operator()(const routine::Filter& r) const {
    return {r.planes, r.height, r.width, r.rows, r.columns, r.line_taps, r.column_taps};
  }
  Exprs operator()(const routine::Eliminate& r) const { return {r.matrices, r.size, r.width}; }
  Exprs operator()(const routine::Draw& /*draw*/) const { return {}; }
  Exprs operator()(const routine::Recurrence& r) const { return {r.items, r.steps}; }
  Exprs operator()(const routine::Loop& r) const { return {r.step, r.steps}; }
};

template <class Stages, class Pointer>
void add_launches(Stages& stages, std::vector<Pointer>& launches) {
  for (auto& stage : stages) {
    if (auto* loop = std::get_if<routine::Loop>(&stage.routine)) {
      add_launches(loop->body, launches);
    } else {
      launches.push_back(&stage);
    }
  }
}

}  // namespace

Exprs Stage::sizes() const { return std::visit(SizesOf(), routine); }

std::vector<Buffer*> Stage::accessed() const {
  std::vector<Buffer*> all = buffers;
  std::ranges::transform(stores, std::back_inserter(all), &Store::buffer);
  std::ranges::transform(loads(), std::back_inserter(all), [](Expr e) { return e->buffer; });
  return all;
}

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

Exprs extents_of(const Exprs& variables) {
  Exprs extents;
  std::transform(variables.begin(), variables.end(), std::back_inserter(extents), extent_of);
  return extents;
}

Exprs Stage::shape() const { return extents_of(variables); }

bool Stage::defines(const Store& store) const {
  return is<routine::Map>() && condition.is(1) && store.guard.is(1) && !store.combine &&
         same(store.indices, variables) && same(store.buffer->shape, shape());
}

std::vector<Stage>* body_of(Stage& stage) {
  return stage.is<routine::Loop>() ? &std::get<routine::Loop>(stage.routine).body : nullptr;
}

std::vector<Stage*> launches_of(std::vector<Stage>& stages) {
  std::vector<Stage*> launches;
  add_launches(stages, launches);
  return launches;
}

std::vector<const Stage*> launches_of(const std::vector<Stage>& stages) {
  std::vector<const Stage*> launches;
  add_launches(stages, launches);
  return launches;
}

std::vector<const routine::Loop*> loops_in(const std::vector<Stage>& stages) {
  std::vector<const routine::Loop*> loops;
  for (const Stage& stage : stages) {
    if (const auto* loop = std::get_if<routine::Loop>(&stage.routine)) {
      loops.push_back(loop);
      std::ranges::copy(loops_in(loop->body), std::back_inserter(loops));
    }
  }
  return loops;
}

Exprs expressions_of(const std::vector<Store>& stores) {
  Exprs all;
  for (const Store& store : stores) {
    all.insert(all.end(), {store.value, store.indices[0], store.guard});
  }
  return all;
}

std::vector<Store> with_expressions(std::vector<Store> stores, const Exprs& expressions) {
  for (int64_t index = 0; index < std::ssize(stores); ++index) {
    stores[index].value = expressions[3 * index];
    stores[index].indices = {expressions[3 * index + 1]};
    stores[index].guard = expressions[3 * index + 2];
  }
  return stores;
}

int64_t Program::count_writers(const Buffer* buffer) const {
  return std::ranges::count_if(launches_of(stages), [&](const Stage* stage) { return stage->writes(buffer); });
}

Expr Program::as_declared(Expr e) const {
  Exprs symbols;
  Exprs values;
  for (const auto& [symbol, extent] : declared) {
    symbols.push_back(symbol);
    values.push_back(extent >= 0 ? extent : symbol);
  }
  return substitute(e, symbols, values);
}

}  // namespace plugsmith::compiler
