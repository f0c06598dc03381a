// Each kernel against the double-precision reference, which test_bev.py ties to NumPy and ONNX Runtime.
#include <numeric>

#include "bev/op.h"
#include "bev/tool/reference.h"
#include "kernel_test.h"

namespace plugsmith::bev {
namespace {

/// Indices are int32 or int64 by chance.
class Tensors : public InputArrays {
 public:
  explicit Tensors(std::mt19937& random) : random_(random) {}

  void add_indices(const Integers& values, const Extents& extents) {
    const std::vector<int32_t> narrow(values.begin(), values.end());
    if (std::equal(values.begin(), values.end(), narrow.begin()) && random_() % 2 == 0) {
      add(narrow, extents, 0);
    } else {
      add(values, extents, 0);
    }
  }

  void add_list(const Integers& values) { add_indices(values, {static_cast<int64_t>(values.size())}); }

 private:
  std::mt19937& random_;
};

struct Case {
  int64_t channels;
  int64_t items;    ///< Intervals, or pillars
  int64_t longest;  ///< Of an interval; or the grid's width
  bool wild = false;
  int skew = 0;
};

/// One in seven becomes an index that is outside any tensor, or just outside one of `extent`.
void spoil(Integers& indices, int64_t extent, std::mt19937& random) {
  const int64_t wild[] = {-1, extent, INT32_MAX, INT32_MIN, int64_t{1} << 32, INT64_MAX, INT64_MIN};
  for (int64_t& index : indices) {
    index = random() % 7 == 0 ? wild[random() % std::size(wild)] : index;
  }
}

Integers shuffled(int64_t count, std::mt19937& random) {
  Integers values(count);
  std::iota(values.begin(), values.end(), 0);
  std::shuffle(values.begin(), values.end(), random);
  return values;
}

constexpr int64_t kDepths = 61;
constexpr int64_t kRows = 23;

/// Intervals in no order, mostly short, some empty, and with gaps between them.
Points random_points(const Case& test, int64_t cells, std::mt19937& random) {
  Points points{{}, {}, {}, Integers(test.items), Integers(test.items)};
  const Integers places = shuffled(cells, random);
  for (const int64_t interval : shuffled(test.items, random)) {
    const int64_t length = interval % 50 == 0 ? test.longest : random() % std::min<int64_t>(test.longest + 1, 10);
    points.starts[interval] = static_cast<int64_t>(points.cells.size());
    points.lengths[interval] = length;
    for (int64_t point = 0, count = length + random() % 2; point < count; ++point) {
      points.depth_ranks.push_back(random() % kDepths);
      points.feature_ranks.push_back(random() % kRows);
      points.cells.push_back(places[interval]);
    }
  }
  if (test.wild) {
    const auto count = static_cast<int64_t>(points.cells.size());
    spoil(points.depth_ranks, kDepths, random);
    spoil(points.feature_ranks, kRows, random);
    spoil(points.starts, count, random);
    spoil(points.lengths, count + 1, random);
  }
  return points;
}

template <class T, class Op>
void expect_result(const Op& op, const Tensors& tensors, const Reals& expected, int skew, double slack) {
  std::vector<T> first;
  for (const bool reverse : {false, true}) {
    const ReverseThreads order(reverse);
    const DeviceArray<T> output(expected.size(), skew);
    ASSERT_OK(invoke(op, tensors.inputs, output.data()));
    expect_close(output.read(), expected, slack);
    first = reverse ? first : output.read();
    EXPECT_EQ(widen(output.read()), widen(first)) << "the result depends on the order of threads";
  }
}

template <class T>
void test_pooling(const Case& test, bool ranked) {
  SCOPED_TRACE(testing::Message() << test.channels << " channels, " << test.items << " intervals, ranked " << ranked);
  std::mt19937 random(test.channels + test.items);
  const Integers grid = {2, 3, 5, test.items / 20 + 1};
  const int64_t cells = 30 * grid[3];
  Points points = random_points(test, cells, random);
  const auto count = static_cast<int64_t>(points.cells.size());
  const int64_t rows = ranked ? kRows : count;
  const std::vector<T> features = random_values<T>(rows * test.channels, 1, {}, random);
  const double slack = 2e-7 * static_cast<double>(test.longest + 10);
  Tensors tensors(random);
  if (ranked) {
    const std::vector<T> depth = random_values<T>(kDepths, 1, {}, random);
    if (test.wild) {
      spoil(points.cells, cells, random);
    }
    tensors.add(depth, {kDepths}, test.skew);
    tensors.add(features, {rows, test.channels}, test.skew);
    for (const Integers& list :
         {points.depth_ranks, points.feature_ranks, points.cells, points.starts, points.lengths}) {
      tensors.add_list(list);
    }
    expect_result<T>(BevPool{{}, 30, static_cast<int32_t>(grid[3])}, tensors,
                     reference_pool(widen(depth), widen(features), points, cells, test.channels), test.skew, slack);
    return;
  }
  Integers places;
  for (const int64_t cell : points.cells) {
    places.insert(places.end(), {cell / grid[3] % 5, cell % grid[3], cell / grid[3] / 5 % 3, cell / grid[3] / 15});
  }
  if (test.wild) {
    spoil(places, cells, random);
  }
  tensors.add(features, {rows, test.channels}, test.skew);
  tensors.add_indices(places, {count, 4});
  tensors.add_list(points.lengths);
  tensors.add_list(points.starts);
  points = unranked(cells_of(places, grid), points.starts, points.lengths);
  expect_result<T>(BevSum{{}, 2, 3, 5, static_cast<int32_t>(grid[3])}, tensors,
                   reference_pool({1}, widen(features), points, cells, test.channels), test.skew, slack);
}

/// Cells are drawn freely, so pillars collide.
template <class T>
void test_scatter(const Case& test, int64_t batch) {
  SCOPED_TRACE(testing::Message() << test.channels << " channels, " << test.items << " pillars, batch " << batch);
  std::mt19937 random(test.channels + test.items);
  const Integers extents = {batch, test.channels, 7, test.longest};
  const std::vector<T> features = random_values<T>(batch * test.items * test.channels, 1, {}, random);
  Integers places;
  for (int64_t row = 0; row < batch * test.items; ++row) {
    places.insert(places.end(),
                  {-5, 99, static_cast<int64_t>(random() % 7), static_cast<int64_t>(random() % test.longest)});
  }
  Integers counts = {test.items, test.items / 2, 0};
  if (test.wild) {
    spoil(places, test.longest + 7, random);
    counts = {INT64_MAX, -1, test.items + 1};
  }
  counts.resize(batch);
  Tensors tensors(random);
  tensors.add(features, {batch, test.items, test.channels}, test.skew);
  tensors.add_indices(places, {batch, test.items, 4});
  tensors.add_list(counts);
  expect_result<T>(PillarScatter{{}, {7, static_cast<int32_t>(test.longest)}}, tensors,
                   reference_scatter(widen(features), places, counts, extents), test.skew, 0);
}

template <class T>
class Bev : public testing::Test {};
using Floats = testing::Types<float, Half, BFloat16>;
TYPED_TEST_SUITE(Bev, Floats);

TYPED_TEST(Bev, Pools) {
  const Case cases[] = {{128, 70, 30},
                        {80, 5, 9},
                        {1, 2, 700},
                        {7, 30, 5},
                        {127, 2, 20},
                        {16, 1, 9000},
                        {1100, 1, 11},
                        {4, 3500, 1},
                        {16, 3, 9, false, 1},
                        {24, 300, 60, true},
                        {5, 200, 9, true, 1},

                        {0, 5, 3},
                        {8, 0, 3},
                        {3, 0, 3},
                        {8, 5, 0}};
  for (const Case& test : cases) {
    if (!std::is_same_v<TypeParam, BFloat16> || test.items < 50) {  // It shares all but its conversions with Half.
      test_pooling<TypeParam>(test, true);
      test_pooling<TypeParam>(test, false);
    }
  }
}

TYPED_TEST(Bev, Scatters) {
  const Case cases[] = {{64, 100, 24},        {1, 300, 8},       {9, 700, 328},    {16, 500, 331}, {13, 20, 5},
                        {8, 40, 8, false, 1}, {8, 90, 16, true}, {3, 90, 9, true}, {0, 4, 8},      {8, 0, 8}};
  for (const Case& test : cases) {
    test_scatter<TypeParam>(test, test.items == 100 ? 1 : 3);
  }
  test_scatter<TypeParam>({8, 5, 8}, 0);
}

TEST(BevPool, KeepsAnInfiniteRowOutOfOtherCells) {
  std::mt19937 random(1);
  Tensors tensors(random);
  tensors.add(std::vector<float>{2}, {1}, 0);
  tensors.add(std::vector<float>{INFINITY, 3}, {2, 1}, 0);
  for (const Integers& list : {Integers{0, 0}, {0, 1}, {0, 2}, {0, 1}, {1, 1}}) {
    tensors.add_list(list);
  }
  const DeviceArray<float> output(3);
  ASSERT_OK(invoke(BevPool{{}, 1, 3}, tensors.inputs, output.data()));
  EXPECT_EQ(output.read(), (std::vector<float>{INFINITY, 0, 6}));
}

}  // namespace
}  // namespace plugsmith::bev
