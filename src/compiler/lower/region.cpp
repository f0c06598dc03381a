#include "compiler/lower/region.h"

#include <algorithm>

#include "base/text.h"
#include "model/type.h"
#include "plugsmith/tensorrt/layouts.h"

namespace plugsmith::compiler {
namespace {

bool is_channel_last(const op::Port& port) { return port.formats.front() != Format::kLinear; }

/// The extents of a channel-last port in memory's order.
Exprs stored_shape(const Exprs& shape, const op::Port& port, const Region& region) {
  const int vector = region.pads_channels ? tensorrt::layout_of(port.formats.front()).vector : 1;
  return channels_last(shape.with(1, vector > 1 ? extent(divide_up(shape[1], vector) * vector) : shape[1]));
}

}  // namespace

LoweredRegion::LoweredRegion(const Region& region, bool as_declared)
    : region_(region), function_(region.function()), as_declared_(as_declared) {
  for (const op::Port& port : region.inputs) {
    const std::string& name = port.tensor;
    const model::Type type = port.declared();
    const bool is_packed = port.encoding == op::Encoding::kPacked;
    if (!type.rank() || type.element() == Proto::UNDEFINED || *type.rank() > kMaxRank) {
      throw Refusal(
          "the type and the rank of {} must be known, and the rank at most {}; declare them in the model's value_info",
          quote(name), kMaxRank);
    }
    Exprs& shape = shapes.emplace_back();
    for (const int64_t length : type.extents()) {
      const std::string& own = type.shape().dim(shape.rank()).dim_param();
      const bool is_baked = length >= 0 && (length <= kLargestBakedExtent || is_packed);
      shape.push_back(is_baked ? Expr(length)
                               : symbol(name + "_" +
                                            (own.empty() || model::is_invented(own) || own.size() > 12
                                                 ? std::to_string(shape.size())
                                                 : own),
                                        length > 1 ? 2 : 0));
      if (!is_baked) {
        symbols[shape.back()] = length;
      }
    }
    scalar_of(type.element());  // It refuses a type that kernels cannot compute with.
    inputs_.push_back({Buffer::Kind::kInput, name, is_packed || as_declared ? type.element() : port.carrier, shape,
                       static_cast<int>(inputs_.size())});
  }
}

Expr LoweredRegion::resolve(Expr e) const {
  for (const std::vector<Equation>* known : {&certain, &assumed}) {
    for (const Equation& equation : *known) {
      e = substitute(e, {equation.symbol}, {equation.value});
    }
  }
  return e;
}

bool LoweredRegion::learn(const std::vector<Equation>& found, std::vector<Equation>& known) {
  const size_t before = known.size();
  for (const Equation& equation : found) {
    // One that involves what was just learnt is found again, in new terms, by the next pass.
    if (same(resolve(equation.symbol), equation.symbol) && same(resolve(equation.value), equation.value)) {
      known.push_back(equation);
    }
  }
  return known.size() > before;
}

void LoweredRegion::add_output(Program& program, const Tensor& tensor, const op::Port& port) const {
  const std::string& name = port.tensor;
  if (tensor.rank() > kMaxRank) {
    throw Refusal("TensorRT's tensors have at most {} axes, but {} has {}; reshape it in the model", kMaxRank,
                  quote(name), tensor.rank());
  }
  const bool is_chosen = port.is_quantized || (port.element() == Proto::FLOAT && port.is_converted());
  const Element carrier = is_chosen ? port.carrier : op::carrier_of(tensor.element, region_.has_int64);
  const Element element = as_declared_ ? tensor.element : carrier;
  const Expr body = tensor.body;
  Buffer* buffer = body->op == Op::kLoad ? body->buffer : nullptr;
  const bool is_whole = buffer != nullptr && buffer->kind == Buffer::Kind::kScratch &&
                        same(body->args, Exprs{true} + tensor.variables) && same(buffer->shape, tensor.shape);
  if (is_channel_last(port)) {
    const Expr channels = tensor.shape[1];
    Canvas copy(element, stored_shape(tensor.shape, port, region_));
    copy.fill([&](Indices i) {
      return select(i[-1] < channels, tensor(channels_first(i.with(-1, real_channel(i[-1], channels)))), 0);
    });
    buffer = &copy.buffer();
    buffer->channels = channels;
  } else if (!is_whole || (buffer->element != element && tensor.counted_axis < 0)) {
    Canvas copy(element, tensor.shape);
    copy.fill(tensor);
    buffer = &copy.buffer();
  }
  buffer->kind = Buffer::Kind::kOutput;
  buffer->name = name;
  buffer->element = element;
  buffer->position = static_cast<int>(program.outputs.size());
  program.outputs.push_back({tensor.element, buffer, tensor.shape, tensor.counted_axis});
}

Program& LoweredRegion::lower(bool speculate) {
  while (true) {
    Program& program = programs_.emplace_back();
    program.declared = symbols;
    Builder builder(program, symbols);
    builder.is_speculating = speculate;
    builder.has_channels_last =
        std::ranges::any_of(region_.inputs, is_channel_last) || std::ranges::any_of(region_.outputs, is_channel_last);
    Tensors inputs;
    for (Buffer& input : inputs_) {
      std::ranges::transform(shapes[input.position], input.shape.begin(), [&](Expr e) { return resolve(e); });
      program.inputs.push_back(&input);
      const op::Port& port = region_.inputs[input.position];
      if (is_channel_last(port)) {
        const Exprs shape = std::exchange(input.shape, stored_shape(input.shape, port, region_));
        input.channels = shape[1];
        inputs.push_back(view(port.element(), shape, [&](Indices i) { return tensor_of(input)(channels_last(i)); }));
      } else {
        inputs.push_back(view(port.element(), input.shape, tensor_of(input)));
      }
    }
    const Tensors outputs = compiler::lower(function_, inputs);
    if (learn(builder.certain, speculate ? assumed : certain) || (speculate && learn(builder.likely, assumed))) {
      continue;
    }
    may_speculate = !builder.likely.empty();
    for (size_t index = 0; index < outputs.size(); ++index) {
      add_output(program, outputs[index], region_.outputs[index]);
    }
    ExprMap<int> counts;
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (const auto& count = outputs[index].count) {
        if (counts.try_emplace(count->body, static_cast<int>(program.outputs.size())).second) {
          add_output(program, *count, {"count", {}, Proto::INT32});
        }
        program.outputs[index].count = counts[count->body];
      }
    }
    return program;
  }
}

}  // namespace plugsmith::compiler
