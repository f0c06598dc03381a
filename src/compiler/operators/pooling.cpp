// Sliding windows without weights, and their inverses.
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

Window pooling_window(N n) { return Window(n, n[0].shape.slice(2), n.integers("kernel_shape")).slide(n); }

/// A pooling's output. `rule` takes the indices of the plane and of the window.
Tensor pool(N n, Element element, const Window& window, const std::function<Expr(Indices, Indices)>& rule) {
  return compute(element, n[0].shape.slice(0, 2) + window.output,
                 [&](Indices i) { return rule(i.slice(0, 2), i.slice(2)); });
}

Tensors max_pool(N n) {
  const Tensor& x = n[0];
  const Window w = pooling_window(n);
  // A dilated window may miss the input altogether, and ONNX Runtime then gives the lowest finite value.
  const bool may_miss = x.element == Proto::FLOAT &&
                        std::ranges::any_of(n.integers("dilations"), [](Expr step) { return step.integer() != 1; });
  const Expr padding = may_miss ? as_float(std::numeric_limits<float>::lowest()) : lowest(x.type());
  const auto best = [&](Indices plane, Indices at) {
    return named(fold(Op::kMax, w.kernel,
                      [&](Indices tap) {
                        const Exprs position = w.position(at, tap);
                        return select(inside(position, w.input), x.padded(plane + position), padding);
                      }),
                 "best");
  };
  const Tensor values = pool(n, x.element, w, best);
  const auto where = [&](Indices plane, Indices at) {
    return flatten(plane, x.shape.slice(0, 2)) * w.input.product() + fold(Op::kMin, w.kernel, [&](Indices tap) {
             const Exprs position = w.position(at, tap);
             const Expr value = x.padded(plane + position);
             const Expr is_best = inside(position, w.input) && (value == values(plane + at) || is_nan(value));
             return select(is_best, flatten(position, w.input), w.input.product());
           });
  };
  const auto by_columns = [&](Indices plane, Indices at) {
    const Exprs found = unflatten(where(plane, at), x.shape);
    const auto reversed = [](const Exprs& all) { return all.slice(0, 2) + Exprs(all.rbegin(), all.rend() - 2); };
    return flatten(reversed(found), reversed(x.shape));
  };
  if (!n.wants(1)) {
    return {values, Tensor()};
  }
  return {values, n.flag("storage_order") ? pool(n, Proto::INT64, w, by_columns) : pool(n, Proto::INT64, w, where)};
}

Tensors average_pool(N n) {
  const Window w = pooling_window(n);
  return {pool(n, n[0].element, w, [&](Indices plane, Indices at) {
    Expr count = 1;
    for (int axis = 0; axis < at.rank(); ++axis) {
      const Expr first = n.flag("count_include_pad") ? -w.begins[axis] : Expr(0);
      // What ceil_mode adds beyond the pads counts only in dilated windows, where ONNX's own cases ask for it.
      const Expr end =
          w.input[axis] +
          (n.flag("count_include_pad") ? w.ends[axis] + (w.dilations[axis].is(1) ? 0 : w.strides[axis]) : Expr(0));
      count = count * sum({w.kernel[axis]}, [&](Indices k) {
                const Expr position = w.position(at, Exprs(at.size(), k[0]))[axis];
                return as_index(position >= first && position < end);
              });
    }
    return sum(w.kernel, [&](Indices tap) { return n[0].padded(plane + w.position(at, tap)); }) /
           cast(count, n[0].type());
  })};
}

Tensors lp_pool(N n) {
  const Window w = pooling_window(n);
  return {pool(n, n[0].element, w, [&](Indices plane, Indices at) {
    return norm(n.integer("p"), w.kernel, [&](Indices tap) { return n[0].padded(plane + w.position(at, tap)); });
  })};
}

Tensors global_lp_pool(N n) {
  const Tensor& x = n[0];
  return {compute(x.element, x.shape.slice(0, 2) + Exprs(x.rank() - 2, 1), [&](Indices i) {
    return norm(n.integer("p"), x.shape.slice(2), [&](Indices k) { return x(i.slice(0, 2) + k); });
  })};
}

/// An index may point anywhere, but nearly always points into the window that it came from. So each output first looks
/// at its own window's index, which writes memory once, and a scatter follows only if some index was elsewhere.
Tensors max_unpool(N n) {
  const Tensor& x = n[0];
  const Window w(n, x.shape.slice(2), n.integers("kernel_shape"));
  require_equal(n[1].shape, x.shape, "the indices must have the input's shape");
  Exprs shape = x.shape;
  for (int axis = 0; axis < w.input.rank(); ++axis) {
    shape[axis + 2] = (w.input[axis] - 1) * w.strides[axis] + w.kernel[axis] - w.begins[axis] - w.ends[axis];
  }
  Canvas canvas(x.element, n.values(2, "", shape));
  shape = canvas.buffer().shape;
  const auto place = [&](Indices i) {
    const Expr offset = n[1](i);
    return Placement{{as_index(offset)}, x(i), offset >= 0 && offset < cast(shape.product(), offset->type)};
  };
  if (!same(w.kernel, w.strides) || !same(w.begins, Exprs(w.begins.size(), 0)) || w.kernel.product().integer() > 16) {
    canvas.fill([](Indices) { return 0; });
    canvas.scatter(x.shape, place);
    return {canvas.tensor()};
  }
  const Exprs steps = Exprs{1, 1} + w.strides;
  const auto window_of = [&](Exprs i) {
    std::transform(i.begin(), i.end(), steps.begin(), i.begin(), [](Expr at, Expr step) { return at / step; });
    return i;
  };
  const auto points_at = [&](Indices window, Indices i) {
    return n[1].padded(window) == cast(flatten(i, shape), n[1].type());
  };
  Expr covered = true;
  for (int axis = 0; axis < x.rank(); ++axis) {
    covered = covered && x.shape[axis] * steps[axis] <= shape[axis];
  }
  Canvas strays(Proto::INT32, {}, "strays");
  strays.fill([&](Indices) { return !covered; });
  Stage& gather = canvas.fill([&](Indices i) { return select(points_at(window_of(i), i), x.padded(window_of(i)), 0); });
  const Exprs own = window_of(gather.variables);
  const Expr is_at_home = fold(Op::kOr, steps, [&](Exprs tap) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      tap[axis] = own[axis] * steps[axis] + tap[axis];
    }
    return points_at(own, tap);
  });
  gather.stores.push_back(
      {&strays.buffer(), {}, cast(1, Scalar::kInt32), named(inside(own, x.shape) && !is_at_home, "is_stray")});
  canvas.scatter(x.shape, place).condition = strays.tensor()({}) != 0;
  return {canvas.tensor()};
}

/// Each pixel gathers the blocks that cover it, so nothing is added atomically.
Tensors col2im(N n) {
  const Tensor& x = n[0];
  const Window w = Window(n, n.values(1), n.values(2)).slide(n);
  const Expr channels = extent(x.shape[1] / max(w.kernel.product(), 1));
  require(channels * w.kernel.product() == x.shape[1],
          "the input's second extent must be a multiple of the block's size");
  require(w.output.product() == x.shape[2], "the input's last extent must be the number of blocks");
  Exprs tries;
  for (int axis = 0; axis < w.input.rank(); ++axis) {
    tries.push_back(w.dilations[axis].is(1) ? extent(divide_up(w.kernel[axis], w.strides[axis])) : w.kernel[axis]);
  }
  const Tensor blocks = reshape(x, Exprs{x.shape[0], channels} + w.kernel + w.output);
  return {compute(x.element, Exprs{x.shape[0], channels} + w.input, [&](Indices i) {
    return sum(tries, [&](Exprs tap) {
      Exprs block = tap;
      Expr lands = true;
      for (int axis = 0; axis < tap.rank(); ++axis) {
        const Expr padded = i[axis + 2] + w.begins[axis];
        if (w.dilations[axis].is(1)) {
          block[axis] = padded / w.strides[axis] - tap[axis];
          tap[axis] = padded % w.strides[axis] + tap[axis] * w.strides[axis];
        } else {
          block[axis] = (padded - tap[axis] * w.dilations[axis]) / w.strides[axis];
          lands = lands && (padded - tap[axis] * w.dilations[axis]) % w.strides[axis] == 0;
        }
      }
      return blocks.padded(i.slice(0, 2) + tap + block, lands);
    });
  })};
}

/// A bin reaches from the floor of its start to the ceiling of its end. An extent of -1 in "output_size" is the
/// input's.
Tensors adaptive_pool(N n, Op combine) {
  const Tensor& x = n[0];
  Exprs bins = n.values(1, "output_size");
  const int first = x.rank() - bins.rank();
  require(first >= 0 && !bins.empty(), "output_size must have an extent for each of the input's last axes");
  const Exprs input = x.shape.slice(first);
  for (int axis = 0; axis < bins.rank(); ++axis) {
    require(input[axis] > 0, "the pooled axes must not be empty");
    bins[axis] = extent(bins[axis].is(-1) ? input[axis] : bins[axis]);
  }
  const auto over_bin = [&](Indices i, Op how, const std::function<Expr(Indices at, Expr count)>& term) {
    Exprs starts;
    Exprs counts;
    for (int axis = 0; axis < bins.rank(); ++axis) {
      const auto scaled = [&](Expr bin) { return cast(bin, Scalar::kInt64) * cast(input[axis], Scalar::kInt64); };
      const Expr divisor = cast(max(bins[axis], 1), Scalar::kInt64);
      starts.push_back(named(as_index(scaled(i[first + axis]) / divisor), "start"));
      counts.push_back(named(as_index(divide_up(scaled(i[first + axis] + 1), divisor)) - starts[axis], "count"));
    }
    return fold(how, counts, [&](Exprs at) {
      std::ranges::transform(at, starts, at.begin(), std::plus());
      return term(i.slice(0, first) + at, counts.product());
    });
  };
  const Exprs shape = x.shape.slice(0, first) + bins;
  const Tensor pooled = compute(x.element, shape, [&](Indices i) {
    return over_bin(i, combine, [&](Indices at, Expr count) {
      return combine == Op::kAdd ? x(at) / cast(count, x.type()) : x(at);
    });
  });
  if (!n.wants(1)) {
    return {pooled};
  }
  return {pooled, compute(Proto::INT64, shape, [&](Indices i) {
            return over_bin(i, Op::kMin, [&](Indices at, Expr /*count*/) {
              return cast(select(x(at) == pooled(i) || is_nan(x(at)), flatten(at.slice(first), input), input.product()),
                          Scalar::kInt64);
            });
          })};
}

}  // namespace

Window::Window(N n, Exprs input_extents, Exprs kernel_extents)
    : input(std::move(input_extents)),
      kernel(std::move(kernel_extents)),
      strides(n.integers("strides", Exprs(input.size(), 1))),
      dilations(n.integers("dilations", Exprs(input.size(), 1))) {
  const Exprs pads = n.integers("pads", Exprs(2 * input.size(), 0));
  begins = pads.slice(0, input.rank());
  ends = pads.slice(input.rank());
  for (const Exprs* list : {&kernel, &strides, &dilations, &ends}) {
    require(list->size() == input.size(),
            "the kernel, strides, dilations and pads must be given for each spatial axis");
  }
  for (int axis = 0; axis < input.rank(); ++axis) {
    input[axis] = extent(input[axis]);
    kernel[axis] = extent(kernel[axis]);
    require(kernel[axis] > 0 && strides[axis] > 0 && dilations[axis] > 0,
            "the kernel, strides and dilations must be positive");
  }
}

Window& Window::slide(N n) {
  const int padding = n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""}) % 4;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const Expr stride = strides[axis];
    if (padding > 0) {
      const Expr total =
          padding == 1 ? Expr(0) : max((divide_up(input[axis], stride) - 1) * stride + span(axis) - input[axis], 0);
      begins[axis] = extent((total + (padding == 3 ? 1 : 0)) / 2);
      ends[axis] = total - begins[axis];
    }
    const Expr room = input[axis] + begins[axis] + ends[axis] - span(axis);
    if (padding > 1) {
      output.push_back(extent(divide_up(input[axis], stride)));
    } else if (n.flag("ceil_mode") && padding == 0) {
      // A window may hang over the end, but must start before the padding there.
      output.push_back(extent(min(divide_up(room, stride) + 1, divide_up(input[axis] + begins[axis], stride))));
    } else {
      output.push_back(extent(room / stride + 1));
    }
  }
  return *this;
}

Exprs Window::position(Indices output_index, Indices tap) const {
  Exprs result;
  for (int axis = 0; axis < input.rank(); ++axis) {
    result.push_back(output_index[axis] * strides[axis] + tap[axis] * dilations[axis] - begins[axis]);
  }
  return result;
}

Lowerings pooling_lowerings() {
  return {{"AveragePool", average_pool},
          {"Col2Im", col2im},
          {"GlobalLpPool", global_lp_pool},
          {"LpPool", lp_pool},
          {"MaxPool", max_pool},
          {"MaxUnpool", max_unpool},
          {"torch::AdaptiveAveragePool", [](N n) { return adaptive_pool(n, Op::kAdd); }},
          {"torch::AdaptiveMaxPool", [](N n) { return adaptive_pool(n, Op::kMax); }}};
}

}  // namespace plugsmith::compiler
