// TensorRT releases, and the range of them that a model is meant for.
#pragma once

#include <compare>
#include <string>

namespace plugsmith::target {

struct Release {
  int major = 0;
  int minor = 0;

  auto operator<=>(const Release&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm of clang-tidy 14
  std::string text() const { return std::to_string(major) + "." + std::to_string(minor); }
};

/// Later than every release.
constexpr Release kNever = {1000, 0};

struct Target {
  Release oldest;
  Release newest;
  std::string text;  ///< "any", or such as "10.3"

  /// Takes "any", or a release with or without its later parts: "10.3", "10.3.0.26", "10".
  static Target parse(const std::string& text);

  /// Whether it is before 10.0, where plugins are V2. What follows from that for a model has a name of its own below.
  bool is_legacy() const { return lacks({10, 0}); }

  bool has_int64() const { return !is_legacy(); }
  bool has_int8_vectors() const { return !is_legacy(); }

  /// Whether its builder has the preview feature kFASTER_DYNAMIC_SHAPES_0805, and has it on by default.
  bool previews_faster_dynamic_shapes() const { return is_legacy() && !lacks({8, 6}); }

  // What a plugin can have, and where it can stand
  bool has_shape_inputs() const { return !is_legacy(); }
  bool has_size_tensors() const { return !is_legacy(); }
  bool has_bfloat16_plugins() const { return !is_legacy(); }
  bool has_plugins_without_inputs() const { return !is_legacy(); }
  bool has_plugins_in_loops() const { return !is_legacy(); }

  /// Whether one of its releases is before `fixed_in`, and not before `lost_in`.
  bool lacks(Release fixed_in, Release lost_in = {}) const { return oldest < fixed_in && newest >= lost_in; }
};

/// The metadata of a node whose layer a weakly typed builder must keep in float32.
constexpr std::string_view kFloat32Key = "plugsmith.float32";

/// The metadata of a model whose quantized layers are computed on reals. TF32 would move some activations to their
/// neighbouring integers, and those steps add up over the layers.
constexpr std::string_view kNoTf32Key = "plugsmith.no_tf32";

/// The metadata of a model that TensorRT only builds with that preview feature off.
constexpr std::string_view kNoFasterDynamicShapesKey = "plugsmith.no_faster_dynamic_shapes";

}  // namespace plugsmith::target
