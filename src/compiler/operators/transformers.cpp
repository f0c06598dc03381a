// The nodes that ONNX Runtime's transformer optimizer writes.
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

Tensor sum_of_all(Element element, Tensors terms) {
  std::erase_if(terms, [](const Tensor& term) { return !term.exists(); });
  return elementwise(element, terms, [](Indices values) {
    return sum({values.rank()}, [&](Indices k) { return pick(values, k[0]); });
  });
}

Tensor optional_input(N n, int input) { return n.has(input) ? n[input] : Tensor(); }

Tensors skip_normalization(N n, bool centre) {
  const Tensor total = sum_of_all(n[0].element, {n[0], n[1], optional_input(n, centre ? 4 : 3)});
  const Normalized y = normalize(total, total.rank() - 1, n.real("epsilon", 1e-12), centre);
  return {scale_and_shift(total.element, y.values, n[2], centre ? optional_input(n, 3) : Tensor()), y.mean,
          y.inverse_deviation, total};
}

Tensors embed_normalization(N n) {
  const Exprs tokens = n[0].shape;
  const auto embed = [&](const Tensor& ids, const Tensor& rows) {
    return compute(
        rows.element, tokens + Exprs{rows.shape[1]},
        [&](Indices i) {
          const Position row = position_in(expand(ids, tokens)(i.slice(0, 2)), rows.shape[0]);
          return rows({row.index, i[2]}, row.valid);
        },
        "embedding");
  };
  const Tensor positions = n.has(8) ? n[8] : view(Proto::INT32, tokens, [](Indices i) { return i[1]; });
  const Tensor total =
      sum_of_all(n[2].element, {embed(n[0], n[2]), embed(positions, n[3]), n.has(1) ? embed(n[1], n[4]) : Tensor()});
  const Tensor lengths = compute(
      Proto::INT32, {tokens[0]},
      [&](Indices i) {
        return n.has(7)
                   ? sum({tokens[1]}, [&](Indices k) { return cast(expand(n[7], tokens)(i + k) == 1, Scalar::kInt32); })
                   : Expr(0);
      },
      "lengths");
  return {scale_and_shift(total.element, normalize(total, 2, n.real("epsilon", 1e-12)).values, n[5], n[6]), lengths,
          total};
}

/// Turns [batch, length, heads * size] into [batch, heads, length, size].
Tensor split_heads(N n, const Tensor& x) {
  const Expr heads = n.integer("num_heads");
  require(heads > 0 && x.shape[2] % heads == 0, "the hidden size must be a multiple of num_heads");
  return transpose(reshape(x, {x.shape[0], x.shape[1], heads, prefer_constant(x.shape[2]) / heads}), {0, 2, 1, 3});
}

/// A mask is the keys' ends [batch], their ends and starts [2 * batch], or ones and zeros for each key or each pair.
Expr is_visible(const Tensor& mask, const Exprs& scores, Indices i) {
  if (mask.rank() > 1) {
    return (mask.rank() == 2 ? expand(mask, {scores[0], scores[3]})({i[0], i[3]})
                             : expand(mask, scores.without(1))(i.without(1))) > 0;
  }
  require(mask.shape[0] == scores[0] || mask.shape[0] == 2 * scores[0],
          "a 1-D mask must have one or two values for each sample");
  return i[3] < as_index(mask({i[0]})) && i[3] >= as_index(mask.padded({scores[0] + i[0]}));
}

Tensor attend(N n, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask, const Tensor& bias) {
  const Tensor products = matmul(q.element, q, transpose(k, {0, 1, 3, 2}));
  const Exprs& shape = products.shape;
  const Tensor scores = compute(
      products.element, shape,
      [&](Indices i) {
        Expr score = products(i) * (n.real("scale") != 0 ? Expr(n.real("scale")) : 1 / sqrt(as_float(q.shape[3])));
        score = bias.exists() ? score + expand(bias, shape)(i) : score;
        score = mask.exists()
                    ? score + select(is_visible(mask, shape, i), 0, as_float(n.real("mask_filter_value", -10000)))
                    : score;
        return select(n.flag("unidirectional") && i[3] > i[2] + shape[3] - shape[2], lowest(score->type), score);
      },
      "scores");
  const Tensor weights = softmax(scores, 3);
  const Tensor mixed = transpose(matmul(v.element, compute(v.element, shape, weights, "weights"), v), {0, 2, 1, 3});
  return retyped(reshape(mixed, {shape[0], shape[2], shape[1] * v.shape[3]}), v.element);
}

void refuse_shared_caches(N n, int length_input) {
  if (n.has(length_input) || n.flag("do_rotary") || n.flag("past_present_share_buffer")) {
    throw Refusal("plugsmith has no shared past buffer or built-in rotation; optimize the model without those");
  }
}

Tensors attention(N n) {
  refuse_shared_caches(n, 6);
  const Tensor projected = sum_of_all(n[0].element, {matmul(n[0].element, n[0], n[1]), optional_input(n, 2)});
  const Exprs sizes = n.integers("qkv_hidden_sizes", Exprs(3, extent(prefer_constant(projected.shape[2]) / 3)));
  require(sizes[0] + sizes[1] + sizes[2] == projected.shape[2],
          "the weights must have the queries', keys' and values' columns");
  if (n.has(4)) {
    require(n[4].rank() == 5 ? n[4].shape[0] == 2 : Expr(false), "past must be [2, batch, heads, length, size]");
  }
  const Tensor q = split_heads(n, narrow(projected, 2, 0, sizes[0]));
  Tensors cache = {split_heads(n, narrow(projected, 2, sizes[0], sizes[1])),
                   split_heads(n, narrow(projected, 2, sizes[0] + sizes[1], sizes[2]))};
  Tensors present;
  for (int part = 0; part < 2; ++part) {
    cache[part] =
        n.has(4) ? concatenate({reshape(narrow(n[4], 0, part, 1), n[4].shape.slice(1)), cache[part]}, 2) : cache[part];
    present.push_back(reshape(cache[part], cache[part].shape.inserting(0, 1)));
  }
  return {attend(n, q, cache[0], cache[1], optional_input(n, 3), optional_input(n, 5)),
          n.wants(1) ? concatenate(present, 0) : Tensor()};
}

Tensors multi_head_attention(N n) {
  refuse_shared_caches(n, 8);
  Tensors parts;
  Expr first = 0;
  const int packed = n.has(1) ? 1 : 0;  // As [batch, length, heads, 2 or 3, size], this input has the later parts too.
  for (int part = 0; part < 3; ++part) {
    const int input = n.has(part) ? part : packed;
    Tensor x = n[input];
    if (x.rank() == 5) {
      x = reshape(narrow(x, 3, part - input, 1), {x.shape[0], x.shape[1], x.shape[2] * x.shape[4]});
    }
    if (x.rank() == 3) {
      require(!n.has(3) || first + x.shape[2] <= n[3].shape[0], "the bias must cover the queries, keys and values");
      const Expr width = x.shape[2];
      x = split_heads(n, sum_of_all(x.element, {x, n.has(3) ? narrow(n[3], 0, first, width) : Tensor()}));
      first = first + width;
    }
    parts.push_back(part > 0 && n.has(5 + part) ? concatenate({n[5 + part], x}, 2) : x);
  }
  return {attend(n, parts[0], parts[1], parts[2], optional_input(n, 4), optional_input(n, 5)), parts[1], parts[2]};
}

Tensors bias_split_gelu(N n) {
  const Tensor x = sum_of_all(n[0].element, n.inputs);
  const Expr half = extent(x.shape[-1] / 2);
  return {compute(x.element, x.shape.with(-1, half),
                  [&](Indices i) { return x(i) * gelu(x(i.with(-1, half + i[-1])), false); })};
}

Tensors gemm_fast_gelu(N n) {
  const Tensor x = sum_of_all(precise(n[0]), {matmul(n[0].element, n[0], n[1]), optional_input(n, 2)});
  return {elementwise(n[0].element, {x}, [](Indices v) { return gelu(v[0], true); })};
}

}  // namespace

Lowerings transformer_lowerings() {
  return {
      {"com.microsoft::Attention", attention},
      {"com.microsoft::BiasSplitGelu", bias_split_gelu},
      {"com.microsoft::EmbedLayerNormalization", embed_normalization},
      {"com.microsoft::GemmFastGelu", gemm_fast_gelu},
      {"com.microsoft::MultiHeadAttention", multi_head_attention},
      {"com.microsoft::SkipLayerNormalization", [](N n) { return skip_normalization(n, true); }},
      {"com.microsoft::SkipSimplifiedLayerNormalization", [](N n) { return skip_normalization(n, false); }},
  };
}

}  // namespace plugsmith::compiler
