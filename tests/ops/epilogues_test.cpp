// Epilogues, under every schedule and on every path.
#include <gmock/gmock.h>

#include <numeric>

#include "jit/compile.hpp"
#include "ops/array.hpp"

namespace kukri::test {
namespace {

using enum DType;
using enum Order;
using enum Consumers;

constexpr double inf = std::numeric_limits<double>::infinity();
const Config by_large_warps{.tile = Tile{32, 32, 16}, .consumers = warp};

/// Cooperative, ping-pong, transposed, and by single warps.
class Paths : public ::testing::TestWithParam<Config> {
 protected:
  static std::vector<Config> configs() {
    return GetParam().consumers == warp ? std::vector{GetParam()} : every_schedule(GetParam());
  }
};

INSTANTIATE_TEST_SUITE_P(Epilogues, Paths,
                         ::testing::Values(Config{.tile = Tile{128, 64}, .consumers = cooperative},
                                           Config{.tile = Tile{128, 48}, .consumers = ping_pong},
                                           Config{.tile = Tile{16, 64}, .consumers = cooperative},
                                           by_large_warps),
                         [](const auto& info) { return std::to_string(info.index); });

TEST_P(Paths, OperandsOfEveryKind) {
  for (const bool ones : {true, false}) {
    const int m = ones ? 128 : 137, n = ones ? 256 : 200, k = ones ? 64 : 264;
    const auto values = [&](int seed) { return ones ? constant(1) : small_integers(seed); };
    const auto a = TestArray(bf16, {m, k}).fill(values(1));
    const auto b = TestArray(bf16, {k, n}, column_major).fill(values(2));
    const auto vector = TestArray(f16, {n}).fill(values(3));
    const auto c1 = TestArray(bf16, {m, n}).fill(values(4));
    const auto c2 = TestArray(i32, {m, n}, column_major).fill(values(5));
    const auto scale = TestArray(f64, {m, 1}).fill(values(6));
    const Filler ab = product(a, b);
    for (const Config& config : configs()) {
      TestArray d(f32, {m, n});
      gemm(
          a, b,
          [&](const Expr& acc) {
            return store(d, acc * scale.view() + vector.view() + c1.view() + c2.view());
          },
          on_device(config));
      const Filler expected = [&](auto... at) {
        return ab(at...) * scale.at(at...) + vector.at(at...) + c1.at(at...) + c2.at(at...);
      };
      EXPECT_TRUE(d.holds(ones ? constant(67) : expected)) << to_string(config);
    }
  }
}

TEST_P(Paths, ReductionsAlongEveryAxis) {
  constexpr int m = 137, n = 150;
  const Factors factors(m, n, 264);
  std::vector<double> exact(size_t{m} * n);
  const Filler ab = product(factors.a, factors.b);
  for (int i = 0; i < m * n; ++i) exact[i] = ab(0, i / n, i % n);
  // Clipping makes ties, and the padding's zeros would win the max and the argmin.
  const auto line = [&](int64_t first, int step, int count, double low, double high) {
    std::vector<double> values(count);
    for (int i = 0; i < count; ++i) values[i] = std::clamp(exact[first + int64_t{i} * step], low, high);
    return values;
  };
  const auto first_least = [](const std::vector<double>& x) {
    return double(std::ranges::min_element(x) - x.begin());
  };
  for (const Config& config : configs()) {
    TestArray sums(f32, {n}), peaks(f32, {m}), in_row(i64, {m}), in_column(i64, {n}), where(i64, {}),
        norms(f32, {m});
    gemm(
        factors.a, factors.b,
        [&](const Expr& acc) {
          const Expr y = maximum(acc, -100) + 1000;
          return outputs(store(sums, sum(y, 0)), store(peaks, max(acc - 5000, 1)),
                         store(in_row, argmin(y, 1)), store(in_column, argmin(y, 0)), store(where, argmin(y)),
                         store(norms, logsumexp(acc, -1)));
        },
        on_device(config));
    SCOPED_TRACE(to_string(config));
    EXPECT_TRUE(sums.holds([&](auto, auto, auto j) {
      const auto x = line(j, n, m, -100, inf);
      return std::accumulate(x.begin(), x.end(), 1000.0 * m);
    }));
    EXPECT_TRUE(peaks.holds(
        [&](auto, auto, auto i) { return std::ranges::max(line(i * n, 1, n, -inf, inf)) - 5000; }));
    EXPECT_TRUE(in_row.holds([&](auto, auto, auto i) { return first_least(line(i * n, 1, n, -100, inf)); }));
    EXPECT_TRUE(in_column.holds([&](auto, auto, auto j) { return first_least(line(j, n, m, -100, inf)); }));
    EXPECT_TRUE(where.holds(constant(first_least(line(0, 1, m * n, -100, inf)))));
    EXPECT_TRUE(norms.holds(
        [&](auto, auto, auto i) {
          double total = 0;
          for (const double x : line(i * n, 1, n, -inf, inf)) total += std::exp(x);
          return std::log(total);
        },
        1e-5));
  }
}

TEST_P(Paths, TwoBsAndIndices) {
  constexpr int m = 70, n = 136, k = 200;
  const auto a = TestArray(bf16, {2, m, k}).fill(small_integers(1));
  const auto gate = TestArray(bf16, {k, n}).fill(small_integers(2));
  const auto up = TestArray(bf16, {k, n}, {n + 8, 1}).fill(small_integers(3));
  const Filler g = product(a, gate), u = product(a, up);
  for (const Config& config : configs()) {
    TestArray d(f32, {2, m, n});
    gemm(
        a, gate, up,
        [&](const Expr& x, const Expr& y) {
          return store(d, where(column_index(x) <= row_index(x), relu(x) * y, y));
        },
        on_device(config));
    EXPECT_TRUE(d.holds([&](auto batch, auto row, auto column) {
      return (column <= row ? std::max(g(batch, row, column), 0.0) : 1) * u(batch, row, column);
    })) << to_string(config);
  }
}

TEST(Epilogues, RunOnceOnTheFinishedSum) {
  const auto a = TestArray(bf16, {5, 8200}).fill(constant(1));
  const auto b =
      TestArray(bf16, {8200, 136}, column_major).fill([](auto, auto k, auto) { return k < 4096 ? -1 : 1; });
  const auto c = TestArray(f32, {5, 136}).fill(constant(2));
  for (const int split : {0, 1, 2, 3, 7, 200}) {
    Config config{.tile = Tile{16, 64}, .consumers = cooperative};
    split == 0 ? void(config.schedule = Schedule::stream_k) : void(config.split_k = split);
    TestArray d(f32, {5, 136});
    gemm(a, b, [&](const Expr& acc) { return store(d, relu(acc - 3)); },
         {.c = c, .config = config, .device = device_name()});
    EXPECT_TRUE(d.holds(constant(7))) << split;
  }
}

TEST(Epilogues, ReductionsIgnoreWhatTheirOutputsHeld) {
  for (const auto& [m, k] : {std::pair{130, 16}, {8, 8}}) {
    const auto a = TestArray(bf16, {m, k}).fill(constant(-1));
    const auto b = TestArray(bf16, {k, 8}).fill(constant(1));
    auto peaks = TestArray(f32, {m}).fill(constant(1e30));
    auto sums = TestArray(f32, {8}).fill(constant(1e30));
    auto largest = TestArray(f32, {}).fill(constant(1e30));
    for (int call = 0; call < 2; ++call) {
      gemm(
          a, b,
          [&](const Expr& acc) {
            return outputs(store(peaks, max(acc, 1)), store(sums, sum(acc, 0)),
                           store(largest, max(abs(acc))));
          },
          on_device());
      EXPECT_TRUE(peaks.holds(constant(-k)));
      EXPECT_TRUE(sums.holds(constant(-k * m)));
      EXPECT_TRUE(largest.holds(constant(k)));
    }
  }
}

TEST(Epilogues, ReductionsWithAndAcrossABatch) {
  const auto a = TestArray(bf16, {3, 70, 9}).fill([](auto batch, auto row, auto) {
    return batch == 1 && row == 66 ? 9 : batch;
  });
  const auto b = TestArray(bf16, {9, 20}).fill([](auto, auto, auto column) { return column == 11 ? 2 : 1; });
  TestArray each(f32, {3, 20}), all(f32, {20}), count(i64, {3}), where(i64, {});
  gemm(
      a, b,
      [&](const Expr& acc) {
        return outputs(store(each, sum(acc, 1)), store(all, sum(acc, 0, 1)), store(count, sum(acc > 9, 1, 2)),
                       store(where, argmax(acc)));
      },
      on_device(small));
  EXPECT_TRUE(each.holds([](auto, auto batch, auto column) {
    return 9 * (70 * batch + (batch == 1 ? 8 : 0)) * (column == 11 ? 2 : 1);
  }));
  EXPECT_TRUE(all.holds([](auto, auto, auto column) { return 9 * 218 * (column == 11 ? 2 : 1); }));
  EXPECT_TRUE(count.holds([](auto, auto, auto batch) { return std::array{0, 69 + 20, 70 * 20}[batch]; }));
  EXPECT_TRUE(where.holds(constant((70 + 66) * 20 + 11)));
}

TEST(Epilogues, ReductionsOfNothingAndOfSpecialValues) {
  const auto b = TestArray(bf16, {8, 100}).fill(constant(0));
  TestArray sums(f32, {100});
  gemm(
      View(static_cast<bfloat16*>(nullptr), {0, 8}), b,
      [&](const Expr& acc) { return store(sums, sum(acc, 0)); }, on_device());
  EXPECT_TRUE(sums.holds(constant(0)));

  const auto a = TestArray(bf16, {4, 8}).fill(constant(0));
  const auto x = TestArray(f32, {4, 100}).fill([](auto, auto row, auto column) {
    return std::array{-inf, column == 70 || column == 90 ? nan : inf, column == 80 ? inf : 1, -1000.0}[row];
  });
  TestArray peaks(f32, {4}), places(i64, {4}), norms(f32, {4});
  gemm(
      a, b,
      [&](const Expr& acc) {
        const Expr y = acc + x.view();
        return outputs(store(peaks, max(y, 1)), store(places, argmax(y, 1)), store(norms, logsumexp(y, 1)));
      },
      on_device(small));
  EXPECT_TRUE(peaks.holds([](auto, auto, auto i) { return std::array{-inf, nan, inf, -1000.0}[i]; }));
  EXPECT_TRUE(places.holds([](auto, auto, auto i) { return std::array{0, 70, 80, 0}[i]; }));
  EXPECT_TRUE(norms.holds(
      [](auto, auto, auto i) { return std::array{-inf, nan, inf, std::log(100) - 1000}[i]; }, 1e-6));
}

TEST(Epilogues, GroupsAreReducedAndRebroadcast) {
  const Factors factors(40, 300, 128);
  const Filler ab = product(factors.a, factors.b);
  for (const Config& config : every_schedule({.tile = Tile{64, 128}, .consumers = cooperative})) {
    TestArray d(f32, {40, 300});
    gemm(
        factors.a, factors.b,
        [&](const Expr& acc) { return store(d, acc - reduce_groups("max", acc - 999, 128)); },
        on_device(config));
    EXPECT_TRUE(d.holds([&](auto, auto row, auto column) {
      double peak = -inf;
      for (auto j = column / 128 * 128; j < std::min(column / 128 * 128 + 128, 300L); ++j)
        peak = std::max(peak, ab(0, row, j));
      return ab(0, row, column) - peak + 999;
    }));
  }
}

TEST(Epilogues, SpecialValuesStayInTheirRows) {
  constexpr std::array firsts{nan, inf, -inf, 100.0, -100.0};
  const auto a =
      TestArray(bf16, {5, 8}).fill([&](auto, auto row, auto k) { return k == 0 ? firsts[row] : 0; });
  const auto b = TestArray(bf16, {8, 9}).fill(constant(1));
  TestArray relus(f32, {5, 9}), gelus(f16, {5, 9}), silus(f16, {5, 9}), bytes(i8, {5, 9});
  gemm(
      a, b,
      [&](const Expr& acc) {
        return outputs(store(relus, relu(acc)), store(gelus, gelu(acc)), store(silus, silu(acc)),
                       store(bytes, acc * 2));
      },
      on_device(small));
  EXPECT_TRUE(relus.holds([](auto, auto row, auto) { return std::array{nan, inf, 0.0, 100.0, 0.0}[row]; }));
  for (TestArray* smooth : {&gelus, &silus}) {
    EXPECT_TRUE(
        smooth->holds([](auto, auto row, auto) { return std::array{nan, inf, nan, 100.0, 0.0}[row]; }));
  }
  EXPECT_TRUE(bytes.holds([](auto, auto row, auto) { return std::array{0, 127, -128, 127, -128}[row]; }));
}

TEST(Epilogues, IntegersStayExact) {
  const Factors factors(8, 8, 8);
  TestArray d(i64, {8, 8});
  gemm(
      factors.a, factors.b, [&](const Expr& acc) { return store(d, acc.astype(i32) * 2 + ((1 << 24) + 1)); },
      on_device());
  const Filler ab = product(factors.a, factors.b);
  EXPECT_TRUE(d.holds([&](auto... at) { return 2 * ab(at...) + (1 << 24) + 1; }));
}

TEST(Epilogues, TheIndexOfEqualExtremeIntegersIsTheFirst) {
  const Factors factors(8, 8, 8);
  TestArray in_row(i64, {8}), in_column(i32, {8});
  gemm(
      factors.a, factors.b,
      [&](const Expr& acc) {
        const Expr masked = where(acc > 1000, 0, highest<int64_t>);
        return outputs(store(in_row, argmin(masked, 1)), store(in_column, argmax(-masked - 1, 0)));
      },
      on_device());
  EXPECT_TRUE(in_row.holds(constant(0)));
  EXPECT_TRUE(in_column.holds(constant(0)));
}

TEST(Epilogues, NewValuesAndAddressesNeverRecompile) {
  const Factors factors(64, 64, 64);
  const Filler ab = product(factors.a, factors.b);
  int64_t compiles = 0;
  for (const int round : {0, 1, 2}) {
    const auto bias = TestArray(f32, {64}, {1}, round).fill(constant(round));
    TestArray d(f32, {64, 64});
    gemm(
        factors.a, factors.b,
        [&](const Expr& acc) { return store(d, acc * (round == 1 ? Expr(0.5) : Expr(round)) + bias.view()); },
        {.alpha = round + 1.0, .device = device_name()});
    EXPECT_TRUE(
        d.holds([&](auto... at) { return (round + 1) * ab(at...) * (round == 1 ? 0.5 : round) + round; }));
    if (round == 0) compiles = jit::compile_count();
  }
  EXPECT_EQ(jit::compile_count(), compiles);
}

TEST(Epilogues, AUsersFunctionRunsAndItsErrorsNameItsLines) {
  const Factors factors(20, 24, 8);
  const Filler ab = product(factors.a, factors.b);
  TestArray d(f32, {20, 24});
  const auto run = [&](const std::string& body) {
    const Function softsign("softsign", {"x", "s"}, body);
    gemm(factors.a, factors.b, [&](const Expr& acc) { return store(d, softsign(acc, 2)); }, on_device());
  };
  EXPECT_THAT([&] { run("float t = s + fabsf(x);\nreturn x / typo;"); },
              ::testing::ThrowsMessage<std::exception>(::testing::ContainsRegex("softsign.2.*typo")));
  EXPECT_TRUE(d.untouched());
  run("float t = s + fabsf(x);\nreturn x / max(t, __expf(0.0F));  // done");
  EXPECT_TRUE(d.holds([&](auto... at) { return ab(at...) / (2 + std::abs(ab(at...))); }, 1e-6));
}

}  // namespace
}  // namespace kukri::test
