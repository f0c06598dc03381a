// Prints the device code of one struct, and collects the members that it needs.
//
// A value is computed in the outermost block that has its variables. It gets a name if it is used twice, leaves a
// loop, has a name in the model or the lowering, or is long.
#pragma once

#include <deque>

#include "compiler/print/symbols.h"

namespace plugsmith::compiler {

class Body {
 public:
  /// `roots` are all the expressions that will be printed. `lane` may be undefined.
  Body(const Symbols& symbols, const Exprs& roots, Expr lane = {});

  Code& code() { return blocks_.back().code; }
  std::string fresh(std::string_view wish) { return names_.fresh(wish); }

  /// Gives a variable, or any other expression, its text in the current block.
  void bind(Expr e, const std::string& text) { blocks_.back().texts[e] = text; }

  /// Declares variables, the outermost first, from the flat index that runs over them.
  void unflatten(const Exprs& variables, const std::string& index);

  /// Prints `header {`, then what `inside` adds, then `footer`. What is hoisted out of it comes before it.
  void block(const std::string& header, const std::function<void()>& inside, const std::string& footer = "}");
  void for_lanes(const std::function<void()>& inside);

  std::string text(Expr e) { return print(e, blocks_.size() - 1).text; }

  /// Computes `e` now, and gives its name or literal.
  std::string settle(Expr e, std::string_view wish);

  /// Declares an array with the value of each lane, and gives its name.
  std::string gather_lanes(Expr e, std::string_view wish);

  /// Prints `name = name + value`, or the like.
  void accumulate(const std::string& name, Op combine, Expr value);
  void store(const Store& store);
  std::string pointer(const Buffer* buffer, bool writes);

  /// The members and the constructor.
  Code members(const std::string& type) const;

 private:
  struct Block {
    Code code;
    ExprMap<std::string> texts;
    std::vector<std::string> locals;
  };

  struct Member {
    std::string type;
    std::string name;
    std::string value;
  };

  Text print(Expr e, size_t depth);
  Text compose(Expr e, size_t depth);
  Text compose_index(Expr e, size_t depth);
  Text compose_load(Expr e, size_t depth);
  Text compose_cast(Expr e, size_t depth);
  Text compose_call(std::string_view name, Expr e, size_t depth);
  std::string reduction(Expr e, size_t depth);
  std::string declare(Expr e, const std::string& value, std::string_view wish, size_t depth);
  std::string member(Expr e, bool is_radix);
  size_t home_of(const Exprs& variables, size_t depth) const;
  void share_offsets(const Exprs& roots);

  const Symbols& symbols_;
  Names names_;
  Expr lane_;
  std::deque<Block> blocks_;
  ExprMap<int> uses_;
  Exprs shared_sums_;
  std::vector<Member> members_;
  std::map<std::pair<int, bool>, std::string> member_names_;
};

}  // namespace plugsmith::compiler
