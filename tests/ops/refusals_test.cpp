// A refused call names its cause, writes nothing, and leaves the library usable.
#include <gmock/gmock.h>

#include "ops/array.hpp"

namespace kukri::test {
namespace {

using enum DType;

class Refusals : public ::testing::Test {
 protected:
  void expect(const std::string& pattern, const std::function<void()>& call) {
    EXPECT_THAT(call, ::testing::ThrowsMessage<std::invalid_argument>(::testing::ContainsRegex(pattern)));
    EXPECT_TRUE(d.untouched()) << pattern;
  }
  void expect(const std::string& pattern, const Config& config) {
    expect(pattern, [&] { gemm(a, b, d, on_device(config)); });
  }
  void expect(const std::string& pattern, const std::function<Expr(Expr)>& epilogue) {
    expect(pattern,
           [&] { gemm(a, b, [&](const Expr& acc) { return store(d, epilogue(acc)); }, on_device()); });
  }

  TestArray a = TestArray(bf16, {4, 8}).fill(constant(1));
  TestArray b = TestArray(bf16, {8, 4}).fill(constant(1));
  TestArray d{f32, {4, 4}};
};

TEST_F(Refusals, ShapesAndTypes) {
  expect("a has shape .4, 8. and b has shape .9, 4.", [&] { gemm(a, TestArray(bf16, {9, 4}), d); });
  expect("bf16 and b has type fp16", [&] { gemm(a, TestArray(f16, {8, 4}), d); });
  expect("a has type int32.*fp16, bf16, fp32, fp64, complex64",
         [&] { gemm(TestArray(i32, {4, 8}), TestArray(i32, {8, 4}), d); });
  expect("batch axes", [&] { gemm(TestArray(bf16, {2, 4, 8}), TestArray(bf16, {3, 8, 4}), d); });
  expect("out has shape .4, 4.*.5, 4.", [&] { gemm(TestArray(bf16, {5, 8}), b, d); });
  expect("c has shape .3,.", [&] { gemm(a, b, d, {.c = TestArray(f32, {3})}); });
  expect("beta = 2 is given without c", [&] { gemm(a, b, d, {.beta = 2}); });
  expect("alpha has shape", [&] { gemm(a, b, d, {.alpha = a.view()}); });
  expect("null pointer", [&] { gemm(View(nullptr, bf16, {4, 8}, {8, 1}), b, d); });
  expect("not aligned",
         [&] { gemm(View(static_cast<char*>(a.view().data) + 1, bf16, {4, 8}, {8, 1}), b, d); });
  expect("read-only", [&] { gemm(a, b, View(static_cast<const float*>(d.view().data), {4, 4})); });
  expect("container holds 3", [&] {
    std::vector<float> few(3);
    gemm(a, b, {few, {4, 4}});
  });
  gemm(a, b, d, on_device());
  EXPECT_TRUE(d.holds(constant(8)));
}

TEST_F(Refusals, Configs) {
  expect("split_k = -1", Config{.split_k = -1});
  expect("stages = 8 needs [0-9]+ bytes.*232448. At most 4 fit",
         Config{.tile = Tile{128, 256}, .stages = 8, .repack = false});
  expect("tile = 100x64x64", Config{.tile = Tile{100, 64}});
  expect("256x256x64 does not fit.*sums", Config{.tile = Tile{256, 256}});
  expect("cluster = 4x4x1", Config{.cluster = Cluster{4, 4}});
  expect("cluster = 2x1x1 does not fit.*SMs", Config{.cluster = Cluster{2, 1}, .max_sms = 1});
  expect("max_sms = 0", Config{.max_sms = 0});
  expect("arch = 'sm12'", Config{.arch = "sm12"});
  expect("data_parallel does not split", Config{.schedule = Schedule::data_parallel, .split_k = 2});
  expect("batch_invariant keeps K whole", Config{.split_k = 2, .batch_invariant = true});
}

TEST_F(Refusals, Epilogues) {
  const TestArray three(f32, {3}), deep(f32, {2, 4, 4});
  expect("add: shapes .4, 4. and .3,.", [&](const Expr& acc) { return acc + three.view(); });
  expect(".2, 4, 4., which does not broadcast", [&](const Expr& acc) { return acc + deep.view(); });
  expect("subtract cannot take max.*second step", [](const Expr& acc) { return acc - max(acc, 1); });
  expect("axis = 2 is out of range", [](const Expr& acc) { return sum(acc, 2); });
  expect("logical_and takes conditions", [](const Expr& acc) { return acc & (acc > 0); });
  expect("identifier",
         [](const Expr& acc) { return Function("f\"\n#include <x>", {"x"}, "return x;")(acc); });
  expect("nested more than 256", [](Expr x) {
    for (int i = 0; i < 300; ++i) x = relu(x);
    return x;
  });
  expect("max of no elements",
         [&] { gemm(TestArray(bf16, {0, 8}), b, [&](const Expr& acc) { return store(d, max(acc, 0)); }); });
  expect("c is given with two Bs",
         [&] { gemm(a, b, b, [&](const Expr& x, const Expr& y) { return store(d, x * y); }, {.c = d}); });
}

TEST_F(Refusals, Overlaps) {
  void* const memory = d.view().data;
  expect("out overlaps a", [&] { gemm(View(memory, bf16, {4, 8}, {8, 1}), b, d); });
  expect("overlaps itself", [&] { gemm(a, b, View(memory, f32, {4, 4}, {0, 1})); });
  expect("overlaps itself", [&] { gemm(a, b, View(memory, f32, {4, 4}, {3, 1})); });
  expect("out overlaps c", [&] { gemm(a, b, d, {.c = d.view().transposed()}); });
  expect("out overlaps c", [&] { gemm(a, b, d, {.c = View(memory, f32, {4}, {1})}); });
  expect("out.0. overlaps out.1.",
         [&] { gemm(a, b, [&](const Expr& acc) { return outputs(store(d, acc), store(d, -acc)); }); });
}

TEST(Overlaps, AreFoundExactly) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto between = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
  std::array<int16_t, 512> memory{};
  for (int round = 0; round < 3000; ++round) {
    std::array<int, 512> uses{};
    ops::Call call;
    for (int i = 0; i < 2; ++i) {
      const int start = between(220, 280);
      const View view(&memory[start], Axes{between(1, 3), between(1, 3), between(1, 4)},
                      Axes{between(-30, 30), between(-12, 12), between(-4, 4)});
      call.arguments.push_back({view, ops::Argument::Role::output, "out"});
      for (int64_t j = 0; j < view.shape[0] * view.shape[1] * view.shape[2]; ++j) {
        ++uses[start + j % view.shape[0] * view.strides[0] +
               j / view.shape[0] % view.shape[1] * view.strides[1] +
               j / view.shape[0] / view.shape[1] * view.strides[2]];
      }
    }
    if (std::ranges::max(uses) > 1) {
      EXPECT_THROW(ops::check_overlaps(call), std::invalid_argument) << round;
    } else {
      EXPECT_NO_THROW(ops::check_overlaps(call)) << round;
    }
  }
}

}  // namespace
}  // namespace kukri::test
