// Scalar expressions. Equal ones are one node, and every constructor simplifies, so there is no separate pass for that.
//
// Every expression is total: loads carry their own guard and nothing traps, so a value can be computed anywhere.
#pragma once

#include <concepts>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/ir/scalar.h"

namespace plugsmith::compiler {

struct Node;
struct Buffer;

/// A literal takes the type of the operand beside it. The comparison operators build expressions: see `same`.
class Expr {
 public:
  Expr() = default;
  explicit Expr(const Node* node) : node_(node) {}
  template <std::integral T>
  Expr(T value) : Expr(std::same_as<T, bool> ? Scalar::kBool : Scalar::kIndex, {static_cast<int64_t>(value)}) {}
  Expr(double value) : Expr(Scalar::kFloat64, {0, value}) {}
  Expr(Scalar type, Number value);

  const Node* operator->() const { return node_; }
  const Node* node() const { return node_; }
  bool defined() const { return node_ != nullptr; }

  /// The value of an integer or boolean constant.
  std::optional<int64_t> integer() const;
  bool is(int64_t value) const { return integer() == value; }

 private:
  const Node* node_ = nullptr;
};

inline bool same(Expr a, Expr b) { return a.node() == b.node(); }

/// Orders expressions by age, so that no result depends on an address.
struct Older {
  bool operator()(Expr a, Expr b) const;
};

template <class T>
using ExprMap = std::map<Expr, T, Older>;

/// A shape, or indices into one. Positions are checked, and negative ones count from the end.
class Exprs : public std::vector<Expr> {
 public:
  using vector::vector;

  int rank() const { return static_cast<int>(size()); }
  const Expr& operator[](int64_t position) const { return at(position < 0 ? position + rank() : position); }
  Expr& operator[](int64_t position) { return at(position < 0 ? position + rank() : position); }

  Exprs slice(int64_t first, int64_t last = INT32_MAX) const;
  Exprs with(int64_t position, Expr value) const;
  Exprs without(int64_t position) const;
  Exprs inserting(int64_t position, Expr value) const;
  bool contains(Expr value) const;
  Expr product() const;

  friend Exprs operator+(Exprs a, const Exprs& b);
  friend bool same(const Exprs& a, const Exprs& b);
};

/// The bound that stands for none, as does any beyond it.
constexpr int64_t kUnbounded = int64_t{1} << 62;

struct Node {
  Op op;
  Scalar type;
  Exprs args = {};
  Number value = {};  ///< A constant's value. It also tells variables and symbols apart.
  Op combine = Op::kAdd;
  const Function* function = nullptr;
  Buffer* buffer = nullptr;

  // What follows is derived.
  int id = 0;
  Exprs free = {};     ///< The variables that it depends on, oldest first
  bool reads = false;  ///< Whether it depends on memory
  bool reduces = false;
  bool is_dimension = false;  ///< The sdk's Dim can compute it, and so can TensorRT.
  int64_t least = -kUnbounded;
  int64_t most = kUnbounded;
  mutable std::string name = {};               ///< What generated code should call it
  mutable Expr quotient = {};                  ///< For an index's kModulo, the matching kDivide
  mutable std::optional<bool> is_proved = {};  ///< What `is_non_negative` found, once it was asked
};

/// Owns the expressions that are made while it lives.
class Arena {
 public:
  Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// The one node like this, without simplifying it.
  static Expr intern(Node node);
  static int64_t serial();

  /// Where the result of an operation on two indices is kept. It starts undefined.
  static Expr& result_of(Op op, Expr a, Expr b);

 private:
  struct Hash {
    size_t operator()(const Node* node) const;
  };
  struct Alike {
    bool operator()(const Node* a, const Node* b) const;
  };

  std::deque<Node> nodes_;
  std::unordered_set<const Node*, Hash, Alike> index_;
  std::unordered_map<int64_t, Expr> results_;
  Arena* outer_;
};

/// A new variable. With an extent of 1 it is simply 0.
Expr variable(std::string name, Expr extent);
Expr placeholder(std::string name, Scalar type);
Expr symbol(std::string name, int64_t least = 0);

/// The symbol for the vector width, which is a template parameter of a kernel's body.
Expr width_symbol();
inline bool is_width(Expr e) { return e->op == Op::kSymbol && e->value.integer < 0; }

inline Expr extent_of(Expr variable) { return variable->op == Op::kVariable ? variable->args[0] : Expr(1); }

/// Makes an index expression fit to be an axis' length. One that Dim cannot compute becomes `given`: the model
/// computes it, and passes it in a shape input.
Expr extent(Expr length);
Exprs as_extents(Exprs lengths);
inline bool is_given(Expr e) { return e->op == Op::kExtent && !e->args[0]->is_dimension; }

/// Gives a name to an expression that has none yet.
Expr named(Expr e, const std::string& name);

Expr apply(Op op, Exprs args);
Expr cast(Expr e, Scalar type);
Expr call(const Function& function, Exprs args, Scalar type);
Expr call(std::string_view function, const Exprs& args, std::optional<Scalar> type = {});
Expr load(Buffer& buffer, const Exprs& indices, Expr guard = true);
Expr vector_load(Buffer& buffer, Expr guard, Expr start, int64_t length);
Expr lane_of(Expr vector, Expr lane);
inline bool is_load(Op op) { return op >= Op::kLoad && op <= Op::kVectorLoad; }
Expr reduce(Op combine, Expr variable, Expr body);
inline Expr neutral_of(Op combine, Scalar type) { return {type, identity_of(combine, type)}; }

/// `e` with other arguments, simplified again.
Expr rebuild(Expr e, Exprs args);

inline Expr operator+(Expr a, Expr b) { return apply(Op::kAdd, {a, b}); }
inline Expr operator-(Expr a, Expr b) { return apply(Op::kSubtract, {a, b}); }
inline Expr operator*(Expr a, Expr b) { return apply(Op::kMultiply, {a, b}); }
inline Expr operator/(Expr a, Expr b) { return apply(Op::kDivide, {a, b}); }
inline Expr operator%(Expr a, Expr b) { return apply(Op::kModulo, {a, b}); }
inline Expr operator-(Expr a) { return apply(Op::kNegate, {a}); }
inline Expr operator<(Expr a, Expr b) { return apply(Op::kLess, {a, b}); }
inline Expr operator>(Expr a, Expr b) { return b < a; }
inline Expr operator<=(Expr a, Expr b) { return apply(Op::kLessEqual, {a, b}); }
inline Expr operator>=(Expr a, Expr b) { return b <= a; }
inline Expr operator==(Expr a, Expr b) { return apply(Op::kEqual, {a, b}); }
inline Expr operator!(Expr a) { return apply(Op::kNot, {a}); }
inline Expr operator!=(Expr a, Expr b) { return !(a == b); }
inline Expr operator&&(Expr a, Expr b) { return apply(Op::kAnd, {a, b}); }
inline Expr operator||(Expr a, Expr b) { return apply(Op::kOr, {a, b}); }
inline Expr operator^(Expr a, Expr b) { return apply(Op::kXor, {a, b}); }
inline Expr min(Expr a, Expr b) { return apply(Op::kMin, {a, b}); }
inline Expr max(Expr a, Expr b) { return apply(Op::kMax, {a, b}); }
inline Expr clamp(Expr a, Expr least, Expr most) { return min(max(a, least), most); }
inline Expr select(Expr condition, Expr a, Expr b) { return apply(Op::kSelect, {condition, a, b}); }
inline Expr as_index(Expr e) { return cast(e, Scalar::kIndex); }
inline Expr as_float(Expr e) { return cast(e, Scalar::kFloat32); }
inline Expr divide_up(Expr a, Expr b) { return (a + b - 1) / b; }

/// The row-major offset of `indices`, and its inverse.
Expr flatten(const Exprs& indices, const Exprs& shape);
Exprs unflatten(Expr offset, const Exprs& shape);

}  // namespace plugsmith::compiler
