#include "checks/cases/extents.h"

#include "compiler/lower/region.h"

namespace plugsmith::checks {
namespace {

using compiler::InputAxis;

/// Axes with equal labels have one extent.
using AxisLabels = std::map<InputAxis, int>;
using AxisSets = std::map<int, std::vector<InputAxis>>;

void join_labels(AxisLabels& labels, InputAxis a, InputAxis b) {
  const int from = labels.at(a);
  const int to = labels.at(b);
  for (auto& [axis, label] : labels) {
    label = label == from ? to : label;
  }
}

AxisSets sets_of(const AxisLabels& labels) {
  AxisSets sets;
  for (const auto& [axis, label] : labels) {
    sets[label].push_back(axis);
  }
  return sets;
}

/// By the names that the model gives to extents.
AxisLabels label_by_name(const compiler::Region& region) {
  AxisLabels labels;
  std::map<std::string, int> named;
  for (int input = 0; input < std::ssize(region.inputs); ++input) {
    const onnx::TensorShapeProto& shape = region.inputs[input].type.tensor_type().shape();
    for (int axis = 0; axis < shape.dim_size(); ++axis) {
      const std::string& name = shape.dim(axis).dim_param();
      const auto fresh = static_cast<int>(labels.size());
      labels[{input, axis}] = name.empty() ? fresh : named.try_emplace(name, fresh).first->second;
    }
  }
  return labels;
}

InputExtents fixed_extents(const compiler::Region& region, const std::vector<bool>& are_weights, bool frees_declared) {
  InputExtents fixed;
  for (int input = 0; input < std::ssize(region.inputs); ++input) {
    for (int64_t& extent : fixed.emplace_back(region.inputs[input].declared().extents())) {
      extent = frees_declared && !are_weights[input] && extent > compiler::kLargestBakedExtent ? -1 : extent;
    }
  }
  return fixed;
}

}  // namespace

ExtentGroups::ExtentGroups(const compiler::Region& region, const compiler::ExtentAnalysis& analysis,
                           const std::vector<bool>& are_weights, bool frees_declared)
    : analysis_(analysis), are_weights_(are_weights), fixed_(fixed_extents(region, are_weights, frees_declared)) {
  const auto fixed = [&](InputAxis at) -> int64_t& { return fixed_[at.input][at.axis]; };
  AxisLabels labels = label_by_name(region);
  const AxisSets by_name = sets_of(labels);
  std::map<InputAxis, int64_t> numbers;
  for (const compiler::ExtentTie& tie : analysis.ties()) {
    if (tie.other) {
      join_labels(labels, tie.axis, *tie.other);
    } else {
      numbers[tie.axis] = tie.number;
    }
  }
  const AxisSets by_use = sets_of(labels);
  for (const auto& [label, axes] : by_name) {
    const bool is_tied = by_use.at(labels.at(axes[0])).size() > axes.size() || numbers.contains(axes[0]);
    if (is_tied && region.inputs[axes[0].input].declared().extents()[axes[0].axis] < 0) {
      broadcasts_.push_back(axes);
    }
  }
  for (const auto& [label, axes] : by_use) {
    Group group{axes};
    int64_t extent = -1;
    for (const InputAxis& at : axes) {
      extent = std::max({extent, fixed(at), numbers.contains(at) ? numbers.at(at) : -1});
      group.depth = std::min(group.depth, std::ssize(fixed_[at.input]) - 1 - at.axis);
    }
    for (const InputAxis& at : axes) {
      fixed(at) = fixed(at) < 0 ? extent : fixed(at);
    }
    if (extent < 0) {
      groups_.push_back(std::move(group));
    }
  }
  std::ranges::stable_sort(groups_, {}, &Group::depth);
}

InputExtents ExtentGroups::shapes(const model::Extents& lengths) const {
  InputExtents shapes = fixed_;
  for (size_t group = 0; group < groups_.size(); ++group) {
    for (const InputAxis& at : groups_[group].axes) {
      shapes[at.input][at.axis] = lengths[group];
    }
  }
  return shapes;
}

double ExtentGroups::work(const model::Extents& lengths) const {
  const InputExtents inputs = shapes(lengths);
  double most = 0;
  for (size_t input = 0; input < inputs.size(); ++input) {
    double elements = are_weights_[input] ? 0 : 1;
    for (const int64_t extent : inputs[input]) {
      elements *= static_cast<double>(extent);
    }
    most = std::max(most, elements);
  }
  return most > 0x1p31 ? most : std::max(most, analysis_.work(inputs));  // Its products could overflow.
}

}  // namespace plugsmith::checks
