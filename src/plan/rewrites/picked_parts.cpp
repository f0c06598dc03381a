// One part of a stack, as when a DETR stacks the predictions of all its layers and returns the last. Taking that part
// directly drops the nodes that compute the others.
#include "plan/rewrites/round.h"

namespace plugsmith::plan {
namespace {

int64_t axis_of(const model::Site& site) {
  const int64_t axis = model::int_attribute(*site.node, "axis", 0);
  return axis < 0 ? axis + site.input(0).type.rank().value_or(0) : axis;
}

/// The input of a Concat that a Gather picks, if each has an extent of 1 along the axis.
std::optional<std::string> picked_by(const model::Site& gather) {
  const model::Scope& scope = *gather.scope;
  const std::optional<size_t> stack = scope.producer(gather.node->input(0));
  const std::optional<model::Array> position = gather.known(1);
  if (!stack || !model::is_standard(*scope.site(*stack).node, "Concat") || !position || position->rank() != 0 ||
      gather.input(0).is_static || axis_of(gather) != axis_of(scope.site(*stack))) {
    return std::nullopt;
  }
  const auto& parts = scope.site(*stack).node->input();
  const int64_t axis = axis_of(gather);
  const auto is_one_slice = [&](const std::string& part) {
    const model::Extents extents = scope.find(part).type.extents();
    return axis >= 0 && axis < std::ssize(extents) && extents[axis] == 1;
  };
  const int64_t given = position->integer(0);
  if (!std::ranges::all_of(parts, is_one_slice) || given < -parts.size() || given >= parts.size()) {
    return std::nullopt;
  }
  return parts[static_cast<int>(given < 0 ? given + parts.size() : given)];
}

}  // namespace

void take_picked_parts(Round& round) {
  for (const size_t index : round.graph.scopes().front().sites) {
    const model::Site& site = round.site(index);
    if (!model::is_standard(*site.node, "Gather") || !round.may_speed_up(index)) {
      continue;
    }
    if (const std::optional<std::string> part = picked_by(site)) {
      Writer writer = round.graph.writer(index);
      round.report_slow(index, "it picks one part of a stack, all of which TensorRT computes", "to read that part");
      round.replace(index, writer, {squeeze(value_of(writer, site, *part), {axis_of(site)})}, "");
    }
  }
}

}  // namespace plugsmith::plan
