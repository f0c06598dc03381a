// Operators that move elements by rules of their shapes and attributes.
#include <set>

#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

/// For each of the tensor's axes, the value that goes with it in `axes`, or else `fallback`'s.
Exprs by_axis(const Exprs& axes, const Exprs& values, Exprs fallback) {
  require(axes.size() == values.size(), "there must be one value for each axis");
  for (const Expr& axis : axes) {
    if (axis.integer()) {
      from_front(axis, fallback.rank(), "an axis");  // It refuses one that the tensor lacks.
    }
  }
  for (int axis = 0; axis < fallback.rank(); ++axis) {
    for (int index = 0; index < axes.rank(); ++index) {
      fallback[axis] = select(from_front(axes[index], fallback.rank()) == axis, values[index], fallback[axis]);
    }
  }
  return fallback;
}

Tensor checked_reshape(const Tensor& x, Exprs shape) {
  shape = as_extents(std::move(shape));
  if (!same(shape.product(), x.shape.product()) && shape.product().integer()) {
    prefer_constant(x.shape);
  }
  require(shape.product() == x.shape.product(), "the new shape must have as many elements as the old");
  return reshape(x, shape);
}

Expr product_of_positive(const Exprs& lengths) {
  Expr product = 1;
  for (const Expr& length : lengths) {
    product = product * max(length, 1);
  }
  return product;
}

Tensors reshape_node(N n) {
  const Tensor& x = n[0];
  Exprs shape = n.values(1, "shape");
  Expr known = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!n.flag("allowzero") && axis < x.rank() && !same(shape[axis], x.shape[axis])) {
      shape[axis] = select(expect(shape[axis] != 0), shape[axis], x.shape[axis]);
    }
    known = known * (shape[axis]->is_dimension && (shape[axis] >= 0).is(1) ? extent(shape[axis])
                                                                           : select(shape[axis] < 0, 1, shape[axis]));
  }
  Expr rest = x.shape.product() / known;
  if (rest->op == Op::kDivide || known.is(0)) {
    rest = prefer_constant(x.shape.product() / max(known, 1));
    if (n.flag("allowzero") && (!rest.integer() || known.is(0))) {  // Beside a 0, ONNX Runtime leaves out empty axes.
      rest = select(known != 0, rest, product_of_positive(x.shape) / product_of_positive(shape));
    }
  }
  std::transform(shape.begin(), shape.end(), shape.begin(),
                 [&](Expr length) { return select(length < 0, rest, length); });
  return {checked_reshape(x, shape)};
}

Tensors flatten_node(N n) {
  const int64_t axis = n.integer("axis");
  return {reshape(n[0], {n[0].shape.slice(0, axis).product(), n[0].shape.slice(axis).product()})};
}

Tensors squeeze(N n) {
  const Tensor& x = n[0];
  Exprs axes = n.values(1, "axes");
  for (int axis = 0; axis < x.rank() && n.values(1, "axes").empty(); ++axis) {
    if (constant(x.shape[axis] == 1, "which extents are 1, as it has no axes,") != 0) {
      axes.emplace_back(axis);
    }
  }
  const Exprs dropped = by_axis(axes, Exprs(axes.size(), true), Exprs(x.rank(), false));
  for (int axis = 0; axis < x.rank(); ++axis) {
    require_equal({dropped[axis].is(1) ? x.shape[axis] : Expr(1)}, {1}, "a squeezed axis must have the extent 1");
  }
  return {checked_reshape(x, remove_axes(x.shape, dropped, axes.rank()))};
}

Tensors unsqueeze(N n) {
  const Exprs axes = n.values(1, "axes");
  const Exprs added = by_axis(axes, Exprs(axes.size(), true), Exprs(n[0].rank() + axes.size(), false));
  Exprs shape;
  Expr next = 0;
  for (const Expr& is_new : added) {
    shape.push_back(select(is_new, 1, n[0].rank() > 0 ? pick(n[0].shape, next) : Expr(1)));
    next = next + select(is_new, 0, 1);
  }
  return {checked_reshape(n[0], shape)};
}

Tensors transpose_node(N n) {
  const Exprs forward = axes_from(0, n[0].rank());
  std::vector<int64_t> order;
  for (const Expr& axis : n.integers("perm", Exprs(forward.rbegin(), forward.rend()))) {
    order.push_back(from_front(axis, n[0].rank(), "perm"));
  }
  require(std::set(order.begin(), order.end()).size() == forward.size() && order.size() == forward.size(),
          "perm must name each axis once");
  return {transpose(n[0], order)};
}

Tensors expand_node(N n) {
  Exprs target = n.values(1);
  Exprs shape = n[0].rank() > target.rank() ? n[0].shape : target;
  for (int axis = -std::min(n[0].rank(), target.rank()); axis < 0; ++axis) {
    const Expr own = n[0].shape[axis];
    shape[axis] =
        target[axis]->is_dimension ? broadcast({own}, {extent(target[axis])})[0] : select(own == 1, target[axis], own);
  }
  return {expand(n[0], as_extents(std::move(shape)))};
}

Tensors tile(N n) {
  const Tensor& x = n[0];
  const Exprs repeats = n.values(1);
  require(repeats.rank() == x.rank(), "there must be one repeat for each axis");
  Exprs shape = x.shape;
  std::transform(shape.begin(), shape.end(), repeats.begin(), shape.begin(),
                 [](Expr a, Expr b) { return a * extent(b); });
  return {view(x.element, shape, [&](Exprs i) {
    std::transform(i.begin(), i.end(), x.shape.begin(), i.begin(), [](Expr at, Expr length) { return at % length; });
    return x(i);
  })};
}

Tensors slice(N n) {
  const Tensor& x = n[0];
  const Exprs axes = n.values(3, "axes", axes_from(0, n.values(1, "starts").rank()));
  const Exprs steps = by_axis(axes, n.values(4, "", Exprs(axes.size(), 1)), Exprs(x.rank(), 1));
  Exprs starts = by_axis(axes, n.values(1, "starts"), Exprs(x.rank(), 0));
  Exprs shape = by_axis(axes, n.values(2, "ends"), x.shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr length = x.shape[axis];
    const Expr backward = as_index(steps[axis] < 0);
    const auto bounded = [&](Expr at, Expr least) {
      const bool is_far = at->least == kUnbounded || at->most == -kUnbounded;
      return is_far ? (at->least > 0 ? length - backward : least)
                    : select(at < 0, max(at + length, least), min(at, length - backward));
    };
    starts[axis] = bounded(starts[axis], 0);
    const Expr distance = (bounded(shape[axis], -backward) - starts[axis]) * (1 - 2 * backward);
    shape[axis] =
        select(length == 0 && backward == 1, 0, divide_up(max(distance, 0), max(max(steps[axis], -steps[axis]), 1)));
  }
  return {view(x.element, shape, [&](Exprs i) {
    Expr trusted = true;
    for (int axis = 0; axis < x.rank(); ++axis) {
      i[axis] = starts[axis] + i[axis] * steps[axis];
      trusted = trusted && (!i[axis]->reads || inside({i[axis]}, {x.shape[axis]}));
    }
    return x(i, trusted);
  })};
}

Tensors split_node(N n) {
  const int axis = n.axis(n[0].rank());
  const Expr total = n[0].shape[axis];
  const int parts = n.node.output_size();
  Exprs lengths = n.values(1, "split");
  for (const Expr most = divide_up(total, parts); lengths.rank() < parts && n.values(1, "split").empty();) {
    lengths.push_back(clamp(total - most * lengths.rank(), 0, most));
  }
  Tensors outputs;
  Expr first = 0;
  for (const Expr& length : lengths) {
    outputs.push_back(narrow(n[0], axis, first, length));
    first = first + extent(length);
  }
  require(first == total, "the parts must add up to the input's extent");
  return outputs;
}

Tensors pad(N n) {
  const Tensor& x = n[0];
  const Exprs axes = n.values(3, "", axes_from(0, x.rank()));
  const Exprs pads = n.values(1, "pads");
  const Exprs begins = by_axis(axes, pads.slice(0, axes.rank()), Exprs(x.rank(), 0));
  const Exprs ends = by_axis(axes, pads.slice(axes.rank()), Exprs(x.rank(), 0));
  const int mode = n.choice("mode", {"constant", "edge", "reflect", "wrap"});
  Exprs shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(begins[axis] + x.shape[axis] + ends[axis]);
  }
  return {compute(x.element, shape, [&](Exprs i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      // Negative pads crop first.
      const Expr cropped = max(-begins[axis], 0);
      const Expr kept = max(x.shape[axis] - cropped - max(-ends[axis], 0), 1);
      const Expr at = i[axis] - begins[axis] - cropped;
      const Expr phase = at % max(2 * kept - 2, 1);
      const bool is_padded = mode > 0 && !(begins[axis].is(0) && ends[axis].is(0));
      i[axis] =
          cropped +
          (!is_padded ? at : pick({clamp(at, 0, kept - 1), min(phase, 2 * kept - 2 - phase), at % kept}, mode - 1));
    }
    const Expr filler = n.has(2) && !n[2].shape.product().is(0) ? n[2].flat(0) : cast(n.real("value"), x.type());
    return select(inside(i, x.shape), x.padded(i), filler);
  })};
}

Tensors depth_to_space(N n) {
  const Exprs& s = n[0].shape;
  const Expr block = n.integer("blocksize");
  require(block > 0, "blocksize must be positive");
  const Expr channels = extent(s[1] / (block * block));
  require(channels * block * block == s[1], "the channels must be a multiple of the block's area");
  const bool depth_first = n.choice("mode", {"DCR", "CRD"}) == 0;
  return {view(n[0].element, {s[0], channels, s[2] * block, s[3] * block}, [&](Indices i) {
    const Expr within = i[2] % block * block + i[3] % block;
    return n[0](
        {i[0], depth_first ? within * channels + i[1] : i[1] * block * block + within, i[2] / block, i[3] / block});
  })};
}

Tensors space_to_depth(N n) {
  const Exprs& s = n[0].shape;
  const Expr block = n.integer("blocksize");
  require(block > 0 && s[2] % block == 0 && s[3] % block == 0,
          "the height and the width must be multiples of blocksize");
  const bool depth_first = n.choice("mode", {"DCR", "CRD"}) == 0;
  return {view(n[0].element, {s[0], s[1] * block * block, s[2] / block, s[3] / block}, [&](Indices i) {
    const Expr within = depth_first ? i[1] / s[1] : i[1] % (block * block);
    return n[0]({i[0], depth_first ? i[1] % s[1] : i[1] / (block * block), i[2] * block + within / block,
                 i[3] * block + within % block});
  })};
}

Tensors trilu(N n) {
  return {compute(n[0].element, n[0].shape, [&](Indices i) {
    const Expr above = cast(i[-1] - i[-2], Scalar::kInt64);
    const Expr k = n.has(1) ? n[1].flat(0) : Expr(0);
    return select(n.integer("upper", 1) != 0 ? above >= k : above <= k, n[0](i), 0);
  })};
}

}  // namespace

Exprs axes_from(int first, int rank) {
  Exprs axes;
  for (int axis = first; axis < rank; ++axis) {
    axes.emplace_back(axis);
  }
  return axes;
}

Exprs remove_axes(const Exprs& shape, const Exprs& dropped, int count) {
  require(count <= shape.rank(), "there are more axes than the input has");
  Exprs result(shape.rank() - count, 1);
  Expr next = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    for (int position = std::max(axis - count, 0); position <= axis && position < result.rank(); ++position) {
      result[position] = select(!dropped[axis] && next == position, shape[axis], result[position]);
    }
    next = next + select(dropped[axis], 0, 1);
  }
  return result;
}

Tensor narrow(const Tensor& x, int axis, Expr first, Expr length) {
  return view(x.element, x.shape.with(axis, length), [&](Indices i) { return x(i.with(axis, first + i[axis])); });
}

Tensor concatenate(const Tensors& parts, int axis) {
  Expr total = 0;
  for (const Tensor& part : parts) {
    require_equal(part.shape.without(axis), parts[0].shape.without(axis), "the inputs may only differ along the axis");
    total = total + part.shape[axis];
  }
  return compute(parts.at(0).element, parts[0].shape.with(axis, total), [&](Indices i) {
    Expr result;
    Expr end = total;
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
      const Expr first = end - part->shape[axis];
      const Expr value = (*part)(i.with(axis, i[axis] - first), i[axis] >= first && i[axis] < end);
      result = result.defined() ? select(i[axis] < end, value, result) : value;
      end = first;
    }
    return result;
  });
}

Lowerings layout_lowerings() {
  return {
      {"Concat", [](N n) { return Tensors{concatenate(n.inputs, n.axis(n[0].rank()))}; }},
      {"DepthToSpace", depth_to_space},
      {"Expand", expand_node},
      {"Flatten", flatten_node},
      {"Pad", pad},
      {"Reshape", reshape_node},
      {"Slice", slice},
      {"SpaceToDepth", space_to_depth},
      {"Split", split_node},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", transpose_node},
      {"Trilu", trilu},
      {"Unsqueeze", unsqueeze},
      {"com.microsoft::Trilu", trilu},
  };
}

}  // namespace plugsmith::compiler
