#include "compiler/ir/interpreter.h"

#include <algorithm>
#include <complex>
#include <numbers>
#include <numeric>

#include "base/text.h"

namespace plugsmith::compiler {

Interpreter::Interpreter(const Program& program, const std::vector<model::Array>& inputs)
    : Evaluator(
          [this](const Buffer* buffer, int64_t offset) { return read_number(holder_of(buffer, offset), offset); }),
      program_(program) {
  for (size_t input = 0; input < inputs.size(); ++input) {
    memory_[program.inputs[input]] = inputs[input];
  }
  unmet_ = start(program, inputs);
}

std::vector<model::Array> Interpreter::outputs(int64_t most_elements) {
  if (unmet_) {
    throw Error("{}", *unmet_);
  }
  for (const Buffer& buffer : program_.buffers) {
    if (buffer.formula.empty() && index(buffer.shape.product()) > most_elements) {
      throw Error("{} is too large to interpret", quote(buffer.name));
    }
  }
  run_stages(program_.stages);
  std::vector<model::Array> arrays;
  for (const Output& output : program_.outputs) {
    model::Array& array = arrays.emplace_back(memory(output.buffer));
    array.extents = extents(output.shape);
    if (output.counted_axis >= 0) {
      array.extents[output.counted_axis] = memory(program_.outputs[output.count].buffer).integer(0);
      array.bytes.resize(array.size() * model::size_of(array.element));
    }
  }
  return arrays;
}

model::Array& Interpreter::memory(const Buffer* buffer) {
  if (const auto found = memory_.find(buffer); found != memory_.end()) {
    return found->second;
  }
  return memory_[buffer] = buffer->kind == Buffer::Kind::kTable
                               ? buffer->table
                               : model::Array::zeros(buffer->element, extents(buffer->shape));
}

/// The buffer's memory, which must have that element.
model::Array& Interpreter::holder_of(const Buffer* buffer, int64_t offset) {
  model::Array& array = memory(buffer);
  if (offset < 0 || offset >= array.size()) {
    throw Error("element {} of {} was used, but that is {}", offset, quote(buffer->name), array.describe());
  }
  return array;
}

Number Interpreter::read(const Source& source, const model::Extents& at, int part) {
  place(source.variables, at);
  return value(source.values[part]);
}

void Interpreter::run_stages(const std::vector<Stage>& stages) {
  for (const Stage& stage : stages) {
    forget();
    if (const auto* loop = std::get_if<routine::Loop>(&stage.routine)) {
      for (int64_t step = 0; step < index(loop->steps); ++step) {
        bind_symbol(loop->step, {step});
        run_stages(loop->body);
      }
    } else if (index(stage.condition) != 0) {
      launch(stage);
    }
  }
}

void Interpreter::launch(const Stage& stage) {
  const auto for_each_line = [&](void (Interpreter::*run)(const Stage&, int64_t)) {
    for (int64_t line = 0, lines = index(stage.sizes()[0]); line < lines; ++line) {
      (this->*run)(stage, line);
    }
  };
  if (stage.is<routine::Map>()) {
    for_each(stage.variables, [&] { store_all(stage); });
  } else if (stage.is<routine::Product>()) {
    multiply(stage, [&](size_t side, const model::Extents& at) { return read(stage.sources[side], at); });
  } else if (stage.is<routine::Scan>()) {
    for_each_line(&Interpreter::scan);
  } else if (stage.is<routine::Sort>()) {
    for_each_line(&Interpreter::sort);
  } else if (stage.is<routine::Distinct>()) {
    distinct(stage);
  } else if (stage.is<routine::Fourier>()) {
    for_each_line(&Interpreter::fourier);
  } else if (stage.is<routine::Filter>()) {
    for_each_line(&Interpreter::filter);
  } else if (stage.is<routine::Recurrence>()) {
    for_each_line(&Interpreter::recur);
  } else if (stage.is<routine::Eliminate>()) {  // A Draw leaves its 0, as in a seeded plugin's first run.
    for_each_line(&Interpreter::eliminate);
  }
}

void Interpreter::store_all(const Stage& stage, const Exprs& variables, Expr lane) {
  std::vector<std::tuple<const Store*, int64_t, Number>> writes;
  for_each(variables, [&] {
    for (const Store& store : stage.stores) {
      if (index(store.guard) == 0) {
        continue;
      }
      int64_t offset = offset_of(store.buffer, store.indices);
      if (store.vector_start.defined()) {
        check_vector(store.buffer, index(store.vector_start), index(extent_of(lane)));
        offset = index(store.vector_start) + index(lane);
      }
      writes.emplace_back(&store, offset, stored_value(store));
    }
  });
  for (auto [store, offset, number] : writes) {
    model::Array& array = holder_of(store->buffer, offset);
    if (store->combine) {
      number = combine_numbers(*store->combine, scalar_of(array.element), read_number(array, offset), number);
    }
    write_number(array, offset, number);
  }
}

void Interpreter::multiply(const Stage& stage, const ReadOperand& operand) {
  const Scalar type = stage.accumulator->type;
  const int64_t depth = index(stage.as<routine::Product>().depth);
  for_each(stage.variables, [&] {
    const model::Extents at = extents(stage.variables);
    Number sum;
    for (int64_t k = 0; k < depth; ++k) {
      const Number left = operand(0, {at[0], at[1], k});
      const Number right = operand(1, {at[0], at[2], k});
      sum = combine_numbers(Op::kAdd, type, sum, combine_numbers(Op::kMultiply, type, left, right));
    }
    bind(stage.accumulator, sum);
    store_all(stage);
  });
}

void Interpreter::scan(const Stage& stage, int64_t line) {
  const auto& own = stage.as<routine::Scan>();
  Number total = identity_of(own.combine, stage.accumulator->type);
  for (int64_t position = 0; position < index(own.length); ++position) {
    total = combine_numbers(own.combine, stage.accumulator->type, total, read(stage.sources[0], {line, position}));
    place(stage.variables, {line, position});
    bind(stage.accumulator, total);
    store_all(stage);
  }
}

void Interpreter::recur(const Stage& stage, int64_t item) {
  const auto& own = stage.as<routine::Recurrence>();
  const auto take_state = [&](const Source& source) {
    std::vector<Number> values;
    std::ranges::transform(source.values, std::back_inserter(values), [&](Expr e) { return value(e); });
    for (int index = 0; index < own.state.rank(); ++index) {
      bind(own.state[index], values[index]);
    }
  };
  place(stage.variables, {item, 0});
  take_state(stage.sources[0]);
  for (int64_t step = 0; step < index(own.steps); ++step) {
    place(stage.variables, {item, step});
    store_all(stage);
    take_state(stage.sources[1]);
  }
}

/// The positions of a line's elements in order, and for each, the first position whose element equals it.
std::pair<model::Extents, model::Extents> Interpreter::ranked(const Source& source, int64_t line, int64_t length,
                                                              int64_t columns, bool descending) {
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

void Interpreter::sort(const Stage& stage, int64_t line) {
  const auto& own = stage.as<routine::Sort>();
  const model::Extents order = ranked(stage.sources[0], line, index(own.length), 1, own.descending).first;
  for (int64_t rank = 0, count = index(own.count); rank < count; ++rank) {
    write_number(memory(stage.buffers[0]), line * count + rank, {order[rank]});
  }
}

void Interpreter::distinct(const Stage& stage) {
  const auto& own = stage.as<routine::Distinct>();
  const auto [order, leaders] = ranked(stage.sources[0], 0, index(own.rows), index(own.columns), false);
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

void Interpreter::fourier(const Stage& stage, int64_t line) {
  const auto& own = stage.as<routine::Fourier>();
  const int64_t length = index(own.length);
  const int64_t bins = index(own.bins);
  const int64_t stride = index(own.stride);
  const int64_t height = own.height.defined() ? index(own.height) : 1;
  const auto angle_of = [](int64_t turn, int64_t turns) {
    return 2 * std::numbers::pi * static_cast<double>(turn % turns) / static_cast<double>(turns);
  };
  std::vector<std::complex<double>> signal(length);
  for (int64_t row = 0; row < height; ++row) {  // The line's own bin of each column's transform
    for (int64_t position = 0; position < length; ++position) {
      const model::Extents at = {line - line % height + row, position};
      const std::complex<double> value(read(stage.sources[0], at).real, read(stage.sources[0], at, 1).real);
      signal[position] += row == 0 ? value : value * std::polar(1.0, -angle_of(row * (line % height), height));
    }
  }
  for (int64_t bin = 0; bin < bins && length > 0; ++bin) {
    std::complex<double> sum;
    for (int64_t position = 0; position < length; ++position) {
      const double angle = angle_of(position * bin, length);
      sum += signal[position] *
             (own.inverse ? std::polar(1.0 / static_cast<double>(length), angle) : std::polar(1.0, -angle));
    }
    for (int64_t part = 0; part < own.parts; ++part) {
      const double result = part == 0 ? sum.real() : sum.imag();
      if (stage.stores.empty()) {
        memory(stage.buffers[0])
            .set(((line / stride * bins + bin) * stride + line % stride) * own.parts + part, result);
      } else {
        place(stage.variables, {line, bin, part});
        bind(stage.accumulator, {0, static_cast<float>(result)});
        store_all(stage);
      }
    }
  }
}

void Interpreter::filter(const Stage& stage, int64_t plane) {
  const auto& own = stage.as<routine::Filter>();
  const auto sum_window = [&](size_t source, int64_t place, Expr taps, Expr inputs, const auto& input) {
    const int64_t first = read(stage.sources[source], {place}).integer;
    double sum = 0;
    for (int64_t tap = 0; tap < index(taps); ++tap) {
      const double weight = read(stage.sources[source + 1], {tap, place}).real;
      sum += weight == 0 ? 0 : weight * input(std::clamp<int64_t>(first + tap, 0, index(inputs) - 1));
    }
    return sum;
  };
  for (int64_t row = 0; row < index(own.rows) && index(own.columns) > 0; ++row) {
    std::vector<double> line(index(own.width));
    for (int64_t x = 0; x < std::ssize(line); ++x) {
      line[x] = sum_window(1, row, own.line_taps, own.height, [&](int64_t y) {
        return read(stage.sources[0], {plane, y, x}).real;
      });
    }
    for (int64_t column = 0; column < index(own.columns); ++column) {
      const double sum = sum_window(3, column, own.column_taps, own.width, [&](int64_t x) { return line[x]; });
      place(stage.variables, {plane, row, column});
      bind(stage.accumulator, {0, static_cast<float>(sum)});
      store_all(stage);
    }
  }
}

void Interpreter::eliminate(const Stage& stage, int64_t matrix) {
  model::Array& cells = memory(stage.buffers[0]);
  const int64_t size = index(stage.as<routine::Eliminate>().size);
  const int64_t width = index(stage.as<routine::Eliminate>().width);
  std::vector<std::vector<double>> rows(size);
  for (int64_t cell = 0; cell < size * width; ++cell) {
    rows[cell / width].push_back(cells.get(matrix * size * width + cell));
  }
  double determinant = 1;
  for (int64_t step = 0; step < size; ++step) {
    const auto found = std::max_element(rows.begin() + step, rows.end(), [&](const auto& a, const auto& b) {
      return std::abs(a[step]) < std::abs(b[step]);
    });
    const double pivot = (*found)[step];
    determinant = determinant == 0 ? 0 : determinant * (found == rows.begin() + step ? pivot : -pivot);
    std::iter_swap(found, rows.begin() + step);
    for (double& cell : rows[step]) {
      cell /= pivot;
    }
    for (int64_t row = 0; row < size; ++row) {
      const double factor = row == step ? 0 : rows[row][step];
      std::ranges::transform(rows[row], rows[step], rows[row].begin(),
                             [&](double a, double b) { return a - factor * b; });
    }
  }
  for (int64_t cell = 0; cell < size * width; ++cell) {
    cells.set(matrix * size * width + cell, rows[cell / width][cell % width]);
  }
  memory(stage.buffers[1]).set(matrix, determinant);
}

Number evaluate(Expr e, const ExprMap<Number>& values) {
  Evaluator evaluator(nullptr);
  for (const auto& [name, value] : values) {
    evaluator.bind_symbol(name, value);
  }
  return evaluator.value(e);
}

}  // namespace plugsmith::compiler
