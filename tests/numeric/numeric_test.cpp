#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "kukri/numeric/convert.hpp"
#include "kukri/numeric/divisor.hpp"

namespace kukri {
namespace {

/// Every finite value survives the round trip, and what lies between two neighbours goes to the nearer, or at
/// the midpoint to the even one.
template <class T>
void expect_nearest_even(uint16_t infinity) {
  for (uint16_t bits = 0; bits < infinity; ++bits) {
    const float value = convert<float>(T{bits});
    const double step = bits + 1 < infinity ? convert<double>(T{uint16_t(bits + 1)}) - value
                                            : value - convert<double>(T{uint16_t(bits - 1)});
    const auto middle = static_cast<float>(value + step / 2);
    ASSERT_EQ(convert<T>(-value).bits, bits | 0x8000);
    ASSERT_EQ(convert<T>(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(convert<T>(middle).bits, bits + bits % 2);
    ASSERT_EQ(convert<T>(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(convert<float>(T{infinity}), INFINITY);
  EXPECT_TRUE(std::isnan(convert<float>(convert<T>(NAN))));
}

TEST(Convert, RoundsToNearestEven) {
  expect_nearest_even<half>(0x7c00);
  expect_nearest_even<bfloat16>(0x7f80);
  EXPECT_EQ(convert<float>(half{0x3c00}), 1);
  EXPECT_EQ(convert<float>(half{1}), 0x1p-24F);
  EXPECT_EQ(convert<float>(bfloat16{0x3f80}), 1);
}

template <class T>
void expect_fp8(uint8_t largest, float value_of_largest, float least) {
  for (uint8_t bits = 0; bits < largest; ++bits) {
    const float value = convert<float>(T{bits});
    const float middle = (value + convert<float>(T{uint8_t(bits + 1)})) / 2;
    ASSERT_EQ(convert<T>(-value).bits, bits | 0x80);
    ASSERT_EQ(convert<T>(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(convert<T>(middle).bits, bits + bits % 2);
    ASSERT_EQ(convert<T>(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(convert<float>(T{1}), least);
  EXPECT_EQ(convert<float>(T{largest}), value_of_largest);
  EXPECT_EQ(convert<T>(-INFINITY).bits, largest | 0x80);
  EXPECT_TRUE(std::isnan(convert<float>(convert<T>(NAN))));
}

TEST(Convert, Fp8RoundsToNearestEvenAndSaturates) {
  expect_fp8<e4m3>(0x7e, 448, 0x1p-9F);
  expect_fp8<e5m2>(0x7b, 57344, 0x1p-16F);
}

TEST(Convert, IntegersTruncateAndSaturate) {
  EXPECT_EQ(convert<int8_t>(-2.9F), -2);
  EXPECT_EQ(convert<int8_t>(1024.0F), 127);
  EXPECT_EQ(convert<uint8_t>(int64_t{-5}), 0);
  EXPECT_EQ(convert<uint8_t>(300), 255);
  EXPECT_EQ(convert<int32_t>(NAN), 0);
  EXPECT_EQ(convert<int64_t>(-INFINITY), INT64_MIN);
  EXPECT_EQ(convert<int64_t>(1e30F), INT64_MAX);
}

TEST(Divisor, IsExactUpTo2To31) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 100000; ++round) {
    const int by = std::max(1, static_cast<int>(random() >> (1 + round % 31)));
    for (const int dividend :
         {0, by - 1, by, static_cast<int>(random() >> 1), INT32_MAX / by * by - 1, INT32_MAX}) {
      const auto [quotient, remainder] = Divisor::of(by).divide(dividend);
      ASSERT_EQ(quotient, dividend / by);
      ASSERT_EQ(remainder, dividend % by);
    }
  }
}

}  // namespace
}  // namespace kukri
