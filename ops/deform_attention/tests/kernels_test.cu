// The kernel against the double-precision reference, which test_attention.py ties to ONNX Runtime.
#include "deform_attention/op.h"
#include "deform_attention/tool/reference.h"
#include "kernel_test.h"

namespace plugsmith::deform_attention {
namespace {

struct Case {
  DeformAttention op;
  int64_t batch = 2;
  int64_t queries = 5;
  int64_t heads = 2;
  int64_t channels = 8;
  int64_t points = 8;  ///< In all
  std::vector<double> shapes = {5, 7, 3, 4};
  std::vector<double> starts = {0, 35};
  int64_t texels = 47;
  int64_t references = 1;
  uint32_t wide = 0;  ///< A bit for each input
  int skew = 0;       ///< Of every tensor's address, in elements
  std::vector<float> extremes = {};
};

class Tensors : public InputArrays {
 public:
  explicit Tensors(const Case& test) : test_(test) {}

  /// Adds the next input, as Narrow or Wide, and gives what its values have become.
  template <class Narrow, class Wide>
  std::vector<double> add(const Extents& extents, const std::vector<double>& values) {
    if ((test_.wide >> inputs.size() & 1) != 0) {
      return add<Wide>(extents, values);
    }
    return add<Narrow>(extents, values);
  }

  template <class T>
  std::vector<double> add(const Extents& extents, const std::vector<double>& values) {
    using Plain = std::conditional_t<std::is_integral_v<T>, double, float>;
    std::vector<T> stored;
    std::vector<double> rounded;
    for (const double value : values) {
      rounded.push_back(static_cast<Plain>(stored.emplace_back(static_cast<Plain>(value))));
    }
    InputArrays::add(stored, extents, test_.skew);
    return rounded;
  }

 private:
  const Case& test_;
};

template <class T>
void check(const Case& test, std::mt19937& random) {
  const DeformAttention& op = test.op;
  const auto levels = static_cast<int64_t>(test.shapes.size() / 2);
  const auto around = [&](const Extents& extents, float centre, float reach, const std::vector<float>& extremes) {
    std::vector<double> values =
        widen(random_values<float>(shape_of(extents).volume().value(), reach, extremes, random));
    std::for_each(values.begin(), values.end(), [&](double& value) { value += centre; });
    return values;
  };
  Tensors tensors(test);
  Values values;
  const Extents value = {test.batch, test.texels, test.heads, test.channels};
  values.value = tensors.add<T>(value, around(value, 0, 1, {}));
  values.shapes = tensors.add<int32_t, int64_t>({levels, 2}, test.shapes);
  if (op.has_starts) {
    values.starts = tensors.add<int32_t, int64_t>({levels}, test.starts);
  }
  if (const Extents reference = {test.batch, test.queries, 1, 2 * test.references}; op.has_reference()) {
    values.reference = tensors.add<T, float>(reference, around(reference, 0.5, 0.5, test.extremes));
  }
  const Extents places = {test.batch, test.queries, test.heads, test.points, 2};
  const Extents weights(places.begin(), places.end() - 1);
  const bool is_unit = op.locations == Locations::kUnit;
  values.locations =
      tensors.add<T, float>(places, around(places, is_unit ? 0.5 : 0, is_unit ? 0.75 : 1.5, test.extremes));
  values.weights =
      tensors.add<T, float>(weights, op.softmax ? around(weights, 100, 3, {})
                                                : around(weights, 0, 2 / static_cast<float>(test.points + 1), {}));

  SCOPED_TRACE(testing::Message() << name_of(data_type_of<T>()) << shape_of(value).text() << " at "
                                  << shape_of(places).text() << ", " << levels << " levels, locations "
                                  << static_cast<int>(op.locations) << ", softmax " << op.softmax << ", wide "
                                  << test.wide << ", skew " << test.skew);
  const DeviceArray<T> output(test.batch * test.queries * test.heads * test.channels, test.skew);
  ASSERT_OK(invoke(op, tensors.inputs, output.data()));
  Problem problem;
  ASSERT_OK(op.describe(tensors.inputs, problem));
  const double longest = std::min<double>(*std::max_element(test.shapes.begin(), test.shapes.end()), test.texels);
  expect_close(output.read(), reference_attention(problem, values),
               4e-6 + longest * 0x1p-23);  // Positions are float32.
}

void check_each_type(const Case& test, std::mt19937& random) {
  check<float>(test, random);
  check<Half>(test, random);
  check<BFloat16>(test, random);
}

Case random_case(std::mt19937& random) {
  Case test;
  test.op.locations = static_cast<Locations>(random() % 3);
  test.op.softmax = random() % 2 == 0;
  test.op.has_starts = random() % 2 == 0;
  test.batch = pick({1, 2, 3}, random);
  test.queries = pick({1, 3, 9}, random);
  test.heads = pick({1, 2, 3, 8}, random);
  test.channels = pick({1, 4, 7, 8, 16, 24, 32, 33, 64, 136}, random);
  test.references = pick({1, 2, 4}, random);
  test.wide = random() % 64;
  test.skew = random() % 6 == 0 ? 1 : 0;
  test.shapes.clear();
  test.starts.clear();
  test.texels = test.points = 0;
  const bool is_uneven = random() % 3 == 0;
  const int64_t each = pick({1, 3, 4, 8, 11}, random);
  for (int64_t level = pick({1, 2, 3, 5}, random); level > 0; --level) {
    const Extents size = {pick({1, 2, 5, 9}, random), pick({1, 3, 8}, random)};
    test.texels += test.op.has_starts ? pick({0, 2}, random) : 0;
    test.shapes.insert(test.shapes.end(), size.begin(), size.end());
    test.starts.push_back(static_cast<double>(test.texels));
    test.texels += size[0] * size[1];
    test.points += is_uneven ? test.op.points.emplace_back(pick({0, 1, 3, 6}, random)) : each;
  }
  return test;
}

TEST(DeformAttention, RandomProblems) {
  std::mt19937 random(1);
  const std::array checks = {check<float>, check<Half>, check<BFloat16>};
  for (int round = 0; round < 120 && !HasFailure(); ++round) {
    const ReverseThreads order(round % 2 == 1);
    checks.at(round % 3)(random_case(random), random);
  }
}

TEST(DeformAttention, EncodersThatFillTheGpu) {
  std::mt19937 random(2);
  const double width = 2 * device_limits().multiprocessors + 1;
  Case test;
  test.batch = 1;
  test.heads = 4;
  test.channels = 32;
  test.points = 16;
  test.shapes = {45, width, 23, std::ceil(width / 2), 1, 1, 2, 3};
  test.starts.clear();
  test.texels = 0;
  for (size_t level = 0; level < 4; ++level) {
    test.starts.push_back(static_cast<double>(test.texels));
    test.texels += static_cast<int64_t>(test.shapes[2 * level] * test.shapes[2 * level + 1]);
  }
  test.queries = test.texels;
  check<Half>(test, random);
  test.points = 4;
  test.op.softmax = true;
  test.op.locations = Locations::kOffsets;
  check<BFloat16>(test, random);
  test.points = 16;
  test.heads = 2;
  test.shapes[0] = 44;  // The levels no longer add up to the queries.
  test.op = {};
  check<float>(test, random);
}

TEST(DeformAttention, TheShapeOfDeformableDetr) {
  std::mt19937 random(7);
  const double width = device_limits().multiprocessors + 1;
  Case test;
  test.heads = 8;
  test.channels = 32;
  test.points = 16;
  test.shapes = {5, width, 3, 2, 1, 1, -2, 3};
  test.starts = {0, 5 * width, 5 * width + 6, 0};
  test.texels = static_cast<int64_t>(test.starts[2]) + 1;
  test.queries = 8 * device_limits().multiprocessors + 1;
  test.extremes = {NAN, INFINITY, -INFINITY, 3e9, -3e9, 6e4};
  check_each_type(test, random);
  test.batch = 1;
  test.shapes = {41, width, 3, 2, 1, 1, 2, 3};
  test.starts = {0, 41 * width, 41 * width + 6, 41 * width + 7};
  test.queries = test.texels = static_cast<int64_t>(test.starts[3]) + 6;
  check<Half>(test, random);
}

TEST(DeformAttention, TheMostPointsAndTheWidestHeads) {
  std::mt19937 random(3);
  Case test;
  test.batch = test.queries = 1;
  test.points = kMostPoints;
  check_each_type(test, random);
  test.points = 6;
  test.channels = 520;
  check_each_type(test, random);
}

TEST(DeformAttention, LocationsThatAreFarAwayOrNotNumbersAddNothing) {
  std::mt19937 random(4);
  for (const Locations kind : {Locations::kUnit, Locations::kGrid, Locations::kOffsets}) {
    Case test;
    test.op.locations = kind;
    test.extremes = {NAN, INFINITY, -INFINITY, 3e9, -3e9, 6e4};
    check_each_type(test, random);
  }
}

TEST(DeformAttention, LevelsOutsideTheValueAddNothing) {
  std::mt19937 random(5);
  const std::vector<std::vector<double>> levels = {{3, 4, 36},          {3, 4, -1},         {-3, -4, 35},
                                                   {0, 4, 35},          {65536, 65536, 35}, {3, 4, 0x1p32},
                                                   {0x1p32 + 3, 4, 35}, {0x1p62, 4, 0}};
  for (const std::vector<double>& level : levels) {
    for (const bool has_starts : {true, false}) {
      Case test;
      test.op.has_starts = has_starts;
      test.shapes = {level[0], level[1], 5, 7};
      test.starts = {level[2], 0};
      test.wide = 0b110;
      check<Half>(test, random);
    }
  }
}

TEST(DeformAttention, EmptyTensors) {
  std::mt19937 random(6);
  for (int64_t Case::*extent :
       {&Case::batch, &Case::queries, &Case::heads, &Case::channels, &Case::points, &Case::texels}) {
    Case test;
    test.op.softmax = true;
    test.*extent = 0;
    check_each_type(test, random);
  }
}

}  // namespace
}  // namespace plugsmith::deform_attention
