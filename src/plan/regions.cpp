#include "plan/regions.h"

#include <numeric>

#include "base/text.h"
#include "model/definitions.h"
#include "plan/extract.h"
#include "plan/legacy.h"
#include "plan/limits.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;
using Sites = std::vector<size_t>;

constexpr size_t kMostNodes = 48;  // Of a region, to keep its code readable and quick to compile

/// Rounded or carried at some cost on a boundary, so a region takes in the nodes on both sides.
bool is_awkward(model::Element element) { return element != Proto::BOOL && compiler::carrier_of(element) != element; }

bool is_foreign_to_tensorrt(model::Element element) {
  return element == Proto::INT16 || element == Proto::UINT16 || element == Proto::UINT32 || element == Proto::UINT64;
}

bool takes_as_shape(const onnx::NodeProto& node, const std::string& name) {
  for (int input = 0; input < node.input_size(); ++input) {
    if (node.input(input) == name && model::is_shape_operand(node, input)) {
      return true;
    }
  }
  return false;
}

struct Outcome {
  std::shared_ptr<const compiler::Compiled> compiled;
  std::string refusal = {};
  int node = -1;
};

/// Equal regions are compiled once.
using Outcomes = std::map<std::string, Outcome>;

class Former {
 public:
  Former(const Dataflow& flow, const Selection& selection, Needs& needs, Outcomes& outcomes)
      : flow_(flow), selection_(selection), needs_(needs), outcomes_(outcomes) {}

  std::vector<Fusion> form() {
    for (const size_t index : flow_.sites) {
      if (const auto need = needs_.find(index); need != needs_.end() && need->second.remedy == Remedy::kNone) {
        admit(index, need->second);
      }
    }
    grow();
    for (const size_t member : std::set(members_)) {
      if (sizes_native_node(member)) {
        members_.erase(member);
        give_up(member,
                "it computes a shape, which no plugin's output can be; compute that with nodes that TensorRT has");
      }
    }
    for (const Sites& group : groups()) {
      for (size_t first = 0; first < group.size(); first += kMostNodes) {
        settle({group.begin() + static_cast<int64_t>(first),
                group.begin() + static_cast<int64_t>(std::min(first + kMostNodes, group.size()))});
      }
    }
    return std::move(fusions_);
  }

 private:
  const onnx::NodeProto& node(size_t index) const { return *flow_.site(index).node; }

  bool is_compilable(size_t index) const {
    const onnx::NodeProto& own = node(index);
    const int opset = model::opset_of(flow_.analysis.model().opset_import(), own.domain());
    const bool is_closed = model::subgraphs_of(own).empty() ||  // Control flow stays with TensorRT.
                           (model::has_definition(own, opset) && std::ssize(model::reads_of(own)) <= own.input_size() &&
                            !own.op_type().starts_with("Sequence"));
    return compiler::knows(own, opset) && is_closed && !model::is_standard(own, "Constant");
  }

  /// A node that TensorRT can import is then left to it.
  void give_up(size_t index, const std::string& reason) {
    Need& need = needs_.at(index);
    need.remedy = need.problem ? Remedy::kNone : Remedy::kNative;
    need.advice = need.advice.empty() ? reason : need.advice;
    if (!need.problem && !need.is_chosen) {
      needs_.erase(index);
    }
  }

  void admit(size_t index, const Need& need) {
    if (need.is_users) {
      give_up(index, "");
    } else if (selection_.tpat_names && !need.is_chosen) {
      give_up(index, "it was not chosen; add it to -n, or use `plugsmith build`");
    } else if (!is_compilable(index)) {
      needs_.at(index).wants_spec = need.problem && suits_spec(flow_.site(index));
      give_up(index, need.problem ? advise(node(index), need, selection_) : "plugsmith has no kernel for it");
    } else if (!need.problem && flow_.makes_shape(index)) {
      give_up(index, "it computes a shape, which TensorRT must do itself");
    } else if (selection_.target.is_legacy() && flow_.site(index).in_loop()) {
      give_up(index, kNoPluginsInLoops);
    } else if (flow_.site(index).in_subgraph() && model::is_data_dependent(node(index))) {
      give_up(index,
              "TensorRT allows no plugin with a data-dependent size inside If or Loop, and its inputs are made there; "
              "move it out of the body");
    } else {
      members_.insert(index);
    }
  }

  void grow() {
    for (Sites pending(members_.begin(), members_.end()); !pending.empty() && !selection_.tpat_names;) {
      const onnx::NodeProto& own = node(pending.back());
      pending.pop_back();
      for (const auto* names : {&own.input(), &own.output()}) {
        for (const std::string& name : *names) {
          const auto producer = flow_.producer(name);
          const model::Scope::Tensor& tensor = flow_.tensor(name);
          if (!producer || !is_awkward(tensor.type.element()) || tensor.is_constant || flow_.readers(name).empty()) {
            continue;
          }
          Sites neighbours = flow_.readers(name);
          neighbours.push_back(*producer);
          std::ranges::copy_if(neighbours, std::back_inserter(pending), [&](size_t other) { return take_in(other); });
        }
      }
    }
  }

  /// Whether the node's result becomes a shape that a node takes which stays with TensorRT.
  bool sizes_native_node(size_t index) const {
    std::set<size_t> seen;
    for (Sites pending = {index}; !pending.empty();) {
      const size_t maker = pending.back();
      pending.pop_back();
      if (!flow_.makes_shape(maker) || !seen.insert(maker).second) {
        continue;
      }
      for (const std::string& name : node(maker).output()) {
        for (const size_t reader : flow_.readers(name)) {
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
    if (needs_.contains(index) || !is_compilable(index) || flow_.makes_shape(index) ||
        model::reads_only_shape(node(index)) || model::is_data_dependent(node(index))) {
      return false;
    }
    needs_[index] = need_of(flow_.site(index));
    return members_.insert(index).second;
  }

  /// The nodes that this one waits for. A member looks through the shape computations that it will repeat.
  std::set<size_t> sources_of(size_t index) const {
    std::set<size_t> sources;
    std::set<size_t> seen;
    for (Sites pending = {index}; !pending.empty();) {
      const std::vector<std::string> reads = model::reads_of(node(pending.back()));
      pending.pop_back();
      for (const std::string& name : reads) {
        if (const auto producer = flow_.producer(name); producer && seen.insert(*producer).second) {
          const bool is_lent = members_.contains(index) && !members_.contains(*producer) && flow_.can_lend(*producer);
          is_lent ? pending.push_back(*producer) : void(sources.insert(*producer));
        }
      }
    }
    return sources;
  }

  /// A node's depth counts how often a path to it has left a region. Members of equal depth can share one.
  std::vector<Sites> groups() const {
    std::map<size_t, int> depths;
    std::map<size_t, std::set<size_t>> sources;
    std::map<size_t, Sites> followers;
    const auto step = [&](size_t from, size_t to) {
      return members_.contains(from) &&
                     (!members_.contains(to) || model::is_data_dependent(node(from)) || selection_.tpat_names)
                 ? 1
                 : 0;
    };
    for (const size_t index : members_.empty() ? Sites() : flow_.sites) {
      for (const size_t source : sources[index] = sources_of(index)) {
        depths[index] = std::max(depths[index], depths[source] + step(source, index));
        followers[source].push_back(index);
      }
    }
    for (auto member = members_.rbegin(); member != members_.rend(); ++member) {  // Each waits for its first reader.
      int latest = INT32_MAX;
      std::ranges::for_each(followers[*member],
                            [&](size_t next) { latest = std::min(latest, depths[next] - step(*member, next)); });
      const bool joins = std::ranges::any_of(sources[*member], [&](size_t source) {
        return members_.contains(source) && depths[source] == depths[*member];
      });
      depths[*member] = latest == INT32_MAX || joins ? depths[*member] : latest;
    }
    std::map<size_t, size_t> leaders;
    const std::function<size_t(size_t)> leader = [&](size_t index) {
      return leaders.contains(index) ? leaders[index] = leader(leaders[index]) : index;
    };
    for (const size_t member : members_) {
      for (const size_t source : sources[member]) {
        if (members_.contains(source) && depths[source] == depths[member] && leader(source) != leader(member)) {
          leaders.emplace(std::max(leader(source), leader(member)), std::min(leader(source), leader(member)));
        }
      }
    }
    std::map<size_t, Sites> by_leader;
    std::ranges::for_each(members_, [&](size_t member) { by_leader[leader(member)].push_back(member); });
    std::vector<Sites> all;
    std::ranges::transform(by_leader, std::back_inserter(all), [](const auto& entry) { return entry.second; });
    return all;
  }

  Outcome attempt(const compiler::Region& region, const Sites& sites) {
    for (const onnx::ValueInfoProto& value : region.value_info()) {
      const model::Scope::Tensor& tensor = flow_.tensor(value.name());
      if (is_foreign_to_tensorrt(tensor.type.element()) && !tensor.is_constant &&
          (!flow_.producer(value.name()) || flow_.is_output(value.name()))) {
        return {nullptr, fmt::format("{} enters or leaves its graph as {}, which TensorRT lacks; make it int32 or "
                                     "int64 there, and cast it inside",
                                     quote(value.name()), model::name_of(tensor.type.element()))};
      }
    }
    const std::string& label = needs_.at(sites[0]).name;
    const bool is_named = selection_.tpat_names && selection_.tpat_names->contains(label);
    const auto [entry, is_new] =
        outcomes_.try_emplace(compiler::fingerprint(region) + (is_named ? selection_.tpat_names->at(label) : ""));
    try {
      if (is_new) {
        entry->second.compiled =
            std::make_shared<compiler::Compiled>(compiler::compile(region, selection_.plugin_name(label)));
      }
    } catch (const compiler::NodeRefusal& refusal) {
      entry->second = {nullptr, refusal.what(), refusal.node};
    } catch (const compiler::Refusal& refusal) {
      entry->second = {nullptr, refusal.what()};
    }
    const auto& compiled = entry->second.compiled;
    std::string excess = compiled != nullptr ? beyond_limits(region, *compiled, selection_.target) : "";
    excess = compiled != nullptr && excess.empty() ? unfit_source_of_sizes(region, compiled->sizes) : excess;
    return excess.empty() ? entry->second : Outcome{nullptr, excess};
  }

  std::string unfit_source_of_sizes(const compiler::Region& region, const onnx::FunctionProto& sizes) const {
    for (int index = 0; index < region.input_size(); ++index) {
      const model::Scope::Tensor& tensor = flow_.tensor(region.input(index));
      const auto reads_values = [&](const onnx::NodeProto& own) {
        return !model::reads_only_shape(own) && std::ranges::count(own.input(), sizes.input(index)) > 0;
      };
      if (std::ranges::none_of(sizes.node(), reads_values)) {
        continue;
      }
      if (tensor.is_model_input && model::is_float(tensor.type.element())) {
        return fmt::format(
            "TensorRT cannot size a tensor by the floating-point input {}; make that a constant, or declare the "
            "output's shape",
            quote(region.input(index)));
      }
      if (selection_.target.is_legacy() &&
          !can_size_legacy_tensor(*flow_.site(flow_.sites[0]).scope, region.input(index))) {
        return fmt::format(
            "{} comes from a loop or a floating-point input, and so can size no tensor before TensorRT 10.0; give "
            "the output a fixed size, or use --trt 10.0 or later",
            quote(region.input(index)));
      }
    }
    return "";
  }

  /// A region that is refused is cut before and after the node to blame, or else in half.
  void settle(const Sites& sites) {
    compiler::Region region =
        extract_region(flow_, sites, {true, !selection_.portable, selection_.target.is_legacy()}, members_);
    Outcome outcome = attempt(region, sites);
    if (outcome.compiled == nullptr && sites.size() == 1) {
      region = extract_region(flow_, sites, {false, !selection_.portable, selection_.target.is_legacy()});
      outcome = attempt(region, sites);
    }
    if (outcome.compiled != nullptr) {
      accept({sites, flow_.site(sites[0]).in_subgraph(), std::move(region), outcome.compiled});
    } else if (sites.size() == 1) {
      give_up(sites[0], outcome.refusal);
    } else {
      const auto before = std::count_if(region.node().begin(), region.node().begin() + std::max(outcome.node, 0),
                                        [](const auto& own) { return !own.name().empty(); });
      const auto cut = sites.begin() + (outcome.node < 0 ? std::ssize(sites) / 2
                                                         : std::clamp<int64_t>(before, 1, std::ssize(sites) - 1));
      settle({sites.begin(), cut});
      settle({cut, sites.end()});
    }
  }

  void accept(Fusion fusion) {
    std::vector<model::Type> crossing;
    for (const onnx::ValueInfoProto& value : fusion.region.value_info()) {
      crossing.emplace_back(value.doc_string() != compiler::kPacked ? &value.type() : nullptr);
    }
    for (const size_t index : fusion.sites) {
      Need& need = needs_.at(index);
      need.remedy = Remedy::kGenerated;
      need.plugin = fusion.compiled->name;
      need.advice.clear();
      need.caveat = narrowing_caveat(crossing, selection_.target);
    }
    fusions_.push_back(std::move(fusion));
  }

  const Dataflow& flow_;
  const Selection& selection_;
  Needs& needs_;
  Outcomes& outcomes_;
  std::set<size_t> members_;
  std::vector<Fusion> fusions_;
};

}  // namespace

std::vector<Fusion> form_regions(const model::Analysis& analysis, const Selection& selection, Needs& needs) {
  Outcomes outcomes;
  std::vector<Fusion> fusions;
  for (Sites& sites : needs.empty() ? std::vector<Sites>() : analysis.sites_by_graph()) {
    const Dataflow flow(analysis, std::move(sites));
    std::ranges::move(Former(flow, selection, needs, outcomes).form(), std::back_inserter(fusions));
  }
  return fusions;
}

}  // namespace plugsmith::plan
