// Every generation's mainloop, in every type: on the GPU if there is one, else on that generation's emulator,
// under its checks.
#include <gmock/gmock.h>

#include <numbers>

#include "ops/array.hpp"

namespace kukri::test {
namespace {

using enum DType;
using enum Order;
using enum Schedule;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

struct Method {
  int arch;
  DType type;
  std::optional<Precision> precision;
};

Options options_for(const Method& method, Config config = {}) {
  const std::string arch = "sm" + std::to_string(method.arch);
  if (device::has_gpu()) config.arch = arch;
  config.precision = method.precision;
  return {.config = config, .device = device::has_gpu() ? "cuda" : "emulator:checked:" + arch};
}

class Generations : public ::testing::TestWithParam<Method> {
 protected:
  void SetUp() override {
    if (device_under_test().spec().arch < GetParam().arch) GTEST_SKIP() << "needs a newer GPU";
  }
};

INSTANTIATE_TEST_SUITE_P(Atoms, Generations,
                         ::testing::Values(Method{70, f16}, Method{75, f16}, Method{75, bf16},
                                           Method{80, bf16}, Method{86, f32},
                                           Method{89, f32, Precision::tf32}, Method{80, f64}),
                         [](const auto& info) { return std::to_string(info.index); });

TEST_P(Generations, BothOrdersUnderEverySchedule) {
  const DType type = GetParam().type;
  constexpr int m = 139, n = 75, k = 203;
  for (const bool k_major : {true, false}) {
    const auto a = TestArray(type, {m, k}, k_major ? Axes{208, 1} : Axes{1, 144}).fill(small_integers(1));
    const auto b = TestArray(type, {k, n}, k_major ? Axes{1, 208} : Axes{80, 1}).fill(small_integers(2));
    const Tile tile{128, 64, type == f64 ? 16 : 32};
    for (const Config& config : {Config{.tile = tile, .schedule = data_parallel, .max_sms = 1},
                                 Config{.tile = tile, .stages = 2, .split_k = 3},
                                 Config{.tile = tile, .stages = 2, .schedule = stream_k, .max_sms = 3}}) {
      TestArray d(type, {m, n});
      gemm(a, b, d, options_for(GetParam(), config));
      EXPECT_TRUE(d.holds(product(a, b))) << k_major << " " << to_string(config);
    }
  }
}

TEST_P(Generations, AnyStridesInBatchesAndBySingleWarps) {
  const DType type = GetParam().type;
  const auto a = TestArray(type, {2, 21, 37}, {2000, -77, 2}, 1).fill(small_integers(1));
  const auto b = TestArray(type, {37, 70}, {71, 1}, 3).fill(small_integers(2));
  for (const Config& config :
       {Config{.tile = Tile{16, 64, 16}, .repack = false}, Config{.consumers = Consumers::warp}}) {
    TestArray d(f32, {2, 21, 70});
    gemm(a, b, d, options_for(GetParam(), config));
    EXPECT_TRUE(d.holds(product(a, b))) << to_string(config);
  }
}

TEST(Multistage, OperandsOfEveryKindUnderStreamK) {
  const auto ones = [](DType type, const Axes& shape) { return TestArray(type, shape).fill(constant(1)); };
  const auto a = ones(bf16, {128, 64}), b = ones(bf16, {64, 256});
  const auto vector = ones(f16, {256}), c1 = ones(bf16, {128, 256}), c2 = ones(i32, {128, 256});
  TestArray d(bf16, {128, 256}), sums(f32, {256}), peaks(f32, {128});
  gemm(
      a, b,
      [&](const Expr& acc) {
        const Expr y = acc + vector.view() + c1.view() + c2.view();
        return outputs(store(d, y), store(sums, sum(y, 0)), store(peaks, max(y, 1)));
      },
      options_for({std::min(80, device_under_test().spec().arch)},
                  {.tile = Tile{128, 64, 16}, .schedule = stream_k, .max_sms = 5}));
  EXPECT_TRUE(d.holds(constant(67)));
  EXPECT_TRUE(sums.holds(constant(67 * 128)));
  EXPECT_TRUE(peaks.holds(constant(67)));
}

TEST(Multistage, TwoRepackedBsInDeepStages) {
  const auto a = TestArray(f16, {9, 301}).fill(small_integers(1));
  const auto b0 = TestArray(f16, {301, 131}).fill(small_integers(2));
  const auto b1 = TestArray(f16, {301, 131}).fill(small_integers(3));
  TestArray d(f32, {9, 131});
  gemm(
      a, b0, b1, [&](const Expr& x, const Expr& y) { return store(d, x - 2 * y); },
      options_for({std::min(80, device_under_test().spec().arch)},
                  {.tile = Tile{16, 64, 32}, .stages = 7, .schedule = data_parallel, .repack = true}));
  const Filler x = product(a, b0), y = product(a, b1);
  EXPECT_TRUE(d.holds([&](auto... at) { return x(at...) - 2 * y(at...); }));
}

TEST(WideTypes, Fp32TimesTheIdentityIsExact) {
  using Limits = std::numeric_limits<float>;
  const std::array special{Limits::max(), -Limits::max(), Limits::denorm_min(), Limits::min() / 3};
  Filler random = normal(1);
  const auto a = TestArray(f32, {70, 96}).fill([&](int64_t batch, int64_t row, int64_t column) {
    return (row + column) % 5 == 0 ? special[column % 4] : random(batch, row, column);
  });
  const auto identity = TestArray(f32, {96, 96}).fill([](auto, auto i, auto j) { return i == j; });
  TestArray d(f32, {70, 96});
  gemm(a, identity, d, on_device());
  EXPECT_TRUE(d.holds([&](auto... at) { return a.at(at...); }));
}

TEST(WideTypes, Tf32RoundsItsInputsToNearest) {
  if (device_under_test().spec().arch < 80) GTEST_SKIP() << "needs Ampere";
  const auto a = TestArray(f32, {16, 16}).fill(constant(1 + 0x1p-11 + 0x1p-12));
  const auto b = TestArray(f32, {16, 16}).fill(constant(1));
  TestArray d(f32, {16, 16});
  gemm(a, b, d, on_device({.precision = Precision::tf32}));
  EXPECT_TRUE(d.holds(constant(16 * (1 + 0x1p-10))));
}

TEST(WideTypes, AnFp64EpilogueComputesInFp64) {
  constexpr int m = 70, n = 90;
  const auto a = TestArray(f64, {m, 100}).fill(normal(1)), b = TestArray(f64, {100, n}).fill(normal(2));
  const auto c = TestArray(f64, {m, n}).fill(normal(3));
  const Filler ab = product(a, b);
  const auto y = [&](int64_t row, int64_t column) {
    const double x = 0.1 * ab(0, row, column) + 0.3 * c.at(0, row, column) + 0.7;
    return x * std::erfc(-x / std::numbers::sqrt2) / 2;
  };
  for (const auto precision : {std::optional<Precision>(), std::optional(Precision::fma)}) {
    TestArray d(f64, {m, n}), norms(f64, {n}), best(i64, {m});
    gemm(a, b,
         [&](const Expr& acc) {
           const Expr value = gelu(acc + 0.7);
           EXPECT_EQ(sum(value).result_type(f16), f64);
           return outputs(store(d, value), store(norms, logsumexp(value, 0)), store(best, argmax(value, 1)));
         },
         {.alpha = 0.1,
          .c = c,
          .beta = 0.3,
          .config = {.tile = Tile{64, 64, 16}, .split_k = 2, .precision = precision},
          .device = device_name()});
    EXPECT_TRUE(d.holds([&](auto, auto row, auto column) { return y(row, column); }, 1e-14));
    EXPECT_TRUE(norms.holds(
        [&](auto, auto, auto column) {
          double total = 0;
          for (int row = 0; row < m; ++row) total += std::exp(y(row, column));
          return std::log(total);
        },
        1e-14));
    EXPECT_TRUE(best.holds([&](auto, auto, auto row) {
      int at = 0;
      for (int column = 1; column < n; ++column) at = y(row, column) > y(row, at) ? column : at;
      return at;
    }));
  }
}

TEST(GenerationRefusals, SayWhatIsAvailable) {
  const View half_matrix(nullptr, f16, {256, 256}, {256, 1});
  const auto refused = [&](const Options& options, const char* message) {
    EXPECT_THAT([&] { explain({half_matrix, half_matrix, half_matrix, options}); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(message)));
  };
  refused({.config = {.arch = "sm80"}, .device = "emulator:sm75"}, "Choose from sm70, sm75.");
  refused({.config = {.cluster = Cluster{2, 1}}, .device = "emulator:sm80"}, "the cluster is 1x1x1");
  refused({.config = {.consumers = Consumers::ping_pong}, .device = "emulator:sm89"}, "cooperative or warp");
  refused({.config = {.tile = Tile{128, 256}}, .device = "emulator:sm80"}, "such as 128x128");
  refused({.config = {.tile = Tile{128, 128}, .stages = 3}, .device = "emulator:sm75"},
          "sm_75 has 65536. At most 2 fit.");
  refused({.config = {.precision = Precision::tf32}, .device = "emulator"}, "precision = tf32 is for fp32");
}

}  // namespace
}  // namespace kukri::test
