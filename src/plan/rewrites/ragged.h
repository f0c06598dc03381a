// Tensors whose extents change inside a loop, or depend on the data, as functions of their indices. See padding.h.
#pragma once

#include "plan/rewrites/round.h"

namespace plugsmith::plan {

struct Extent {
  Value value;  ///< An int64 scalar
  bool varies = false;
  std::optional<int64_t> known = {};
  Value bound = {};  ///< It never exceeds this scalar, which does not vary. There may be none.

  std::string grown_from = {};  ///< If it is not empty, the extent is this carried one, plus `growth`.
  int64_t growth = 0;
};

/// There may be none.
inline Value bound_of(const Extent& extent) { return extent.varies ? extent.bound : extent.value; }

struct Ragged {
  model::Element element;
  std::vector<Extent> extents;

  /// The indices are int64 tensors, one for each axis, that broadcast with each other. Beyond the extents, the elements
  /// are arbitrary.
  std::function<Value(const Values& indices)> at;

  bool varies() const { return std::ranges::any_of(extents, &Extent::varies); }
};

/// What the rules for the operators are given.
class RaggedBody {
 public:
  explicit RaggedBody(Writer& writer) : writer(writer) {}
  virtual ~RaggedBody() = default;

  Writer& writer;

  /// Any of the node's inputs, whether its shape varies or not.
  virtual Ragged input(const model::Site& site, int position) = 0;

  /// One integer of an input whose shape is fixed.
  virtual Extent entry(const model::Site& site, int position, int64_t index) = 0;

  /// A scalar that does not vary, and that the extent never exceeds.
  virtual Value capacity(const Extent& extent) = 0;

  Extent fixed(int64_t extent) { return {writer.integer(extent), false, extent}; }

  /// All elements, padded to the capacities. With a `fill`, the padding has that value.
  Value dense(const Ragged& tensor, std::optional<double> fill = std::nullopt);
};

/// The first elements of a stored tensor along each axis.
Ragged view_of(const Value& stored, std::vector<Extent> extents);

/// Evaluates the tensor on all indices below `lengths`.
Value evaluate(Writer& writer, const Ragged& tensor, const Values& lengths, std::optional<double> fill = std::nullopt);

/// The node's first output. An operator without a rule is an Error.
Ragged apply_to_ragged(const model::Site& site, RaggedBody& body);

// The rules that apply_to_ragged chooses among. Each gives nothing for an operator that is not its own.
std::optional<Ragged> rearrange_ragged(const model::Site& site, RaggedBody& body);
std::optional<Ragged> select_from_ragged(const model::Site& site, RaggedBody& body);
std::optional<Ragged> compute_on_ragged(const model::Site& site, RaggedBody& body);

/// The four outputs of a Unique, for a vector or with no axis. Another form is an Error.
std::vector<Ragged> unique_elements(const model::Site& site, RaggedBody& body);

/// An axis of the node's first input, counted from the front.
int64_t counted_axis(const model::Site& site, int64_t axis, int64_t rank);

/// The node's axes, from an attribute or a constant input.
std::vector<int64_t> axes_of(const model::Site& site, int input, int64_t rank);

/// The extent that two broadcast to.
Extent broadcast(const Extent& a, const Extent& b);

/// The tensor's elements at the indices of a result that it is broadcast to.
Value broadcast_at(const Ragged& tensor, const std::vector<Extent>& result, const Values& indices);

}  // namespace plugsmith::plan
