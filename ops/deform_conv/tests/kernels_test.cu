// The kernels against the double-precision reference, on the emulator or the GPU.
#include "deform_conv/dispatch.cuh"
#include "deform_conv/op.h"
#include "deform_conv/tool/reference.h"
#include "kernel_test.h"

namespace plugsmith::deform_conv {
namespace {

const std::vector<float> kWildOffsets = {NAN, INFINITY, -INFINITY, 3e9F, -3e9F, 6e4F, -1, 0, 40};

struct Case {
  const char* what;
  Extents input;
  int64_t outputs;
  int32_t groups = 1;
  int32_t offset_groups = 1;
  Extents taps = {3, 3};
  Window window = {{1, 1}, {1, 1, 1, 1}};
};

// With the emulator's 6 multiprocessors, some of these have whole tiles, some split ones, and some both.
const std::vector<Case> kCases = {
    {"high tiles, one of them short", {1, 96, 8, 10}, 264},
    {"strips, whole and split", {3, 128, 9, 32}, 72, 1, 1, {2, 3}, {{1, 1}, {1, 1, 0, 1}}},
    {"high strips, one of them short", {2, 64, 5, 7}, 264},
    {"high strips, split", {1, 128, 3, 6}, 136},
    {"strips, in phases and in bundles", {1, 256, 5, 7}, 140, 2, 4},
    {"middle tiles, across images", {3, 40, 5, 7}, 72},
    {"more tiles than a wave", {2, 32, 31, 25}, 5, 1, 1, {4, 6}, {{1, 1}, {1, 2, 2, 3}}},
    {"three channels", {2, 3, 9, 8}, 7, 1, 1, {2, 3}, {{2, 1}, {0, 2, 1, 0}, {1, 2}}},
    {"runs of two pieces", {1, 13, 6, 6}, 16},
    {"padded runs", {1, 201, 3, 3}, 9, 1, 1, {1, 2}},
    {"phases of offset groups", {1, 64, 7, 6}, 20, 1, 8},
    {"phases of taps, split", {1, 72, 4, 5}, 8, 1, 1, {5, 5}, {{1, 1}, {2, 2, 2, 2}}},
    {"bundles", {1, 96, 5, 5}, 48, 12, 1},
    {"groups too wide to bundle", {1, 80, 4, 4}, 140, 2, 1, {1, 1}},
    {"groups across offset groups", {2, 150, 4, 3}, 6, 3, 2, {2, 2}},
    {"depthwise", {1, 6, 5, 4}, 12, 6, 6},
    {"cropped", {1, 8, 9, 9}, 4, 1, 1, {1, 1}, {{3, 2}, {-1, 0, 0, -2}}},
    {"no channels", {1, 0, 4, 4}, 3},
    {"no texels", {1, 4, 0, 3}, 3, 1, 1, {1, 1}},
    {"no images", {0, 4, 4, 4}, 3},
    {"no outputs", {1, 4, 4, 4}, 0},
};

/// What older GPUs run, and float on all.
struct ByWarps {
  template <class T>
  static constexpr bool kByWarps = true;
};

template <class T>
struct Tensor {
  Extents extents;
  std::vector<T> values;
  DeviceArray<T> device;

  Tensor(const Extents& extents, float reach, const std::vector<float>& extremes, size_t skew, std::mt19937& random)
      : extents(extents),
        values(random_values<T>(shape_of(extents).volume().value(), reach, extremes, random)),
        device(values, skew) {}

  Input input() const { return {device.data(), data_type_of<T>(), shape_of(extents)}; }
};

/// Takes tiles of one size, whatever the problem.
template <class T, class Tiling>
Status convolve_by_warps(const Convolution& problem) {
  const Geometry geometry(problem, Layout(problem, sizeof(T)));
  PLUGSMITH_TRY(prepare<T>(problem, geometry));
  return launch_product<T, Tiling, ByWarps>(problem, geometry, device_limits());
}

using Method = Status (*)(const Convolution&);

/// With a method, that takes the place of the operator's choice.
struct Forced : DeformConv {
  Method method = nullptr;

  Status enqueue(const Call& call) const {
    Convolution problem;
    PLUGSMITH_TRY(describe(problem, call));
    return method != nullptr ? method(problem) : DeformConv::enqueue(call);
  }
};

/// [N,C,H,W] as [N,H,W,C].
template <class T>
std::vector<T> channels_last(const std::vector<T>& values, size_t channels, size_t area) {
  std::vector<T> moved(values.size());
  for (size_t index = 0; index < values.size(); ++index) {
    moved[(index / area / channels * area + index % area) * channels + index / area % channels] = values[index];
  }
  return moved;
}

/// The bits of `variant` choose the bias, the mask, odd addresses and the order of threads.
template <class T>
void check_convolution(const Case& test, unsigned variant, Method method = nullptr, Format format = Format::kLinear) {
  SCOPED_TRACE(std::string(test.what) + ", " + name_of(data_type_of<T>()) + ", variant " + std::to_string(variant));
  const ReverseThreads order((variant & 8) != 0);
  std::mt19937 random(variant);
  Forced op;
  op.method = method;
  op.window = test.window;
  op.window.group = test.groups;
  op.offset_group = test.offset_groups;
  op.has_bias = (variant & 1) != 0;
  op.has_mask = (variant & 2) != 0;
  const size_t skew = variant / 4 % 2;
  const int64_t sites = test.offset_groups * test.taps[0] * test.taps[1];
  const int64_t height = op.window.pixels(0, test.input[2], test.taps[0]).value();
  const int64_t width = op.window.pixels(1, test.input[3], test.taps[1]).value();
  const Tensor<T> x(test.input, 1, {}, skew, random);
  const Tensor<T> weights({test.outputs, test.input[1] / test.groups, test.taps[0], test.taps[1]}, 1, {}, skew, random);
  const Tensor<T> offsets({test.input[0], 2 * sites, height, width}, 2, kWildOffsets, skew, random);
  const Tensor<T> bias({op.has_bias ? test.outputs : 0}, 1, {}, skew, random);
  const Tensor<T> mask({op.has_mask ? test.input[0] : 0, sites, height, width}, 1, {}, skew, random);
  std::vector<Input> inputs = {x.input(), weights.input(), offsets.input()};
  inputs.insert(inputs.end(), op.has_bias ? 1 : 0, bias.input());
  inputs.insert(inputs.end(), op.has_mask ? 1 : 0, mask.input());

  Convolution problem;
  ASSERT_OK(op.describe(problem, inputs[0].shape, inputs[1].shape, inputs[2].shape));
  Values expected = reference_convolution(problem, widen(x.values), widen(weights.values), widen(offsets.values),
                                          widen(bias.values), widen(mask.values));
  const DeviceArray<T> interleaved(channels_last(x.values, test.input[1], test.input[2] * test.input[3]));
  if (format != Format::kLinear) {
    inputs[0].data = interleaved.data();
    inputs[0].format = format;
    expected = channels_last(expected, test.outputs, height * width);
  }
  const DeviceArray<T> output(expected.size(), skew);
  ASSERT_OK(invoke(op, inputs, output.data()));
  // Each term is below 1 and is off by about a rounding of T, or for float of 20 bits. The errors add up at random.
  const double rounding = std::is_same_v<T, float> ? 0x1p-20 : std::is_same_v<T, Half> ? 0x1p-11 : 0x1p-8;
  expect_close(output.read(), expected, rounding * std::sqrt(1 + weights.extents[1] * test.taps[0] * test.taps[1]));
}

TEST(DeformConv, EveryLayoutInEveryType) {
  unsigned variant = 0;
  for (const Case& test : kCases) {
    check_convolution<Half>(test, variant += 3);
    check_convolution<float>(test, variant += 3);
    check_convolution<BFloat16>(test, variant += 3);
  }
}

TEST(DeformConv, ChannelLast) {
  for (const Case& test : {Case{"read in place, split", {2, 128, 5, 7}, 136, 1, 2},
                           Case{"read in place", {1, 64, 3, 7}, 144, 1, 1, {2, 2}}, Case{"padded", {1, 56, 4, 5}, 72},
                           Case{"low tiles", {2, 16, 4, 5}, 8}}) {
    check_convolution<Half>(test, 3, nullptr, tensorrt::kHwc8);
  }
}

TEST(DeformConv, StripsThatFallOutsideReadNothing) {
  const DeviceArray<Half> x(std::vector<Half>(64 * 4, Half(NAN)));
  const DeviceArray<Half> weights(std::vector<Half>(72 * 64, Half(1.0F)));
  const std::vector<float> distances = {-1.5F, 2, 0, NAN, 0, 0, -9, 0};
  const DeviceArray<Half> offsets(std::vector<Half>(distances.begin(), distances.end()));
  const DeviceArray<Half> output(72 * 4);
  ASSERT_OK(invoke(DeformConv(),
                   {{x.data(), DataType::kFloat16, {1, 64, 2, 2}},
                    {weights.data(), DataType::kFloat16, {72, 64, 1, 1}},
                    {offsets.data(), DataType::kFloat16, {1, 2, 2, 2}}},
                   output.data()));
  EXPECT_EQ(widen(output.read()), Values(72 * 4, 0));
}

TEST(DeformConv, ByWarps) {
  const Case test = {"two phases", {1, 32, 5, 9}, 140, 1, 2};
  check_convolution<Half>(test, 3, convolve_by_warps<Half, Tiles<Half>::High>);
  check_convolution<BFloat16>(test, 6, convolve_by_warps<BFloat16, Tiles<BFloat16>::Low>);
  check_convolution<float>(test, 9, convolve_by_warps<float, Tiles<float>::High>);
}

TEST(DeformConv, WhatFallsOutsideReadsNothing) {
  const DeviceArray<float> x(std::vector<float>(4, NAN));
  const DeviceArray<float> weights(std::vector<float>{1});
  const DeviceArray<float> offsets(std::vector<float>{-1.5F, 2, 0, NAN, 0, 0, -9, 0});
  const DeviceArray<float> output(4);
  ASSERT_OK(invoke(DeformConv(),
                   {{x.data(), DataType::kFloat32, {1, 1, 2, 2}},
                    {weights.data(), DataType::kFloat32, {1, 1, 1, 1}},
                    {offsets.data(), DataType::kFloat32, {1, 2, 2, 2}}},
                   output.data()));
  EXPECT_EQ(output.read(), std::vector<float>(4, 0));
}

TEST(DeformConv, ScratchBoundsHoldAndNeverShrink) {
  std::mt19937 random(0);
  for (int round = 0; round < 3000; ++round) {
    const auto pick = [&](int most) { return static_cast<int32_t>(1 + random() % most); };
    Convolution problem;
    problem.groups = pick(round % 2 == 0 ? 4 : 70);
    problem.offset_groups = pick(6);
    const int32_t step = std::lcm(problem.groups, problem.offset_groups);
    problem.channels = step * pick(round % 3 == 0 ? 300 : 12);
    problem.outputs = problem.groups * pick(100);
    problem.y.taps = pick(7);
    const int bytes = 2 * pick(2);
    const auto bound = [&](int64_t channels) {
      return ScratchBytes({1, channels, 0, 0}, {problem.outputs, channels / problem.groups, problem.y.taps, 1}, {},
                          problem.groups, problem.offset_groups, bytes);
    };
    const ScratchBytes own = bound(problem.channels);
    const Layout layout(problem, bytes);
    ASSERT_LE(int64_t{layout.bundles} * layout.segments * layout.pieces * kPieceBytes * kSpareRows * kSpareColumns,
              own.copy.value());
    ASSERT_LE(int64_t{layout.bundles} * layout.stages() * layout.padded_rows() * kStagePieces * kPieceBytes,
              own.packed.value());
    ASSERT_LE(own.copy.value(), bound(problem.channels + step).copy.value());
    ASSERT_LE(own.packed.value(), bound(problem.channels + step).packed.value());
  }
}

template <class T>
void check_aggregation(unsigned seed) {
  SCOPED_TRACE(std::string(name_of(data_type_of<T>())) + ", seed " + std::to_string(seed));
  std::mt19937 random(seed);
  const auto pick = [&](int least, int most) { return static_cast<int32_t>(least + random() % (most - least + 1)); };
  DeformAggregate op;
  op.window = {
      {pick(1, 2), pick(1, 2)}, {pick(0, 2), pick(0, 2), pick(1, 2), pick(1, 2)}, {pick(1, 2), pick(1, 2)}, pick(1, 3)};
  op.kernel_shape = {pick(1, 4), pick(1, 3)};
  op.offset_scale = 0.5F * static_cast<float>(pick(1, 4));
  op.remove_center = seed % 3 == 0;
  const int64_t group_channels = seed % 2 == 0 ? 8 * pick(1, 2) : pick(1, 7);
  const Tensor<T> x({seed == 5 ? 0 : 2, seed == 7 ? 0 : pick(5, 9), pick(5, 9), op.window.group * group_channels}, 1,
                    {}, seed % 8 == 0 ? 1 : 0, random);
  Extents sites = {x.extents[0], op.window.pixels(0, x.extents[1], op.kernel_shape[0]).value(),
                   op.window.pixels(1, x.extents[2], op.kernel_shape[1]).value(), op.taps() * op.window.group};
  const Tensor<T> mask(sites, 0.5F, {}, 1, random);
  sites[3] *= 2;
  const Tensor<T> offsets(sites, 2, kWildOffsets, 1, random);

  Aggregation problem;
  ASSERT_OK(op.describe(problem, shape_of(x.extents), shape_of(sites)));
  const Values expected = reference_aggregation(problem, widen(x.values), widen(offsets.values), widen(mask.values));
  const DeviceArray<T> output(expected.size());
  ASSERT_OK(invoke(op, {x.input(), offsets.input(), mask.input()}, output.data()));
  expect_close(output.read(), expected);
}

TEST(DeformAggregate, RandomWindows) {
  for (unsigned seed = 0; seed < 16; ++seed) {
    check_aggregation<float>(seed);
    check_aggregation<Half>(seed);
    check_aggregation<BFloat16>(seed);
  }
}

}  // namespace
}  // namespace plugsmith::deform_conv
