#include "plan/planner.hpp"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "jit/compile.hpp"
#include "ops/tuning_store.hpp"
#include "plan/problems.hpp"
#include "plan/source.hpp"
#include "support/device_under_test.hpp"
#include "support/scoped.hpp"

namespace kukri::test {
namespace {

TEST(Planner, AServerCompilesAtMost12Kernels) {
  for (const auto& [n, k] : {std::pair{4096, 4096}, {50257, 1600}, {1001, 777}, {2048, 1024}}) {
    std::set<std::string> sources;
    for (int m = 1; m <= 8192; ++m) {
      Gemm call = plain(m, n, k);
      if (n == 2048) call.a = shaped({m, k}, DType::bf16, Order::column_major);
      const plan::Problem problem = problem_of(call);
      for (const auto& source : plan::sources_of(problem, plan::choose(problem, device::h100(), {})))
        sources.insert(source.text);
    }
    EXPECT_LE(sources.size(), 12) << n << "x" << k;
  }
}

TEST(Planner, AfterWarmingNoRowCountCompiles) {
  const auto call = [](int m, void* a, void* b, void* d) {
    Gemm gemm = plain(m, 64, 128);
    gemm.a.data = a;
    gemm.b[0].data = b;
    gemm.stores[0].to.data = d;
    gemm.options.device = device_name();
    return gemm;
  };
  EXPECT_THAT(warm(call(100, nullptr, nullptr, nullptr)),
              ::testing::SizeIs(::testing::AllOf(::testing::Ge(1), ::testing::Le(12))));
  // With an empty cache on disk, only a kernel that is loaded needs no compile.
  const ScopedCache empty;
  const int64_t compiles = jit::compile_count();
  std::vector<bfloat16> a(size_t{100} * 128), b(size_t{128} * 64), d(size_t{100} * 64);
  for (int m = 1; m <= 100; ++m) gemm(call(m, a.data(), b.data(), d.data()));
  EXPECT_EQ(jit::compile_count(), compiles);
}

TEST(Planner, RandomPlansKeepTheirLimitsAndTheirConfigsReproduceThem) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto extent = [&] {
    return round_up(static_cast<int64_t>(std::exp2(random() % 1400 / 100.0)), random() % 2 == 0 ? 8 : 1);
  };
  const auto order = [&] { return random() % 2 == 0 ? Order::row_major : Order::column_major; };
  const device::Spec device = device::h100();
  for (int round = 0; round < 150; ++round) {
    const int64_t m = extent(), n = extent(), k = extent();
    const plan::Problem problem =
        problem_of({shaped({m, k}, DType::f16, order()), shaped({k, n}, DType::f16, order()),
                    shaped({m, n}, DType::f16, order())});
    const Config asked{.max_sms = round % 3 == 0 ? std::optional<int>(1 + random() % 132) : std::nullopt};
    const std::vector<plan::Plan> plans = plan::rank(problem, device, asked);
    for (size_t i = 0; i < plans.size(); i += 1 + i) {
      const auto& [kernel, launch, fallback] = plans[i];
      const Config config = config_of(plans[i], asked);
      SCOPED_TRACE(std::to_string(round) + ": " + to_string(config));
      ASSERT_LE(kernel.shared_bytes(launch.stages), device.shared_bytes);
      ASSERT_LE(plan::partial_bytes(kernel, launch), 64 << 20);
      const int blocks = kernel.by_warps() ? launch.request.workers / WarpShape::block_warps
                                           : launch.request.workers * launch.cluster_size();
      ASSERT_LE(blocks, asked.max_sms.value_or(blocks));
      ASSERT_EQ(plan::choose(problem, device, config).launch.seconds, launch.seconds);
    }
  }
}

TEST(Planner, ABatchInvariantReductionHasOneShapeForEveryM) {
  std::set<std::string> shapes;
  for (const int m : {1, 2, 100, 5000}) {
    const Gemm base = plain(m, 1000, 512);
    const plan::Problem problem =
        problem_of({base.a, base.b[0], [&](const Expr& acc) {
                      return outputs(store(shaped({m, 1000}, DType::bf16, Order::column_major), acc),
                                     store(shaped({m}, DType::f32), sum(acc, 1)));
                    }});
    shapes.insert(
        plan::kernel_name(problem, plan::choose(problem, device::h100(), {.batch_invariant = true}).kernel));
  }
  EXPECT_EQ(shapes.size(), 1);
}

TEST(Planner, AClusterIsDroppedForAnOperandThatCannotBeShared) {
  Gemm call = plain(256, 256, 64);
  call.a.strides[0] = 0;
  EXPECT_EQ(plan::choose(problem_of(call), device::h100(), {.cluster = Cluster{2, 1}}).launch.cluster_size(),
            1);
}

TEST(Planner, ExplainsWithNoGpuAndALargeAlignedProductNeedsNoWorkspace) {
  const Explanation explanation = explain(plain(4096, 4096, 4096));
  EXPECT_EQ(explanation.workspace_bytes, 0);
  EXPECT_GT(explanation.candidates[0].seconds, explanation.limit_seconds);
  EXPECT_THAT(explanation.text,
              ::testing::AllOf(::testing::HasSubstr(to_string(explanation.candidates[0].config)),
                               ::testing::HasSubstr("runners-up")));
}

TEST(Tuning, StoredWinnersServeOnlyCallsWithoutAConfig) {
  const ScopedCache folder;
  Gemm call = plain(1000, 1000, 1000);
  const Explanation before = explain(call);
  const Config winner = before.candidates.back().config;
  ops::write_tuning(problem_of(call), device::has_gpu() ? device_under_test().spec() : device::h100(),
                    winner);
  EXPECT_TRUE(explain(call).tuned);
  EXPECT_EQ(explain(call).candidates[0].config, winner);
  EXPECT_FALSE(explain(plain(1000, 1000, 1008)).tuned);
  Gemm invariant = call;
  invariant.options.config.batch_invariant = true;
  EXPECT_FALSE(explain(invariant).tuned);

  const auto file = std::filesystem::directory_iterator(folder.folder.path() / "tuning")->path();
  base::write_file_atomically(file, base::read_file(file).substr(0, 40));
  EXPECT_EQ(explain(call).candidates[0].config, before.candidates[0].config);
  EXPECT_EQ(clear_tuning(), 1);
}

TEST(Tuning, TimesCandidatesAndStoresTheFastest) {
  KUKRI_SKIP_WITHOUT_GPU();
  const base::TemporaryDirectory folder;
  const ScopedVariable variable("KUKRI_TUNING_DIR", folder.path());
  int reports = 0;
  const Tuning tuning = tune(plain(384, 520, 2048), [&](int, int) { ++reports; }, 4);
  ASSERT_EQ(tuning.candidates.size(), 4);
  EXPECT_EQ(reports, 5);
  EXPECT_EQ(explain(plain(384, 520, 2048)).candidates[0].config, tuning.candidates[0].config);
}

}  // namespace
}  // namespace kukri::test
