#include "compiler/schedule/channels.h"

#include <algorithm>
#include <set>

namespace plugsmith::compiler {
namespace {

Exprs channels_of_ports(const Program& program) {
  Exprs channels;
  std::vector<const Buffer*> ports(program.inputs.begin(), program.inputs.end());
  std::ranges::transform(program.outputs, std::back_inserter(ports), &Output::buffer);
  for (const Buffer* port : ports) {
    if (port->channels.defined()) {
      channels.push_back(port->channels);
    }
  }
  return channels;
}

/// Those that one map defines, and that are read axis by axis.
std::set<Buffer*> movable_buffers(Program& program) {
  const Exprs channels = channels_of_ports(program);
  std::set<Buffer*> buffers;
  for (const Stage* stage : launches_of(program.stages)) {
    Buffer* buffer = stage->stores.size() == 1 ? stage->stores[0].buffer : nullptr;
    if (buffer != nullptr && stage->defines(stage->stores[0]) && buffer->kind == Buffer::Kind::kScratch &&
        buffer->shape.rank() >= 4 && channels.contains(buffer->shape[1]) && program.count_writers(buffer) == 1) {
      buffers.insert(buffer);
    }
  }
  for (const Stage* stage : launches_of(program.stages)) {
    for (const Expr& e : stage->loads()) {
      if (e->args.rank() != 1 + e->buffer->shape.rank()) {
        buffers.erase(e->buffer);
      }
    }
  }
  return buffers;
}

}  // namespace

void move_channels_last(Program& program) {
  const std::set<Buffer*> buffers = movable_buffers(program);
  if (buffers.empty()) {
    return;
  }
  for (Buffer* buffer : buffers) {
    buffer->shape = channels_last(buffer->shape);
  }
  for (Stage* stage : launches_of(program.stages)) {
    Transform move([&](Expr e) {
      if (e->op == Op::kLoad && buffers.contains(e->buffer)) {
        return named(load(*e->buffer, channels_last(move(e->args.slice(1))), move(e->args[0])), e->name);
      }
      return e->reads ? Expr() : e;
    });
    stage->transform(move);
    if (!stage->stores.empty() && buffers.contains(stage->stores[0].buffer)) {
      stage->stores[0].indices = stage->variables = channels_last(stage->variables);
    }
  }
}

void read_padding(Program& program) {
  for (Stage* stage : launches_of(program.stages)) {
    const Buffer* output = stage->stores.size() == 1 ? stage->stores[0].buffer : nullptr;
    if (output == nullptr || !output->channels.defined() || !stage->defines(stage->stores[0])) {
      continue;
    }
    const Expr place = stage->variables[-1];
    Transform widen([&](Expr e) {
      if (e->op == Op::kLoad && e->buffer->channels.defined() && same(e->buffer->shape[-1], output->shape[-1]) &&
          same(e->args[-1], real_channel(place, output->channels))) {
        return named(load(*e->buffer, widen(e->args.slice(1, -1)) + Exprs{place}, widen(e->args[0])), e->name);
      }
      return e->reads ? Expr() : e;
    });
    stage->transform(widen);
  }
}

}  // namespace plugsmith::compiler
