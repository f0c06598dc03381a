// The program that lowerings add to, and what they learn about the inputs' extents on the way.
//
// A graph is lowered again until nothing new is learnt, each time with the inputs' symbols replaced by what they were
// found to equal. So a lowering may simply state a fact, and go on as if the expressions said it already.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

struct Equation {
  Expr symbol;
  Expr value;
  std::string text;  ///< The message, should it not hold
};

class Builder {
 public:
  /// `symbols` has the inputs' extents, each with the value that the model declares, or -1.
  Builder(Program& program, const ExprMap<int64_t>& symbols);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  static Builder& current();

  Buffer& add_buffer(const std::string& name, Element element, Exprs shape);
  bool is_input_extent(Expr e) const { return symbols_.contains(e); }

  /// `e`, with the declared value for each input extent in it, if that makes it a constant. Those are then fixed.
  Expr fixed(Expr e);

  Program& program;
  std::vector<Equation> certain;
  std::vector<Equation> likely;
  bool is_speculating = false;     ///< The program is only for shapes where the likely equations hold.
  bool has_channels_last = false;  ///< Some of its ports do, so that scratch memory should too.
  std::map<bool, Buffer*> draws;   ///< What random values follow from, by whether they are seeded
  std::string op_type;             ///< The op_type of the node that is being lowered
  std::string name;                ///< The name of that node's first output

 private:
  const ExprMap<int64_t>& symbols_;
  Builder* outer_;
};

/// The plugin fails with `text` on shapes for which `condition` does not hold.
void require(Expr condition, const std::string& text);
void require_equal(const Exprs& a, const Exprs& b, const std::string& text);

/// The plugin gets a version for shapes where the two are equal, beside the general one.
void expect_equal(Expr a, Expr b);

/// The same for a condition on extents. Gives it back, or true in that version.
Expr expect(Expr condition);

inline Expr prefer_constant(Expr e) { return Builder::current().fixed(e); }
Exprs prefer_constant(Exprs all);

/// A Refusal that names `what`, unless `e` is a constant or the model's declared shapes make it one.
int64_t constant(Expr e, std::string_view what);

}  // namespace plugsmith::compiler
