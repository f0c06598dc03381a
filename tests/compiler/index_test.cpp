// The index simplifier, against plain integer arithmetic on seeded random expressions.
#include "compiler/ir/index.h"

#include <gtest/gtest.h>

#include <random>

#include "compiler/ir/interpreter.h"

namespace plugsmith::compiler {
namespace {

/// An expression as it was simplified, and the value that it should have.
struct Pair {
  Expr e;
  int64_t value;
};

int64_t floor_divide(int64_t a, int64_t b) { return (a - (a % b + b) % b) / b; }

class Generator {
 public:
  explicit Generator(int seed) : random_(seed) {
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t length = between(1, 6);
      extents_.push_back({between(0, 2) == 0 ? Expr(length) : symbol("n"), length});
      bind(extents_.back());
    }
    extents_.push_back({extents_[0].e * extents_[1].e, extents_[0].value * extents_[1].value});
    extents_.push_back({extent(extents_[2].e / 2 + 1), extents_[2].value / 2 + 1});
    for (const Pair& length : extents_) {
      variables_.push_back({variable("i", length.e), between(0, length.value - 1)});
      bind(variables_.back());
    }
  }

  Pair any(int depth) {
    if (depth == 0) {
      return between(0, 2) == 0 ? constant(between(-5, 8)) : one_of(between(0, 2) == 0 ? extents_ : variables_);
    }
    const Pair a = any(depth - 1);
    const Pair b = any(static_cast<int>(between(0, depth - 1)));
    const Pair d = between(0, 1) == 0 ? constant(between(1, 8)) : one_of(extents_);
    const int64_t axis = between(0, 4);
    switch (between(0, 10)) {
      case 0: return {a.e + b.e, a.value + b.value};
      case 1: return {a.e - b.e, a.value - b.value};
      case 2: return {a.e * d.e, a.value * d.value};
      case 3:
        return {a.e * extents_[axis].e + variables_[axis].e, a.value * extents_[axis].value + variables_[axis].value};
      case 4:
      case 5: return {a.e / d.e, floor_divide(a.value, d.value)};
      case 6: return {a.e % d.e, a.value - floor_divide(a.value, d.value) * d.value};
      case 7: return {min(a.e, b.e), std::min(a.value, b.value)};
      case 8: return {max(a.e, b.e), std::max(a.value, b.value)};
      case 9: return {select(a.e < b.e, a.e, d.e), a.value < b.value ? a.value : d.value};
      default:
        return {as_index(a.e == b.e) + as_index(a.e >= d.e),
                (a.value == b.value ? 1 : 0) + (a.value >= d.value ? 1 : 0)};
    }
  }

  ExprMap<Number> values;

 private:
  static Pair constant(int64_t value) { return {value, value}; }
  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(random_() % (most - least + 1)); }
  Pair one_of(const std::vector<Pair>& all) { return all[random_() % all.size()]; }
  void bind(const Pair& pair) { values[pair.e] = {pair.value}; }

  std::mt19937 random_;
  std::vector<Pair> extents_;
  std::vector<Pair> variables_;
};

TEST(Index, SimplifyingKeepsTheValueWithinItsRange) {
  for (int seed = 0; seed < 20000; ++seed) {
    const Arena arena;
    Generator generator(seed);
    const Pair pair = generator.any(4);
    ASSERT_EQ(evaluate(pair.e, generator.values).integer, pair.value) << "seed " << seed;
    ASSERT_TRUE(pair.e->least <= pair.value && pair.value <= pair.e->most) << "seed " << seed;
    ASSERT_TRUE(pair.value >= 0 || !is_non_negative(pair.e)) << "seed " << seed;
  }
}

TEST(Index, ReshapingAndBackIsNothing) {
  const Arena arena;
  const Exprs shape = {symbol("n"), 3, symbol("h"), extent(symbol("w") / 2 + 1)};
  const Exprs indices = {variable("a", shape[0]), variable("b", shape[1]), variable("c", shape[2]),
                         variable("d", shape[3])};
  const Expr offset = variable("offset", shape.product());
  EXPECT_TRUE(same(unflatten(flatten(indices, shape), shape), indices));
  EXPECT_TRUE(same(flatten(unflatten(offset, shape), shape), offset));
}

TEST(Index, WindowsThatFitNeedNoGuard) {
  const Arena arena;
  const Expr width = symbol("width");
  const Expr at = variable("at", extent((width - 3) / 2 + 1));
  EXPECT_TRUE((2 * at + 2 < width).is(1));
  EXPECT_FALSE((2 * at + 3 < width).integer());
}

}  // namespace
}  // namespace plugsmith::compiler
