// Operators that make a tensor from shapes, attributes or chance.
#include <numbers>

#include "base/files.h"
#include "compiler/operators/operators.h"
#include "model/weights.h"

namespace plugsmith::compiler {
namespace {

Tensors constant_node(N n) {
  const auto values = model::values_of_constant(n.node);
  if (!values) {
    throw Refusal("generated kernels have no strings; export the model without them");
  }
  return {table(model::read_tensor(*values, {}))};
}

Tensors constant_of_shape(N n) {
  const onnx::AttributeProto* given = n.attribute("value");
  const Tensor value =
      table(given != nullptr ? model::read_tensor(given->t(), {}) : model::Array::zeros(Proto::FLOAT, {}));
  return {view(value.element, n.values(0), [&](Indices) { return value.flat(0); })};
}

Tensors range(N n) {
  const Expr start = n.values(0)[0];
  const Expr limit = n.values(1)[0];
  const Expr step = n.values(2)[0];
  const Expr count = is_real(start->type)
                         ? as_index(ceil((limit - start) / step))
                         : divide_up(select(step < 0, start - limit, limit - start), max(max(step, -step), 1));
  return {view(n[0].element, {max(count, 0)},
               [&](Indices i) { return n[0].flat(0) + cast(i[0], n[0].type()) * n[2].flat(0); })};
}

Tensors eye_like(N n) {
  return {view(n.element("dtype", n[0].element), n[0].shape, [&](Indices i) { return i[0] + n.integer("k") == i[1]; })};
}

Tensors affine_grid(N n) {
  const Exprs size = n.values(1);
  const Tensor& theta = n[0];
  const int axes = size.rank() - 2;
  require_equal(theta.shape.slice(1), {axes, axes + 1}, "theta must be [N,2,3] or [N,3,4]");
  const Exprs shape = Exprs{theta.shape[0]} + size.slice(2) + Exprs{axes};
  return {compute(theta.element, shape, [&](Indices i) {
    Expr result = theta({i[0], i[-1], axes});
    for (int axis = 0; axis < axes; ++axis) {
      const Expr at = cast(i[axes - axis], theta.type());
      const Expr length = cast(extent(shape[axes - axis]), theta.type());
      result = result + theta({i[0], i[-1], axis}) *
                            ((n.flag("align_corners") ? 2 * at / max(length - 1, 1) : (2 * at + 1) / length) - 1);
    }
    return result;
  })};
}

Tensors random_tensor(N n, bool is_normal) {
  const Element element = n.element("dtype", n.has(0) ? n[0].element : Proto::FLOAT);
  const Exprs shape = n.has(0) ? n[0].shape : n.integers("shape");
  return {compute(element, shape, [&](Indices i) {
    const Expr chance = uniform(n, element, shape)(i);
    if (!is_normal) {
      return n.real("low") + (n.real("high") - n.real("low")) * chance;
    }
    const Expr angle = 2 * std::numbers::pi * uniform(n, element, shape, 1)(i);  // Box and Muller's transform
    return n.real("mean") + n.real("scale") * sqrt(-2 * log(chance)) * call("cos", {angle});
  })};
}

/// The class whose log-probability plus Gumbel noise is greatest is a sample.
Tensors multinomial(N n) {
  const Exprs shape = {n[0].shape[0], n.integer("sample_size"), n[0].shape[1]};
  const Tensor chance = uniform(n, n[0].element, shape);
  return {compute(n.element("dtype", Proto::INT32), shape.slice(0, 2), [&](Indices i) {
    const auto score = [&](Indices k) { return n[0]({i[0], k[0]}) - log(-log(chance(i + k))); };
    const Expr best = fold(Op::kMax, {shape[2]}, score);
    return fold(Op::kMin, {shape[2]}, [&](Indices k) { return select(score(k) >= best, k[0], shape[2] - 1); });
  })};
}

Tensors bernoulli(N n) {
  const Tensor chance = uniform(n, n[0].element, n[0].shape);
  return {compute(n.element("dtype", n[0].element), n[0].shape, [&](Indices i) { return chance(i) < n[0](i); })};
}

/// The number that differs from run to run: see the sdk's kernels/random.h.
Expr draw_of_run(bool is_seeded) {
  Builder& builder = Builder::current();
  Buffer*& draw = builder.draws[is_seeded];
  if (draw == nullptr) {
    draw = &builder.add_buffer("draw", Proto::INT64, {1});
    builder.program.stages.push_back({.routine = routine::Draw{is_seeded}, .name = builder.op_type, .buffers = {draw}});
  }
  return load(*draw, {0});
}

}  // namespace

Tensor uniform(N n, Element element, const Exprs& shape, int stream) {
  const onnx::AttributeProto* given = n.attribute("seed");
  const Expr draw = draw_of_run(given != nullptr);
  const std::string source = given != nullptr ? given->SerializeAsString() : std::to_string(Arena::serial());
  const int64_t seed = (std::stoll(hash_of(source).substr(0, 7), nullptr, 16) * 2 + stream) << 32;
  return view(element, shape, [&](Indices i) {
    return call("random_uniform", {draw ^ seed, cast(flatten(i, shape), Scalar::kInt64)}, Scalar::kFloat32);
  });
}

Lowerings generator_lowerings() {
  return {
      {"AffineGrid", affine_grid},
      {"Bernoulli", bernoulli},
      {"Constant", constant_node},
      {"ConstantOfShape", constant_of_shape},
      {"EyeLike", eye_like},
      {"Multinomial", multinomial},
      {"RandomNormal", [](N n) { return random_tensor(n, true); }},
      {"RandomNormalLike", [](N n) { return random_tensor(n, true); }},
      {"RandomUniform", [](N n) { return random_tensor(n, false); }},
      {"RandomUniformLike", [](N n) { return random_tensor(n, false); }},
      {"Range", range},
      {"Shape",
       [](N n) {
         return Tensors{vector_of(Proto::INT64, n[0].shape.slice(n.integer("start"), n.integer("end", n[0].rank())))};
       }},
      {"Size", [](N n) { return Tensors{view(Proto::INT64, {}, [&](Indices) { return n[0].shape.product(); })}; }},
  };
}

}  // namespace plugsmith::compiler
