// TensorRT 8 folds little more than the rearrangement of a weight. It computes coordinate grids, masks and position
// embeddings anew in every run. It also fuses no bias that comes through an Identity, as exporters write equal weights.
#include <unordered_set>

#include "plan/neighbours.h"
#include "plan/rewrites/round.h"

namespace plugsmith::plan {
namespace {

constexpr int64_t kLargestOperand = 1 << 14;  // A larger initializer is a learned weight, which stays as it is.
constexpr int64_t kMostInAll = 1 << 24;       // The elements by which the model may grow

class Folder {
 public:
  explicit Folder(Round& round) : round_(round), scope_(round.graph.scopes().front()) {
    for (const size_t index : scope_.sites) {
      classify(round.site(index));
    }
  }

  /// Folds the last nodes before the tensor that can be folded.
  void fold_before(const std::string& name) {
    const std::optional<size_t> producer = scope_.producer(name);
    const bool is_copy = producer && copies_small_weight(round_.site(*producer));
    if (!producer || !(computed_.contains(name) || is_copy) || !seen_.insert(*producer).second) {
      return;
    }
    const onnx::NodeProto& node = *round_.site(*producer).node;
    if ((is_copy || is_worth_folding(node)) && may_fold(node) && grown_ < kMostInAll && fold_node(round_, *producer)) {
      grown_ += round_.constants.of(*producer, name).value().size();
      return;
    }
    for (const std::string& input : node.input()) {
      fold_before(input);
    }
  }

 private:
  static bool reads(const onnx::NodeProto& node, const std::unordered_set<std::string>& names) {
    return std::ranges::any_of(node.input(), [&](const std::string& name) { return names.contains(name); });
  }

  static bool copies_small_weight(const model::Site& site) {
    return model::is_standard(*site.node, "Identity") && site.input(0).is_constant &&
           model::volume(site.input(0).type.extents()) <= kLargestOperand;
  }

  void classify(const model::Site& site) {
    const onnx::NodeProto& node = *site.node;
    if (site.output(0).is_constant && round_.graph.is_added(site.id)) {
      grown_ += model::volume(site.output(0).type.extents());
    }
    if (!site.output(0).is_static || site.output(0).known_values()) {  // Shapes cost TensorRT nothing.
      return;
    }
    const auto is_weight = [&](const std::string& name) {
      const model::Scope::Tensor& tensor = scope_.find(name);
      return tensor.is_constant && !scope_.producer(name) && model::volume(tensor.type.extents()) > kLargestOperand;
    };
    if (reads(node, learned_) || is_product(node) || std::ranges::any_of(node.input(), is_weight)) {
      learned_.insert(node.output().begin(), node.output().end());
    }
    if (reads(node, computed_) || !(model::is_reshaping(node) || model::is_standard(node, "Cast Constant Transpose"))) {
      computed_.insert(node.output().begin(), node.output().end());
    }
  }

  /// A single step, such as a broadcast, is cheaper than its stored result.
  bool is_worth_folding(const onnx::NodeProto& node) const {
    return reads(node, computed_) && !learned_.contains(node.output(0));
  }

  /// Integers may be the extents of other tensors.
  bool may_fold(const onnx::NodeProto& node) const {
    return model::is_float(scope_.find(node.output(0)).type.element()) && round_.planning.options.optimizes(node) &&
           !round_.planning.options.selection.has(node);
  }

  Round& round_;
  const model::Scope& scope_;
  std::unordered_set<std::string> computed_;
  std::unordered_set<std::string> learned_;
  std::unordered_set<size_t> seen_;
  int64_t grown_ = 0;
};

}  // namespace

void fold_computed_constants(Round& round) {
  if (!round.planning.options.optimize || !round.target().is_legacy()) {
    return;
  }
  Folder folder(round);
  for (const size_t index : round.graph.scopes().front().sites) {
    if (!round.site(index).output(0).is_static) {
      for (const std::string& input : round.site(index).node->input()) {
        folder.fold_before(input);
      }
    }
  }
}

}  // namespace plugsmith::plan
