// Quantized integers.
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

/// A scale or zero point, for the whole tensor, for each index along an axis, or for blocks along it.
Expr parameter(N n, int input, Indices i) {
  const Tensor& values = n[input];
  const int64_t block = n.integer("block_size");
  if (prefer_constant(values.shape.product() == 1).is(1)) {
    return values.flat(0);
  }
  const int axis = from_front(n.integer("axis", 1), i.rank(), "axis");
  if (block <= 0) {
    return expand(along(values, axis, i.rank()), n[0].shape)(i);
  }
  require_equal(values.shape, n[0].shape.with(axis, extent(divide_up(n[0].shape[axis], block))),
                "there must be one scale for each block");
  return values(i.with(axis, i[axis] / block));
}

Tensors quantize(N n) {
  const Element to = n.has(2) ? n[2].element : n.element("output_dtype", Proto::UINT8);
  const Element precision = n.element("precision", model::is_float(n[1].element) ? n[1].element : Proto::FLOAT);
  return {compute(to, n[0].shape, [&](Indices i) {
    const Expr steps = round(convert(as_float(n[0](i)) / as_float(parameter(n, 1, i)), precision));
    return saturate(n.has(2) ? steps + as_float(parameter(n, 2, i)) : steps, to);
  })};
}

Tensors dequantize(N n) {
  return {compute(n.element("output_dtype", n[1].element), n[0].shape, [&](Indices i) {
    const Expr zero = n.has(2) ? cast(parameter(n, 2, i), Scalar::kInt32) : Expr(0);
    return as_float(cast(n[0](i), Scalar::kInt32) - zero) * parameter(n, 1, i);
  })};
}

Tensors dynamic_quantize(N n) {
  const Tensor& x = n[0];
  const auto bound = [&](Op op, const std::string& name) {
    return apply(op, {compute(
                          x.element, {}, [&](Indices) { return fold(op, x.shape, x); }, name)({}),
                      0});
  };
  const Expr least = bound(Op::kMin, "least");
  const Expr most = bound(Op::kMax, "most");
  const Expr scale = named(select(most == least, 1, (most - least) / 255), "scale");
  const Expr zero = named(saturate(0 - least / scale, Proto::UINT8), "zero_point");
  return {compute(Proto::UINT8, x.shape,
                  [&](Indices i) { return saturate(round(x(i) / scale) + as_float(zero), Proto::UINT8); }),
          view(x.element, {}, [&](Indices) { return scale; }), view(Proto::UINT8, {}, [&](Indices) { return zero; })};
}

/// A 1-D parameter runs along the axis with so many after it.
Tensor spread(const Tensor& values, int axes_after) {
  return values.rank() == 1 ? along(values, 0, axes_after + 1) : values;
}

/// The input, less its zero point if the node has one.
Tensor centred(N n, int input, int zero_point, int axes_after) {
  Tensor x = retyped(n[input], Proto::INT32);
  require(model::size_of(n[input].element) == 1, "the operands must have 8 bits");
  if (!n.has(zero_point)) {
    return x;
  }
  const Tensor zero = expand(retyped(spread(n[zero_point], std::min(axes_after, x.rank() - 1)), Proto::INT32), x.shape);
  return view(Proto::INT32, x.shape, [&](Indices i) { return x(i) - zero(i); });
}

/// The scales are inputs 1, 4 and 6, and the result's zero point is input 7.
Tensor requantize(N n, const Tensor& sums, int axes_after_left, int axes_after_right) {
  const Tensors parts = {sums, expand(spread(n[1], axes_after_left), sums.shape),
                         expand(spread(n[4], axes_after_right), sums.shape)};
  return elementwise(n[7].element, parts, [&](Indices v) {
    return saturate(round(as_float(v[0]) * (v[1] * v[2] / n[6].flat(0))) + as_float(n[7].flat(0)), n[7].element);
  });
}

Tensors linear_conv(N n) {
  const int rank = n[0].rank();
  Tensor sums = convolve(n, Proto::INT8, centred(n, 0, 2, rank - 2), centred(n, 3, 5, rank - 1));
  if (n.has(8)) {
    sums = elementwise(Proto::INT32, {sums, expand(along(n[8], 1, rank), sums.shape)},
                       [](Indices v) { return v[0] + v[1]; });
  }
  return {requantize(n, sums, rank - 2, rank - 2)};
}

/// One value of a block in one of GGUF's formats. `byte(k)` is byte k of the block.
Expr unpack(std::string_view format, Expr at, const std::function<Expr(Expr)>& byte) {
  const auto bits = [&](Expr offset, Expr first, int count) {
    return call("shift_right", {byte(offset), cast(first, Scalar::kInt32)}) && (1 << count) - 1;
  };
  const auto half = [&](int offset) {
    return call("from_half_bits", {cast(byte(offset) + 256 * byte(offset + 1), Scalar::kUint16)}, Scalar::kFloat32);
  };
  const auto nibble = [&](int first) { return bits(first + at % 16, at / 16 * 4, 4); };
  const auto five_bits = [&](int first) { return as_float(nibble(first + 4) + 16 * bits(first + at / 8, at % 8, 1)); };
  const auto look_up = [](const std::vector<double>& values, Expr code) {
    return table(Proto::FLOAT, values, "codebook")({as_index(code)});
  };
  if (format == "q2_k") {
    const Expr code = as_float(bits(16 + at / 128 * 32 + at % 32, at % 128 / 32 * 2, 2));
    return half(80) * as_float(bits(at / 16, 0, 4)) * code - half(82) * as_float(bits(at / 16, 4, 4));
  }
  if (format == "mxfp4") {
    return power(as_float(2), byte(0) - 128) *
           look_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, nibble(1));
  }
  if (format == "iq4_nl") {
    return half(0) * look_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, nibble(2));
  }
  if (format.ends_with("_1")) {
    return half(0) * (format == "q4_1" ? as_float(nibble(4)) : five_bits(4)) + half(2);
  }
  if (format == "q4_0") {
    return half(0) * (as_float(nibble(2)) - 8);
  }
  if (format == "q5_0") {
    return half(0) * (five_bits(2) - 16);
  }
  return half(0) * as_float(cast(byte(2 + at), Scalar::kInt8));
}

Tensors dequantize_packed(N n) {
  const std::map<std::string, int> block_bytes = {{"gguf:q4_0", 18},   {"gguf:q4_1", 20}, {"gguf:q5_0", 22},
                                                  {"gguf:q5_1", 24},   {"gguf:q8_0", 34}, {"gguf:q2_k", 84},
                                                  {"gguf:iq4_nl", 18}, {"gguf:mxfp4", 17}};
  const auto format = block_bytes.find(n.text("format"));
  if (format == block_bytes.end()) {
    throw Refusal("plugsmith has no kernel for this format; store the weights as q4_0, q5_0 or q8_0, or unpacked");
  }
  const Exprs shape = n.integers("shape");
  const int block = format->first.ends_with("_k") ? 256 : 32;
  require_equal(n[0].shape, {divide_up(shape.product(), block) * format->second},
                "the payload must have the bytes that the shape needs");
  return {compute(n.element("output_dtype", Proto::FLOAT), shape, [&](Indices i) {
    const Expr offset = flatten(i, shape);
    return unpack(format->first.substr(5), offset % block,
                  [&](Expr k) { return cast(n[0]({offset / block * format->second + k}), Scalar::kInt32); });
  })};
}

}  // namespace

Expr saturate(Expr real, Element to) {
  const Scalar type = scalar_of(to);
  return is_real(type)
             ? real
             : cast(clamp(round(real), cast(lowest(type), real->type), cast(highest(type), real->type)), type);
}

Lowerings quantization_lowerings() {
  const auto conv_integer = [](N n) -> Tensors {
    return {convolve(n, Proto::INT8, centred(n, 0, 2, n[0].rank() - 2), centred(n, 1, 3, n[0].rank() - 1))};
  };
  return {
      {"ConvInteger", conv_integer},
      {"DequantizeLinear", dequantize},
      {"DequantizePacked", dequantize_packed},
      {"DynamicQuantizeLinear", dynamic_quantize},
      {"MatMulInteger", [](N n) { return Tensors{matmul(Proto::INT8, centred(n, 0, 2, 1), centred(n, 1, 3, 0))}; }},
      {"QLinearConv", linear_conv},
      {"QLinearMatMul",
       [](N n) { return Tensors{requantize(n, matmul(Proto::INT8, centred(n, 0, 2, 1), centred(n, 3, 5, 0)), 1, 0)}; }},
      {"QuantizeLinear", quantize},
      {"com.microsoft::DequantizeLinear", dequantize},
      {"com.microsoft::QuantizeLinear", quantize},
  };
}

}  // namespace plugsmith::compiler
