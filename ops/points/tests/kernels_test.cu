// Sampling and ball query against their definitions, on seeded clouds with ties.
#include "kernel_test.h"
#include "points/tool/reference.h"

namespace plugsmith::points {
namespace {

std::vector<int64_t> read_integers(const DeviceArray<int32_t>& array) {
  const std::vector<int32_t> values = array.read();
  return {values.begin(), values.end()};
}

template <class T>
void try_sampling(int64_t batch, int64_t count, int32_t samples, std::mt19937& random) {
  FurthestPoints op;
  op.samples = samples;
  op.skips_origin = random() % 2 == 0;
  op.has_first = random() % 2 == 0;
  op.largest_square = pick({1e10F, 900.0F, INFINITY}, random);
  const std::vector<float> extremes = count % 10 == 5 ? std::vector{0.0F, NAN, INFINITY} : std::vector{0.0F};
  const std::vector<T> points = random_values<T>(batch * count * 3, pick({0.04F, 50.0F}, random), extremes, random);
  InputArrays arrays;
  arrays.add(points, {batch, count, 3}, 1);
  std::vector<int32_t> firsts(batch);
  std::generate(firsts.begin(), firsts.end(), [&] { return static_cast<int32_t>(random() % (count + 9)) - 4; });
  if (op.has_first) {
    arrays.add(firsts, {batch}, 0);
  }
  const DeviceArray<int32_t> indices(batch * samples);
  ASSERT_TRUE(invoke(op, arrays.inputs, {{indices.data(), DataType::kInt32, {}}}).ok());
  EXPECT_EQ(read_integers(indices),
            reference_samples(op, batch, count, samples, widen(points), {firsts.begin(), firsts.end()}))
      << count;
}

TEST(Points, FurthestSampling) {
  std::mt19937 random(1);
  for (const int64_t count : {0, 1, 5, 64, 1025, 4096, 4105, 9000, 16384, 16385, 34000}) {
    try_sampling<float>(2, count, 9, random);
    try_sampling<Half>(1, count, 7, random);
  }
  try_sampling<BFloat16>(3, 300, 320, random);
  try_sampling<BFloat16>(2, 4500, 700, random);  // Late samples skip most groups.
  try_sampling<float>(1, 17000, 300, random);
}

TEST(Points, BallQuery) {
  std::mt19937 random(2);
  for (const int64_t count : {0, 1, 33, 500}) {
    BallQuery op;
    op.radius = pick({0.25F, 0.5F, 1.0F}, random);
    op.least_radius = pick({0.0F, 0.125F}, random);
    op.samples = pick({3, 40}, random);
    op.has_counts = true;
    const std::vector<float> points = random_values<float>(2 * count * 3, 1, {0, NAN}, random);
    const std::vector<float> centres = random_values<float>(2 * 19 * 3, 1, {0}, random);
    InputArrays arrays;
    arrays.add(points, {2, count, 3}, 0);
    arrays.add(centres, {2, 19, 3}, 1);
    const auto [counts, indices] = reference_balls(op, 2, widen(points), widen(centres));
    const DeviceArray<int32_t> got_counts(counts.size());
    const DeviceArray<int32_t> got(indices.size());
    ASSERT_TRUE(
        invoke(op, arrays.inputs, {{got_counts.data(), DataType::kInt32, {}}, {got.data(), DataType::kInt32, {}}})
            .ok());
    EXPECT_EQ(read_integers(got_counts), counts);
    EXPECT_EQ(read_integers(got), indices);
  }
}

}  // namespace
}  // namespace plugsmith::points
