// What Python's tests cannot reach: offsets that only the device sees, and the C++ spelling.
#include <gmock/gmock.h>

#include "ops/array.hpp"
#include "ops/programs.hpp"

namespace kukri::test {
namespace {

using enum DType;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr int rows = 8, n = 24, k = 16;

TestArray indices(const std::vector<double>& values, DType type = i32) {
  return TestArray(type, {std::ssize(values)}).fill([&](int64_t, int64_t, int64_t i) { return values[i]; });
}

class Grouped : public ::testing::Test {
 protected:
  /// On the emulator every array is the host's, so this goes round the checks that the host can make.
  void run_unchecked(const Groups& groups) {
    const ops::Call call =
        ops::flatten(grouped_call(a, {b}, groups, [&](const Expr& acc) { return store(d, acc); }));
    device::Device& device = device_under_test();
    const auto program = ops::program_for(device, ops::describe(call), {});
    program->run(call, device.scratch(program->workspace_bytes(), nullptr).data(), nullptr);
  }

  /// Row i of A is i + 1, and B is its group's number plus one.
  TestArray a = TestArray(bf16, {rows, k}).fill([](int64_t, int64_t i, int64_t) { return i + 1; });
  TestArray b = TestArray(bf16, {3, k, n}).fill([](int64_t group, int64_t, int64_t) { return group + 1; });
  TestArray d{f32, {rows, n}};
};

TEST_F(Grouped, BadOffsetsAreClampedAndSetTheStatus) {
  using Ends = std::vector<double>;
  for (const auto& [given, clamped] :
       {std::pair{Ends{5, 3, 8}, Ends{5, 5, 8}}, {{-1, 4, 8}, {0, 4, 8}}, {{4, 8, 0x1p32 + 1}, {4, 8, 8}}}) {
    run_unchecked(indices(given, i64).view());
    const Ends& ends = clamped;
    EXPECT_TRUE(d.holds([&](int64_t, int64_t i, int64_t) {
      return k * (i + 1) * (1 + std::ranges::count_if(ends, [&](double end) { return end <= double(i); }));
    }));
    EXPECT_EQ(take_group_status(device_name()), "offsets");
    EXPECT_EQ(take_group_status(device_name()), "");
  }
}

TEST_F(Grouped, TheNextCallToSeeABadIndexRaisesAndTheOneAfterRuns) {
  const TestArray ends = indices({8, 8, 8}), gather = indices({-5, 1, 2, 3, 4, 5, 6, 1e9});
  run_unchecked({ends, gather.view()});
  const Filler expected = [](int64_t, int64_t i, int64_t) { return k * (i + 1); };
  EXPECT_TRUE(d.holds(expected));
  TestArray next(f32, {rows, n});
  const auto call = [&] { grouped_gemm(a, b, ends.view(), next, on_device()); };
  EXPECT_THAT(call, ThrowsMessage<std::invalid_argument>(HasSubstr("found gather's indices out of range")));
  EXPECT_TRUE(next.untouched());
  call();
  EXPECT_TRUE(next.holds(expected));
}

TEST_F(Grouped, HostOffsetsAndABiasForEachGroup) {
  std::vector<int> ends{2, 2, 7};
  const TestArray bias = TestArray(f32, {3, n}).fill(small_integers(1));
  gemm(grouped_call(
      a, {b}, View(ends, {3}), [&](const Expr& acc) { return Store{d, acc + per_group(bias), true}; },
      on_device()));
  EXPECT_TRUE(d.holds([&](int64_t, int64_t i, int64_t j) {
    const int group = i < 2 ? 0 : 2;
    return i < 7 ? double(k * (i + 1) * (group + 1)) + bias.at(0, group, j) : 0;
  }));
}

TEST_F(Grouped, AListTakesArraysOfPointersOnTheDevice) {
  TestArray out(f32, {3, rows, n});
  std::array<void*, 9> pointers{};
  for (int i = 0; i < 3; ++i) {
    pointers.at(i) = a.view().data;
    pointers.at(3 + i) = static_cast<bfloat16*>(b.view().data) + (2 - i) * k * n;
    pointers.at(6 + i) = static_cast<float*>(out.view().data) + i * rows * n;
  }
  const device::Buffer table = device_under_test().allocate(sizeof(pointers));
  device_under_test().copy(table.data(), static_cast<void*>(pointers.data()), sizeof(pointers), nullptr);
  const auto at = [&](int first, DType type, const Axes& shape) {
    return View(static_cast<char*>(table.data()) + first * sizeof(void*), type, shape, packed_strides(shape));
  };
  gemm_list(
      {{.a = at(0, bf16, {rows, k}), .b = at(3, bf16, {k, n}), .d = at(6, f32, {rows, n}), .pointers = 3}},
      on_device());
  EXPECT_TRUE(out.holds([](int64_t matrix, int64_t i, int64_t) { return k * (i + 1) * (3 - matrix); }));
}

}  // namespace
}  // namespace kukri::test
