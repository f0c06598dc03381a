// What one thread of a kernel does: which neighbouring elements it takes, and which of their accesses are wide.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// Joins neighbouring axes, from `first` up to `last`, that the stage only ever uses as one. It drops those of
/// extent 1.
void collapse_axes(Stage& stage, int first, int last);

/// A thread has `period * width` lanes. The width is a template parameter, which is 1 where `conditions` fail.
class Lanes {
 public:
  /// For `widen`: the width is 8 however many bytes that is.
  static constexpr int kExactly8 = 0;

  /// They divide an axis of `length` into items.
  Lanes(Expr length, int period, Expr width);

  Expr position() const { return item * count + lane; }

  /// Turns the loads whose lanes are neighbours in memory into runs, and sets `widest`. It also finds which stores are.
  /// There will be `most` lanes at most. The results must not be simplified again.
  Exprs widen(const Exprs& values, const std::vector<Store>& stores = {}, int most = 8);

  /// Where the store's lanes start, if they are neighbours and `widen` has seen it.
  std::optional<Expr> start_of(const Store& store) const;

  Expr width;
  Expr count;
  Expr items;
  Expr item;
  Expr lane;
  int widest = 1;
  int gathers = 0;  ///< How many loads remain single, one for each lane
  Exprs conditions;
  std::vector<const Buffer*> aligned;

 private:
  struct Run {
    Buffer* buffer;
    Expr start;
    int64_t length;  ///< At a width of 1
  };

  std::optional<Run> run_of(Buffer* buffer, const Exprs& offsets, Expr guard) const;
  bool align(const Run& run);

  int period_;
  ExprMap<Expr> store_starts_;
};

/// A run is a kLoad whose value is its length at a width of 1.
inline bool is_run(Expr e) { return e->op == Op::kLoad && e->value.integer > 0; }

/// Marks the loads that run once through an input, so that they do not push out of L2 what the stage is writing. The
/// stage must not be simplified again.
void stream_inputs(Stage& stage);
inline bool is_streamed(Expr e) { return e->op == Op::kLoad && e->value.integer < 0; }

/// One of the lanes of a run, or of another array.
Expr lane_of(Expr array, Expr lane);

/// After how many steps of the variable the stage's constant divisions of it repeat their pattern; 1 if that is long.
int period_of(const Stage& stage, Expr variable);

/// The outer axis across which most of the work on the innermost one stays the same, if that is much.
std::optional<int> sharing_axis(const Stage& stage);

}  // namespace plugsmith::compiler
