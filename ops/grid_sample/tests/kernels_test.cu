// Each kernel against the double-precision reference, which test_spellings.py ties to ONNX Runtime.
#include "grid_sample/op.h"
#include "grid_sample/tool/reference.h"
#include "kernel_test.h"

namespace plugsmith::grid_sample {
namespace {

struct Case {
  Options options;
  Extents input;
  Extents output;  ///< Spatial only
  int skew = 0;    ///< Of every tensor's address, in elements
  bool wild = false;
  bool reverse = false;
};

template <class T, class Coordinate>
void check(const Case& test, std::mt19937& random) {
  const int rank = static_cast<int>(test.output.size());
  Problem problem{test.options, rank, test.input[0], test.input[1]};
  std::copy(test.input.rbegin(), test.input.rend() - 2, problem.input_extents);
  std::copy(test.output.rbegin(), test.output.rend(), problem.output_extents);
  Extents grid_extents = test.output;
  grid_extents.insert(test.options.grid_layout == GridLayout::kChannelLast ? grid_extents.end() : grid_extents.begin(),
                      rank);
  grid_extents.insert(grid_extents.begin(), problem.batch);

  const Options& options = test.options;
  SCOPED_TRACE(testing::Message() << name_of(data_type_of<T>()) << shape_of(test.input).text() << " at "
                                  << name_of(data_type_of<Coordinate>()) << shape_of(grid_extents).text() << ", mode "
                                  << static_cast<int>(options.mode) << ", padding " << static_cast<int>(options.padding)
                                  << ", align " << options.align_corners << ", kernel "
                                  << static_cast<int>(options.kernel) << ", skew " << test.skew);
  // Where a huge position is reflected to is beyond float, so there it is only the infinite ones that have an answer.
  std::vector<float> extremes = {NAN, INFINITY, -INFINITY, 300, -300};
  if (options.padding != Padding::kReflection) {
    extremes.insert(extremes.end(), {3e9F, -3e9F, 1e30F, -3e38F});
  }
  const auto data = random_values<T>(shape_of(test.input).volume().value(), 1, {}, random);
  const auto coordinates =
      random_values<Coordinate>(shape_of(grid_extents).volume().value(), (test.wild ? 4 : 1.2F) * options.grid_range,
                                test.wild ? extremes : std::vector<float>(), random);
  const DeviceArray<T> input(data, test.skew);
  const DeviceArray<Coordinate> grid(coordinates, test.skew);
  const DeviceArray<T> output(problem.batch * problem.channels * problem.pixels(), test.skew);
  const ReverseThreads order(test.reverse);
  GridSample op;
  op.options = options;
  ASSERT_OK(invoke(op,
                   {{input.data(), data_type_of<T>(), shape_of(test.input)},
                    {grid.data(), data_type_of<Coordinate>(), shape_of(grid_extents)}},
                   output.data()));
  expect_close(output.read(), reference_grid_sample(problem, widen(data), widen(coordinates)));
}

/// Calls `body` with a value of one of the floating-point types.
template <class Body>
void with_random_type(std::mt19937& random, Body body) {
  with_float_type(pick({DataType::kFloat32, DataType::kFloat16, DataType::kBFloat16}, random), body);
}

class EachKernel : public testing::TestWithParam<std::tuple<Kernel, Mode>> {};

TEST_P(EachKernel, AgreesWithTheReferenceOnRandomProblems) {
  std::mt19937 random(7);
  for (int trial = 0; trial < 120 && !HasFailure(); ++trial) {
    Case test;
    std::tie(test.options.kernel, test.options.mode) = GetParam();
    test.options.padding = static_cast<Padding>(trial % 3);
    test.options.align_corners = trial / 3 % 2 == 1;
    if (random() % 4 == 0) {
      test.options.grid_layout = GridLayout::kChannelFirst;
      test.options.grid_range = 10;
    }
    test.input = {pick({1, 1, 2, 3, 9}, random), pick({1, 2, 3, 4, 5, 8, 9, 16, 17, 33, 40}, random)};
    const bool volume = test.options.kernel != Kernel::kStaged && random() % 3 == 0;
    for (int axis = 0; axis < (volume ? 3 : 2); ++axis) {
      test.input.push_back(volume ? pick({1, 2, 3, 4, 7}, random) : pick({1, 2, 3, 8, 15, 16, 33}, random));
      test.output.push_back(volume ? pick({1, 2, 5, 6}, random) : pick({1, 4, 8, 11, 31, 33}, random));
    }
    test.skew = static_cast<int>(random() % 3 == 0);
    test.wild = random() % 3 == 0;
    test.reverse = random() % 2 == 0;
    with_random_type(random, [&](auto element) {
      with_random_type(random, [&](auto coordinate) { check<decltype(element), decltype(coordinate)>(test, random); });
    });
  }
}

std::string name_of_case(const testing::TestParamInfo<std::tuple<Kernel, Mode>>& info) {
  const std::array<std::string, 4> kernels = {"Auto", "Direct", "Staged", "Repacked"};
  const std::array<std::string, 3> modes = {"Linear", "Nearest", "Cubic"};
  return kernels.at(static_cast<int>(std::get<0>(info.param))) + modes.at(static_cast<int>(std::get<1>(info.param)));
}

INSTANTIATE_TEST_SUITE_P(GridSample, EachKernel,
                         testing::Combine(testing::Values(Kernel::kAuto, Kernel::kDirect, Kernel::kStaged,
                                                          Kernel::kRepacked),
                                          testing::Values(Mode::kLinear, Mode::kNearest, Mode::kCubic)),
                         name_of_case);

TEST(GridSample, PlanesOnEitherSideOfWhatSharedMemoryHolds) {
  std::mt19937 random(1);
  const int64_t fitting = device_limits().shared_bytes / 16 - 1;
  for (const int64_t texels : {fitting, fitting + 1, 2 * fitting + 1, 2 * fitting + 2}) {
    check<Half, float>({{}, {1, 9, 1, texels}, {1, texels / 3}}, random);
    check<float, float>({{}, {1, 9, texels, 1}, {texels / 3, 1}}, random);
  }
}

TEST(GridSample, EveryWayOfSharingGroupsBetweenBlocks) {
  std::mt19937 random(1);
  const int64_t slots = device_limits().multiprocessors;
  for (const int64_t groups : {int64_t{1}, slots / 2, slots * 2 / 3, slots, slots + 1, 17 * slots, 70 * slots}) {
    check<float, float>({{}, {groups, 3, 4, 5}, {groups > 2 * slots ? 3 : 50, 47}}, random);
  }
}

TEST(GridSample, EmptyTensorsNeedNoMemory) {
  for (const Extents& empty : {Extents{0, 3, 4}, {2, 0, 4}, {2, 3, 0}}) {
    ASSERT_OK(invoke(GridSample{},
                     {{nullptr, DataType::kFloat32, {empty[0], empty[1], 5, 5}},
                      {nullptr, DataType::kFloat32, {empty[0], empty[2], 4, 2}}},
                     nullptr));
  }
  const Status status =
      invoke(GridSample{}, {{nullptr, DataType::kFloat32, {1, 1, 0, 5}}, {nullptr, DataType::kFloat32, {1, 1, 1, 2}}},
             nullptr);
  EXPECT_EQ(status.message(), "the input must have a texel to sample, but is [1,1,0,5]");
}

TEST(GridSample, ZeroPaddingHidesInfiniteData) {
  for (const Kernel kernel : {Kernel::kDirect, Kernel::kStaged, Kernel::kRepacked}) {
    const DeviceArray<float> input(std::vector<float>(4, INFINITY));
    const DeviceArray<float> grid(std::vector<float>{-9, 0, 0, 9, NAN, 0, 1e30F, 0});
    const DeviceArray<float> output(4);
    GridSample op;
    op.options.kernel = kernel;
    ASSERT_OK(
        invoke(op, {{input.data(), DataType::kFloat32, {1, 1, 2, 2}}, {grid.data(), DataType::kFloat32, {1, 1, 4, 2}}},
               output.data()));
    EXPECT_EQ(output.read(), std::vector<float>(4, 0));
  }
}

TEST(GridSample, HugeCoordinatesAreReflectedToSomewhereInside) {
  for (const Mode mode : {Mode::kLinear, Mode::kNearest, Mode::kCubic}) {
    const DeviceArray<float> input(std::vector<float>(15, 2));
    const DeviceArray<float> grid(std::vector<float>{3e9F, -1e7F, 1e30F, 7e12F, -3e38F, 3e38F});
    const DeviceArray<float> output(3);
    GridSample op;
    op.options = {mode, Padding::kReflection};
    ASSERT_OK(
        invoke(op, {{input.data(), DataType::kFloat32, {1, 1, 3, 5}}, {grid.data(), DataType::kFloat32, {1, 1, 3, 2}}},
               output.data()));
    expect_close(output.read(), {2, 2, 2});
  }
}

TEST(GridSample, WorkspaceNeverShrinksAsShapesGrow) {
  std::mt19937 random(1);
  const auto bytes = [](const Extents& e) {
    WorkspacePlan plan;
    GridSample{}.workspace({{{e[0], e[1], e[2], e[3]}}, {}, {{e[0], e[1], e[4], e[5]}}, {DataType::kFloat16}, {}},
                           plan);
    return plan.bytes().value();
  };
  for (int trial = 0; trial < 2000; ++trial) {
    Extents extents(6);
    std::generate(extents.begin(), extents.end(), [&] { return random() % 70; });
    const int64_t before = bytes(extents);
    ++extents[random() % 6];
    ASSERT_LE(before, bytes(extents));
  }
  EXPECT_EQ(bytes({7040, 1, 55, 128, 9, 9}), 0);
}

/// A plane of more than 2^31 texels, of which only the last corner is read.
TEST(GridSample, OffsetsGoTo64Bits) {
  constexpr int64_t kSide = 46400;
#ifdef __CUDACC__
  DeviceArray<Half> memory(kSide * kSide);
  Half* input = memory.data();
  memory.write(kSide * kSide - 1, {Half(3)});
#else
  const emulator::GuardedMemory memory(kSide * kSide * sizeof(Half), 16);  // Its pages are never touched.
  auto* input = reinterpret_cast<Half*>(memory.data());
  input[kSide * kSide - 1] = Half(3);
#endif
  const DeviceArray<float> grid(std::vector<float>{1, 1});
  const DeviceArray<Half> output(1);
  GridSample op;
  op.options.align_corners = true;
  ASSERT_OK(invoke(op,
                   {{input, DataType::kFloat16, {1, 1, kSide, kSide}}, {grid.data(), DataType::kFloat32, {1, 1, 1, 2}}},
                   output.data()));
  EXPECT_EQ(static_cast<float>(output.read()[0]), 3);
}

/// The benchmarks' shapes.
TEST(GridSample, AtFullSize) {
#ifdef __CUDACC__
  std::mt19937 random(1);
  for (const Kernel kernel : {Kernel::kAuto, Kernel::kDirect, Kernel::kRepacked}) {
    Case test{{}, {1, 512, 128, 128}, {200, 200}};
    test.options.kernel = kernel;
    check<Half, Half>(test, random);
  }
  check<Half, Half>({{}, {4, 32, 16, 64, 64}, {16, 64, 64}}, random);
  check<float, float>({{}, {7040, 1, 55, 128}, {9, 9}}, random);
#else
  GTEST_SKIP() << "too slow on the emulator; `make gpu-tests` runs it";
#endif
}

TEST(DenseWarp, AgreesWithTheReferenceOnRandomProblems) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 60 && !HasFailure(); ++trial) {
    const Extents extents = {pick({0, 1, 3}, random), pick({1, 2, 17}, random), pick({1, 5, 32}, random),
                             pick({1, 3, 4, 8, 24}, random)};
    const Problem problem{{}, 2, extents[0], extents[3], {extents[2], extents[1], 1}};
    const Shape flow_shape = {extents[0], extents[1], extents[2], 2};
    with_random_type(random, [&](auto element) {
      using T = decltype(element);
      const auto data = random_values<T>(shape_of(extents).volume().value(), 1, {}, random);
      const auto offsets = random_values<float>(flow_shape.volume().value(), 8, {NAN, INFINITY, -1e30F}, random);
      const DeviceArray<T> image(data, trial % 2);
      const DeviceArray<float> flow(offsets);
      const DeviceArray<T> output(data.size());
      ASSERT_OK(
          invoke(DenseWarp{},
                 {{image.data(), data_type_of<T>(), shape_of(extents)}, {flow.data(), DataType::kFloat32, flow_shape}},
                 output.data()));
      expect_close(output.read(), reference_warp(problem, widen(data), widen(offsets)));
    });
  }
}

}  // namespace
}  // namespace plugsmith::grid_sample
