// The device layer. The same expectations hold on the GPU, which is what keeps the emulator honest.
#include <numeric>
#include <random>

#include "device_array.h"
#include "plugsmith/user/for_each.h"

namespace plugsmith {
namespace {

__global__ void number_threads(uint32_t* output) {
  const uint32_t block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const uint32_t thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  output[block * blockDim.x * blockDim.y * blockDim.z + thread] = block * 10000 + thread * 100 + lane_index();
}

TEST(Device, IndicesCountXFirst) {
  DeviceArray<uint32_t> output(size_t{24} * 60);
  ASSERT_OK(launch(number_threads, {dim3(2, 3, 4), dim3(5, 4, 3)}, output.data()));
  const auto values = output.read();
  for (uint32_t index = 0; index < values.size(); ++index) {
    ASSERT_EQ(values[index], index / 60 * 10000 + index % 60 * 100 + index % 60 % 32);
  }
}

TEST(Device, EmptyGridDoesNothing) { ASSERT_OK(launch(number_threads, {0, 32}, nullptr)); }

struct Ignore {
  __device__ void operator()(int64_t /*index*/) const {}
};

TEST(Device, NegativeCountHasNoElements) { ASSERT_OK(for_each(-5000, nullptr, Ignore())); }

TEST(Device, OversizedBlockIsRefused) { EXPECT_FALSE(launch(number_threads, {1, 1025}, nullptr).ok()); }

__global__ void sum_blocks(const int* input, int* total) {
  int sum = input[blockIdx.x * blockDim.x + threadIdx.x];
  for (int bits = kWarpSize / 2; bits > 0; bits /= 2) {
    sum += shuffle_xor(sum, bits);
  }
  int* sums = shared_memory<int>();
  if (lane_index() == 0) {
    sums[threadIdx.x / kWarpSize] = sum;
  }
  __syncthreads();
  if (threadIdx.x < blockDim.x / kWarpSize) {
    atomic_add(total, sums[threadIdx.x]);
  }
}

TEST(Device, ReductionUsesShufflesSharedMemoryAndAtomics) {
  std::vector<int> values(size_t{3} * 256);
  std::iota(values.begin(), values.end(), 1);
  for (const bool reverse : {false, true}) {
    const ReverseThreads order(reverse);
    const DeviceArray<int> input(values);
    DeviceArray<int> total(std::vector<int>{0});
    ASSERT_OK(launch(sum_blocks, {3, 256, 100 << 10}, input.data(), total.data()));
    EXPECT_EQ(total.read()[0], 768 * 769 / 2);
  }
}

__global__ void exchange_in_halves(uint32_t* output) {
  const int lane = lane_index();
  if (lane < 16) {
    output[lane] = shuffle(static_cast<uint32_t>(lane * lane), 15 - lane, 0x0000ffffU);
  } else {
    output[lane] = ballot(lane % 3 == 0, 0xffff0000U);
  }
  sync_warp();
  atomic_compare_exchange(output + 32, 0xffffffffU, 7U);
}

TEST(Device, MasksSplitAWarp) {
  DeviceArray<uint32_t> output(33);
  ASSERT_OK(launch(exchange_in_halves, {1, 32}, output.data()));
  const auto values = output.read();
  EXPECT_EQ(values[0], 225U);
  EXPECT_EQ(values[13], 4U);
  EXPECT_EQ(values[20], 0x49240000U);  // Lanes 18, 21, 24, 27 and 30
  EXPECT_EQ(values[32], 7U);
}

__global__ void count_unlike_loads(int* unlike) {
  auto* tile = shared_memory<uint16_t>();
  for (int index = lane_index(); index < 32 * 8; index += kWarpSize) {
    tile[index] = index;
  }
  sync_warp();
  const uint16_t* row = tile + lane_index() * 5 % kWarpSize * 8;
  for (const bool transposed : {false, true}) {
    const auto usual = transposed ? load_transposed_matrices(row) : load_matrices(row);
    const auto plain = load_matrices_plainly(row, transposed);
    for (int index = 0; index < 4; ++index) {
      atomic_add(unlike, usual[index] != plain[index] ? 1 : 0);
    }
  }
}

TEST(Device, PlainMatrixLoadsAreLikeTheInstructions) {
  const DeviceArray<int> unlike(std::vector<int>{0});
  ASSERT_OK(launch(count_unlike_loads, {1, 32, 512}, unlike.data()));
  EXPECT_EQ(unlike.read()[0], 0);
}

/// sums[16][8] = a[16][32] * b[8][32]^T, of which the last eight columns are left out by copying zeros.
template <class T>
__global__ void multiply_tiles(const T* a, const T* b, float* sums) {
  const int lane = lane_index();
  T* tiles = shared_memory<T>();
  for (int packet = lane; packet < 24 * 4; packet += kWarpSize) {
    copy_async(tiles + packet * 8, packet < 64 ? a + packet * 8 : b + (packet - 64) * 8, packet % 4 != 3);
    commit_copies();
  }
  await_copies<0>();
  sync_warp();
  const auto right = load_matrices(tiles + (16 + lane % 8) * 32 + lane / 8 * 8);
  FragmentC result{};
  for (int step = 0; step < 2; ++step) {
    const FragmentA left = load_matrices(tiles + lane % 16 * 32 + step * 16 + lane / 16 * 8);
    multiply_add<T>(result, left, {{right[2 * step], right[2 * step + 1]}});
  }
  for (int index = 0; index < 4; ++index) {
    sums[(lane / 4 + index / 2 * 8) * 8 + lane % 4 * 2 + index % 2] = result[index];
  }
}

template <class T>
void expect_exact_product() {
  std::mt19937 random(1);
  std::vector<T> values(24 * 32);
  std::generate(values.begin(), values.end(), [&] { return T(static_cast<float>(random() % 17) - 8); });
  const DeviceArray<T> operands(values);
  const DeviceArray<float> sums(16 * 8);
  ASSERT_OK(launch(multiply_tiles<T>, {1, 32, values.size() * sizeof(T)}, operands.data(), operands.data() + 16 * 32,
                   sums.data()));
  std::vector<float> expected(16 * 8);
  for (int index = 0; index < 16 * 8 * 24; ++index) {
    const int k = index % 24;
    const int cell = index / 24;
    expected[cell] +=
        static_cast<float>(values[cell / 8 * 32 + k]) * static_cast<float>(values[(16 + cell % 8) * 32 + k]);
  }
  EXPECT_EQ(sums.read(), expected);
}

TEST(Device, TensorCoresMultiplyHalves) { expect_exact_product<Half>(); }
TEST(Device, TensorCoresMultiplyBFloat16s) { expect_exact_product<BFloat16>(); }

template <class T>
__global__ void round_trip(const float* input, float* output) {
  const uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
  output[index] = static_cast<float>(T(load_once<float>(input + index)));
}

template <class T>
void expect_device_rounds_as_host() {
  std::mt19937 random(1);
  std::vector<float> values(1 << 16);
  for (float& value : values) {  // Any bits, and half of them ties for one of the two types
    const auto bits = static_cast<uint32_t>(random());
    value = bit_cast<float>(bits % 2 == 0 ? bits : bits & ~0xfffU);
  }
  const DeviceArray<float> input(values);
  DeviceArray<float> output(values.size());
  ASSERT_OK(launch(round_trip<T>, {256, 256}, input.data(), output.data()));
  const auto results = output.read();
  for (size_t index = 0; index < values.size(); ++index) {
    const auto expected = static_cast<float>(T(values[index]));
    ASSERT_TRUE(std::isnan(expected) ? std::isnan(results[index])
                                     : bit_cast<uint32_t>(expected) == bit_cast<uint32_t>(results[index]))
        << values[index];
  }
}

TEST(Device, HalfRoundsAsOnTheHost) { expect_device_rounds_as_host<Half>(); }
TEST(Device, BFloat16RoundsAsOnTheHost) { expect_device_rounds_as_host<BFloat16>(); }

TEST(Device, DivisorIsExactOverItsRange) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    const uint32_t divisor = trial < 32 ? 1U << trial : (random() % 0x80000000U >> random() % 31) + 1;
    const uint32_t any = random() % 0x80000000U;
    const uint32_t multiple = any / divisor * divisor;
    for (const uint32_t dividend : {any, multiple, greater(multiple, 1U) - 1, 0x7fffffffU}) {
      ASSERT_EQ(Divisor<uint32_t>(divisor).divide(dividend), dividend / divisor) << dividend << " / " << divisor;
    }
  }
}

}  // namespace
}  // namespace plugsmith
