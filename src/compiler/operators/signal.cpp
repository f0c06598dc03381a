// Fourier transforms, and what goes with them. A complex tensor has a last axis of 2.
#include <numeric>

#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

enum class Direction { kForward, kToHalf, kInverse, kFromHalf };

/// The signal is cut or padded to `length`. Half a spectrum is completed by its symmetry, by which a bin that is
/// its own mirror image is real. What the input has there would otherwise reach the result as rounding errors.
Tensor transform_lines(const Tensor& x, Expr axis, Expr length, Direction direction) {
  const int64_t parts = constant(x.shape[-1], "whether the input is real or complex");
  require(parts == 1 || parts == 2, "the last extent must be 1 or 2");
  require(is_real(x.type()), "the signal must have a floating-point type");
  const Exprs shape = x.shape.slice(0, -1);
  const Tensor lines = reshape(x, around(view(x.element, shape, [](Indices) { return 0; }), axis).shape + Exprs{parts});
  const Tensor signal = view(x.element, lines.shape.with(1, length), [&](Indices i) {
    const Expr is_mirrored = direction == Direction::kFromHalf && 2 * i[1] > extent(length);
    const Expr at = select(is_mirrored, extent(length) - i[1], i[1]);
    const Expr value = lines(i.with(1, at), at < lines.shape[1]);
    const Expr is_own_mirror = direction == Direction::kFromHalf && (i[1] == 0 || 2 * i[1] == extent(length));
    return select(is_own_mirror && i[3] == 1, 0, select(is_mirrored && i[3] == 1, -value, value));
  });
  const Expr bins = direction == Direction::kToHalf ? signal.shape[1] / 2 + 1 : signal.shape[1];
  require(signal.shape[1] > 0 || signal.shape[0] * signal.shape[2] * extent(bins) == 0,
          "the transform's length must be positive");
  const Tensor y = fourier(signal, bins, direction >= Direction::kInverse, direction == Direction::kFromHalf ? 1 : 2);
  const Exprs result = resized(shape, axis, y.shape[1]) + y.shape.slice(3);
  require(result.product() == y.shape.product(), "the axis must be one of the input's");
  return reshape(y, result);
}

/// Neighbouring threads take neighbouring lines, so in a channel-last region those are made to be its channels.
Tensor transform_axis(const Tensor& x, Expr axis, Expr length, Direction direction) {
  if (!Builder::current().has_channels_last || x.rank() < 5 || axis.integer().value_or(0) < 2) {
    return transform_lines(x, axis, length, direction);
  }
  std::vector<int64_t> there(x.rank());
  std::iota(there.begin(), there.end(), 0);
  std::vector<int64_t> back = there;
  std::rotate(there.begin() + 1, there.begin() + 2, there.end() - 1);
  std::rotate(back.begin() + 1, back.end() - 2, back.end() - 1);
  return transpose(transform_lines(transpose(x, there), axis - 1, length, direction), back);
}

Tensors dft(N n) {
  const Tensor& x = n[0];
  const Expr axis = from_front(n.has(2) ? n.values(2)[0] : Expr(n.integer("axis", -2)), x.rank());
  const auto direction = static_cast<Direction>((n.flag("inverse") ? 2 : 0) + (n.flag("onesided") ? 1 : 0));
  const Expr own = pick(x.shape, axis);
  Expr length = own;
  if (n.has(1)) {
    length = n.values(1)[0];
  } else if (direction == Direction::kFromHalf) {
    length = 2 * (own - 1);
  }
  expect_equal(own, direction == Direction::kFromHalf || !n.has(1) || !axis.integer() ? own : extent(length));
  return {transform_axis(x, axis, length, direction)};
}

Tensors stft(N n) {
  const Tensor x = n[0].rank() == 2 ? reshape(n[0], n[0].shape + Exprs{1}) : n[0];
  const Expr step = extent(n.values(1)[0]);
  Expr length = x.shape[1];
  if (n.has(2)) {
    length = n[2].shape[0];
  } else if (n.has(3)) {
    length = extent(n.values(3)[0]);
  }
  require(step > 0 && length <= x.shape[1], "the step must be positive, and a frame no longer than the signal");
  const Exprs shape = {x.shape[0], (x.shape[1] - length) / max(step, 1) + 1, length, x.shape[2]};
  const Tensor frames = view(x.element, shape, [&](Indices i) {
    const Expr value = x({i[0], i[1] * step + i[2], i[3]});
    return n.has(2) ? value * n[2]({i[2]}) : value;
  });
  return {transform_axis(frames, 2, length, n.flag("onesided") ? Direction::kToHalf : Direction::kForward)};
}

int signal_axes(N n) {
  require(!n.flag("normalized") && n.integer("onesided", 1) == 1, "it must be onesided, and not normalized");
  return static_cast<int>(n.integer("signal_ndim", 1));
}

Tensors rfft(N n) {
  Tensor x = reshape(n[0], n[0].shape + Exprs{1});
  for (int axis = n[0].rank() - 1; axis >= n[0].rank() - signal_axes(n); --axis) {
    x = transform_axis(x, axis, x.shape.at(axis), axis == n[0].rank() - 1 ? Direction::kToHalf : Direction::kForward);
  }
  return {x};
}

Tensors irfft(N n) {
  Tensor x = n[0];
  const int last = x.rank() - 2;
  for (int axis = last + 1 - signal_axes(n); axis < last; ++axis) {
    x = transform_axis(x, axis, x.shape.at(axis), Direction::kInverse);
  }
  x = transform_axis(x, last, 2 * (x.shape.at(last) - 1), Direction::kFromHalf);
  return {reshape(x, x.shape.slice(0, -1))};
}

Tensors complex_product(N n, int sign) {
  const Exprs shape = broadcast(n[0].shape, n[1].shape);
  require_equal({n[0].shape[-1], n[1].shape[-1]}, {2, 2}, "the last extent must be 2");
  return {compute(n[0].element, shape, [&](Indices i) {
    const auto part = [&](int input, int which) { return expand(n[input], shape)(i.with(-1, which)); };
    return select(i[-1] == 0, part(0, 0) * part(1, 0) - sign * part(0, 1) * part(1, 1),
                  part(0, 1) * part(1, 0) + sign * part(0, 0) * part(1, 1));
  })};
}

Tensors mel_weight_matrix(N n) {
  const auto real = [&](int input) { return cast(n[input].flat(0), Scalar::kFloat64); };
  const auto mel = [&](int input) { return call("log1p", {real(input) / 700}); };
  return {compute(n.element("output_datatype", Proto::FLOAT), {n.values(1)[0] / 2 + 1, n.values(0)[0]}, [&](Indices i) {
    const auto edge = [&](int step) {
      const Expr hertz =
          700 * call("expm1", {mel(3) + cast(i[1] + step, Scalar::kFloat64) * (mel(4) - mel(3)) / (real(0) + 2)});
      return named(floor((real(1) + 1) * hertz / real(2)), "edge");
    };
    const Expr bin = cast(i[0], Scalar::kFloat64);
    const Expr slope =
        select(bin < edge(1), (bin - edge(0)) / (edge(1) - edge(0)), (edge(2) - bin) / (edge(2) - edge(1)));
    return select(bin == edge(1), 1, select(bin > edge(0) && bin < edge(2), slope, 0));
  })};
}

}  // namespace

Lowerings signal_lowerings() {
  return {
      {"DFT", dft},
      {"MelWeightMatrix", mel_weight_matrix},
      {"STFT", stft},
      {"com.microsoft::ComplexMul", [](N n) { return complex_product(n, 1); }},
      {"com.microsoft::ComplexMulConj", [](N n) { return complex_product(n, -1); }},
      {"com.microsoft::Irfft", irfft},
      {"com.microsoft::Rfft", rfft},
  };
}

}  // namespace plugsmith::compiler
