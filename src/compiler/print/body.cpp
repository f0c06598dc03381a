// Statements, blocks and members. expressions.cpp has the text of each operation.
#include "compiler/print/body.h"

#include <algorithm>

#include "compiler/ir/index.h"
#include "compiler/schedule/rows.h"

namespace plugsmith::compiler {
namespace {

std::string_view result_of(Op combine) {
  switch (combine) {
    case Op::kAdd: return "sum";
    case Op::kMax: return "greatest";
    case Op::kMin: return "least";
    default: return "product";
  }
}

std::string role_of(Expr e) {
  if (!e->name.empty()) {
    return e->name;
  }
  switch (e->op) {
    case Op::kLoad:
    case Op::kStreamingLoad: return e->buffer->name + "_value";
    case Op::kVectorLoad: return e->buffer->name + "_lanes";
    case Op::kLane: return "element";
    case Op::kReduce: return std::string(result_of(e->combine));
    case Op::kCall: return std::string(e->function->name) + "_value";
    case Op::kSelect: return "chosen";
    case Op::kMin:
    case Op::kMax: return "bounded";
    case Op::kSubtract: return "difference";
    case Op::kDivide: return e->type == Scalar::kIndex ? "outer" : "ratio";
    case Op::kModulo: return e->type == Scalar::kIndex ? "inner" : "remainder";
    case Op::kCast: return e->args[0]->is_dimension ? "count" : role_of(e->args[0]);
    default: break;
  }
  if (e->type == Scalar::kBool || e->type == Scalar::kIndex) {
    return e->type == Scalar::kBool ? "holds" : "offset";
  }
  return std::string(e->op == Op::kAdd || e->op == Op::kMultiply ? result_of(e->op) : "value");
}

/// Whether it is too slight to deserve a name, however often it is used.
bool is_slight(Expr e) {
  const auto is_leaf = [](Expr arg) { return arg->op <= Op::kExtent || arg->op == Op::kVectorLoad; };
  return e->op == Op::kLane || (e->type == Scalar::kIndex && e->name.empty() &&
                                (e->op == Op::kMultiply ||
                                 (e->op == Op::kAdd && e->args.size() == 2 && std::ranges::all_of(e->args, is_leaf))));
}

}  // namespace

Body::Body(const Symbols& symbols, const Exprs& roots, Expr lane)
    : symbols_(symbols), names_(symbols.names), lane_(lane), blocks_(1) {
  for (const Expr& root : roots) {
    ++uses_[root];
  }
  walk(roots, [&](Expr e) {
    for (const Expr& arg : e->args) {
      ++uses_[arg];
    }
    return e->op != Op::kExtent;
  });
  share_offsets(roots);
}

/// The terms that all of a buffer's offsets have are summed once.
void Body::share_offsets(const Exprs& roots) {
  const Exprs loads = loads_in(roots);
  for (const Expr& first : loads) {
    Exprs common = first->args[1]->op == Op::kAdd ? first->args[1]->args : Exprs();
    int count = 0;
    for (const Expr& other : loads) {
      if (other->buffer == first->buffer) {
        std::erase_if(common,
                      [&](Expr term) { return !same(term, other->args[1]) && !other->args[1]->args.contains(term); });
        ++count;
      }
    }
    if (count > 1 && std::ranges::any_of(common, [](Expr term) { return term->op == Op::kMultiply; })) {
      const Expr sum =
          common.size() == 1 ? common[0] : Arena::intern({.op = Op::kAdd, .type = Scalar::kIndex, .args = common});
      if (!shared_sums_.contains(sum)) {
        shared_sums_.push_back(named(sum, first->buffer->name + "_start"));
      }
    }
  }
}

size_t Body::home_of(const Exprs& variables, size_t depth) const {
  while (depth > 0 && std::ranges::none_of(variables, [&](Expr v) { return blocks_[depth].texts.contains(v); })) {
    --depth;
  }
  return depth;
}

Text Body::print(Expr e, size_t depth) {
  constexpr size_t kLongest = 72;
  for (size_t outer = depth + 1; outer-- > 0;) {
    if (const auto found = blocks_[outer].texts.find(e); found != blocks_[outer].texts.end()) {
      return {found->second};
    }
  }
  if (e->op == Op::kConstant) {
    const std::string literal = print_literal(e);
    return {literal, literal.starts_with('-') ? Precedence::kUnary : Precedence::kAtom};
  }
  if (e->op == Op::kVariable) {
    throw std::logic_error("the variable " + e->name + " is used outside its loop");
  }
  if (is_width(e) || (e->is_dimension && e->op != Op::kAdd && e->op != Op::kMultiply)) {
    return {is_width(e) ? "kWidth" : member(e, false)};
  }
  if (e->op == Op::kReduce) {
    return {reduction(e, depth)};
  }
  const size_t home = is_slight(e) ? depth : home_of(e->free, depth);
  Text value = compose(e, home);
  const bool is_named = value.precedence == Precedence::kAtom && value.text.find_first_of("([") == std::string::npos;
  if (!is_named &&
      (value.text.size() > kLongest ||
       (!is_slight(e) && (uses_[e] > 1 || home < depth || !e->name.empty() || e->op == Op::kVectorLoad)))) {
    value = {declare(e, value.text, role_of(e), home)};
  }
  return value;
}

std::string Body::declare(Expr e, const std::string& value, std::string_view wish, size_t depth) {
  const std::string name = fresh(wish);
  blocks_[depth].locals.push_back(name);
  const bool is_array = e->op == Op::kVectorLoad || e->op == Op::kKept;
  blocks_[depth].code.line("const {} {} = {};", is_array ? "auto" : cpp_name(e->type), name, value);
  return blocks_[depth].texts[e] = name;
}

std::string Body::settle(Expr e, std::string_view wish) {
  const std::string value = text(e);
  const bool is_simple = e->op == Op::kConstant || value.find_first_of(" ([!-~") == std::string::npos;
  return is_simple ? value : declare(e, value, wish, blocks_.size() - 1);
}

/// The lanes go inside the loop where they can, so that they share what does not depend on them.
std::string Body::reduction(Expr e, size_t depth) {
  const Nest nest(e);
  Exprs others = e->free;
  std::erase_if(others, [&](Expr v) { return same(v, lane_); });
  const bool has_lanes = others.size() < e->free.size() && home_of(others, depth) < home_of({lane_}, depth) &&
                         std::ranges::none_of(nest.shape, [&](Expr length) { return depends_on(length, lane_); });
  const size_t home = home_of(has_lanes ? others : e->free, depth);
  std::deque<Block> inner(std::make_move_iterator(blocks_.begin() + static_cast<int64_t>(home) + 1),
                          std::make_move_iterator(blocks_.end()));
  blocks_.resize(home + 1);

  const Expr identity = neutral_of(nest.combine, e->type);
  std::string name = has_lanes ? gather_lanes(identity, role_of(e)) + "[lane]" : fresh(role_of(e));
  if (!has_lanes) {
    code().line("{} {} = {};", cpp_name(e->type), name, print_literal(identity));
  }
  const std::function<void(int)> loop = [&](int axis) {
    if (axis == nest.variables.rank()) {
      return has_lanes ? for_lanes([&] { accumulate(name, nest.combine, nest.body); })
                       : accumulate(name, nest.combine, nest.body);
    }
    const std::string counter = fresh(nest.variables[axis]->name);
    block(fmt::format("for (Index {0} = 0; {0} < {1}; ++{0})", counter, settle(nest.shape[axis], "length")), [&] {
      bind(nest.variables[axis], counter);
      loop(axis + 1);
    });
  };
  loop(0);
  bind(e, name);
  std::ranges::move(inner, std::back_inserter(blocks_));
  return name;
}

void Body::accumulate(const std::string& name, Op combine, Expr value) {
  const std::string term = text(value);
  if (combine == Op::kAdd || combine == Op::kMultiply) {
    code().line("{} {}= {};", name, combine == Op::kAdd ? '+' : '*', term);
  } else {
    code().line("{0} = {1}<{2}>({0}, {3});", name, combine == Op::kMin ? "minimum" : "maximum", cpp_name(value->type),
                term);
  }
}

void Body::block(const std::string& header, const std::function<void()>& inside, const std::string& footer) {
  blocks_.emplace_back();
  inside();
  const Code inner = std::move(blocks_.back().code);
  for (const std::string& name : blocks_.back().locals) {
    names_.release(name);
  }
  blocks_.pop_back();
  if (header.starts_with("for (int lane")) {
    code().line("PLUGSMITH_UNROLL");
  }
  code().line("{} {{", header).add(inner).line("{}", footer);
}

void Body::for_lanes(const std::function<void()>& inside) {
  block(fmt::format("for (int lane = 0; lane < {}; ++lane)", text(extent_of(lane_))), [&] {
    bind(lane_, "lane");
    inside();
  });
}

std::string Body::gather_lanes(Expr e, std::string_view wish) {
  std::string name = fresh(wish);
  const bool is_zero = same(e, Expr(e->type, {}));
  Code loop;
  if (!is_zero) {
    blocks_.emplace_back();  // Catches the loop, so that the array is declared after what is hoisted.
    for_lanes([&] {
      const std::string value = text(e);
      code().line("{}[lane] = {};", name, value);
    });
    loop = std::move(code());
    blocks_.pop_back();
  }
  const std::string count = text(extent_of(lane_));
  code().line("Lanes<{}, {}> {}{};", cpp_name(e->type), count, name, is_zero ? "{}" : "").add(loop);
  return name;
}

void Body::unflatten(const Exprs& variables, const std::string& index) {
  std::string rest = index;
  for (int axis = variables.rank() - 1; axis >= 0; --axis) {
    const Expr length = extent_of(variables[axis]);
    if (variables[axis]->op != Op::kVariable) {
      continue;
    }
    std::string radix;
    if (axis > 0) {
      radix = length.integer() ? text(max(length, 1)) : member(length, true);
    }
    if (axis > 0 || rest != index) {
      declare(variables[axis], axis > 0 ? fmt::format("{} % {}", rest, radix) : rest,
              variables[axis]->name == "item" ? "group" : variables[axis]->name, blocks_.size() - 1);
    } else {
      bind(variables[axis], index);
    }
    rest += " / " + radix;
  }
}

void Body::store(const Store& store) {
  const auto write = [&] {
    const std::string target = pointer(store.buffer, true);
    const std::string offset = text(store.indices[0]);
    const std::string value = text(store.value);
    const std::string_view type = cpp_name(store.buffer->element);
    if (store.combine) {
      code().line("combine_atomically<{}, {}>(&{}[{}], {});", functor_of(*store.combine), type, target, offset, value);
    } else if (type == cpp_name(store.value->type)) {
      code().line("{}[{}] = {};", target, offset, value);
    } else {
      code().line("{}[{}] = static_cast<{}>({});", target, offset, type, value);
    }
  };
  if (store.guard.is(1)) {
    write();
  } else {
    block(fmt::format("if ({})", text(store.guard)), write);
  }
}

std::string Body::pointer(const Buffer* buffer, bool writes) {
  const std::string& name = symbols_.buffers.at(buffer);
  const std::string type = fmt::format("{}{}*", writes ? "" : "const ", cpp_name(buffer->element));
  const auto found = std::ranges::find(members_, name, &Member::name);
  if (found == members_.end() && buffer->kind != Buffer::Kind::kTable) {
    members_.push_back({type, name, "problem." + name});
  } else if (writes) {
    found->type = type;
  }
  return name;
}

std::string Body::member(Expr e, bool is_radix) {
  const auto [entry, is_new] = member_names_.try_emplace({e->id, is_radix});
  if (is_new) {
    const auto known = symbols_.extents.find(e);
    std::string wish = e->op == Op::kCast ? "stride" : "size";
    if (known != symbols_.extents.end()) {
      wish = known->second;
    } else if (e->type == Scalar::kBool) {
      wish = role_of(e);
    }
    if (is_radix) {
      entry->second = fresh("by_" + wish);
    } else {
      entry->second = known != symbols_.extents.end() ? wish : fresh(wish);
    }
    members_.push_back(
        {is_radix ? "Radix<Index>" : std::string(cpp_name(e->type)), entry->second,
         is_radix ? symbols_.number(e)
                  : fmt::format("narrow<{}>({})", cpp_name(e->type), symbols_.dimension(e, "problem.").text)});
  }
  return entry->second;
}

Code Body::members(const std::string& type) const {
  std::vector<Member> sorted = members_;
  std::stable_partition(sorted.begin(), sorted.end(), [](const Member& member) { return member.type.ends_with('*'); });
  Code code;
  std::vector<std::string> values;
  for (const Member& member : sorted) {
    code.line("{} {};", member.type, member.name);
    values.push_back(fmt::format("{}{{{}}}", member.name, member.value));
  }
  if (values.empty()) {
    return code.line("explicit {}(const Problem& /*problem*/) {{}}", type);
  }
  return code.blank().line("explicit {}(const Problem& problem)", type).line(": {} {{}}", fmt::join(values, ", "));
}

}  // namespace plugsmith::compiler
