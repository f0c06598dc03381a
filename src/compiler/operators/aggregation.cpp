// Weighted sums of features at shifted or sampled places: correlation and deformable aggregation.
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

/// A bilinear sample at (y, x) of a map of those extents, with zeros outside. `read` gets a texel, and a guard.
Expr sample_map(const Exprs& places, const Exprs& extents, Expr guard,
                const std::function<Expr(Expr y, Expr x, Expr guard)>& read) {
  return interpolate_at(places, 2, [&](Indices wholes) {
    const Exprs texel = {safe_index(wholes[0], extents[0]), safe_index(wholes[1], extents[1])};
    return as_float(read(texel[0], texel[1], guard && inside(texel, extents)));
  });
}

/// localcorr's, for what the tuned plugin does not take. All places in a pixel's window have the same fraction, so it
/// takes the dot products at whole texels first, and interpolates those.
Tensors local_correlation(N n) {
  constexpr int64_t kMostLevels = 16;
  const Tensor& first = n[0];
  const int64_t radius = n.integer("radius", -1);
  const int64_t levels = n.integer("levels");
  const int64_t dilation = n.integer("dilation", 1);
  require(first.rank() == 4 && radius >= 0 && dilation > 0 && levels > 0 && levels <= kMostLevels,
          "the first map must be [N,H,W,C]; the radius, the dilation and 1 to 16 levels must be given");
  require_equal(n[2].shape, {first.shape[0], 2, first.shape[1], first.shape[2]}, "the coordinates must be [N,2,H,W]");
  Exprs scales;
  Exprs heights;
  Exprs widths;
  Exprs starts = {0};
  for (int64_t level = 0; level < levels; ++level) {
    scales.push_back(int64_t{1} << level);
    heights.push_back(first.shape[1] / scales.back());
    widths.push_back(first.shape[2] / scales.back());
    starts.push_back(starts.back() + heights.back() * widths.back());
  }
  require(n[1].shape.product() == first.shape[0] * starts.back() * first.shape[3],
          "the second input must have all levels of each image, joined");

  const int64_t side = 2 * radius + 1;
  const int64_t pitch = dilation == 1 ? 1 : 2;  // Without dilation, neighbours share their texels.
  const int64_t texels = pitch * (side - 1) + 2;
  const auto centre = [&](Expr image, Expr level, Expr y, Expr x, int axis) {
    return named(as_float(n[2]({image, 1 - axis, y, x})) / as_float(pick(scales, level)), "centre");
  };
  const Exprs pixels = {first.shape[0], levels, first.shape[1], first.shape[2]};
  const Tensor dots = materialized(
      Proto::FLOAT, pixels + Exprs{texels, texels},
      [&](Indices i) {
        const Exprs extents = {pick(heights, i[1]), pick(widths, i[1])};
        Exprs texel;
        for (int axis = 0; axis < 2; ++axis) {
          const Expr shift = (i[4 + axis] / pitch - radius) * dilation + i[4 + axis] % pitch;
          texel.push_back(safe_index(floor(centre(i[0], i[1], i[2], i[3], axis)) + as_float(shift), extents[axis]));
        }
        const Expr row = named(i[0] * starts.back() + pick(starts, i[1]) + texel[0] * extents[1] + texel[1], "row");
        const Expr exists = named(inside(texel, extents), "exists");
        return sum({first.shape[3]}, [&](Indices k) {
          return as_float(first({i[0], i[2], i[3], k[0]}, exists)) *
                 as_float(n[1].flat(row * first.shape[3] + k[0], exists));
        });
      },
      "dots");
  const bool has_x_innermost = n.flag("ymajor");
  return {compute(first.element, pixels.inserting(2, side * side), [&](Indices i) {
    const Exprs window = has_x_innermost ? Exprs{i[2] / side, i[2] % side} : Exprs{i[2] % side, i[2] / side};
    return sum({2, 2}, [&](Indices tap) {
      Expr weight = as_float(1);
      for (int axis = 0; axis < 2; ++axis) {
        const Expr place = centre(i[0], i[1], i[3], i[4], axis);
        const Expr fraction = select(abs(place) < 0x1p24, place - floor(place), 0);
        weight = weight * select(tap[axis] == 0, 1 - fraction, fraction);
      }
      return weight * dots(i.without(2) + Exprs{window[0] * pitch + tap[0], window[1] * pitch + tap[1]});
    });
  })};
}

/// Sparse4D's. A point counts for a camera only if it lies strictly inside the image.
Tensors deformable_aggregation(N n) {
  constexpr int64_t kLargestSide = 1 << 15;  // So that no size that a tensor gives can overflow an offset
  const Tensor& features = n[0];
  const Tensor& weights = n[4];
  require(features.rank() == 3 && weights.rank() == 6 && !n.has(5),
          "the features must be [N,S,C] reals, and the weights [N,anchors,points,cameras,levels,groups]");
  require_equal(n[1].shape, weights.shape.slice(3, 5) + Exprs{2}, "the sizes must be [cameras,levels,2]");
  require_equal(n[2].shape, weights.shape.slice(3, 5), "the starts must be [cameras,levels]");
  require_equal(n[3].shape, Exprs{features.shape[0]} + weights.shape.slice(1, 4) + Exprs{2},
                "the locations must be [N,anchors,points,cameras,2]");
  require_equal({weights.shape[0]}, {features.shape[0]}, "the weights must have the features' batch");
  const Expr groups = weights.shape[5];
  require(groups > 0 && features.shape[2] % max(groups, 1) == 0, "the channels must be a multiple of the groups");
  const Expr width = extent(features.shape[2] / max(groups, 1));
  // The point is [image, anchor, point, camera].
  const auto of_camera = [&](const Exprs& point, Expr group, Expr channel) {
    const Exprs location = {named(as_float(n[3](point + Exprs{1})), "y"), named(as_float(n[3](point + Exprs{0})), "x")};
    const Expr is_seen = location[0] > 0 && location[0] < 1 && location[1] > 0 && location[1] < 1;
    return sum({select(is_seen, weights.shape[4], 0)}, [&](Indices level) {
      Exprs extents;
      Exprs places;
      for (int axis = 0; axis < 2; ++axis) {
        extents.push_back(named(as_index(clamp(n[1]({point[3], level[0], axis}), 0, kLargestSide)), "side"));
        places.push_back(named(location[axis] * as_float(extents[axis]) - 0.5, "place"));
      }
      const Position start = position_in(n[2]({point[3], level[0]}), features.shape[1]);
      const Expr sample = sample_map(places, extents, start.valid, [&](Expr y, Expr x, Expr guard) {
        const Expr row = start.index + y * extents[1] + x;
        return features({point[0], row, group * width + channel}, guard && inside({row}, {features.shape[1]}));
      });
      return sample * as_float(weights(point + level + Exprs{group}));
    });
  };

  // The anchors are too few to fill a GPU, so several threads take turns at each one's points.
  constexpr int64_t kPointsOfPart = 3;
  constexpr int64_t kMostParts = 32;
  const Expr points = weights.shape[2];
  const Expr parts = extent(clamp(divide_up(points, kPointsOfPart), 1, kMostParts));
  const Exprs shape = features.shape.with(1, weights.shape[1]);
  const Tensor partial = materialized(
      Proto::FLOAT, shape.slice(0, 2) + Exprs{parts, groups, width},
      [&](Indices i) {
        return sum({divide_up(points - i[2], parts), weights.shape[3]}, [&](Indices k) {
          return of_camera({i[0], i[1], k[0] * parts + i[2], k[1]}, i[3], i[4]);
        });
      },
      "partial");
  const Tensor joined = reshape(partial, shape.inserting(2, parts));
  return {compute(features.element, shape,
                  [&](Indices i) { return sum({parts}, [&](Indices k) { return joined(i.inserting(2, k[0])); }); })};
}

/// Each group has two offsets for each tap, and then its weights. Taps run down the window's columns.
Tensors dcn_v4(N n) {
  const Tensor& x = n[0];
  const Expr groups = n.integer("group");
  const Expr width = n.integer("group_channels");
  const auto pair = [&](const std::string& stem, int64_t fallback) {
    return Exprs{n.integer(stem + "h", fallback), n.integer(stem + "w", fallback)};
  };
  const Exprs kernel = pair("k", 3);
  const Exprs strides = pair("s", 1);
  const Exprs pads = pair("p", 0);
  const Exprs dilations = pair("d", 1);
  const bool lacks_centre = n.flag("remove_center");
  const Expr taps = kernel.product() - (lacks_centre ? 1 : 0);
  const Tensor& given = n.has(1) ? n[1] : x;
  const Expr first = n.has(1) ? 0 : groups * width;
  require(x.rank() == 4 && given.rank() == 4 && groups > 0 && width > 0 && strides[0] > 0 && strides[1] > 0,
          "the values must be [N,H,W,C], and the groups, their channels and the strides positive");
  Exprs shape = {x.shape[0]};
  for (int axis = 0; axis < 2; ++axis) {
    shape.push_back((x.shape[axis + 1] + 2 * pads[axis] - dilations[axis] * (kernel[axis] - 1) - 1) / strides[axis] +
                    1);
  }
  require_equal(given.shape.slice(0, 3), shape, "there must be offsets for each pixel of the output");
  require(given.shape[3] >= first + 3 * groups * taps && (!n.has(1) || x.shape[3] == groups * width),
          "each group must have its channels, and three numbers for each tap");
  return {compute(x.element, given.shape.with(3, groups * width), [&](Indices i) {
    const auto number = [&](Expr at) { return as_float(given(i.with(3, first + i[3] / width * 3 * taps + at))); };
    return sum({taps}, [&](Indices k) {
      const Expr middle = kernel[1] / 2 * kernel[0] + kernel[0] / 2;
      const Expr tap = k[0] + select(lacks_centre && k[0] >= middle, 1, 0);
      Exprs places = {tap % kernel[0], tap / kernel[0]};
      for (int axis = 0; axis < 2; ++axis) {
        const Expr reach = dilations[axis] * (kernel[axis] - 1) / 2;
        const Expr distance = as_float(places[axis] * dilations[axis] - reach) + number(2 * k[0] + 1 - axis);
        places[axis] = named(
            as_float(i[axis + 1] * strides[axis] - pads[axis] + reach) + distance * n.real("offscale", 1), "place");
      }
      const Expr is_near = abs(places[0]) < 0x1p24 && abs(places[1]) < 0x1p24;
      const Expr sample = sample_map(places, x.shape.slice(1, 3), true, [&](Expr row, Expr column, Expr guard) {
        return x({i[0], row, column, i[3]}, guard);
      });
      return select(is_near, sample * number(2 * taps + k[0]), 0);
    });
  })};
}

/// torch-scatter's segment_csr, as Autoware exports it. An empty segment gives 0.
Tensors segment_reduction(N n) {
  const Tensor& x = n[0];
  const int kind = n.choice("reduce", {"sum", "mean", "min", "max"});
  require(x.rank() >= 1 && n[1].rank() == 1 && !is_real(n[1].type()), "it takes rows, and a vector of integer offsets");
  require(n[1].shape[0] > 0, "there must be one more offset than segments");
  const Op combine = std::array{Op::kAdd, Op::kAdd, Op::kMin, Op::kMax}.at(kind);
  return {compute(x.element, x.shape.with(0, n[1].shape[0] - 1), [&](Indices i) {
    const auto offset = [&](Expr at) { return as_index(clamp(n[1]({at}), 0, cast(x.shape[0], n[1].type()))); };
    const Expr first = named(offset(i[0]), "first");
    const Expr count = named(max(offset(i[0] + 1) - first, 0), "count");
    const Expr total = fold(combine, {count}, [&](Indices k) { return x(i.with(0, first + k[0])); });
    return select(count == 0, 0, kind == 1 ? total / cast(max(count, 1), x.type()) : total);
  })};
}

}  // namespace

Lowerings aggregation_lowerings() {
  return {{"SparseDrive::DeformableAggregation", deformable_aggregation},
          {"autoware::SegmentCSR", segment_reduction},
          {"custom::DeformableAttentionAggrPlugin", deformable_aggregation},
          {"custom_op::DCNv4FuseOffset_Plugin", dcn_v4},
          {"custom_op::DCNv4_Plugin", dcn_v4},
          {"custom_ops::LocalCorrCudaPyramid", local_correlation},
          {"sparsedrivev2::DeformableAggregation", deformable_aggregation}};
}

}  // namespace plugsmith::compiler
