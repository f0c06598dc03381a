#include "target/misreadings.h"

#include "target/conditions.h"

namespace plugsmith::target {
namespace {

using namespace conditions;

/// One spatial axis of a pooling node. In doubles, since the attributes are not yet known to be sane.
struct PooledAxis {
  double extent;  ///< Negative if it is not known
  double span;
  double stride;
  double before;
  double after;

  double steps() const { return (extent + before + after - span) / stride; }
  bool drops_last() const { return std::ceil(steps()) * stride >= extent + before; }
};

/// None unless the node rounds up.
std::vector<PooledAxis> rounded_axes(S s) {
  std::vector<PooledAxis> axes;
  if (number(s, "ceil_mode") == 0 || text(s, "auto_pad").starts_with("SAME")) {
    return axes;
  }
  const auto value = [](const std::vector<int64_t>& values, size_t index, int64_t fallback) {
    return static_cast<double>(index < values.size() ? values[index] : fallback);
  };
  const std::vector<int64_t> kernel = numbers(s, "kernel_shape");
  const std::vector<int64_t> pads = numbers(s, "pads");
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    axes.push_back({value(s.input(0).type.extents(), axis + 2, -1),
                    (value(kernel, axis, 1) - 1) * value(numbers(s, "dilations"), axis, 1) + 1,
                    value(numbers(s, "strides"), axis, 1), value(pads, axis, 0), value(pads, axis + kernel.size(), 0)});
  }
  return axes;
}

/// Of one image: boxes times classes, and how many of them the limit allows. Unknown classes count as one.
struct Candidates {
  std::optional<double> all;
  double kept;
};

Candidates candidates_of(S s) {
  const model::Extents boxes = s.input(0).type.extents();
  const model::Extents scores = s.input(1).type.extents();
  const auto classes = static_cast<double>(scores.size() == 3 ? std::max<int64_t>(scores[1], 1) : 1);
  const int64_t count = std::max(boxes.size() == 3 ? boxes[1] : -1, scores.size() == 3 ? scores[2] : -1);
  return {count >= 0 ? std::optional(classes * static_cast<double>(count)) : std::nullopt,
          has_input(s, 2) ? classes * smallest_constant(s, 2) : 0};
}

}  // namespace

bool may_keep_padded_window(const model::Site& pool) {
  return std::ranges::any_of(rounded_axes(pool), [](const PooledAxis& axis) {
    return axis.extent >= 0 ? axis.drops_last() : axis.after + axis.stride > axis.span;
  });
}

bool rounds_down_anyway(const model::Site& pool) {
  return std::ranges::all_of(rounded_axes(pool), [](const PooledAxis& axis) {
    if (axis.extent < 0) {
      return axis.after < axis.span && (axis.stride == 1 || axis.after + 1 == axis.span);
    }
    return std::ceil(axis.steps()) - (axis.drops_last() ? 1 : 0) == std::floor(axis.steps());
  });
}

bool reduces_no_axis(const model::Site& reduction) {
  return number(reduction, "noop_with_empty_axes") != 0 && !has_input(reduction, 1);
}

bool has_crossed_bounds(const model::Site& clip) {
  if (clip.opset < 11) {
    return model::float_attribute(*clip.node, "min", -INFINITY) > model::float_attribute(*clip.node, "max", INFINITY);
  }
  return clip.constant(1) && clip.constant(2) && smallest_constant(clip, 1) > smallest_constant(clip, 2);
}

bool lacks_kernel_shape(const model::Site& convolution) {
  return (is_computed(convolution, 1) || is_computed(convolution, 2)) &&
         model::find_attribute(*convolution.node, "kernel_shape") == nullptr;
}

bool has_negative_pads(const model::Site& pad) {
  return smallest_constant(pad, 1) < 0 ||
         std::ranges::any_of(numbers(pad, "pads"), [](int64_t one) { return one < 0; });
}

bool sums_signed_powers(const model::Site& pool) {
  return number(pool, "p", 2) % 2 != 0 && !is_made_by(pool, 0, "Abs");
}

bool takes_phase_of_transform(const model::Site& division) {
  const std::vector<size_t>& readers = division.scope->readers(division.node->output(0));
  if (readers.size() != 1 || !model::is_standard(*division.scope->site(readers[0]).node, "Atan")) {
    return false;
  }
  const onnx::NodeProto* source = division.input(1).producer;
  while (source != nullptr &&
         model::is_standard(*source, "Cast Gather Identity Reshape Slice Split Squeeze Transpose Unsqueeze")) {
    source = division.scope->find(source->input(0)).producer;
  }
  return source != nullptr && model::is_standard(*source, "DFT STFT");
}

bool has_unequal_pair(const model::Site& convolution) {
  const auto is_unequal = [&](const char* name) {
    const onnx::AttributeProto* pair = model::find_attribute(*convolution.node, name);
    return pair != nullptr && pair->ints_size() >= 2 && pair->ints(0) != pair->ints(1);
  };
  if (convolution.node->op_type() != "DeformConv") {
    return is_unequal("stride") || is_unequal("padding") || is_unequal("dilation");
  }
  const bool is_line = rank(convolution, 0, 4) == 3;  // The parser makes its width 1.
  const auto is_set = [&](const char* name, int64_t usual) {
    const std::vector<int64_t> values = numbers(convolution, name);
    return is_line ? !values.empty() && values[0] != usual : is_unequal(name);
  };
  return is_set("strides", 1) || is_set("pads", 0) || is_set("dilations", 1);
}

bool keeps_too_many_boxes(const model::Site& suppression) {
  const Candidates candidates = candidates_of(suppression);
  return candidates.all.value_or(0) > kMostCandidates && candidates.kept > kMostCandidates;
}

bool may_miss_boxes(const model::Site& suppression) {
  const Candidates candidates = candidates_of(suppression);
  return candidates.kept > 0 && candidates.all.value_or(candidates.kept) > kMostCandidates;
}

}  // namespace plugsmith::target
