// The planner's kernels assemble with no spills, and with no wgmma serialised (ptxas's C75xx
// lines).
#include <gmock/gmock.h>

#include <algorithm>

#include "jit/compile.hpp"
#include "jit/nvrtc_search.hpp"
#include "plan/planner.hpp"
#include "plan/problems.hpp"
#include "plan/source.hpp"

namespace kukri::test {
namespace {

using enum DType;
using enum Order;

int stack_bytes(const std::string& log) {
  return std::stoi(log.substr(log.rfind(' ', log.find(" bytes stack frame") - 1)));
}

/// Assembles the `count` likeliest different kernels of each call. The multistage and thin kernels' largest
/// tiles fill the register file, and may keep a few values on the stack.
void expect_clean(const std::vector<Gemm>& calls, size_t count, const device::Spec& gpu = device::h100()) {
  std::vector<jit::Source> sources;
  for (const Gemm& call : calls) {
    const plan::Problem problem = problem_of(call);
    std::vector<plan::KernelChoice> seen;
    for (const plan::Plan& plan : plan::rank(problem, gpu, {})) {
      if (seen.size() == count ||
          std::ranges::count(seen, static_cast<const plan::KernelChoice&>(plan.kernel)) > 0)
        continue;
      seen.push_back(plan.kernel);
      for (const jit::Source& source : plan::sources_of(problem, plan)) {
        if (std::ranges::count(sources, source) == 0) sources.push_back(source);
      }
    }
  }
  ASSERT_GE(sources.size(), count);
  jit::compile_all(sources, {.arch = gpu.arch});
  for (const jit::Source& source : sources) {
    const std::string log = jit::compile(source, {.arch = gpu.arch}).log;
    if (source.text.find("MultistageMainloop") != std::string::npos ||
        source.text.find(".columns = 8,") != std::string::npos) {
      EXPECT_LE(stack_bytes(log), 128) << source.name;
      continue;
    }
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

Gemm square(DType type, std::optional<Precision> precision = {}) {
  const View matrix = shaped({4096, 4096}, type);
  return {matrix, matrix, matrix, {.config = {.precision = precision}}};
}

/// Rounds to bf16, takes a maximum and reduces: all differ before Ampere.
Gemm fused(DType type) {
  return {shaped({4096, 768}, type, column_major), shaped({768, 3072}, type, column_major),
          [](const Expr& acc) {
            const Expr y = relu(acc + shaped({3072}));
            return outputs(store(shaped({4096, 3072}), y), store(shaped({4096}, f32), logsumexp(y, 1)));
          }};
}

/// Direct kernels fill the register file, and a strided input gradient's producer keeps one word on the
/// stack.
TEST(Assembly, Convolutions) {
  const auto last = [](const Axes& shape) {
    return View(nullptr, bf16, shape, channels_last_strides(shape));
  };
  std::vector<jit::Source> sources;
  const auto add = [&](const Axes& x_shape, const Axes& w_shape, const Geometry& geometry) {
    const View x = last(x_shape), w = last(w_shape), y = last(result_shape({.geometry = geometry}, x, w));
    for (const Gemm& call :
         {conv_call(Pass::forward, x, w, y, geometry), conv_call(Pass::input_grad, y, w, x, geometry),
          conv_call(Pass::weight_grad, x, y, w, geometry)}) {
      const plan::Problem problem = problem_of(call);
      for (const jit::Source& source : plan::sources_of(problem, plan::choose(problem, device::h100(), {}))) {
        if (std::ranges::count(sources, source) == 0) sources.push_back(source);
      }
    }
  };
  add({128, 128, 56, 56}, {128, 128, 3, 3}, {.stride = 2, .padding = 1});
  add({128, 3, 224, 224}, {64, 3, 7, 7}, {.stride = 2, .padding = 3});
  add({64, 96, 4096}, {96, 1, 5}, {.padding = 2, .groups = 96});
  jit::compile_all(sources, {});
  for (const jit::Source& source : sources) {
    const std::string log = jit::compile(source, {}).log;
    EXPECT_LE(stack_bytes(log), 64) << source.name;
    EXPECT_THAT(log, ::testing::Not(::testing::HasSubstr("C75"))) << source.name;
  }
}

TEST(Assembly, Volta) {
  try {
    jit::find_nvrtc(70);
  } catch (const std::runtime_error& error) {
    GTEST_SKIP() << error.what();
  }
  expect_clean({square(f16), square(f32), fused(f16)}, 1, device::typical_gpu(70));
}

TEST(Assembly, Turing) { expect_clean({square(f16), square(bf16), fused(f16)}, 1, device::typical_gpu(75)); }

TEST(Assembly, AmpereAndAda) {
  expect_clean({square(bf16), square(f64), fused(f16)}, 1, device::typical_gpu(80));
  expect_clean({plain(5, 8191, 8191)}, 1, device::typical_gpu(86));
  expect_clean({square(f32, Precision::tf32)}, 1, device::typical_gpu(89));
}

TEST(Assembly, WideTypesOnHopper) {
  expect_clean(
      {square(f32), square(f32, Precision::tf32), square(c64), square(f64), square(c128), fused(f64)}, 1);
}

TEST(Assembly, FloatsSummedAsDoubles) {
  const auto product = [](const Axes& a, const Axes& b, const Axes& d) -> Gemm {
    return {shaped(a, f32), shaped(b, f32), shaped(d, f32)};
  };
  expect_clean({product({16, 4096}, {4096, 4096}, {16, 4096}), product({4096, 32}, {32, 4096}, {4096, 4096})},
               1);
}

TEST(Assembly, AMatrixTimesAVector) {
  const auto product = [](DType type, Order order) -> Gemm {
    return {shaped({2315, 4379}, type, order), shaped({4379}, type), shaped({2315}, type)};
  };
  expect_clean({product(f32, row_major), product(c64, column_major), product(c128, row_major)}, 1);
}

TEST(Assembly, Tf32InEveryOrder) {
  const auto product = [](Order a, Order b) -> Gemm {
    const Axes shape{4096, 4096};
    return {shaped(shape, f32, a),
            shaped(shape, f32, b),
            shaped(shape, f32),
            {.config = {.precision = Precision::tf32}}};
  };
  expect_clean({product(row_major, row_major), product(column_major, column_major)}, 3);
}

Gemm narrow(int64_t m, DType type, const View& b, const Options& options = {}) {
  const View a = shaped({m, b.shape[0]}, type);
  return {a, b, shaped({m, b.shape[1]}, output_type(a, options)), options};
}

TEST(Assembly, EightBits) {
  const View b = shaped({4096, 4096}, e4m3, column_major), bytes = shaped({4096, 4096}, i8, column_major);
  for (const int64_t m : {16, 4096}) {
    const Options by_blocks{.scale_a = shaped({m, 32}, f32), .scale_b = shaped({32, 32}, f32)};
    expect_clean(
        {narrow(m, e4m3, b, {.scale_a = shaped({m, 1}, f32), .scale_b = shaped({1, 4096}, f32)}),
         narrow(m, e4m3, b, by_blocks), narrow(m, e5m2, b, {.config = {.precision = Precision::fast}}),
         narrow(m, u8, bytes), narrow(m, bf16, bytes)},
        2);
  }
  expect_clean({narrow(4096, e4m3, b, {.scale_a = shaped({4096, 32}, f32)}), narrow(4096, i8, bytes)}, 1,
               device::typical_gpu(89));
}

TEST(Assembly, PackedWeights) {
  constexpr int64_t k = 1024, n = 8192;
  const auto zeros = [](const Axes& shape, DType type) {
    static int64_t zero = 0;
    return View(&zero, type, shape, {0, 0});
  };
  const PackedWeight four = pack_int4(zeros({k, n}, i8), zeros({k / 128, n}, bf16), zeros({k / 128, n}, i8));
  const PackedWeight fp4 = pack_mxfp4(zeros({n, k / 2}, u8), zeros({n, k / 32}, u8));
  const PackedWeight sparse = pack_sparse(zeros({k, n}, f16));
  for (const int64_t m : {16, 4096})
    expect_clean({narrow(m, bf16, four), narrow(m, e4m3, four), narrow(m, bf16, fp4), narrow(m, f16, sparse)},
                 2);
  expect_clean({narrow(16, bf16, four)}, 1, device::typical_gpu(80));
}

TEST(Assembly, GroupedProducts) {
  const auto call = [](const View& a, std::vector<View> b, const Groups& groups,
                       const Options& options = {}) {
    Gemm result(a, std::move(b), std::vector<Store>{}, options);
    result.groups = groups;
    const Expr y =
        result.b.size() > 1 ? silu(result.accumulator(0)) * result.accumulator(1) : result.accumulator();
    result.stores = {store(shaped(y.shape()), y)};
    return result;
  };
  const View offsets = shaped({64}, i32), weights = shaped({64, 2048, 1536}, bf16, column_major);
  const View x = shaped({32768, 2048});
  expect_clean({call(x, {weights}, offsets), call(shaped({512, 2048}), {weights}, offsets),
                call(x.transposed(), {shaped({32768, 1536})}, offsets),
                call(shaped({4096, 2048}), {weights, weights}, {offsets, shaped({32768}, i64)}),
                call(shaped({32768, 2048}, e4m3), {shaped({64, 2048, 1536}, e4m3, column_major)}, offsets,
                     {.scale_a = shaped({32768, 16}, f32), .scale_b = shaped({64, 16, 12}, f32)})},
               2);
  expect_clean({call(x, {weights}, {offsets, shaped({32768}, i32)})}, 1, device::typical_gpu(80));
}

TEST(Assembly, NewerGpusRunTheMultistageMainloop) {
  device::Spec gpu = device::typical_gpu(89);
  for (const int arch : {100, 120}) {
    gpu.arch = arch;
    expect_clean({square(bf16)}, 1, gpu);
  }
  gpu.arch = 250;
  const plan::Problem problem = problem_of(plain(16, 4096, 4096));
  const jit::Source source = plan::product_source(problem, plan::choose(problem, gpu, {}).kernel);
  EXPECT_THAT(jit::compile(source, {.arch = gpu.arch}).bytes,
              ::testing::AllOf(::testing::HasSubstr(".target sm_90\n"), ::testing::HasSubstr("mma.sync")));
}

}  // namespace
}  // namespace kukri::test
