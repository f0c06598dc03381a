// Planted faults, which the emulator must catch.
#include "device_array.h"
#include "plugsmith/tensor.h"

namespace plugsmith {
namespace {

void expect_fault(const Status& status, const std::string& words) {
  EXPECT_NE(status.message().find(words), std::string::npos) << '"' << status.message() << '"';
}

__global__ void fill_without_tail_test(float* output) { output[threadIdx.x] = 1; }
__global__ void fill_view(View<float, 2> output) { output(0, threadIdx.x) = 1; }
__global__ void fill_shared() { shared_memory<float>()[threadIdx.x] = 1; }

TEST(Emulator, CatchesAnOverrunOfOneElement) {
  const emulator::GuardedMemory memory(31 * sizeof(float), 16);
  ASSERT_OK(launch(fill_without_tail_test, {1, 31}, reinterpret_cast<float*>(memory.data())));
  EXPECT_TRUE(memory.intact());
  ASSERT_OK(launch(fill_without_tail_test, {1, 32}, reinterpret_cast<float*>(memory.data())));
  EXPECT_FALSE(memory.intact());
}

TEST(Emulator, StopsALongerOverrunAtTheGuardPage) {
  const emulator::GuardedMemory memory(32 * sizeof(float), 16);
  EXPECT_DEATH((void)launch(fill_without_tail_test, {1, 33}, reinterpret_cast<float*>(memory.data())), "");
}

TEST(Emulator, CatchesAViewIndexThatStaysInsideTheTensor) {
  const DeviceArray<float> output(8);
  expect_fault(launch(fill_view, {1, 5}, View<float, 2>{output.data(), {2, 4}}),
               "overrun: index 4 on axis 1, whose extent is 4, in thread 4, in block (0,0,0)");
}

TEST(Emulator, CatchesAnOverrunOfSharedMemory) {
  ASSERT_OK(launch(fill_shared, {1, 31, 31 * sizeof(float)}));
  expect_fault(launch(fill_shared, {1, 32, 31 * sizeof(float)}), "outside the block's 124 bytes of shared memory");
}

__global__ void copy_vector(const float* input, float* output) { store(output, load<Vector<float, 4>>(input)); }

TEST(Emulator, CatchesMisalignedVectors) {
  const DeviceArray<float> memory(16);
  ASSERT_OK(launch(copy_vector, {1, 1}, memory.data(), memory.data() + 4));
  expect_fault(launch(copy_vector, {1, 1}, memory.data() + 1, memory.data() + 8),
               "misaligned load: 16 bytes at an address that is 4 past");
  expect_fault(launch(copy_vector, {1, 1}, memory.data(), memory.data() + 6), "misaligned store");
}

__global__ void shuffle_after_some_left(int count) {
  if (lane_index() < count) {
    shuffle(1, 0);
  }
}

__global__ void shuffle_on_one_side() {
  if (lane_index() % 2 == 0) {
    shuffle_xor(1, 1);
  }
  __syncthreads();
}

__global__ void shuffle_from_outside_the_mask() {
  if (lane_index() < 16) {
    shuffle(1, 20, 0xffffU);
  }
}

TEST(Emulator, CatchesDivergentShuffles) {
  ASSERT_OK(launch(shuffle_after_some_left, {1, 32}, 32));
  expect_fault(launch(shuffle_after_some_left, {1, 32}, 20), "divergent shuffle at emulator_test.cu:");
  expect_fault(launch(shuffle_after_some_left, {1, 32}, 20), "waits for thread 20, which has ended");
  expect_fault(launch(shuffle_on_one_side, {1, 64}),
               "waits for thread 1, which is in the barrier at emulator_test.cu:");
  expect_fault(launch(shuffle_from_outside_the_mask, {1, 32}), "lane 20 is read but takes no part");
}

__global__ void barrier_on_each_side() {
  if (threadIdx.x < 32) {  // NOLINT(bugprone-branch-clone): the two barriers are different ones.
    __syncthreads();
  } else {
    __syncthreads();
  }
}

TEST(Emulator, CatchesDivergentBarriers) { expect_fault(launch(barrier_on_each_side, {1, 64}), "divergent barrier"); }

__global__ void read_two_copies_after_one_wait(const float* input, float* output) {
  float* shared = shared_memory<float>();
  for (int group = 0; group < 2; ++group) {
    copy_async(shared + 4 * group, input + 4 * group);
    commit_copies();
  }
  await_copies<1>();
  output[0] = shared[0];
  output[1] = shared[4];
}

TEST(Emulator, ShowsACopyThatIsReadTooEarly) {
  const DeviceArray<float> input(std::vector<float>(8, 3));
  const DeviceArray<float> output(2);
  ASSERT_OK(launch(read_two_copies_after_one_wait, {1, 1, 32}, input.data(), output.data()));
  EXPECT_EQ(output.read()[0], 3);
  EXPECT_TRUE(std::isnan(output.read()[1]));
}

/// Thread 0 publishes a value for the others. Run forwards, that works even without the barrier.
__global__ void broadcast(bool with_barrier, float* output) {
  float* shared = shared_memory<float>();
  if (threadIdx.x == 0) {
    *shared = 5;
  }
  if (with_barrier) {
    __syncthreads();
  }
  output[threadIdx.x] = *shared;
}

float last_thread_sees(bool with_barrier, bool reverse) {
  const ReverseThreads order(reverse);
  const DeviceArray<float> output(64);
  EXPECT_TRUE(launch(broadcast, {1, 64, sizeof(float)}, with_barrier, output.data()).ok());
  return output.read()[63];
}

TEST(Emulator, ShowsAMissingBarrierWhenThreadsRunBackwards) {
  EXPECT_EQ(last_thread_sees(true, false), 5);
  EXPECT_EQ(last_thread_sees(true, true), 5);
  EXPECT_EQ(last_thread_sees(false, false), 5);
  EXPECT_TRUE(std::isnan(last_thread_sees(false, true)));
}

}  // namespace
}  // namespace plugsmith
