// The families of lowerings, and what several of them share. docs/compiler.md says how to add one.
#pragma once

#include "compiler/lower/operation.h"

namespace plugsmith::compiler {

using N = const Operation&;

Lowerings elementwise_lowerings();
Lowerings generator_lowerings();
Lowerings layout_lowerings();
Lowerings indexing_lowerings();
Lowerings reduction_lowerings();
Lowerings normalization_lowerings();
Lowerings pooling_lowerings();
Lowerings product_lowerings();
Lowerings quantization_lowerings();
Lowerings resize_lowerings();
Lowerings sampling_lowerings();
Lowerings sorting_lowerings();
Lowerings signal_lowerings();
Lowerings recurrent_lowerings();
Lowerings transformer_lowerings();
Lowerings classical_lowerings();
Lowerings linear_algebra_lowerings();
Lowerings aggregation_lowerings();

inline Expr exp(Expr x) { return call("exp", {x}); }
inline Expr log(Expr x) { return call("log", {x}); }
inline Expr sqrt(Expr x) { return call("sqrt", {x}); }
inline Expr tanh(Expr x) { return call("tanh", {x}); }
inline Expr floor(Expr x) { return call("floor", {x}); }
inline Expr ceil(Expr x) { return call("ceil", {x}); }
inline Expr round(Expr x) { return call("nearbyint", {x}); }
inline Expr is_nan(Expr x) { return is_real(x->type) ? call("isnan", {x}, Scalar::kBool) : Expr(false); }
inline Expr abs(Expr x) { return is_real(x->type) ? call("fabs", {x}) : select(x < 0, -x, x); }
inline Expr sigmoid(Expr x) { return 1 / (1 + exp(-x)); }
inline Expr softplus(Expr x) { return max(x, 0) + call("log1p", {exp(-abs(x))}); }
inline Expr lowest(Scalar type) { return neutral_of(Op::kMax, type); }
inline Expr highest(Scalar type) { return neutral_of(Op::kMin, type); }

/// The type in which a tensor's sums and intermediate results are kept.
inline Element precise(const Tensor& x) { return element_of(x.type()); }

/// A value as a real number. Integers become double.
inline Expr as_real(Expr x) { return is_real(x->type) ? x : cast(x, Scalar::kFloat64); }

Expr power(Expr base, Expr exponent);
Expr gelu(Expr x, bool by_tanh);
Expr cubic_weight(Expr distance, double a);

/// An activation, which is both an operator and a choice of the recurrent layers.
struct ActivationKind {
  std::string_view name;
  std::vector<double> defaults;  ///< The defaults of as many of alpha and beta as it takes
  Expr (*apply)(Expr x, double alpha, double beta);
};

/// The activation of that name, in any case of letters, or null.
const ActivationKind* find_activation(const std::string& name);

/// Rounds to the nearest value of an integer type, within its range.
Expr saturate(Expr real, Element to);

/// An index from a tensor, which is never trusted. Negative ones count from the end.
struct Position {
  Expr index;
  Expr valid;
};
Position position_in(Expr value, Expr length);

/// An index for any number, NaN too, that is outside the axis when the number is well outside.
Expr safe_index(Expr whole, Expr length);

/// Sums `read` at the 2 or 4 whole positions around the place on each axis, with linear or cubic weights.
Expr interpolate_at(const Exprs& places, int taps, const std::function<Expr(const Exprs& wholes)>& read);

/// Random values from 0 to 1, by the node's seed. Each `stream` is independent.
Tensor uniform(N n, Element element, const Exprs& shape, int stream = 0);

Exprs axes_from(int first, int rank);

/// The shape without the `count` axes for which `dropped` holds.
Exprs remove_axes(const Exprs& shape, const Exprs& dropped, int count);

Tensor retyped(const Tensor& x, Element element);
Tensor concatenate(const Tensors& parts, int axis);
Tensor narrow(const Tensor& x, int axis, Expr first, Expr length);
Tensor softmax(const Tensor& x, int axis, bool logarithm = false);

/// Statistics over the axes from `first` on.
struct Normalized {
  Tensor values;
  Tensor mean;
  Tensor inverse_deviation;
};
Normalized normalize(const Tensor& x, int first, double epsilon, bool centre = true);

/// x * scale + shift, where `shift` may be missing.
Tensor scale_and_shift(Element element, const Tensor& x, const Tensor& scale, const Tensor& shift);
Expr norm(double p, const Exprs& shape, const Rule& rule);

/// A sliding window, from the attributes that pooling and convolution share. Each list is for the spatial axes.
struct Window {
  Window(N n, Exprs input, Exprs kernel);

  Exprs position(Indices output_index, Indices tap) const;
  Expr span(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }

  Exprs input;
  Exprs kernel;
  Exprs strides;
  Exprs dilations;
  Exprs begins;
  Exprs ends;
  Exprs output = {};

  /// Applies auto_pad and ceil_mode, and sets `output`.
  Window& slide(N n);
};

/// [batch, features, spatial...], without a bias. `sample` gives the input under a tap, for one of its channels.
using Sampler = std::function<Expr(Expr image, Expr channel, Indices output_index, Indices tap)>;
Tensor convolve(N n, Element operands, const Exprs& input_shape, const Tensor& weights, const Exprs& output,
                const Sampler& sample);
Tensor convolve(N n, Element operands, const Tensor& x, const Tensor& weights);

/// A vector of channels, as a tensor that broadcasts along `axis` of so many.
Tensor along(const Tensor& vector, int axis, int rank);

/// Adds the input, if the node has it, along the channels.
Tensor with_bias(N n, const Tensor& sums, int input);

}  // namespace plugsmith::compiler
