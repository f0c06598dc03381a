// A region as stages that read and write buffers. Extents are expressions, and ranks are fixed.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/walk.h"

namespace plugsmith::compiler {

struct Buffer {
  enum class Kind { kInput, kOutput, kScratch, kTable };

  Kind kind;
  std::string name;
  Element element;
  Exprs shape;
  int position = 0;         ///< Its place among the plugin's inputs or outputs
  bool is_kept = false;     ///< Whether it stays in memory, and is never inlined
  Expr channels = {};       ///< Those of a channel-last port. `shape` is then in memory's order, with any padding.
  model::Array table = {};  ///< The values of a table

  /// For a routine's own scratch: the sdk's function that gives its bytes. `shape` then holds the arguments.
  std::string formula = {};
};

/// One index is an offset already, whatever the buffer's rank.
inline Expr offset_in(const Buffer& buffer, const Exprs& indices) {
  return indices.size() == 1 ? indices[0] : flatten(indices, buffer.shape);
}

/// Moves the second of a shape's extents or of some indices to the end, and back.
inline Exprs channels_last(const Exprs& all) { return all.without(1) + Exprs{all[1]}; }
inline Exprs channels_first(const Exprs& all) { return all.without(all.rank() - 1).inserting(1, all[-1]); }

/// The channel that is computed for a place which may lie in the padding.
inline Expr real_channel(Expr place, Expr channels) { return min(place, channels - 1); }

struct Store {
  Buffer* buffer;
  Exprs indices;
  Expr value;
  Expr guard = true;
  std::optional<Op> combine = {};  ///< How the value is combined, atomically, with what is there
  Expr vector_start = {};          ///< If a schedule writes the lanes as one vector, the offset of the first
};

/// A routine's operand, as a function of the routine's own coordinates.
struct Source {
  std::string name;
  Exprs variables;
  Exprs values;
};

struct Stage;

/// What a stage does. All but Loop are skeletons in the sdk's kernels/, which say what their sources and buffers are.
namespace routine {

/// Makes the stores for every value of the variables.
struct Map {};

struct Product {
  Element operands;
  Expr batches, rows, columns, depth;
};

struct Scan {
  Op combine;
  Expr lines, length, stride;
};

struct Sort {
  bool descending;
  Expr lines, length, count;
};

struct Distinct {
  Expr rows, columns;
};

struct Fourier {
  bool inverse;
  bool real_input;
  int parts;  ///< The parts of each result: 1 for the real part alone, or 2
  Expr lines, length, bins, stride;
  bool is_short = false;  ///< Whether a thread takes a line. Only such a transform has an epilogue.
  Expr height = {};       ///< If defined, so many real lines are a plane, whose columns are transformed too.
};

/// Its sources are the pixels, and then the first taps and the weights of each axis.
struct Filter {
  Expr planes, height, width, rows, columns, line_taps, column_taps;
};

struct Eliminate {
  Expr matrices, size, width;
};

/// Writes the number of this run, from which random values are derived.
struct Draw {
  bool is_seeded;
};

/// A loop whose state stays in a thread's registers. The stage's variables are the thread's item and the step, and its
/// stores are made at each step. Its two sources are the first state and the next.
struct Recurrence {
  Expr items, steps;
  Exprs state;  ///< Placeholders for the state before a step
};

/// Launches its stages again and again, from the host.
struct Loop {
  Expr step;  ///< A symbol
  Expr steps;
  std::vector<Stage> body;
};

}  // namespace routine

using Routine =
    std::variant<routine::Map, routine::Product, routine::Scan, routine::Sort, routine::Distinct, routine::Fourier,
                 routine::Filter, routine::Eliminate, routine::Draw, routine::Recurrence, routine::Loop>;

Exprs extents_of(const Exprs& variables);

struct Stage {
  Routine routine = {};
  std::string name = {};
  Exprs variables = {};  ///< One for each axis. For a routine, these and the stores are its epilogue.
  std::vector<Store> stores = {};
  Expr accumulator = {};  ///< The placeholder for the value that an epilogue takes
  std::vector<Source> sources = {};
  std::vector<Buffer*> buffers = {};  ///< The buffers that the routine writes by itself

  Expr condition = true;  ///< The condition under which the stage runs at all. One that is not constant rarely holds.

  template <class Kind>
  bool is() const {
    return std::holds_alternative<Kind>(routine);
  }

  template <class Kind>
  const Kind& as() const {
    return std::get<Kind>(routine);
  }

  /// The routine's extents, in the order in which its skeleton takes them.
  Exprs sizes() const;

  /// The buffers that it writes, and then those that it reads.
  std::vector<Buffer*> accessed() const;

  /// Every expression that the device evaluates.
  Exprs expressions() const;
  Exprs loads() const { return loads_in(expressions()); }
  void transform(Transform transform);
  bool writes(const Buffer* buffer) const;
  Exprs shape() const;

  /// Whether a store gives each element of its buffer the value for the stage's own variables.
  bool defines(const Store& store) const;
};

/// A loop's stages. Null for any other stage.
std::vector<Stage>* body_of(Stage& stage);

/// The stages that are no loops, in order, with those inside loops.
std::vector<Stage*> launches_of(std::vector<Stage>& stages);
std::vector<const Stage*> launches_of(const std::vector<Stage>& stages);

/// The loops, each before those inside it.
std::vector<const routine::Loop*> loops_in(const std::vector<Stage>& stages);

/// The stores' expressions, three for each, and the stores with those replaced. Each store has one index.
Exprs expressions_of(const std::vector<Store>& stores);
std::vector<Store> with_expressions(std::vector<Store> stores, const Exprs& expressions);

struct Output {
  Element element;  ///< Its type in the model. The buffer's is the one that crosses the boundary.
  Buffer* buffer;
  Exprs shape;
  int counted_axis = -1;  ///< An axis whose extent is only a bound. The output below has the real one.
  int count = -1;
};

struct Requirement {
  Expr condition;
  std::string text;
};

struct Program {
  std::deque<Buffer> buffers;
  std::vector<Buffer*> inputs;
  std::vector<Output> outputs;  ///< The region's, then the counts
  std::vector<Stage> stages;
  std::vector<Requirement> requirements;
  ExprMap<int64_t> declared;  ///< Each input extent in the model, or -1. It only guides schedules.

  /// The value of an expression of the inputs' extents, if the model fixes those.
  Expr as_declared(Expr e) const;
  std::optional<int64_t> declared_value(Expr e) const { return as_declared(e).integer(); }
  std::vector<std::vector<Buffer*>> slots;  ///< Scratch buffers that share memory, once it is planned

  /// How many stages write to the buffer.
  int64_t count_writers(const Buffer* buffer) const;
};

}  // namespace plugsmith::compiler
