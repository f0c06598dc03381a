// What a generated plugin defines, and the one operator struct that serves them all.
//
// They share a struct, and so one instance of the adapter, because a library may have hundreds of them.
#pragma once

#include <vector>

#include "plugsmith/operator.h"

namespace plugsmith {

struct Definition {
  const char* name;
  int shape_inputs;
  Signature (*signature)();
  Status (*check)(const Shapes&);
  void (*shapes)(Shapes&);
  Dim (*workspace_bytes)(const Shapes&);
  Status (*enqueue)(const Call&);

  /// The same computation for its optional signatures. They end with null.
  const Definition* const* alternatives = nullptr;

  int tactics = 0;
};

struct Generated : Operator {
  explicit Generated(const Definition* plugin) : definition(plugin) {
    for (const Definition* const* other = plugin->alternatives; other != nullptr && *other != nullptr; ++other) {
      alternatives.push_back((*other)->signature());
    }
  }

  const char* name() const { return definition->name; }
  std::vector<Signature> signatures() const { return {definition->signature()}; }
  std::vector<Signature> optional_signatures() const { return alternatives; }
  int tactics() const { return definition->tactics; }
  int shape_inputs() const { return definition->shape_inputs; }

  /// Formats other than linear rule out the versions for all other formats.
  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    const bool is_linear = std::all_of(shapes.formats.begin(), shapes.formats.end(),
                                       [](Format format) { return format == Format::kLinear; });
    const auto may_run = [&](const Signature& signature) {
      for (size_t position = 0; position < shapes.formats.size() && !is_linear; ++position) {
        if (shapes.formats[position] != signature.format_at(position)) {
          return false;
        }
      }
      return true;
    };
    Dim bytes = may_run(definition->signature()) ? definition->workspace_bytes(shapes) : Dim(0);
    for (size_t index = 0; index < alternatives.size(); ++index) {
      if (may_run(alternatives[index])) {
        bytes = max(bytes, definition->alternatives[index]->workspace_bytes(shapes));
      }
    }
    plan.add<char>(bytes);
  }

  Status shapes(Shapes& shapes) const {
    PLUGSMITH_TRY(definition->check(shapes));
    definition->shapes(shapes);
    return {};
  }

  Status enqueue(const Call& call) const {
    if (shape_inputs() > 0) {  // Then the adapter cannot run `shapes` again.
      PLUGSMITH_TRY(definition->check(*call.shapes));
    }
    const auto has_type = [](DataType type, const auto& tensor) { return tensor.type == type; };
    for (size_t index = 0; index < alternatives.size(); ++index) {
      const Signature& signature = alternatives[index];
      if (call.has_formats_of(signature) &&
          std::equal(signature.inputs.begin(), signature.inputs.end(), call.inputs.begin(), has_type) &&
          std::equal(signature.outputs.begin(), signature.outputs.end(), call.outputs.begin(), has_type)) {
        return definition->alternatives[index]->enqueue(call);
      }
    }
    return definition->enqueue(call);
  }

  const Definition* definition;
  std::vector<Signature> alternatives;
};

/// How PLUGSMITH_LIBRARY lists a generated plugin.
template <const Definition& Plugin>
struct Defined {};

/// How it lists many, which end with null.
template <const Definition* const* Plugins>
struct AllDefined {};

/// Whether a condition, which is 0 or 1, certainly fails.
inline bool fails(const Dim& condition) { return condition.known() && condition.value() == 0; }

inline Status check_ranks(const Shapes& shapes, std::initializer_list<int> ranks) {
  size_t input = 0;
  for (const int rank : ranks) {
    if (const Shape& shape = shapes.inputs[input++]; shape.rank() != rank) {
      return Status::error("input ", input - 1, " must have ", rank, " axes, but has the shape ", shape.text());
    }
  }
  return {};
}

/// The failure of a requirement on the inputs' shapes.
inline Status misfit(const Shapes& shapes, const char* requirement) {
  std::string given;
  for (const Shape& shape : shapes.inputs) {
    given += (given.empty() ? "" : ", ") + shape.text();
  }
  return Status::misfit(requirement, ", but the inputs have the shapes ", given);
}

/// An extent that the model computes and passes in a shape input. TensorRT shows those only while it builds, so
/// afterwards the extent is read from an output that has it.
inline Dim given_extent(const Shapes& shapes, int number, int output, int axis) {
  return shapes.values.empty() ? shapes.outputs[output][axis] : shapes.values[number / kMaxRank][number % kMaxRank];
}

inline int64_t number(const Dim& extent) { return extent.value(); }

template <class Index>
Index narrow(const Dim& extent) {
  return static_cast<Index>(extent.value());
}

/// A check sets this, to reach the 64-bit versions of kernels with tensors that it can afford.
inline bool forces_wide_offsets = false;

/// Whether offsets into tensors of these sizes fit in int32, with room for a block that reaches past the end.
inline bool are_small(std::initializer_list<Dim> sizes) {
  return !forces_wide_offsets &&
         std::all_of(sizes.begin(), sizes.end(), [](const Dim& size) { return size.value() < INT32_MAX - (1 << 20); });
}

}  // namespace plugsmith
