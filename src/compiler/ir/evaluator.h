// The values of expressions. Each is kept until something that it depends on changes.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

class Evaluator {
 public:
  /// A function that stands for memory. The offset may be outside the buffer.
  using Fetch = std::function<Number(const Buffer*, int64_t offset)>;

  explicit Evaluator(Fetch fetch) : fetch_(std::move(fetch)) {}

  /// Gives the inputs' symbols their extents. The result is the text of the first requirement that they do not meet.
  std::optional<std::string> start(const Program& program, const std::vector<model::Array>& inputs);

  void bind(Expr variable, Number value) { slot(variable) = {value, ++clock_}; }
  void bind_symbol(Expr symbol, Number value);

  /// Binds each that is a variable, and not the 0 of an axis with one element.
  void place(const Exprs& variables, const std::vector<int64_t>& at);

  /// Drops the remembered values, for when memory has changed.
  void forget() { forgotten_ = ++clock_; }

  Number value(Expr e);
  int64_t index(Expr e) { return value(e).integer; }
  bool holds(const Exprs& conditions);
  model::Extents extents(const Exprs& shape);
  int64_t offset_of(const Buffer* buffer, std::span<const Expr> indices);

  /// A store's value, in the type of its buffer.
  Number stored_value(const Store& store);

  /// An Error unless the device could access so many elements from `start` on as vectors of the present width.
  void check_vector(const Buffer* buffer, int64_t start, int64_t count);

  /// Calls `body` for every value of the variables.
  void for_each(std::span<const Expr> variables, const std::function<void()>& body);

 private:
  struct Slot {
    Number value;
    int64_t time = 0;
  };

  Slot& slot(Expr e);
  Number compute(Expr e);
  Number load_lane(Expr vector, int64_t lane);

  Fetch fetch_;
  std::vector<Slot> slots_;
  int64_t clock_ = 0;
  int64_t forgotten_ = 0;
};

inline Number combine_numbers(Op op, Scalar type, Number a, Number b) {
  return evaluate(op, type, type, std::array{a, b});
}

}  // namespace plugsmith::compiler
