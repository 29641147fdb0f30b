// wgmma and mma.sync: where operands are read from, and every bit of the arithmetic.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "emulator/probe.hpp"

namespace kukri::test {
namespace {

KUKRI_ON_EACH_DEVICE(Mma);

// The input is an image of shared memory, then A in rows, then C in rows.
constexpr int image_words = 16384;
constexpr int b_offset = 16384;
constexpr const char* body = R"(
  for (int i = t; i < 4096; i += 128) reinterpret_cast<Chunk*>(shared)[i] = reinterpret_cast<const Chunk*>(in)[i];
  fence_async_proxy();
  sync_block();
  const int row = t / 32 * 16 + t % 32 / 4;
  Array<uint32_t, 4> a;
  for (int r = 0; r < 4; ++r) a[r] = in[16384 + (row + r % 2 * 8) * 8 + r / 2 * 4 + t % 4];
  const uint64_t a_descriptor = matrix_descriptor(shared + v[2], v[3], v[4], v[5]);
  const uint64_t b_descriptor = matrix_descriptor(shared + 16384 + v[6], v[7], v[8], v[9]);
  const auto at = [&](int i, int n) { return (row + i / 2 % 2 * 8) * n + i / 4 * 8 + t % 4 * 2 + i % 2; };
#define FORM(index, N, ...)                                                                  \
  if (v[0] == index) {                                                                       \
    Array<float, N / 2> d;                                                                   \
    KUKRI_UNROLL for (int i = 0; i < N / 2; ++i) d[i] = bit_cast<float>(in[16384 + 512 + at(i, N)]); \
    __VA_ARGS__                                                                              \
    KUKRI_UNROLL for (int i = 0; i < N / 2; ++i) out[at(i, N)] = bit_cast<uint32_t>(d[i]);   \
  }
#define WGMMA(index, T, N, TransposeA, TransposeB, operand) FORM(index, N,                   \
    pin(d);                                                                                  \
    wgmma_fence();                                                                           \
    wgmma<T, N, TransposeA, TransposeB>(d, operand, b_descriptor, v[1] != 0);                \
    wgmma_commit();                                                                          \
    wgmma_wait<0>();                                                                         \
    pin(d);)
#define MMA(index, T) FORM(index, 128,                                                       \
    KUKRI_UNROLL for (int j = 0; j < 16; ++j) {                                              \
      Array<float, 4> part{d[4 * j], d[4 * j + 1], d[4 * j + 2], d[4 * j + 3]};              \
      const unsigned char* b = shared + 16384 + j * v[8] + t / 8 % 2 * v[7] + t % 8 * 16;    \
      mma_16x8x16<T>(part, a, load_matrices<2>(b));                                          \
      KUKRI_UNROLL for (int i = 0; i < 4; ++i) d[4 * j + i] = part[i];                       \
    })
)";

enum class Kind : uint8_t { shared_a, register_a, mma_sync };

struct Form {
  Kind kind;
  bool bf16;
  int n;
  bool transpose_a = false;
  bool transpose_b = false;

  std::string source(int index) const {
    const char* type = bf16 ? "bfloat16" : "half";
    if (kind == Kind::mma_sync) return fmt::format("MMA({}, {})", index, type);
    return fmt::format("WGMMA({}, {}, {}, {}, {}, {})", index, type, n, transpose_a, transpose_b,
                       kind == Kind::shared_a ? "a_descriptor" : "a");
  }
};

// The first four are those whose arithmetic is tried on every kind of value.
const std::vector<Form> forms{
    {Kind::shared_a, false, 128},
    {Kind::shared_a, true, 128},
    {Kind::mma_sync, false, 128},
    {Kind::mma_sync, true, 128},
    {Kind::shared_a, true, 256, true, true},
    {Kind::shared_a, false, 8, true, false},
    {Kind::shared_a, false, 72, false, true},
    {Kind::register_a, true, 24},
    {Kind::register_a, false, 128, false, true},
};

/// An operand's place in shared memory. Its atoms are spaced out, so that mixing up the offsets shows.
struct Placement {
  bool mn_major;
  int swizzle;
  int start = 0;

  int leading() const { return swizzle == 0 ? 144 : mn_major ? 32 * swizzle : 16; }
  int stride() const { return swizzle == 0 ? 304 : mn_major ? 16 * swizzle : 8 * swizzle; }

  int offset(int row, int k) const {
    if (swizzle == 0) {
      return row / 8 * stride() + k / 8 * leading() +
             (mn_major ? k % 8 * 16 + row % 8 * 2 : row % 8 * 16 + k % 8 * 2);
    }
    const int width = swizzle / 2;
    const int byte =
        start + (mn_major ? row / width * leading() + k / 8 * stride() + k % 8 * swizzle + row % width * 2
                          : row / 8 * stride() + row % 8 * swizzle + k * 2);
    return byte ^ byte / 128 % (swizzle / 16) * 16;
  }
};

using Row = std::array<uint16_t, 16>;

struct Problem {
  std::vector<Row> a, b;
  Words c;
};

struct Number {
  double value;
  int exponent;
};

Number decode(uint32_t bits, int exponent_bits, int fraction_bits) {
  const int all_ones = (1 << exponent_bits) - 1;
  const int field = int(bits >> fraction_bits) & all_ones;
  const uint32_t fraction = bits & ((1U << fraction_bits) - 1);
  const int exponent = std::max(field, 1) - all_ones / 2;
  double value = std::ldexp(fraction + (field > 0 ? 1U << fraction_bits : 0), exponent - fraction_bits);
  if (field == all_ones) value = fraction == 0 ? INFINITY : NAN;
  return {bits >> (exponent_bits + fraction_bits) != 0 ? -value : value, exponent};
}

/// The model of the tensor cores, written plainly.
uint32_t reference(const Row& a, const Row& b, uint32_t c, bool bf16) {
  std::array<Number, 17> terms{};
  terms[16] = decode(c, 8, 23);
  for (int k = 0; k < 16; ++k) {
    const Number x = decode(a[k], bf16 ? 8 : 5, bf16 ? 7 : 10);
    const Number y = decode(b[k], bf16 ? 8 : 5, bf16 ? 7 : 10);
    terms[k] = {x.value * y.value, x.exponent + y.exponent};
  }
  int alignment = -133;
  for (const Number& term : terms)
    alignment = term.value == 0 ? alignment : std::max(alignment, term.exponent);
  const double unit = std::ldexp(1.0, alignment - 25);
  double sum = 0;
  for (const Number& term : terms) sum += std::trunc(term.value / unit) * unit;
  if (std::isnan(sum)) return 0x7FFFFFFF;
  if (std::abs(sum) >= 0x1p128) return sum > 0 ? 0x7F800000 : 0xFF800000;
  const auto nearest = float(sum);
  const float truncated = std::abs(nearest) > std::abs(sum) ? std::nextafter(nearest, 0.0F) : nearest;
  return truncated == 0 ? 0 : std::bit_cast<uint32_t>(truncated);  // The card never gives -0.
}

Words multiply(const std::string& device, int index, const Problem& problem, Placement a, Placement b,
               bool accumulate) {
  std::string source = body;
  for (int i = 0; i < std::ssize(forms); ++i) source += forms[i].source(i) + "\n";
  Words input(image_words + 512, untouched);
  auto* image = reinterpret_cast<unsigned char*>(input.data());
  for (int k = 0; k < 16; ++k) {
    for (int i = 0; i < 64; ++i) std::memcpy(image + a.offset(i, k), &problem.a[i][k], 2);
    for (int j = 0; j < forms[index].n; ++j)
      std::memcpy(image + b_offset + b.offset(j, k), &problem.b[j][k], 2);
  }
  std::memcpy(&input[image_words], problem.a.data(), 64 * sizeof(Row));
  input.insert(input.end(), problem.c.begin(), problem.c.end());
  return run(device, {.body = source,
                      .launch = {.threads = 128, .shared_bytes = 4 * image_words},
                      .output_words = int(problem.c.size()),
                      .input = input,
                      .values = {index, int(accumulate), a.start, a.leading(), a.stride(), a.swizzle, b.start,
                                 b.leading(), b.stride(), b.swizzle}});
}

/// Prints the operands of the first few wrong elements, which is enough to correct the model by.
void expect_model(const std::string& device, int index, const Problem& problem, Placement a, Placement b,
                  bool accumulate = true) {
  const Form& form = forms[index];
  const Words actual = multiply(device, index, problem, a, b, accumulate);
  int wrong = 0;
  std::string report;
  for (size_t i = 0; i < actual.size(); ++i) {
    const Row& row = problem.a[i / form.n];
    const Row& column = problem.b[i % form.n];
    const uint32_t c = accumulate ? problem.c[i] : 0;
    const uint32_t expected = reference(row, column, c, form.bf16);
    if (actual[i] == expected || ++wrong > 2) continue;
    report += fmt::format("\n({}, {}) got {:08x} model {:08x} c {:08x}\n a {:04x}\n b {:04x}", i / form.n,
                          i % form.n, actual[i], expected, c, fmt::join(row, " "), fmt::join(column, " "));
  }
  if (wrong > 0)
    ADD_FAILURE() << form.source(index) << ": " << wrong << " of " << actual.size() << " differ" << report;
}

/// How to draw a float: exponent fields within a range, and some share of zeros and of infinities or NaNs.
struct Values {
  int least_field;
  int most_field;
  int zeros_percent = 0;
  int specials_percent = 0;
  bool positive = false;

  uint32_t draw(std::mt19937& random, int exponent_bits, int fraction_bits) const {
    const uint32_t sign = (positive ? 0 : random() % 2) << (exponent_bits + fraction_bits);
    const uint32_t fraction = random() % (1U << fraction_bits);
    const int dice = int(random() % 100);
    if (dice < zeros_percent) return sign;
    if (dice >= 100 - specials_percent) {
      return sign | ((1U << exponent_bits) - 1) << fraction_bits | (random() % 4 == 0 ? fraction : 0);
    }
    return sign | (least_field + random() % (most_field - least_field + 1)) << fraction_bits | fraction;
  }
};

struct Distribution {
  const char* name;
  Values f16, bf16, c;
};

const std::vector<Distribution> distributions{
    {"near one", {13, 16}, {125, 128}, {124, 131}},
    {"large positive sums", {15, 15, 0, 0, true}, {127, 127, 0, 0, true}, {127, 127, 0, 0, true}},
    {"wide", {0, 30, 10}, {107, 147, 10}, {97, 157, 10}},
    {"any finite", {0, 30, 60}, {0, 254, 60}, {0, 254, 10}},
    {"subnormal inputs", {0, 1, 30}, {0, 1, 30}, {90, 100, 50}},
    {"subnormal results", {0, 3, 90}, {50, 64, 30}, {0, 1, 70}},
    {"near underflow", {0, 0, 95}, {48, 56, 60}, {0, 0, 95}},
    {"near overflow", {28, 30}, {187, 190, 50}, {253, 254}},
    {"signed zeros", {15, 15, 100}, {127, 127, 100}, {127, 127, 100}},
    {"infinities and NaNs", {13, 16, 10, 2}, {125, 128, 10, 2}, {124, 131, 10, 10}},
};

Problem draw(const Form& form, const Distribution& distribution, std::mt19937& random) {
  Problem problem{std::vector<Row>(64), std::vector<Row>(form.n), Words(size_t{64} * form.n)};
  for (std::vector<Row>* rows : {&problem.a, &problem.b}) {
    for (Row& row : *rows) {
      std::ranges::generate(row, [&] {
        return form.bf16 ? distribution.bf16.draw(random, 8, 7) : distribution.f16.draw(random, 5, 10);
      });
    }
  }
  std::ranges::generate(problem.c, [&] { return distribution.c.draw(random, 8, 23); });
  return problem;
}

TEST(MmaReference, KeepsTwentyFiveBitsAndTruncates) {
  constexpr uint16_t one = 0x3F80;
  const auto power_of_two = [](int exponent) { return uint16_t((127 + exponent) << 7); };
  const auto filled = [](uint16_t bits) {
    Row row{};
    row.fill(bits);
    return row;
  };
  EXPECT_EQ(reference(filled(one), filled(one), 0, true), std::bit_cast<uint32_t>(16.0F));
  EXPECT_EQ(reference(filled(one), filled(power_of_two(-25)), 0x3F800000, true), 0x3F800004);
  EXPECT_EQ(reference(filled(one), filled(power_of_two(-26)), 0x3F800000, true), 0x3F800000);
  EXPECT_EQ(reference({one, one, one}, filled(power_of_two(-25)), 0x3F800000, true), 0x3F800000);
}

TEST_P(Mma, ReadsEverySwizzleAndMajor) {
  std::mt19937 random(1);
  for (int index = 0; index < std::ssize(forms); ++index) {
    const Form& form = forms[index];
    if (form.kind == Kind::mma_sync) continue;
    for (const int swizzle : {0, 32, 64, 128}) {
      SCOPED_TRACE(fmt::format("swizzle {}", swizzle));
      // The last k16 of a K-major row, as a mainloop reaches by adding to a descriptor.
      const int last_step = std::max(swizzle - 32, 0);
      expect_model(GetParam(), index, draw(form, distributions[0], random),
                   {form.transpose_a, swizzle, form.transpose_a ? 0 : last_step},
                   {form.transpose_b, swizzle, form.transpose_b ? 0 : last_step}, swizzle != 64);
    }
  }
}

TEST_P(Mma, StartsAtAnyRowOfASwizzledTile) {
  std::mt19937 random(2);
  expect_model(GetParam(), 1, draw(forms[1], distributions[0], random), {false, 128, 3 * 128},
               {false, 128, 5 * 128});
}

TEST_P(Mma, RoundsAsTheModelDoes) {
  std::mt19937 random(3);
  for (const Distribution& distribution : distributions) {
    SCOPED_TRACE(distribution.name);
    for (int index = 0; index < 4; ++index) {
      expect_model(GetParam(), index, draw(forms[index], distribution, random), {false, 0}, {false, 0});
    }
  }
}

}  // namespace
}  // namespace kukri::test
