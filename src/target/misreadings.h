// The conditions under which TensorRT takes a node, and computes something else.
#pragma once

#include "model/graph.h"

namespace plugsmith::target {

/// With ceil_mode, ONNX drops a last window that would start in the padding. TensorRT keeps it.
bool may_keep_padded_window(const model::Site& pool);

/// Whether a pooling node would give the same without ceil_mode.
bool rounds_down_anyway(const model::Site& pool);

/// Whether a reduction has no axes to reduce, and so only applies its function of each element.
bool reduces_no_axis(const model::Site& reduction);

/// Whether a Clip's lower bound exceeds its upper, which ONNX then gives everywhere.
bool has_crossed_bounds(const model::Site& clip);

/// Older parsers take the window of a Conv with computed weights or bias from that attribute alone.
bool lacks_kernel_shape(const model::Site& convolution);
bool has_negative_pads(const model::Site& pad);

/// TensorRT's GlobalLpPool raises the elements themselves to the power.
bool sums_signed_powers(const model::Site& pool);

/// Whether it is the quotient in the atan2 of a Fourier transform's result. Bins that should be 0 are rounding errors
/// in ONNX Runtime, and exactly 0 in a better transform.
bool takes_phase_of_transform(const model::Site& division);

/// NVIDIA's deformable convolution takes the first of a pair for the width.
bool has_unequal_pair(const model::Site& convolution);

/// TensorRT's NonMaxSuppression considers only so many of an image's candidates.
constexpr int64_t kMostCandidates = 5000;

/// Whether the node has more candidates than that, and may keep more.
bool keeps_too_many_boxes(const model::Site& suppression);

/// Whether it has more, or may keep more of a number that is not known.
bool may_miss_boxes(const model::Site& suppression);

}  // namespace plugsmith::target
