#include "compiler/ir/interpreter.h"

#include <algorithm>
#include <complex>
#include <numbers>
#include <numeric>
#include <unordered_map>

#include "base/text.h"
#include "compiler/ir/evaluator.h"

namespace plugsmith::compiler {
namespace {

class Interpreter : public Evaluator {
 public:
  Interpreter(const Program& program, const std::vector<model::Array>& inputs)
      : Evaluator(
            [this](const Buffer* buffer, int64_t offset) { return read_number(holder_of(buffer, offset), offset); }) {
    for (size_t input = 0; input < inputs.size(); ++input) {
      memory_[program.inputs[input]] = inputs[input];
    }
  }
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  model::Array& memory(const Buffer* buffer) {
    if (const auto found = memory_.find(buffer); found != memory_.end()) {
      return found->second;
    }
    return memory_[buffer] = buffer->kind == Buffer::Kind::kTable
                                 ? buffer->table
                                 : model::Array::zeros(buffer->element, extents(buffer->shape));
  }

  /// Runs stages from `first` to the end of their loop, and gives that end.
  size_t run(const std::vector<Stage>& stages, size_t first, bool skip = false) {
    for (; first < stages.size() && stages[first].routine != Routine::kEndLoop; ++first) {
      forget();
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
  /// The buffer's memory, which must have that element.
  model::Array& holder_of(const Buffer* buffer, int64_t offset) {
    model::Array& array = memory(buffer);
    if (offset < 0 || offset >= array.size()) {
      throw Error("element {} of {} was used, but that is {}", offset, quote(buffer->name), array.describe());
    }
    return array;
  }

  Number read(const Source& source, const std::vector<int64_t>& at, int part = 0) {
    place(source.variables, at);
    return value(source.values[part]);
  }

  void store_all(const Stage& stage) {
    for (const Store& store : stage.stores) {
      if (index(store.guard) != 0) {
        const Scalar type = scalar_of(store.buffer->element);
        const Number given = stored_value(store);
        const int64_t offset = offset_of(store.buffer, store.indices);
        model::Array& array = holder_of(store.buffer, offset);
        write_number(array, offset,
                     store.combine ? combine_numbers(*store.combine, type, read_number(array, offset), given) : given);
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
      case Routine::kDraw: return;  // It stays 0, as in a seeded plugin's first run.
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
      sum = combine_numbers(Op::kAdd, type, sum,
                            combine_numbers(Op::kMultiply, type, left, read(stage.sources[1], {at[0], at[2], k})));
    }
    bind(stage.result, sum);
    store_all(stage);
  }

  void scan(const Stage& stage, int64_t line, int64_t length) {
    const auto op = static_cast<Op>(stage.options[0]);
    Number total = identity_of(op, stage.result->type);
    for (int64_t position = 0; position < length; ++position) {
      total = combine_numbers(op, stage.result->type, total, read(stage.sources[0], {line, position}));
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

  std::unordered_map<const Buffer*, model::Array> memory_;
};

}  // namespace

std::optional<std::string> unmet_requirement(const Program& program, const std::vector<model::Array>& inputs) {
  return Interpreter(program, inputs).start(program, inputs);
}

std::vector<model::Array> interpret(const Program& program, const std::vector<model::Array>& inputs,
                                    int64_t most_elements) {
  Interpreter interpreter(program, inputs);
  if (const auto unmet = interpreter.start(program, inputs)) {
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
  Evaluator evaluator(nullptr);
  for (const auto& [name, value] : values) {
    evaluator.bind_symbol(name, value);
  }
  return evaluator.value(e);
}

}  // namespace plugsmith::compiler
