// Normalisations. A variance is taken about the mean, never as a difference of two large sums.
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

Tensors layer_normalization(N n, bool centre) {
  const Normalized y =
      normalize(n[0], from_front(n.integer("axis", -1), n[0].rank(), "axis"), n.real("epsilon", 1e-5), centre);
  const Tensor scaled = scale_and_shift(n[centre ? 0 : 1].element, y.values, n[1], n.has(2) ? n[2] : Tensor());
  const Element stash = n.element("stash_type", Proto::FLOAT);
  return {scaled, retyped(centre ? y.mean : y.inverse_deviation, stash), retyped(y.inverse_deviation, stash)};
}

Tensors instance_normalization(N n) {
  const int rank = n[0].rank();
  return {scale_and_shift(n[0].element, normalize(n[0], 2, n.real("epsilon")).values, along(n[1], 1, rank),
                          along(n[2], 1, rank))};
}

Tensors group_normalization(N n) {
  const Tensor& x = n[0];
  const Expr groups = n.integer("num_groups");
  require(groups > 0 && x.shape[1] % groups == 0, "the channels must be a multiple of num_groups");
  const Exprs shape = Exprs{x.shape[0], groups, extent(x.shape[1] / groups)} + x.shape.slice(2);
  const auto per_channel = [&](const Tensor& vector) {  // Before opset 21, they were for each group.
    const Exprs own = {groups, n.opset >= 21 ? shape[2] : Expr(1)};
    require(vector.shape.product() == own.product(), "the scale and the bias must have one value for each channel");
    return reshape(vector, own + Exprs(x.rank() - 2, 1));
  };
  const Tensor y = normalize(reshape(x, shape), 2, n.real("epsilon")).values;
  return {reshape(scale_and_shift(x.element, y, per_channel(n[1]), per_channel(n[2])), x.shape)};
}

Tensors batch_normalization(N n) {
  const Tensor& x = n[0];
  const auto channels = [&](const Tensor& vector) {
    return along(retyped(vector, precise(x)), std::min(x.rank() - 1, 1), x.rank());
  };
  Tensor mean = n[3];
  Tensor variance = n[4];
  Tensors outputs(1);
  if (n.flag("training_mode")) {
    const Exprs others = x.shape.without(1);
    const auto average = [&](const Rule& term) {
      return compute(precise(x), {x.shape[1]}, [&](Indices c) {
        return sum(others, [&](Indices k) { return term(k.inserting(1, c[0])); }) / cast(others.product(), x.type());
      });
    };
    mean = average(x);
    variance = average([&](Indices i) { return power(x(i) - mean({i[1]}), 2); });
    for (const auto& [before, now] : {std::pair(n[3], mean), std::pair(n[4], variance)}) {
      outputs.push_back(elementwise(before.element, {retyped(before, now.element), now}, [&](Indices v) {
        return v[0] * n.real("momentum") + v[1] * (1 - n.real("momentum"));
      }));
    }
  }
  const Tensor gain = elementwise(
      precise(x), {channels(n[1]), channels(variance)},
      [&](Indices v) { return v[0] / sqrt(v[1] + n.real("epsilon")); }, "gain");
  outputs[0] = elementwise(x.element,
                           {x, expand(channels(mean), x.shape), expand(gain, x.shape), expand(channels(n[2]), x.shape)},
                           [](Indices v) { return (v[0] - v[1]) * v[2] + v[3]; });
  return outputs;
}

Tensors lp_normalization(N n) {
  const Tensor& x = n[0];
  const int axis = n.axis(x.rank());
  const Tensor norms = compute(
      precise(x), x.shape.with(axis, 1),
      [&](Indices i) {
        return norm(n.integer("p"), {x.shape[axis]}, [&](Indices k) { return x(i.with(axis, k[0])); });
      },
      "norm");
  return {elementwise(x.element, {x, norms}, [](Indices v) { return select(v[1] == 0, 0, v[0] / v[1]); })};
}

Tensors local_response_normalization(N n) {
  const Tensor& x = n[0];
  const int64_t size = n.integer("size");
  require(size > 0, "size must be positive");
  return {compute(x.element, x.shape, [&](Indices i) {
    const Expr energy =
        sum({size}, [&](Indices k) { return power(x.padded(i.with(1, i[1] + k[0] - (size - 1) / 2)), 2); });
    return x(i) / power(n.real("bias") + n.real("alpha") / static_cast<double>(size) * energy, n.real("beta"));
  })};
}

}  // namespace

Expr norm(double p, const Exprs& shape, const Rule& rule) {
  return power(sum(shape, [&](Indices k) { return power(abs(rule(k)), p); }), 1 / p);
}

Normalized normalize(const Tensor& x, int first, double epsilon, bool centre) {
  const Exprs row = x.shape.slice(first);
  const auto statistic = [&](const Rule& term, const std::string& name) {
    return compute(
        precise(x), x.shape.slice(0, first),
        [&](Indices i) { return sum(row, [&](Indices k) { return term(i + k); }) / cast(row.product(), x.type()); },
        name);
  };
  const Tensor mean = statistic(x, "mean");
  const auto deviation = [&](Indices i) { return centre ? x(i) - mean(i.slice(0, first)) : x(i); };
  const Tensor variance = statistic([&](Indices i) { return power(deviation(i), 2); }, "variance");
  const Tensor inverse = compute(
      precise(x), mean.shape, [&](Indices i) { return 1 / sqrt(variance(i) + epsilon); }, "inverse_deviation");
  const Exprs kept = mean.shape + Exprs(row.size(), 1);
  return {view(precise(x), x.shape, [&](Indices i) { return deviation(i) * inverse(i.slice(0, first)); }),
          reshape(mean, kept), reshape(inverse, kept)};
}

Tensor scale_and_shift(Element element, const Tensor& x, const Tensor& scale, const Tensor& shift) {
  return compute(element, x.shape, [&](Indices i) {
    const Expr scaled = x(i) * cast(expand(scale, x.shape)(i), x.type());
    return shift.exists() ? scaled + cast(expand(shift, x.shape)(i), x.type()) : scaled;
  });
}

Tensor along(const Tensor& vector, int axis, int rank) {
  return reshape(vector, Exprs(rank - axis, 1).with(0, vector.shape.product()));
}

Lowerings normalization_lowerings() {
  return {
      {"BatchNormalization", batch_normalization},
      {"GroupNormalization", group_normalization},
      {"InstanceNormalization", instance_normalization},
      {"LayerNormalization", [](N n) { return layer_normalization(n, true); }},
      {"LpNormalization", lp_normalization},
      {"LRN", local_response_normalization},
      {"RMSNormalization", [](N n) { return layer_normalization(n, false); }},
      {"SimplifiedLayerNormalization", [](N n) { return layer_normalization(n, false); }},
      {"com.microsoft::LayerNormalization", [](N n) { return layer_normalization(n, true); }},
      {"com.microsoft::SimplifiedLayerNormalization", [](N n) { return layer_normalization(n, false); }},
  };
}

}  // namespace plugsmith::compiler
