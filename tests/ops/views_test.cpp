// Any pointer, strides, batch and extent.
#include <sys/mman.h>

#include "ops/array.hpp"

namespace kukri::test {
namespace {

using enum DType;
using enum Order;
using enum Consumers;

const Config by_blocks{.tile = Tile{64, 64}, .consumers = cooperative, .repack = false};
const Config by_copies{.tile = Tile{64, 64}, .consumers = cooperative, .repack = true};
const Config by_warps{.tile = Tile{16, 16, 16}, .consumers = warp};
const std::array every_path{by_blocks, by_copies, by_warps};

TEST(Views, EachArrayMovedByOneElement) {
  for (int moved = -1; moved < 5; ++moved) {
    const auto array = [&](int which, const Axes& shape, const Axes& strides) {
      return TestArray(f16, shape, strides, which == moved ? 1 : 0);
    };
    const auto a = array(0, {33, 72}, {72, 1}).fill(constant(1));
    const auto b = array(1, {72, 17}, {1, 72}).fill(constant(1));
    const auto c = array(2, {33, 17}, {24, 1}).fill(constant(1));
    auto d = array(3, {33, 17}, {24, 1});
    const auto bias = array(4, {17}, {1}).fill([](auto, auto, auto column) { return column; });
    gemm(a, b, [&](const Expr& acc) { return store(d, acc + bias.view()); },
         {.c = c, .config = by_blocks, .device = device_name()});
    EXPECT_TRUE(d.holds([](auto, auto, auto column) { return 73 + column; })) << moved;
  }
}

TEST(Views, ARowThatEndsInsideAChunkLeavesItsNeighbours) {
  const Factors factors(64, 21, 64);
  TestArray d(bf16, {64, 21}, {64, 1});
  gemm(factors.a, factors.b, d, on_device(by_blocks));
  EXPECT_TRUE(d.holds(product(factors.a, factors.b)));
}

TEST(Views, EveryOutputTypeAtAnOddPitch) {
  const Factors factors(70, 131, 16);
  for (const DType type : {bf16, f32, f64, i8}) {
    TestArray d(type, {70, 131}, {133, 1}, 1);
    gemm(factors.a, factors.b, d, on_device(by_blocks));
    EXPECT_TRUE(d.holds(product(factors.a, factors.b))) << name_of(type);
  }
}

TEST(Views, ANarrowOperandThatLiesAlongItsExtent) {
  const auto a = TestArray(bf16, {24, 200}, column_major).fill(small_integers(1));
  const auto b = TestArray(bf16, {200, 1032}, column_major).fill(small_integers(2));
  for (const Config& config : {by_blocks, by_copies}) {
    TestArray d(f32, {24, 1032});
    gemm(a, b, d, on_device(config));
    EXPECT_TRUE(d.holds(product(a, b))) << to_string(config);
  }
}

TEST(Views, NewStridesAtTheSameAddresses) {
  const auto memory = TestArray(bf16, {256}).fill([](auto, auto, auto i) { return i; });
  const auto b = TestArray(bf16, {8, 8}, column_major).fill(constant(1));
  TestArray d(f32, {2, 8});
  for (const int64_t pitch : {16, 8, 64}) {
    gemm(View(memory.view().data, bf16, {2, 8}, {pitch, 1}), b, d, on_device(by_blocks));
    EXPECT_TRUE(d.holds([&](auto, auto row, auto) { return 28 + 8 * row * pitch; }));
  }
}

TEST(Views, DMayBeC) {
  const Factors factors(130, 200, 128);
  for (const Config& config : every_schedule(by_blocks)) {
    auto d = TestArray(f32, {130, 200}).fill(small_integers(3));
    gemm(factors.a, factors.b, d, {.c = d, .config = config, .device = device_name()});
    const Filler ab = product(factors.a, factors.b);
    EXPECT_TRUE(d.holds([&](auto... at) { return ab(at...) + small_integers(3)(at...); }))
        << to_string(config);
  }
}

/// Each kind of strides needs kernels of its own, so a seed fixes the kinds and then draws many cases.
class RandomViews : public ::testing::TestWithParam<int> {
 protected:
  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  /// Kinds 0 and 1 are aligned, 2 and 3 have any pitch, and 4 has any strides. Odd kinds lie by columns.
  TestArray array(DType type, int batches, int rows, int columns, int kind, bool input) {
    const int length = kind % 2 == 0 ? columns : rows;
    const int step = kind == 4 ? std::array{-1, 2, -3}[between(0, 2)] : 1;
    int pitch =
        kind < 2 ? round_up(length, 8) + 8 * between(0, 2) : (length * std::abs(step) + between(0, 5)) | 1;
    const int matrix = pitch * (rows + columns - length) + (kind < 2 ? 8 : between(0, 3));
    if (kind >= 2) pitch *= std::array{1, 1, -1, input ? 0 : 1}[between(0, 3)];
    const Axes strides{input && between(0, 3) == 0 ? 0 : matrix, kind % 2 == 0 ? pitch : step,
                       kind % 2 == 0 ? step : pitch};
    return {type, {batches, rows, columns}, strides, kind < 2 ? 0 : between(0, 7)};
  }

 private:
  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};

TEST_P(RandomViews, MatchTheExactProduct) {
  const int seed = GetParam();
  const std::array tiles{Tile{64, 64}, Tile{128, 96}, Tile{16, 128}, Tile{64, 16}};
  const auto configs = every_schedule({.tile = tiles[seed % 4],
                                       .consumers = seed % 3 == 2 ? ping_pong : cooperative,
                                       .repack = seed % 3 == 1});
  for (int round = 0; round < 12; ++round) {
    const int batches = seed % 2 == 0 ? 1 : between(2, 3);
    const int m = between(8, 150), n = between(8, 150), k = between(2, 300);
    const auto a = array(bf16, batches, m, k, (seed + 2) % 5, true).fill(small_integers(round));
    const auto b =
        array(bf16, batches, k, n, (2 * seed + seed / 5 + 3) % 5, true).fill(small_integers(round + 99));
    auto d = array(f32, batches, m, n, (3 * seed + 2) % 5, false);
    const Config config = round == 11 ? by_warps : configs[round % configs.size()];
    gemm(a, b, d, on_device(config));
    EXPECT_TRUE(d.holds(product(a, b))) << m << "x" << n << "x" << k << ", " << to_string(config);
  }
}

INSTANTIATE_TEST_SUITE_P(Views, RandomViews, ::testing::Range(0, 12));

TEST(Views, BatchAxesBroadcastAsInNumPy) {
  // No two of these axes can be merged, and the second case has more than a tensor map can hold.
  for (const auto& [a_shape, b_shape, shape] :
       {std::array<Axes, 3>{{{2, 1, 2, 9, 24}, {3, 1, 24, 16}, {2, 3, 2, 9, 16}}},
        {{{2, 1, 2, 1, 9, 24}, {3, 1, 2, 24, 16}, {2, 3, 2, 2, 9, 16}}}}) {
    const auto a = TestArray(bf16, a_shape).fill([](auto batch, auto, auto) { return batch + 1; });
    const auto b = TestArray(bf16, b_shape).fill([](auto batch, auto, auto) { return 2 * batch + 7; });
    const int last = shape.size() == 6 ? 2 : 1;
    for (const Config& config : {by_blocks, by_warps}) {
      TestArray d(f32, shape);
      gemm(a, b, d, on_device(config));
      EXPECT_TRUE(d.holds([&](auto batch, auto, auto) {
        const auto outer = batch / last;
        return 24 * (outer / 6 * 2 + outer % 2 + 1) * (2 * (outer / 2 % 3 * last + batch % last) + 7);
      }));
    }
  }
}

TEST(Views, VectorsAsInNumPy) {
  const auto x = TestArray(bf16, {40}).fill([](auto, auto, auto k) { return k; });
  const auto stack = TestArray(bf16, {3, 40, 40}).fill([](auto batch, auto row, auto column) {
    return row == (column + 1) % 40 ? batch + 1 : 0;
  });
  TestArray left(f32, {3, 40}), right(f32, {3, 40}), dot(f32, {});
  gemm(x, stack, left, on_device(by_blocks));
  gemm(stack, x, right, on_device(by_blocks));
  gemm(x, x, dot, on_device());
  EXPECT_TRUE(left.holds([](auto, auto batch, auto i) { return (batch + 1) * ((i + 1) % 40); }));
  EXPECT_TRUE(right.holds([](auto, auto batch, auto i) { return (batch + 1) * ((i + 39) % 40); }));
  EXPECT_TRUE(dot.holds(constant(20540)));
}

TEST(Views, MoreMatricesThanAGridAxisHolds) {
  const auto a = TestArray(bf16, {65537, 8, 8}).fill([](auto batch, auto, auto) { return batch % 61 + 1; });
  const auto b = TestArray(bf16, {65537, 8, 8}).fill(constant(1));
  TestArray d(bf16, {65537, 8, 8});
  gemm(a, b, d, on_device());
  EXPECT_TRUE(d.holds([](auto batch, auto, auto) { return 8 * (batch % 61 + 1); }));
}

TEST(Views, AVeryLongRowOfTiles) {
  const int64_t n = (int64_t{1} << (device::has_gpu() ? 21 : 14)) + 8;
  const auto a = TestArray(bf16, {8, 8}).fill(constant(1));
  const auto b = TestArray(bf16, {8, n}).fill([](auto, auto, auto column) { return column % 7; });
  for (const bool transposed : {false, true}) {
    TestArray d(bf16, {8, n});
    transposed ? gemm(b.view().transposed(), a, d.view().transposed(), on_device())
               : gemm(a, b, d, on_device());
    EXPECT_TRUE(d.holds([](auto, auto, auto column) { return 8 * (column % 7); }));
  }
}

TEST(Views, OffsetsPast32Bits) {
  const auto b = TestArray(bf16, {64, 8}, column_major).fill(constant(1));
  for (const int64_t pitch : {(1 << 30) + 64, (1 << 30) + 65}) {
    const device::Buffer memory = device_under_test().allocate((2 * pitch + 128) * 2);
    for (int row = 0; row < 3; ++row) {
      const std::vector<bfloat16> values(64, convert<bfloat16>(row + 1));
      device_under_test().copy(static_cast<bfloat16*>(memory.data()) + row * pitch, values.data(), 128,
                               nullptr);
      device_under_test().synchronize(nullptr);
    }
    for (const Config& config : every_path) {
      TestArray d(f32, {3, 8});
      gemm(View(memory.data(), bf16, {3, 64}, {pitch, 1}), b, d, on_device(config));
      EXPECT_TRUE(d.holds([](auto, auto row, auto) { return 64 * (row + 1); }));
    }
  }
}

/// Only host memory can be put against a page that faults, so this one always runs on the emulator.
TEST(Views, NothingIsReadPastAnUnmappedPage) {
  constexpr int64_t room = 1 << 16;
  auto* const pages =
      static_cast<char*>(mmap(nullptr, 3 * room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + room, room, PROT_READ | PROT_WRITE), 0);
  auto* const ones = reinterpret_cast<bfloat16*>(pages + room);
  std::fill_n(ones, room / 2, convert<bfloat16>(1));
  for (const Config& config : every_path) {
    for (const bool at_end : {false, true}) {
      const auto start = [&](int64_t elements) { return at_end ? ones + room / 2 - elements : ones; };
      std::vector<float> d(size_t{129} * 257);
      gemm({start(129L * 65), {129, 65}}, {start(65L * 257), {65, 257}}, {d, {129, 257}},
           {.config = config, .device = "emulator"});
      EXPECT_EQ(d, std::vector<float>(d.size(), 65));
    }
  }
  munmap(pages, 3 * room);
}

TEST(Views, EmptyExtents) {
  const auto nothing = [](const Axes& shape) { return View(static_cast<bfloat16*>(nullptr), shape); };
  const auto c = TestArray(f32, {3, 5}).fill(constant(4));
  const auto bias = TestArray(f32, {5}).fill([](auto, auto, auto column) { return column - 3; });
  TestArray d(f32, {3, 5});
  gemm(nothing({3, 0}), nothing({0, 5}), [&](const Expr& acc) { return store(d, relu(acc + bias.view())); },
       {.c = c, .beta = 0.5, .device = device_name()});
  EXPECT_TRUE(d.holds([](auto, auto, auto column) { return std::max(column - 1, 0L); }));

  const auto ones = TestArray(bf16, {4, 4}).fill(constant(1));
  TestArray guarded(f32, {4, 4});
  const auto empty = [&](const Axes& shape) {
    return View(guarded.view().data, f32, shape, packed_strides(shape));
  };
  gemm(nothing({0, 4}), ones, empty({0, 4}), on_device());
  gemm(ones, nothing({4, 0}), empty({4, 0}), on_device());
  gemm(nothing({0, 4, 4}), ones, empty({0, 4, 4}), on_device());
  EXPECT_TRUE(guarded.untouched());
}

}  // namespace
}  // namespace kukri::test
