// The operators that compute on ragged tensors.
#include <cmath>
#include <numeric>

#include "plan/rewrites/ragged.h"

namespace plugsmith::plan {
namespace {

using Result = std::optional<Ragged>;
using Extents = std::vector<Extent>;

constexpr std::string_view kElementwise =
    "Abs Acos Add And Asin Atan Cast Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual "
    "HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod Mul Neg Not Or "
    "Pow "
    "PRelu Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Tan Tanh Where Xor";

model::Attributes attributes_of(const model::Site& site) {
  return {site.node->attribute().begin(), site.node->attribute().end()};
}

/// Broadcasts all but the last `kept` axes of the operand into `extents`.
void broadcast_into(Extents& extents, const Ragged& operand, int64_t kept, RaggedBody& body) {
  while (std::ssize(extents) < std::ssize(operand.extents) - kept) {
    extents.insert(extents.begin(), body.fixed(1));
  }
  std::transform(operand.extents.rbegin() + kept, operand.extents.rend(), extents.rbegin(), extents.rbegin(),
                 broadcast);
}

Result map_elements(const model::Site& site, RaggedBody& body) {
  std::vector<std::optional<Ragged>> operands;
  Extents extents;
  for (int input = 0; input < site.node->input_size(); ++input) {
    if (operands.emplace_back(model::has_input(*site.node, input) ? Result(body.input(site, input)) : std::nullopt)) {
      broadcast_into(extents, *operands.back(), 0, body);
    }
  }
  const model::Element element = site.output(0).type.element();
  return Ragged{element, extents, [=, &site, &body](const Values& indices) {
                  Values values;
                  for (const std::optional<Ragged>& operand : operands) {
                    values.push_back(operand ? broadcast_at(*operand, extents, indices) : Value());
                  }
                  if (model::is_one_of(*site.node, "Div Mod") && !model::is_float(element)) {  // Padding may be 0.
                    values[1] = values[1] + cast(equal(values[1], values[1].like(0)), element);
                  }
                  return body.writer.op(site.node->op_type(), values, attributes_of(site), element);
                }};
}

/// The greatest value of a type that a double holds too.
double highest_of(model::Element element) {
  if (model::is_float(element)) {
    return INFINITY;
  }
  return std::nextafter(
      std::ldexp(1.0, 8 * static_cast<int>(model::size_of(element)) - (element == Proto::UINT8 ? 0 : 1)), 0.0);
}

double lowest_of(model::Element element) {
  return element == Proto::UINT8 || element == Proto::BOOL ? 0 : -std::ceil(highest_of(element));
}

Result reduce_axes(const model::Site& site, RaggedBody& body) {
  const Ragged x = body.input(site, 0);
  const std::string& op = site.node->op_type();
  const bool finds_index = op.starts_with("Arg");
  const int64_t rank = std::ssize(x.extents);
  std::vector<int64_t> axes = finds_index
                                  ? std::vector{counted_axis(site, model::int_attribute(*site.node, "axis", 0), rank)}
                                  : axes_of(site, 1, rank);
  if (model::int_attribute(*site.node, "noop_with_empty_axes", 0) != 0 && axes.empty()) {
    return std::nullopt;
  }
  if (axes.empty()) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  }
  const bool keeps_axes = model::int_attribute(*site.node, "keepdims", 1) != 0;
  Extents extents;
  Value count = body.writer.integer(1);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const bool is_reduced = std::ranges::count(axes, axis) > 0;
    count = is_reduced ? count * x.extents[axis].value : count;
    if (!is_reduced || keeps_axes) {
      extents.push_back(is_reduced ? body.fixed(1) : x.extents[axis]);
    }
  }
  double neutral = op == "ReduceProd" ? 1 : 0;
  if (op.ends_with("Max") || op.ends_with("Min") || op == "ReduceLogSumExp") {
    neutral = op.ends_with("Min") ? highest_of(x.element) : lowest_of(x.element);
  }
  const Value all = body.dense(x, neutral);
  if (finds_index) {
    const Value index = body.writer.op(op, {all}, attributes_of(site), Proto::INT64);
    return view_of(minimum(index, maximum(count - 1, count.like(0))), extents);
  }
  return view_of(op == "ReduceMean" ? reduce("ReduceSum", all, axes, keeps_axes) / cast(count, x.element)
                                    : reduce(op, all, axes, keeps_axes),
                 extents);
}

/// The node itself, on its padded first input. Nothing if another input varies.
std::optional<Value> on_padded(const model::Site& site, RaggedBody& body, std::optional<double> fill) {
  Values operands = {body.dense(body.input(site, 0), fill)};
  for (int input = 1; input < site.node->input_size(); ++input) {
    if (model::has_input(*site.node, input) && body.input(site, input).varies()) {
      return std::nullopt;
    }
    operands.push_back(input_of(body.writer, site, input));
  }
  return body.writer.op(site.node->op_type(), operands, attributes_of(site));
}

/// For the operators that keep the shape, and on whose results a padding of `fill` has no effect.
Result along_axis(const model::Site& site, RaggedBody& body, std::optional<double> fill) {
  const std::optional<Value> result = on_padded(site, body, fill);
  return result ? Result(view_of(*result, body.input(site, 0).extents)) : std::nullopt;
}

Result multiply(const model::Site& site, RaggedBody& body) {
  Ragged a = body.input(site, 0);
  Ragged b = body.input(site, 1);
  if (a.extents.size() < 2 || b.extents.size() < 2) {
    return std::nullopt;
  }
  Extents extents;
  broadcast_into(extents, a, 2, body);
  broadcast_into(extents, b, 2, body);
  Extent& depth = b.extents[b.extents.size() - 2];
  depth = a.extents.back() = a.extents.back().varies ? depth : a.extents.back();
  for (Ragged* operand : {&a, &b}) {  // Varying batches are padded alike.
    Extents padded = operand->extents;
    for (size_t axis = 0; axis + 2 < padded.size(); ++axis) {
      const Extent& result = extents[extents.size() + 2 - padded.size() + axis];
      padded[axis] = padded[axis].known == 1 ? padded[axis] : result;
    }
    *operand = {operand->element, padded,
                [own = *operand, padded](const Values& indices) { return broadcast_at(own, padded, indices); }};
  }
  extents.insert(extents.end(), {a.extents[a.extents.size() - 2], b.extents.back()});
  return view_of(matmul(body.dense(a, 0), body.dense(b, 0)), extents);
}

/// A Gemm whose rows alone vary.
Result linear_layer(const model::Site& site, RaggedBody& body) {
  const Ragged x = body.input(site, 0);
  const int64_t columns = site.output(0).type.rank() == 2 ? site.output(0).type.extents()[1] : -1;
  if (model::int_attribute(*site.node, "transA", 0) != 0 || x.extents.at(1).varies || columns < 0 ||
      site.input(2).type.rank() > 1) {
    return std::nullopt;
  }
  const std::optional<Value> product = on_padded(site, body, 0);
  return product ? Result(view_of(*product, {x.extents[0], body.fixed(columns)})) : std::nullopt;
}

/// One axis of a Resize to given sizes.
class Interpolation {
 public:
  explicit Interpolation(const onnx::NodeProto& node)
      : mode_(model::string_attribute(node, "mode", "nearest")),
        coordinates_(model::string_attribute(node, "coordinate_transformation_mode", "half_pixel")),
        rounding_(model::string_attribute(node, "nearest_mode", "round_prefer_floor")),
        cubic_(model::float_attribute(node, "cubic_coeff_a", -0.75F)) {}

  bool is_known() const {
    return model::is_one_of(coordinates_, "align_corners asymmetric half_pixel pytorch_half_pixel");
  }

  /// `read` gives the input's elements at an index.
  Value operator()(const Value& index, const Value& from, const Value& to,
                   const std::function<Value(const Value&)>& read) const {
    const Value last = cast(from - 1, Proto::FLOAT);
    const Value position = source_of(cast(index, Proto::FLOAT), cast(from, Proto::FLOAT), cast(to, Proto::FLOAT));
    const auto tap = [&](const Value& whole) { return read(cast(clamp(whole, last.like(0), last), Proto::INT64)); };
    if (mode_ == "nearest") {
      const double shift = rounding_.starts_with("round") ? 0.5 : 0;
      const bool rounds_up = rounding_ == "ceil" || rounding_ == "round_prefer_floor";
      return tap(rounds_up ? unary("Ceil", position - shift) : unary("Floor", position + shift));
    }
    const Value below = unary("Floor", position);
    const Value fraction = position - below;
    Value total;
    for (int step = mode_ == "cubic" ? -1 : 0; step <= (mode_ == "cubic" ? 2 : 1); ++step) {
      const Value value = tap(below + step);
      total = model::sum_of({total, value * cast(weight(step <= 0 ? fraction - step : fraction.like(step) - fraction,
                                                        step == 0 || step == 1),
                                                 value.element)});
    }
    return total;
  }

 private:
  Value source_of(const Value& index, const Value& from, const Value& to) const {
    const Value one = index.like(1);
    if (coordinates_ == "align_corners") {
      return index * (from - 1) / maximum(to - 1, one);
    }
    const Value scale = maximum(to, one) / maximum(from, one);
    if (coordinates_ == "asymmetric") {
      return index / scale;
    }
    const Value centred = (index + 0.5) / scale - 0.5;
    return coordinates_ == "half_pixel" ? centred : centred * cast(less(one, to), Proto::FLOAT);
  }

  Value weight(const Value& distance, bool is_near) const {
    if (mode_ != "cubic") {
      return distance.like(1) - distance;
    }
    return is_near ? (distance * (cubic_ + 2) - (cubic_ + 3)) * distance * distance + 1
                   : ((distance * cubic_ - 5 * cubic_) * distance + 8 * cubic_) * distance - 4 * cubic_;
  }

  std::string mode_;
  std::string coordinates_;
  std::string rounding_;
  double cubic_;
};

Result resize(const model::Site& site, RaggedBody& body) {
  const onnx::NodeProto& node = *site.node;
  Ragged result = body.input(site, 0);
  const Interpolation interpolate(node);
  if (!interpolate.is_known() || site.input(3).type.extents() != model::Extents{std::ssize(result.extents)} ||
      model::int_attribute(node, "antialias", 0) != 0 || model::int_attribute(node, "exclude_outside", 0) != 0 ||
      model::find_attribute(node, "axes") != nullptr ||
      model::string_attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch") {
    return std::nullopt;
  }
  const model::PartialValues* sizes = site.input(3).deduced;
  for (int axis = 0; axis < std::ssize(result.extents); ++axis) {
    const Extent from = result.extents[axis];
    const Extent to = body.entry(site, 3, axis);
    if (to.value.name == from.value.name ||
        (sizes != nullptr && model::are_equal(sizes->dim(axis), site.input(0).type.shape().dim(axis)))) {
      continue;
    }
    result.extents[axis] = to;
    result.at = [=, at = result.at](const Values& indices) {
      return interpolate(indices[axis], from.value, to.value, [&](const Value& index) {
        Values own = indices;
        own[axis] = index;
        return at(own);
      });
    };
  }
  return result;
}

}  // namespace

std::optional<Ragged> compute_on_ragged(const model::Site& site, RaggedBody& body) {
  const onnx::NodeProto& node = *site.node;
  if (model::is_one_of(node, kElementwise)) {
    return map_elements(site, body);
  }
  if (node.op_type().starts_with("Reduce") || model::is_one_of(node, "ArgMax ArgMin")) {
    return reduce_axes(site, body);
  }
  if (model::is_one_of(node, "LogSoftmax Softmax")) {
    return along_axis(site, body, -INFINITY);
  }
  if (node.op_type() == "CumSum") {
    return along_axis(site, body, 0);
  }
  if (node.op_type() == "LayerNormalization" && model::int_attribute(node, "axis", -1) == -1 &&
      !body.input(site, 0).extents.at(body.input(site, 0).extents.size() - 1).varies) {
    return along_axis(site, body, std::nullopt);
  }
  if (node.op_type() == "Gemm") {
    return linear_layer(site, body);
  }
  if (node.op_type() == "MatMul") {
    return multiply(site, body);
  }
  return node.op_type() == "Resize" ? resize(site, body) : std::nullopt;
}

}  // namespace plugsmith::plan
