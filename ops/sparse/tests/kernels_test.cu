// The plugins' structs on seeded random problems, against a dense convolution that is read at the active sites.
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <random>

#include "device_array.h"
#include "sparse/op.h"

namespace plugsmith::sparse {
namespace {

#ifdef __CUDACC__
constexpr int kRounds = 120;
constexpr int kCrowd = 40000;
#else
constexpr int kRounds = 24;
constexpr int kCrowd = 1900;
#endif

using Site = std::vector<int32_t>;

struct Tensor {
  DataType type;
  Shape shape;
  std::shared_ptr<DeviceArray<char>> memory;

  Tensor(DataType type, const Shape& shape)
      : type(type), shape(shape), memory(std::make_shared<DeviceArray<char>>(shape.volume().value() * size_of(type))) {}

  template <class T>
  Tensor(const Shape& shape, const std::vector<T>& values) : Tensor(data_type_of<T>(), shape) {
    const auto* bytes = reinterpret_cast<const char*>(values.data());
    memory->write(0, {bytes, bytes + values.size() * sizeof(T)});
  }

  template <class T>
  std::vector<T> read(size_t count) const {
    const std::vector<char> bytes = memory->read(0, count * sizeof(T));
    std::vector<T> values(count);
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(values.data()));
    return values;
  }

  int32_t number() const { return read<int32_t>(1)[0]; }
};

using Tensors = std::vector<Tensor>;

/// With `change`, the plugin is captured as a graph, which is replayed after that has changed the inputs. The emulator
/// has no graphs, and runs the plugin twice.
template <class Op>
Tensors invoke(const Op& op, const Tensors& inputs, const std::function<void()>& change = nullptr) {
  const auto check = [](const Status& status) {
    if (!status.ok()) {
      throw std::runtime_error(status.message());
    }
  };
  check(op.validate());
  Shapes shapes;
  Call call;
  for (const Tensor& input : inputs) {
    shapes.inputs.push_back(input.shape);
    call.inputs.push_back({input.memory->data(), input.type, input.shape});
  }
  shapes.outputs.resize(op.signatures()[0].outputs.size());
  check(op.shapes(shapes));
  Tensors outputs;
  for (const Shape& shape : shapes.outputs) {
    const Tensor& output = outputs.emplace_back(outputs.empty() ? inputs[0].type : kInt32, shape);
    call.outputs.push_back({output.memory->data(), output.type, shape});
  }
  op.workspace(shapes, call.plan);
  const DeviceArray<char> workspace(call.plan.bytes().value());
  call.workspace = workspace.data();
  check(op.enqueue(call));
  if (change) {
#ifdef __CUDACC__
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    call.stream = cudaStreamPerThread;
    cudaStreamBeginCapture(call.stream, cudaStreamCaptureModeGlobal);
    check(op.enqueue(call));
    check(detail::status_of(cudaStreamEndCapture(call.stream, &graph)));
    check(detail::status_of(cudaGraphInstantiateWithFlags(&replay, graph, 0)));
    change();
    check(detail::status_of(cudaGraphLaunch(replay, nullptr)));
    cudaGraphExecDestroy(replay);
    cudaGraphDestroy(graph);
#else
    change();
    check(op.enqueue(call));
#endif
  }
  return outputs;
}

Tensor count_of(int32_t count) { return {{1}, std::vector{count}}; }

Tensor indices_of(const std::vector<Site>& sites, size_t rank) {
  std::vector<int32_t> flat;
  for (const Site& site : sites) {
    flat.insert(flat.end(), site.begin(), site.end());
  }
  return {{static_cast<int64_t>(sites.size()), static_cast<int64_t>(rank) + 1}, flat};
}

std::vector<Site> sites_in(const Tensor& indices, int32_t count) {
  const int64_t columns = indices.shape[1].value();
  const std::vector<int32_t> flat = indices.read<int32_t>(count * columns);
  std::vector<Site> sites;
  for (auto first = flat.begin(); first != flat.end(); first += columns) {
    sites.emplace_back(first, first + columns);
  }
  return sites;
}

/// Every list from `low` up to but not including `high`, in ascending order.
std::vector<Site> box(const Site& low, const Site& high) {
  std::vector<Site> all = {{}};
  for (size_t axis = 0; axis < low.size(); ++axis) {
    std::vector<Site> longer;
    for (const Site& start : all) {
      for (int32_t at = low[axis]; at < high[axis]; ++at) {
        longer.emplace_back(start).push_back(at);
      }
    }
    all = std::move(longer);
  }
  return all;
}

/// Sites as a dense grid: each cell has the first row that names it, or -1.
class DenseGrid {
 public:
  DenseGrid(const MapOperator& op, const std::vector<Site>& sites) : op_(op) {
    for (size_t row = 0; row < sites.size(); ++row) {
      if (is_inside(sites[row], op.input_shape)) {
        rows_.emplace(sites[row], static_cast<int>(row));
      }
    }
  }

  /// What each tap of a dense convolution reads for one of its outputs.
  std::vector<int> reads(const Site& output) const {
    std::vector<int> rows;
    for (const Site& tap : taps_) {
      Site input = output;
      for (size_t axis = 0; axis < tap.size(); ++axis) {
        const int64_t offset = tap[axis] * op_.window.dilation[axis] - op_.window.padding[axis];
        const int64_t stride = op_.window.stride[axis];
        const int64_t at = output[axis + 1];
        input[axis + 1] = !op_.transposed               ? at * stride + offset
                          : (at - offset) % stride == 0 ? (at - offset) / stride
                                                        : -1;
      }
      const auto found = is_inside(output, op_.output_shape) ? rows_.find(input) : rows_.end();
      rows.push_back(found != rows_.end() ? found->second : -1);
    }
    return rows;
  }

  /// The outputs that read any site. The sites must lie in the last `reach` cells of each axis.
  std::vector<Site> reached(int32_t reach) const {
    Site low = {0};
    Site high = {op_.batch_size};
    for (const int32_t extent : op_.output_shape) {
      low.push_back(std::max(extent - reach, 0));
      high.push_back(extent);
    }
    std::vector<Site> sites;
    for (const Site& site : box(low, high)) {
      const std::vector<int> rows = reads(site);
      if (*std::max_element(rows.begin(), rows.end()) >= 0) {
        sites.push_back(site);
      }
    }
    return sites;
  }

 private:
  bool is_inside(const Site& site, const List& extents) const {
    return site[0] >= 0 && site[0] < op_.batch_size &&
           std::equal(extents.begin(), extents.end(), site.begin() + 1,
                      [](int32_t extent, int32_t at) { return at >= 0 && at < extent; });
  }

  const MapOperator& op_;
  std::vector<Site> taps_ = box(Site(op_.window.size.size()), op_.window.size);
  std::map<Site, int> rows_;
};

class Sparse : public testing::Test {
 protected:
  static constexpr int32_t kCorner = 7;

  int between(int least, int most) { return least + static_cast<int>(random_() % (most - least + 1)); }

  /// With repeats, and with some outside the grid. They lie in its far corner, where the keys are largest.
  std::vector<Site> scatter(int count, int32_t batch, const List& extents, int32_t corner = kCorner) {
    std::vector<Site> sites;
    for (int row = 0; row < count; ++row) {
      Site& site = sites.emplace_back(Site{between(0, batch - 1)});
      for (const int32_t extent : extents) {
        site.push_back(between(std::max(extent - corner, 0), extent - 1));
      }
      const int column = between(0, 20 * static_cast<int>(site.size()));
      if (column < static_cast<int>(site.size())) {
        site[column] = std::array{-1, INT32_MIN, INT32_MAX, column == 0 ? batch : extents[column - 1]}[between(0, 3)];
      }
    }
    return sites;
  }

  /// Some grids are small, some end just past a word of the index, and some need 64-bit keys.
  Resample any_layer(bool transposed) {
    Resample op;
    op.batch_size = between(1, 2);
    op.transposed = transposed;
    op.capacity = 1 << 20;
    const int scale = between(0, 2);
    for (int axis = 0, rank = between(0, 3) == 0 ? between(1, 2) : 3; axis < rank; ++axis) {
      const int32_t size = op.window.size.emplace_back(between(1, 4));
      const int32_t stride = op.window.stride.emplace_back(between(1, 3));
      const int32_t dilation = op.window.dilation.emplace_back(between(1, 2));
      const int32_t padding = op.window.padding.emplace_back(between(0, size / 2));
      const int32_t extent = op.input_shape.emplace_back(std::array{7, 33, 70000}[scale] + between(0, 3));
      const int32_t span = (size - 1) * dilation + 1 - 2 * padding;
      op.output_shape.push_back(transposed ? (extent - 1) * stride + span : (extent - span) / stride + 1);
    }
    return op;
  }

  static LookUp submanifold(int32_t batch, const List& extents, const List& size, const List& dilation) {
    return {{{}, batch, extents, extents, WindowLists::centred(size, dilation)}};
  }

  template <class T>
  std::vector<T> values(int64_t count) {
    std::vector<T> all(count);
    std::generate(all.begin(), all.end(), [&] { return T(std::uniform_real_distribution<float>(-1, 1)(random_)); });
    return all;
  }

  /// One layer through a map, compared with the dense sums at `outputs`.
  template <class T>
  void expect_convolution(const DenseGrid& grid, int rows, const std::vector<Site>& outputs, const Tensor& map,
                          const Tensor& count, int channels, int width) {
    SCOPED_TRACE(std::to_string(channels) + " to " + std::to_string(width) + " channels of " +
                 name_of(data_type_of<T>()));
    const Conv op{{}, static_cast<Activation>(between(0, 3)), 0.25F, between(0, 1) == 1};
    const int taps = static_cast<int>(map.shape[0].value());
    const auto features = values<T>(rows * channels);
    const auto weights = values<T>(width * taps * channels);
    const auto affine = values<float>(2 * width);
    const auto residual = values<T>(map.shape[1].value() * width);
    Tensors inputs = {
        {{rows, channels}, features}, map, count, {{width, taps, channels}, weights}, {{2, width}, affine}};
    if (op.residual) {
      inputs.push_back({{map.shape[1], width}, residual});
    }
    const auto got = invoke(op, inputs)[0].template read<T>(outputs.size() * width);
    for (size_t row = 0; row < outputs.size(); ++row) {
      const std::vector<int> reads = grid.reads(outputs[row]);
      for (int output = 0; output < width; ++output) {
        double sum = 0;
        double size = 1;
        for (int tap = 0; tap < taps; ++tap) {
          for (int input = 0; input < channels && reads[tap] >= 0; ++input) {
            const double term = double{static_cast<float>(features[reads[tap] * channels + input])} *
                                static_cast<float>(weights[(output * taps + tap) * channels + input]);
            sum += term;
            size += std::abs(term);
          }
        }
        sum = sum * affine[output] + affine[width + output] +
              (op.residual ? static_cast<float>(residual[row * width + output]) : 0);
        const double wanted = std::array{sum, std::max(sum, 0.0), 1 / (1 + std::exp(-sum)),
                                         sum < 0 ? sum * op.alpha : sum}[static_cast<int>(op.activation)];
        ASSERT_NEAR(static_cast<float>(got[row * width + output]), wanted,
                    1e-6 * size + (sizeof(T) == 2 ? 0x1p-11 * std::abs(wanted) : 0))
            << "row " << row << ", channel " << output;
      }
    }
  }

  void expect_any_convolution(const DenseGrid& grid, size_t rows, const std::vector<Site>& outputs, const Tensor& map,
                              const Tensor& count) {
    const auto channels = [&] { return std::array{1, 3, 5, 7, 9, 16, 24, 32, 40}[between(0, 8)]; };
    const int inputs = channels();
    const int width = channels();
    between(0, 2) == 0 ? expect_convolution<float>(grid, rows, outputs, map, count, inputs, width)
                       : expect_convolution<Half>(grid, rows, outputs, map, count, inputs, width);
  }

  static void expect_map(const DenseGrid& grid, const std::vector<Site>& outputs, const Tensor& map) {
    const std::vector<int32_t> got = map.read<int32_t>(map.shape.volume().value());
    for (size_t row = 0; row < outputs.size(); ++row) {
      const std::vector<int> wanted = grid.reads(outputs[row]);
      for (size_t tap = 0; tap < wanted.size(); ++tap) {
        ASSERT_EQ(got[tap * map.shape[1].value() + row], wanted[tap]) << "row " << row << ", tap " << tap;
      }
    }
  }

  std::mt19937 random_{1};
};

TEST_F(Sparse, StridedAndTransposedLayersWithTheSubmanifoldOnesAfterThem) {
  for (int round = 0; round < kRounds; ++round) {
    SCOPED_TRACE("round " + std::to_string(round));
    const ReverseThreads order(round % 2 == 1);
    Resample op = any_layer(round % 3 == 2);
    const size_t rank = op.input_shape.size();
    op.inner_size = List(rank, 3);
    op.inner_dilation = List(rank, between(1, 2));
    std::vector<Site> sites = scatter(op.transposed ? between(0, 6) : between(0, 60), op.batch_size, op.input_shape,
                                      op.transposed ? 3 : kCorner);
    const Tensor indices = indices_of(sites, rank);
    sites.resize(sites.size() - sites.size() / 5);
    const DenseGrid grid(op, sites);
    std::vector<Site> wanted = grid.reached(op.transposed ? 14 : 12);
    const bool overflows = round % 4 == 3 && wanted.size() > 1;
    op.capacity = overflows ? between(1, static_cast<int>(wanted.size()) - 1)
                            : std::max<int32_t>(wanted.size() + round % 4 * 9, 1);
    wanted.resize(std::min<size_t>(wanted.size(), op.capacity));

    const Tensors outputs = invoke(op, {indices, count_of(static_cast<int32_t>(sites.size()))});
    ASSERT_EQ(sites_in(outputs[0], outputs[1].number()), wanted);
    EXPECT_EQ(outputs[2].number(), overflows ? 1 : 0);
    expect_map(grid, wanted, outputs[3]);
    expect_any_convolution(grid, sites.size(), wanted, outputs[3], outputs[1]);
    const LookUp inner = submanifold(op.batch_size, op.output_shape, op.inner_size, op.inner_dilation);
    expect_map(DenseGrid(inner, wanted), wanted, outputs[4]);
  }
}

TEST_F(Sparse, SubmanifoldAndInverseLayers) {
  for (int round = 0; round < kRounds; ++round) {
    SCOPED_TRACE("round " + std::to_string(round));
    const ReverseThreads order(round % 4 >= 2);
    const Resample down = any_layer(false);
    const size_t rank = down.input_shape.size();
    const bool is_inverse = round % 2 == 1;
    const LookUp op = is_inverse
                          ? LookUp{{{}, down.batch_size, down.output_shape, down.input_shape, down.window, true}}
                          : submanifold(down.batch_size, down.input_shape, down.window.size, down.window.dilation);
    const std::vector<Site> targets = scatter(between(0, 70), op.batch_size, op.output_shape);
    const std::vector<Site> sources = is_inverse ? scatter(between(0, 40), op.batch_size, op.input_shape, 4) : targets;
    const Tensor all = count_of(INT32_MAX);
    const Tensor map = invoke(op, {indices_of(sources, rank), all, indices_of(targets, rank), all})[0];
    const DenseGrid grid(op, sources);
    expect_map(grid, targets, map);
    expect_any_convolution(grid, sources.size(), targets, map, all);
  }
}

TEST_F(Sparse, AReplayFindsTheSitesOfOtherCoordinates) {
  const Resample op{{{}, 1, {16, 16, 16}, {8, 8, 8}, {{3, 3, 3}, {2, 2, 2}, {1, 1, 1}, {1, 1, 1}}}, 512, {}, {}};
  const std::vector<Site> first = scatter(100, 1, op.input_shape, 4);
  const std::vector<Site> second = scatter(100, 1, op.input_shape, 16);
  const Tensors inputs = {indices_of(first, 3), count_of(100)};
  const Tensors outputs = invoke(op, inputs, [&] { inputs[0].memory->write(0, indices_of(second, 3).memory->read()); });
  const DenseGrid grid(op, second);
  ASSERT_GT(grid.reached(8).size(), DenseGrid(op, first).reached(8).size());
  ASSERT_EQ(sites_in(outputs[0], outputs[1].number()), grid.reached(8));
  expect_convolution<Half>(grid, 100, grid.reached(8), outputs[3], outputs[1], 4, 4);
}

TEST_F(Sparse, EveryTilingWithFewSitesAndWithSeveralRounds) {
  for (const int count : {11, kCrowd}) {
    const bool is_crowd = count == kCrowd;
    const LookUp op = submanifold(1, {kCrowd / 400, 20, 40}, {1, is_crowd ? 1 : 3, 3}, {1, 1, 1});
    const std::vector<Site> sites = scatter(count, 1, op.input_shape, is_crowd ? kCrowd : 3);
    const Tensor all = count_of(count);
    const Tensor map = invoke(op, {indices_of(sites, 3), all, indices_of(sites, 3), all})[0];
    const DenseGrid grid(op, sites);
    for (const auto& [channels, width] :
         {std::pair{16, 16}, {4, 32}, {16, 72}, {32, 8}, {32, 32}, {32, 64}, {32, 72}}) {
      const ReverseThreads order(width % 16 != 0);
      expect_convolution<Half>(grid, count, sites, map, all, channels, width);
    }
    expect_convolution<float>(grid, count, sites, map, all, 20, 72);
  }
}

TEST_F(Sparse, KernelsWithMoreTapsThanAWarpListsAtOnce) {
  const LookUp op = submanifold(1, {6, 6, 6}, {5, 5, 5}, {1, 1, 1});
  const std::vector<Site> sites = scatter(20, 1, op.input_shape);
  const Tensor all = count_of(20);
  const Tensor map = invoke(op, {indices_of(sites, 3), all, indices_of(sites, 3), all})[0];
  expect_convolution<Half>(DenseGrid(op, sites), 20, sites, map, all, 5, 16);
  expect_convolution<Half>(DenseGrid(op, sites), 20, sites, map, all, 64, 128);
  expect_convolution<float>(DenseGrid(op, sites), 20, sites, map, all, 5, 16);
}

TEST_F(Sparse, RowsThatAMapInventsCountAsAbsent) {
  const Tensor map({2, 3}, std::vector{0, 2, -7, INT32_MAX, 1, INT32_MIN});
  const Tensor affine({2, 1}, std::vector{1.F, 0.5F});
  const Tensors halves = {{{2, 1}, std::vector{Half(2.F), Half(-3.F)}},
                          map,
                          count_of(1000),
                          {{1, 2, 1}, std::vector{Half(10.F), Half(100.F)}},
                          affine};
  const Tensors floats = {
      {{2, 1}, std::vector{2.F, -3.F}}, map, count_of(3), {{1, 2, 1}, std::vector{10.F, 100.F}}, affine};
  const std::vector<float> wanted = {20.5, -299.5, 0.5};
  const std::vector<Half> got = invoke(Conv(), halves)[0].read<Half>(3);
  EXPECT_EQ(std::vector<float>(got.begin(), got.end()), wanted);
  EXPECT_EQ(invoke(Conv(), floats)[0].read<float>(3), wanted);
  EXPECT_EQ(invoke(MaxPool(), {floats.begin(), floats.begin() + 3})[0].read<float>(3), (std::vector<float>{2, -3, 0}));
}

TEST_F(Sparse, MaxPoolTakesTheLargestOfTheSitesThatExist) {
  for (const int channels : {3, 16}) {
    const Resample op{{{}, 2, {7, 7}, {4, 4}, {{3, 3}, {2, 2}, {1, 1}, {1, 1}}}, 100, {}, {}};
    const std::vector<Site> sites = scatter(25, 2, op.input_shape);
    const Tensors mapped = invoke(op, {indices_of(sites, 2), count_of(25)});
    const DenseGrid grid(op, sites);
    const std::vector<Site> outputs = grid.reached(4);
    const auto features = values<Half>(25 * channels);
    const auto got =
        invoke(MaxPool(), {{{25, channels}, features}, mapped[3], mapped[1]})[0].read<Half>(outputs.size() * channels);
    for (size_t index = 0; index < got.size(); ++index) {
      float wanted = -2;
      for (const int row : grid.reads(outputs[index / channels])) {
        wanted = row < 0 ? wanted : std::max(wanted, static_cast<float>(features[row * channels + index % channels]));
      }
      ASSERT_EQ(static_cast<float>(got[index]), wanted) << index;
    }
  }
}

TEST_F(Sparse, DensifyInAnyOrderOfAxes) {
  for (int round = 0; round < kRounds; ++round) {
    const ReverseThreads reverse(round % 2 == 1);
    const Site extents = {2, round % 3 == 0 ? 5 : 8, 3, 4};
    Densify op{{}, extents[0], {extents[2], extents[3]}, {0, 1, 2, 3}, {}};
    std::shuffle(op.order.begin(), op.order.end(), random_);
    Site moved;
    std::for_each(op.order.begin(), op.order.end(), [&](int axis) { moved.push_back(extents[axis]); });
    op.shape.assign(moved.begin(), moved.end());
    const std::vector<Site> sites = scatter(14, 2, op.spatial_shape);
    const auto features = values<float>(14 * extents[1]);
    std::vector<float> wanted;
    for (const Site& at : box(Site(4), moved)) {
      Site own(4);
      for (int axis = 0; axis < 4; ++axis) {
        own[op.order[axis]] = at[axis];
      }
      const auto row = std::find(sites.begin(), sites.begin() + 12, Site{own[0], own[2], own[3]}) - sites.begin();
      wanted.push_back(row < 12 ? static_cast<float>(Half(features[row * extents[1] + own[1]])) : 0);
    }
    const std::vector<Half> halves(features.begin(), features.end());
    const std::vector<float> rounded(halves.begin(), halves.end());
    const auto densify = [&](const Tensor& rows) { return invoke(op, {rows, indices_of(sites, 2), count_of(12)})[0]; };
    const auto got = densify({{14, extents[1]}, halves}).read<Half>(wanted.size());
    ASSERT_EQ(std::vector<float>(got.begin(), got.end()), wanted) << "round " << round;
    ASSERT_EQ(densify({{14, extents[1]}, rounded}).read<float>(wanted.size()), wanted) << "round " << round;
  }
}

TEST_F(Sparse, TrimGivesTheRowsInUse) {
  for (const int columns : {3, 4}) {
    for (const auto& [count, length] : {std::pair{-5, 0}, {7, 7}, {99, 9}}) {
      auto rows = values<float>(9 * columns);
      const Tensors outputs = invoke(Trim(), {{{9, columns}, rows}, count_of(count)});
      rows.resize(length * columns);
      EXPECT_EQ(outputs[1].number(), length);
      EXPECT_EQ(outputs[0].read<float>(rows.size()), rows);
    }
  }
}

}  // namespace
}  // namespace plugsmith::sparse
