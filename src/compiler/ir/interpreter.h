// Runs a program directly, by the plainest method for each routine. It folds constant nodes, and it tells a fault of a
// lowering, which it shares, from a fault of a schedule or a skeleton, which it does not.
#pragma once

#include <unordered_map>

#include "compiler/ir/evaluator.h"

namespace plugsmith::compiler {

class Interpreter : public Evaluator {
 public:
  Interpreter(const Program& program, const std::vector<model::Array>& inputs);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  virtual ~Interpreter() = default;

  /// The program's first requirement that the inputs do not meet, as its text.
  const std::optional<std::string>& unmet_requirement() const { return unmet_; }

  /// Runs the program. An unmet requirement, an access that is outside its buffer or misaligned, or a buffer of more
  /// than `most_elements` is an Error.
  std::vector<model::Array> outputs(int64_t most_elements);

 protected:
  /// An element of a product's left (0) or right (1) operand, by its batch, its row or column, and its depth.
  using ReadOperand = std::function<Number(size_t side, model::Extents at)>;

  /// Runs a stage that is no loop.
  virtual void launch(const Stage& stage);

  /// Computes the stores for every value of `variables`, and then writes them. A vector store needs its `lane`.
  void store_all(const Stage& stage, const Exprs& variables = {}, Expr lane = {});

  Number read(const Source& source, const model::Extents& at, int part = 0);
  void multiply(const Stage& stage, const ReadOperand& operand);

 private:
  model::Array& memory(const Buffer* buffer);
  model::Array& holder_of(const Buffer* buffer, int64_t offset);
  void run_stages(const std::vector<Stage>& stages);
  std::pair<model::Extents, model::Extents> ranked(const Source& source, int64_t line, int64_t length, int64_t columns,
                                                   bool descending);
  void scan(const Stage& stage, int64_t line);
  void recur(const Stage& stage, int64_t item);
  void sort(const Stage& stage, int64_t line);
  void distinct(const Stage& stage);
  void fourier(const Stage& stage, int64_t line);
  void filter(const Stage& stage, int64_t plane);
  void eliminate(const Stage& stage, int64_t matrix);

  const Program& program_;
  std::unordered_map<const Buffer*, model::Array> memory_;
  std::optional<std::string> unmet_;
};

/// The value of an expression that reads no memory.
Number evaluate(Expr e, const ExprMap<Number>& values);

}  // namespace plugsmith::compiler
