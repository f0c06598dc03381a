#include "plan/pattern.h"

#include "model/definitions.h"

namespace plugsmith::plan {
namespace {

// These bound the work on graphs that only look like a pattern.
constexpr size_t kLongestEdge = 12;
constexpr int kMostVisits = 8192;
constexpr size_t kMostBindings = 1024;

bool is_among(const onnx::NodeProto& node, const std::vector<std::string>& op_types) {
  return model::is_standard(node.domain()) && node.input_size() > 0 && std::ranges::count(op_types, node.op_type()) > 0;
}

bool keeps_all_values(const onnx::NodeProto& node) {
  return (model::is_reshaping(node) || model::is_standard(node, "Cast Transpose")) && node.input_size() > 0;
}

bool is_scalar_constant(const model::Site& site, int input) {
  const model::Scope::Tensor& tensor = site.input(input);
  const bool is_static = tensor.producer != nullptr && is_among(*tensor.producer, {"CastLike"})
                             ? site.scope->find(tensor.producer->input(0)).is_static
                             : tensor.is_static;
  return is_static && tensor.type.rank() == std::ranges::count(tensor.type.extents(), 1);
}

class Finder {
 public:
  explicit Finder(const model::Scope& scope) : scope_(scope) {}

  struct Found {
    std::vector<size_t> sites;
    std::map<std::string, std::vector<Binding::Source>> sources;
  };

  bool match_node(const PatternTree& tree, size_t site, Found& found) {
    const onnx::NodeProto& node = *scope_.site(site).node;
    const bool is_concat = is_among(node, {"Concat"});
    const int count = is_concat ? node.input_size() : static_cast<int>(tree.operands.size());
    const int orders = is_among(node, {"Add", "Mul"}) ? 2 : 1;
    for (int order = 0; order < orders && is_among(node, {tree.name}) && node.input_size() >= count; ++order) {
      Found further = found;
      further.sites.push_back(site);
      int operand = 0;
      while (operand < count &&
             match(tree.operands[is_concat ? 0 : operand], node.input(operand ^ order), further, 0)) {
        ++operand;
      }
      if (operand == count) {
        found = std::move(further);
        return true;
      }
    }
    return false;
  }

  /// The tensor, and its rearrangements as long as there is no other reader of the values. The last comes first.
  std::vector<std::string> results_of(const std::string& tensor) const {
    std::vector<std::string> results = {tensor};
    while (results.size() < kLongestEdge) {
      std::vector<size_t> readers = scope_.readers(results.front());
      std::erase_if(readers, [&](size_t reader) { return model::reads_only_shape(*scope_.site(reader).node); });
      if (readers.size() != 1 || !keeps_all_values(*scope_.site(readers[0]).node)) {
        break;
      }
      results.insert(results.begin(), scope_.site(readers[0]).node->output(0));
    }
    return results;
  }

 private:
  bool rearranges(const model::Site& site) const {
    return keeps_all_values(*site.node) || is_among(*site.node, {"Pad", "Slice", "Split"}) ||
           (is_among(*site.node, {"Gather"}) && is_scalar_constant(site, 1)) ||
           (is_among(*site.node, {"Concat"}) && site.node->input_size() == 1);
  }

  bool match(const PatternTree& tree, const std::string& tensor, Found& found, size_t length) {
    if (tree.operands.empty()) {
      const std::vector<Binding::Source> own = trail_of(tensor, tree.through);
      auto& shared = found.sources.try_emplace(tree.name, own).first->second;
      std::erase_if(shared, [&](const auto& source) {
        return std::ranges::count(own, source.tensor, &Binding::Source::tensor) == 0;
      });
      return !shared.empty();
    }
    const std::optional<size_t> producer = scope_.producer(tensor);
    if (!producer || length > kLongestEdge || ++visits_ > kMostVisits) {
      return false;
    }
    const onnx::NodeProto& node = *scope_.site(*producer).node;
    const auto matches = [&](const std::string& input) { return match(tree, input, found, length + 1); };
    if (is_among(node, {"Concat"})) {
      return std::ranges::all_of(node.input(), matches);
    }
    return rearranges(scope_.site(*producer)) ? matches(node.input(0)) : match_node(tree, *producer, found);
  }

  std::vector<Binding::Source> trail_of(const std::string& tensor, const std::vector<std::string>& through) const {
    std::vector<Binding::Source> trail = {{tensor, 0}};
    for (auto producer = scope_.producer(tensor); producer && trail.size() < kLongestEdge;
         producer = scope_.producer(trail.back().tensor)) {
      const model::Site& site = scope_.site(*producer);
      const int operand = site.node->input_size() == 2 && is_scalar_constant(site, 0) ? 1 : 0;
      if (rearranges(site)) {
        trail.push_back({site.node->input(0), trail.back().steps});
      } else if (is_among(*site.node, through) &&
                 (site.node->input_size() == 1 || is_scalar_constant(site, 1 - operand))) {
        trail.push_back({site.node->input(operand), trail.back().steps + 1});
      } else {
        break;
      }
    }
    std::ranges::stable_sort(trail, std::greater(), &Binding::Source::steps);
    return trail;
  }

  const model::Scope& scope_;
  int visits_ = 0;
};

}  // namespace

std::optional<Occurrence> find_tree(const model::Scope& scope, const PatternTree& tree, size_t root) {
  Finder finder(scope);
  Finder::Found found;
  if (!finder.match_node(tree, root, found)) {
    return std::nullopt;
  }
  Binding common;
  for (const size_t site : found.sites) {
    common.nodes[scope.site(site).node->op_type()].push_back(scope.site(site).node);
  }
  std::vector<Binding> bindings;
  for (const std::string& result : finder.results_of(scope.site(root).node->output(0))) {
    bindings.emplace_back(common).output = result;
  }
  for (const auto& [name, candidates] : found.sources) {
    for (const Binding& partial : std::exchange(bindings, {})) {
      for (size_t index = 0; index < candidates.size() && bindings.size() < kMostBindings; ++index) {
        bindings.emplace_back(partial).sources[name] = candidates[index];
      }
    }
  }
  return Occurrence{std::move(found.sites), std::move(bindings)};
}

}  // namespace plugsmith::plan
