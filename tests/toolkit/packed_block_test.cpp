// What a warpgroup reads from a packed block is, register for register, the weight that was packed.
#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <random>

#include <fmt/format.h>

#include "base/with_type.hpp"
#include "device/device.hpp"
#include "jit/compile.hpp"
#include "kukri/kernel.hpp"
#include "kukri/packed.hpp"
#include "kukri/tile/packed_elements.hpp"
#include "ops/packed/quantize.hpp"
#include "ops/packed/workplace.hpp"

namespace kukri::test {
namespace {

using enum PackedKind;

struct Case {
  DType operand;
  PackedFormat format;
};

const std::vector<Case> cases = {
    {DType::f16, {int4, PackedType::f16, 128}},   {DType::f16, {uint4, PackedType::f16, 32}},
    {DType::f16, {int4, PackedType::bf16, 64}},   {DType::f16, {mxfp4, PackedType::e8m0, 32}},
    {DType::f16, {nvfp4, PackedType::e4m3, 16}},  {DType::bf16, {int4, PackedType::bf16, 32}},
    {DType::bf16, {uint4, PackedType::f16, 128}}, {DType::bf16, {uint4, PackedType::f32, 32}},
    {DType::bf16, {mxfp4, PackedType::e8m0, 32}}, {DType::bf16, {nvfp4, PackedType::e4m3, 16}},
    {DType::e4m3, {int4, PackedType::f32, 128}},  {DType::e4m3, {uint4, PackedType::f16, 64}},
    {DType::e4m3, {mxfp4, PackedType::e8m0, 32}}, {DType::bf16, {sparse, PackedType::bf16}},
    {DType::i8, {sparse, PackedType::i8}},
};

/// One kernel for all the cases. A thread writes eight words a step: A, its metadata or its two scales, and
/// padding.
std::string fragments_source() {
  std::string text = R"(#include <kukri/tile/packed_block.hpp>
using namespace kukri;
template <class T, PackedFormat format>
KUKRI_DEVICE void read(Chunk* out) {
  const PackedFragments<T, format> fragments(arch::dynamic_shared(), arch::thread_index() / 32);
  KUKRI_UNROLL
  for (int step = 0; step < fragments.steps; ++step) {
    out[2 * step] = bit_cast<Chunk>(fragments.fragment(step));
    if constexpr (format.sparse()) {
      out[2 * step + 1] = {{fragments.metadata(step)}};
    } else {
      out[2 * step + 1] = {{bit_cast<uint32_t>(fragments.scale(0, step)), bit_cast<uint32_t>(fragments.scale(1, step))}};
    }
  }
}
extern "C" KUKRI_KERNEL(128, 1) test(const uint8_t* block, int chunks, int which, int* words) {
  for (int i = arch::thread_index(); i < chunks; i += 128)
    reinterpret_cast<Chunk*>(arch::dynamic_shared())[i] = reinterpret_cast<const Chunk*>(block)[i];
  arch::sync_block();
  Chunk* out = reinterpret_cast<Chunk*>(words) + 16 * arch::thread_index();
)";
  for (size_t i = 0; i < cases.size(); ++i) {
    const auto& [operand, format] = cases[i];
    text += fmt::format(
        "if (which == {}) read<{}, PackedFormat{{PackedKind({}), PackedType({}), {}}}>(out);\n", i,
        operand == DType::f16    ? "half"
        : operand == DType::bf16 ? "bfloat16"
        : operand == DType::i8   ? "int8_t"
                                 : "e4m3",
        int(format.kind), int(format.type), format.group);
  }
  return text + "}";
}

/// One block of random weights. Its plain arrays are 64 rows of `depth`.
struct Sample {
  std::vector<float> unscaled, scales;
  std::optional<PackedWeight> weight;

  explicit Sample(PackedFormat format) : unscaled(64 * format.depth()), scales(unscaled.size(), 1.0F) {
    if (format.sparse()) {
      format.type == PackedType::i8 ? make_sparse<int8_t>() : make_sparse<bfloat16>();
      return;
    }
    const int groups = format.groups(), bytes = format.type_bytes();
    std::vector<uint8_t> scale_bytes(64 * groups * bytes), zeros(64 * groups), pairs(64 * 64);
    std::vector<int8_t> q(64 * 128);
    for (int group = 0; group < 64 * groups; ++group) {
      // Every E8M0 and e4m3, and wider scales from subnormal halves up.
      const uint32_t bits = bytes == 1                        ? group % 256
                            : format.type == PackedType::f16  ? random_() % 0x6c00 | (random_() & 0x8000)
                            : format.type == PackedType::bf16 ? 0x3300 + random_() % 0x1200
                                                              : 0x33000000 + random_() % 0x12000000;
      std::memcpy(&scale_bytes[group * bytes], &bits, bytes);
      zeros[group] = format.has_zeros() ? random_() % 16 : 8;
      for (int i = group * format.group; i < (group + 1) * format.group; ++i) {
        const int code = static_cast<int>(random_() % 16);
        constexpr std::array magnitudes{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
        unscaled[i] =
            format.is_fp4() ? (code < 8 ? 1.0F : -1.0F) * magnitudes[code % 8] : float(code - zeros[group]);
        scales[i] = widen_bits(bits, format.type);
        q[i] = static_cast<int8_t>(format.has_zeros() ? code : code - 8);
        pairs[i / 2] |= code << 4 * (i % 2);
      }
    }
    const DType type = bytes == 1                       ? DType::u8
                       : bytes == 4                     ? DType::f32
                       : format.type == PackedType::f16 ? DType::f16
                                                        : DType::bf16;
    const View by_row(scale_bytes.data(), type, {64, groups}, {groups, 1});
    std::optional<View> zero_points;
    if (format.has_zeros()) zero_points = View(zeros, {64, groups}).transposed();
    weight = format.kind == mxfp4 ? pack_mxfp4({pairs, {64, 64}}, by_row)
             : format.kind == nvfp4
                 ? pack_nvfp4({pairs, {64, 64}}, by_row)
                 : pack_int4(View(q, {64, 128}).transposed(), by_row.transposed(), zero_points);
  }

 private:
  template <class T>
  void make_sparse() {
    std::vector<T> w(unscaled.size());
    for (size_t four = 0; four < w.size(); four += 4) {
      for (int i = 0; i < 2; ++i) unscaled[four + random_() % 4] = float(random_() % 9) - 4;
      for (size_t i = four; i < four + 4; ++i) w[i] = convert<T>(unscaled[i]);
    }
    weight = pack_sparse(View(w, {64, std::ssize(w) / 64}).transposed());
  }

  std::mt19937 random_{1};
};

bool same(float x, float y) { return x == y || (std::isnan(x) && std::isnan(y)); }

/// The thread's `e`th element of register r is at the row and k that wgmma takes it for.
template <class T>
void expect_fragments(const Case& its, const Sample& sample, const std::vector<int>& words) {
  const PackedFormat format = its.format;
  constexpr int count = 4 / sizeof(T);
  const int step_k = 8 * count * (format.sparse() ? 2 : 1);
  std::vector<float> read(sample.unscaled.size());
  for (int i = 0; i < 128 * format.depth() / step_k * 4 * count; ++i) {
    const int thread = i % 128, r = i / 128 % 4, e = i / 512 % count, step = i / 512 / count;
    const int row = thread / 32 * 16 + thread % 32 / 4 + 8 * (r % 2), quad = thread & ~3;
    const auto word = [&](int of, int index) {
      return static_cast<uint32_t>(words[64 * of + 8 * step + index]);
    };
    int k = count * (thread % 4 + 4 * (r / 2)) + e;
    if (format.sparse()) {
      const uint32_t positions = count == 2 ? word(quad + k / 8, 4) >> (16 * (r % 2) + k % 8 * 2)
                                            : word(quad + k / 16 * 2 + r % 2, 4) >> k % 16 * 2;
      ASSERT_TRUE(k % 2 == 1 || positions % 4 < positions / 4 % 4) << "positions must ascend";
      k = k / 2 * 4 + static_cast<int>(positions % 4);
    }
    const int at = row * format.depth() + step * step_k + k;
    read[at] = convert<float>(bit_cast<Array<T, count>>(word(thread, r))[e]);
    ASSERT_TRUE(format.sparse() || same(bit_cast<float>(word(thread, 4 + r % 2)), sample.scales[at])) << at;
  }
  for (size_t at = 0; at < read.size(); ++at) {
    const float scale = its.operand == DType::e4m3 ? 1 : sample.scales[at];
    const auto expected = convert<float>(convert<T>(sample.unscaled[at] * scale));
    ASSERT_TRUE(same(read[at], expected)) << read[at] << " for " << expected << " at " << at;
  }
}

TEST(PackedBlock, FragmentsAreTheWeightsRoundedOnceWithoutBankConflicts) {
  const Kernel kernel(fragments_source(), "test");
  const std::string device = device::has_gpu() ? "cuda" : "emulator:checked";
  for (int which = 0; which < std::ssize(cases); ++which) {
    SCOPED_TRACE(which);
    const Case& its = cases[which];
    const Sample sample(its.format);
    ASSERT_EQ(sample.weight->format(), its.format);
    std::vector<int> words(128 * 64);
    const int bytes = its.format.block_bytes();
    kernel.launch({.threads = 128, .shared_bytes = bytes, .device = device},
                  {sample.weight->blocks(), bytes / 16, which, View(words, {std::ssize(words)})});
    base::with_type(its.operand, [&]<class T>(T /*type*/) {
      if constexpr (is_narrow_float<T> || is_same<T, e4m3> || is_same<T, int8_t>)
        expect_fragments<T>(its, sample, words);
    });
  }
  for (const BankConflicts& line : take_bank_conflicts()) EXPECT_EQ(line.conflicts, 0) << line.line;
  EXPECT_THAT(kernel.compile(), testing::HasSubstr(" 0 bytes stack frame"));
}

TEST(PackedBlock, RunsCompileForOlderGpus) {
  const Kernel kernel(R"(#include <kukri/arch/thread.hpp>
#include <kukri/tile/packed_elements.hpp>
using namespace kukri;
extern "C" KUKRI_KERNEL(128, 1) test(const uint8_t* block, int column, int k, Chunk* out) {
  out[0] = bit_cast<Chunk>(unpack_run<half, PackedFormat{PackedKind::nvfp4, PackedType::e4m3, 16}>(block, column, k));
  out[1] = bit_cast<Chunk>(unpack_run<bfloat16, PackedFormat{PackedKind::sparse, PackedType::e5m2}>(block, column, k));
})",
                      "test");
  EXPECT_THAT(kernel.compile(75), testing::HasSubstr(" 0 bytes stack frame"));
}

TEST(PackedBlock, PackingAndQuantisingKernelsAssembleWithoutSpills) {
  for (const jit::Source& source :
       {ops::packing_source("LargestJob"), ops::packing_source("PackJob"), ops::packing_source("UnpackJob"),
        ops::quantize_source(DType::bf16, DType::e4m3, false, 1),
        ops::quantize_source(DType::f32, DType::i8, true, 0)}) {
    EXPECT_THAT(jit::compile(source, {}).log, testing::HasSubstr(" 0 bytes spill stores")) << source.name;
  }
}

}  // namespace
}  // namespace kukri::test
