// What a GPU call does on the host, against a driver that only keeps count.
#include <gmock/gmock.h>
#include <malloc.h>

#include <random>
#include <thread>

#include "device/device.hpp"
#include "device/driver.hpp"
#include "kukri/gemm.hpp"
#include "support/fake_driver.hpp"

namespace kukri::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Room for any of these tests' products.
class Operands {
 public:
  explicit Operands(int ordinal) : memory_(device::open_gpu(ordinal).allocate(3 * count * 2)) {}

  View matrix(int which, int64_t rows, int64_t columns) const {
    return {static_cast<bfloat16*>(memory_.data()) + which * count, {rows, columns}};
  }

  void multiply(int64_t m, int64_t n, int64_t k, const Options& options = {}) const {
    gemm(matrix(0, m, k), matrix(1, k, n), matrix(2, m, n), options);
  }

 private:
  static constexpr int64_t count = int64_t{1} << 26;
  device::Buffer memory_;
};

const Options with_workspace{.config = {.tile = Tile{128, 128}, .cluster = Cluster{1, 1}, .split_k = 8}};

TEST(HostSide, ACallRunsWhereItsArraysAreAndKeepsTheCurrentGpu) {
  const Operands first(0), second(1);
  device::cuda::Context context = nullptr;
  device::cuda::driver().retain_primary_context(&context, 0);
  const device::cuda::ContextScope current(context);
  first.multiply(64, 64, 4096, with_workspace);
  const FakeGpu before = fake_gpu(0);
  const int64_t launches = fake_gpu(1).launches;

  second.multiply(64, 64, 4096, with_workspace);
  EXPECT_EQ(fake_gpu(1).launches, launches + 1);
  EXPECT_EQ(fake_gpu(0).launches, before.launches);
  EXPECT_EQ(fake_gpu(0).allocated, before.allocated);
  EXPECT_EQ(&device::open("cuda"), &device::open_gpu(0));

  EXPECT_THAT([&] { gemm(first.matrix(0, 8, 8), second.matrix(1, 8, 8), first.matrix(2, 8, 8)); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("a is on cuda:0 but b is on cuda:1")));
  EXPECT_THAT([&] { second.multiply(8, 8, 8, {.device = "cuda:0"}); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("device = 'cuda:0', but a is on cuda:1")));
}

TEST(HostSide, AWarmCallNeitherWaitsNorLoadsNorKeepsMemory) {
  const Operands operands(0);
  operands.multiply(64, 64, 4096, with_workspace);
  const FakeGpu before = fake_gpu(0);
  operands.multiply(64, 64, 4096, with_workspace);
  EXPECT_EQ(fake_gpu(0).launches, before.launches + 1);
  EXPECT_EQ(fake_gpu(0).synchronisations, before.synchronisations);
  EXPECT_EQ(fake_gpu(0).modules, before.modules);
  EXPECT_EQ(fake_gpu(0).allocated, before.allocated);
}

TEST(HostSide, ARepeatedShapeIsStillPlacedAndChecked) {
  const Operands first(0), second(1);
  first.multiply(64, 64, 64);
  const int64_t launches = fake_gpu(1).launches;
  second.multiply(64, 64, 64);
  EXPECT_EQ(fake_gpu(1).launches, launches + 1);

  const auto expect_refusal = [&](const View& d, const char* message) {
    second.multiply(64, 64, 64);
    EXPECT_THAT([&] { gemm(second.matrix(0, 64, 64), second.matrix(1, 64, 64), d); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(message)));
  };
  View d = second.matrix(2, 64, 64);
  expect_refusal(second.matrix(0, 64, 64), "out overlaps a");
  expect_refusal(first.matrix(2, 64, 64), "out is on cuda:0");
  expect_refusal({nullptr, d.dtype, d.shape, d.strides}, "null pointer");
  expect_refusal({static_cast<char*>(d.data) + 1, d.dtype, d.shape, d.strides}, "not aligned");
  d.read_only = true;
  expect_refusal(d, "read-only");
}

TEST(HostSide, AFullGpuIsAnErrorThatLaunchesNothingAndPasses) {
  const Operands operands(0);
  FakeGpu& gpu = fake_gpu(0);
  const FakeGpu before = gpu;
  const auto is_full =
      ThrowsMessage<std::runtime_error>(AllOf(HasSubstr("bytes"), HasSubstr("out of memory")));

  gpu.capacity = gpu.allocated;
  EXPECT_THAT([&] { operands.multiply(64, 64, 4096, with_workspace); }, is_full);
  // There is room to stage the factors of this one, and not its result.
  gpu.capacity = gpu.allocated + 2048;
  std::vector<float> a(64), b(64), d(size_t{64} * 64, 7);
  EXPECT_THAT([&] { gemm({a, {64, 1}}, {b, {1, 64}}, {d, {64, 64}}); }, is_full);
  EXPECT_THAT(d, testing::Each(7));
  EXPECT_EQ(gpu.launches, before.launches);
  EXPECT_EQ(gpu.allocated, before.allocated);

  gpu.capacity = before.capacity;
  operands.multiply(64, 64, 4096, with_workspace);
  EXPECT_EQ(gpu.launches, before.launches + 1);
}

TEST(HostSide, ThreadsPlanAndLaunchAtOnceOnBothGpus) {
  const std::array operands{Operands(0), Operands(1)};
  const std::array before{fake_gpu(0), fake_gpu(1)};
  {
    std::vector<std::jthread> threads(8);
    for (int index = 0; index < 8; ++index) {
      threads[index] = std::jthread([&mine = operands[index % 2]] {
        for (int64_t k = 4096; k < 4096 + 64 * 50; k += 64) mine.multiply(64, 64, k, with_workspace);
      });
    }
  }
  for (const int ordinal : {0, 1}) {
    EXPECT_EQ(fake_gpu(ordinal).launches, before[ordinal].launches + 4 * 50);
    EXPECT_LE(fake_gpu(ordinal).modules, before[ordinal].modules + 1);
  }
}

TEST(HostSide, AMillionCallsOverChangingShapesLeaveMemoryFlat) {
  const Operands operands(0);
  const Options one_kernel{.config = {.tile = Tile{128, 128}, .consumers = Consumers::cooperative}};
  std::mt19937 random(1);
  // Each half of the calls has more new shapes than the library remembers.
  const auto most_host_bytes = [&] {
    size_t most = 0;
    for (int shape = 0; shape < 50000; ++shape) {
      const auto extent = [&] { return 256 + 8 * static_cast<int64_t>(random() % 900); };
      const int64_t m = extent(), n = extent(), k = extent();
      for (int call = 0; call < 10; ++call) operands.multiply(m, n, k, one_kernel);
      if (shape % 100 == 0) most = std::max(most, mallinfo2().uordblks);
    }
    return most;
  };
  const size_t host_bytes = most_host_bytes();
  const FakeGpu before = fake_gpu(0);
  EXPECT_LE(most_host_bytes(), host_bytes + (1 << 20));
  EXPECT_EQ(fake_gpu(0).allocated, before.allocated);
  EXPECT_EQ(fake_gpu(0).modules, before.modules);
}

}  // namespace
}  // namespace kukri::test
