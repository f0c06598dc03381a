#include <algorithm>
#include <set>

#include "compiler/schedule/columns.h"
#include "compiler/schedule/fusion.h"
#include "compiler/schedule/kernel.h"
#include "compiler/schedule/rows.h"

namespace plugsmith::compiler {
namespace {

/// The cost of one element, counting the cheap stages before it, which will be inlined too.
struct Cost {
  int work = 0;
  int loads = 0;

  bool is_cheap() const { return work <= 8 && loads <= 3; }

  /// Whether computing it twice takes less time than storing it and loading it again.
  bool is_cheaper_than_memory() const { return work <= 32 && loads <= 3; }
};

struct Producer {
  size_t stage;
  Cost cost;
  Expr row_length;  ///< The rows' length, if it is one value for each row of a reduction that a team can share
  bool is_strided;  ///< Whether those rows run across memory
};

struct Use {
  size_t stage;
  Expr load;
};

int work_of(Expr e) {
  switch (e->op) {
    case Op::kReduce: return 1000;
    case Op::kCall: return e->function->cost;
    case Op::kDivide: return 8;
    case Op::kCast: return 0;
    default: return e->op > Op::kReduce && e->reads ? 1 : 0;
  }
}

class Inliner {
 public:
  explicit Inliner(Program& program) : program_(program), stages_(launches_of(program.stages)) {
    for (const routine::Loop* loop : loops_in(program.stages)) {
      for (const Stage& stage : loop->body) {
        loops_[&stage] = loop;
      }
    }
    for (size_t position = 0; position < stages_.size(); ++position) {
      const Stage& stage = *stages_[position];
      if (stage.stores.size() == 1 && stage.defines(stage.stores[0]) && !stage.stores[0].buffer->is_kept &&
          program.count_writers(stage.stores[0].buffer) == 1) {
        producers_[stage.stores[0].buffer] = describe(position);
      }
    }
  }

  void inline_by_cost() { run(&Inliner::pays); }

  /// For what is left of a softmax or a normalisation, once that is a single stage.
  void inline_whole_rows() { run(&Inliner::still_shares_work); }

 private:
  using Criterion = bool (Inliner::*)(const Producer&, const std::vector<Use>&, bool is_output) const;

  /// Backwards, so that every consumer is in its final form when its producers are judged.
  void run(Criterion is_wanted) {
    for (size_t position = stages_.size(); position-- > 0;) {
      Stage& stage = *stages_[position];
      const auto producer = stage.stores.empty() ? producers_.end() : producers_.find(stage.stores[0].buffer);
      if (producer == producers_.end()) {
        continue;
      }
      const std::vector<Use> uses = uses_of(producer->first, position);
      const bool is_output = producer->first->kind == Buffer::Kind::kOutput;
      if ((this->*is_wanted)(producer->second, uses, is_output)) {
        std::set<size_t> consumers;
        for (const Use& use : uses) {
          if (consumers.insert(use.stage).second) {
            move_into(stage, *stages_[use.stage]);
          }
        }
        stage.stores.resize(is_output ? 1 : 0);
      }
    }
  }

  const routine::Loop* loop_of(size_t position) const {
    const auto found = loops_.find(stages_.at(position));
    return found != loops_.end() ? found->second : nullptr;
  }

  Producer describe(size_t position) const {
    const Stage& stage = *stages_[position];
    const auto layout = row_layout(stage);
    Producer producer{position, {}, {}, !layout};
    if (!layout) {
      producer.row_length = short_column_length(program_, stage);
    } else if (layout->axes.elements(stage).is(1)) {
      producer.row_length = layout->length;
    }
    walk({stage.stores[0].value}, [&](Expr e) {
      const auto before = e->op == Op::kLoad ? producers_.find(e->buffer) : producers_.end();
      const Cost own = before != producers_.end() && before->second.cost.is_cheap()
                           ? before->second.cost
                           : Cost{work_of(e), e->op == Op::kLoad ? 1 : 0};
      producer.cost = {producer.cost.work + own.work, producer.cost.loads + own.loads};
      if (before != producers_.end() && !producer.row_length.defined() &&
          same(e->buffer->shape.product(), stage.shape().product())) {
        producer.row_length = before->second.row_length;
        producer.is_strided = before->second.is_strided;
      }
      return !e->is_dimension;
    });
    return producer;
  }

  std::vector<Use> uses_of(const Buffer* buffer, size_t position) const {
    std::vector<Use> uses;
    while (++position < stages_.size()) {
      for (const Expr& e : stages_[position]->loads()) {
        if (e->buffer == buffer) {
          uses.push_back({position, e});
        }
      }
    }
    return uses;
  }

  /// The variables and the loops under which the load is evaluated.
  Exprs loops_around(const Use& use) const {
    const Stage& consumer = *stages_[use.stage];
    const auto layout = row_layout(consumer);
    Exprs loops = layout ? layout->axes.across(consumer) : Exprs();
    if (!layout && consumer.is<routine::Map>()) {
      loops = consumer.variables;
    }
    std::ranges::copy_if(use.load->free, std::back_inserter(loops), [&](Expr v) { return !loops.contains(v); });
    return loops;
  }

  /// Whether the load is evaluated no more often than its buffer has elements.
  bool reads_once(const Use& use) const {
    const Stage& consumer = *stages_[use.stage];
    const Exprs loops = loops_around(use);
    const Exprs indices = use.load->args.slice(1);
    const auto moves_load = [&](Expr v) {  // Its guard does not count.
      return v->op != Op::kVariable || std::ranges::any_of(indices, [&](Expr i) { return depends_on(i, v); });
    };
    const bool is_subset = collect(indices, Op::kDivide).empty() && collect(indices, Op::kModulo).empty() &&
                           std::ranges::all_of(indices, [](Expr i) { return i->free.size() <= 1 && !i->reads; }) &&
                           std::ranges::all_of(loops, moves_load);
    return !consumer.is<routine::Product>() && !consumer.is<routine::Sort>() && !consumer.is<routine::Distinct>() &&
           (same(extents_of(loops).product(), use.load->buffer->shape.product()) || is_subset);
  }

  /// Whether the model's extents have the load evaluated at most so often for each element, as under a Gather or a
  /// Tile.
  bool reads_at_most(int times, const Use& use) const {
    const auto evaluations = program_.declared_value(extents_of(loops_around(use)).product());
    const auto elements = program_.declared_value(use.load->buffer->shape.product());
    return stages_[use.stage]->is<routine::Map>() && evaluations && elements && *evaluations <= times * *elements;
  }

  /// Whether the consumer repeats the load only along a short axis, across which a thread shares the value.
  bool is_shared_by_repeats(const Use& use) const {
    const Stage& consumer = *stages_[use.stage];
    Exprs others = consumer.variables;
    std::erase_if(others, [&](Expr v) { return v->op != Op::kVariable || depends_on(use.load, v); });
    return consumer.is<routine::Map>() && collect(consumer.expressions(), Op::kReduce).empty() && others.size() == 1 &&
           !same(others[0], consumer.variables[-1]) && is_short_axis(others[0]) &&
           same(consumer.shape().product(), extent_of(others[0]) * use.load->buffer->shape.product());
  }

  /// Whether the consumer can compute the value once for each of its rows.
  bool fits_rows(const Producer& producer, const Use& use) const {
    const Stage& consumer = *stages_[use.stage];
    const auto axes = row_axes(consumer, use.load->free, producer.row_length);
    const auto layout = row_layout(consumer);
    return consumer.is<routine::Map>() && axes && axes->is_column(consumer) == producer.is_strided &&
           same(extents_of(axes->across(consumer)).product(), use.load->buffer->shape.product()) &&
           (!layout || (same(layout->length, producer.row_length) && layout->axes == axes));
  }

  bool pays(const Producer& producer, const std::vector<Use>& uses, bool is_output) const {
    constexpr size_t kMostCopies = 32;
    const auto all = [&](auto holds) { return std::ranges::all_of(uses, holds); };
    const bool is_local = all(
        [&](const Use& use) { return use.stage == uses[0].stage && loop_of(use.stage) == loop_of(producer.stage); });
    if (producer.row_length.defined() && !is_output && is_local &&
        all([&](const Use& use) { return fits_rows(producer, use); })) {
      return true;
    }
    if (is_output || producer.cost.is_cheap()) {
      return producer.cost.is_cheap() && uses.size() <= kMostCopies && (!is_output || is_local);
    }
    if (is_local && uses.size() == 1 && producer.cost.is_cheaper_than_memory() && reads_at_most(2, uses[0])) {
      return true;
    }
    if (is_local && producer.cost.loads > 1 && !stages_[producer.stage]->stores[0].value->reduces && uses.size() == 1 &&
        is_shared_by_repeats(uses[0])) {
      return true;
    }
    if (!is_local || !all([&](const Use& use) { return reads_once(use); })) {
      return false;
    }
    if (!stages_[producer.stage]->stores[0].value->reduces) {
      return uses.size() <= (uses.empty() || !row_layout(*stages_[uses[0].stage]) ? 1 : 4) ||
             uses.size() * producer.cost.work <= 32;
    }
    // A reduction inside another would leave too few threads.
    if ((producer.row_length.defined() && !producer.is_strided) || uses.size() != 1 ||
        has_large_column(program_, *stages_[producer.stage])) {
      return false;
    }
    const Stage& consumer = *stages_[uses[0].stage];
    return consumer.is<routine::Map>() &&
           std::ranges::all_of(uses[0].load->free, [&](Expr v) { return consumer.variables.contains(v); });
  }

  /// Whether the threads of the fused stage would share the work on each row, as the producer's do.
  bool still_shares_work(const Producer& producer, const std::vector<Use>& uses, bool is_output) const {
    if (is_output || uses.size() != 1 || loop_of(uses[0].stage) != loop_of(producer.stage) ||
        !reads_at_most(1, uses[0])) {
      return false;
    }
    const Stage& source = *stages_[producer.stage];
    const Stage& consumer = *stages_[uses[0].stage];
    const bool reduces = source.stores[0].value->reduces;
    if (reduces && !(collect(consumer.expressions(), Op::kReduce).empty() &&
                     same(uses[0].load->args[-1], consumer.variables[-1]))) {
      return false;
    }
    Stage fused = consumer;
    move_into(source, fused);
    if (!reduces) {
      return join_rows(fused).has_value();
    }
    const auto before = row_layout(source);
    const auto after = row_layout(fused);
    return before && after && after->reductions.size() == before->reductions.size() &&
           same(after->axes.elements(fused), before->length) &&
           after->axes.is_column(fused) == before->axes.is_column(source);
  }

  static void move_into(const Stage& producer, Stage& consumer) {
    const Store& store = producer.stores[0];
    Transform replace([&](Expr e) {
      if (e->op != Op::kLoad || e->buffer != store.buffer) {
        return e->reads ? Expr() : e;
      }
      const Exprs given = replace(e->args.slice(1));
      const Exprs indices =
          given.rank() == producer.variables.rank() ? given : unflatten(given[0], store.buffer->shape);
      return guarded(named(cast(substitute(store.value, producer.variables, indices), e->type), store.buffer->name),
                     replace(e->args[0]));
    });
    consumer.transform(replace);
    if (consumer.name.find(producer.name) == std::string::npos) {
      consumer.name = producer.name + consumer.name;
    }
  }

  const Program& program_;
  std::vector<Stage*> stages_;
  std::map<const Stage*, const routine::Loop*> loops_;  ///< The innermost, for each stage that is in one
  std::map<const Buffer*, Producer> producers_;
};

using Needed = std::set<const Buffer*>;

void prune_all(std::vector<Stage>& stages, const Needed& needed);

/// Removes the stores that nothing needs, and gives whether the stage is then of no use.
bool prune(Stage& stage, const Needed& needed) {
  const auto is_dead = [&](const Buffer* buffer) {
    return buffer->kind != Buffer::Kind::kOutput && !needed.contains(buffer);
  };
  if (std::vector<Stage>* body = body_of(stage)) {
    prune_all(*body, needed);
    return false;
  }
  std::erase_if(stage.stores, [&](const Store& store) { return is_dead(store.buffer) || store.guard.is(0); });
  return stage.stores.empty() && std::ranges::all_of(stage.buffers, is_dead);
}

void prune_all(std::vector<Stage>& stages, const Needed& needed) {
  for (Stage& stage : std::exchange(stages, {})) {
    if (!prune(stage, needed)) {
      stages.push_back(std::move(stage));
    }
  }
}

}  // namespace

void remove_dead_stages(Program& program) {
  Needed needed;
  const std::vector<Stage*> launches = launches_of(program.stages);
  for (size_t known = SIZE_MAX; known != needed.size();) {  // A loop's state is read before it is written.
    known = needed.size();
    for (auto stage = launches.rbegin(); stage != launches.rend(); ++stage) {
      if (Stage live = **stage; !prune(live, needed)) {
        std::ranges::copy(live.accessed(), std::inserter(needed, needed.end()));
      }
    }
  }
  prune_all(program.stages, needed);
}

void inline_stages(Program& program) {
  Inliner(program).inline_by_cost();
  remove_dead_stages(program);
  Inliner(program).inline_whole_rows();
  remove_dead_stages(program);
}

}  // namespace plugsmith::compiler
