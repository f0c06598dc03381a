#include "compiler/schedule/schedule.h"

#include <algorithm>

#include "compiler/schedule/fusion.h"
#include "compiler/schedule/rows.h"
#include "plugsmith/workspace.h"

namespace plugsmith::compiler {
namespace {

void flatten_accesses(Stage& stage) {
  Transform flat([&](Expr e) {
    if (e->op == Op::kLoad) {
      return named(load(*e->buffer, {offset_in(*e->buffer, flat(e->args.slice(1)))}, flat(e->args[0])), e->name);
    }
    return e->reads ? Expr() : e;
  });
  stage.transform(flat);
  for (Store& store : stage.stores) {
    store.indices = {offset_in(*store.buffer, store.indices)};
  }
}

/// An output that is only a copy of scratch memory, perhaps in another shape, takes that memory's place.
void drop_copies(Program& program) {
  for (Stage& stage : program.stages) {
    std::erase_if(stage.stores, [&](const Store& store) {
      const Expr value = store.value;
      Buffer* source = value->op == Op::kLoad ? value->buffer : nullptr;
      if (source == nullptr || source->kind != Buffer::Kind::kScratch || store.buffer->kind != Buffer::Kind::kOutput ||
          !stage.defines(store) || source->element != store.buffer->element || !value->args[0].is(1) ||
          !same(source->shape.product(), store.buffer->shape.product()) ||
          !same(offset_in(*source, value->args.slice(1)), offset_in(*store.buffer, store.indices)) ||
          program.count_writers(store.buffer) > 1 || std::ranges::any_of(program.stages, [&](const Stage& other) {
            return std::ranges::any_of(other.loads(), [&](Expr e) { return e->buffer == store.buffer; });
          })) {
        return false;
      }
      source->kind = Buffer::Kind::kOutput;
      source->name = store.buffer->name;
      source->position = store.buffer->position;
      program.outputs[source->position].buffer = source;
      return true;
    });
  }
  remove_dead_stages(program);
}

std::vector<Buffer*> scratch_of(const Stage& stage) {
  std::vector<Buffer*> buffers = stage.buffers;
  std::ranges::transform(stage.stores, std::back_inserter(buffers), &Store::buffer);
  std::ranges::transform(stage.loads(), std::back_inserter(buffers), [](Expr e) { return e->buffer; });
  std::erase_if(buffers, [](const Buffer* buffer) { return buffer->kind != Buffer::Kind::kScratch; });
  return buffers;
}

/// Buffers whose lives do not overlap share a slot. One that a loop uses lives through all of it.
void plan_memory(Program& program) {
  std::vector<int> moments;
  int depth = 0;
  for (const Stage& stage : program.stages) {
    moments.push_back(depth > 0 ? moments.back() : static_cast<int>(moments.size()));
    depth += stage.routine == Routine::kLoop ? 1 : stage.routine == Routine::kEndLoop ? -1 : 0;
  }
  std::map<const Buffer*, int> last_use;
  std::vector<std::pair<Buffer*, int>> first_uses;
  for (size_t position = 0; position < moments.size(); ++position) {
    for (Buffer* buffer : scratch_of(program.stages[position])) {
      if (last_use.insert_or_assign(buffer, moments[position]).second) {
        first_uses.emplace_back(buffer, moments[position]);
      }
    }
  }
  for (const std::pair<Buffer*, int>& use : first_uses) {
    const auto free =
        std::ranges::find_if(program.slots, [&](const auto& slot) { return last_use[slot.back()] < use.second; });
    (free != program.slots.end() ? *free : program.slots.emplace_back()).push_back(use.first);
  }
  if (program.slots.size() > WorkspacePlan::kMaxBuffers) {
    throw Refusal("it needs more than {} scratch buffers at once; split the node into smaller ones",
                  WorkspacePlan::kMaxBuffers);
  }
}

}  // namespace

Exprs index_ranges(const Program& program) {
  Exprs sizes;
  for (const Stage& stage : program.stages) {
    const bool is_product = stage.routine == Routine::kProduct;
    sizes = sizes + (stage.routine < Routine::kLoop ? stage.arguments : Exprs()) +
            Exprs{is_product ? Expr(0) : stage.shape().product()};
    std::ranges::for_each(stage.sources, [&](const Source& source) {
      sizes.push_back(is_product ? Expr(0) : extent_of(source.variables[0]) * extent_of(source.variables[1]));
    });
    std::ranges::for_each(stage.loads(), [&](Expr e) { sizes.push_back(e->buffer->shape.product()); });
    std::ranges::for_each(stage.stores, [&](const Store& store) { sizes.push_back(store.buffer->shape.product()); });
    std::ranges::for_each(stage.buffers, [&](const Buffer* buffer) {
      sizes.push_back(buffer->formula.empty() ? buffer->shape.product() : Expr(0));
    });
  }
  return sizes;
}

void schedule(Program& program) {
  remove_dead_stages(program);
  drop_copies(program);
  inline_stages(program);
  merge_stages(program);
  split_long_rows(program);
  std::ranges::for_each(program.stages, flatten_accesses);
  plan_memory(program);
}

}  // namespace plugsmith::compiler
