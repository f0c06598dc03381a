// The RoIAlign plugin: its attributes, types and shapes. docs/boxes.md describes it for users.
#pragma once

#include <cmath>
#include <vector>

#include "plugsmith/operator.h"
#include "plugsmith/variants.h"
#include "roi_align/problem.h"

namespace plugsmith::roi_align {

/// Features [N,C,H,W] and boxes [K,4|5|6] give [K,C,output_height,output_width].
struct RoiAlign : Operator {
  static constexpr const char* kName = "PlugsmithRoiAlign";
  static constexpr int kMostBins = 1 << 12;  ///< The most bins on one axis

  Options options;
  std::vector<float> spatial_scales = {1};  ///< One for each level of features
  bool boxes_first = false;
  bool fp32_boxes = false;  ///< Keeps a weakly typed network from lowering the boxes' precision with the features'.

  std::vector<Attribute> attributes() {
    return {{"output_height", &options.output_height},
            {"output_width", &options.output_width},
            {"spatial_scales", &spatial_scales},
            {"sampling_ratio", &options.sampling_ratio},
            {"pooling", Choice(&options.pooling, {"average", "max", "max_corner"})},
            {"boxes", Choice(&options.boxes, {"corners", "image_and_corners", "image_and_rotated"})},
            {"least_side", Choice(&options.least_side, {"any", "zero", "one"})},
            {"aligned", &options.aligned},
            {"clockwise", &options.clockwise},
            {"finest_scale", &options.finest_scale},
            {"box_scale", &options.box_scale},
            {"boxes_first", &boxes_first},
            {"fp32_boxes", &fp32_boxes}};
  }

  // The inputs are the levels, with the boxes before or after them, and last the boxes' images if those are apart.
  int levels() const { return static_cast<int>(spatial_scales.size()); }
  int level_input(int level) const { return level + (boxes_first ? 1 : 0); }
  int boxes_input() const { return boxes_first ? 0 : levels(); }
  bool has_images() const { return options.boxes == Boxes::kCorners; }
  int input_count() const { return levels() + (has_images() ? 2 : 1); }

  Status validate() const {
    const auto [least, most] = std::minmax(options.output_height, options.output_width);
    if (least < 1 || most > kMostBins) {
      return Status::error("the output's height and width must be from 1 to ", kMostBins, ", but are ",
                           options.output_height, " and ", options.output_width);
    }
    if (options.sampling_ratio > kMostSamples) {
      return Status::error("attribute \"sampling_ratio\" must be at most ", kMostSamples, ", but is ",
                           options.sampling_ratio);
    }
    if (levels() < 1 || levels() > kMostLevels) {
      return Status::error("there must be from 1 to ", kMostLevels, " levels of features, but there are ", levels());
    }
    for (const float scale : spatial_scales) {
      if (!std::isfinite(scale)) {
        return Status::error("each level's scale must be finite, but one is ", scale);
      }
    }
    if (!(options.finest_scale > 0)) {
      return Status::error("attribute \"finest_scale\" must be positive, but is ", options.finest_scale);
    }
    return {};
  }

  std::vector<Signature> signatures() const {
    std::vector<Signature> all;
    for (const DataType features : compiled_types()) {
      for (const DataType boxes : float_types(fp32_boxes)) {
        Signature signature{std::vector<DataType>(input_count(), features), {features}};
        signature.inputs[boxes_input()] = boxes;
        if (has_images()) {
          signature.inputs.back() = DataType::kInt64;
          all.push_back(signature);
          signature.inputs.back() = DataType::kInt32;
        }
        all.push_back(signature);
      }
    }
    return all;
  }

  Status shapes(Shapes& shapes) const {
    const Shape& first = shapes.inputs[level_input(0)];
    for (int level = 0; level < levels(); ++level) {
      const Shape& features = shapes.inputs[level_input(level)];
      if (features.rank() != 4) {
        return Status::error("the features must be [N,C,H,W], but are ", features.text());
      }
      if (differ(features[0], first[0]) || differ(features[1], first[1])) {
        return Status::error("all levels must have the same batch size and channels, but are ", first.text(), " and ",
                             features.text());
      }
    }
    const Shape& boxes = shapes.inputs[boxes_input()];
    if (boxes.rank() != 2 || differ(boxes[1], columns_of(options.boxes))) {
      return Status::error("the boxes must be [K,", columns_of(options.boxes), "], but are ", boxes.text());
    }
    if (const Shape& images = shapes.inputs.back();
        has_images() && (images.rank() != 1 || differ(images[0], boxes[0]))) {
      return Status::error("each box must have one batch index, but the boxes are ", boxes.text(), " and the indices ",
                           images.text());
    }
    shapes.outputs[0] = {boxes[0], first[1], options.output_height, options.output_width};
    return {};
  }

  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    plan.add<char>(shapes.inputs[boxes_input()][0] * kWorkspaceBytesPerBox);
  }

  Status enqueue(const Call& call) const {
    Problem problem;
    problem.options = options;
    problem.type = call.outputs[0].type;
    problem.batch = call.inputs[level_input(0)].extent(0);
    problem.channels = call.outputs[0].extent(1);
    problem.box_count = call.outputs[0].extent(0);
    problem.level_count = levels();
    for (int level = 0; level < levels(); ++level) {
      const Input& features = call.inputs[level_input(level)];
      const int64_t height = features.extent(2);
      const int64_t width = features.extent(3);
      if (std::max(height, width) > 1 << 24 || height * width > INT32_MAX) {
        return Status::error(
            "a channel must have fewer than 2^31 elements, and no side over 2^24, but the features are ",
            features.shape.text());
      }
      problem.levels[level] = {features.data, static_cast<int32_t>(height), static_cast<int32_t>(width),
                               spatial_scales[level]};
    }
    problem.boxes = untyped(call.inputs[boxes_input()]);
    problem.images = untyped(call.inputs.back());
    problem.output = call.outputs[0].data;
    problem.workspace = call.buffer<char>(0);
    problem.stream = call.stream;
    return run(problem);
  }
};

}  // namespace plugsmith::roi_align
