// Faulty kernels: each is stopped, with a message that leads to the fault.
#include <tuple>

#include <gmock/gmock.h>

#include "device/emulated_device.hpp"
#include "emulator/probe.hpp"

namespace kukri::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

/// A statement marked STEP(n) is left out when value 0 is n.
const std::string step_macro = "#define STEP(n) if (v[0] != n)\n#line 1\n";

// Two blocks each load half of a tile for both, square it, and store a part of the result, four times over.
Probe hopper_pipeline(int left_out) {
  return {.body = step_macro + R"(Mbarrier* full = reinterpret_cast<Mbarrier*>(shared + 12288);
    Mbarrier* empty = full + 1;
    const int rank = cluster_rank();
    if (t == 128) { mbarrier_init(full, 1); mbarrier_init(empty, 2); STEP(1) fence_mbarrier_init(); }
    STEP(2) { cluster_arrive_relaxed(); cluster_wait(); }
    for (int i = 0; i < 4 && t == 128; ++i) {
      STEP(3) mbarrier_wait(empty, i % 2 ^ 1);
      mbarrier_arrive_expect(full, 8192);
      tma_load_multicast(shared + 4096 * rank, map, Array<int, 2>{0, 32 * rank}, full, 3);
    }
    for (int i = 0; i < 4 && t < 128; ++i) {
      Array<float, 32> d;
      const uint64_t tile = matrix_descriptor(shared, 16, 1024, 128);
      STEP(4) mbarrier_wait(full, i % 2);
      STEP(5) wgmma_fence();
      wgmma<half, 64, false, false>(d, tile, tile, false);
      STEP(6) wgmma_commit();
      STEP(7) wgmma_wait<0>();
      if (t < 2) mbarrier_arrive_remote(empty, t);
      if (t == 0) STEP(8) tma_store_wait_read<0>();
      STEP(9) sync_named(1, 128);
      for (int j = 0; j < 8; ++j) words[2048 + 128 * j + t] = bit_cast<uint32_t>(d[j]);
      STEP(10) fence_async_proxy();
      STEP(11) sync_named(1, 128);
      if (t == 0) { tma_store(map, Array<int, 2>{0, 64 + 32 * rank}, shared + 8192); STEP(12) tma_store_commit(); }
    }
    if (t == 0) STEP(13) tma_store_wait_read<0>();
    STEP(14) { cluster_arrive_relaxed(); cluster_wait(); })",
          .launch = {.grid = {2, 1, 1}, .threads = 160, .cluster = 2, .shared_bytes = 12304},
          .input = Words(4096),
          .values = {left_out},
          .map = device::TensorMapSpec{.element_bytes = 2,
                                       .rank = 2,
                                       .extents = {64, 128},
                                       .stride_bytes = {0, 128},
                                       .box = {64, 32},
                                       .swizzle_bytes = 128}};
}

Probe ampere_pipeline(int left_out) {
  return {.body = step_macro + R"(uint32_t sum = 0;
    for (int i = 0; i < 3; ++i) {
      copy_async(words + 4 * t, in + 256 * i + 4 * t);
      STEP(1) copy_async_commit();
      STEP(2) copy_async_wait<0>();
      STEP(3) sync_block();
      sum += words[4 * (63 - t)];
      STEP(4) sync_block();
    }
    words[t] = sum;
    STEP(5) sync_warp();
    out[t] = words[t ^ 1];)",
          .launch = {.threads = 64, .shared_bytes = 1024},
          .output_words = 64,
          .input = counting(768),
          .values = {left_out}};
}

TEST(Checks, CatchTheRemovalOfAnyBarrierOrWait) {
  for (const char* device : {"emulator:checked", "emulator:checked:early:reversed"}) {
    for (int step = 0; step <= 14; ++step) {
      const std::string fault = fault_of(device, hopper_pipeline(step));
      EXPECT_EQ(fault == "no fault", step == 0) << device << ", step " << step << ": " << fault;
    }
    for (int step = 0; step <= 5; ++step) {
      const std::string fault = fault_of(device, ampere_pipeline(step));
      EXPECT_EQ(fault == "no fault", step == 0) << device << ", step " << step << ": " << fault;
    }
  }
}

TEST(Checks, NameTheLinesTheThreadsAndTheAddress) {
  EXPECT_THAT(fault_of("emulator:checked", ampere_pipeline(4)),
              ContainsRegex("probe: race at offset 512 of block 0's shared memory\n"
                            "  first a cp.async by thread 32 of block 0, at probe.cu:3\n"
                            "  then a read by thread 31 of block 0, at probe.cu:7\n"
                            ".*copy_async_wait.*For the other order: Put a barrier"));
  const auto fault = [](int step) { return fault_of("emulator:checked", hopper_pipeline(step)); };
  EXPECT_THAT(fault(1),
              ContainsRegex("mbarrier at offset 122.* before mbarrier_init by thread 128 .*probe.cu:4"));
  EXPECT_THAT(fault(4), ContainsRegex("a wgmma by thread [0-9]+ of block [01], at probe.cu:16"));
  EXPECT_THAT(fault(5), ContainsRegex("missing wgmma_fence.*probe.cu:16"));
  EXPECT_THAT(fault(7), ContainsRegex("race.*a TMA load.*probe.cu:9.*a wgmma.*probe.cu:16.*wgmma_wait"));
  EXPECT_THAT(fault(8),
              ContainsRegex("race.*a TMA store by thread 0 .*probe.cu:25.*probe.cu:22.*tma_store_wait_read"));
  EXPECT_THAT(fault(10), ContainsRegex("missing proxy fence at offset 8192.*probe.cu:22.*probe.cu:25"));
  EXPECT_THAT(fault(13), ContainsRegex("can exit while its shared memory is still in use\n  a TMA store"));
  EXPECT_THAT(fault(14), ContainsRegex("a remote arrival.*cluster barrier"));
}

TEST(Checks, CatchAccumulatorsTouchedTooSoon) {
  const auto fault = [](int step) {
    return fault_of("emulator:checked",
                    {.body = step_macro + R"(for (int i = t; i < 512; i += 128) words[i] = 0;
      fence_async_proxy(); sync_block(); wgmma_fence();
      Array<float, 4> d;
      const uint64_t tile = matrix_descriptor(shared, 128, 256, 0);
      for (int i = 0; i < 2; ++i) {
        wgmma<half, 8, false, false>(d, tile, tile, i > 0); wgmma_commit();
        STEP(1) wgmma_wait<0>();
        d[1] += 1;
        STEP(2) wgmma_fence();
      })",
                     .launch = {.threads = 128, .shared_bytes = 2048},
                     .values = {step}});
  };
  EXPECT_EQ(fault(0), "no fault");
  EXPECT_THAT(fault(1), ContainsRegex("missing wait: a read of accumulator 1 .*probe.cu:6.*probe.cu:8"));
  EXPECT_THAT(fault(2), ContainsRegex("missing wgmma_fence.*probe.cu:6"));
}

TEST(Timing, LateWorkExposesAMissingWaitThatEarlyWorkHides) {
  const Words right = run("emulator", ampere_pipeline(0));
  EXPECT_EQ(right[1], 3 * 252 + 768);
  EXPECT_EQ(run("emulator:early", ampere_pipeline(2)), right);
  EXPECT_NE(run("emulator:late", ampere_pipeline(2)), right);
}

struct Mistake {
  const char* code;
  const char* message;
};

/// Runs each mistake in two blocks of 64 threads, with one initialised barrier.
void expect_faults(const std::string& device, const std::vector<Mistake>& mistakes) {
  Probe probe{.body =
                  "Mbarrier* barrier = reinterpret_cast<Mbarrier*>(shared + 2048);"
                  "if (t == 0) mbarrier_init(barrier, 2); cluster_arrive(); cluster_wait();",
              .launch = {.grid = {2, 1, 1}, .threads = 64, .cluster = 2, .shared_bytes = 2064},
              .output_words = 64,
              .input = Words(256),
              .map = device::TensorMapSpec{.element_bytes = 4, .rank = 1, .extents = {256}, .box = {32}}};
  for (size_t i = 0; i < mistakes.size(); ++i) {
    probe.body += "if (v[0] == " + std::to_string(i) + ") {" + mistakes[i].code + "}\n";
  }
  for (size_t i = 0; i < mistakes.size(); ++i) {
    probe.values = {int(i)};
    EXPECT_THAT(fault_of(device, probe), ContainsRegex(mistakes[i].message)) << mistakes[i].code;
  }
}

TEST(Deadlock, NamesTheBarrierAndTheWaitingWarps) {
  expect_faults(
      "emulator",
      {{"if (t == 0) mbarrier_arrive(barrier); mbarrier_wait(barrier, 0);",
        "probe: deadlock\n  block 0, warps 0-1 \\(threads 0-63\\): waiting for the mbarrier at offset 2048 "
        "\\(phase 0, lacking 1 of 2 arrivals and 0 bytes\\)\n  block 1"},
       {"if (t < 2) mbarrier_arrive_expect(barrier, 100);"
        "if (t == 0) tma_load(shared, map, Array<int, 1>{0}, barrier); mbarrier_wait(barrier, 0);",
        "lacking 0 of 2 arrivals and 72 bytes"},
       {"if (t >= 32) sync_named(3, 64);",
        "warp 0 \\(threads 0-31\\): exited\n.*warp 1 \\(threads 32-63\\): waiting for barrier 3, which has "
        "32 of its 64"},
       {"if (t == 5) mbarrier_wait(barrier, 0); sync_block();",
        "warp 0 \\(threads 0-4, 6-31\\): waiting for the rest of the warp to reach a barrier"},
       {"if (t == 0) mbarrier_wait(barrier, 0); cluster_arrive(); cluster_wait();",
        "the cluster's barrier, which lacks 2 threads"},
       {"if (t == 0) while (load_acquire(out) != 0) {}", "deadlock: spinning on global memory"}});
  EXPECT_THAT(
      fault_of("emulator", {.body = "if (t < 128) lower_registers<48>(); else raise_registers<232>();",
                            .launch = {.threads = 384}}),
      HasSubstr("free enough registers for raise_registers<232>"));
}

TEST(HardwareRules, AreEnforcedWithoutTheChecks) {
  expect_faults(
      "emulator",
      {{"if (t == 7) trap();", "called trap\n  in thread 7 of block [01]"},
       {"tma_load(shared, map, Array<int, 1>{2}, barrier);", "innermost coordinate is 2"},
       {"tma_load(shared + 64, map, Array<int, 1>{0}, barrier);",
        "misaligned: a TMA load at offset 64 .* of 128"},
       {"tma_load(shared + 2048, map, Array<int, 1>{0}, barrier);", "out of bounds: a TMA load of 128 bytes"},
       {"tma_load(shared, map, Array<int, 2>{0, 0}, barrier);", "2 coordinates for a map of rank 1"},
       {"TensorMap blank{}; tma_prefetch(&blank, Array<int, 1>{0});", "not encoded by the emulator"},
       {"tma_load_multicast(shared, map, Array<int, 1>{0}, barrier, 4);", "rank 2, in a cluster of 2"},
       {"tma_store(map, Array<int, 1>{-4}, shared);", "coordinates are \\(-4\\)"},
       {"copy_async(shared, in + 1);", "misaligned: a cp.async"},
       {"load_matrices<1>(out);", "not in shared memory"},
       {"mbarrier_arrive(barrier + 1);", "offset 2056 of block [01] is not initialised"},
       {"mbarrier_arrive_expect(barrier, 16);", "one arrival too many"},
       {"if (t % 2) sync_warp(); else shuffle(t, 0);", "the warp has diverged"},
       {"sync_named(1, t < 32 ? 64 : 96);", "barrier 1 is given"},
       {"sync_named(16, 64);", "there is no barrier 16"},
       {"cluster_wait();", "no cluster_arrive before it"},
       {"if (cluster_rank() == 0) { cluster_arrive(); cluster_wait(); mbarrier_arrive_remote(barrier, 1); }",
        "a remote arrival to block 1, which has exited"}});
}

TEST(Checks, CatchBadAddresses) {
  expect_faults(
      "emulator:checked",
      {{"out[t] = words[t];", "uninitialised read at offset [0-9]+ of block [01]'s.*probe.cu:1\n"},
       {"if (t == 9) words[516] = 0;",
        "out of bounds: a write of 4 bytes at offset 2064 .*thread 9 .*probe.cu:2"},
       {"if (t == 0) out[0] = words[-1];", "out of bounds: a read of 4 bytes at offset -4 of shared"},
       {"out[t + 1] = 0;",
        "a write of 4 bytes at offset 256 of an allocation of 256 bytes.*thread 63 .*probe.cu:4"},
       {"out[t] = in[t - 1];", "a read of 4 bytes at offset -4 of an allocation"},
       {"copy_async(words + 4 * t, in + 4 * t + 4);",
        "a cp.async of 16 bytes at offset 1024 of an allocation"},
       {"*reinterpret_cast<uint64_t*>(shared + 4) = 0;", "misaligned: a write at offset 4"},
       {"words[t / 2] = t;", "race at offset [0-9]+ .*first a write.*then a write"},
       {"shared[t] = t; out[t] = shared[t];", "^no fault$"},
       {"if (t == 0) { *reinterpret_cast<Array<int, 300>*>(shared) = {}; out[0] = words[299]; }",
        "^no fault$"}});
}

TEST(Checks, RememberAReadThroughManyLaterOnes) {
  const Probe probe{.body = R"(if (t == 0) words[0] = 1;
    sync_block();
    if (t == 0) out[0] = words[0];
    if (t < 32) return;
    for (int i = 0; i < 200; ++i) { out[t] = words[0]; sync_warp(); }
    if (t == 32) words[0] = 2;)",
                    .launch = {.threads = 64, .shared_bytes = 4},
                    .output_words = 64};
  for (const char* device : {"emulator:checked", "emulator:checked:reversed"}) {
    EXPECT_THAT(fault_of(device, probe), ContainsRegex("race.*a read by thread 0 of block 0, at probe.cu:3"));
  }
}

TEST(Banks, AreCountedBySourceLine) {
  device::Device& device = device::open("emulator:checked");
  device::take_bank_conflicts(device);
  run("emulator:checked", {.body = R"(for (int i = t; i < 1024; i += 32) words[i] = i;
    sync_warp();
    out[t] = words[32 * t];
    out[t] += words[2 * t];
    out[t] += words[t / 8];
    out[t] += load_matrices<4>(shared + 128 * t)[0];
    out[t] += load_matrices<4>(shared + 128 * t + t % 8 * 16)[0];
    reinterpret_cast<Chunk*>(out)[t] = reinterpret_cast<Chunk*>(shared)[2 * t];
    if (t < 4) out[t] = words[64 * t];)",
                           .launch = {.threads = 32, .shared_bytes = 4096},
                           .output_words = 128});
  std::vector<std::tuple<std::string, int, int>> counts;
  for (const auto& [line, requests, conflicts] : device::take_bank_conflicts(device)) {
    counts.emplace_back(line, requests, conflicts);
  }
  EXPECT_EQ(counts, (decltype(counts){{"probe.cu:3", 1, 31},
                                      {"probe.cu:6", 1, 28},
                                      {"probe.cu:8", 1, 4},
                                      {"probe.cu:9", 1, 3},
                                      {"probe.cu:4", 1, 1},
                                      {"probe.cu:1", 32, 0},
                                      {"probe.cu:5", 1, 0},
                                      {"probe.cu:7", 1, 0}}));
  EXPECT_THROW(device::take_bank_conflicts(device::open("emulator")), std::invalid_argument);
}

}  // namespace
}  // namespace kukri::test
