// Extents that are numbers or symbols, so that one shape rule serves TensorRT's builder and run time alike.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

namespace plugsmith {

constexpr int kMaxRank = 8;

/// The operations on extents, numbered as TensorRT numbers them.
enum class DimOp : int32_t { kSum, kProduct, kMax, kMin, kDifference, kEqual, kLess, kFloorDivide, kCeilDivide };

/// `op` on numbers. Division by zero gives 0.
constexpr int64_t evaluate(DimOp op, int64_t a, int64_t b) {
  switch (op) {
    case DimOp::kSum: return a + b;
    case DimOp::kProduct: return a * b;
    case DimOp::kMax: return std::max(a, b);
    case DimOp::kMin: return std::min(a, b);
    case DimOp::kDifference: return a - b;
    case DimOp::kEqual: return a == b ? 1 : 0;
    case DimOp::kLess: return a < b ? 1 : 0;
    case DimOp::kFloorDivide: return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case DimOp::kCeilDivide: return b == 0 ? 0 : a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0);
  }
  return 0;
}

class Dim;

/// Gives symbols their meaning. Whoever calls a shape rule with symbols provides one.
class DimAlgebra {
 public:
  virtual ~DimAlgebra() = default;
  virtual Dim apply(DimOp op, const Dim& a, const Dim& b) = 0;
};

class Dim {
 public:
  Dim(int64_t value = 0) : value_(value) {}
  Dim(DimAlgebra& algebra, const void* symbol) : algebra_(&algebra), symbol_(symbol) {}

  bool known() const { return algebra_ == nullptr; }
  int64_t value() const { return value_; }
  const void* symbol() const { return symbol_; }

  friend Dim operator+(const Dim& a, const Dim& b) { return apply(DimOp::kSum, a, b); }
  friend Dim operator-(const Dim& a, const Dim& b) { return apply(DimOp::kDifference, a, b); }
  friend Dim operator*(const Dim& a, const Dim& b) { return apply(DimOp::kProduct, a, b); }
  friend Dim floor_div(const Dim& a, const Dim& b) { return apply(DimOp::kFloorDivide, a, b); }
  friend Dim ceil_div(const Dim& a, const Dim& b) { return apply(DimOp::kCeilDivide, a, b); }
  friend Dim min(const Dim& a, const Dim& b) { return apply(DimOp::kMin, a, b); }
  friend Dim max(const Dim& a, const Dim& b) { return apply(DimOp::kMax, a, b); }
  friend Dim floor_mod(const Dim& a, const Dim& b) { return a - floor_div(a, b) * b; }

  // Conditions are 1 or 0.
  friend Dim less(const Dim& a, const Dim& b) { return apply(DimOp::kLess, a, b); }
  friend Dim equal(const Dim& a, const Dim& b) { return apply(DimOp::kEqual, a, b); }
  friend Dim choose(const Dim& condition, const Dim& a, const Dim& b) { return condition * a + (1 - condition) * b; }

  /// Whether the two are certainly unequal. A rule that tests this is run again on the actual shapes.
  friend bool differ(const Dim& a, const Dim& b) { return a.known() && b.known() && a.value_ != b.value_; }

 private:
  [[gnu::noinline]] static Dim apply(DimOp op, const Dim& a, const Dim& b) {
    DimAlgebra* algebra = a.known() ? b.algebra_ : a.algebra_;
    return algebra == nullptr ? Dim(evaluate(op, a.value_, b.value_)) : algebra->apply(op, a, b);
  }

  int64_t value_ = 0;
  DimAlgebra* algebra_ = nullptr;
  const void* symbol_ = nullptr;
};

/// At most kMaxRank extents, outermost first.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Dim> dims) {
    for (const Dim& dim : dims) {
      push_back(dim);
    }
  }

  int rank() const { return rank_; }
  void push_back(const Dim& dim) { dims_.at(rank_++) = dim; }
  const Dim& operator[](int axis) const { return dims_.at(axis); }
  Dim& operator[](int axis) { return dims_.at(axis); }
  const Dim* begin() const { return dims_.data(); }
  const Dim* end() const { return dims_.data() + rank_; }

  /// The product of the extents from `first` on.
  Dim volume(int first = 0) const {
    Dim product = 1;
    for (int axis = first; axis < rank_; ++axis) {
      product = product * dims_[axis];
    }
    return product;
  }

  friend bool differ(const Shape& a, const Shape& b) {
    return !std::equal(a.begin(), a.end(), b.begin(), b.end(),
                       [](const Dim& x, const Dim& y) { return !differ(x, y); });
  }

  /// The shape as text, such as "[2,?,3]".
  std::string text() const {
    std::string text = "[";
    for (const Dim& dim : *this) {
      text += text.size() > 1 ? "," : "";
      text += dim.known() ? std::to_string(dim.value()) : "?";
    }
    return text + "]";
  }

 private:
  int rank_ = 0;
  std::array<Dim, kMaxRank> dims_;
};

}  // namespace plugsmith
