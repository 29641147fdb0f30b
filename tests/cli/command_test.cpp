// The commands, on generated inputs and on bad flags. test_files.py covers .npy files.
#include <sstream>

#include <gmock/gmock.h>

#include "cli.hpp"
#include "jit/cache.hpp"
#include "support/device_under_test.hpp"
#include "support/scoped.hpp"

namespace kukri::cli {
namespace {

using testing::AllOf;
using testing::HasSubstr;

struct Outcome {
  int status = 0;
  std::string out;
  std::string error;
};

Outcome kukri(const std::string& line) {
  std::istringstream stream("kukri " + line);
  const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
  std::vector<const char*> arguments(words.size());
  std::ranges::transform(words, arguments.begin(), [](const std::string& word) { return word.c_str(); });
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const int status = run(static_cast<int>(arguments.size()), arguments.data());
  return {status, testing::internal::GetCapturedStdout(), testing::internal::GetCapturedStderr()};
}

std::string output_of(const std::string& line) {
  const Outcome outcome = kukri(line);
  EXPECT_EQ(outcome.status, 0) << line << '\n' << outcome.error;
  return outcome.out;
}

std::string refusal_of(const std::string& line) {
  const Outcome outcome = kukri(line);
  EXPECT_NE(outcome.status, 0) << line;
  EXPECT_EQ(outcome.out, "") << line;
  return outcome.error;
}

const std::string shape = " --m 72 --n 136 --k 200 ";

TEST(Conv, VerifiesEachPassAndExplainsIt) {
  const std::string layer =
      " --x-shape 2x48x9x11 --w-shape 32x24x3x2 --groups 2 --stride 2x3 --padding 1x2 --dilation 1x2 ";
  for (const std::string pass : {"forward", "input_grad", "weight_grad"}) {
    const std::string flags =
        layer + std::string("--tile 64x64 --consumers cooperative --out-dtype fp32 --pass ") + pass;
    EXPECT_THAT(output_of("conv" + flags), HasSubstr("verified: all"));
    EXPECT_THAT(output_of("explain" + flags), HasSubstr("in 2 dimensions"));
  }
  EXPECT_THAT(output_of("conv --x-shape 2x8x40 --w-shape 24x8x4 --padding same --channels first --bias "
                        "--activation relu --residual"),
              AllOf(HasSubstr("(2, 24, 40)"), HasSubstr("verified: all")));
}

TEST(Conv, RefusesFlagsThatDescribeNoConvolution) {
  EXPECT_THAT(refusal_of("conv --x-shape 1x7x8 --w-shape 4x3x3 --groups 2"), HasSubstr("the 7 channels"));
  EXPECT_THAT(refusal_of("conv --x-shape 1x7x8"), HasSubstr("give --x-shape and --w-shape"));
  EXPECT_THAT(refusal_of("conv --pass input_grad --x x.npy --w w.npy"), HasSubstr("--dy and --w"));
  EXPECT_THAT(refusal_of("conv --pass back"), HasSubstr("--pass = back"));
  EXPECT_THAT(refusal_of("explain --m 8 --stride 2"), HasSubstr("excludes"));
}

class Verified : public testing::TestWithParam<std::string> {};

TEST_P(Verified, Gemm) {
  EXPECT_THAT(output_of("gemm " + GetParam()), AllOf(HasSubstr("verified: all"), HasSubstr("time")));
}

INSTANTIATE_TEST_SUITE_P(
    Flags, Verified,
    testing::Values(shape,
                    shape + "--device emulator --dtype fp16 --out-dtype fp32 --alpha -0.5 --beta 2 --batch 3",
                    shape + "--a-order column --b-order column --c --c-order column --out-order column",
                    shape + "--bias --activation gelu --residual --schedule split_k --split-k 2",
                    shape + "--swiglu", shape + "--reduce logsumexp --axis -1",
                    shape + "--reduce argmin --axis 0", shape + "--activation relu --reduce sum",
                    shape + "--dtype fp32 --precision tf32 --device emulator:sm80",
                    shape + "--dtype fp64 --bias --activation gelu_tanh", "--m 33 --n 17 --k 71",
                    "--m 3 --n 5 --k 0 --bias", "--m 0 --n 8 --k 8"));

TEST(Gemm, RunsTheConfigThatItIsGiven) {
  EXPECT_THAT(output_of("gemm" + shape +
                        "--tile 128x64 --cluster 1x2 --stages 3 --consumers cooperative --schedule "
                        "data_parallel --max-sms 4"),
              AllOf(HasSubstr("tile=128x64x64"), HasSubstr("cluster=1x2x1"), HasSubstr("stages=3"),
                    HasSubstr("verified")));
}

TEST(Gemm, NamesTheFlagAtFaultAndItsValue) {
  const std::vector<std::array<std::string, 3>> cases{
      {"", "--m", "--a"},
      {"--m 8 --n 8", "--k", "--a"},
      {"--m -1 --n 8 --k 8", "--m = -1", "at least 0"},
      {"--m 4,096 --n 8 --k 8", "--m = 4,096", "digits"},
      {"--m 8 --n 99999999999999999999 --k 8", "--n = 99999999999999999999", "too large"},
      {"--m 4000000000 --n 4000000000 --k 8", "4000000000", "smaller"},
      {"--a a.npy --b b.npy --m 8", "--m", "--a"},
      {shape + "--dtype bf17", "--dtype = bf17", "bf16"},
      {shape + "--a-order diagonal", "--a-order = diagonal", "column"},
      {shape + "--alpha two", "--alpha", "two"},
      {shape + "--alpha inf", "--alpha = inf", "verified"},
      {shape + "--activation swish", "swish", "silu"},
      {shape + "--axis 0", "--axis", "--reduce"},
      {shape + "--reduce sum --axis 2", "axis", "2"},
      {shape + "--swiglu --beta 1", "c", "two"},
      {shape + "--tile 128", "--tile = 128", "MxN"},
      {shape + "--tile 100x64", "tile", "100"},
      {shape + "--tile 128x256 --stages 8", "stages = 8", "shared memory"},
      {shape + "--split-k -2", "split_k", "-2"},
      {shape + "--schedule fastest", "--schedule = fastest", "stream_k"},
      {shape + "--device tpu", "tpu", "emulator"},
  };
  for (const auto& [flags, fault, advice] : cases) {
    EXPECT_THAT(refusal_of("gemm " + flags), AllOf(HasSubstr(fault), HasSubstr(advice))) << flags;
  }
}

TEST(Gemm, SaysWhenTheEmulatorHasNoCompiler) {
  const test::ScopedVariable compiler("KUKRI_CXX", "no-such-compiler");
  EXPECT_THAT(refusal_of("gemm" + shape + "--device emulator --stages 2 --activation tanh"),
              HasSubstr("KUKRI_CXX = no-such-compiler"));
}

TEST(Commands, ThatNeedAGpuSaySo) {
  if (device::has_gpu()) GTEST_SKIP() << "needs a machine with no GPU";
  EXPECT_THAT(refusal_of("gemm" + shape + "--device cuda"), AllOf(HasSubstr("cuda"), HasSubstr("emulator")));
  EXPECT_THAT(refusal_of("tune" + shape), HasSubstr("GPU"));
  EXPECT_THAT(refusal_of("gemm --m 8192 --n 8192 --k 8192"), HasSubstr("emulator"));
}

TEST(Explain, PlansAProblemLargerThanMemoryAndCompilesNothing) {
  test::device_under_test();
  const test::ScopedCache cache;
  EXPECT_THAT(output_of("explain --m 1000000 --n 1000000 --k 4096 --bias --activation gelu --stages 3"),
              AllOf(HasSubstr("tile"), HasSubstr("stages=3")));
  EXPECT_TRUE(jit::list_cache().empty());
}

TEST(Cache, WarmsListsAndClears) {
  const test::ScopedCache cache;
  const std::string warm = "cache warm --m 8 --n 256 --k 256";
  {
    const test::ScopedVariable nvrtc("KUKRI_NVRTC", cache.folder.path());
    EXPECT_THAT(refusal_of(warm), HasSubstr("pip install nvidia-cuda-nvrtc"));
  }
  EXPECT_THAT(output_of(warm), testing::Not(HasSubstr("(0 compiled now)")));
  EXPECT_THAT(output_of(warm), HasSubstr("(0 compiled now)"));
  const std::vector<jit::CacheEntry> entries = jit::list_cache();
  ASSERT_FALSE(entries.empty());
  EXPECT_THAT(output_of("cache list"), HasSubstr(entries[0].name));
  EXPECT_THAT(output_of("cache clear"), HasSubstr("removed: " + std::to_string(entries.size())));
  EXPECT_THAT(output_of("cache"), HasSubstr(": 0 (0 KiB)"));
}

TEST(Cache, ShipsKernelsForANamedGpu) {
  const std::string warm = "cache warm --device H100 --m 1 --n 64 --k 64";
  const test::ScopedCache shipped;
  const test::ScopedVariable log("KUKRI_LOG", "1");
  EXPECT_THAT(kukri(warm).error, testing::ContainsRegex("kukri: compiled .* for sm_90a in"));

  const test::ScopedCache own;
  const test::ScopedVariable path("KUKRI_PREBUILT_PATH", "/no/such/cache:" + shipped.folder.path().string());
  EXPECT_THAT(output_of(warm), HasSubstr("(0 compiled now)"));
  EXPECT_THAT(output_of("cache clear"), HasSubstr("removed: 0"));
  EXPECT_THAT(output_of("info"), HasSubstr("1 usable kernels in " + shipped.folder.path().string()));
  EXPECT_THAT(refusal_of("gemm --device H100 --m 1 --n 64 --k 64"), HasSubstr("only to explain and compile"));
}

TEST(Info, SaysWhatIsMissingAndHowToGetIt) {
  EXPECT_THAT(output_of("info"), AllOf(HasSubstr("libnvrtc.so"), HasSubstr("Emulator  compiles with /")));
  const test::ScopedVariable nvrtc("KUKRI_NVRTC", "/no/such/folder"), compiler("KUKRI_CXX", "g++-99");
  EXPECT_THAT(output_of("info"), AllOf(HasSubstr("pip install nvidia-cuda-nvrtc"),
                                       HasSubstr("Emulator  missing: KUKRI_CXX = g++-99")));
}

TEST(Log, ShowsEachNewPlanOnlyIfAsked) {
  EXPECT_THAT(kukri("gemm --m 23 --n 16 --k 16").error, testing::Not(HasSubstr("planned")));
  const test::ScopedVariable log("KUKRI_LOG", "1");
  EXPECT_THAT(kukri("gemm --m 24 --n 16 --k 16").error, HasSubstr("kukri: planned m=24 n=16 k=16"));
  EXPECT_THAT(kukri("gemm --m 24 --n 16 --k 16").error, testing::Not(HasSubstr("planned")));
}

TEST(Tune, ShowsProgressAndStoresTheWinner) {
  KUKRI_SKIP_WITHOUT_GPU();
  const test::ScopedCache cache;
  const test::ScopedVariable folder("KUKRI_TUNING_DIR", cache.folder.path() / "tuning");
  const Outcome outcome = kukri("tune --m 512 --n 512 --k 512 --candidates 3");
  EXPECT_THAT(outcome.error, HasSubstr("####]"));
  EXPECT_THAT(outcome.out, HasSubstr("Stored"));
  EXPECT_THAT(output_of("cache clear --tuning"), HasSubstr("Tuned plans removed: 1"));
}

}  // namespace
}  // namespace kukri::cli
