#include "plan/regions.h"

#include "base/disjoint_sets.h"
#include "model/definitions.h"
#include "plan/fusions.h"
#include "plan/generated.h"
#include "plan/limits.h"
#include "plan/neighbours.h"
#include "plan/outline.h"
#include "plan/quantized_ports.h"
#include "target/control_flow.h"

namespace plugsmith::plan {
namespace {

using Sites = std::vector<size_t>;

// The most nodes of a region, which keep its code readable and quick to compile
constexpr size_t kMostNodes = 48;
constexpr size_t kMostOptimizedNodes = 80;

bool takes_as_shape(const onnx::NodeProto& node, const std::string& name) {
  for (int input = 0; input < node.input_size(); ++input) {
    if (node.input(input) == name && model::is_shape_operand(node, input)) {
      return true;
    }
  }
  return false;
}

/// Works on one scope. The members are the nodes that are to be in some region.
class RegionFormer {
 public:
  RegionFormer(const model::Scope& scope, const Options& options, Diagnoses& diagnoses, RegionCompiler& compiler)
      : scope_(scope), options_(options), diagnoses_(diagnoses), compiler_(compiler) {}

  std::vector<PluginCall> form() {
    for (const size_t index : scope_.sites) {
      if (const auto diagnosis = diagnoses_.find(index);
          diagnosis != diagnoses_.end() && diagnosis->second.remedy == Remedy::kNone) {
        admit(index, diagnosis->second);
      }
    }
    if (members_.empty()) {
      return {};
    }
    if (!options_.only_selected && options_.fuses) {
      grow();
    }
    for (const size_t member : std::set(members_)) {
      if (sizes_native_node(member)) {
        members_.erase(member);
        give_up(member,
                "it computes a shape, which no plugin's output can be; compute that with nodes that TensorRT has");
      }
    }
    if (options_.optimize && !options_.only_selected && options_.fuses) {
      take_in_neighbours();
      take_in_quantization();
    }
    const size_t most = options_.optimize ? kMostOptimizedNodes : kMostNodes;
    for (const Sites& group : groups()) {
      for (size_t first = 0; first < group.size(); first += most) {
        settle({group.begin() + static_cast<int64_t>(first),
                group.begin() + static_cast<int64_t>(std::min(first + most, group.size()))});
      }
    }
    return std::move(calls_);
  }

 private:
  const onnx::NodeProto& node(size_t index) const { return *scope_.site(index).node; }

  bool is_compilable(size_t index) const {
    const onnx::NodeProto& own = node(index);
    const int opset = model::opset_of(*scope_.opsets, own.domain());
    if (model::is_standard(own, "Loop Scan")) {
      return is_plain_loop(scope_.site(index), diagnoses_);
    }
    const bool is_closed = model::subgraphs_of(own).empty() ||  // If stays with TensorRT.
                           (model::has_definition(own, opset) && std::ssize(model::reads_of(own)) <= own.input_size() &&
                            !own.op_type().starts_with("Sequence"));
    return compiler::knows(own, opset) && is_closed && !model::is_standard(own, "Constant");
  }

  /// A node that TensorRT can import is then left to it.
  void give_up(size_t index, const std::string& reason) {
    Diagnosis& diagnosis = diagnoses_.at(index);
    diagnosis.remedy = diagnosis.problem ? Remedy::kNone : Remedy::kNative;
    diagnosis.advice = diagnosis.advice.empty() ? reason : diagnosis.advice;
    if (!diagnosis.problem && !diagnosis.is_selected) {
      diagnoses_.erase(index);
    }
  }

  void admit(size_t index, Diagnosis& diagnosis) {
    const model::Site& site = scope_.site(index);
    if (diagnosis.is_requested || diagnosis.is_invalid) {
      give_up(index, "");
    } else if (options_.only_selected && !diagnosis.is_selected) {
      give_up(index, "it was not chosen; add it to -n, or use `plugsmith build`");
    } else if (!is_compilable(index)) {
      if (diagnosis.problem) {
        advise(diagnosis, site, options_);
      }
      give_up(index, "plugsmith has no kernel for it");
    } else if (!diagnosis.problem && scope_.makes_shape(index)) {
      give_up(index, "it computes a shape, which TensorRT must do itself");
    } else if (const std::string reason = beyond_limits(site, options_.target); !reason.empty()) {
      give_up(index, reason);
    } else if (target::has_varying_shape(site)) {
      give_up(index, "a plugin's shapes cannot change there either; give the loop's tensors fixed shapes");
    } else if (site.in_subgraph() && model::is_data_dependent(node(index))) {
      give_up(index,
              "TensorRT allows no plugin with a data-dependent size inside If or Loop, and its inputs are made there; "
              "move it out of the body");
    } else {
      members_.insert(index);
    }
  }

  /// Takes in the nodes on the other side of each tensor that should not cross a boundary.
  void grow() {
    for (Sites pending(members_.begin(), members_.end()); !pending.empty();) {
      const onnx::NodeProto& own = node(pending.back());
      pending.pop_back();
      for (const auto* names : {&own.input(), &own.output()}) {
        for (const std::string& name : *names) {
          const auto producer = scope_.producer(name);
          const model::Scope::Tensor& tensor = scope_.find(name);
          if (!producer || !is_costly_to_carry(tensor.type.element()) || tensor.is_constant ||
              scope_.readers(name).empty()) {
            continue;
          }
          Sites neighbours = scope_.readers(name);
          neighbours.push_back(*producer);
          std::ranges::copy_if(neighbours, std::back_inserter(pending), [&](size_t other) { return take_in(other); });
        }
      }
    }
  }

  bool is_cheap(size_t index) const {
    return !diagnoses_.contains(index) && is_cheap_to_fuse(scope_.site(index), options_);
  }

  /// Whether fusing the tensor's maker with its readers keeps it out of memory.
  bool would_vanish(const std::string& name, bool may_take_readers) const {
    return !scope_.is_output(name) && std::ranges::all_of(scope_.readers(name), [&](size_t reader) {
      return members_.contains(reader) || model::reads_only_shape(node(reader)) ||
             (may_take_readers && is_cheap(reader));
    });
  }

  /// The neighbours of a member whose fusion saves a pass over memory. TensorRT's own epilogues are free already.
  Sites cheap_neighbours(size_t member) const {
    Sites found;
    for (const std::string& name : node(member).output()) {
      if (!name.empty() && !model::is_data_dependent(node(member)) && would_vanish(name, true)) {
        std::ranges::copy_if(scope_.readers(name), std::back_inserter(found),
                             [&](size_t one) { return is_cheap(one); });
      }
    }
    for (const std::string& name : node(member).input()) {
      const std::optional<size_t> producer = scope_.producer(name);
      if (producer && is_cheap(*producer) && !follows_product(scope_, name) &&
          std::ranges::all_of(node(*producer).output(), [&](const auto& one) { return would_vanish(one, false); })) {
        found.push_back(*producer);
      }
    }
    return found;
  }

  void take_in_neighbours() {
    for (Sites pending(members_.begin(), members_.end()); !pending.empty();) {
      const size_t member = pending.back();
      pending.pop_back();
      for (const size_t neighbour : cheap_neighbours(member)) {
        if (take_in(neighbour)) {
          neighbours_.insert(neighbour);
          pending.push_back(neighbour);
        }
      }
    }
  }

  /// A group between DequantizeLinear and QuantizeLinear nodes takes those in, and so reads and writes int8.
  void take_in_quantization() {
    for (const Sites& group : groups()) {
      for (const size_t site : quantization_around(scope_, group, options_)) {
        if (take_in(site)) {
          neighbours_.insert(site);
        }
      }
    }
  }

  compiler::Region region_of(const Sites& sites, bool repeats) const {
    const std::set<size_t> none;  // A temporary in its place would have the condition copy the members.
    compiler::Region region =
        outline(scope_, sites, {options_.target, !options_.portable, repeats}, repeats ? members_ : none);
    if (options_.optimize) {
      mark_quantized_ports(region, scope_);
    }
    return region;
  }

  /// Whether the node's result becomes a shape that a node takes which stays with TensorRT.
  bool sizes_native_node(size_t index) const {
    std::set<size_t> seen;
    for (Sites pending = {index}; !pending.empty();) {
      const size_t maker = pending.back();
      pending.pop_back();
      if (!scope_.makes_shape(maker) || !seen.insert(maker).second) {
        continue;
      }
      for (const std::string& name : node(maker).output()) {
        for (const size_t reader : scope_.readers(name)) {
          if (members_.contains(reader) || model::reads_only_shape(node(reader))) {
            continue;
          }
          if (takes_as_shape(node(reader), name)) {
            return true;
          }
          pending.push_back(reader);
        }
      }
    }
    return false;
  }

  bool take_in(size_t index) {
    if (diagnoses_.contains(index) || !is_compilable(index) || scope_.makes_shape(index) ||
        model::reads_only_shape(node(index)) || model::is_data_dependent(node(index))) {
      return false;
    }
    diagnoses_[index] = diagnosis_of(scope_.site(index));
    return members_.insert(index).second;
  }

  /// The nodes that this one waits for. A member looks through the shape steps that it will repeat.
  std::set<size_t> sources_of(size_t index) const {
    std::set<size_t> sources;
    std::set<size_t> seen;
    for (Sites pending = {index}; !pending.empty();) {
      const std::vector<std::string> reads = model::reads_of(node(pending.back()));
      pending.pop_back();
      for (const std::string& name : reads) {
        const std::optional<size_t> producer = scope_.producer(name);
        if (!producer || !seen.insert(*producer).second) {
          continue;
        }
        if (members_.contains(index) && !members_.contains(*producer) && is_shape_step(scope_, *producer)) {
          pending.push_back(*producer);
        } else {
          sources.insert(*producer);
        }
      }
    }
    return sources;
  }

  /// 1 if the edge must leave a region, and else 0.
  int exits(size_t from, size_t to) const {
    const bool can_stay = options_.fuses && members_.contains(to) && !model::is_data_dependent(node(from));
    return members_.contains(from) && !can_stay ? 1 : 0;
  }

  /// A node's depth counts how often a path to it has left a region. Members of equal depth can share one.
  std::map<size_t, int> depths_of(const std::map<size_t, std::set<size_t>>& sources) const {
    std::map<size_t, int> depths;
    std::map<size_t, Sites> followers;
    for (const auto& [index, own] : sources) {
      for (const size_t source : own) {
        depths[index] = std::max(depths[index], depths[source] + exits(source, index));
        followers[source].push_back(index);
      }
    }
    for (auto member = members_.rbegin(); member != members_.rend(); ++member) {  // Each waits for its first reader.
      int latest = INT32_MAX;
      for (const size_t next : followers[*member]) {
        latest = std::min(latest, depths[next] - exits(*member, next));
      }
      const bool joins_source = std::ranges::any_of(sources.at(*member), [&](size_t source) {
        return members_.contains(source) && depths[source] == depths[*member];
      });
      if (latest != INT32_MAX && !joins_source) {
        depths[*member] = latest;
      }
    }
    return depths;
  }

  /// The connected sets of members of equal depth.
  std::vector<Sites> groups() const {
    std::map<size_t, std::set<size_t>> sources;
    for (const size_t index : scope_.sites) {
      sources[index] = sources_of(index);
    }
    std::map<size_t, int> depths = depths_of(sources);
    DisjointSets sets;
    for (const size_t member : members_) {
      sets.join(member, member);
      for (const size_t source : sources[member]) {
        if (members_.contains(source) && depths[source] == depths[member]) {
          sets.join(source, member);
        }
      }
    }
    return sets.all();
  }

  /// A region that is refused is cut before and after the node to blame, or else in half.
  void settle(const Sites& sites) {
    if (std::ranges::all_of(sites, [&](size_t site) { return neighbours_.contains(site); })) {
      std::ranges::for_each(sites, [&](size_t site) { diagnoses_.erase(site); });  // They are TensorRT's after all.
      return;
    }
    const compiler::Region region = region_of(sites, true);
    auto outcome = compiler_.call_for(region, scope_, sites);
    if (std::holds_alternative<RegionRefusal>(outcome) && sites.size() == 1) {
      outcome = compiler_.call_for(region_of(sites, false), scope_, sites);
    }
    if (auto* call = std::get_if<PluginCall>(&outcome)) {
      accept(sites, std::move(*call));
      return;
    }
    const RegionRefusal& refusal = std::get<RegionRefusal>(outcome);
    if (sites.size() == 1) {
      give_up(sites[0], refusal.reason);
      return;
    }
    int64_t before = std::ssize(sites) / 2;
    if (refusal.node >= 0) {
      before = std::count_if(region.nodes.begin(), region.nodes.begin() + refusal.node,
                             [](const onnx::NodeProto& own) { return !own.name().empty(); });
    }
    const auto cut = sites.begin() + std::clamp<int64_t>(before, 1, std::ssize(sites) - 1);
    settle({sites.begin(), cut});
    settle({cut, sites.end()});
  }

  void accept(const Sites& sites, PluginCall call) {
    for (const size_t index : sites) {
      Diagnosis& diagnosis = diagnoses_.at(index);
      diagnosis.remedy = Remedy::kGenerated;
      diagnosis.plugin = call.implementation->plugin().name;
      diagnosis.advice.clear();
      diagnosis.caveat = narrowing_caveat(call.boundary);
    }
    calls_.push_back(std::move(call));
  }

  const model::Scope& scope_;
  const Options& options_;
  Diagnoses& diagnoses_;
  RegionCompiler& compiler_;
  std::set<size_t> members_;
  std::set<size_t> neighbours_;  ///< The members that are only worth fusing with others
  std::vector<PluginCall> calls_;
};

}  // namespace

std::vector<PluginCall> form_regions(const model::Graph& graph, const Options& options,
                                     const Combinations& combinations, Diagnoses& diagnoses) {
  RegionCompiler compiler(options, combinations);
  std::vector<PluginCall> calls;
  for (const model::Scope& scope : graph.scopes()) {
    std::ranges::move(RegionFormer(scope, options, diagnoses, compiler).form(), std::back_inserter(calls));
  }
  return calls;
}

}  // namespace plugsmith::plan
