#include "ops/panels.hpp"

#include <gmock/gmock.h>

#include "ops/array.hpp"
#include "ops/programs.hpp"
#include "plan/problems.hpp"

namespace kukri::test {
namespace {

using enum DType;

TEST(Panels, HugeFloatsAreStillSplitWithinTheBoundOnWorkspace) {
  const View matrix = shaped({40000, 40000}, f32);
  const Explanation plan = explain({matrix, matrix, matrix, {.device = "H100"}});
  EXPECT_THAT(plan.candidates[0].kernel, ::testing::HasSubstr("_split"));
  EXPECT_LE(plan.workspace_bytes, (int64_t{2} << 30) + (65 << 20));
}

TEST(Panels, TogetherTheyMakeTheWholeResult) {
  const auto a = TestArray(f32, {2, 300, 64}).fill(small_integers(1));
  const auto b = TestArray(f32, {64, 520}, Order::column_major).fill(small_integers(2));
  const auto bias = TestArray(f32, {520}).fill(small_integers(3));
  TestArray d(f32, {2, 300, 520});
  const Config config{.tile = Tile{128, 64}, .repack = true};
  const Gemm call(a, b, [&](const Expr& acc) { return store(d, acc + bias); });
  device::Device& device = device_under_test();
  const auto panels = ops::panels_of(ops::flatten(call), device::h100(), config, 256 * 64 * 6);
  ASSERT_EQ(panels.size(), 2 * 2 * 3);
  for (const ops::Call& panel : panels) {
    const auto program = ops::program_for(device, ops::describe(panel), config);
    program->run(panel, device.scratch(program->workspace_bytes(), nullptr).data(), nullptr);
  }
  const Filler ab = product(a, b);
  EXPECT_TRUE(
      d.holds([&](int64_t batch, int64_t i, int64_t j) { return ab(batch, i, j) + bias.at(0, 0, j); }));
}

}  // namespace
}  // namespace kukri::test
