// What an operator tells the checks: which inputs are valid, how to make some up, and what the result should be.
#pragma once

#include <onnx/onnx_pb.h>

#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "base/files.h"
#include "model/array.h"
#include "model/type.h"

namespace plugsmith::op {

/// A Python function that computes a node.
struct Script {
  fs::path file;
  std::string function;
  onnx::NodeProto call;  ///< Its inputs, with an empty name for each that is absent; its outputs; and its attributes
  std::vector<model::Array> inputs;
};

/// How an operator is to make up inputs.
struct Recipe {
  model::Extents extents;    ///< One of its `sample_extents`
  bool is_declared = false;  ///< An extent that the model fixes goes before those.
  double scale = 1;          ///< The factor on its data, but not on coordinates or indices

  /// The extent of an input's axis that plays the part of `extents[role]`.
  int64_t extent(size_t role, const model::Type& type, int axis) const;

  /// The same, for an extent that two inputs share.
  int64_t extent(size_t role, const model::Type& type, int axis, const model::Type& other, int other_axis) const;
};

/// An operator's preconditions, and the part of its outputs that is specified. The defaults have no exceptions.
class Contract {
 public:
  /// Gives one of a node's inputs or outputs, which may have to come from the device.
  using Fetch = std::function<const model::Array&(size_t)>;

  virtual ~Contract() = default;

  /// Whether `reject_values` is worth the copy of the inputs to the host.
  virtual bool judges_values() const { return false; }

  /// Why these inputs are the user's mistake, if they are: an index outside its range, say.
  virtual std::optional<std::string> reject_values(const std::vector<model::Array>& /*inputs*/) const {
    return std::nullopt;
  }

  /// What the user can do about rejected values.
  virtual std::string remedy() const { return "correct the inputs"; }

  /// Whether its tensors have a fixed capacity. What lies beyond their counts is unspecified, and `reference` leaves it
  /// out, as `drop_spare_rows` does.
  virtual bool has_spare_rows() const { return false; }
  virtual void drop_spare_rows(const Fetch& /*input*/, std::vector<model::Array>& /*outputs*/) const {}

  /// What to tell the user, if its outputs say that a capacity was too small.
  virtual std::optional<std::string> overflow(const Fetch& /*output*/) const { return std::nullopt; }

  /// Why its meaning is only plugsmith's guess, if it is. Then neither `definition` nor `reference` proves it right.
  virtual std::string guess() const { return ""; }
};

/// An operator's samples and its reference.
class Testable : public Contract {
 public:
  /// Lists of extents, in an order of its own. The first is small and odd, and the second small and even. The others
  /// have extents of 1, fill more than one block, and reach every kernel that its dispatch can choose.
  virtual std::vector<model::Extents> sample_extents(const std::vector<model::Type>& inputs) const = 0;

  /// Inputs that exercise the operator.
  virtual std::vector<model::Array> sample(const std::vector<model::Type>& inputs, const Recipe& recipe,
                                           std::mt19937& random) const = 0;

  /// The outputs, by a naive method in double precision.
  virtual std::vector<model::Array> reference(const std::vector<model::Array>& inputs) const = 0;

  /// Whether ONNX leaves the result undefined for these inputs, so that only `reference` can be asked.
  virtual bool undefined_for(const std::vector<model::Array>& /*inputs*/) const { return false; }

  /// Whether it rounds values on the way to its result, so that it is judged like a chain of operators.
  virtual bool is_chain() const { return false; }

  /// Whether plugsmith knows only its interface, and nothing of its arithmetic. It then has no `reference`.
  virtual bool is_black_box() const { return false; }

  /// A black box's own reference, which then is its only oracle.
  virtual std::optional<Script> script(const std::vector<model::Array>& /*inputs*/) const { return std::nullopt; }
};

}  // namespace plugsmith::op
