// Operators that read an image at places which a tensor gives. No such place is trusted.
#include <numbers>

#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

/// An element of the image, or zero outside it.
Expr read_padded(const Tensor& x, Indices plane, Exprs wholes, Expr guard = true) {
  const Scalar type = wholes[0]->type;
  std::transform(wholes.begin(), wholes.end(), x.shape.begin() + 2, wholes.begin(), safe_index);
  return cast(x.padded(plane + wholes, guard), type);
}

/// The tuned operator takes the common forms. This has the other ranks and types.
Tensors grid_sample(N n) {
  const Tensor& x = n[0];
  const int axes = x.rank() - 2;
  require_equal({n[1].shape[0], n[1].shape[-1], n[1].rank()}, {x.shape[0], axes, x.rank()},
                "the grid must have the input's batch, and one coordinate for each spatial axis");
  const int mode = n.choice("mode", {"linear", "nearest", "cubic", "bilinear", "", "bicubic"}) % 3;
  const int padding = n.choice("padding_mode", {"zeros", "border", "reflection"});
  const Scalar type = x.element == Proto::DOUBLE ? Scalar::kFloat64 : n[1].type();
  const double margin = n.flag("align_corners") ? 0 : 0.5;
  const auto bring_inside = [&](Expr place, int axis) {
    const Expr last = cast(x.shape[axis + 2] - 1, type);
    const Expr span = last + 2 * margin;
    const Expr reflected = select(span > 0, span - abs((place + margin) % (2 * span) - span) - margin, 0);
    return padding == 0 ? place : clamp(padding == 2 ? reflected : place, 0, last);
  };
  return {compute(x.element, x.shape.slice(0, 2) + n[1].shape.slice(1, -1), [&](Indices i) {
    Exprs places;
    for (int axis = 0; axis < axes; ++axis) {
      const Expr given = cast(n[1](i.without(1) + Exprs{axes - 1 - axis}), type);
      places.push_back(named((given + 1) / 2 * (cast(x.shape[axis + 2] - 1, type) + 2 * margin) - margin, "place"));
    }
    const auto read = [&](Exprs wholes) {
      for (int axis = 0; axis < axes; ++axis) {
        wholes[axis] = bring_inside(mode == 1 ? round(wholes[axis]) : wholes[axis], axis);
      }
      return read_padded(x, i.slice(0, 2), wholes);
    };
    return mode == 1 ? read(places) : interpolate_at(places, mode == 0 ? 2 : 4, read);
  })};
}

/// BEVFormer_tensorrt's: an image [C,H,W] turns anticlockwise by so many degrees about (x, y), on a ground of zeros.
Tensors rotate(N n) {
  const int64_t interpolation = n.integer("interpolation", -1);
  require(n[0].rank() == 3 && (interpolation == 0 || interpolation == 1),
          "the image must be [C,H,W], and the interpolation 0 (bilinear) or 1 (nearest)");
  require_equal({n[1].shape.product(), n[2].shape.product()}, {1, 2},
                "it takes one angle, and a centre of two numbers");
  const Tensor x = reshape(n[0], Exprs{1} + n[0].shape);
  const Tensor sources = materialized(
      Proto::FLOAT, Exprs{2} + x.shape.slice(2),
      [&](Indices i) {
        const Expr angle = as_float(n[1].flat(0)) * (std::numbers::pi / 180);
        const Exprs centre = {as_float(n[2].flat(1)) - 0.5, as_float(n[2].flat(0)) - 0.5};
        const Expr down = as_float(i[1]) - centre[0];
        const Expr across = as_float(i[2]) - centre[1];
        return select(i[0] == 0, centre[0] + call("cos", {angle}) * down + call("sin", {angle}) * across,
                      centre[1] + call("cos", {angle}) * across - call("sin", {angle}) * down);
      },
      "sources");
  return {compute(x.element, n[0].shape, [&](Indices i) {
    const Exprs places = {sources(i.with(0, 0)), sources(i.with(0, 1))};
    const auto read = [&](Indices wholes) { return read_padded(x, {0, i[0]}, wholes); };
    return interpolation == 1 ? read({round(places[0]), round(places[1])}) : interpolate_at(places, 2, read);
  })};
}

Tensors deform_conv(N n) {
  const Tensor& x = n[0];
  const Window w = Window(n, x.shape.slice(2), prefer_constant(n[1].shape.slice(2))).slide(n);
  const Expr groups = n.integer("offset_group");
  require(groups > 0 && x.shape[1] % groups == 0, "the channels must be a multiple of offset_group");
  const Expr taps = w.kernel.product();
  require_equal(n[2].shape, Exprs{x.shape[0], groups * taps * w.input.rank()} + w.output,
                "the offsets must be [N, offset_group * taps * axes, output...]");
  require_equal(n.has(4) ? n[4].shape : Exprs(), n.has(4) ? n[2].shape.with(1, groups * taps) : Exprs(),
                "the mask must be [N, offset_group * taps, output...]");
  const auto sample = [&](Expr image, Expr channel, Indices at, Indices tap) {
    const Expr slot = channel / extent(x.shape[1] / groups) * taps + flatten(tap, w.kernel);
    Exprs places = w.position(at, tap);
    for (int axis = 0; axis < places.rank(); ++axis) {
      places[axis] =
          named(cast(places[axis], x.type()) + n[2](Exprs{image, slot * places.rank() + axis} + at), "place");
    }
    const Expr value = interpolate_at(places, 2, [&](Indices wholes) {
      return read_padded(x, {image, channel}, wholes);
    });
    return n.has(4) ? value * n[4](Exprs{image, slot} + at) : value;
  };
  return {with_bias(n, convolve(n, x.element, x.shape, n[1], w.output, sample), 3)};
}

Tensors roi_align(N n) {
  constexpr int kMostSamples = 1024;  // On one axis of a bin, so that no box can hold the GPU for long
  const Tensor& x = n[0];
  require_equal(n[1].shape, {n[2].shape[0], 4}, "the boxes must be [count, 4], with one batch index each");
  const Exprs bins = {n.integer("output_height"), n.integer("output_width")};
  const bool half_pixel = n.choice("coordinate_transformation_mode", {"output_half_pixel", "half_pixel"}) == 1;
  const Op combine = n.choice("mode", {"avg", "max"}) == 0 ? Op::kAdd : Op::kMax;
  return {compute(x.element, Exprs{n[1].shape[0], x.shape[1]} + bins, [&](Indices i) {
    Exprs starts;
    Exprs sizes;
    Exprs counts;
    for (int axis = 0; axis < 2; ++axis) {
      const auto corner = [&](int column) {
        return n[1]({i[0], column - axis}) * n.real("spatial_scale") - (half_pixel ? 0.5 : 0.0);
      };
      sizes.push_back(
          named((half_pixel ? corner(3) - corner(1) : max(corner(3) - corner(1), 1)) / cast(bins[axis], x.type()),
                "bin_size"));
      starts.push_back(corner(1) + cast(i[axis + 2], x.type()) * sizes[axis]);
      counts.push_back(n.integer("sampling_ratio") > 0
                           ? Expr(n.integer("sampling_ratio"))
                           : named(clamp(as_index(ceil(sizes[axis])), 0, kMostSamples), "samples"));
    }
    const Position image = position_in(n[2]({i[0]}), x.shape[0]);
    const Expr total = fold(combine, counts, [&](Exprs places) {
      Expr near = image.valid;
      for (int axis = 0; axis < 2; ++axis) {
        const Expr place =
            starts[axis] + (cast(places[axis], x.type()) + 0.5) * sizes[axis] / cast(counts[axis], x.type());
        near = near && place >= -1 && place <= cast(x.shape[axis + 2], x.type());
        places[axis] = named(clamp(place, 0, cast(x.shape[axis + 2] - 1, x.type())), "place");
      }
      return select(near,
                    fold(combine, {2, 2},
                         [&](Indices tap) {  // ONNX's "max" takes the greatest weighted corner.
                           const Exprs wholes = {floor(places[0]) + cast(tap[0], x.type()),
                                                 floor(places[1]) + cast(tap[1], x.type())};
                           return (1 - abs(places[0] - wholes[0])) * (1 - abs(places[1] - wholes[1])) *
                                  read_padded(x, {image.index, i[1]}, wholes, near);
                         }),
                    0);
    });
    return select(counts.product() == 0, 0, combine == Op::kAdd ? total / cast(counts.product(), x.type()) : total);
  })};
}

Tensors max_roi_pool(N n) {
  const Tensor& x = n[0];
  require_equal({n[1].shape[1], x.rank()}, {5, 4}, "the boxes must be [count, 5], and the input 4-D");
  const Exprs bins = n.integers("pooled_shape");
  return {compute(x.element, Exprs{n[1].shape[0], x.shape[1]} + bins, [&](Indices i) {
    Exprs firsts;
    Exprs counts;
    for (int axis = 0; axis < 2; ++axis) {
      const auto corner = [&](int column) {
        const Expr place = n[1]({i[0], column - axis}) * n.real("spatial_scale");
        return select(place < 0, ceil(place - 0.5), floor(place + 0.5));
      };
      const Expr size = max(corner(4) - corner(2) + 1, 1) / cast(bins[axis], x.type());
      const auto edge = [&](Expr whole) {
        return clamp(safe_index(whole + corner(2), x.shape[axis + 2]), 0, x.shape[axis + 2]);
      };
      firsts.push_back(named(edge(floor(cast(i[axis + 2], x.type()) * size)), "first"));
      counts.push_back(named(max(edge(ceil(cast(i[axis + 2] + 1, x.type()) * size)) - firsts[axis], 0), "count"));
    }
    const Position image = position_in(cast(n[1]({i[0], 0}), Scalar::kInt64), x.shape[0]);
    const Expr best = fold(Op::kMax, counts, [&](Indices k) {
      return x({image.index, i[1], firsts[0] + k[0], firsts[1] + k[1]}, image.valid);
    });
    return select(counts.product() == 0, 0, best);
  })};
}

}  // namespace

Expr safe_index(Expr whole, Expr length) {
  return as_index(select(whole > -4, min(whole, cast(length + 4, whole->type)), -4));
}

Expr interpolate_at(const Exprs& places, int taps, const std::function<Expr(const Exprs& wholes)>& read) {
  return sum(Exprs(places.size(), taps), [&](Exprs tap) {
    Expr weight = cast(1, places[0]->type);
    for (int axis = 0; axis < tap.rank(); ++axis) {
      tap[axis] = floor(places[axis]) + cast(tap[axis] - (taps / 2 - 1), weight->type);
      weight =
          weight * (taps == 2 ? 1 - abs(places[axis] - tap[axis]) : cubic_weight(abs(places[axis] - tap[axis]), -0.75));
    }
    return weight * read(tap);
  });
}

Lowerings sampling_lowerings() {
  return {{"DeformConv", deform_conv},
          {"GridSample", grid_sample},
          {"MaxRoiPool", max_roi_pool},
          {"RoiAlign", roi_align},
          {"RotateTRT", rotate},
          {"RotateTRT2", rotate},
          {"custom_op::RotatePlugin", rotate}};
}

}  // namespace plugsmith::compiler
