#include "compiler/lower/recurrence.h"

#include <algorithm>

#include "compiler/lower/routines.h"

namespace plugsmith::compiler {
namespace {

constexpr int64_t kMostRegisters = 32;  // Of the state
constexpr int kMostOperations = 2000;   // Of a step, once it is written out
constexpr int64_t kEnoughThreads = 1 << 15;
constexpr int64_t kChunkSteps = 64;

/// One kernel's loop. All expressions are in terms of the thread's place, the step and the state.
struct Recurrence {
  Exprs place;
  Expr step;
  Exprs state = {};
  Exprs initial = {};
  Exprs next = {};
  std::vector<Store> stores = {};
};

void add_kernel(const Recurrence& own) {
  const Expr items = extents_of(own.place).product();
  const Exprs at = {variable("item", items), own.step};
  Stage& stage = add_stage({.routine = routine::Recurrence{items, extent_of(own.step), own.state},
                            .variables = at,
                            .stores = own.stores,
                            .sources = {{"Start", at, own.initial}, {"Next", at, own.next}}});
  stage.transform(substitution(own.place, unflatten(at[0], extents_of(own.place))));
}

/// factor * x + offset. A factor that is not defined is 0.
struct Affine {
  Expr factor;
  Expr offset;

  Expr factor_or_zero() const { return factor.defined() ? factor : Expr(offset->type, {}); }
};

/// Nothing unless `e` is affine in `x`, and depends on no other part of the state.
std::optional<Affine> as_affine(Expr e, Expr x, const Exprs& state) {
  if (std::ranges::none_of(state, [&](Expr part) { return depends_on(e, part); })) {
    return Affine{{}, e};
  }
  if (same(e, x)) {
    return Affine{cast(1, e->type), cast(0, e->type)};
  }
  const bool is_sum = e->op == Op::kAdd || e->op == Op::kSubtract;
  if (!is_sum && e->op != Op::kMultiply && e->op != Op::kDivide) {
    return std::nullopt;
  }
  const std::optional<Affine> a = as_affine(e->args[0], x, state);
  const std::optional<Affine> b = a ? as_affine(e->args[1], x, state) : std::nullopt;
  if (!a || !b) {
    return std::nullopt;
  }
  if (is_sum) {
    return Affine{apply(e->op, {a->factor_or_zero(), b->factor_or_zero()}), apply(e->op, {a->offset, b->offset})};
  }
  const auto scaled = [&](const Affine& own, Expr by) {
    const bool is_zero = same(own.offset, cast(0, e->type));
    return Affine{apply(e->op, {own.factor, by}), is_zero ? own.offset : apply(e->op, {own.offset, by})};
  };
  if (!b->factor.defined()) {
    return scaled(*a, b->offset);
  }
  return e->op == Op::kMultiply && !a->factor.defined() ? std::optional(scaled(*b, a->offset)) : std::nullopt;
}

/// Each part's step, if all are affine and the loop is worth splitting: long, and with too few threads otherwise.
std::vector<Affine> affine_steps(const Recurrence& whole) {
  const Program& program = Builder::current().program;
  if (program.as_declared(extents_of(whole.place).product())->least >= kEnoughThreads ||
      program.as_declared(extent_of(whole.step))->most <= 2 * kChunkSteps) {
    return {};
  }
  std::vector<Affine> steps;
  for (int part = 0; part < whole.state.rank(); ++part) {
    const Scalar type = whole.state[part]->type;
    const std::optional<Affine> step = is_real(type) && type == whole.state[0]->type
                                           ? as_affine(whole.next[part], whole.state[part], whole.state)
                                           : std::nullopt;
    if (!step) {
      return {};
    }
    steps.push_back(*step);
  }
  return steps;
}

/// Affine steps compose, so chunks of them run side by side: a scan over pairs of factor and offset. The first kernel
/// composes each chunk, the second finds the state at each one's start, and the third takes the steps from there.
void add_chunked_kernels(const Recurrence& whole, const std::vector<Affine>& steps) {
  const Scalar type = whole.state[0]->type;
  const Expr length = extent_of(whole.step);
  const Expr chunk = variable("chunk", extent(divide_up(length, kChunkSteps)));
  const Expr step = variable("step", kChunkSteps);
  const Expr time = chunk * kChunkSteps + step;
  Transform in_chunk = substitution({whole.step}, {named(min(time, length - 1), "time")});
  const Exprs place = Exprs{chunk} + whole.place;
  const Exprs shape = Exprs{whole.state.rank()} + extents_of(place);
  Buffer& factors = Canvas(element_of(type), shape, "factors").buffer();
  Buffer& offsets = Canvas(element_of(type), shape, "offsets").buffer();
  Buffer& starts = Canvas(element_of(type), shape, "starts").buffer();

  Recurrence composing{place, step};
  Recurrence joining{whole.place, chunk, whole.state, whole.initial};
  Recurrence finishing{place, step, whole.state, {}, in_chunk(whole.next)};
  for (int part = 0; part < whole.state.rank(); ++part) {
    const Exprs at = Exprs{part} + place;
    const Exprs pair = {placeholder("factor", type), placeholder("offset", type)};
    const Expr factor = in_chunk(steps[part].factor_or_zero());
    const Exprs composed = {factor * pair[0], factor * pair[1] + in_chunk(steps[part].offset)};
    composing.state = composing.state + pair;
    composing.initial = composing.initial + Exprs{cast(1, type), cast(0, type)};
    composing.next = composing.next + composed;
    composing.stores.push_back({&factors, at, composed[0], step == kChunkSteps - 1});
    composing.stores.push_back({&offsets, at, composed[1], step == kChunkSteps - 1});

    const Expr before = whole.state[part];  // A chunk's factor may overflow where a state of 0 would stay 0.
    joining.next.push_back(select(before == 0, 0, load(factors, at) * before) + load(offsets, at));
    joining.stores.push_back({&starts, at, before});
    finishing.initial.push_back(load(starts, at));
  }
  for (const Store& store : whole.stores) {
    finishing.stores.push_back(
        {store.buffer, in_chunk(store.indices), in_chunk(store.value), in_chunk(store.guard) && time < length});
  }
  for (const Recurrence* kernel : {&composing, &joining, &finishing}) {
    add_kernel(*kernel);
  }
}

/// A thread has one place on the leading axes, and all of the others.
class Fusion {
 public:
  explicit Fusion(const Iteration& iteration) : iteration_(iteration), results_(iteration.results) {}

  std::optional<Tensors> fuse() {
    if (!inline_stages() || !find_place()) {
      return std::nullopt;
    }
    Recurrence whole{variables_for(iteration_.initial[0].shape.slice(0, rank_)), variable("step", iteration_.steps)};
    const std::vector<Exprs> values = write_out(whole);
    int operations = 0;
    for (const Exprs& elements : values) {
      walk(elements, [&](Expr e) { return !e->is_dimension && ++operations < kMostOperations; });
    }
    if (operations >= kMostOperations) {
      return std::nullopt;
    }
    Tensors outputs;
    for (size_t index = 0; index < results_.size(); ++index) {
      outputs.push_back(add_output(index, values[index], whole));
    }
    if (const std::vector<Affine> steps = affine_steps(whole); !steps.empty()) {
      add_chunked_kernels(whole, steps);
    } else {
      add_kernel(whole);
    }
    return outputs;
  }

 private:
  std::optional<size_t> state_read_by(Expr e) const {
    const auto found = std::ranges::find(iteration_.states, e->op == Op::kLoad ? e->buffer : nullptr);
    return found != iteration_.states.end() ? std::optional(found - iteration_.states.begin()) : std::nullopt;
  }

  /// Makes each result one expression. It fails if the body has more than plain maps.
  bool inline_stages() {
    std::map<const Buffer*, const Stage*> makers;
    for (const Stage& stage : iteration_.stages) {
      if (stage.stores.size() != 1 || !stage.defines(stage.stores[0]) ||
          !makers.emplace(stage.stores[0].buffer, &stage).second) {
        return false;
      }
    }
    Transform expand([&](Expr e) {
      if (e->op != Op::kLoad || !makers.contains(e->buffer)) {
        return e->reads ? Expr() : e;
      }
      const Stage& maker = *makers.at(e->buffer);
      const Expr value = substitute(expand(maker.stores[0].value), maker.variables, expand(e->args.slice(1)));
      return guarded(named(cast(value, e->type), e->buffer->name), expand(e->args[0]));
    });
    for (Tensor& result : results_) {
      result.body = expand(result.body);
    }
    return !iteration_.initial.empty();
  }

  /// The leading axes that all results share, and on which each reads the state only at its own place.
  bool find_place() {
    const Exprs& shape = iteration_.initial[0].shape;
    rank_ = shape.rank();
    const auto keep_common = [&](const Exprs& a, const Exprs& b) {
      rank_ = std::min(
          rank_,
          static_cast<int>(std::ranges::mismatch(a, b, [](Expr x, Expr y) { return same(x, y); }).in1 - a.begin()));
    };
    for (const Tensors* tensors : {&iteration_.initial, static_cast<const Tensors*>(&results_)}) {
      std::ranges::for_each(*tensors, [&](const Tensor& tensor) { keep_common(shape, tensor.shape); });
    }
    for (const Tensor& result : results_) {
      for (const Expr& e : loads_in({result.body})) {
        if (state_read_by(e)) {
          keep_common(result.variables, e->args.slice(2));
        }
      }
    }
    const Program& program = Builder::current().program;
    Exprs inner;
    int64_t registers = 0;
    for (size_t index = 0; index < results_.size(); ++index) {
      const Exprs own = inner_shape(index);
      const int64_t count = program.declared_value(own.product()).value_or(kUnbounded);
      registers += index < iteration_.initial.size() ? count : 0;
      if (count == 0 || std::max(count, registers) > kMostRegisters) {
        return false;
      }
      inner = inner + own;
    }
    for (const Expr& length : inner) {
      expect_equal(length, program.as_declared(length));
    }
    return std::ranges::all_of(inner, [](Expr length) { return length.integer().has_value(); });
  }

  Exprs inner_shape(size_t index) const {
    return (index < iteration_.initial.size() ? iteration_.initial[index] : results_[index]).shape.slice(rank_);
  }

  /// The indices of a thread's elements of a result.
  std::vector<Exprs> elements_of(size_t index, const Exprs& place) const {
    std::vector<Exprs> elements;
    const Exprs shape = inner_shape(index);
    for (int64_t offset = 0; offset < *shape.product().integer(); ++offset) {
      elements.push_back(place + unflatten(offset, shape));
    }
    return elements;
  }

  /// Gives `whole` its state. The result has a thread's elements of each of the body's results.
  std::vector<Exprs> write_out(Recurrence& whole) const {
    std::vector<Exprs> registers;
    for (const Tensor& initial : iteration_.initial) {
      Exprs own;
      for (const Exprs& at : elements_of(registers.size(), whole.place)) {
        own.push_back(placeholder("part", initial.type()));
        whole.initial.push_back(initial(at));
      }
      whole.state = whole.state + registers.emplace_back(own);
    }
    Transform in_registers([&](Expr e) {
      if (const std::optional<size_t> state = state_read_by(e)) {
        const Expr offset = flatten(in_registers(e->args.slice(2 + rank_)), inner_shape(*state));
        return select(in_registers(e->args[0]), pick(registers[*state], offset), Expr(e->type, {}));
      }
      return same(e, iteration_.step) ? whole.step : Expr();
    });
    std::vector<Exprs> values(results_.size());
    for (size_t index = 0; index < results_.size(); ++index) {
      for (const Exprs& at : elements_of(index, whole.place)) {
        values[index].push_back(in_registers(results_[index](at)));
      }
    }
    return values;
  }

  Tensor add_output(size_t index, const Exprs& values, Recurrence& whole) const {
    const bool is_state = index < iteration_.initial.size();
    const Tensor& like = is_state ? iteration_.initial[index] : results_[index];
    Canvas canvas(like.element, is_state ? like.shape : like.shape.inserting(0, iteration_.steps),
                  is_state ? "last" : "history");
    if (is_state) {
      canvas.fill(like);  // There may be no step.
      whole.next = whole.next + values;
    }
    const std::vector<Exprs> elements = elements_of(index, whole.place);
    for (int element = 0; element < values.rank(); ++element) {
      const Exprs& at = elements[element];
      whole.stores.push_back({&canvas.buffer(), is_state ? at : at.inserting(0, whole.step), values[element],
                              !is_state || whole.step == iteration_.steps - 1});
    }
    return canvas.tensor();
  }

  const Iteration& iteration_;
  Tensors results_;
  int rank_ = 0;  ///< Of a thread's place
};

}  // namespace

std::optional<Tensors> repeat_in_registers(const Iteration& iteration) { return Fusion(iteration).fuse(); }

}  // namespace plugsmith::compiler
