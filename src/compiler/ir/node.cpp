// The arena, and what a node derives from its arguments.
#include <algorithm>
#include <bit>

#include "compiler/ir/expr.h"

namespace plugsmith::compiler {
namespace {

constexpr int64_t kMostNodes = 500'000;

thread_local Arena* current_arena = nullptr;

struct Range {
  int64_t least = -kUnbounded;
  int64_t most = kUnbounded;
};

Range range_of(Expr e) { return {e->least, e->most}; }

int64_t saturate(__int128 value) { return static_cast<int64_t>(std::clamp<__int128>(value, -kUnbounded, kUnbounded)); }

Range add_ranges(Range a, Range b) {
  return {std::min(a.least, b.least) == -kUnbounded ? -kUnbounded : saturate(__int128{a.least} + b.least),
          std::max(a.most, b.most) == kUnbounded ? kUnbounded : saturate(__int128{a.most} + b.most)};
}

Range multiply_ranges(Range a, Range b) {
  const auto [least, most] = std::minmax({saturate(__int128{a.least} * b.least), saturate(__int128{a.least} * b.most),
                                          saturate(__int128{a.most} * b.least), saturate(__int128{a.most} * b.most)});
  return {least, most};
}

Range divide_ranges(Range a, Range b) {
  const auto floor = [](int64_t x, int64_t divisor) {
    return std::abs(x) == kUnbounded ? x : (x - (x < 0 ? divisor - 1 : 0)) / divisor;
  };
  const int64_t smallest = std::max<int64_t>(b.least, 1);
  const bool exact = b.least == b.most && b.least > 0;
  return {a.least < 0 || exact ? floor(a.least, smallest) : 0, a.most >= 0 || exact ? floor(a.most, smallest) : 0};
}

Range derive_range(const Node& node) {
  const Range a = node.args.empty() ? Range() : range_of(node.args[0]);
  const Range b = node.args.empty() ? Range() : range_of(node.args[-1]);
  Range total = a;
  switch (node.op) {
    case Op::kConstant: return {saturate(node.value.integer), saturate(node.value.integer)};
    case Op::kSymbol: return {node.least, kUnbounded};
    case Op::kVariable:
      return node.args.empty() ? Range() : Range{0, a.most == kUnbounded ? a.most : std::max<int64_t>(a.most - 1, 0)};
    case Op::kExtent: return {std::max<int64_t>(a.least, 0), std::max<int64_t>(a.most, 0)};
    case Op::kAdd:
    case Op::kMultiply:
      for (const Expr& arg : node.args.slice(1)) {
        total = (node.op == Op::kAdd ? add_ranges : multiply_ranges)(total, range_of(arg));
      }
      return total;
    case Op::kDivide: return divide_ranges(a, b);
    case Op::kModulo: return {0, b.most == kUnbounded ? b.most : std::max<int64_t>(b.most - 1, 0)};
    case Op::kMin: return {std::min(a.least, b.least), std::min(a.most, b.most)};
    case Op::kMax: return {std::max(a.least, b.least), std::max(a.most, b.most)};
    case Op::kSelect: return {std::min(node.args[1]->least, b.least), std::max(node.args[1]->most, b.most)};
    case Op::kCast: return node.args[0]->type == Scalar::kBool ? Range{0, 1} : Range();
    default: return {};
  }
}

Exprs merged(const Exprs& a, const Exprs& b) {
  Exprs both;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both), Older());
  return both;
}

void derive(Node& node) {
  if (node.type == Scalar::kIndex) {
    const Range range = derive_range(node);
    node.least = range.least;
    node.most = range.most;
  }
  node.is_dimension = node.type <= Scalar::kIndex && node.op != Op::kVariable &&
                      (node.op < Op::kLoad || node.op > Op::kReduce) && node.op != Op::kCall;
  if (node.op == Op::kVariable) {
    node.free = {Expr(&node)};
  } else if (node.op != Op::kExtent) {
    node.reads = is_load(node.op);
    node.reduces = node.op == Op::kReduce;
    for (const Expr& arg : node.op == Op::kReduce ? Exprs{extent_of(node.args[0]), node.args[1]} : node.args) {
      node.free = merged(node.free, arg->free);
      node.reads = node.reads || arg->reads;
      node.reduces = node.reduces || arg->reduces;
      node.is_dimension = node.is_dimension && arg->is_dimension;
    }
  }
  if (node.op == Op::kReduce) {
    std::erase_if(node.free, [&](Expr other) { return same(other, node.args[0]); });
  }
}

}  // namespace

Arena::Arena() : outer_(std::exchange(current_arena, this)) {}
Arena::~Arena() { current_arena = outer_; }

size_t Arena::Hash::operator()(const Node* node) const {
  size_t hash =
      static_cast<size_t>(node->op) + 31 * (node->value.integer + std::bit_cast<size_t>(node->value.real) / 1021);
  for (const Expr& arg : node->args) {
    hash = hash * 1000003 + arg->id;
  }
  return hash;
}

bool Arena::Alike::operator()(const Node* a, const Node* b) const {
  return a->op == b->op && a->type == b->type && a->value.integer == b->value.integer &&
         std::bit_cast<int64_t>(a->value.real) == std::bit_cast<int64_t>(b->value.real) && a->combine == b->combine &&
         a->function == b->function && a->buffer == b->buffer && same(a->args, b->args);
}

Expr Arena::intern(Node node) {
  if (const auto found = current_arena->index_.find(&node); found != current_arena->index_.end()) {
    return Expr(*found);
  }
  if (serial() == kMostNodes) {
    throw Refusal("its kernel would be too large; split the node into smaller ones");
  }
  node.id = static_cast<int>(serial());
  Node& stored = current_arena->nodes_.emplace_back(std::move(node));
  derive(stored);
  current_arena->index_.insert(&stored);
  return Expr(&stored);
}

int64_t Arena::serial() { return std::ssize(current_arena->nodes_); }

Expr& Arena::result_of(Op op, Expr a, Expr b) {
  return current_arena->results_[(static_cast<int64_t>(op) * kMostNodes + a->id) * kMostNodes + b->id];
}

Expr::Expr(Scalar type, Number value)
    : Expr(Arena::intern({.op = Op::kConstant, .type = type, .value = fit(value, type)})) {}

std::optional<int64_t> Expr::integer() const {
  return node_->op == Op::kConstant && !is_real(node_->type) ? std::optional(node_->value.integer) : std::nullopt;
}

bool Older::operator()(Expr a, Expr b) const { return a->id < b->id; }

Exprs Exprs::slice(int64_t first, int64_t last) const {
  const auto position = [&](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + rank() : at, 0, rank()); };
  return {begin() + position(first), begin() + std::max(position(first), position(last))};
}

Exprs Exprs::with(int64_t position, Expr value) const {
  Exprs changed = *this;
  changed[position] = value;
  return changed;
}

Exprs Exprs::without(int64_t position) const {
  const int64_t found = &(*this)[position] - data();
  return slice(0, found) + slice(found + 1);
}

Exprs Exprs::inserting(int64_t position, Expr value) const {
  return slice(0, position) + Exprs{value} + slice(position);
}

bool Exprs::contains(Expr value) const {
  return std::any_of(begin(), end(), [&](Expr other) { return same(other, value); });
}

Expr Exprs::product() const {
  Expr result = 1;
  for (const Expr& factor : *this) {
    result = result * factor;
  }
  return result;
}

Exprs operator+(Exprs a, const Exprs& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

bool same(const Exprs& a, const Exprs& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](Expr x, Expr y) { return same(x, y); });
}

}  // namespace plugsmith::compiler
