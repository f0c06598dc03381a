#include "compiler/ir/interpreter.h"

#include <algorithm>
#include <complex>
#include <numbers>
#include <numeric>
#include <random>
#include <unordered_map>

#include "base/text.h"

namespace plugsmith::compiler {
namespace {

class Interpreter {
 public:
  void bind(Expr e, Number value) { slot(e) = {value, ++clock_}; }

  void bind_symbol(Expr e, Number value) {
    bind(e, value);
    symbols_changed_ = clock_;
  }

  void provide(const Buffer* buffer, const model::Array& values) { memory_[buffer] = values; }

  /// If set, it stands in for memory.
  std::function<Number(const Buffer*, int64_t offset)> fetch;

  /// The value that a stage which defines a buffer gives to one element.
  Number element(const Stage& stage, const Store& store, int64_t offset) {
    model::Extents at = extents(store.buffer->shape);
    std::for_each(at.rbegin(), at.rend(),
                  [&](int64_t& place) { place = std::exchange(offset, offset / place) % place; });
    place(stage.variables, at);
    return stored_value(store);
  }

  Number value(Expr e) {
    if (e->op == Op::kConstant) {
      return e->value;
    }
    if (e->op == Op::kVariable || e->op == Op::kSymbol) {
      return slot(e).value;
    }
    int64_t changed = symbols_changed_;
    for (const Expr& free : e->free) {
      changed = std::max(changed, slot(free).time);
    }
    if (slot(e).time <= changed) {
      const Number computed = compute(e);
      slot(e) = {computed, ++clock_};
    }
    return slot(e).value;
  }

  int64_t index(Expr e) { return value(e).integer; }

  model::Extents extents(const Exprs& shape) {
    model::Extents all;
    std::transform(shape.begin(), shape.end(), std::back_inserter(all), [&](Expr e) { return index(e); });
    return all;
  }

  model::Array& memory(const Buffer* buffer) {
    if (!memory_.contains(buffer)) {
      model::Extents shape = extents(buffer->shape);
      memory_[buffer] =
          buffer->kind == Buffer::Kind::kTable ? buffer->table : model::Array::zeros(buffer->element, std::move(shape));
    }
    return memory_[buffer];
  }

  /// Runs stages from `first` to the end of their loop, and gives that end.
  size_t run(const std::vector<Stage>& stages, size_t first, bool skip = false) {
    for (; first < stages.size() && stages[first].routine != Routine::kEndLoop; ++first) {
      symbols_changed_ = ++clock_;  // Memory has changed.
      const Stage& stage = stages[first];
      if (stage.routine == Routine::kLoop) {
        for (int64_t step = 0; !skip && step < index(stage.arguments[1]); ++step) {
          bind_symbol(stage.arguments[0], {step});
          run(stages, first + 1);
        }
        first = run(stages, first + 1, true);
      } else if (!skip && index(stage.condition) != 0) {
        run(stage);
      }
    }
    return first;
  }

 private:
  struct Slot {
    Number value;
    int64_t time = 0;
  };

  Slot& slot(Expr e) {
    slots_.resize(std::max<size_t>(slots_.size(), e->id + 1));
    return slots_[e->id];
  }

  int64_t offset_of(const Buffer* buffer, const Exprs& indices) {
    int64_t offset = 0;
    for (int axis = 0; axis < indices.rank(); ++axis) {
      offset = offset * (axis > 0 ? index(buffer->shape[axis]) : 0) + index(indices[axis]);
    }
    return offset;
  }

  int64_t locate(const Buffer* buffer, const Exprs& indices) {
    const model::Array& array = memory(buffer);
    const int64_t offset = offset_of(buffer, indices);
    if (offset < 0 || offset >= array.size()) {
      throw Error("element {} of {} was used, but that is {}", offset, quote(buffer->name), array.describe());
    }
    return offset;
  }

  static Number combine(Op op, Scalar type, Number a, Number b) {
    return compiler::evaluate(op, type, type, std::array{a, b});
  }

  Number compute(Expr e) {
    if (e->op == Op::kExtent) {
      return {std::max<int64_t>(index(e->args[0]), 0)};
    }
    if (e->op == Op::kLoad) {
      return index(e->args[0]) == 0 ? Number()
             : fetch                ? fetch(e->buffer, offset_of(e->buffer, e->args.slice(1)))
                                    : read_number(memory(e->buffer), locate(e->buffer, e->args.slice(1)));
    }
    if (e->op == Op::kReduce) {
      Number total = identity_of(e->combine, e->type);
      for_each({e->args[0]}, [&] { total = combine(e->combine, e->type, total, value(e->args[1])); });
      return total;
    }
    std::vector<Number> arguments;
    std::transform(e->args.begin(), e->args.end(), std::back_inserter(arguments), [&](Expr arg) { return value(arg); });
    if (e->op == Op::kAdd || e->op == Op::kMultiply) {
      return std::accumulate(arguments.begin() + 1, arguments.end(), arguments[0],
                             [&](Number a, Number b) { return combine(e->op, e->type, a, b); });
    }
    return e->op == Op::kCall ? fit(e->function->evaluate(e->args[0]->type, arguments), e->type)
                              : compiler::evaluate(e->op, e->type, e->args[-1]->type, arguments);
  }

  void for_each(const Exprs& variables, const std::function<void()>& body, int axis = 0) {
    if (axis == variables.rank()) {
      return body();
    }
    for (int64_t at = 0, end = index(extent_of(variables[axis])); at < end; ++at) {
      place({variables[axis]}, {at});
      for_each(variables, body, axis + 1);
    }
  }

  void place(const Exprs& variables, const std::vector<int64_t>& at) {
    for (int axis = 0; axis < variables.rank(); ++axis) {
      if (variables[axis]->op == Op::kVariable) {
        bind(variables[axis], {at[axis]});
      }
    }
  }

  Number read(const Source& source, const std::vector<int64_t>& at, int part = 0) {
    place(source.variables, at);
    return value(source.values[part]);
  }

  Number stored_value(const Store& store) {
    return compiler::evaluate(Op::kCast, scalar_of(store.buffer->element), store.value->type,
                              std::array{value(store.value)});
  }

  void store_all(const Stage& stage) {
    for (const Store& store : stage.stores) {
      if (index(store.guard) != 0) {
        const Scalar type = scalar_of(store.buffer->element);
        const Number given = stored_value(store);
        const int64_t offset = locate(store.buffer, store.indices);
        model::Array& array = memory(store.buffer);
        write_number(array, offset,
                     store.combine ? combine(*store.combine, type, read_number(array, offset), given) : given);
      }
    }
  }

  void run(const Stage& stage) {
    const model::Extents sizes = extents(stage.arguments);
    switch (stage.routine) {
      case Routine::kProduct:
        return for_each(stage.variables, [&] { multiply(stage, extents(stage.variables), sizes[3]); });
      case Routine::kScan:
        return for_each(stage.variables.slice(0, 1), [&] { scan(stage, index(stage.variables[0]), sizes[1]); });
      case Routine::kSort: return each_line(stage, sizes, &Interpreter::sort);
      case Routine::kDistinct: return distinct(stage, sizes);
      case Routine::kFourier: return each_line(stage, sizes, &Interpreter::fourier);
      case Routine::kEliminate: return each_line(stage, sizes, &Interpreter::eliminate);
      default: return for_each(stage.variables, [&] { store_all(stage); });
    }
  }

  void each_line(const Stage& stage, const model::Extents& sizes,
                 void (Interpreter::*routine)(const Stage&, int64_t, const model::Extents&)) {
    for (int64_t line = 0; line < sizes[0]; ++line) {
      (this->*routine)(stage, line, sizes);
    }
  }

  void multiply(const Stage& stage, const model::Extents& at, int64_t depth) {
    const Scalar type = stage.result->type;
    Number sum;
    for (int64_t k = 0; k < depth; ++k) {
      const Number left = read(stage.sources[0], {at[0], at[1], k});
      sum = combine(Op::kAdd, type, sum, combine(Op::kMultiply, type, left, read(stage.sources[1], {at[0], at[2], k})));
    }
    bind(stage.result, sum);
    store_all(stage);
  }

  void scan(const Stage& stage, int64_t line, int64_t length) {
    const auto op = static_cast<Op>(stage.options[0]);
    Number total = identity_of(op, stage.result->type);
    for (int64_t position = 0; position < length; ++position) {
      total = combine(op, stage.result->type, total, read(stage.sources[0], {line, position}));
      place(stage.variables, {line, position});
      bind(stage.result, total);
      store_all(stage);
    }
  }

  /// The positions of a line's elements in order, and for each, the first position whose element equals it.
  std::pair<model::Extents, model::Extents> ranked(const Source& source, int64_t line, int64_t length, int64_t columns,
                                                   bool descending) {
    std::vector<std::vector<Number>> keys(length);
    for (int64_t cell = 0; cell < length * columns; ++cell) {
      keys[cell / columns].push_back(read(source, {line, cell / columns, cell % columns}));
    }
    const auto is_less = [&](Number a, Number b) {
      return std::isnan(b.real)
                 ? !std::isnan(a.real)
                 : compiler::evaluate(Op::kLess, Scalar::kBool, source.values[0]->type, std::array{a, b}).integer != 0;
    };
    const auto before = [&](int64_t a, int64_t b) {
      return std::ranges::lexicographical_compare(keys[descending ? b : a], keys[descending ? a : b], is_less);
    };
    model::Extents order(length);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), before);
    model::Extents leaders(length);
    for (int64_t rank = 0; rank < length; ++rank) {
      leaders[order[rank]] = rank == 0 || before(order[rank - 1], order[rank]) ? order[rank] : leaders[order[rank - 1]];
    }
    return {order, leaders};
  }

  void sort(const Stage& stage, int64_t line, const model::Extents& sizes) {
    const model::Extents order = ranked(stage.sources[0], line, sizes[1], 1, stage.options[0] != 0).first;
    for (int64_t rank = 0; rank < sizes[2]; ++rank) {
      write_number(memory(stage.buffers[0]), line * sizes[2] + rank, {order[rank]});
    }
  }

  void distinct(const Stage& stage, const model::Extents& sizes) {
    const auto [order, leaders] = ranked(stage.sources[0], 0, sizes[0], sizes[1], false);
    int64_t count = 0;
    for (const int64_t position : order) {
      model::Array& members = memory(stage.buffers[2]);
      write_number(members, leaders[position],
                   {leaders[position] == position ? 1 : members.integer(leaders[position]) + 1});
      write_number(memory(stage.buffers[1]), position, {leaders[position]});
      if (leaders[position] == position) {
        write_number(memory(stage.buffers[0]), count++, {position});
      }
    }
    write_number(memory(stage.buffers[3]), 0, {count});
  }

  void fourier(const Stage& stage, int64_t line, const model::Extents& sizes) {
    const int64_t length = sizes[1];
    const bool inverse = stage.options[0] != 0;
    std::vector<std::complex<double>> signal;
    for (int64_t position = 0; position < length; ++position) {
      signal.emplace_back(read(stage.sources[0], {line, position}).real,
                          read(stage.sources[0], {line, position}, 1).real);
    }
    for (int64_t bin = 0; bin < sizes[2] && length > 0; ++bin) {
      std::complex<double> sum;
      for (int64_t position = 0; position < length; ++position) {
        const double angle =
            2 * std::numbers::pi * static_cast<double>(position * bin % length) / static_cast<double>(length);
        sum += signal[position] *
               (inverse ? std::polar(1.0 / static_cast<double>(length), angle) : std::polar(1.0, -angle));
      }
      for (int64_t part = 0, parts = stage.options[2]; part < parts; ++part) {
        memory(stage.buffers[0])
            .set(((line / sizes[3] * sizes[2] + bin) * sizes[3] + line % sizes[3]) * parts + part,
                 part == 0 ? sum.real() : sum.imag());
      }
    }
  }

  void eliminate(const Stage& stage, int64_t matrix, const model::Extents& sizes) {
    model::Array& cells = memory(stage.buffers[0]);
    const int64_t width = sizes[2];
    std::vector<std::vector<double>> rows(sizes[1]);
    for (int64_t cell = 0; cell < sizes[1] * width; ++cell) {
      rows[cell / width].push_back(cells.get(matrix * sizes[1] * width + cell));
    }
    double determinant = 1;
    for (int64_t step = 0; step < sizes[1]; ++step) {
      const auto found = std::max_element(rows.begin() + step, rows.end(), [&](const auto& a, const auto& b) {
        return std::abs(a[step]) < std::abs(b[step]);
      });
      const double pivot = (*found)[step];
      determinant = determinant == 0 ? 0 : determinant * (found == rows.begin() + step ? pivot : -pivot);
      std::iter_swap(found, rows.begin() + step);
      std::ranges::for_each(rows[step], [&](double& cell) { cell /= pivot; });
      for (int64_t row = 0; row < sizes[1]; ++row) {
        const double factor = row == step ? 0 : rows[row][step];
        std::ranges::transform(rows[row], rows[step], rows[row].begin(),
                               [&](double a, double b) { return a - factor * b; });
      }
    }
    for (int64_t cell = 0; cell < sizes[1] * width; ++cell) {
      cells.set(matrix * sizes[1] * width + cell, rows[cell / width][cell % width]);
    }
    memory(stage.buffers[1]).set(matrix, determinant);
  }

  std::vector<Slot> slots_;
  std::unordered_map<const Buffer*, model::Array> memory_;
  int64_t clock_ = 0;
  int64_t symbols_changed_ = 0;
};

std::optional<std::string> start(Interpreter& interpreter, const Program& program,
                                 const std::vector<model::Array>& inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    interpreter.provide(program.inputs[index], inputs[index]);
    for (int axis = 0; axis < program.inputs[index]->shape.rank(); ++axis) {
      if (const Expr length = program.inputs[index]->shape[axis]; length->op == Op::kSymbol) {
        interpreter.bind_symbol(length, {inputs[index].extents.at(axis)});
      }
    }
  }
  const auto unmet = std::ranges::find_if(
      program.requirements, [&](const Requirement& own) { return interpreter.index(own.condition) == 0; });
  return unmet != program.requirements.end() ? std::optional(unmet->text) : std::nullopt;
}

/// Computes an element from only those that it needs.
class Lazy {
 public:
  Lazy(const Program& program, const std::vector<model::Array>& inputs, const InputElement& input_element)
      : program_(program), input_element_(input_element) {
    sizes.fetch = [this](const Buffer* buffer, int64_t offset) { return read(buffer, offset); };
    if (const auto unmet = start(sizes, program, inputs)) {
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
      const auto writes = [&](const Stage& stage) { return stage.writes(buffer); };
      const auto stage = std::ranges::find_if(program_.stages, writes);
      if (std::ranges::count_if(program_.stages, writes) != 1 || stage->stores.size() != 1 ||
          !stage->defines(stage->stores[0])) {
        throw Error("{} can only be computed as a whole", quote(buffer->name));
      }
      entry->second = interpreters_.try_emplace(buffer, sizes).first->second.element(*stage, stage->stores[0], offset);
    }
    return entry->second;
  }

  Interpreter sizes;

 private:
  static constexpr int64_t kMostReads = 1 << 22;

  const Program& program_;
  const InputElement& input_element_;
  std::map<const Buffer*, Interpreter> interpreters_;
  std::map<std::pair<const Buffer*, int64_t>, Number> known_;
  int64_t reads_ = 0;
};

}  // namespace

std::vector<Glimpse> glimpse(const Program& program, const std::vector<model::Array>& inputs,
                             const InputElement& input_element, int64_t count) {
  Lazy lazy(program, inputs, input_element);
  std::vector<Glimpse> glimpses;
  for (const Output& output : program.outputs) {
    Glimpse& own = glimpses.emplace_back(Glimpse{output.element, lazy.sizes.extents(output.shape), {}});
    const int64_t size = model::volume(own.extents);
    std::mt19937_64 random(1);
    for (int64_t index = 0; index < std::min(size, count); ++index) {
      const auto anywhere = static_cast<int64_t>(random() % static_cast<uint64_t>(size));
      const Number value = lazy.read(output.buffer, size <= count || index == 0 ? index
                                                    : index == 1                ? size - 1
                                                                                : anywhere);
      own.values.push_back(model::is_float(output.element) ? value.real : static_cast<double>(value.integer));
    }
  }
  return glimpses;
}

std::optional<std::string> unmet_requirement(const Program& program, const std::vector<model::Array>& inputs) {
  Interpreter interpreter;
  return start(interpreter, program, inputs);
}

std::vector<model::Array> interpret(const Program& program, const std::vector<model::Array>& inputs,
                                    int64_t most_elements) {
  Interpreter interpreter;
  if (const auto unmet = start(interpreter, program, inputs)) {
    throw Error("{}", *unmet);
  }
  for (const Buffer& buffer : program.buffers) {
    if (buffer.formula.empty() && interpreter.index(buffer.shape.product()) > most_elements) {
      throw Error("{} is too large to interpret", quote(buffer.name));
    }
  }
  interpreter.run(program.stages, 0);
  std::vector<model::Array> outputs;
  for (const Output& output : program.outputs) {
    model::Array& array = outputs.emplace_back(interpreter.memory(output.buffer));
    array.extents = interpreter.extents(output.shape);
    if (output.counted_axis >= 0) {
      array.extents[output.counted_axis] = interpreter.memory(program.outputs[output.count].buffer).integer(0);
      array.bytes.resize(array.size() * model::size_of(array.element));
    }
  }
  return outputs;
}

Number evaluate(Expr e, const ExprMap<Number>& values) {
  Interpreter interpreter;
  for (const auto& [name, value] : values) {
    interpreter.bind_symbol(name, value);
  }
  return interpreter.value(e);
}

}  // namespace plugsmith::compiler
