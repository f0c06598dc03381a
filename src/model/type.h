// What is known of a tensor's type and shape.
#pragma once

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <optional>

#include "model/array.h"

namespace plugsmith::model {

/// A view of a TypeProto, or of none.
class Type {
 public:
  Type() = default;
  explicit Type(const onnx::TypeProto* proto) : proto_(proto) {}

  const onnx::TypeProto& proto() const { return proto_ != nullptr ? *proto_ : onnx::TypeProto::default_instance(); }

  /// A sequence, a map or an optional.
  bool is_container() const {
    return proto().has_sequence_type() || proto().has_map_type() || proto().has_optional_type();
  }

  /// UNDEFINED if it is not known.
  Element element() const { return static_cast<Element>(proto().tensor_type().elem_type()); }

  std::optional<int> rank() const {
    return proto().tensor_type().has_shape() ? std::optional(shape().dim_size()) : std::nullopt;
  }

  /// -1 for each that is not a number; none if the rank is not known.
  Extents extents() const {
    Extents extents;
    for (const auto& dim : shape().dim()) {
      extents.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : -1);
    }
    return extents;
  }

  bool has_dynamic_extent() const {
    const Extents all = extents();
    return std::find(all.begin(), all.end(), -1) != all.end();
  }

  const onnx::TensorShapeProto& shape() const { return proto().tensor_type().shape(); }

 private:
  const onnx::TypeProto* proto_ = nullptr;
};

inline std::vector<Type> views_of(const std::vector<onnx::TypeProto>& protos) {
  std::vector<Type> views;
  for (const onnx::TypeProto& proto : protos) {
    views.emplace_back(&proto);
  }
  return views;
}

inline onnx::TypeProto tensor_type(Element element, const Extents& extents) {
  onnx::TypeProto type;
  type.mutable_tensor_type()->set_elem_type(element);
  auto* shape = type.mutable_tensor_type()->mutable_shape();
  for (const int64_t extent : extents) {
    auto* dim = shape->add_dim();
    if (extent >= 0) {
      dim->set_dim_value(extent);
    }
  }
  return type;
}

/// Whether both are the same number, or the same symbol.
inline bool are_equal(const onnx::TensorShapeProto::Dimension& a, const onnx::TensorShapeProto::Dimension& b) {
  return a.has_dim_value() ? b.has_dim_value() && a.dim_value() == b.dim_value()
                           : !a.dim_param().empty() && a.dim_param() == b.dim_param();
}

/// Whether the ranks, or two extents that are both known, differ.
inline bool extents_differ(const Type& a, const Type& b) {
  const Extents first = a.extents();
  const Extents second = b.extents();
  return a.rank() && b.rank() &&
         !std::equal(first.begin(), first.end(), second.begin(), second.end(),
                     [](int64_t x, int64_t y) { return x < 0 || y < 0 || x == y; });
}

/// Whether ONNX's inference made up this name for an unknown extent.
inline bool is_invented(std::string_view symbol) { return symbol.starts_with("unk__"); }

}  // namespace plugsmith::model
