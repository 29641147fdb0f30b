// wgmma and mma.sync: where operands are read from, and every bit of the arithmetic.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <random>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "emulator/probe.hpp"

namespace kukri::test {
namespace {

KUKRI_ON_EACH_DEVICE(Mma);

// The input is an image of shared memory, then A in rows, then each thread's metadata, then C in rows.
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
  const uint32_t metadata = in[16384 + 512 + t];
#define FORM(index, N, ...)                                                                  \
  if (v[0] == index) {                                                                       \
    using Sum = MmaInput<T>::Sum;                                                            \
    Array<Sum, N / 2> d;                                                                     \
    KUKRI_UNROLL for (int i = 0; i < N / 2; ++i) d[i] = bit_cast<Sum>(in[16384 + 640 + at(i, N)]); \
    __VA_ARGS__                                                                              \
    KUKRI_UNROLL for (int i = 0; i < N / 2; ++i) out[at(i, N)] = bit_cast<uint32_t>(d[i]);   \
  }
#define WGMMA(index, N, ...) FORM(index, N,                                                  \
    pin(d);                                                                                  \
    wgmma_fence();                                                                           \
    __VA_ARGS__;                                                                             \
    wgmma_commit();                                                                          \
    wgmma_wait<0>();                                                                         \
    pin(d);)
#define MMA(index, N, instruction) FORM(index, N,                                            \
    KUKRI_UNROLL for (int j = 0; j < N / 8; ++j) {                                           \
      Array<Sum, 4> part{d[4 * j], d[4 * j + 1], d[4 * j + 2], d[4 * j + 3]};                \
      const unsigned char* b = shared + 16384 + j * v[8] + t / 8 % 2 * v[7] + t % 8 * 16;    \
      instruction(part, a, load_matrices<2>(b));                                             \
      KUKRI_UNROLL for (int i = 0; i < 4; ++i) d[4 * j + i] = part[i];                       \
    })
)";

struct Type {
  const char* name;
  int bytes;
  int exponent_bits;  ///< 0 for an integer.
  int fraction_bits;

  bool integer() const { return exponent_bits == 0; }
  int depth() const { return 32 / bytes; }
};

constexpr Type f16{"half", 2, 5, 10};
constexpr Type bf16{"bfloat16", 2, 8, 7};
constexpr Type f32{"float", 4, 8, 23};
constexpr Type e4m3{"e4m3", 1, 4, 3};
constexpr Type e5m2{"e5m2", 1, 5, 2};
constexpr Type s8{"int8_t", 1, 0, 7};
constexpr Type u8{"uint8_t", 1, 0, 8};

enum class Kind : uint8_t { shared_a, register_a, sparse, mma_sync };

struct Form {
  Kind kind;
  Type a, b;
  int n;
  bool transpose_a = false;
  bool transpose_b = false;
  bool negate = false;
  int selector = 0;

  std::string call(int index) const {
    if (kind == Kind::mma_sync) {
      const char* name = a.bytes == 4   ? "mma_16x8x8_tf32"
                         : a.bytes == 2 ? "mma_16x8x16<T>"
                                        : "mma_16x8x32<T>";
      return fmt::format("MMA({}, {}, {})", index, n, name);
    }
    if (kind == Kind::sparse) {
      return fmt::format(
          "WGMMA({0}, {1}, wgmma_sparse<T, {1}, {2}, {3}>(d, a, b_descriptor, metadata, v[1] != 0))", index,
          n, transpose_b, selector);
    }
    return fmt::format("WGMMA({0}, {1}, wgmma<T, {1}, {2}, {3}, {4}>(d, {5}, b_descriptor, v[1] != 0))",
                       index, n, transpose_a, transpose_b, negate,
                       kind == Kind::shared_a ? "a_descriptor" : "a");
  }

  std::string source(int index) const {
    return fmt::format("{{ using T = Mixed<{}, {}>; {} }}", a.name, b.name, call(index));
  }
};

const std::vector<Form> forms{
    {Kind::shared_a, f16, f16, 128},
    {Kind::shared_a, bf16, bf16, 128},
    {Kind::mma_sync, f16, f16, 128},
    {Kind::mma_sync, bf16, bf16, 128},
    {Kind::shared_a, bf16, bf16, 256, true, true},
    {Kind::shared_a, f16, f16, 8, true, false, true},
    {Kind::shared_a, f16, f16, 72, false, true},
    {Kind::register_a, bf16, bf16, 24, false, false, true},
    {Kind::register_a, f16, f16, 128, false, true},
    {Kind::shared_a, f32, f32, 40},
    {Kind::register_a, f32, f32, 16, false, false, true},
    {Kind::mma_sync, f32, f32, 16},
    {Kind::shared_a, e4m3, e4m3, 56},
    {Kind::shared_a, e4m3, e5m2, 16, false, false, true},
    {Kind::register_a, e5m2, e4m3, 16},
    {Kind::register_a, e5m2, e5m2, 32},
    {Kind::shared_a, s8, s8, 48},
    {Kind::shared_a, u8, s8, 8},
    {Kind::register_a, s8, u8, 24},
    {Kind::register_a, u8, u8, 16},
    {Kind::mma_sync, s8, s8, 16},
    {Kind::mma_sync, u8, s8, 16},
    {Kind::sparse, f16, f16, 24},
    {Kind::sparse, bf16, bf16, 72, false, true, false, 1},
    {Kind::sparse, e4m3, e5m2, 16},
    {Kind::sparse, s8, u8, 48},
};

/// An operand's place in shared memory. Its atoms are spaced out, so that mixing up the offsets shows.
struct Placement {
  bool mn_major;
  int swizzle;
  int start = 0;

  int leading() const { return swizzle == 0 ? 144 : mn_major ? 64 * swizzle : 16; }
  int stride() const { return swizzle == 0 ? 608 : mn_major ? 16 * swizzle : 8 * swizzle; }

  /// `k` counts pairs of bytes.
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

/// The bits of each element.
using Row = Words;

struct Problem {
  std::vector<Row> a, b;
  Words c;
  std::vector<Row> positions;  ///< The k of each element of A.
};

struct Number {
  double value;
  int exponent;
};

Number decode(uint32_t bits, const Type& type) {
  const int all_ones = (1 << type.exponent_bits) - 1;
  const int field = int(bits >> type.fraction_bits) & all_ones;
  const uint32_t fraction = bits & ((1U << type.fraction_bits) - 1);
  const int exponent = std::max(field, 1) - all_ones / 2;
  double value =
      std::ldexp(fraction + (field > 0 ? 1U << type.fraction_bits : 0), exponent - type.fraction_bits);
  const bool lacks_infinity = type.exponent_bits == e4m3.exponent_bits;
  if (field == all_ones && (!lacks_infinity || fraction == 7)) value = fraction == 0 ? INFINITY : NAN;
  return {bits >> (type.exponent_bits + type.fraction_bits) != 0 ? -value : value, exponent};
}

uint32_t integer_reference(const Form& form, const Row& a, const Row& b, uint32_t c) {
  const auto value = [](uint32_t bits, const Type& type) {
    return int(bits) - (bits >> type.fraction_bits != 0 ? 256 : 0);
  };
  for (size_t k = 0; k < a.size(); ++k) c += value(a[k], form.a) * value(b[k], form.b);
  return c;
}

/// The model of the tensor cores, written plainly.
uint32_t reference(const Form& form, const Row& a, const Row& b, uint32_t c) {
  if (form.a.integer()) return integer_reference(form, a, b, c);
  const uint32_t read = form.a.bytes == 4 ? ~0x1FFFU : ~0U;
  std::vector<Number> terms{decode(c, f32)};
  for (size_t k = 0; k < a.size(); ++k) {
    const Number x = decode(a[k] & read, form.a);
    const Number y = decode(b[k] & read, form.b);
    terms.push_back({(form.negate ? -x.value : x.value) * y.value, x.exponent + y.exponent});
  }
  int alignment = -133;
  for (const Number& term : terms)
    alignment = term.value == 0 ? alignment : std::max(alignment, term.exponent);
  const bool fp8 = form.a.bytes == 1;
  const double unit = std::ldexp(1.0, alignment - (fp8 ? 13 : 25));
  double sum = 0;
  for (const Number& term : terms) sum += std::trunc(term.value / unit) * unit;
  if (std::isnan(sum)) return 0x7FFFFFFF;
  if (std::abs(sum) >= 0x1p128) return sum > 0 ? 0x7F800000 : 0xFF800000;
  const auto nearest = float(sum);
  const float truncated = std::abs(nearest) > std::abs(sum) ? std::nextafter(nearest, 0.0F) : nearest;
  const uint32_t bits = std::bit_cast<uint32_t>(truncated) & (fp8 ? ~0x3FFU : ~0U);
  return bits == 0x80000000 ? 0 : bits;  // The card never gives -0.
}

/// A word for each thread. Those that the selector passes over stay 0, which is invalid.
Words metadata_of(const Form& form, const std::vector<Row>& positions) {
  Words words(128);
  for (int row = 0; row < 64; ++row) {
    const int quad = row / 16 * 32 + row % 8 * 4;
    const int lower = row / 8 % 2;
    for (int i = 0; i < form.a.depth(); ++i) {
      const int k = int(positions[row][i]);
      const int bit = k / 4 * 4 + i % 2 * 2;
      if (form.a.bytes == 2)
        words[quad + 2 * form.selector + k / 16] |= uint32_t(k % 4) << (16 * lower + bit % 16);
      if (form.a.bytes == 1) words[quad + k / 32 * 2 + lower] |= uint32_t(k % 4) << bit % 32;
    }
  }
  return words;
}

std::string every_form() {
  std::string source = body;
  for (int i = 0; i < std::ssize(forms); ++i) source += forms[i].source(i) + "\n";
  return source;
}

Words multiply(const std::string& device, int index, const Problem& problem, Placement a, Placement b,
               bool accumulate) {
  const Form& form = forms[index];
  Words input(image_words + 512, untouched);
  const auto lay_out = [&](const std::vector<Row>& rows, int start, auto offset) {
    auto* bytes = reinterpret_cast<unsigned char*>(input.data()) + start;
    for (int i = 0; i < std::ssize(rows); ++i) {
      for (int k = 0; k < std::ssize(rows[i]); ++k) {
        const int byte = k * form.a.bytes;
        std::memcpy(bytes + offset(i, byte / 2) + byte % 2, &rows[i][k], form.a.bytes);
      }
    }
  };
  lay_out(problem.a, 0, std::bind_front(&Placement::offset, a));
  lay_out(problem.b, b_offset, std::bind_front(&Placement::offset, b));
  lay_out(problem.a, 4 * image_words, [](int row, int k) { return 32 * row + 2 * k; });
  const Words metadata = form.kind == Kind::sparse ? metadata_of(form, problem.positions) : Words(128);
  input.insert(input.end(), metadata.begin(), metadata.end());
  input.insert(input.end(), problem.c.begin(), problem.c.end());
  return run(device, {.body = every_form(),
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
    Row column = problem.positions[i / form.n];
    for (uint32_t& k : column) k = problem.b[i % form.n][k];
    const uint32_t c = accumulate ? problem.c[i] : 0;
    const uint32_t expected = reference(form, row, column, c);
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

  uint32_t draw(std::mt19937& random, const Type& type) const {
    if (type.integer()) return random() % 256;
    const auto [name, bytes, exponent_bits, fraction_bits] = type;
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
  Values four_bits, five_bits, eight_bits, c;  ///< By the width of the exponent.

  uint32_t draw(std::mt19937& random, const Type& type) const {
    return (type.exponent_bits == 4   ? four_bits
            : type.exponent_bits == 5 ? five_bits
                                      : eight_bits)
        .draw(random, type);
  }
};

const std::vector<Distribution> distributions{
    {"near one", {5, 8}, {13, 16}, {125, 128}, {124, 131}},
    {"large positive sums",
     {7, 7, 0, 0, true},
     {15, 15, 0, 0, true},
     {127, 127, 0, 0, true},
     {127, 127, 0, 0, true}},
    {"wide", {0, 14, 10}, {0, 30, 10}, {107, 147, 10}, {97, 157, 10}},
    {"any finite", {0, 14, 60}, {0, 30, 60}, {0, 254, 60}, {0, 254, 10}},
    {"subnormal inputs", {0, 1, 30}, {0, 1, 30}, {0, 1, 30}, {90, 100, 50}},
    {"subnormal results", {0, 3, 90}, {0, 3, 90}, {50, 64, 30}, {0, 1, 70}},
    {"near underflow", {0, 0, 95}, {0, 0, 95}, {48, 56, 60}, {0, 0, 95}},
    {"near overflow", {12, 15, 80}, {28, 30}, {187, 190, 50}, {253, 254}},
    {"signed zeros", {7, 7, 100}, {15, 15, 100}, {127, 127, 100}, {127, 127, 100}},
    {"infinities and NaNs", {5, 8, 10, 20}, {13, 16, 10, 2}, {125, 128, 10, 2}, {124, 131, 10, 10}},
};

Row draw_positions(const Form& form, std::mt19937& random) {
  if (form.kind != Kind::sparse) return counting(form.a.depth());
  Row positions;
  for (uint32_t k = 0; k < 2U * form.a.depth(); k += 4)
    std::ranges::sample(Row{k, k + 1, k + 2, k + 3}, std::back_inserter(positions), 2, random);
  return positions;
}

Problem draw(const Form& form, const Distribution& distribution, std::mt19937& random) {
  const size_t depth = form.a.depth();
  Problem problem{std::vector(64, Row(depth)),
                  std::vector(form.n, Row(form.kind == Kind::sparse ? 2 * depth : depth)),
                  Words(size_t{64} * form.n), std::vector<Row>(64)};
  for (Row& row : problem.a) std::ranges::generate(row, [&] { return distribution.draw(random, form.a); });
  for (Row& row : problem.b) std::ranges::generate(row, [&] { return distribution.draw(random, form.b); });
  // Integer sums start where many of them wrap.
  std::ranges::generate(problem.c, [&] {
    return form.a.integer() ? uint32_t(0x7FFF0000 + random() % 0x20000) : distribution.c.draw(random, f32);
  });
  std::ranges::generate(problem.positions, [&] { return draw_positions(form, random); });
  return problem;
}

TEST(MmaReference, KeepsTwentyFiveBitsAndTruncates) {
  const Form form{Kind::shared_a, bf16, bf16, 8};
  constexpr uint32_t one = 0x3F80;
  const auto power_of_two = [](int exponent) { return Row(16, (127 + exponent) << 7); };
  EXPECT_EQ(reference(form, Row(16, one), Row(16, one), 0), std::bit_cast<uint32_t>(16.0F));
  EXPECT_EQ(reference(form, Row(16, one), power_of_two(-25), 0x3F800000), 0x3F800004);
  EXPECT_EQ(reference(form, Row(16, one), power_of_two(-26), 0x3F800000), 0x3F800000);
  EXPECT_EQ(reference(form, Row(3, one), power_of_two(-25), 0x3F800000), 0x3F800000);
}

TEST(MmaReference, KeepsThirteenBitsOfFp8) {
  const Form form{Kind::shared_a, e4m3, e4m3, 8};
  const auto ones_onto = [&](size_t count, float c) {
    return std::bit_cast<float>(
        reference(form, Row(count, 0x38), Row(count, 0x38), std::bit_cast<uint32_t>(c)));
  };
  EXPECT_EQ(ones_onto(32, 8192), 8224);
  EXPECT_EQ(ones_onto(32, 16384), 16384);
  EXPECT_EQ(ones_onto(2, 16383), 16384);
}

TEST(MmaForms, AssembleWithoutSerialising) {
  EXPECT_THAT(assemble(every_form()), testing::Not(testing::HasSubstr("C75")));
}

TEST_P(Mma, ReadsEverySwizzleAndMajor) {
  std::mt19937 random(1);
  for (int index = 0; index < std::ssize(forms); ++index) {
    const Form& form = forms[index];
    if (form.kind == Kind::mma_sync) continue;
    for (const int swizzle : {0, 32, 64, 128}) {
      const int row_bytes = form.kind == Kind::sparse ? 64 : 32;
      if (swizzle != 0 && swizzle < row_bytes && !form.transpose_b) continue;
      SCOPED_TRACE(fmt::format("swizzle {}", swizzle));
      // The last step of a K-major row, as a mainloop reaches by adding to a descriptor.
      const int last_step = std::max(swizzle - row_bytes, 0);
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
    for (int index = 0; index < std::ssize(forms); ++index) {
      if (forms[index].transpose_a || forms[index].transpose_b) continue;
      expect_model(GetParam(), index, draw(forms[index], distribution, random), {false, 0}, {false, 0});
    }
  }
}

constexpr const char* fp64_body = R"(
  const double* x = reinterpret_cast<const double*>(in);
  const auto a = [&](int r) { return x[(t / 4 + r % 2 * 8) * 16 + t % 4 + r / 2 * 4]; };
  const auto b = [&](int r) { return x[256 + t / 4 * 16 + t % 4 + 4 * r]; };
  Array<double, 4> d{1, 1, 1, 1};
  if (v[0] == 4) mma_16x8x4(d, {a(0), a(1)}, b(0));
  if (v[0] == 8) mma_16x8x8(d, {a(0), a(1), a(2), a(3)}, {b(0), b(1)});
  if (v[0] == 16) mma_16x8x16(d, {a(0), a(1), a(2), a(3), a(4), a(5), a(6), a(7)}, {b(0), b(1), b(2), b(3)});
  for (int i = 0; i < 4; ++i) reinterpret_cast<double*>(out)[(t / 4 + i / 2 * 8) * 8 + t % 4 * 2 + i % 2] = d[i];
)";

TEST_P(Mma, DoublesAreFusedInOrderOfK) {
  std::mt19937 random(4);
  std::array<std::array<double, 16>, 24> rows{};
  for (auto& row : rows) std::ranges::generate(row, [&] { return double(random()) / 3e9 - 0.7; });
  const auto input = std::bit_cast<std::array<uint32_t, sizeof rows / 4>>(rows);
  for (const int depth : {4, 8, 16}) {
    std::array<double, 128> sums{};
    for (int i = 0; i < 128; ++i) {
      sums[i] = 1;
      for (int k = 0; k < depth; ++k) sums[i] = std::fma(rows[i / 8][k], rows[16 + i % 8][k], sums[i]);
    }
    EXPECT_THAT(run({.body = fp64_body,
                     .output_words = 256,
                     .input = {input.begin(), input.end()},
                     .values = {depth}}),
                testing::ElementsAreArray(std::bit_cast<std::array<uint32_t, 256>>(sums)));
  }
}

TEST(MmaForms, DoublesAssembleFromAmpereOn) {
  for (const int arch : {80, 90})
    EXPECT_THAT(assemble(fp64_body, arch), testing::HasSubstr(" 0 bytes spill stores"));
}

TEST(MmaForms, SparseFaults) {
  const auto fault = [](int metadata, int swizzle) {
    return fault_of("emulator", {.body = R"(
      Array<float, 4> d;
      wgmma_fence();
      wgmma_sparse<half, 8, false>(d, {}, matrix_descriptor(shared, 128, 512, v[1]), t == 37 ? v[0] : 0x44444444, false);
      wgmma_commit();
      wgmma_wait<0>();)",
                                 .launch = {.threads = 128, .shared_bytes = 1024},
                                 .values = {metadata, swizzle}});
  };
  EXPECT_EQ(fault(0x48C9DE44, 64), "no fault");
  EXPECT_THAT(fault(0x44444544, 64), testing::HasSubstr("nibble 2 of a sparse wgmma's 0x44444544 is 0x5"));
  EXPECT_THAT(fault(0x14444444, 64), testing::HasSubstr("invalid metadata: nibble 7"));
  EXPECT_THAT(fault(0x44444444, 32), testing::HasSubstr("swizzled by 32"));
}

TEST(MmaForms, RefuseWhatTheHardwareLacks) {
  const auto compile = [] {
    assemble(R"(
      Array<float, 4> d;
      Array<int32_t, 4> narrow;
      Array<int32_t, 20> wide;
      wgmma<e4m3, 8, false, true>(d, 0, 0, false);
      wgmma<int8_t, 40, false, false>(wide, 0, 0, false);
      wgmma<int8_t, 8, false, false, true>(narrow, 0, 0, false);
      wgmma_sparse<e5m2, 8, false, 1>(d, {}, 0, 0, false);
      MmaInput<Mixed<half, bfloat16>> mixed;)");
  };
  using testing::HasSubstr;
  EXPECT_THAT(compile,
              testing::ThrowsMessage<std::runtime_error>(testing::AllOf(
                  HasSubstr("transposes only half"), HasSubstr("a multiple of 16"),
                  HasSubstr("cannot negate"), HasSubstr("selector is 0 or 1"), HasSubstr("and mix only"))));
}

}  // namespace
}  // namespace kukri::test
