// The emulator as a device: its settings, what it refuses, and launches from several threads.
#include <algorithm>
#include <future>

#include <gmock/gmock.h>

#include "base/interrupt.hpp"
#include "device/emulated_device.hpp"
#include "emulator/launch.hpp"
#include "emulator/probe.hpp"
#include "support/scoped.hpp"

namespace kukri::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

auto refused(const std::string& message) { return ThrowsMessage<std::invalid_argument>(HasSubstr(message)); }

TEST(EmulatedDevice, TakesItsSettingsFromItsNameAndTheEnvironment) {
  const ScopedVariable none("KUKRI_EMULATOR", "");
  EXPECT_EQ(device::make_emulated_device("emulator")->spec().sms, 8);
  EXPECT_EQ(device::make_emulated_device("emulator:sm90")->spec().cluster_sms[3], 6);
  EXPECT_EQ(device::make_emulated_device("emulator:sm90:132")->spec().cluster_sms,
            device::h100().cluster_sms);
  for (const std::string name : {"emulator:", "emulator:0", "emulator:8x", "emulator:sm12", "emulators"}) {
    EXPECT_THAT([&] { device::make_emulated_device(name); }, refused("device = \"" + name + "\""));
  }
  const ScopedVariable some("KUKRI_EMULATOR", "checked:4");
  const auto device = device::make_emulated_device("emulator:16");
  EXPECT_TRUE(device->target().checked);
  EXPECT_EQ(device->spec().sms, 16);
}

TEST(EmulatedDevice, RunsClustersInTheOrderAskedFor) {
  const Probe probe{.body = "out[1 + atomic_add_acq_rel(out, 1) - 0xABABABAB] = block_index();",
                    .launch = {.grid = {16, 1, 1}, .threads = 1},
                    .output_words = 17};
  const auto order = [&](const std::string& device) {
    const Words output = run(device, probe);
    return Words(output.begin() + 1, output.end());
  };
  const Words forward = counting(16);
  EXPECT_EQ(order("emulator:forward"), forward);
  EXPECT_EQ(order("emulator:reversed"), Words(forward.rbegin(), forward.rend()));
  EXPECT_NE(order("emulator:shuffled"), forward);
  EXPECT_TRUE(std::ranges::is_permutation(order("emulator:shuffled"), forward));
}

TEST(EmulatedDevice, PoisonsEachBlocksSharedMemory) {
  EXPECT_EQ(run("emulator", {.body = "out[block_index()] = words[3]; words[3] = 0;",
                             .launch = {.grid = {2, 1, 1}, .threads = 1, .shared_bytes = 16},
                             .output_words = 2}),
            Words(2, 0xFFFFFFFF));
}

TEST(EmulatedDevice, RefusesLaunchesThatTheGpuWould) {
  const auto launching = [](device::Launch launch) { return [=] { run("emulator", {.launch = launch}); }; };
  EXPECT_THAT(launching({.threads = 1025}), refused("threads = 1025"));
  EXPECT_THAT(launching({.grid = {1, 65536, 1}, .threads = 1}), refused("grid[1] = 65536"));
  EXPECT_THAT(launching({.grid = {3, 1, 1}, .threads = 1, .cluster = 2}), refused("multiple of cluster = 2"));
  EXPECT_THAT(launching({.threads = 1, .shared_bytes = 232'449}), refused("shared_bytes = 232449"));
}

KUKRI_ON_EACH_DEVICE(TensorMaps);

TEST_P(TensorMaps, AreRefusedAlike) {
  device::Device& device = device::open(GetParam());
  const device::Buffer memory = device.allocate(4096);
  const device::TensorMapSpec good{.base = memory.data(),
                                   .element_bytes = 2,
                                   .rank = 2,
                                   .extents = {64, 8},
                                   .stride_bytes = {0, 128},
                                   .box = {64, 8},
                                   .swizzle_bytes = 128};
  const auto encoding = [&](void (*change)(device::TensorMapSpec&)) {
    device::TensorMapSpec map = good;
    change(map);
    device.encode(map);
  };
  EXPECT_NO_THROW(encoding([](auto& map) { map.stride_bytes[1] = 0; }));
  EXPECT_NO_THROW(encoding([](auto& map) { map.box[1] = 256; }));
  EXPECT_ANY_THROW(encoding([](auto& map) { map.base = static_cast<char*>(map.base) + 8; }));
  EXPECT_ANY_THROW(encoding([](auto& map) { map.extents[1] = 0; }));
  EXPECT_ANY_THROW(encoding([](auto& map) { map.extents[1] = (int64_t{1} << 32) + 1; }));
  EXPECT_ANY_THROW(encoding([](auto& map) { map.stride_bytes[1] = 136; }));
  EXPECT_ANY_THROW(encoding([](auto& map) { map.stride_bytes[1] = int64_t{1} << 40; }));
  EXPECT_ANY_THROW(encoding([](auto& map) { map.box[0] = 12; }));
  EXPECT_ANY_THROW(encoding([](auto& map) { map.box[1] = 257; }));
  EXPECT_ANY_THROW(encoding([](auto& map) { map.swizzle_bytes = 64; }));
  EXPECT_ANY_THROW(encoding([](auto& map) { map.traversal_strides[1] = 9; }));
  EXPECT_ANY_THROW(encoding([](auto& map) { map.rounds_to_tf32 = true; }));
}

TEST_P(TensorMaps, Im2colHasItsLimits) {
  device::Device& device = device::open(GetParam());
  const device::Buffer memory = device.allocate(4096);
  const auto encoding = [&](int rank, const device::Im2col& im2col) {
    device.encode({.base = memory.data(),
                   .element_bytes = 2,
                   .rank = rank,
                   .extents = {64, 4, 4, 4, 4},
                   .stride_bytes = {0, 128, 512, 2048, 8192},
                   .swizzle_bytes = 128,
                   .im2col = im2col});
  };
  for (const auto& [rank, limit] : {std::pair{3, 32768}, {4, 128}, {5, 16}}) {
    EXPECT_NO_THROW(encoding(rank, {{-limit}, {limit - 1}, 64, 1024}));
    EXPECT_THROW(encoding(rank, {{-limit - 1}, {}, 64, 64}), std::invalid_argument);
    EXPECT_THROW(encoding(rank, {{}, {limit}, 64, 64}), std::invalid_argument);
  }
  EXPECT_THROW(encoding(2, {{}, {}, 64, 64}), std::invalid_argument);
  EXPECT_THROW(encoding(4, {{0, 2}, {0, -2}, 64, 64}), std::invalid_argument);
  EXPECT_THROW(encoding(4, {{}, {}, 72, 64}), std::invalid_argument);
  EXPECT_THROW(encoding(4, {{}, {}, 64, 1025}), std::invalid_argument);
}

TEST(EmulatedDevice, AnInterruptStopsAnEndlessKernel) {
  struct Interrupt : std::exception {};
  static const Probe endless{
      .body = "while (v[0] != 0) sync_block(); out[0] = 7;", .output_words = 1, .values = {1}};
  Probe brief = endless;
  brief.values = {0};
  run("emulator", brief);
  uint32_t* counters = device::open("emulator").counters(nullptr);
  counters[0] = 1;
  base::set_interrupt_check([] {
    EXPECT_THROW(run("emulator", endless), emulator::NestedLaunch);
    throw Interrupt();
  });
  EXPECT_THROW(run("emulator", endless), Interrupt);
  base::set_interrupt_check(nullptr);
  EXPECT_EQ(counters[0], 0);
  EXPECT_EQ(run("emulator", brief), Words{7});
}

TEST(EmulatedDevice, RunsLaunchesFromSeveralThreadsAtOnce) {
  const auto sum_to = [](int count) {
    return run("emulator", {.body = R"(
      if (t == 0) words[0] = 0;
      for (int i = 1; i <= v[0]; ++i) { sync_block(); if (t == i % 64) words[0] += i; }
      sync_block();
      if (t == 0) out[0] = words[0];)",
                            .launch = {.threads = 64, .shared_bytes = 4},
                            .output_words = 1,
                            .values = {count}})[0];
  };
  std::vector<std::future<uint32_t>> sums;
  for (int count = 1000; count < 1008; ++count) sums.push_back(std::async(std::launch::async, sum_to, count));
  for (int count = 1000; count < 1008; ++count) EXPECT_EQ(sums[count - 1000].get(), count * (count + 1) / 2);
}

TEST(EmulatedDevice, PrintsFromKernels) {
  testing::internal::CaptureStdout();
  run("emulator", {.body = R"(if (t == 3) { print("thread %d has %.1f", t, 0.5f); print("\n"); })"});
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "thread 3 has 0.5\n");
}

}  // namespace
}  // namespace kukri::test
