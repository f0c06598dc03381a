// An optimization profile: the range of inputs that an engine takes.
#pragma once

#include <array>

#include "runtime/inputs.h"

namespace plugsmith::runtime {

/// The minimum, the optimum and the maximum, as they are named in flags and in report.json.
constexpr std::array<const char*, 3> kShapeKinds = {"min", "opt", "max"};

/// One for each of kShapeKinds.
using ShapeRange = std::array<InputShapes, kShapeKinds.size()>;

/// Each of the three has the same inputs: see shapes_of.
class Profile {
 public:
  /// What one of `flagged` lacks comes from the nearest that has it, and else from `usual`.
  Profile(const onnx::GraphProto& graph, const ShapeRange& flagged, const InputShapes& usual);

  const ShapeRange& range() const { return range_; }

  /// Whether it has all the inputs that it needs, with their bounds in order.
  bool is_complete() const { return holds(range_[1]); }

  /// An Error unless it is. `flag` is for the message.
  void expect_complete(const std::string& flag) const;

  /// Whether an engine with this profile takes inputs of these shapes.
  bool holds(const InputShapes& shapes) const;

  /// One of the range, for the inputs that need it.
  InputShapes needed_part(size_t kind) const;

  /// Such as " --optShapes=image:1x3x64x64". Empty for a model that needs none.
  std::string trtexec_flags() const;

 private:
  std::set<std::string> outputs_;
  ShapeRange range_;
  std::set<std::string> needed_;  ///< The dynamic inputs and the shape tensors
};

}  // namespace plugsmith::runtime
