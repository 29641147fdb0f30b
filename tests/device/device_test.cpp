// What every device does, GPU or emulator.
#include <future>
#include <utility>

#include <gmock/gmock.h>

#include "device/fixtures.hpp"
#include "support/device_under_test.hpp"

namespace kukri::device {
namespace {

using test::device_under_test;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Open, GivesOneDeviceForOneName) {
  EXPECT_EQ(&open("emulator"), &open("emulator"));
  EXPECT_TRUE(open("emulator").emulated());
  EXPECT_EQ(open("emulator").spec().arch, 90);
}

TEST(Open, RefusesAnUnknownName) {
  for (const std::string name : {"", "gpu", "cuda:", "cuda:one", "cuda:0x", "cuda0", "emulators"}) {
    EXPECT_THAT([&] { open(name); }, ThrowsMessage<std::invalid_argument>(HasSubstr('"' + name + '"')));
  }
}

TEST(Open, RefusesAGpuThatIsNotThere) {
  if (has_gpu()) {
    EXPECT_THAT([] { open("cuda:99"); }, ThrowsMessage<std::invalid_argument>(HasSubstr("cuda:99")));
  } else {
    EXPECT_THAT([] { open("cuda"); },
                ThrowsMessage<std::runtime_error>(AllOf(HasSubstr("\"cuda\""), HasSubstr("emulator"))));
  }
}

TEST(Device, AnyThreadMayCallFirst) {
  std::vector<std::future<int>> threads(16);
  for (int t = 0; t < 16; ++t) {
    threads[t] = std::async(std::launch::async, [t] {
      Device& device = device_under_test();
      const Buffer total = zeroed_word(device);
      void* const per_thread_stream = reinterpret_cast<void*>(2);
      add_through_scratch(device, total.data(), t + 1, per_thread_stream);
      return download(device, total.data(), 1, per_thread_stream)[0];
    });
  }
  for (int t = 0; t < 16; ++t) EXPECT_EQ(threads[t].get(), summed_blocks * (t + 1));
}

TEST(Device, CountersAreZeroBeforeAndAfter) {
  Device& device = device_under_test();
  const Buffer total = zeroed_word(device);
  for (int call = 0; call < 3; ++call) {
    EXPECT_THAT(download(device, device.counters(nullptr), counter_count), Each(0));
    add_through_scratch(device, total.data(), 5, nullptr);
  }
  EXPECT_THAT(download(device, total.data(), 1), ElementsAre(3 * 5 * summed_blocks));
}

TEST(Device, TheHostReadsAStatusWordInPlace) {
  Device& device = device_under_test();
  uint32_t* status = device.status(nullptr);
  EXPECT_EQ(*status, 0);
  add_through_scratch(device, status, 3, nullptr);
  device.synchronize(nullptr);
  EXPECT_EQ(std::exchange(*device.status(nullptr), 0), 3 * summed_blocks);
  EXPECT_NE(device.graph_status(), status);
  EXPECT_EQ(*device.graph_status(), 0);
}

TEST(Device, LiveScratchBuffersAreAlignedAndApart) {
  Device& device = device_under_test();
  const Buffer first = device.scratch(1000, nullptr), second = device.scratch(1000, nullptr);
  const auto address = [](const Buffer& buffer) { return reinterpret_cast<intptr_t>(buffer.data()); };
  EXPECT_EQ(address(first) % 256, 0);
  EXPECT_EQ(address(second) % 256, 0);
  EXPECT_GE(std::abs(address(first) - address(second)), 1000);
}

TEST(Device, StridedCopyLeavesTheGaps) {
  Device& device = device_under_test();
  const Buffer packed = device.allocate(16);
  const std::array<int, 6> from{1, 2, -1, 3, 4, -1};
  std::array<int, 8> to{};
  device.copy(
      {.to = packed.data(), .to_pitch = 8, .from = from.data(), .from_pitch = 12, .row_bytes = 8, .rows = 2},
      nullptr);
  device.copy(
      {.to = to.data(), .to_pitch = 16, .from = packed.data(), .from_pitch = 8, .row_bytes = 8, .rows = 2},
      nullptr);
  device.synchronize(nullptr);
  EXPECT_THAT(to, ElementsAre(1, 2, 0, 0, 3, 4, 0, 0));
  EXPECT_EQ(ordinal_of(to.data()), std::nullopt);
  EXPECT_EQ(ordinal_of(packed.data()), has_gpu() ? std::optional(0) : std::nullopt);
}

TEST(Device, ReportsALaunchThatCannotRunAndStaysUsable) {
  Device& device = device_under_test();
  const Kernel& kernel =
      device.load({"idle", "#include <kukri/arch/thread.hpp>\nextern \"C\" KUKRI_KERNEL(32, 1) idle() {}"});
  const int most = device.spec().shared_bytes;
  EXPECT_ANY_THROW(device.launch(kernel, {.grid = {1, 65536, 1}, .threads = 32}, nullptr));
  EXPECT_ANY_THROW(device.launch(kernel, {.grid = {(int64_t{1} << 32) + 1, 1, 1}, .threads = 32}, nullptr));
  EXPECT_ANY_THROW(device.launch(kernel, {.threads = 32, .shared_bytes = most + 16}, nullptr));
  EXPECT_NO_THROW(device.launch(kernel, {.threads = 32, .shared_bytes = most}, nullptr));
  EXPECT_NO_THROW(device.synchronize(nullptr));
}

TEST(Device, EncodesOnlyWhatTmaCanAddress) {
  Device& device = device_under_test();
  if (device.spec().arch < 90) GTEST_SKIP() << "needs TMA";
  const Buffer tensor = device.allocate(64 * 128);
  TensorMapSpec map{.base = tensor.data(),
                    .element_bytes = 2,
                    .rank = 2,
                    .extents = {64, 64},
                    .stride_bytes = {0, 128},
                    .box = {64, 8},
                    .swizzle_bytes = 128,
                    .l2_promotion_bytes = 256};
  EXPECT_NO_THROW(device.encode(map));
  map.stride_bytes[1] = 130;
  EXPECT_THAT([&] { device.encode(map); }, ThrowsMessage<std::invalid_argument>(HasSubstr("130")));
}

TEST(Device, TimesEachCandidate) {
  Device& device = device_under_test();
  const Buffer total = zeroed_word(device);
  const std::vector<Work> candidates(
      2, [&](void* stream) { add_through_scratch(device, total.data(), 1, stream); });
  EXPECT_THAT(device.time(candidates), ElementsAre(testing::Gt(0), testing::Gt(0)));
  EXPECT_GT(download(device, total.data(), 1)[0], 0);
}

}  // namespace
}  // namespace kukri::device
