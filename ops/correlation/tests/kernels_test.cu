// Both correlations against their definitions, on seeded problems.
#include "correlation/tool/reference.h"
#include "kernel_test.h"

namespace plugsmith::correlation {
namespace {

template <class T>
void try_volume(const Extents& extents, int disparities, int skew, std::mt19937& random) {
  GroupVolume op;
  op.groups = 2;
  op.disparities = disparities;
  op.normalizes = random() % 2 == 0;
  op.averages = random() % 2 == 0;
  const auto left = random_values<T>(shape_of(extents).volume().value(), 1, {0}, random);
  const auto right = random_values<T>(shape_of(extents).volume().value(), 1, {0}, random);
  InputArrays arrays;
  arrays.add(left, extents, skew);
  arrays.add(right, extents, 3 * skew);
  const Reals expected = reference_volume(op, extents, widen(left), widen(right));
  const DeviceArray<T> got(expected.size(), skew);
  const Status status = invoke(op, arrays.inputs, got.data());
  ASSERT_TRUE(status.ok()) << status.message();
  expect_close(got.read(), expected);
}

TEST(GroupVolume, MatchesItsDefinition) {
  std::mt19937 random(1);
  for (const Extents& extents :
       {Extents{2, 6, 3, 37}, {1, 4, 9, 64}, {1, 2, 1, 1}, {1, 2, 2, 8}, {0, 2, 3, 4}, {1, 0, 2, 5}, {1, 2, 0, 5}}) {
    for (const int disparities : {1, 19, 24}) {
      SCOPED_TRACE(shape_of(extents).text());
      try_volume<float>(extents, disparities, 0, random);
      try_volume<Half>(extents, disparities, 0, random);
      try_volume<BFloat16>(extents, disparities, 1, random);
    }
  }
}

/// Each centre lies within `spread` of its pixel.
template <class T, class Centre>
void try_local(LocalCorrelation op, const Extents& extents, float spread, int skew, std::mt19937& random) {
  op.fp32_centres = std::is_same_v<Centre, float>;
  op.has_x_innermost = random() % 2 == 0;
  const Extents joined = {extents[0], count_texels(op, extents[1], extents[2]) * extents[3]};
  const auto first = random_values<T>(shape_of(extents).volume().value(), 1, {}, random);
  const auto second = random_values<T>(joined[0] * joined[1], 1, {}, random);
  const int64_t plane = extents[1] * extents[2];
  auto centres = random_values<Centre>(extents[0] * 2 * plane, spread, {NAN, -INFINITY, 6e4F}, random);
  for (int64_t index = 0; index < extents[0] * 2 * plane; ++index) {
    const int64_t own = index / plane % 2 == 0 ? index % extents[2] : index % plane / extents[2];
    centres[index] = Centre(static_cast<float>(centres[index]) + static_cast<float>(own));
  }
  InputArrays arrays;
  arrays.add(first, extents, skew);
  arrays.add(second, joined, skew);
  arrays.add(centres, {extents[0], 2, extents[1], extents[2]}, skew);
  const Reals expected = reference_correlation(op, extents, widen(first), widen(second), widen(centres));
  const DeviceArray<T> got(expected.size(), skew);
  const Status status = invoke(op, arrays.inputs, got.data());
  ASSERT_TRUE(status.ok()) << status.message();
  expect_close(got.read(), expected, 5e-5);
}

TEST(LocalCorrelation, MatchesItsDefinition) {
  std::mt19937 random(1);
  for (const Extents& extents :
       {Extents{2, 5, 11, 19}, {1, 9, 26, 8}, {1, 3, 9, 264}, {1, 1, 1, 1}, {1, 2, 3, 0}, {0, 2, 3, 8}}) {
    for (const auto& [radius, dilation] : {std::pair(0, 1), {4, 1}, {2, 6}}) {
      SCOPED_TRACE(shape_of(extents).text());
      LocalCorrelation op;
      op.radius = radius;
      op.dilation = dilation;
      op.levels = 3;
      try_local<Half, float>(op, extents, 2, 0, random);
      try_local<BFloat16, BFloat16>(op, extents, 20, 1, random);
    }
  }
}

}  // namespace
}  // namespace plugsmith::correlation
