// The kernels against the double-precision reference, which test_nms.py ties to ONNX Runtime.
#include "kernel_test.h"
#include "nms/tool/reference.h"

namespace plugsmith::nms {
namespace {

/// Boxes gather around `objects`, as a detector's do. A few are empty or turned over, and many scores are equal.
Scene random_scene(const Options& options, Scene scene, int objects, std::mt19937& random) {
  const std::vector<float> places = random_values<float>(5 * objects, 1, {}, random);
  const float reach = 8 * std::sqrt(static_cast<float>(objects));
  for (int64_t box = 0; box < scene.images * scene.count * (scene.boxes_by_class ? scene.classes : 1); ++box) {
    const float* place = &places[5 * (random() % objects)];
    const std::vector<float> noise = random_values<float>(5, 3, {}, random);
    const float x = reach * place[0] + noise[0];
    const float y = reach * place[1] + noise[1];
    const float width = random() % 50 == 0 ? 0 : 14 + 8 * place[2] + noise[2];
    const float height = (random() % 50 == 0 ? -1.0F : 1.0F) * (14 + 8 * place[3] + noise[3]);
    const bool has_size = options.boxes == Boxes::kCentres || options.boxes == Boxes::kRotated;
    scene.boxes.insert(scene.boxes.end(), {x, y, has_size ? width : x + width, has_size ? height : y + height});
    if (options.boxes == Boxes::kRotated) {
      scene.boxes.push_back(4 * place[4] + noise[4] / 10);
    }
  }
  scene.scores = widen(random_values<float>(scene.images * scene.classes * scene.count, 1, {}, random));
  return scene;
}

/// Rounds `values` too.
template <class T>
std::vector<T> narrow(std::vector<double>& values) {
  std::vector<T> result(values.size());
  std::transform(values.begin(), values.end(), result.begin(),
                 [](double value) { return T(static_cast<float>(value)); });
  values = widen(result);
  return result;
}

/// With `scalars`, the options' limit and thresholds arrive as inputs.
template <class T = float>
void check_list(const Options& options, Scene scene, Listing listing = Listing::kTriples, bool scalars = false) {
  SCOPED_TRACE(testing::Message() << scene.images << "x" << scene.classes << "x" << scene.count << " of form "
                                  << static_cast<int>(options.boxes) << ", IoU " << options.iou_threshold);
  const DeviceArray<T> boxes(narrow<T>(scene.boxes), 1);
  const DeviceArray<T> scores(narrow<T>(scene.scores), 1);
  const DeviceArray<int64_t> limit(std::vector<int64_t>{options.most_per_class});
  const DeviceArray<float> thresholds(std::vector<float>{options.iou_threshold, options.score_threshold});
  const int columns = columns_of(options.boxes);
  const bool is_single = listing == Listing::kIndices;
  std::vector<Input> inputs = {{boxes.data(), data_type_of<T>(),
                                is_single ? Shape{scene.count, columns} : Shape{scene.images, scene.count, columns}},
                               {scores.data(), data_type_of<T>(),
                                is_single ? Shape{scene.count} : Shape{scene.images, scene.classes, scene.count}}};
  Nms op;
  op.options = scalars ? Options{options.boxes} : options;
  op.listing = listing;
  if (scalars) {
    op.scalar_inputs = options.has_score_threshold ? 7 : 3;
    inputs.insert(inputs.end(), {{limit.data(), DataType::kInt64, {}},
                                 {thresholds.data(), DataType::kFloat32, {1}},
                                 {thresholds.data() + 1, DataType::kFloat32, {}}});
    inputs.resize(options.has_score_threshold ? 5 : 4);
  }
  const int width = is_single ? 1 : 3;
  const DeviceArray<int64_t> rows(
      std::vector<int64_t>(scene.images * scene.classes * most_kept(op.options, scene.count).value() * width, -2));
  const DeviceArray<int32_t> count(1);
  std::vector<Output> outputs = {{rows.data(), DataType::kInt64, {}}, {count.data(), DataType::kInt32, {}}};
  outputs.resize(listing == Listing::kPadded ? 1 : 2);
  ASSERT_OK(invoke(op, inputs, outputs));
  ASSERT_EQ(listing == Listing::kPadded ? rows.read() : rows.read(0, count.read()[0] * width),
            reference_list(options, listing, scene));
}

template <class T>
void check_detections(const BatchedNms& op, Scene scene) {
  const DeviceArray<T> boxes(narrow<T>(scene.boxes));
  const DeviceArray<float> scores(narrow<float>(scene.scores));
  const int columns = columns_of(op.options.boxes);
  const DeviceArray<T> detections(scene.images * op.keep_top_k * (columns + 1));
  const DeviceArray<int32_t> labels(std::vector<int32_t>(scene.images * op.keep_top_k));
  const DeviceArray<int32_t> places(labels.read());
  ASSERT_OK(invoke(op,
                   {{boxes.data(),
                     data_type_of<T>(),
                     {scene.images, scene.count, scene.boxes_by_class ? scene.classes : 1, columns}},
                    {scores.data(), DataType::kFloat32, {scene.images, scene.count, scene.classes}}},
                   {{detections.data(), data_type_of<T>(), {}},
                    {labels.data(), DataType::kInt32, {}},
                    {places.data(), DataType::kInt32, {}}}));
  const auto expected = reference_detections(op, scene);
  ASSERT_EQ(widen(labels.read()), expected[1]);
  ASSERT_EQ(widen(places.read()), expected[2]);
  expect_close(detections.read(), expected[0], 0x1p-24);
}

Options random_options(std::mt19937& random) {
  Options options;
  options.boxes = static_cast<Boxes>(pick({0, 1, 2, 3}, random));
  options.iou_threshold = static_cast<float>(pick({0, 13, 37, 51, 73, 100}, random)) / 100;
  options.score_threshold = static_cast<float>(pick({-4, 0, 7}, random)) / 8;
  options.has_score_threshold = pick({0, 1}, random) == 1;
  options.most_per_class = pick({0, 1, 33, 128, INT32_MAX, INT32_MAX, INT32_MAX}, random);
  return options;
}

TEST(Nms, RandomLists) {
  std::mt19937 random(1);
  for (int round = 0; round < 36 && !HasFailure(); ++round) {
    Options options = random_options(random);
    const ReverseThreads order(round % 2 == 1);
    const Scene scene = random_scene(
        options, {pick({1, 2}, random), pick({1, 3}, random), pick({1, 31, 128, 129, 600}, random), {}, {}},
        pick({3, 200}, random), random);
    options.offset = round % 3 == 1 && options.boxes == Boxes::kOrderedCorners ? 1 : 0;
    round % 3 == 0   ? check_list<float>(options, scene, Listing::kTriples, true)
    : round % 3 == 1 ? check_list<Half>(options, scene, Listing::kPadded)
                     : check_list<BFloat16>(options, scene,
                                            scene.images * scene.classes == 1 ? Listing::kIndices : Listing::kTriples);
  }
}

TEST(Nms, RandomDetections) {
  std::mt19937 random(2);
  for (int round = 0; round < 16 && !HasFailure(); ++round) {
    BatchedNms op;
    op.options = random_options(random);
    op.options.most_per_class = INT32_MAX;
    op.options.top_k = pick({20, 150, INT32_MAX}, random);
    op.options.background = pick({-1, 0, 2}, random);
    op.options.empty_overlaps = pick({0, 1}, random) == 1;
    op.keep_top_k = pick({1, 50, 700}, random);
    op.clip_boxes = round % 5 == 0;
    op.return_index = true;
    const ReverseThreads order(round % 4 < 2);
    const Scene scene = random_scene(
        op.options, {pick({1, 2}, random), pick({1, 5}, random), pick({7, 260}, random), {}, {}, round % 3 == 0, true},
        90, random);
    round % 2 == 0 ? check_detections<float>(op, scene) : check_detections<Half>(op, scene);
  }
}

/// On a GPU, these are the ones in which blocks wait for each other.
TEST(Nms, LongLines) {
  std::mt19937 random(3);
  const int count = 450 * std::min(device_limits().multiprocessors, 16);
  for (const Boxes boxes : {Boxes::kCorners, Boxes::kRotated}) {
    Options options{boxes, 0.45F};
    check_list(options, random_scene(options, {1, 1, count, {}, {}}, count / 3, random));
    options.most_per_class = 300;
    check_list(options, random_scene(options, {1, 2, count, {}, {}}, count / 3, random));
  }
}

TEST(Nms, ManyLines) {
  std::mt19937 random(4);
  const Options options{Boxes::kCorners, 0.3F, 0.8F, true};
  check_list(options, random_scene(options, {3, 3 * device_limits().multiprocessors + 1, 9, {}, {}}, 2, random));
}

/// Each box overlaps only its neighbours, so every verdict hangs on the one before.
TEST(Nms, AChainKeepsEverySecondBox) {
  Scene scene{1, 1, 700, {}, {}};
  for (int box = 0; box < scene.count; ++box) {
    scene.boxes.insert(scene.boxes.end(), {1.0 * box, 0, box + 2.0, 1});
    scene.scores.push_back(-box);
  }
  const Options options{Boxes::kCorners, 0.3F};
  EXPECT_EQ(reference_list(options, Listing::kIndices, scene).size(), 350U);
  check_list(options, scene);
}

/// A square and itself turned by 45 degrees share an octagon, for an IoU of the root of a half.
TEST(Nms, RotatedBoxesOnEitherSideOfTheThreshold) {
  const Scene scene{1, 1, 2, {500, 300, 2, 2, 0.3, 500, 300, 2, 2, 0.3 + M_PI / 4}, {2, 1}};
  for (const float threshold : {0.70710F, 0.70712F}) {
    const Options options{Boxes::kRotated, threshold};
    EXPECT_EQ(reference_list(options, Listing::kIndices, scene).size(), threshold < M_SQRT1_2 ? 1U : 2U);
    check_list(options, scene);
  }
}

TEST(Nms, ValuesThatAreNotFinite) {
  std::mt19937 random(5);
  for (const Boxes boxes : {Boxes::kCorners, Boxes::kCentres, Boxes::kRotated}) {
    const Options options{boxes, 0.4F, -INFINITY, boxes == Boxes::kCentres};
    Scene scene = random_scene(options, {1, 2, 200, {}, {}}, 9, random);
    for (int round = 0; round < 60; ++round) {
      const double value = round % 3 == 0 ? NAN : round % 3 == 1 ? INFINITY : -INFINITY;
      scene.boxes[random() % scene.boxes.size()] = value;
      scene.scores[random() % scene.scores.size()] = value;
    }
    check_list(options, scene);
  }
}

TEST(Nms, EmptyInputs) {
  std::mt19937 random(6);
  BatchedNms op;
  op.return_index = true;
  for (Scene scene : {Scene{0, 2, 5, {}, {}}, Scene{2, 0, 5, {}, {}}, Scene{2, 2, 0, {}, {}}}) {
    scene = random_scene({}, scene, 1, random);
    check_list({}, scene);
    check_detections<float>(op, scene);
  }
}

}  // namespace
}  // namespace plugsmith::nms
