// The C interface: BLAS's arguments as views, and exceptions as status codes.
#include <algorithm>
#include <complex>
#include <cstring>
#include <new>

#include "base/refuse.hpp"
#include "base/with_type.hpp"
#include "device/device.hpp"
#include "kukri/grouped.hpp"
#include "kukri/kukri.h"

namespace kukri {
namespace {

using base::refuse;

thread_local std::string last_error;

struct Matrices {
  const void* data;
  int type;
  int64_t pitch;
  int64_t batch_stride;
  int operation = KUKRI_OP_N;
};

struct BlasCall {
  void* stream;
  int64_t m, n, k, batch_count;
  const void* alpha;
  const void* beta;
  int scalar_type;
  Matrices a, b, c;
  bool by_pointers = false;  ///< Each `data` is an array of them.
};

DType to_dtype(int type, char name) {
  using enum DType;
  constexpr auto types = std::to_array<std::pair<int, DType>>({{KUKRI_FP16, f16},
                                                               {KUKRI_BF16, bf16},
                                                               {KUKRI_FP32, f32},
                                                               {KUKRI_FP64, f64},
                                                               {KUKRI_COMPLEX64, c64},
                                                               {KUKRI_COMPLEX128, c128},
                                                               {KUKRI_E4M3, e4m3},
                                                               {KUKRI_E5M2, e5m2},
                                                               {KUKRI_INT8, i8},
                                                               {KUKRI_UINT8, u8},
                                                               {KUKRI_INT32, i32}});
  const auto* found = std::ranges::find(types, type, &std::pair<int, DType>::first);
  if (found == types.end())
    refuse("{}_type = {} is none of the types in kukri.h, such as KUKRI_FP32.", name, type);
  return found->second;
}

int scalar_type(int a_type, int c_type) {
  if (a_type == KUKRI_FP64 || a_type == KUKRI_COMPLEX64 || a_type == KUKRI_COMPLEX128) return a_type;
  return c_type == KUKRI_INT32 ? KUKRI_INT32 : KUKRI_FP32;
}

/// op(X), which is `rows` by `columns`.
View to_view(const Matrices& x, char name, int64_t batch_count, int64_t rows, int64_t columns) {
  if (x.operation < KUKRI_OP_N || x.operation > KUKRI_OP_C) {
    refuse("trans{} = {} is not KUKRI_OP_N, KUKRI_OP_T or KUKRI_OP_C.", name, x.operation);
  }
  const bool transposed = x.operation != KUKRI_OP_N;
  if (transposed) std::swap(rows, columns);
  if (x.pitch < std::max<int64_t>(rows, 1)) {
    refuse("ld{} = {}, but must be at least {}: each column of {} has {} elements.", name, x.pitch,
           std::max<int64_t>(rows, 1), name, rows);
  }
  const View stored(const_cast<void*>(x.data), to_dtype(x.type, name), {batch_count, rows, columns},
                    {x.batch_stride, 1, x.pitch});
  return x.operation == KUKRI_OP_C ? stored.transposed().conjugate()
         : transposed              ? stored.transposed()
                                   : stored;
}

View one_matrix(View batch) {
  batch.shape = {batch.shape[1], batch.shape[2]};
  batch.strides = {batch.strides[1], batch.strides[2]};
  return batch;
}

/// One in host memory is read now, and one on a GPU when the kernel runs.
Scalar to_scalar(const void* pointer, int type, std::string_view name) {
  if (pointer == nullptr) refuse("{} is a null pointer, but must point to a number.", name);
  if (device::ordinal_of(pointer)) return View(const_cast<void*>(pointer), to_dtype(type, 'a'), {}, {});
  return base::with_type(to_dtype(type, 'a'), [&]<class T>(T value) -> Scalar {
    std::memcpy(&value, pointer, sizeof(value));
    const auto wide = convert<Complex<double>>(value);
    return std::complex(wide.re, wide.im);
  });
}

void multiply(const BlasCall& call) {
  for (const auto& [name, extent] :
       {std::pair{"m", call.m}, {"n", call.n}, {"k", call.k}, {"batch_count", call.batch_count}}) {
    if (extent < 0) refuse("{} = {}, but must be 0 or more.", name, extent);
  }
  const View a = to_view(call.a, 'a', call.batch_count, call.m, call.k);
  const View b = to_view(call.b, 'b', call.batch_count, call.k, call.n);
  const View c = to_view(call.c, 'c', call.batch_count, call.m, call.n);
  Options options{.alpha = to_scalar(call.alpha, call.scalar_type, "alpha"),
                  .beta = to_scalar(call.beta, call.scalar_type, "beta"),
                  .stream = call.stream};
  if (call.by_pointers)
    return gemm_list({{one_matrix(a), one_matrix(b), one_matrix(c), one_matrix(c), call.batch_count}},
                     options);
  options.c = c;
  gemm(a, b, c, std::move(options));
}

kukri_status run(const BlasCall& call) noexcept {
  const auto fail = [](kukri_status status, const std::exception& error) {
    last_error = error.what();
    return status;
  };
  try {
    multiply(call);
    return KUKRI_SUCCESS;
  } catch (const std::invalid_argument& error) {
    return fail(KUKRI_INVALID_ARGUMENT, error);
  } catch (const std::bad_alloc& error) {
    return fail(KUKRI_OUT_OF_MEMORY, error);
  } catch (const std::exception& error) {
    return fail(KUKRI_FAILURE, error);
  }
}

}  // namespace
}  // namespace kukri

const char* kukri_last_error() { return kukri::last_error.c_str(); }

kukri_status kukri_gemm_strided_batched_ex(void* stream, int transa, int transb, int64_t m, int64_t n,
                                           int64_t k, const void* alpha, const void* a, int a_type,
                                           int64_t lda, int64_t stride_a, const void* b, int b_type,
                                           int64_t ldb, int64_t stride_b, const void* beta, void* c,
                                           int c_type, int64_t ldc, int64_t stride_c, int64_t batch_count) {
  return kukri::run({stream,
                     m,
                     n,
                     k,
                     batch_count,
                     alpha,
                     beta,
                     kukri::scalar_type(a_type, c_type),
                     {a, a_type, lda, stride_a, transa},
                     {b, b_type, ldb, stride_b, transb},
                     {c, c_type, ldc, stride_c}});
}

kukri_status kukri_gemm_ex(void* stream, int transa, int transb, int64_t m, int64_t n, int64_t k,
                           const void* alpha, const void* a, int a_type, int64_t lda, const void* b,
                           int b_type, int64_t ldb, const void* beta, void* c, int c_type, int64_t ldc) {
  return kukri_gemm_strided_batched_ex(stream, transa, transb, m, n, k, alpha, a, a_type, lda, 0, b, b_type,
                                       ldb, 0, beta, c, c_type, ldc, 0, 1);
}

kukri_status kukri_gemm_batched_ex(void* stream, int transa, int transb, int64_t m, int64_t n, int64_t k,
                                   const void* alpha, const void* const* a, int a_type, int64_t lda,
                                   const void* const* b, int b_type, int64_t ldb, const void* beta,
                                   void* const* c, int c_type, int64_t ldc, int64_t batch_count) {
  return kukri::run({stream,
                     m,
                     n,
                     k,
                     batch_count,
                     alpha,
                     beta,
                     kukri::scalar_type(a_type, c_type),
                     {static_cast<const void*>(a), a_type, lda, 0, transa},
                     {static_cast<const void*>(b), b_type, ldb, 0, transb},
                     {static_cast<const void*>(c), c_type, ldc, 0},
                     true});
}

#define KUKRI_DEFINE_GEMM(letter, Element, type)                                                           \
  kukri_status kukri_##letter##gemm_batched(                                                               \
      void* stream, int transa, int transb, int64_t m, int64_t n, int64_t k, const Element* alpha,         \
      const Element* const* a, int64_t lda, const Element* const* b, int64_t ldb, const Element* beta,     \
      Element* const* c, int64_t ldc, int64_t batch_count) {                                               \
    return kukri::run({stream,                                                                             \
                       m,                                                                                  \
                       n,                                                                                  \
                       k,                                                                                  \
                       batch_count,                                                                        \
                       alpha,                                                                              \
                       beta,                                                                               \
                       type,                                                                               \
                       {static_cast<const void*>(a), type, lda, 0, transa},                                \
                       {static_cast<const void*>(b), type, ldb, 0, transb},                                \
                       {static_cast<const void*>(c), type, ldc, 0},                                        \
                       true});                                                                             \
  }                                                                                                        \
  kukri_status kukri_##letter##gemm_strided_batched(                                                       \
      void* stream, int transa, int transb, int64_t m, int64_t n, int64_t k, const Element* alpha,         \
      const Element* a, int64_t lda, int64_t stride_a, const Element* b, int64_t ldb, int64_t stride_b,    \
      const Element* beta, Element* c, int64_t ldc, int64_t stride_c, int64_t batch_count) {               \
    return kukri::run({stream,                                                                             \
                       m,                                                                                  \
                       n,                                                                                  \
                       k,                                                                                  \
                       batch_count,                                                                        \
                       alpha,                                                                              \
                       beta,                                                                               \
                       type,                                                                               \
                       {a, type, lda, stride_a, transa},                                                   \
                       {b, type, ldb, stride_b, transb},                                                   \
                       {c, type, ldc, stride_c}});                                                         \
  }                                                                                                        \
  kukri_status kukri_##letter##gemm(void* stream, int transa, int transb, int64_t m, int64_t n, int64_t k, \
                                    const Element* alpha, const Element* a, int64_t lda, const Element* b, \
                                    int64_t ldb, const Element* beta, Element* c, int64_t ldc) {           \
    return kukri_##letter##gemm_strided_batched(stream, transa, transb, m, n, k, alpha, a, lda, 0, b, ldb, \
                                                0, beta, c, ldc, 0, 1);                                    \
  }

KUKRI_DEFINE_GEMM(h, void, KUKRI_FP16)
KUKRI_DEFINE_GEMM(s, float, KUKRI_FP32)
KUKRI_DEFINE_GEMM(d, double, KUKRI_FP64)
KUKRI_DEFINE_GEMM(c, void, KUKRI_COMPLEX64)
KUKRI_DEFINE_GEMM(z, void, KUKRI_COMPLEX128)
