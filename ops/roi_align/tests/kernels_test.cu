// Both kernels against the double-precision reference, which test_roi_align.py ties to ONNX Runtime.
#include <deque>

#include "kernel_test.h"
#include "roi_align/tool/reference.h"

namespace plugsmith::roi_align {
namespace {

struct Case {
  RoiAlign op;
  Extents features;  ///< Of the first level; each next one has half the sides.
  int64_t boxes;
  bool wild = false;  ///< With numbers that no box should have
  bool reverse = false;
};

/// Some reach over the border, and some are turned over or have no size. Some name an image that is not there.
template <class T>
std::vector<T> random_boxes(const Case& test, const std::vector<double>& images, std::mt19937& random) {
  const bool rotated = test.op.options.boxes == Boxes::kImageAndRotated;
  const std::vector<float> extremes = {NAN, INFINITY, -INFINITY, 3e9F, -3e38F};
  std::vector<T> boxes;
  for (const double image : images) {
    const std::vector<float> drawn = random_values<float>(5, 1, test.wild ? extremes : std::vector<float>(), random);
    const float width = static_cast<float>(test.features[3]) / test.op.spatial_scales[0];
    const float height = static_cast<float>(test.features[2]) / test.op.spatial_scales[0];
    const float x = (0.4F + 0.6F * drawn[0]) * width;
    const float y = (0.4F + 0.6F * drawn[1]) * height;
    const std::vector<float> row = {static_cast<float>(image),
                                    x,
                                    y,
                                    (rotated ? 0 : x) + (0.375F + drawn[2] / 2) * width,
                                    (rotated ? 0 : y) + (0.375F + drawn[3] / 2) * height,
                                    4 * drawn[4]};
    std::for_each_n(row.begin() + (test.op.has_images() ? 1 : 0), columns_of(test.op.options.boxes),
                    [&](float value) { boxes.push_back(T(value)); });
  }
  return boxes;
}

template <class T, class Coordinate, class Index>
void check(const Case& test, std::mt19937& random) {
  const RoiAlign& op = test.op;
  const Options& options = op.options;
  SCOPED_TRACE(testing::Message() << name_of(data_type_of<T>()) << shape_of(test.features).text() << ", " << test.boxes
                                  << " boxes of form " << static_cast<int>(options.boxes) << " to "
                                  << options.output_height << "x" << options.output_width << ", ratio "
                                  << options.sampling_ratio << ", pooling " << static_cast<int>(options.pooling));
  std::vector<Input> inputs(op.input_count());
  std::vector<Features> levels;
  std::deque<DeviceArray<T>> arrays;
  for (int level = 0; level < op.levels(); ++level) {
    const Extents extents = {test.features[0], test.features[1], divide_up(test.features[2], 1 << level),
                             divide_up(test.features[3], 1 << level)};
    const auto values = random_values<T>(shape_of(extents).volume().value(), 1, {}, random);
    levels.push_back({{extents[0], extents[1], extents[2], extents[3]}, widen(values)});
    inputs[op.level_input(level)] = {arrays.emplace_back(values, 1).data(), data_type_of<T>(), shape_of(extents)};
  }
  std::vector<double> images(test.boxes);
  for (double& image : images) {
    const std::array<double, 3> outside = {-1, static_cast<double>(test.features[0]),
                                           sizeof(Index) == 8 ? 0x1p32 : 2e9};
    image = test.features[0] == 0 || random() % 8 == 0 ? outside[random() % 3] : random() % test.features[0];
  }
  const std::vector<Coordinate> rows = random_boxes<Coordinate>(test, images, random);
  const DeviceArray<Coordinate> boxes(rows, 1);
  const DeviceArray<Index> indices(std::vector<Index>(images.begin(), images.end()));
  inputs[op.boxes_input()] = {boxes.data(), data_type_of<Coordinate>(), {test.boxes, columns_of(options.boxes)}};
  if (op.has_images()) {
    inputs.back() = {indices.data(), data_type_of<Index>(), {test.boxes}};
  }
  const DeviceArray<T> output(test.boxes * test.features[1] * options.output_height * options.output_width, 1);
  const ReverseThreads order(test.reverse);
  ASSERT_OK(invoke(op, inputs, output.data()));
  expect_close(output.read(), reference_roi_align(op, levels, widen(rows), images));
}

Case random_case(std::mt19937& random) {
  Case test{{},
            {pick({1, 2, 11}, random), pick({1, 3, 8, 12}, random), pick({1, 6, 23, 41}, random),
             pick({1, 2, 19, 70}, random)},
            pick({1, 5, 9}, random)};
  test.op.options = {pick({1, 2, 7, 9}, random),
                     pick({1, 3, 8, 17}, random),
                     pick({0, 0, 1, 2, 3}, random),
                     static_cast<Pooling>(pick({0, 0, 0, 1, 2}, random)),
                     static_cast<Boxes>(pick({0, 0, 1, 1, 2}, random)),
                     static_cast<LeastSide>(pick({0, 1, 2}, random)),
                     pick({0, 1}, random) == 1,
                     pick({0, 1}, random) == 1,
                     9,
                     pick({0, 0, 1}, random) * 1.3F};
  test.op.spatial_scales = {0.3F, 0.15F, 0.075F};
  test.op.spatial_scales.resize(pick({1, 1, 3}, random));
  test.reverse = pick({0, 1}, random) == 1;
  return test;
}

TEST(RoiAlign, RandomProblems) {
  std::mt19937 random(1);
  for (int round = 0; round < 20 && !HasFailure(); ++round) {
    check<float, float, int64_t>(random_case(random), random);
    check<Half, float, int32_t>(random_case(random), random);
    check<BFloat16, Half, int64_t>(random_case(random), random);
  }
}

TEST(RoiAlign, BoxesThatAreNotFiniteSampleNothing) {
  std::mt19937 random(2);
  for (const Boxes boxes : {Boxes::kCorners, Boxes::kImageAndRotated}) {
    for (const Pooling pooling : {Pooling::kAverage, Pooling::kMax}) {
      Case test{{}, {2, 3, 9, 11}, 60, true};
      test.op.options = {2, 3, 2, pooling, boxes};
      check<float, float, int64_t>(test, random);
    }
  }
}

TEST(RoiAlign, ManyBoxesOnALargeMap) {
  std::mt19937 random(3);
  for (const Boxes boxes : {Boxes::kImageAndCorners, Boxes::kImageAndRotated}) {
    Case test{{}, {2, 2, 200, 304}, 1100};
    test.op.options = {3, 3, 2, Pooling::kAverage, boxes};
    check<float, float, int64_t>(test, random);
  }
}

TEST(RoiAlign, EmptyInputs) {
  std::mt19937 random(4);
  for (int axis = 0; axis < 5; ++axis) {
    Case test = random_case(random);
    (axis < 4 ? test.features[axis] : test.boxes) = 0;
    check<float, float, int64_t>(test, random);
  }
}

TEST(RoiAlign, AnInfiniteTexelStaysInItsOwnBin) {
  for (const int64_t channels : {1, 9}) {
    std::vector<float> values(channels * 64, 1);
    values[3 * 8 + 3] = INFINITY;
    const DeviceArray<float> features(values);
    const DeviceArray<float> boxes(std::vector<float>{0, 0, 0, 8, 8});
    const DeviceArray<float> output(channels * 16);
    RoiAlign op;
    op.options = {4, 4, 0, Pooling::kAverage, Boxes::kImageAndCorners};
    ASSERT_OK(invoke(
        op, {{features.data(), DataType::kFloat32, {1, channels, 8, 8}}, {boxes.data(), DataType::kFloat32, {1, 5}}},
        output.data()));
    std::vector<float> expected(channels * 16, 1);
    expected[1 * 4 + 1] = INFINITY;
    EXPECT_EQ(output.read(), expected);
  }
}

}  // namespace
}  // namespace plugsmith::roi_align
