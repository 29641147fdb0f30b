// The C interface, through the shared library.
#include <array>
#include <complex>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include "kukri/kukri.h"
#include "kukri/numeric/convert.hpp"

namespace kukri {
namespace {

using testing::HasSubstr;

constexpr int m = 9, n = 7, k = 5, pitch = 11, batch_stride = 128, batch_count = 2;

template <class T>
std::vector<T> integers(int period) {
  std::vector<T> values(batch_count * batch_stride);
  for (int i = 0; i < std::ssize(values); ++i) values[i] = convert<T>(static_cast<float>(i % period - 2));
  return values;
}

template <class T>
std::vector<float> floats(const std::vector<T>& values) {
  std::vector<float> result;
  result.reserve(values.size());
  for (const T value : values) result.push_back(convert<float>(value));
  return result;
}

/// All of C's memory after C = 2·op(A)·op(B) + 3·C, where the batch shares one B.
std::vector<float> expected(int transa, int transb, int batches) {
  const auto a = integers<float>(5), b = integers<float>(7);
  auto c = integers<float>(3);
  const auto at = [](int operation, int row, int column) {
    return operation == KUKRI_OP_N ? row + column * pitch : column + row * pitch;
  };
  for (int start = 0; start < batches * batch_stride; start += batch_stride) {
    for (int i = 0; i < m * n; ++i) {
      float& sum = c[start + at(KUKRI_OP_N, i % m, i / m)];
      sum *= 3;
      for (int j = 0; j < k; ++j) sum += 2 * a[start + at(transa, i % m, j)] * b[at(transb, j, i / m)];
    }
  }
  return c;
}

TEST(Blas, MultipliesBatchesInEveryOrderAndLeavesThePadding) {
  const auto a = integers<bfloat16>(5), b = integers<bfloat16>(7);
  const float alpha = 2, beta = 3;
  for (const int transa : {KUKRI_OP_N, KUKRI_OP_T}) {
    for (const int transb : {KUKRI_OP_N, KUKRI_OP_C}) {
      auto c = integers<float>(3);
      ASSERT_EQ(kukri_gemm_strided_batched_ex(nullptr, transa, transb, m, n, k, &alpha, a.data(), KUKRI_BF16,
                                              pitch, batch_stride, b.data(), KUKRI_BF16, pitch, 0, &beta,
                                              c.data(), KUKRI_FP32, pitch, batch_stride, batch_count),
                KUKRI_SUCCESS)
          << kukri_last_error();
      EXPECT_EQ(c, expected(transa, transb, batch_count));
    }
  }
}

template <class T>
void check_typed_entry(const auto& entry) {
  const auto a = integers<T>(5), b = integers<T>(7);
  auto c = integers<T>(3);
  const T alpha = convert<T>(2.0F), beta = convert<T>(3.0F);
  ASSERT_EQ(entry(nullptr, KUKRI_OP_T, KUKRI_OP_N, m, n, k, &alpha, a.data(), pitch, b.data(), pitch, &beta,
                  c.data(), pitch),
            KUKRI_SUCCESS)
      << kukri_last_error();
  EXPECT_EQ(floats(c), expected(KUKRI_OP_T, KUKRI_OP_N, 1));
}

TEST(Blas, TypedEntriesTakeScalarsOfTheirType) {
  check_typed_entry<half>(kukri_hgemm);
  check_typed_entry<float>(kukri_sgemm);
  check_typed_entry<double>(kukri_dgemm);
}

TEST(Blas, MultipliesThroughArraysOfPointers) {
  const auto a = integers<float>(5), b = integers<float>(7);
  auto c = integers<float>(3);
  const float alpha = 2, beta = 3;
  const std::array as{a.data(), a.data() + batch_stride}, bs{b.data(), b.data()};
  const std::array cs{c.data(), c.data() + batch_stride};
  ASSERT_EQ(kukri_sgemm_batched(nullptr, KUKRI_OP_T, KUKRI_OP_N, m, n, k, &alpha, as.data(), pitch, bs.data(),
                                pitch, &beta, cs.data(), pitch, batch_count),
            KUKRI_SUCCESS)
      << kukri_last_error();
  EXPECT_EQ(c, expected(KUKRI_OP_T, KUKRI_OP_N, batch_count));
}

TEST(Blas, ConjugatesAndKeepsIntegersExact) {
  const std::complex<double> a{1, 2}, b{3, 5}, alpha{0, 1}, beta{};
  std::complex<double> c;
  ASSERT_EQ(kukri_zgemm(nullptr, KUKRI_OP_C, KUKRI_OP_T, 1, 1, 1, &alpha, &a, 1, &b, 1, &beta, &c, 1),
            KUKRI_SUCCESS);
  EXPECT_EQ(c, alpha * std::conj(a) * b);

  const int8_t x = 3;
  const int one = 1;
  int sum = 1 << 24;
  ASSERT_EQ(kukri_gemm_ex(nullptr, KUKRI_OP_N, KUKRI_OP_N, 1, 1, 1, &one, &x, KUKRI_INT8, 1, &x, KUKRI_INT8,
                          1, &one, &sum, KUKRI_INT32, 1),
            KUKRI_SUCCESS);
  EXPECT_EQ(sum, (1 << 24) + 9);
}

TEST(Blas, RefusesWithAStatusAndAMessageForEachThread) {
  const auto a = integers<half>(5);
  auto c = integers<float>(3);
  const float one = 1;
  const auto refusal = [&](int transa, int rows, int type, int lda, const float* alpha) -> std::string {
    EXPECT_EQ(kukri_gemm_ex(nullptr, transa, KUKRI_OP_N, rows, n, k, alpha, a.data(), type, lda, a.data(),
                            KUKRI_FP16, pitch, &one, c.data(), KUKRI_FP32, pitch),
              KUKRI_INVALID_ARGUMENT);
    return kukri_last_error();
  };
  EXPECT_THAT(refusal('N', m, KUKRI_FP16, pitch, &one), HasSubstr("transa = 78"));
  EXPECT_THAT(refusal(KUKRI_OP_N, -1, KUKRI_FP16, pitch, &one), HasSubstr("m = -1"));
  EXPECT_THAT(refusal(KUKRI_OP_N, m, 99, pitch, &one), HasSubstr("a_type = 99"));
  EXPECT_THAT(refusal(KUKRI_OP_N, m, KUKRI_FP16, m - 1, &one), HasSubstr("lda = 8, but must be at least 9"));
  EXPECT_THAT(refusal(KUKRI_OP_N, m, KUKRI_BF16, pitch, &one), HasSubstr("bf16"));
  EXPECT_THAT(refusal(KUKRI_OP_N, m, KUKRI_FP16, pitch, nullptr), HasSubstr("alpha is a null pointer"));
  EXPECT_EQ(c, integers<float>(3));
  std::thread([] { EXPECT_STREQ(kukri_last_error(), ""); }).join();
}

}  // namespace
}  // namespace kukri
