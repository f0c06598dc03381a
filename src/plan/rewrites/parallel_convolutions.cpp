// The sum of convolutions of one tensor, as RepVGG's blocks have it for training. By linearity it is one convolution,
// but TensorRT runs each branch.
#include "plan/rewrites/round.h"

namespace plugsmith::plan {
namespace {

using model::Array;

/// A Conv, a BatchNormalization, or the two in that order, as one convolution in float64.
struct Branch {
  std::string source;
  Array weights;
  Array bias;
  int64_t groups = 1;
  model::Extents strides;
  model::Extents dilations;
  model::Extents pads;

  int axes() const { return weights.rank() - 2; }
  int64_t channels() const { return weights.extents[0]; }
  int64_t taps_along(int axis) const { return weights.extents[2 + axis]; }
  int64_t taps() const { return model::volume({weights.extents.begin() + 2, weights.extents.end()}); }
};

model::Extents attribute_or(const onnx::NodeProto& node, std::string_view name, int count, int64_t fallback) {
  const model::Extents given = model::ints_attribute(node, name);
  return given.empty() ? model::Extents(count, fallback) : given;
}

/// The convolution that changes nothing, with the axes and groups of `other`.
std::optional<Branch> identity_like(const Branch& other) {
  const int64_t in_group = other.weights.extents[1];
  if (in_group * other.groups != other.channels()) {
    return std::nullopt;
  }
  const model::Extents ones(other.axes(), 1);
  model::Extents extents = ones;
  extents.insert(extents.begin(), {other.channels(), in_group});
  Array weights = Array::zeros(Proto::DOUBLE, extents);
  for (int64_t channel = 0; channel < other.channels(); ++channel) {
    weights.set(channel * in_group + channel % in_group, 1);
  }
  const Array zeros = Array::zeros(Proto::DOUBLE, {other.channels()});
  return Branch{other.source, weights, zeros, other.groups, ones, ones, model::Extents(other.pads.size(), 0)};
}

/// The taps of `outer` that read what those of `inner` do, in their order. Nothing unless there is one for each, at
/// every position of the output.
std::optional<model::Extents> matching_taps(const Branch& outer, const Branch& inner) {
  if (outer.strides != inner.strides || outer.groups != inner.groups || outer.channels() != inner.channels() ||
      outer.weights.extents[1] != inner.weights.extents[1]) {
    return std::nullopt;
  }
  model::Extents taps = {0};
  for (int axis = 0; axis < outer.axes(); ++axis) {
    const int64_t step = outer.dilations[axis];
    const int64_t before = outer.pads[axis] - inner.pads[axis];
    const int64_t after = outer.pads[outer.axes() + axis] - inner.pads[outer.axes() + axis];
    const int64_t inner_span = (inner.taps_along(axis) - 1) * inner.dilations[axis];
    if (before < 0 || after < 0 || before + inner_span + after != (outer.taps_along(axis) - 1) * step) {
      return std::nullopt;
    }
    model::Extents longer;
    for (const int64_t tap : taps) {
      for (int64_t place = before; place <= before + inner_span; place += inner.dilations[axis]) {
        if (place % step != 0) {
          return std::nullopt;
        }
        longer.push_back(tap * outer.taps_along(axis) + place / step);
      }
    }
    taps = std::move(longer);
  }
  return taps;
}

std::optional<Branch> added_into(Branch outer, const Branch& inner) {
  const std::optional<model::Extents> taps = matching_taps(outer, inner);
  if (!taps) {
    return std::nullopt;
  }
  const int64_t outer_taps = outer.taps();
  const int64_t inner_taps = inner.taps();
  for (int64_t from = 0; from < inner.weights.size(); ++from) {
    const int64_t to = from / inner_taps * outer_taps + (*taps)[from % inner_taps];
    outer.weights.set(to, outer.weights.get(to) + inner.weights.get(from));
  }
  for (int64_t channel = 0; channel < outer.channels(); ++channel) {
    outer.bias.set(channel, outer.bias.get(channel) + inner.bias.get(channel));
  }
  return outer;
}

/// Looks at the two terms of one Add.
class Merger {
 public:
  Merger(Round& round, const model::Scope& scope) : round_(round), scope_(scope) {}

  std::optional<Branch> sum_of(const std::string& first, const std::string& second) {
    const std::optional<size_t> convolution = convolution_before(first);
    const std::string source = convolution ? scope_.site(*convolution).node->input(0) : "";
    if (!convolution || !is_branch_of(source, second)) {
      return std::nullopt;
    }
    const std::optional<Branch> outer = normalized(read_convolution(*convolution), first);
    if (!outer) {
      return std::nullopt;
    }
    const bool only_normalizes = before_normalization(second) == source;
    const std::optional<Branch> inner = normalized(
        only_normalizes ? identity_like(*outer) : read_convolution(convolution_before(second).value()), second);
    return inner ? added_into(*outer, *inner) : std::nullopt;
  }

 private:
  /// The node of that type that makes the tensor for one reader alone, if it may be rewritten.
  std::optional<size_t> maker_of(const std::string& name, std::string_view op_type) const {
    const std::optional<size_t> index = scope_.producer(name);
    const bool is_one = index && model::is_standard(*scope_.site(*index).node, op_type) &&
                        scope_.site(*index).node->output_size() == 1 && round_.may_speed_up(*index) &&
                        scope_.readers(name).size() == 1 && !scope_.is_output(name);
    return is_one ? index : std::nullopt;
  }

  std::string before_normalization(const std::string& name) const {
    const std::optional<size_t> index = maker_of(name, "BatchNormalization");
    return index ? scope_.site(*index).node->input(0) : name;
  }

  std::optional<size_t> convolution_before(const std::string& name) const {
    return maker_of(before_normalization(name), "Conv");
  }

  /// A plain residual is none: TensorRT adds it for free, and in float16 a weight of 1 would absorb the small ones.
  bool is_branch_of(const std::string& source, const std::string& name) const {
    const std::optional<size_t> convolution = convolution_before(name);
    return convolution ? scope_.site(*convolution).node->input(0) == source
                       : name != source && before_normalization(name) == source;
  }

  std::optional<Array> operand(size_t index, int input) {
    const std::optional<Array>& values = round_.constants.of_input(index, input);
    return values ? std::optional(values->converted(Proto::DOUBLE)) : std::nullopt;
  }

  std::optional<Branch> read_convolution(size_t index) {
    const onnx::NodeProto& node = *scope_.site(index).node;
    const std::optional<Array> weights = operand(index, 1);
    if (!weights || weights->rank() < 3 || weights->size() == 0 ||
        model::string_attribute(node, "auto_pad", "NOTSET") != "NOTSET") {
      return std::nullopt;
    }
    const int axes = weights->rank() - 2;
    const std::optional<Array> bias =
        model::has_input(node, 2) ? operand(index, 2) : Array::zeros(Proto::DOUBLE, {weights->extents[0]});
    if (!bias || bias->size() != weights->extents[0]) {
      return std::nullopt;
    }
    return Branch{node.input(0),
                  *weights,
                  *bias,
                  model::int_attribute(node, "group", 1),
                  attribute_or(node, "strides", axes, 1),
                  attribute_or(node, "dilations", axes, 1),
                  attribute_or(node, "pads", 2 * axes, 0)};
  }

  /// With the BatchNormalization that makes the tensor, if one does.
  std::optional<Branch> normalized(std::optional<Branch> branch, const std::string& name) {
    const std::optional<size_t> index = maker_of(name, "BatchNormalization");
    if (branch && index && !round_.constants.fold_normalization(*index, branch->weights, branch->bias)) {
      return std::nullopt;
    }
    return branch;
  }

  Round& round_;
  const model::Scope& scope_;
};

void write_convolution(Round& round, size_t index, const Branch& sum) {
  const model::Site& site = round.site(index);
  Writer writer = round.graph.writer(index);
  const Value x = value_of(writer, site, sum.source);
  const Values inputs = {x, writer.constant(sum.weights.converted(x.element)),
                         writer.constant(sum.bias.converted(x.element))};
  const Value y = writer.op("Conv", inputs,
                            {attribute("group", sum.groups), attribute("strides", sum.strides),
                             attribute("dilations", sum.dilations), attribute("pads", sum.pads)});
  round.report_slow(index, "it adds convolutions of one tensor, which TensorRT runs one by one", "to one convolution");
  round.replace(index, writer, {y}, "");
}

}  // namespace

void merge_parallel_convolutions(Round& round) {
  const model::Scope& scope = round.graph.scopes().front();
  Merger merger(round, scope);
  for (const size_t index : scope.sites) {
    const onnx::NodeProto& node = *round.site(index).node;
    if (!model::is_standard(node, "Add") || !round.may_speed_up(index) ||
        !model::is_float(round.site(index).output(0).type.element())) {
      continue;
    }
    std::optional<Branch> sum = merger.sum_of(node.input(0), node.input(1));
    sum = sum ? sum : merger.sum_of(node.input(1), node.input(0));
    if (sum) {
      write_convolution(round, index, *sum);
    }
  }
}

}  // namespace plugsmith::plan
