// There are many ways to spell a step, so the first few are tried on random clouds. That the others are alike node for
// node then says what all compute.
#include "points/tool/unrolled.h"

#include "operator/plugin_node.h"
#include "operator/tuned_support.h"
#include "plan/rewrites/round.h"
#include "plan/sizes.h"
#include "plan/steps.h"
#include "points/tool/reference.h"
#include "target/conditions.h"

namespace plugsmith::points {
namespace {

using model::Array;
using model::Value;
using Proto = onnx::TensorProto;

struct Loop {
  std::vector<size_t> choices;  ///< The ArgMax nodes, which give all samples but the first
  std::string points = {};
  std::string first = {};  ///< Empty if it starts at point 0
  size_t last = 0;         ///< The node that has all samples, [batch, samples]
};

bool is_choice(const onnx::NodeProto& node) {
  return model::is_standard(node, "ArgMax") && model::int_attribute(node, "select_last_index", 0) == 0;
}

/// The choice among the distances that some node makes from this one's.
std::optional<size_t> choice_after(const model::Scope& scope, size_t choice) {
  for (const size_t update : scope.readers(scope.site(choice).node->input(0))) {
    for (const size_t reader : scope.readers(scope.site(update).node->output(0))) {
      if (is_choice(*scope.site(reader).node)) {
        return reader;
      }
    }
  }
  return std::nullopt;
}

/// What all steps subtract their sample from.
std::string find_points(const plan::Steps& steps) {
  for (const auto& [place, operand] : steps.operands) {
    const onnx::NodeProto& node = steps.node(1, place.first);
    const model::Type& type = steps.scope->find(node.input(place.second)).type;
    if (operand.kind == plan::Steps::Operand::Kind::kShared && model::is_standard(node, "Sub") && type.rank() == 3 &&
        type.element() == Proto::FLOAT) {
      return node.input(place.second);
    }
  }
  return "";
}

/// The indices that the first step reads, and that a node outside the steps collects.
std::string find_first(const plan::Steps& steps, const std::string& points) {
  const model::Scope& scope = *steps.scope;
  const auto is_outside = [&](size_t reader) { return !steps.step_of.contains(reader); };
  for (std::set<size_t, std::greater<>> pending = {steps.sites[0].back()}; !pending.empty();) {
    for (const std::string& name : scope.site(pending.extract(pending.begin()).value()).node->input()) {
      if (name == points || scope.find(name).is_static) {
        continue;
      }
      if (target::conditions::is_integer(scope.find(name).type.element()) &&
          std::ranges::any_of(scope.readers(name), is_outside)) {
        return name;
      }
      if (const std::optional<size_t> producer = scope.producer(name)) {
        pending.insert(*producer);
      }
    }
  }
  return "";
}

/// The first node after the last choice that joins it to others.
std::optional<size_t> find_collection(const model::Scope& scope, size_t choice) {
  constexpr int kMostNodes = 8;
  for (int count = 0; count < kMostNodes && !scope.readers(scope.site(choice).node->output(0)).empty(); ++count) {
    choice = scope.readers(scope.site(choice).node->output(0))[0];
    if (model::is_standard(*scope.site(choice).node, "Concat ScatterElements ScatterND")) {
      return choice;
    }
  }
  return std::nullopt;
}

bool complete(Loop& loop, const model::Scope& scope) {
  std::vector<std::string> results;
  for (const size_t choice : loop.choices) {
    results.push_back(scope.site(choice).node->output(0));
  }
  const std::optional<plan::Steps> steps = plan::find_steps(scope, results);
  const std::optional<size_t> last = find_collection(scope, loop.choices.back());
  const auto is_counter = [](const auto& entry) { return entry.second.kind == plan::Steps::Operand::Kind::kCounter; };
  if (!steps || !last || std::ranges::any_of(steps->operands, is_counter)) {
    return false;
  }
  loop.points = find_points(*steps);
  loop.first = find_first(*steps, loop.points);
  loop.last = *last;
  return !loop.points.empty() && target::conditions::is_integer(scope.site(*last).output(0).type.element());
}

/// In a graph whose shapes are fixed.
class Trial {
 public:
  Trial(const model::Graph& graph, const plan::Options& options, const Loop& loop)
      : graph_(graph),
        options_(options),
        scope_(graph.scopes().front()),
        loop_(loop),
        cloud_(scope_.find(loop.points).type.extents()) {}

  /// Sets `largest_square` from what the distances of an immense cloud are cut down to.
  bool holds(FurthestPoints& op) {
    if (cloud_.size() != 3 || std::ranges::min(cloud_) < 1 || cloud_[2] != 3 ||
        (!loop_.first.empty() && !has_one_for_each_cloud(loop_.first))) {
      return false;
    }
    const std::optional<Array> immense = start(0x1p60).of(loop_.last, choice(0).input(0));
    const double largest = immense ? std::ranges::max(op::values_of(*immense)) : 0;
    op.largest_square = largest > 0x1p100 ? INFINITY : static_cast<float>(largest);
    return op.validate().ok() && steps_agree(op, 0x1p-12) && steps_agree(op, 0x1p12) && collects_in_order();
  }

 private:
  const onnx::NodeProto& choice(size_t step) const { return *scope_.site(loop_.choices[step]).node; }

  bool has_one_for_each_cloud(const std::string& name) const {
    const model::Extents extents = scope_.find(name).type.extents();
    return extents == model::Extents{cloud_[0]} || extents == model::Extents{cloud_[0], 1};
  }

  Array indices_like(const std::string& name, const std::function<int64_t(int64_t cloud)>& index_of) const {
    Array indices = Array::zeros(scope_.find(name).type.element(), scope_.find(name).type.extents());
    for (int64_t cloud = 0; cloud < cloud_[0]; ++cloud) {
      indices.set(cloud, static_cast<double>(index_of(cloud)));
    }
    return indices;
  }

  int64_t first_of(int64_t cloud) const { return loop_.first.empty() ? 0 : (cloud + 1) % cloud_[1]; }

  plan::Constants start(double reach) {
    plan::Constants constants(graph_, options_);
    constants.assume(loop_.points, op::random_array(scope_.find(loop_.points).type, cloud_, reach, random_));
    if (!loop_.first.empty()) {
      constants.assume(loop_.first, indices_like(loop_.first, [&](int64_t cloud) { return first_of(cloud); }));
    }
    return constants;
  }

  /// Compares the distances, which tell far more apart than the choices would.
  bool steps_agree(const FurthestPoints& op, double reach) {
    constexpr size_t kSteps = 3;
    plan::Constants constants = start(reach);
    const std::vector<double> points = op::values_of(constants.of(loop_.last, loop_.points).value());
    std::vector<float> squares(cloud_[0] * cloud_[1], op.largest_square);
    std::vector<int64_t> chosen;
    for (int64_t cloud = 0; cloud < cloud_[0]; ++cloud) {
      chosen.push_back(first_of(cloud));
    }
    for (size_t step = 0; step < kSteps; ++step) {
      const std::optional<Array>& distances = constants.of(loop_.last, choice(step).input(0));
      const std::optional<Array>& next = constants.of(loop_.last, choice(step).output(0));
      if (!distances || !next || distances->extents != model::Extents{cloud_[0], cloud_[1]}) {
        return false;
      }
      for (int64_t index = 0; index < distances->size(); ++index) {
        const int64_t sample = index - index % cloud_[1] + chosen[index / cloud_[1]];
        squares[index] = std::min(squares[index], reference_square(&points[3 * index], &points[3 * sample]));
        if (!(std::abs(distances->get(index) - squares[index]) <= 1e-6 * squares[index])) {
          return false;
        }
      }
      chosen = next->integers();
    }
    return true;
  }

  bool collects_in_order() const {
    constexpr int64_t kLeastLabel = 1 << 20;
    const int64_t samples = std::ssize(loop_.choices) + 1;
    plan::Constants constants(graph_, options_);
    std::vector<int64_t> expected(cloud_[0] * samples);
    for (int64_t sample = loop_.first.empty() ? 1 : 0; sample < samples; ++sample) {
      const std::string& name = sample == 0 ? loop_.first : choice(sample - 1).output(0);
      const int64_t axis = model::int_attribute(choice(std::max<int64_t>(sample - 1, 0)), "axis", 0);
      if (!has_one_for_each_cloud(name) || (axis != 1 && axis != -1)) {
        return false;
      }
      constants.assume(name, indices_like(name, [&](int64_t cloud) {
                         return expected[cloud * samples + sample] = kLeastLabel + cloud * samples + sample;
                       }));
    }
    for (const size_t step : loop_.choices) {  // In turn, since each collection builds on the one before
      if (const std::optional<size_t> site = find_collection(scope_, step)) {
        constants.of(*site, scope_.site(*site).node->output(0));
      }
    }
    const std::optional<Array>& all = constants.of(loop_.last, scope_.site(loop_.last).node->output(0));
    return all && all->extents == model::Extents{cloud_[0], samples} && all->integers() == expected;
  }

  const model::Graph& graph_;
  const plan::Options& options_;
  const model::Scope& scope_;
  const Loop& loop_;
  model::Extents cloud_;
  std::mt19937 random_;
};

void write(model::Graph& graph, const Loop& loop, FurthestPoints op) {
  const model::Site& site = graph.sites()[loop.last];
  const model::Element element = site.output(0).type.element();
  model::Writer writer = graph.writer(loop.last);
  const Value points = plan::value_of(writer, site, loop.points);
  const Value indices = writer.tensor(writer.fresh_name("samples"), Proto::INT32);
  onnx::NodeProto node = model::make_node(FurthestPoints::kName, {points.name}, {indices.name});
  Value result = cast(indices, element);
  if (op.has_first) {  // A negative index counts from the end, but is listed as it is.
    const Value first = reshape(cast(plan::value_of(writer, site, loop.first), Proto::INT64), {-1});
    node.add_input(cast(where(less(first, first.like(0)), first + length_of(points, 1), first), Proto::INT32).name);
    result = model::concat({unsqueeze(cast(first, element), {1}), slice(result, 1, 1, op.samples)}, 1);
  }
  node.set_domain(model::kPluginDomain);
  node.set_name(graph.node_names.fresh(model::label_of(graph.node(loop.choices.back())) + "_fused"));
  op::write_attributes(op.attributes(), node);
  graph.add(loop.last, std::move(node), {loop.choices.back(), loop.last});
  writer.give(result, site.node->output(0));
  graph.add(loop.last, writer);
  graph.remove(loop.last);
}

}  // namespace

void replace_unrolled_sampling(plan::Planning& planning) {
  const plan::Options& options = planning.options;
  model::Graph& graph = planning.graph;
  const auto choices = std::ranges::count_if(graph.model().proto.graph().node(), is_choice);
  if (choices < plan::Steps::kFewest || options.only_selected || options.portable ||
      graph.sites()[0].opset < model::Writer::kOldestOpset) {
    return;
  }
  const model::Scope& scope = graph.scopes().front();
  plan::TrialGraphs trials(graph, planning.operators);
  std::set<size_t> seen;
  std::vector<std::pair<Loop, FurthestPoints>> found;
  for (const size_t start : scope.sites) {
    Loop loop;
    for (std::optional next = start; next && is_choice(graph.node(*next)) && seen.insert(*next).second;) {
      loop.choices.push_back(*next);
      next = choice_after(scope, *next);
    }
    if (std::ssize(loop.choices) < plan::Steps::kFewest || !complete(loop, scope)) {
      continue;
    }
    FurthestPoints op;
    op.samples = static_cast<int32_t>(loop.choices.size()) + 1;
    op.has_first = !loop.first.empty();
    op.fp32_points = true;
    const auto holds = [&](const model::Graph& fixed) { return Trial(fixed, options, loop).holds(op); };
    if (!trials.all_of(scope.find(loop.points).type, holds)) {
      continue;
    }
    const model::Site& last = scope.site(loop.last);
    plan::Diagnosis& diagnosis = planning.diagnoses.emplace_back(plan::diagnosis_of(last));
    diagnosis.problem = {target::Verdict::kSlow,
                         "it ends a furthest point sampling, with several layers for each sample", target::kNever};
    diagnosis.remedy = plan::Remedy::kTuned;
    diagnosis.plugin = FurthestPoints::kName;
    if (options.optimizes(*last.node)) {
      found.emplace_back(std::move(loop), op);
    } else {
      diagnosis.leave_slow();
    }
  }
  for (const auto& [loop, op] : found) {
    write(graph, loop, op);
  }
  if (!found.empty()) {
    graph.commit();
  }
}

}  // namespace plugsmith::points
