// One call of non-maximum suppression, as the kernels see it. A line is one class of one image.
#pragma once

#include <cstdint>

#include "plugsmith/device/untyped.h"
#include "plugsmith/operator.h"

namespace plugsmith::nms {

/// A box is two opposite corners in any order; a centre and a size; the low corner and then the high one, so that the
/// other order is empty; or a centre, a size and radians, for a polygon or for a Gaussian of its variances.
enum class Boxes : int32_t { kCorners, kCentres, kOrderedCorners, kRotated, kGaussian };

/// The selection as rows of (image, class, box); as boxes alone, for one line; or as all the rows that there could be,
/// of which the spare ones are -1.
enum class Listing : int32_t { kTriples, kIndices, kPadded };

PLUGSMITH_HOST_DEVICE constexpr int columns_of(Boxes boxes) { return boxes >= Boxes::kRotated ? 5 : 4; }

struct Options {
  Boxes boxes = Boxes::kCorners;
  float iou_threshold = 0;
  float score_threshold = 0;
  bool has_score_threshold = false;
  int32_t most_per_class = INT32_MAX;  ///< The most boxes that a class keeps
  int32_t top_k = INT32_MAX;           ///< The most boxes that a class considers
  int32_t background = -1;             ///< A class that is left out
  int32_t offset = 0;                  ///< What each side of an upright box is longer than its corners say
  bool empty_overlaps = false;         ///< A rotated box with no area has an IoU of 1 with every other, and not 0.
};

struct Problem {
  Options options;
  int64_t images = 0;
  int64_t classes = 0;
  int64_t count = 0;  ///< The boxes in a line
  Untyped boxes;      ///< [images, count, columns], or [images, count, classes, columns]
  Untyped scores;     ///< [images, classes, count], or [images, count, classes]
  bool boxes_by_class = false;
  bool classes_last = false;

  /// If classes suppress each other, an image is one line, in which so many classes of each box follow each other.
  int32_t merged_classes = 1;

  // Scalars that replace their options, unless they are null. The option still bounds the first.
  Untyped most_per_class;
  Untyped iou_threshold;
  Untyped score_threshold;

  PLUGSMITH_HOST_DEVICE int64_t lines() const { return images * classes; }

  /// Where a box starts in `boxes`.
  PLUGSMITH_DEVICE int64_t box_at(int64_t image, int32_t label, int32_t box) const {
    const int64_t row = image * count + box;
    if (merged_classes > 1 && !boxes_by_class) {
      return static_cast<int32_t>(row) / merged_classes * int64_t{columns_of(options.boxes)};
    }
    return (boxes_by_class ? row * classes + label : row) * columns_of(options.boxes);
  }
  PLUGSMITH_DEVICE int64_t score_at(int64_t image, int32_t label, int32_t box) const {
    return image * classes * count + label * (classes_last ? 1 : count) + box * (classes_last ? classes : 1);
  }
  PLUGSMITH_DEVICE float score(int64_t image, int32_t label, int32_t box) const {
    return scores.real(score_at(image, label, box));
  }
};

/// The candidates of a line are judged in tiles, and the verdicts are words.
constexpr int kTileBoxes = 128;
constexpr int kTileWords = kTileBoxes / 32;

/// The workspace, which is linear in the scores.
enum Buffer : int { kCounters, kVerdicts, kItems, kOrder, kImageItems, kImageOrder, kDecoded };

inline void plan_selection(const Options& options, const Dim& images, const Dim& classes, const Dim& count,
                           WorkspacePlan& plan) {
  const Dim lines = images * classes;
  const Dim considered = min(count, options.top_k);
  plan.add<int32_t>(3 * lines + images);
  plan.add<uint64_t>(lines * ceil_div(considered, kTileBoxes) * kTileWords);
  plan.add<uint64_t>(2 * lines * count);
  plan.add<int32_t>(lines * considered);
}

/// What a line can keep at most.
inline Dim most_kept(const Options& options, const Dim& count) {
  return min(count, std::min(options.top_k, options.most_per_class));
}

/// Writes the kept boxes to output 0, line by line, and unless they are padded, their number to output 1.
Status list_kept(const Problem& problem, Listing listing, const Call& call);

/// Writes each image's best: boxes with their scores to output 0, classes to output 1, and places to output 2, if any.
Status gather_detections(const Problem& problem, bool clip, const Call& call);

/// How NVIDIA's plugins give their detections.
struct Reporting {
  bool clip = false;
  bool sigmoid = false;  ///< The scores are logits.
  bool real_labels =
      false;  ///< Classes are of the boxes' type, and -1 in spare rows. Else they are int32, and 0 there.
};

/// Writes each image's count, boxes, scores, classes and, if there is a fifth output, places. A third input has
/// anchors.
Status report_detections(Problem problem, const Reporting& how, const Call& call);

}  // namespace plugsmith::nms
