// The two plugins of this folder: their attributes, types and shapes. docs/stereo-and-flow.md describes them.
#pragma once

#include <vector>

#include "correlation/problem.h"

namespace plugsmith::correlation {

/// The kernels count within a tensor's axes, and their own blocks, in 32 bits.
inline Status check_size(const Shape& shape) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  const bool is_long = std::any_of(shape.begin(), shape.end(), [](const Dim& one) { return one.value() >= kLimit; });
  return is_long || shape.volume().value() >= 16 * kLimit
             ? Status::error("it takes extents below 2^30, and fewer than 2^34 elements, but has ", shape.text())
             : Status();
}

/// Left and right features [N,C,H,W] give [N,G,D,H,W]. Entry (g, d, y, x) is the dot product, over group g's channels,
/// of the left at x and the right at x - d.
struct GroupVolume : Operator {
  static constexpr const char* kName = "PlugsmithGroupVolume";

  int32_t groups = 0;
  int32_t disparities = 0;
  bool normalizes = true;  ///< Whether it divides by the product of the two norms, plus 1e-5
  bool averages = false;   ///< Whether it divides by the channels of a group instead

  std::vector<Attribute> attributes() {
    return {{"groups", &groups}, {"disparities", &disparities}, {"normalizes", &normalizes}, {"averages", &averages}};
  }

  Status validate() const {
    return groups > 0 && disparities > 0 ? Status()
                                         : Status::error("the groups and the disparities must be positive, but are ",
                                                         groups, " and ", disparities);
  }

  std::vector<Signature> signatures() const {
    std::vector<Signature> all;
    for (const DataType type : float_types()) {
      all.push_back({{type, type}, {type}});
    }
    return all;
  }

  Status shapes(Shapes& shapes) const {
    const Shape& left = shapes.inputs[0];
    if (left.rank() != 4 || differ(left, shapes.inputs[1]) || differ(floor_mod(left[1], groups), 0)) {
      return Status::error("both features must be [N,C,H,W], with C a multiple of the ", groups, " groups, but are ",
                           left.text(), " and ", shapes.inputs[1].text());
    }
    shapes.outputs[0] = {left[0], groups, disparities, left[2], left[3]};
    return {};
  }

  Status enqueue(const Call& call) const {
    const Input& left = call.inputs[0];
    PLUGSMITH_TRY(check_size(left.shape));
    const auto extent = [&](int axis) { return static_cast<int32_t>(left.extent(axis)); };
    return build_volume({left.extent(0) * groups, extent(1) / groups, extent(2), extent(3), disparities, normalizes,
                         averages ? static_cast<float>(groups) / static_cast<float>(std::max(extent(1), 1)) : 1,
                         left.data, call.inputs[1].data, call.outputs[0].data},
                        left.type, call.stream);
  }
};

/// The first map [N,H,W,C], the second's levels joined, and centres [N,2,H,W] give [N,levels,(2r+1)²,H,W]: the dot
/// products of each pixel with bilinear samples of each level, in a window about its centre.
struct LocalCorrelation : Operator {
  static constexpr const char* kName = "PlugsmithLocalCorrelation";
  static constexpr int kMostLevels = 16;

  int32_t radius = -1;
  int32_t levels = 0;
  int32_t dilation = 1;
  bool has_x_innermost = false;
  bool fp32_centres = false;  ///< Keeps a weakly typed network from lowering their precision.

  std::vector<Attribute> attributes() {
    return {{"radius", &radius},
            {"levels", &levels},
            {"dilation", &dilation},
            {"has_x_innermost", &has_x_innermost},
            {"fp32_centres", &fp32_centres}};
  }

  Status validate() const {
    if (radius < 0 || dilation <= 0 || levels <= 0 || levels > kMostLevels) {
      return Status::error("it needs a radius, a positive dilation and 1 to ", kMostLevels, " levels, but has ", radius,
                           ", ", dilation, " and ", levels);
    }
    constexpr int kLargestReach = kLargestSide / 2 - 1;
    return int64_t{radius} * dilation > kLargestReach
               ? Status::error("the radius times the dilation must be at most ", kLargestReach)
               : Status();
  }

  std::vector<Signature> signatures() const {
    std::vector<Signature> all;
    for (const DataType type : float_types()) {
      if (type != DataType::kFloat32) {
        all.push_back({{type, type, fp32_centres ? DataType::kFloat32 : type}, {type}});
      }
    }
    return all;
  }

  Status shapes(Shapes& shapes) const {
    const Shape& first = shapes.inputs[0];
    if (first.rank() != 4 || differ(shapes.inputs[2], {first[0], 2, first[1], first[2]})) {
      return Status::error("the first map must be [N,H,W,C] and the coordinates [N,2,H,W], but they are ", first.text(),
                           " and ", shapes.inputs[2].text());
    }
    Dim texels = 0;
    for (int level = 0; level < levels; ++level) {
      texels = texels + floor_div(first[1], 1 << level) * floor_div(first[2], 1 << level);
    }
    if (differ(shapes.inputs[1].volume(), first[0] * texels * first[3])) {
      return Status::error("the second input must have all ", levels, " levels of each image of ", first.text(),
                           ", joined, but is ", shapes.inputs[1].text());
    }
    shapes.outputs[0] = {first[0], levels, (2 * radius + 1) * (2 * radius + 1), first[1], first[2]};
    return {};
  }

  Status enqueue(const Call& call) const {
    const Input& first = call.inputs[0];
    PLUGSMITH_TRY(check_size(first.shape));
    PLUGSMITH_TRY(check_size({first.extent(0) * first.extent(1) * first.extent(2)}));
    const auto extent = [&](int axis) { return static_cast<int32_t>(first.extent(axis)); };
    return correlate_locally(
        {first.extent(0), extent(1), extent(2), extent(3), levels, radius, dilation, has_x_innermost, first.data,
         call.inputs[1].data, untyped(call.inputs[2]), call.outputs[0].data},
        first.type, call.stream);
  }
};

}  // namespace plugsmith::correlation
