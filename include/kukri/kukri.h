/* Kukri from C, for programs that leave cuBLAS. Each entry takes the arguments of cuBLAS's, with a stream in
 * place of the handle, and computes C = alpha·op(A)·op(B) + beta·C on column-major matrices. The matrices are
 * all on one GPU or all on the host; alpha and beta may be in either place. Any thread may call. */
#ifndef KUKRI_KUKRI_H
#define KUKRI_KUKRI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum kukri_status {
  KUKRI_SUCCESS = 0,
  KUKRI_INVALID_ARGUMENT = 1, /* Nothing was written. */
  KUKRI_OUT_OF_MEMORY = 2,    /* Of the host's. */
  KUKRI_FAILURE = 3           /* A compiler, the driver or the GPU is missing, or failed. */
};

/* These have the values of cublasOperation_t and cudaDataType, which may be passed in their place. */
enum { KUKRI_OP_N = 0, KUKRI_OP_T = 1, KUKRI_OP_C = 2 };
enum {
  KUKRI_FP32 = 0,
  KUKRI_FP64 = 1,
  KUKRI_FP16 = 2,
  KUKRI_INT8 = 3,
  KUKRI_COMPLEX64 = 4,
  KUKRI_COMPLEX128 = 5,
  KUKRI_UINT8 = 8,
  KUKRI_INT32 = 10,
  KUKRI_BF16 = 14,
  KUKRI_E4M3 = 28,
  KUKRI_E5M2 = 29
};

/* What went wrong in this thread's last call that failed. Valid until its next one fails. */
const char* kukri_last_error(void);

/* alpha and beta have A's type if that is fp64 or complex, and are int32 if C is. Otherwise they are floats.
 * `stream` is a cudaStream_t. */
enum kukri_status kukri_gemm_ex(void* stream, int transa, int transb, int64_t m, int64_t n, int64_t k,
                                const void* alpha, const void* a, int a_type, int64_t lda, const void* b,
                                int b_type, int64_t ldb, const void* beta, void* c, int c_type, int64_t ldc);

enum kukri_status kukri_gemm_strided_batched_ex(void* stream, int transa, int transb, int64_t m, int64_t n,
                                                int64_t k, const void* alpha, const void* a, int a_type,
                                                int64_t lda, int64_t stride_a, const void* b, int b_type,
                                                int64_t ldb, int64_t stride_b, const void* beta, void* c,
                                                int c_type, int64_t ldc, int64_t stride_c,
                                                int64_t batch_count);

/* a, b and c are arrays of `batch_count` pointers, on the host or the GPU. */
enum kukri_status kukri_gemm_batched_ex(void* stream, int transa, int transb, int64_t m, int64_t n, int64_t k,
                                        const void* alpha, const void* const* a, int a_type, int64_t lda,
                                        const void* const* b, int b_type, int64_t ldb, const void* beta,
                                        void* const* c, int c_type, int64_t ldc, int64_t batch_count);

/* The entries for one type, which alpha and beta have too. For fp16 and complex numbers the pointers are
 * untyped. */
#define KUKRI_DECLARE_GEMM(letter, Element)                                                              \
  enum kukri_status kukri_##letter##gemm(void* stream, int transa, int transb, int64_t m, int64_t n,     \
                                         int64_t k, const Element* alpha, const Element* a, int64_t lda, \
                                         const Element* b, int64_t ldb, const Element* beta, Element* c, \
                                         int64_t ldc);                                                   \
  enum kukri_status kukri_##letter##gemm_batched(                                                        \
      void* stream, int transa, int transb, int64_t m, int64_t n, int64_t k, const Element* alpha,       \
      const Element* const* a, int64_t lda, const Element* const* b, int64_t ldb, const Element* beta,   \
      Element* const* c, int64_t ldc, int64_t batch_count);                                              \
  enum kukri_status kukri_##letter##gemm_strided_batched(                                                \
      void* stream, int transa, int transb, int64_t m, int64_t n, int64_t k, const Element* alpha,       \
      const Element* a, int64_t lda, int64_t stride_a, const Element* b, int64_t ldb, int64_t stride_b,  \
      const Element* beta, Element* c, int64_t ldc, int64_t stride_c, int64_t batch_count)

KUKRI_DECLARE_GEMM(h, void); /* kukri_hgemm, kukri_hgemm_batched, kukri_hgemm_strided_batched */
KUKRI_DECLARE_GEMM(s, float);
KUKRI_DECLARE_GEMM(d, double);
KUKRI_DECLARE_GEMM(c, void);
KUKRI_DECLARE_GEMM(z, void);
#undef KUKRI_DECLARE_GEMM

#ifdef __cplusplus
}
#endif

#endif
