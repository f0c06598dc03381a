#include "compiler/schedule/schedule.h"

#include <algorithm>

#include "compiler/schedule/channels.h"
#include "compiler/schedule/columns.h"
#include "compiler/schedule/fusion.h"
#include "compiler/schedule/rows.h"
#include "plugsmith/workspace.h"

namespace plugsmith::compiler {
namespace {

void flatten_accesses(Program& program) {
  for (Stage* stage : launches_of(program.stages)) {
    Transform flat([&](Expr e) {
      if (e->op == Op::kLoad) {
        return named(load(*e->buffer, {offset_in(*e->buffer, flat(e->args.slice(1)))}, flat(e->args[0])), e->name);
      }
      return e->reads ? Expr() : e;
    });
    stage->transform(flat);
    for (Store& store : stage->stores) {
      store.indices = {offset_in(*store.buffer, store.indices)};
    }
  }
}

/// An output that is only a copy of scratch memory, perhaps in another shape, takes that memory's place.
void drop_copies(Program& program) {
  const std::vector<Stage*> launches = launches_of(program.stages);
  for (Stage* stage : launches) {
    std::erase_if(stage->stores, [&](const Store& store) {
      const Expr value = store.value;
      Buffer* source = value->op == Op::kLoad ? value->buffer : nullptr;
      if (source == nullptr || source->kind != Buffer::Kind::kScratch || store.buffer->kind != Buffer::Kind::kOutput ||
          !stage->defines(store) || source->element != store.buffer->element || !value->args[0].is(1) ||
          !same(source->shape.product(), store.buffer->shape.product()) ||
          !same(offset_in(*source, value->args.slice(1)), offset_in(*store.buffer, store.indices)) ||
          program.count_writers(store.buffer) > 1 || std::ranges::any_of(launches, [&](const Stage* other) {
            return std::ranges::any_of(other->loads(), [&](Expr e) { return e->buffer == store.buffer; });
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

/// Buffers whose lives do not overlap share a slot. One that a loop uses lives through all of it.
void plan_memory(Program& program) {
  std::map<const Buffer*, int> last_use;
  std::vector<std::pair<Buffer*, int>> first_uses;
  for (int moment = 0; moment < std::ssize(program.stages); ++moment) {
    Stage& outer = program.stages[moment];
    for (const Stage* stage : outer.is<routine::Loop>() ? launches_of(*body_of(outer)) : std::vector{&outer}) {
      for (Buffer* buffer : stage->accessed()) {
        if (buffer->kind == Buffer::Kind::kScratch && last_use.insert_or_assign(buffer, moment).second) {
          first_uses.emplace_back(buffer, moment);
        }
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

struct Pass {
  const char* name;
  void (*run)(Program&);
};

constexpr Pass kPasses[] = {
    // First, so that dead readers do not count when the others weigh a buffer's uses.
    {"remove dead stages", remove_dead_stages},
    // Before copies are dropped, since it turns the transposition into a channel-last output into one.
    {"move channels last", move_channels_last},
    // Before inlining, which would otherwise compute a stage again in its copy.
    {"drop copies", drop_copies},
    // Before merging: what is inlined needs no store, and merging only joins the stages that keep one.
    {"inline stages", inline_stages},
    // Once an output's stage reads the inputs itself, and while it has only that store.
    {"read padding", read_padding},
    {"merge stages", merge_stages},
    // After fusion, which settles the stage that each reduction is in, and would take the split stage back in.
    {"split long rows", split_long_rows},
    {"split long columns", split_long_columns},
    // After all that compares indices axis by axis. The kernels' schedules then reason about offsets.
    {"flatten accesses", flatten_accesses},
    // Last, when no buffer comes or goes any more.
    {"plan memory", plan_memory},
};

}  // namespace

Exprs index_ranges(const Program& program) {
  Exprs sizes;
  for (const Stage* stage : launches_of(program.stages)) {
    sizes = std::move(sizes) + stage->sizes();
    if (!stage->is<routine::Product>()) {  // Its skeleton counts tiles, not elements.
      sizes.push_back(stage->shape().product());
      for (const Source& source : stage->sources) {
        sizes.push_back(extents_of(source.variables.slice(0, std::min(source.variables.rank(), 2))).product());
      }
    }
    for (const Expr& e : stage->loads()) {
      sizes.push_back(e->buffer->shape.product());
    }
    for (const Store& store : stage->stores) {
      sizes.push_back(store.buffer->shape.product());
    }
    for (const Buffer* buffer : stage->buffers) {
      if (buffer->formula.empty()) {
        sizes.push_back(buffer->shape.product());
      }
    }
  }
  return sizes;
}

void run_passes(Program& program, const PassLog& log) {
  for (const Pass& pass : kPasses) {
    pass.run(program);
    if (log) {
      log(pass.name, program);
    }
  }
}

}  // namespace plugsmith::compiler
