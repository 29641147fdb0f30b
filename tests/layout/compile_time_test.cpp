// The algebra in kernels: under NVRTC, nvcc and the host compiler.
#include <gmock/gmock.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/process.hpp"
#include "jit/compile.hpp"
#include "support/scoped.hpp"

namespace kukri::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

constexpr const char* prologue = R"(
#include <kukri/arch/thread.hpp>
#include <kukri/layout/mma_layouts.hpp>
#include <kukri/layout/offset.hpp>
#include <kukri/layout/slice.hpp>
#include <kukri/layout/swizzle.hpp>
using namespace kukri;
)";

std::string kernel_with(const std::string& body) {
  return std::string(prologue) +
         R"(extern "C" KUKRI_KERNEL(128, 1) kernel(int* out, unsigned i, unsigned j) {)" + body + "}\n";
}

/// Runs nvcc with `stage` (-c or -ptx). On success the output is the file that it wrote.
base::ProcessResult run_nvcc(const std::string& body, const std::string& stage) {
  const base::TemporaryDirectory folder;
  base::write_file_atomically(folder.path() / "kernel.cu", kernel_with(body));
  base::ProcessResult result =
      base::run_process({*base::find_program("nvcc"), "-std=c++20", "-arch=sm_90", stage,
                         std::string("-I") + KUKRI_SOURCE_DIR + "/include", "kernel.cu", "-o", "result"},
                        folder.path());
  if (result.succeeded) result.output = base::read_file(folder.path() / "result");
  return result;
}

class LayoutsInKernels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "nvcc" && !base::find_program("nvcc")) GTEST_SKIP() << "nvcc is not on PATH";
  }

  /// Empty if the kernel compiles.
  static std::string errors_of(const std::string& body) {
    if (GetParam() == "nvcc") {
      const base::ProcessResult result = run_nvcc(body, "-c");
      return result.succeeded ? "" : result.output;
    }
    try {
      jit::compile({"kernel", kernel_with(body)}, {.emulated = GetParam() == "host"});
      return "";
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  }

 private:
  ScopedCache cache_;
};

TEST_P(LayoutsInKernels, TheAlgebraRunsAtCompileTime) {
  EXPECT_EQ(errors_of(R"(
    constexpr Layout tile = tile_to_shape(make_layout({8, 4}), {128, 8});
    constexpr Layout shares = partition(make_layout({128, 8}), make_layout({16, 16}), {1, 0});
    static_assert(offset<shares>(17, 9) == 1 + 16 + 128 && offset<make_layout({4, 3}, {-1, 4})>(3, 0) == -3);
    static_assert(local_tile(tile, by_mode(8, 4), {1, 0}).offset == 32);
    static_assert(left_inverse(tile)(tile(77)) == 77 && complement(make_layout(3, 2), 12)(2) == 6);
    static_assert(swizzled<Swizzle{.bits = 3, .base = 4, .shift = 3}>(128) == 144);
    out[offset<shares>(i, j)] = offset<right_inverse(mma_accumulator_layout(16))>(i);
  )"),
            "");
}

TEST_P(LayoutsInKernels, AFaultShowsItsReasonAndNumbersInTheFirstLines) {
  const std::string errors = errors_of("*out = offset<logical_divide(make_layout({4, 3}, {1, 10}), 6)>(i);");
  EXPECT_THAT(errors.substr(0, 800), ContainsRegex("splits_unevenly_at_C, (A=)?6L?, (B=)?1L?, (C=)?4"));
}

TEST_P(LayoutsInKernels, NoMisuseIsSilent) {
  const std::string errors = errors_of(R"(
    constexpr int count = size(make_layout({4, 0}));
    constexpr Layout missing = checked<mode(make_layout({4, 3}), 2)>();
    out[0] = offset<make_layout({4, 3, 2})>(i, j);
    out[1] = offset<make_layout({65536, 65536})>(i);
    out[2] = swizzled<Swizzle{.bits = 3, .base = 4, .shift = 2}>(i);
  )");
  EXPECT_THAT(errors,
              AllOf(HasSubstr("faulty_layout_pass_it_to_checked"), HasSubstr("no_mode_A_in_rank_B"),
                    HasSubstr("one for each mode"), HasSubstr("in 32 bits"), HasSubstr("a swizzle needs")));
}

INSTANTIATE_TEST_SUITE_P(Compilers, LayoutsInKernels, testing::Values("nvrtc", "nvcc", "host"),
                         [](const auto& info) { return info.param; });

TEST(LayoutCost, AKernelCannotRunTheAlgebra) {
  const ScopedCache cache;
  const jit::Source source = {"kernel", kernel_with("*out = right_inverse(make_layout({i, j}, {j, 1}))(5);")};
  EXPECT_THAT([&] { jit::compile(source, {}); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("in_a_kernel_must_be_constexpr")));
}

TEST(LayoutCost, OffsetsTakeNoMoreInstructionsThanIndexingByHand) {
  if (!base::find_program("nvcc")) GTEST_SKIP() << "nvcc is not on PATH";
  const auto statements = [](const std::string& body) {
    const base::ProcessResult ptx = run_nvcc(body, "-ptx");
    EXPECT_TRUE(ptx.succeeded) << ptx.output;
    return std::ranges::count(ptx.output, ';');
  };
  EXPECT_LE(statements(R"(
    out[0] = offset<wgmma_accumulator_layout(128)>(i, 5);
    out[1] = swizzled<Swizzle{3, 3, 3}>(offset<make_layout({{8, 8}, {8, 1, 8}}, {{64, 512}, {1, 0, 8}})>(i, j));
  )"),
            statements(R"(
    out[0] = (i & 3) * 128 + (i >> 2 & 7) + (i >> 5) * 16 + 576;
    const int plain = i * 64 + j;
    out[1] = plain ^ (plain >> 3 & 56);
  )"));
}

}  // namespace
}  // namespace kukri::test
