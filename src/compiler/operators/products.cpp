// Matrix products, convolutions, and linear algebra.
#include <numeric>

#include "base/text.h"
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

Tensor swapped(const Tensor& x, bool wanted) {
  std::vector<int64_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  if (wanted && x.rank() > 1) {
    std::iter_swap(order.end() - 1, order.end() - 2);
  }
  return transpose(x, order);
}

Tensors gemm(N n) {
  const Tensor sums = matmul(n[0].element, swapped(n[0], n.flag("transA")), swapped(n[1], n.flag("transB")));
  const auto scaled = [](Expr value, double factor) {
    return factor == 1 ? value : cast(as_real(value) * factor, value->type);
  };
  return {compute(n[0].element, sums.shape, [&](Indices i) {
    const Expr product = scaled(sums(i), n.real("alpha", 1));
    return n.has(2) && n.real("beta", 1) != 0 ? product + scaled(expand(n[2], sums.shape)(i), n.real("beta", 1))
                                              : product;
  })};
}

Tensors fused_matmul(N n) {
  if (n.flag("transBatchA") || n.flag("transBatchB")) {
    throw Refusal("plugsmith has no transposed batches; export the model without this fusion");
  }
  return gemm(n);
}

Tensors conv_transpose(N n) {
  const Tensor& x = n[0];
  const Exprs taps = prefer_constant(n[1].shape);
  Window w(n, x.shape.slice(2), taps.slice(2));
  const Exprs extra = n.integers("output_padding", Exprs(w.input.size(), 0));
  const Exprs wanted = n.integers("output_shape").slice(-w.input.rank());
  const int padding = n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  for (int axis = 0; axis < w.input.rank(); ++axis) {
    const Expr full = (w.input[axis] - 1) * w.strides[axis] + extra[axis] + w.span(axis);
    if (!wanted.empty()) {
      w.output.push_back(extent(wanted[axis]));
    } else if (padding > 1) {
      w.output.push_back(extent(min(w.input[axis] * w.strides[axis], full)));
    } else {
      w.output.push_back(extent(full - w.begins[axis] - w.ends[axis]));
    }
    if (!wanted.empty() || padding > 1) {
      w.begins[axis] = (max(full - w.output[axis], 0) + (padding == 2 ? 0 : 1)) / 2;
    }
  }
  const Expr groups = n.integer("group");
  require(groups > 0 && taps[0] % groups == 0, "the channels must be a multiple of group");
  const Expr depth = extent(taps[0] / groups);
  const Tensor weights = view(n[1].element, Exprs{groups * taps[1], depth} + w.kernel, [&](Indices i) {
    return n[1](Exprs{i[0] / taps[1] * depth + i[1], i[0] % taps[1]} + i.slice(2));
  });
  const auto sample = [&](Expr image, Expr channel, Exprs at, Indices tap) {
    Expr lands = true;
    for (int axis = 0; axis < at.rank(); ++axis) {
      const Expr distance = at[axis] + w.begins[axis] - tap[axis] * w.dilations[axis];
      lands = lands && distance % w.strides[axis] == 0;
      at[axis] = distance / w.strides[axis];
    }
    return x.padded(Exprs{image, channel} + at, lands);
  };
  return {with_bias(n, convolve(n, x.element, x.shape, weights, w.output, sample), 2)};
}

/// An operand of Einsum. Each label is an axis, or several if it repeats; those of an ellipsis are digits.
struct Labelled {
  Tensor tensor;
  std::string labels;
};

class Einsum {
 public:
  explicit Einsum(N n) {
    std::string equation = n.text("equation");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    const std::vector<std::string> terms = split(equation.substr(0, arrow), ',');
    require(terms.size() == n.inputs.size(), "the equation must have one term for each input");
    for (size_t index = 0; index < terms.size(); ++index) {
      const Tensor& x = n.inputs[index];
      const std::string labels = spelled_out(terms[index], x.rank() + 3 - std::ssize(terms[index]));
      require(std::ssize(labels) == x.rank(), "each term must have one label for each axis");
      for (int axis = 0; axis < x.rank(); ++axis) {
        Expr& length = lengths_.try_emplace(labels[axis], 1).first->second;
        length = broadcast({length}, {x.shape[axis]})[0];
      }
      operands_.push_back({x, labels});
    }
    const std::string batch = where([](char label) { return label <= '9'; });
    result_ = arrow != std::string::npos
                  ? spelled_out(equation.substr(arrow + 2), std::ssize(batch))
                  : batch + where([&](char label) { return label > '9' && std::ranges::count(equation, label) == 1; });
  }

  Tensor compute_all() {
    Labelled left = operands_[0];
    for (size_t next = 1; next < operands_.size(); ++next) {
      std::string later = result_;
      for (size_t other = next + 1; other < operands_.size(); ++other) {
        later += operands_[other].labels;
      }
      left = multiply(left, operands_[next], later);
    }
    const std::string summed = where([&](char label) { return has(left.labels, label) && !has(result_, label); });
    return compute(operands_[0].tensor.element, shape_of(result_), [&](Indices i) {
      return sum(shape_of(summed), [&](Indices k) { return read(left, result_ + summed, i + k); });
    });
  }

 private:
  static bool has(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

  static std::string spelled_out(std::string term, int64_t count) {
    const size_t dots = term.find("...");
    return dots == std::string::npos ? term : term.replace(dots, 3, std::string("0123456789").substr(10 - count));
  }

  std::string where(const std::function<bool(char)>& holds) const {
    std::string labels;
    for (const auto& [label, length] : lengths_) {
      labels += holds(label) ? std::string(1, label) : "";
    }
    return labels;
  }

  Exprs shape_of(const std::string& labels) const {
    Exprs shape;
    std::transform(labels.begin(), labels.end(), std::back_inserter(shape),
                   [&](char label) { return lengths_.at(label); });
    return shape;
  }

  Expr read(const Labelled& x, const std::string& labels, Indices values) const {
    Exprs own;
    std::transform(x.labels.begin(), x.labels.end(), std::back_inserter(own),
                   [&](char label) { return values.at(labels.find(label)); });
    return expand(x.tensor, shape_of(x.labels))(own);
  }

  Labelled multiply(const Labelled& a, const Labelled& b, const std::string& later) const {
    const auto kept = [&](bool in_a, bool in_b) {
      std::string labels;
      std::copy_if(later.begin(), later.end(), std::back_inserter(labels), [&](char label) {
        return has(a.labels, label) == in_a && has(b.labels, label) == in_b && !has(labels, label);
      });
      return labels;
    };
    const std::string batch = kept(true, true);
    const std::string depth = where([&](char label) { return has(a.labels + b.labels, label) && !has(later, label); });
    const auto operand = [&](const Labelled& x, const std::string& outer) {
      return
          [&, labels = batch + outer + depth](Indices n, Indices i, Indices k) { return read(x, labels, n + i + k); };
    };
    const Tensor product =
        contract(a.tensor.element, {shape_of(batch), shape_of(kept(true, false)), shape_of(kept(false, true)),
                                    shape_of(depth), operand(a, kept(true, false)), operand(b, kept(false, true))});
    return {retyped(product, a.tensor.element), batch + kept(true, false) + kept(false, true)};
  }

  std::vector<Labelled> operands_;
  std::map<char, Expr> lengths_;
  std::string result_;
};

}  // namespace

Tensor convolve(N n, Element operands, const Exprs& input_shape, const Tensor& weights, const Exprs& output,
                const Sampler& sample) {
  const Expr groups = n.integer("group");
  const Exprs taps = prefer_constant(weights.shape);
  require(groups > 0 && taps[0] % groups == 0, "the features must be a multiple of group");
  require_equal({input_shape[1]}, {groups * taps[1]}, "the input's channels must be the weights' times group");
  const Expr features = extent(taps[0] / groups);
  const Tensor sums = contract(operands, {{input_shape[0], groups},
                                          {features},
                                          output,
                                          taps.slice(1),
                                          [&](Indices batch, Indices feature, Indices k) {
                                            return weights(Exprs{batch[1] * features + feature[0]} + k);
                                          },
                                          [&](Indices batch, Indices at, Indices k) {
                                            return sample(batch[0], batch[1] * taps[1] + k[0], at, k.slice(1));
                                          }});
  return reshape(sums, Exprs{input_shape[0], groups * features} + output);
}

Tensor convolve(N n, Element operands, const Tensor& x, const Tensor& weights) {
  const Window w = Window(n, x.shape.slice(2), prefer_constant(weights.shape.slice(2))).slide(n);
  return convolve(n, operands, x.shape, weights, w.output, [&](Expr image, Expr channel, Indices at, Indices tap) {
    return x.padded(Exprs{image, channel} + w.position(at, tap));
  });
}

Tensor with_bias(N n, const Tensor& sums, int input) {
  return compute(n[0].element, sums.shape, [&](Indices i) {
    return n.has(input) ? sums(i) + expand(along(n[input], 1, sums.rank()), sums.shape)(i) : sums(i);
  });
}

Lowerings product_lowerings() {
  return {
      {"Conv", [](N n) { return Tensors{with_bias(n, convolve(n, n[0].element, n[0], n[1]), 2)}; }},
      {"ConvTranspose", conv_transpose},
      {"Einsum", [](N n) { return Tensors{Einsum(n).compute_all()}; }},
      {"Gemm", gemm},
      {"MatMul", gemm},
      {"com.microsoft::FusedMatMul", fused_matmul},
  };
}

}  // namespace plugsmith::compiler
