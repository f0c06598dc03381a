// A region as stages that read and write buffers. Extents are expressions, and ranks are fixed.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/walk.h"

namespace plugsmith::compiler {

struct Buffer {
  enum class Kind { kInput, kOutput, kScratch, kTable };

  Kind kind;
  std::string name;
  Element element;
  Exprs shape;
  int position = 0;         ///< Among the plugin's inputs or outputs
  bool is_kept = false;     ///< It is never computed again where it is read.
  model::Array table = {};  ///< The values of a table

  /// For a routine's own scratch: the sdk's function that gives its bytes. `shape` then holds the arguments.
  std::string formula = {};
};

/// One index is an offset already, whatever the buffer's rank.
inline Expr offset_in(const Buffer& buffer, const Exprs& indices) {
  return indices.size() == 1 ? indices[0] : flatten(indices, buffer.shape);
}

struct Store {
  Buffer* buffer;
  Exprs indices;
  Expr value;
  Expr guard = true;
  std::optional<Op> combine = {};  ///< With what is there, atomically
};

/// A routine's operand, as a function of the routine's own coordinates.
struct Source {
  std::string name;
  Exprs variables;
  Exprs values;
};

/// Each is a skeleton in the sdk's kernels/, which says what its sources, buffers and arguments are.
enum class Routine {
  kMap,  ///< Makes its stores for every value of its variables.
  kProduct,
  kScan,
  kSort,
  kDistinct,
  kFourier,
  kEliminate,
  kDraw,
  kLoop,  ///< Repeats the stages up to its kEndLoop. Its arguments are the step, a symbol, and how many there are.
  kEndLoop,
};

struct Stage {
  Routine routine = Routine::kMap;
  std::string name = {};
  Exprs variables = {};  ///< One for each axis. For a product or a scan, these and the stores are its sink.
  std::vector<Store> stores = {};
  Expr result = {};  ///< The placeholder for the value that a sink takes
  std::vector<Source> sources = {};
  std::vector<Buffer*> buffers = {};  ///< Those that the routine writes by itself
  Exprs arguments = {};
  std::vector<int64_t> options = {};  ///< The routine's template arguments, as numbers

  Expr condition = true;  ///< If not constant, the stage is skipped as a whole unless it holds, which is rare.

  /// Every expression that the device evaluates.
  Exprs expressions() const;
  Exprs loads() const { return collect(expressions(), Op::kLoad); }
  void transform(Transform transform);
  bool writes(const Buffer* buffer) const;
  Exprs shape() const;

  /// Whether a store gives each element of its buffer the value for the stage's own variables.
  bool defines(const Store& store) const;
};

struct Output {
  Element element;  ///< In the model. The buffer's is the one that crosses the boundary.
  Buffer* buffer;
  Exprs shape;
  int counted_axis = -1;  ///< Its extent is a bound, and this output has the real one:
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
  std::vector<std::vector<Buffer*>> slots;  ///< Scratch buffers that share memory, once it is planned

  /// How many stages write to the buffer.
  int64_t count_writers(const Buffer* buffer) const;
};

}  // namespace plugsmith::compiler
