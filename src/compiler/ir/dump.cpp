#include "compiler/ir/dump.h"

#include "base/text.h"

namespace plugsmith::compiler {
namespace {

/// The operations' spellings, by Op, from kAdd on. A sign goes between its operands.
constexpr std::array kSpellings = {"+", "-",  "*",  "/", "%", "negate", "min", "max",
                                   "<", "<=", "==", "&", "|", "^",      "not", "select"};
static_assert(kSpellings.size() == static_cast<size_t>(Op::kCast) - static_cast<size_t>(Op::kAdd));

/// The routines' names, in the order of Routine's alternatives.
constexpr std::array kRoutineNames = {"map",    "product",   "scan", "sort",       "distinct", "fourier",
                                      "filter", "eliminate", "draw", "recurrence", "loop"};
static_assert(kRoutineNames.size() == std::variant_size_v<Routine>);

class Dumper {
 public:
  std::string text;

  void add_buffer(const Buffer* buffer) {
    constexpr std::array kKinds = {"input", "output", "scratch", "table"};
    if (!buffers_.contains(buffer)) {
      const std::string type = buffer->formula.empty() ? std::string(model::name_of(buffer->element)) : buffer->formula;
      const std::string shape = list(buffer->shape);
      line(fmt::format("{} {}: {}[{}]", kKinds.at(static_cast<size_t>(buffer->kind)), name_of(buffer), type, shape));
    }
  }

  void add_stage(const Stage& stage, const Exprs& lane = {}, const std::vector<Binding>& bindings = {}) {
    const auto outer = std::tuple(names_, used_, shared_);
    std::string header = fmt::format("{} {}", kRoutineNames.at(stage.routine.index()), escape(stage.name));
    if (const Exprs sizes = stage.sizes(); !sizes.empty()) {
      header += fmt::format("({})", list(sizes));
    }
    if (const Exprs variables = stage.variables + lane; !variables.empty()) {
      header += " for " + ranges(variables);
    }
    line(header + ":");
    indent_ += "  ";
    if (!stage.condition.is(1)) {
      line("only if " + print(stage.condition));
    }
    Exprs roots = stage.expressions();
    for (const Binding& binding : bindings) {
      roots.push_back(binding.value);
    }
    count_uses(roots);
    for (const Source& source : stage.sources) {
      const std::string parameters = ranges(source.variables);
      line(fmt::format("{}({}) = {}", source.name, parameters, list(source.values)));
    }
    for (const Binding& binding : bindings) {
      const std::string value = print(binding.value);
      line(fmt::format("{} {} = {}", binding.keyword, print(binding.placeholder), value));
    }
    for (const Store& store : stage.stores) {
      add_store(store);
    }
    for (const Buffer* buffer : stage.buffers) {
      line("writes " + name_of(buffer));
    }
    if (const auto* loop = std::get_if<routine::Loop>(&stage.routine)) {
      for (const Stage& inner : loop->body) {
        add_stage(inner);
      }
    }
    indent_.resize(indent_.size() - 2);
    std::tie(names_, used_, shared_) = outer;
  }

  void line(const std::string& content) { text += indent_ + content + "\n"; }

  /// A long expression that is used twice gets a line and a number of its own.
  std::string print(Expr e, bool is_operand = false) {
    constexpr size_t kShort = 16;
    if (const auto found = names_.find(e); found != names_.end()) {
      return found->second;
    }
    if (e->op == Op::kVariable || e->op == Op::kSymbol) {
      return names_[e] = claim_name(used_, escape(e->name));
    }
    bool is_infix = false;
    std::string value = compose(e, is_infix);
    if (uses_[e] > 1 && value.size() > kShort) {
      line(fmt::format("%{} = {}", ++shared_, value));
      return names_[e] = fmt::format("%{}", shared_);
    }
    return is_infix && is_operand ? "(" + value + ")" : value;
  }

  std::string name_of(const Buffer* buffer) {
    const auto [entry, is_new] = buffers_.try_emplace(buffer);
    if (is_new) {
      entry->second = claim_name(used_buffers_, escape(buffer->name));
    }
    return entry->second;
  }

 private:
  void count_uses(const Exprs& roots) {
    uses_.clear();
    for (const Expr& root : roots) {
      ++uses_[root];
    }
    walk(roots, [&](Expr e) {
      for (const Expr& arg : e->args) {
        ++uses_[arg];
      }
      return true;
    });
  }

  void add_store(const Store& store) {
    const std::string value = print(store.value);
    const std::string place =
        store.vector_start.defined() ? "vector at " + print(store.vector_start) : list(store.indices);
    const std::string guard = store.guard.is(1) ? "" : " if " + print(store.guard);
    const std::string sign = store.combine ? fmt::format("atomic {}=", functor_of(*store.combine)) : "=";
    line(fmt::format("{}[{}] {} {}{}", name_of(store.buffer), place, sign, value, guard));
  }

  std::string list(const Exprs& all) {
    std::vector<std::string> texts;
    for (const Expr& e : all) {
      texts.push_back(print(e));
    }
    return fmt::format("{}", fmt::join(texts, ", "));
  }

  std::string ranges(const Exprs& variables) {
    std::vector<std::string> texts;
    for (const Expr& e : variables) {
      texts.push_back(print(e));
      if (!e->args.empty()) {
        texts.back() += " < " + print(e->args[0]);
      }
    }
    return fmt::format("{}", fmt::join(texts, ", "));
  }

  std::string compose_load(Expr e) {
    std::string place = list(e->args.slice(1));
    if (e->op == Op::kVectorLoad) {
      place = fmt::format("vector{} at {}", e->value.integer > 1 ? fmt::format(" x{}", e->value.integer) : "", place);
    } else if (e->op == Op::kStreamingLoad) {
      place = "streaming " + place;
    }
    return fmt::format("{}[{}{}]", name_of(e->buffer), place, e->args[0].is(1) ? "" : " if " + print(e->args[0]));
  }

  std::string compose(Expr e, bool& is_infix) {
    switch (e->op) {
      case Op::kConstant:
        return is_real(e->type) ? fmt::format("{:g}", e->value.real) : std::to_string(e->value.integer);
      case Op::kExtent: return fmt::format("extent({})", list(e->args));
      case Op::kLoad:
      case Op::kVectorLoad:
      case Op::kStreamingLoad: return compose_load(e);
      case Op::kKept: return print(e->args[0]);
      case Op::kLane: {
        const std::string vector = print(e->args[0]);
        return fmt::format("{}.{}", vector, print(e->args[1], true));
      }
      case Op::kReduce: {
        const std::string range = ranges(e->args.slice(0, 1));
        return fmt::format("{}({}: {})", functor_of(e->combine), range, print(e->args[1]));
      }
      case Op::kCast: return fmt::format("{}({})", cpp_name(e->type), list(e->args));
      case Op::kCall: return fmt::format("{}({})", e->function->name, list(e->args));
      default: break;
    }
    const std::string spelling = kSpellings.at(static_cast<size_t>(e->op) - static_cast<size_t>(Op::kAdd));
    if (std::isalpha(spelling[0]) != 0) {
      return fmt::format("{}({})", spelling, list(e->args));
    }
    std::vector<std::string> operands;
    for (const Expr& arg : e->args) {
      operands.push_back(print(arg, e->op != Op::kAdd || arg->op != Op::kMultiply));
    }
    is_infix = true;
    return fmt::format("{}", fmt::join(operands, " " + spelling + " "));
  }

  std::string indent_;
  ExprMap<int> uses_;
  ExprMap<std::string> names_;
  std::set<std::string> used_;
  int shared_ = 0;
  std::map<const Buffer*, std::string> buffers_;
  std::set<std::string> used_buffers_;
};

}  // namespace

std::string dump_program(const Program& program) {
  Dumper dumper;
  for (const Buffer* input : program.inputs) {
    dumper.add_buffer(input);
  }
  for (const Stage* stage : launches_of(program.stages)) {
    for (const Buffer* buffer : stage->accessed()) {
      dumper.add_buffer(buffer);
    }
  }
  for (const std::vector<Buffer*>& slot : program.slots) {
    std::string names;
    for (const Buffer* buffer : slot) {
      names += " " + dumper.name_of(buffer);
    }
    dumper.line("workspace slot:" + names);
  }
  for (const Requirement& requirement : program.requirements) {
    dumper.line("require " + dumper.print(requirement.condition));
  }
  for (const Stage& stage : program.stages) {
    dumper.add_stage(stage);
  }
  return dumper.text;
}

std::string dump_stage(const Stage& stage, const Exprs& lane, const std::vector<Binding>& bindings) {
  Dumper dumper;
  dumper.add_stage(stage, lane, bindings);
  return dumper.text;
}

}  // namespace plugsmith::compiler
