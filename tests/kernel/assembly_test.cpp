// The planner's kernels assemble for sm_90a with no spills, and with no wgmma serialised (ptxas's C75xx
// lines).
#include <gmock/gmock.h>

#include <algorithm>

#include "jit/compile.hpp"
#include "plan/planner.hpp"
#include "plan/problems.hpp"
#include "plan/source.hpp"

namespace kukri::test {
namespace {

using enum DType;
using enum Order;

/// Assembles the `count` likeliest different kernels of each call.
void expect_clean(const std::vector<Gemm>& calls, size_t count) {
  std::vector<jit::Source> sources;
  for (const Gemm& call : calls) {
    const plan::Problem problem = problem_of(call);
    std::vector<plan::KernelChoice> seen;
    for (const plan::Plan& plan : plan::rank(problem, device::h100(), {})) {
      if (seen.size() == count ||
          std::ranges::count(seen, static_cast<const plan::KernelChoice&>(plan.kernel)) > 0)
        continue;
      seen.push_back(plan.kernel);
      for (const jit::Source& source : plan::sources_of(problem, plan.kernel)) {
        if (std::ranges::count(sources, source) == 0) sources.push_back(source);
      }
    }
  }
  ASSERT_GE(sources.size(), count);
  jit::compile_all(sources, {});
  for (const jit::Source& source : sources) {
    const std::string log = jit::compile(source, {}).log;
    EXPECT_THAT(log, ::testing::HasSubstr(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"))
        << source.name;
    EXPECT_THAT(log, ::testing::Not(::testing::HasSubstr("C75"))) << source.name;
  }
}

TEST(Assembly, TheWholeMenuOfAPlainProduct) { expect_clean({plain(128, 4096, 4096)}, 50); }

TEST(Assembly, OrdersTypesAndBatches) {
  const View c = shaped({4096, 4096}, f32);
  expect_clean({{shaped({4096, 4096}, f16, column_major), shaped({4096, 4096}, f16), c, {.c = c}},
                {shaped({4096, 1024}), shaped({1024, 4096}), shaped({4096, 4096}, bf16, column_major)},
                {shaped({8, 1, 1024, 256}), shaped({4, 256, 1536}), shaped({8, 4, 1024, 1536})},
                {shaped({65536, 16, 16}), shaped({65536, 16, 16}), shaped({65536, 16, 16})}},
               3);
}

TEST(Assembly, OddShapes) {
  expect_clean({plain(4095, 4097, 4093),
                plain(8192, 50257, 768),
                plain(5, 8191, 8191),
                plain(301, 403, 205),
                {View(nullptr, bf16, {300, 200}, {2, 601}), shaped({200, 301}), shaped({300, 301})}},
               3);
}

TEST(Assembly, TheWidestInstructionsWithoutTma) {
  const Gemm one = plain(733, 4998, 122);
  const Gemm two(one.a, one.b[0], one.b[0],
                 [](const Expr& x, const Expr& y) { return store(shaped({733, 4998}), x * y); });
  std::vector<jit::Source> sources;
  for (const Gemm& call : {one, two}) {
    const plan::Problem problem = problem_of(call);
    for (const plan::Plan& plan : plan::rank(problem, device::h100(), {.repack = false})) {
      const jit::Source source = plan::product_source(problem, plan.kernel);
      if (plan.kernel.tile.n * problem.b_count >= 192 && std::ranges::count(sources, source) == 0)
        sources.push_back(source);
    }
  }
  ASSERT_GE(sources.size(), 4);
  EXPECT_NO_THROW(jit::compile_all(sources, {}));
}

TEST(Assembly, Epilogues) {
  std::vector<Gemm> calls;
  for (const int64_t m : {16, 16384}) {
    const Gemm base = plain(m, 3072, 768);
    const View d = shaped({m, 3072}), bias = shaped({3072});
    calls.emplace_back(base.a, base.b[0], [&](const Expr& acc) {
      const Expr y = gelu(acc + bias) + d;
      return outputs(store(d, y), store(shaped({3072}, f32), sum(y, 0)));
    });
    calls.emplace_back(base.a, base.b[0], base.b[0],
                       [&](const Expr& gate, const Expr& up) { return store(d, silu(gate) * up); });
    calls.emplace_back(base.a, base.b[0], [&](const Expr& acc) {
      return outputs(store(shaped({m}, f32), logsumexp(acc, 1)),
                     store(shaped({m}, i64), argmin(bias - 2 * acc, 1)));
    });
    calls.emplace_back(base.a, base.b[0], [&](const Expr& acc) {
      return store(shaped({m, 3072}, i8), acc / reduce_groups("max", abs(acc), 128));
    });
  }
  expect_clean(calls, 3);
}

}  // namespace
}  // namespace kukri::test
