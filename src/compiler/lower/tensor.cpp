#include "compiler/lower/tensor.h"

#include <algorithm>

#include "compiler/ir/index.h"

namespace plugsmith::compiler {
namespace {

constexpr int64_t kMostWrittenOut = 16;

/// Whether it only rearranges a tensor, or reads none, or is as small as the tensors in which exporters compute shapes.
bool is_trivial(const Tensor& tensor) {
  if (tensor.body->reduces || !tensor.body->reads) {
    return !tensor.body->reduces;
  }
  if (tensor.shape.product().integer().value_or(kUnbounded) <= kMostWrittenOut &&
      (tensor.rank() <= 1 || !is_real(tensor.type()))) {
    int nodes = 0;
    walk({tensor.body}, [&](Expr e) { return e->reads && ++nodes > 0; });
    return nodes <= 64;
  }
  const Expr body = tensor.body;
  return body->op == Op::kLoad && std::none_of(body->args.begin(), body->args.end(), [](Expr e) { return e->reads; });
}

Buffer& add_definition(const Tensor& tensor, const std::string& name) {
  Builder& builder = Builder::current();
  Buffer& buffer = builder.add_buffer(name, tensor.element, tensor.shape);
  builder.program.stages.push_back(
      {.name = builder.op_type, .variables = tensor.variables, .stores = {{&buffer, tensor.variables, tensor.body}}});
  return buffer;
}

bool never_one(Expr length) { return (length == 1).is(0); }

Expr broadcast(Expr a, Expr b) {
  const std::string text = "the shapes must broadcast";
  if (same(a, b) || a.is(1) || b.is(1)) {
    return a.is(1) ? b : a;
  }
  if (never_one(a) && never_one(b)) {
    require_equal({a}, {b}, text);
    return a;
  }
  require(a == b || a == 1 || b == 1, text);
  expect_equal(a, b);
  if (never_one(a)) {
    return a;
  }
  return never_one(b) ? b : extent(max(a, b) * min(min(a, b), 1));
}

/// The indices into a tensor of the shape `own` that was broadcast to `shape`.
Exprs stretched(const Exprs& own, const Exprs& shape, Indices indices) {
  Exprs result = indices.slice(shape.rank() - own.rank());
  for (int axis = -own.rank(); axis < 0; ++axis) {
    result[axis] = same(own[axis], shape[axis]) ? result[axis] : result[axis] * as_index(own[axis] != 1);
  }
  return result;
}

}  // namespace

Expr Tensor::operator()(Indices indices, Expr guard) const {
  if (!exists() || indices.rank() != rank()) {
    throw std::out_of_range("a tensor is missing, or has another rank");
  }
  if (counted_axis >= 0) {
    throw Refusal("it reads a tensor whose size depends on the data, within one plugin");
  }
  return guarded(substitute(body, variables, indices), guard);
}

Expr Tensor::padded(Indices indices, Expr guard) const { return (*this)(indices, guard && inside(indices, shape)); }

Exprs variables_for(const Exprs& shape, std::string_view stem) {
  Exprs variables;
  for (const Expr& length : shape) {
    variables.push_back(
        variable(shape.size() == 1 ? std::string(stem) : fmt::format("{}{}", stem, variables.size()), length));
  }
  return variables;
}

Expr inside(Indices indices, const Exprs& shape) {
  Expr all = true;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    all = all && (indices[axis] >= 0 && indices[axis] < shape[axis]);
  }
  return named(all, "inside");
}

Tensor tensor_of(Buffer& buffer) {
  return view(buffer.element, buffer.shape, [&](Indices i) { return load(buffer, i); });
}

Tensor view(Element element, Exprs shape, const Rule& rule) {
  shape = as_extents(std::move(shape));
  Tensor tensor{element, shape, variables_for(shape)};
  tensor.body = cast(rule(tensor.variables), tensor.type());
  return tensor;
}

Tensor compute(Element element, Exprs shape, const Rule& rule, const std::string& name) {
  Tensor tensor = view(element, std::move(shape), rule);
  return is_trivial(tensor) ? tensor : tensor_of(add_definition(tensor, name));
}

Tensor materialized(Element element, Exprs shape, const Rule& rule, const std::string& name) {
  Buffer& buffer = add_definition(view(element, std::move(shape), rule), name);
  buffer.is_kept = true;
  return tensor_of(buffer);
}

Tensor table(const model::Array& values, const std::string& name) {
  const Exprs shape(values.extents.begin(), values.extents.end());
  const size_t size = model::size_of(values.element);
  const Scalar type = scalar_of(values.element);
  if (values.size() == 0 || values.bytes.substr(size) == values.bytes.substr(0, values.bytes.size() - size)) {
    return view(values.element, shape,
                [&](Indices) { return Expr(type, values.size() > 0 ? read_number(values, 0) : Number()); });
  }
  Buffer& buffer = Builder::current().add_buffer(name, element_of(type), shape);
  buffer.kind = Buffer::Kind::kTable;
  buffer.table = values.converted(buffer.element);
  Tensor tensor = tensor_of(buffer);
  tensor.element = values.element;
  return tensor;
}

Tensor table(Element element, const std::vector<double>& values, const std::string& name) {
  model::Array array = model::Array::zeros(element, {std::ssize(values)});
  for (size_t index = 0; index < values.size(); ++index) {
    array.set(static_cast<int64_t>(index), values[index]);
  }
  return table(array, name);
}

Expr pick(const Exprs& values, Expr index) {
  Expr value = values.empty() ? Expr(0) : values[-1];
  for (int position = values.rank() - 2; position >= 0; --position) {
    value = select(index == position, values[position], value);
  }
  return value;
}

Tensor vector_of(Element element, const Exprs& values) {
  Exprs typed;
  std::transform(values.begin(), values.end(), std::back_inserter(typed),
                 [&](Expr e) { return cast(e, scalar_of(element)); });
  return view(element, {values.rank()}, [&](Indices i) { return pick(typed, i[0]); });
}

Expr fold(Op combine, const Exprs& shape, const Rule& rule) {
  const Exprs variables = variables_for(shape, "k");
  Expr result = rule(variables);
  if (const int64_t count = shape.product().integer().value_or(kUnbounded); count <= kMostWrittenOut) {
    Expr total = neutral_of(combine, result->type);
    for (int64_t offset = 0; offset < count; ++offset) {
      const Expr value = substitute(result, variables, unflatten(offset, shape));
      total = offset == 0 ? value : apply(combine, {total, value});
    }
    return total;
  }
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    result = reduce(combine, variables[axis], result);
  }
  return result;
}

Expr convert(Expr value, Element to) {
  value = cast(value, scalar_of(to));
  return is_narrow_float(to) ? call(to == Proto::FLOAT16 ? "round_to_half" : "round_to_bfloat16", {value}) : value;
}

Exprs broadcast(const Exprs& a, const Exprs& b) {
  Exprs shape = a.rank() < b.rank() ? b : a;
  for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    shape[axis] = broadcast(a[axis], b[axis]);
  }
  return shape;
}

Tensor expand(const Tensor& x, const Exprs& shape) {
  const std::string text = "the shapes must broadcast";
  require(x.rank() <= shape.rank(), text);
  for (int axis = -x.rank(); axis < 0; ++axis) {
    if (never_one(x.shape[axis])) {
      require_equal({x.shape[axis]}, {shape[axis]}, text);
    } else if (!x.shape[axis].is(1)) {
      require(x.shape[axis] == 1 || x.shape[axis] == shape[axis], text);
      expect_equal(x.shape[axis], shape[axis]);
    }
  }
  return view(x.element, shape, [&](Indices i) { return x(stretched(x.shape, shape, i)); });
}

Tensor reshape(const Tensor& x, Exprs shape) {
  shape = as_extents(std::move(shape));
  // Axes that both shapes start or end with keep their indices, whatever can be proved about the others.
  int first = 0;
  int last = 0;
  while (first < std::min(x.rank(), shape.rank()) && same(x.shape[first], shape[first])) {
    ++first;
  }
  while (first + last < std::min(x.rank(), shape.rank()) && same(x.shape[-1 - last], shape[-1 - last])) {
    ++last;
  }
  return view(x.element, shape, [&](Indices i) {
    const Expr offset = flatten(i.slice(first, i.rank() - last), shape.slice(first, i.rank() - last));
    return x(i.slice(0, first) + unflatten(offset, x.shape.slice(first, x.rank() - last)) + i.slice(i.rank() - last));
  });
}

Tensor transpose(const Tensor& x, const std::vector<int64_t>& order) {
  Exprs shape;
  std::transform(order.begin(), order.end(), std::back_inserter(shape), [&](int64_t axis) { return x.shape[axis]; });
  return view(x.element, shape, [&](Indices i) {
    Exprs own(x.rank(), 0);
    for (int axis = 0; axis < i.rank(); ++axis) {
      own[order[axis]] = i[axis];
    }
    return x(own);
  });
}

Tensor elementwise(Element element, const Tensors& inputs, const Rule& function, const std::string& name) {
  Exprs shape;
  for (const Tensor& input : inputs) {
    shape = broadcast(shape, input.shape);
  }
  const auto rule = [&](Indices i) {
    Exprs values;
    std::transform(inputs.begin(), inputs.end(), std::back_inserter(values),
                   [&](const Tensor& x) { return x(stretched(x.shape, shape, i)); });
    return function(values);
  };
  return compute(element, shape, rule, name);
}

Tensor around(const Tensor& x, Expr axis) {
  Exprs shape(3, 1);
  for (int other = 0; other < x.rank(); ++other) {
    const Exprs is_in = {other<axis, other == axis, other> axis};
    for (int part = 0; part < 3; ++part) {
      shape[part] = shape[part] * select(is_in[part], x.shape[other], 1);
    }
  }
  Tensor result = reshape(x, shape);
  require(result.shape.product() == x.shape.product(), "the axis must be one of the input's");
  return result;
}

Exprs resized(const Exprs& shape, Expr axis, Expr length) {
  Exprs result;
  for (const Expr& own : shape) {
    result.push_back(extent(select(axis == result.rank(), length, own)));
  }
  return result;
}

}  // namespace plugsmith::compiler
