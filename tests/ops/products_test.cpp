// Plain products: every type, order, consumer style, cluster and schedule gives the exact result.
#include "ops/array.hpp"

namespace kukri::test {
namespace {

using enum DType;
using enum Order;
using enum Consumers;

TEST(Products, OnesWithDepth256Give256) {
  const auto a = TestArray(bf16, {128, 256}).fill(constant(1));
  const auto b = TestArray(bf16, {256, 128}, column_major).fill(constant(1));
  TestArray d(f32, {128, 128});
  gemm(a, b, d, on_device());
  EXPECT_TRUE(d.holds(constant(256)));
}

TEST(Products, EveryOrderOfABCAndD) {
  for (int orders = 0; orders < 8; ++orders) {
    const auto order = [&](int bit) { return (orders >> bit & 1) != 0 ? column_major : row_major; };
    const DType input = orders % 3 == 0 ? f16 : bf16;
    const auto a = TestArray(input, {136, 200}, order(0)).fill(small_integers(1));
    const auto b = TestArray(input, {200, 104}, order(1)).fill(small_integers(2));
    const auto c = TestArray(orders < 4 ? f32 : f16, {136, 104}, order(orders % 3)).fill(small_integers(3));
    TestArray d(std::array{f16, bf16, f32}[orders % 3], {136, 104}, order(2));
    gemm(a, b, d,
         {.alpha = 0.5, .c = c, .beta = -2, .config = {.tile = Tile{128, 96}}, .device = device_name()});
    const Filler ab = product(a, b);
    EXPECT_TRUE(d.holds([&](auto... at) { return 0.5 * ab(at...) - 2 * c.at(at...); })) << orders;
  }
}

class Kernels : public ::testing::TestWithParam<Config> {};

TEST_P(Kernels, EveryScheduleOnRaggedShapes) {
  for (const auto& [m, n, k] : {std::array{128, 256, 64}, {273, 520, 328}}) {
    const Factors factors(m, n, k);
    for (const Config& config : every_schedule(GetParam())) {
      TestArray d(bf16, {m, n});
      gemm(factors.a, factors.b, d, on_device(config));
      EXPECT_TRUE(d.holds(product(factors.a, factors.b))) << m << " rows, " << to_string(config);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Products, Kernels,
    ::testing::Values(small, Config{.tile = Tile{128, 256}, .consumers = cooperative},
                      Config{.tile = Tile{256, 144}, .consumers = cooperative},
                      Config{.tile = Tile{128, 192}, .consumers = ping_pong},
                      Config{.tile = Tile{64, 48, 128}, .stages = 2, .consumers = ping_pong},
                      Config{.tile = Tile{16, 128}, .consumers = cooperative}),
    [](const auto& info) { return std::to_string(info.index); });

TEST(Products, EveryClusterEvenPastTheTiles) {
  for (const Order order : {row_major, column_major}) {
    const auto a = TestArray(bf16, {64, 512}, order).fill(small_integers(1));
    const auto b = TestArray(bf16, {512, 192}, order).fill(small_integers(2));
    const auto c = TestArray(f32, {64, 192}).fill(constant(3));
    const Filler ab = product(a, b);
    for (const Cluster cluster :
         {Cluster{2, 1}, {1, 2}, {2, 2}, {4, 2}, {1, 8}, {1, 1, 3}, {1, 1, 8}, {2, 2, 2}}) {
      for (const Schedule schedule : {Schedule::data_parallel, Schedule::split_k, Schedule::stream_k}) {
        if (cluster.k > 1 && schedule != Schedule::split_k) continue;
        const Config config{
            .tile = Tile{64, 64}, .cluster = cluster, .consumers = ping_pong, .schedule = schedule};
        TestArray d(f32, {64, 192});
        gemm(a, b, d, {.c = c, .config = config, .device = device_name()});
        EXPECT_TRUE(d.holds([&](auto... at) { return ab(at...) + 3; })) << to_string(config);
      }
    }
  }
}

TEST(Products, BetaOfZeroIgnoresCAndAlphaOfZeroIgnoresTheProduct) {
  auto a = TestArray(bf16, {40, 64}).fill(constant(1));
  const auto b = TestArray(bf16, {64, 40}, column_major).fill(constant(1));
  auto c = TestArray(f32, {40, 40}).fill([](auto, auto row, auto) { return row % 2 == 0 ? nan : INFINITY; });
  const auto zero = TestArray(f32, {}).fill(constant(0));
  for (const Scalar& beta : {Scalar(0), Scalar(-0.0), Scalar(zero.view())}) {
    TestArray d(f32, {40, 40});
    gemm(a, b, d, {.alpha = 0.5, .c = c, .beta = beta, .config = small, .device = device_name()});
    EXPECT_TRUE(d.holds(constant(32)));
  }
  a.fill(constant(nan));
  c.fill(constant(3));
  for (const Scalar& alpha : {Scalar(0), Scalar(zero.view())}) {
    TestArray d(f32, {40, 40});
    gemm(a, b, d, {.alpha = alpha, .c = c, .beta = 2, .config = small, .device = device_name()});
    EXPECT_TRUE(d.holds(constant(6)));
  }
}

TEST(Products, PartialSumsStayInFp32) {
  const auto a = TestArray(f16, {8, 4096}).fill(constant(16));
  const auto b = TestArray(f16, {4096, 8}, column_major).fill([](auto, auto k, auto) {
    return k < 2048 ? 16 : k == 4095 ? -15 : -16;
  });
  for (const auto& [split, in_cluster] : {std::pair{2, 1}, {8, 1}, {2, 2}, {8, 8}}) {
    TestArray d(f16, {8, 8});
    gemm(a, b, d,
         on_device({.tile = Tile{64, 16},
                    .cluster = Cluster{.k = in_cluster},
                    .consumers = cooperative,
                    .split_k = split}));
    EXPECT_TRUE(d.holds(constant(16)));
  }
}

TEST(Products, EqualCallsGiveEqualBits) {
  const auto a = TestArray(bf16, {70, 1024}).fill(normal(1));
  const auto b = TestArray(bf16, {1024, 72}, column_major).fill(normal(2));
  // The emulator runs blocks in one order, so it is asked for the others.
  const auto devices = device::has_gpu()
                           ? std::vector<std::string>(100, "cuda")
                           : std::vector<std::string>{"emulator:reversed", "emulator:shuffled:early"};
  for (const Config& config : every_schedule(small)) {
    TestArray d(f32, {70, 72});
    gemm(a, b, d, on_device(config));
    EXPECT_TRUE(d.holds(product(a, b), 1e-4));
    const std::string first = d.bytes();
    for (const std::string& device : devices) {
      gemm(a, b, d, {.config = config, .device = device});
      ASSERT_TRUE(d.bytes() == first) << to_string(config);
    }
  }
}

TEST(Products, WarpsThatHangBackChangeNoBit) {
  const auto a = TestArray(bf16, {120, 1280}).fill(normal(1));
  const auto b = TestArray(bf16, {1280, 136}, column_major).fill(normal(2));
  const Config all_at_once{
      .tile = Tile{128, 128}, .cluster = Cluster{}, .consumers = cooperative, .split_k = 5};
  Config in_turn = all_at_once;
  in_turn.max_sms = 2;
  TestArray d(f32, {120, 136});
  gemm(a, b, d, on_device(in_turn));
  EXPECT_TRUE(d.holds(product(a, b), 1e-4));
  const std::string first = d.bytes();
  for (int i = 0; i < (device::has_gpu() ? 100 : 2); ++i) {
    gemm(a, b, d.fill(constant(nan)), on_device(all_at_once));
    ASSERT_TRUE(d.bytes() == first);
  }
}

TEST(Products, TileCountsRoundEachWave) {
  const int sms = device_under_test().spec().sms;
  for (const int tiles : {1, sms - 1, sms, sms + 1, 2 * sms - 1, 2 * sms + 1}) {
    const int m = 64 * tiles - 56;
    const auto a =
        TestArray(bf16, {m, 576}).fill([](auto, auto row, auto k) { return k == 0 ? row % 5 : 1; });
    const auto b = TestArray(bf16, {576, 8}, column_major).fill(constant(1));
    TestArray d(f32, {m, 8});
    gemm(a, b, d,
         on_device(
             {.tile = Tile{64, 64}, .consumers = cooperative, .schedule = Schedule::stream_k, .split_k = 1}));
    EXPECT_TRUE(d.holds([](auto, auto row, auto) { return 575 + row % 5; })) << tiles;
  }
}

TEST(Products, BatchInvariantRowsKeepTheirBits) {
  constexpr int n = 136;
  const auto a = TestArray(bf16, {300, 1000}).fill(normal(1));
  const auto b = TestArray(bf16, {1000, n}, column_major).fill(normal(2));
  TestArray whole(f32, {300, n});
  gemm(a, b, whole, on_device({.batch_invariant = true}));
  ASSERT_TRUE(whole.holds(product(a, b), 1e-4));
  for (const auto& [first, rows, sms] : {std::array{7, 1, 132}, {100, 13, 3}, {31, 70, 1}}) {
    View part = a;
    part.data = static_cast<bfloat16*>(part.data) + int64_t{first} * 1000;
    part.shape[0] = rows;
    TestArray d(f32, {rows, n});
    gemm(part, b, d, on_device({.max_sms = sms, .batch_invariant = true}));
    EXPECT_TRUE(d.holds([&, first = first](auto, auto row, auto column) {
      return whole.at(0, first + row, column);
    })) << rows;
  }
}

TEST(Products, BatchInvariantRowSumsKeepTheirBitsOnEveryPath) {
  constexpr int m = 70, n = 304, k = 201;
  const auto a = TestArray(bf16, {m, k}).fill(normal(1));
  const auto b = TestArray(bf16, {k, n}).fill(normal(2));
  // One row suits TMA and has no order, where more rows are unaligned and may lie by columns.
  const auto row_sums = [&](int rows, Order order, std::optional<bool> repack) {
    View top = a;
    top.shape[0] = rows;
    TestArray d(f32, {rows, n}, order), sums(f32, {rows});
    gemm(
        top, b, [&](const Expr& acc) { return outputs(store(d, acc), store(sums, sum(acc * acc, 1))); },
        on_device({.repack = repack, .batch_invariant = true}));
    sums.bytes();
    return sums;
  };
  const TestArray whole = row_sums(m, row_major, false);
  const Filler expected = [&](auto... at) { return whole.at(at...); };
  EXPECT_TRUE(row_sums(1, row_major, {}).holds(expected));
  EXPECT_TRUE(row_sums(m, row_major, true).holds(expected));
  EXPECT_TRUE(row_sums(m, column_major, true).holds(expected));
  for (int row = 0; row < 8; ++row) {
    const View vector(static_cast<bfloat16*>(a.view().data) + row * k, {k});
    TestArray total(f32, {});
    gemm(
        vector, b, [&](const Expr& acc) { return store(total, sum(acc * acc)); },
        on_device({.batch_invariant = true}));
    EXPECT_TRUE(total.holds(constant(whole.at(0, 0, row)))) << row;
  }
}

TEST(Products, TheCallersWorkspaceNeedsNoClearing) {
  const Factors factors(64, 64, 4096);
  TestArray d(f32, {64, 64});
  Gemm call(factors.a, factors.b, d,
            on_device({.tile = Tile{64, 64}, .cluster = Cluster{}, .consumers = cooperative, .split_k = 8}));
  const int64_t bytes = workspace_bytes(call);
  ASSERT_GT(bytes, 0);
  TestArray workspace(u8, {bytes});
  call.options.workspace = {workspace.view().data, bytes - 1};
  EXPECT_THROW(gemm(call), std::invalid_argument);
  EXPECT_TRUE(d.untouched());
  call.options.workspace.bytes = bytes;
  for (int i = 0; i < 3; ++i) {
    gemm(call);
    EXPECT_TRUE(d.holds(product(factors.a, factors.b)));
    d.fill(constant(nan));
  }
  EXPECT_FALSE(workspace.untouched());
}

TEST(Products, HostVectors) {
  const std::vector<half> a{convert<half>(1), convert<half>(2), convert<half>(3), convert<half>(4)};
  std::vector<float> d{-1, -1, -1, -1, -1, -1};
  gemm({a, {2, 2}}, {a, {2, 2}, column_major}, {d.data(), {2, 2}, {3, 2}});
  EXPECT_EQ(d, (std::vector<float>{5, -1, 11, 11, -1, 25}));
}

}  // namespace
}  // namespace kukri::test
