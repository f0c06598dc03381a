// Resize and Upsample, one axis at a time. With few taps the axes fuse into one kernel; else each is a pass.
// An antialiased image has a skeleton of its own.
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

enum class Mode { kNearest, kLinear, kCubic };
enum class Mapping {
  kAsymmetric,
  kHalfPixel,
  kPytorchHalfPixel,
  kAlignCorners,
  kHalfPixelSymmetric,
  kCrop,
  kHalfPixelForNearest
};

/// A place in the input: `whole + fraction`, with the fraction from 0 up to 1.
struct Coordinate {
  Expr whole;
  Expr fraction;
  Expr inside = true;
};

struct Axis {
  int position;
  Expr from;
  Expr to;
  Expr scale;
  Expr roi_start = 0.0;
  Expr roi_end = 1.0;
};

/// The least power of two up to `most` that makes a constant scale whole, if there is one.
std::optional<int64_t> denominator_of(Expr scale, int64_t most) {
  for (int64_t power = 1; scale->op == Op::kConstant && power <= most; power *= 2) {
    if (const double whole = scale->value.real * static_cast<double>(power);
        whole == std::floor(whole) && whole > 0 && whole <= most) {
      return power;
    }
  }
  return std::nullopt;
}

class Resizer {
 public:
  explicit Resizer(N n)
      : n_(n),
        mode_(n.text("mode") == "bilinear" ? Mode::kLinear
                                           : static_cast<Mode>(n.choice("mode", {"nearest", "linear", "cubic"}))),
        mapping_(static_cast<Mapping>(n.choice(
            "coordinate_transformation_mode", {"asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners",
                                               "half_pixel_symmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"}))),
        antialias_(n.flag("antialias") && mode_ != Mode::kNearest) {}

  Tensor resize() const {
    const Tensor& x = n_[0];
    const std::vector<Axis> axes = changed_axes();
    Tensor y = mode_ == Mode::kNearest ? x : retyped(x, x.element == Proto::DOUBLE ? Proto::DOUBLE : Proto::FLOAT);
    y = antialias_ ? filter_all(y, axes) : interpolate_all(y, axes);
    return compute(x.element, y.shape, [&](Indices i) {
      Expr inside = true;
      for (const Axis& axis : axes) {
        inside = inside && locate(axis, i[axis.position]).inside;
      }
      const Expr value = select(inside, y(i), n_.real("extrapolation_value"));
      return mode_ == Mode::kNearest ? value : saturate(value, x.element);
    });
  }

 private:
  std::vector<Axis> listed_axes() const {
    std::vector<Axis> axes;
    const Exprs listed = n_.integers("axes");
    for (int index = 0; index < (listed.empty() ? n_[0].rank() : listed.rank()); ++index) {
      const int position = listed.empty() ? index : from_front(listed[index], n_[0].rank(), "axes");
      axes.push_back({position, n_[0].shape[position], {}, {}});
    }
    return axes;
  }

  static void set_scales(std::vector<Axis>& axes, const Exprs& scales) {
    require(scales.size() == axes.size(), "there must be one scale or size for each axis");
    for (size_t index = 0; index < axes.size(); ++index) {
      Axis& axis = axes[index];
      axis.scale = as_float(scales.at(index));
      const auto denominator = denominator_of(axis.scale, 64);
      axis.to = extent(denominator ? axis.from * as_index(axis.scale * *denominator) / *denominator
                                   : prefer_constant(as_index(as_float(axis.from) * axis.scale)));
    }
  }

  void set_sizes(std::vector<Axis>& axes, const Exprs& sizes) const {
    require(sizes.size() == axes.size(), "there must be one scale or size for each axis");
    const int policy = n_.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    Expr common;
    for (size_t index = 0; index < axes.size(); ++index) {
      Axis& axis = axes[index];
      axis.to = extent(sizes.at(index));
      axis.scale = same(axis.to, axis.from) ? as_float(1) : prefer_constant(as_float(axis.to) / as_float(axis.from));
      common = common.defined() ? apply(policy == 1 ? Op::kMin : Op::kMax, {common, axis.scale}) : axis.scale;
      if (policy == 0 && axis.position < n_[0].rank() - 2 && axis.position < 2) {
        expect_equal(axis.from, axis.to);
      }
    }
    for (Axis& axis : policy != 0 ? std::span(axes) : std::span<Axis>()) {
      axis.scale = common;
      axis.to = extent(prefer_constant(as_index(common * as_float(axis.from) + 0.5)));
    }
  }

  std::vector<Axis> changed_axes() const {
    std::vector<Axis> axes = listed_axes();
    const std::vector<double> listed = n_.reals("scales");
    const Exprs scales = listed.empty() ? n_.values(n_.opset < 11 ? 1 : 2) : Exprs(listed.begin(), listed.end());
    if (scales.empty()) {
      set_sizes(axes, n_.values(3));
    } else {
      set_scales(axes, scales);
    }
    const Exprs roi = mapping_ == Mapping::kCrop ? n_.values(1) : Exprs();
    for (size_t index = 0; index < axes.size(); ++index) {
      Axis& axis = axes[index];
      axis.roi_start = as_float(roi.empty() ? axis.roi_start : roi.at(index));
      axis.roi_end = as_float(roi.empty() ? axis.roi_end : roi.at(index + axes.size()));
      require(!scales.empty() || same(axis.from, axis.to) || axis.from > 0 || axis.to == 0,
              "an empty axis cannot be stretched");
    }
    std::erase_if(axes, [](const Axis& a) {
      return same(a.from, a.to) && (a.scale == 1 && a.roi_start == 0 && a.roi_end == 1).is(1);
    });
    return axes;
  }

  /// An output's place in the input, in integers, where the scale allows. Then neighbouring outputs visibly share their
  /// inputs and weights.
  std::optional<Coordinate> locate_exactly(const Axis& axis, Expr at) const {
    const auto denominator = denominator_of(axis.scale, 16);
    const bool is_half_pixel =
        mapping_ == Mapping::kHalfPixel || (mapping_ == Mapping::kPytorchHalfPixel && (axis.to == 1).is(0));
    if (!denominator || !(is_half_pixel || mapping_ == Mapping::kAsymmetric)) {
      return std::nullopt;
    }
    const Expr numerator = as_index(axis.scale * *denominator);
    const Expr place = is_half_pixel ? (2 * at + 1) * *denominator - numerator : at * *denominator;
    const Expr unit = is_half_pixel ? 2 * numerator : numerator;
    return Coordinate{place / unit, named(as_float(place % unit) / as_float(unit), "fraction")};
  }

  Coordinate locate(const Axis& axis, Expr at) const {
    if (const auto exact = locate_exactly(axis, at)) {
      return *exact;
    }
    const Expr x = as_float(at);
    const Expr last = as_float(axis.from - 1);
    const Expr centred = (x + 0.5) / axis.scale - 0.5;
    const Expr steps = as_float(axis.to - 1);
    const Exprs places = {
        x / axis.scale,
        centred,
        select(axis.to > 1, centred, 0),
        select(axis.to > 1, x * last / steps, 0),
        as_float(axis.from) / 2 * (1 - as_float(axis.to) / (axis.scale * as_float(axis.from))) + centred,
        select(axis.to > 1, axis.roi_start * last + x * (axis.roi_end - axis.roi_start) * last / steps,
               0.5 * (axis.roi_start + axis.roi_end) * last),
        (x + 0.5) / axis.scale};
    const Expr place = named(places[static_cast<int>(mapping_)], "place");
    const Expr whole = floor(mapping_ == Mapping::kCrop ? clamp(place, -1, last + 1) : place);
    return {named(as_index(whole), "whole"), named(place - whole, "fraction"),
            mapping_ != Mapping::kCrop || (place >= 0 && place <= last)};
  }

  Expr nearest(const Axis& axis, const Coordinate& place) const {
    // Before opset 11, ONNX Runtime rounds down when it enlarges and up when it shrinks.
    const Exprs rounds_up = {place.fraction > 0 && axis.scale<1, place.fraction> 0.5, place.fraction >= 0.5, false,
                             place.fraction > 0};
    return place.whole +
           as_index(
               rounds_up[n_.choice("nearest_mode", {"", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})]);
  }

  Expr weight(Expr distance) const {
    return mode_ == Mode::kLinear ? max(1 - abs(distance), 0) : cubic_weight(abs(distance), n_.real("cubic_coeff_a"));
  }

  Expr interpolate(const Tensor& x, const Axis& axis, Indices i) const {
    const Coordinate place = locate(axis, i[axis.position]);
    const auto read = [&](Expr at) { return x(i.with(axis.position, named(clamp(at, 0, axis.from - 1), "tap"))); };
    if (mode_ == Mode::kNearest) {
      return read(nearest(axis, place));
    }
    const Expr fraction = cast(place.fraction, x.type());
    if (mode_ == Mode::kLinear) {
      return (1 - fraction) * read(place.whole) + fraction * read(place.whole + 1);
    }
    const auto own_weight = [&](Indices k) {
      return select(!n_.flag("exclude_outside") || inside({place.whole + k[0] - 1}, {axis.from}),
                    weight(cast(k[0] - 1, x.type()) - fraction), 0);
    };
    const Expr total =
        sum({4}, [&](Indices k) { return named(own_weight(k), "weight") * read(place.whole + k[0] - 1); });
    return n_.flag("exclude_outside") ? total / sum({4}, own_weight) : total;
  }

  Tensor interpolate_all(Tensor y, const std::vector<Axis>& axes) const {
    const int axis_taps = mode_ == Mode::kCubic ? 4 : 2;
    int taps = 1;
    for (const Axis& axis : axes) {
      taps *= mode_ == Mode::kNearest ? 1 : axis_taps;
      if (taps > 16) {
        y = compute(y.element, y.shape, y, "partly_resized");
        taps = axis_taps;
      }
      y = view(y.element, y.shape.with(axis.position, axis.to), [&](Indices i) { return interpolate(y, axis, i); });
    }
    return y;
  }

  /// Shrinking widens the filter. Its weights are computed once, into a table.
  Windows windows_of(const Axis& axis) const {
    const int radius = mode_ == Mode::kCubic ? 2 : 1;
    // The scale is at least to / from, unless the output's extent was rounded up from it.
    const int rounding = n_.text("keep_aspect_ratio_policy") != "stretch" ? 1 : 0;
    const Expr taps = extent(max(divide_up(2 * radius * axis.from, max(axis.to - rounding, 1)), 2 * radius));
    const Expr shrink = min(axis.scale, 1);
    const Tensor firsts = materialized(
        Proto::INT32, {axis.to},
        [&](Indices i) {
          const Coordinate place = locate(axis, i[0]);
          return place.whole + as_index(floor(place.fraction - radius / shrink)) + 1;
        },
        "first_tap");
    const auto raw_weight = [&](Expr at, Expr tap) {
      const Coordinate place = locate(axis, at);
      const Expr position = as_index(firsts({at})) + tap;
      return select(!n_.flag("exclude_outside") || inside({position}, {axis.from}),
                    weight((as_float(position - place.whole) - place.fraction) * shrink), 0);
    };
    const Tensor weights = materialized(
        Proto::FLOAT, {taps, axis.to},
        [&](Indices i) {
          const Expr total = sum({taps}, [&](Indices k) { return raw_weight(i[1], k[0]); });
          return select(total == 0, 0, raw_weight(i[1], i[0]) / total);
        },
        "weights");
    return {firsts, weights};
  }

  Tensor filter(const Tensor& x, const Axis& axis) const {
    const Windows windows = windows_of(axis);
    return compute(
        x.element, x.shape.with(axis.position, axis.to),
        [&](Indices i) {
          const Expr at = i[axis.position];
          return sum({windows.weights.shape[0]}, [&](Indices k) {
            return cast(windows.weights({k[0], at}), x.type()) *
                   x(i.with(axis.position, clamp(as_index(windows.firsts({at})) + k[0], 0, axis.from - 1)));
          });
        },
        "filtered");
  }

  /// A crop may run backwards, and the planes of a channel-last tensor do not lie together.
  Tensor filter_all(Tensor y, std::vector<Axis> axes) const {
    std::ranges::sort(axes, {}, &Axis::position);
    const bool has_planes = axes.size() >= 2 && axes.end()[-2].position == y.rank() - 2 && y.element == Proto::FLOAT &&
                            mapping_ != Mapping::kCrop && !Builder::current().has_channels_last;
    for (const Axis& axis : std::span(axes).first(axes.size() - (has_planes ? 2 : 0))) {
      y = filter(y, axis);
    }
    if (!has_planes) {
      return y;
    }
    const Windows down = windows_of(axes.end()[-2]);
    return filter_planes(y, down, windows_of(axes.back()));
  }

  N n_;
  Mode mode_;
  Mapping mapping_;
  bool antialias_;
};

}  // namespace

Expr cubic_weight(Expr distance, double a) {
  return select(distance <= 1, ((a + 2) * distance - (a + 3)) * distance * distance + 1,
                select(distance < 2, ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a, 0));
}

Lowerings resize_lowerings() {
  const auto resize = [](N n) { return Tensors{Resizer(n).resize()}; };
  return {{"Resize", resize}, {"Upsample", resize}};
}

}  // namespace plugsmith::compiler
