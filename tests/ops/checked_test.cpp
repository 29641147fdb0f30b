// A sample of kernels that holds every kind of part, run with the emulator's checks for races and misuse.
#include <gmock/gmock.h>

#include "ops/array.hpp"
#include "ops/outlook.hpp"
#include "plan/source.hpp"

namespace kukri::test {
namespace {

using enum DType;
using enum Order;
using enum Consumers;

/// How every matrix of a call lies, which decides its loaders and nodes.
enum class Storage : uint8_t { aligned, shifted, spaced };

struct Sample {
  const char* name;
  Storage storage;
  Config config;
  std::vector<std::string> parts;  ///< What its source must name.
};

const Sample samples[] = {
    {"Cooperative",
     Storage::aligned,
     {.tile = Tile{128, 64}, .stages = 3, .consumers = cooperative},
     {"TmaLoader<", "TmaLoad<", "TmaStore<", ".team_warpgroups = 2"}},
    {"PingPong",
     Storage::aligned,
     {.tile = Tile{64, 48}, .stages = 2, .consumers = ping_pong},
     {"TmaLoader<", "TmaLoad<", "TmaStore<", ".teams = 2"}},
    {"Transposed", Storage::aligned, {.tile = Tile{16, 64}, .consumers = cooperative}, {"_swapped"}},
    {"Shifted",
     Storage::shifted,
     {.tile = Tile{64, 64}, .consumers = ping_pong, .repack = false},
     {"ShiftedLoader<", "DirectLoad<", "ElementStore<"}},
    {"Repacked",
     Storage::shifted,
     {.tile = Tile{64, 64}, .consumers = cooperative, .repack = true},
     {"kukri_repack", "TmaLoader<"}},
    {"Elements",
     Storage::spaced,
     {.tile = Tile{64, 64}, .consumers = cooperative, .repack = false},
     {"ElementLoader<", "DirectLoad<", "DirectStore<"}},
    {"AlignedWarps", Storage::aligned, {.tile = Tile{32, 48, 16}, .consumers = warp}, {"ChunkStore<"}},
    {"Warps", Storage::spaced, {.tile = Tile{32, 32, 16}, .consumers = warp}, {"WarpMainloop<"}},
};

class Checked : public ::testing::TestWithParam<Sample> {
 protected:
  void SetUp() override {
    if (device::has_gpu()) GTEST_SKIP() << "the arrays are on the GPU, where the emulator cannot read them";
  }

  static TestArray matrix(DType type, int64_t rows, int64_t columns) {
    const Storage storage = GetParam().storage;
    const int step = storage == Storage::spaced ? 2 : 1;
    return {type, {rows, columns}, {step * columns + (storage == Storage::shifted ? 1 : 0), step}};
  }

  static std::vector<Config> configs() {
    const Config& base = GetParam().config;
    if (base.consumers == warp) return {base};
    std::vector<Config> all = every_schedule(base);
    if (base.repack.value_or(true)) all.emplace_back(base).cluster = Cluster{2, 2};
    return all;
  }

  static std::string source_of(const Gemm& call) {
    const ops::Outlook outlook(call);
    const plan::Plan plan = plan::choose(outlook.problem, outlook.spec, call.options.config);
    std::string text;
    for (const jit::Source& source : plan::sources_of(outlook.problem, plan)) text += source.text;
    return text;
  }
};

TEST_P(Checked, EveryScheduleIsFreeOfFaults) {
  constexpr int m = 136, n = 152, k = 200;
  const auto a = matrix(bf16, m, k).fill(small_integers(1));
  const auto b = matrix(bf16, k, n).fill(small_integers(2));
  const auto c = matrix(f16, m, n).fill(small_integers(3));
  const auto bias = TestArray(f32, {n}).fill(small_integers(4));
  const auto scale = TestArray(f32, {m, 1}).fill(small_integers(5));
  const Filler ab = product(a, b);
  std::vector<double> y, row_sums(m), column_sums(n);
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) {
      y.push_back(ab(0, i, j) * scale.at(0, i, j) + bias.at(0, i, j) + c.at(0, i, j));
      row_sums[i] += y.back();
      column_sums[j] += y.back();
    }
  }
  const auto peak_at = static_cast<double>(std::ranges::max_element(y) - y.begin());

  for (const Config& config : configs()) {
    for (const char* device : {"emulator:checked:late", "emulator:checked:early:shuffled"}) {
      SCOPED_TRACE(to_string(config) + " on " + device);
      TestArray d = matrix(f32, m, n), rows(f32, {m}), columns(f32, {n}), peak(i64, {});
      const auto epilogue = [&](const Expr& acc) {
        const Expr x = acc * scale + bias + c;
        return outputs(store(d, x), store(rows, sum(x, 1)), store(columns, sum(x, 0)),
                       store(peak, argmax(x)));
      };
      const Gemm call(a, b, epilogue, {.config = config, .device = device});
      for (const std::string& part : GetParam().parts)
        ASSERT_THAT(source_of(call), ::testing::HasSubstr(part));
      gemm(call);
      EXPECT_TRUE(d.holds([&](auto, auto i, auto j) { return y[i * n + j]; }));
      EXPECT_TRUE(rows.holds([&](auto, auto, auto i) { return row_sums[i]; }));
      EXPECT_TRUE(columns.holds([&](auto, auto, auto j) { return column_sums[j]; }));
      EXPECT_TRUE(peak.holds(constant(peak_at)));
    }
  }
}

/// With no node that needs the whole team, the blocks of a cluster share out the finishing of a split tile.
TEST_P(Checked, SoAreTwoBsAndGroups) {
  constexpr int m = 136, n = 152, k = 200;
  const auto a = matrix(bf16, m, k).fill(small_integers(1));
  const auto b0 = matrix(bf16, k, n).fill(small_integers(2));
  const auto b1 = matrix(bf16, k, n).fill(small_integers(3));
  const Filler first = product(a, b0), second = product(a, b1);
  // A transposed kernel has no groups of columns.
  const bool groups = GetParam().config.tile->m > 16;
  std::vector<double> y;
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) y.push_back(first(0, i, j) - second(0, i, j));
    for (int j = 0; j < n && groups; j += 16) {
      const auto group = std::span(y).subspan(i * n + j, std::min(16, n - j));
      std::ranges::fill(group, std::ranges::max(group));
    }
  }

  for (const Config& config : configs()) {
    for (const char* device : {"emulator:checked:late:reversed", "emulator:checked:early"}) {
      TestArray d = matrix(f16, m, n);
      const auto epilogue = [&](const Expr& x0, const Expr& x1) {
        return store(d, groups ? reduce_groups("max", x0 - x1, 16) : x0 - x1);
      };
      gemm(a, b0, b1, epilogue, {.config = config, .device = device});
      EXPECT_TRUE(d.holds([&](auto, auto i, auto j) { return y[i * n + j]; }))
          << to_string(config) << " on " << device;
    }
  }
}

TEST(CheckedThin, ABlockTakesOneTileAfterAnother) {
  if (device::has_gpu()) GTEST_SKIP() << "the arrays are on the GPU, where the emulator cannot read them";
  constexpr int m = 150, n = 3, k = 600;
  const auto b = TestArray(f32, {k, n}).fill(small_integers(2));
  for (const int rows : {16, 64}) {
    const auto a = TestArray(f32, {m, k}, rows == 16 ? Axes{k, 1} : Axes{1, m}).fill(small_integers(1));
    const Filler ab = product(a, b);
    for (const int pieces : {1, 2}) {
      TestArray d(f32, {m, n}), columns(f32, {n});
      gemm(a, b, [&](const Expr& acc) { return outputs(store(d, acc), store(columns, sum(acc, 0))); },
           {.config = {.tile = Tile{rows, 4}, .split_k = pieces, .max_sms = 2},
            .device = "emulator:checked:early:shuffled"});
      EXPECT_TRUE(d.holds(ab)) << rows << " rows in " << pieces;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, Checked, ::testing::ValuesIn(samples),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace kukri::test
