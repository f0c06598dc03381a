#include "compiler/ir/lazy.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "base/text.h"
#include "compiler/ir/evaluator.h"

namespace plugsmith::compiler {
namespace {

class Lazy {
 public:
  Lazy(const Program& program, const std::vector<model::Array>& inputs, const InputElement& input_element)
      : sizes([this](const Buffer* buffer, int64_t offset) { return read(buffer, offset); }),
        program_(program),
        input_element_(input_element) {
    if (const auto unmet = sizes.start(program, inputs)) {
      throw Error("{}", *unmet);
    }
  }
  Lazy(const Lazy&) = delete;
  Lazy& operator=(const Lazy&) = delete;

  Number read(const Buffer* buffer, int64_t offset) {
    if (offset < 0 || offset >= sizes.index(buffer->shape.product()) || ++reads_ > kMostReads) {
      throw Error("element {} of {} is out of reach", offset, quote(buffer->name));
    }
    if (buffer->kind == Buffer::Kind::kInput) {
      return fit({0, input_element_(buffer->position, offset)}, scalar_of(buffer->element));
    }
    if (buffer->kind == Buffer::Kind::kTable) {
      return read_number(buffer->table, offset);
    }
    const auto [entry, is_new] = known_.try_emplace({buffer, offset});
    if (is_new) {
      entry->second = compute(buffer, offset);
    }
    return entry->second;
  }

  Evaluator sizes;

 private:
  static constexpr int64_t kMostReads = 1 << 22;

  Number compute(const Buffer* buffer, int64_t offset) {
    const std::vector<const Stage*> launches = launches_of(program_.stages);
    const auto writer = std::ranges::find_if(launches, [&](const Stage* own) { return own->writes(buffer); });
    const Stage* stage = program_.count_writers(buffer) == 1 ? *writer : nullptr;
    if (stage == nullptr || stage->stores.size() != 1 || !stage->defines(stage->stores[0])) {
      throw Error("{} can only be computed as a whole", quote(buffer->name));
    }
    Evaluator& evaluator = evaluators_.try_emplace(buffer, sizes).first->second;
    model::Extents at = evaluator.extents(buffer->shape);
    for (auto place = at.rbegin(); place != at.rend(); ++place) {
      const int64_t extent = *place;
      *place = offset % extent;
      offset /= extent;
    }
    evaluator.place(stage->variables, at);
    return evaluator.stored_value(stage->stores[0]);
  }

  const Program& program_;
  const InputElement& input_element_;
  std::map<const Buffer*, Evaluator> evaluators_;  ///< One for each stage, which may be amid an element
  std::map<std::pair<const Buffer*, int64_t>, Number> known_;
  int64_t reads_ = 0;
};

/// All offsets if there are few. Else the first, the last, and a Latin hypercube, which spreads evenly along each axis.
std::vector<int64_t> choose_offsets(const model::Extents& extents, int64_t count) {
  const int64_t size = model::volume(extents);
  std::vector<int64_t> offsets(std::min(size, count));
  if (size <= count || count == 0) {
    std::iota(offsets.begin(), offsets.end(), 0);
    return offsets;
  }
  std::mt19937_64 random(1);
  for (const int64_t extent : extents) {
    std::vector<int64_t> positions(count);
    std::ranges::generate(positions, [&, next = int64_t{0}]() mutable { return next++ * extent / count; });
    std::ranges::shuffle(positions, random);
    for (int64_t index = 0; index < count; ++index) {
      const auto jitter = static_cast<int64_t>(random() % std::max<uint64_t>(extent / count, 1));
      offsets[index] = offsets[index] * extent + positions[index] + jitter;
    }
  }
  offsets.insert(offsets.end(), {0, size - 1});
  return offsets;
}

}  // namespace

std::vector<OutputSample> sample_outputs(const Program& program, const std::vector<model::Array>& inputs,
                                         const InputElement& input_element, int64_t count) {
  Lazy lazy(program, inputs, input_element);
  std::vector<OutputSample> samples;
  for (const Output& output : program.outputs) {
    OutputSample& own = samples.emplace_back(OutputSample{output.element, lazy.sizes.extents(output.shape), {}});
    for (const int64_t offset : choose_offsets(own.extents, count)) {
      const Number value = lazy.read(output.buffer, offset);
      own.values.push_back(model::is_float(output.element) ? value.real : static_cast<double>(value.integer));
    }
  }
  return samples;
}

}  // namespace plugsmith::compiler
