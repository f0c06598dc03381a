// Shapes for a region's inputs: those that its model allows, and that reach each version of its kernels.
#pragma once

#include <map>

#include "compiler/extents.h"

namespace plugsmith::checks {

using InputExtents = std::vector<model::Extents>;

/// Sorts the inputs' dynamic axes into groups that have one extent, by the model's names or by the region's operators.
/// Groups are numbered from the innermost.
class ExtentGroups {
 public:
  /// With `frees_declared`, a fixed extent of an input that is no weight counts as dynamic, unless it is compiled in.
  ExtentGroups(const compiler::Region& region, const compiler::ExtentAnalysis& analysis,
               const std::vector<bool>& are_weights, bool frees_declared);

  size_t size() const { return groups_.size(); }

  /// How many axes follow the group's innermost one.
  int64_t depth(size_t group) const { return groups_[group].depth; }

  /// `lengths` has one for each group.
  InputExtents shapes(const model::Extents& lengths) const;

  /// Sets of axes that the model lets be 1 while others of their group are not.
  const std::vector<std::vector<compiler::InputAxis>>& broadcasts() const { return broadcasts_; }

  /// As ExtentAnalysis::work, or the elements of the largest input that is no weight, if those are more.
  double work(const model::Extents& lengths) const;

 private:
  struct Group {
    std::vector<compiler::InputAxis> axes;
    int64_t depth = INT64_MAX;
  };

  const compiler::ExtentAnalysis& analysis_;
  std::vector<bool> are_weights_;
  InputExtents fixed_;  ///< -1 for the axes of groups
  std::vector<Group> groups_;
  std::vector<std::vector<compiler::InputAxis>> broadcasts_;
};

}  // namespace plugsmith::checks
