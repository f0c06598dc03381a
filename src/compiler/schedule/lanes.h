// What one thread of a kernel does: which neighbouring elements it takes, and which of their accesses are vectors.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// Joins neighbouring axes, from `first` up to `last`, that the stage only ever uses as one. It drops those of
/// extent 1.
void collapse_axes(Stage& stage, int first, int last);

/// The `period * width` elements of an axis that one thread takes together, as the lanes of a vector. The width is a
/// template parameter: `vector_width` where `conditions` hold, and else 1.
class Lanes {
 public:
  /// For `vectorize`: the vector width is 8 however many bytes that is.
  static constexpr int kExactly8 = 0;

  /// Divides an axis of `length` into items.
  Lanes(Expr length, int period, Expr width);

  Expr position() const { return item * count + lane; }

  /// Turns the loads whose lanes are neighbours in memory into vector loads, and chooses a vector width that gives at
  /// most `most` lanes. It also finds the stores that can be vector stores.
  Exprs vectorize(const Exprs& values, const std::vector<Store>& stores = {}, int most = 8);

  /// Gives those stores their `vector_start`.
  void mark_vector_stores(std::vector<Store>& stores) const;

  void require_first(Expr condition) { conditions.insert(conditions.begin(), condition); }

  int period;
  Expr width;
  Expr count;
  Expr items;
  Expr item;
  Expr lane;
  int vector_width = 1;
  int gathers = 0;  ///< How many loads remain scalar, one for each lane
  Exprs conditions;
  std::vector<const Buffer*> aligned;

 private:
  /// Elements of a buffer that lie side by side, and that the lanes cover without a gap.
  struct Run {
    Buffer* buffer;
    Expr start;
    int64_t length;  ///< Its length at a width of 1
  };

  std::optional<Run> run_of(Buffer* buffer, const Exprs& offsets, Expr guard) const;
  bool align(const Run& run);
  std::optional<Expr> read_around_vector(Expr e);
  Exprs with_vector_loads(const Exprs& values, const ExprMap<Run>& loads);

  ExprMap<Expr> store_starts_;
};

/// Makes streaming loads of those that run once through an input, so that they do not push the stage's writes out of
/// L2.
void stream_inputs(Stage& stage);

/// After how many steps of the variable the stage's constant divisions of it repeat their pattern; 1 if that is long.
int period_of(const Stage& stage, Expr variable);

/// The outer axis across which most of the work on the innermost one stays the same, if that is much.
std::optional<int> sharing_axis(const Stage& stage);

}  // namespace plugsmith::compiler
