// The scan against its definition, on seeded problems.
#include "kernel_test.h"
#include "selective_scan/tool/reference.h"

namespace plugsmith::selective_scan {
namespace {

template <class T, class Out>
void try_scan(const Sizes& sizes, int skew, std::mt19937& random) {
  SelectiveScan op;
  op.softplus = op.has_last_state = true;
  op.has_skip = random() % 2 == 0;
  op.has_gate = random() % 2 == 0;
  op.has_bias = random() % 2 == 0;
  op.float32_output = !std::is_same_v<T, Out>;
  InputArrays arrays;
  std::vector<std::vector<double>> values;
  const auto add = [&](const auto& elements, const Extents& extents) {
    arrays.add(elements, extents, skew);
    values.push_back(widen(elements));
  };
  const auto add_random = [&](auto element, const Extents& extents, const std::vector<float>& extremes = {}) {
    add(random_values<decltype(element)>(shape_of(extents).volume().value(), 1, extremes, random), extents);
  };
  const Extents data = {sizes.batch, sizes.channels, sizes.length};
  add_random(T(), data);
  add_random(T(), data, {-100, -8, 21});
  std::vector<float> rates(sizes.channels * sizes.states);
  std::generate(rates.begin(), rates.end(), [&] { return pick({-0.02F, -0.5F, -3.0F, -200.0F}, random); });
  add(rates, {sizes.channels, sizes.states});
  for (int map = 0; map < 2; ++map) {
    add_random(T(), {sizes.batch, sizes.groups, sizes.states, sizes.length});
  }
  if (op.has_skip) {
    add_random(0.0F, {sizes.channels});
  }
  if (op.has_gate) {
    add_random(T(), data, {-100});
  }
  if (op.has_bias) {
    add_random(T(), {sizes.channels});
  }
  const auto [output, state] = reference_scan(op, sizes, values);
  const DeviceArray<Out> got(output.size(), skew);
  const DeviceArray<float> last(state.size());
  const Status status =
      invoke(op, arrays.inputs, {{got.data(), data_type_of<Out>(), {}}, {last.data(), DataType::kFloat32, {}}});
  ASSERT_TRUE(status.ok()) << status.message();
  expect_close(got.read(), output, 5e-4);  // A step of 21 gives values near 100.
  expect_close(last.read(), state, 2e-4);
}

TEST(SelectiveScan, MatchesItsDefinition) {
  std::mt19937 random(1);
  for (const Sizes& sizes : {Sizes{2, 6, 37, 3, 5},
                             {1, 2, 8408, 1, 2},
                             {1, 3, 8501, 1, 1},
                             {3, 40, 520, 2, 1},
                             {1, 1, 8, 1, kMostStates},
                             {1, 2, 0, 1, 3},
                             {0, 2, 5, 1, 3},
                             {1, 2, 5, 2, 0}}) {
    SCOPED_TRACE(sizes.length);
    try_scan<float, float>(sizes, 0, random);
    try_scan<Half, Half>(sizes, 0, random);
    try_scan<Half, float>(sizes, 0, random);
    try_scan<BFloat16, BFloat16>(sizes, 1, random);
  }
}

}  // namespace
}  // namespace plugsmith::selective_scan
