// wgmma: four warps multiply 64×k of A by k×N of B, asynchronously. The cycle is wgmma_fence, some wgmmas,
// wgmma_commit, wgmma_wait, by all 128 threads. Until its group has been waited for, leave a wgmma's
// accumulators, A registers and shared memory alone, and where they are: pass no temporary copy as `d`.
#pragma once

#include "kukri/arch/mma_input.hpp"
#include "kukri/arch/thread.hpp"
#include "kukri/arch/wgmma_registers.hpp"

namespace kukri::arch {

/// Describes an operand in shared memory. `swizzle_bytes` is 32, 64 or 128, and anything less means none.
/// Adding n to a descriptor moves its start by 16n bytes.
///
///   layout              leading_bytes               stride_bytes
///   K-major, swizzled   ignored                     to the next 8 rows
///   K-major, plain      to the next 16 bytes of k   to the next 8 rows
///   MN-major, swizzled  to the next swizzle width   to the next 8 k
///   MN-major, plain     to the next 8 k             to the next 8 rows
KUKRI_DEVICE uint64_t matrix_descriptor(const void* shared, int leading_bytes, int stride_bytes,
                                        int swizzle_bytes) {
  const uint32_t mode = swizzle_bytes == 128 ? 1 : swizzle_bytes == 64 ? 2 : swizzle_bytes == 32 ? 3 : 0;
  const uint32_t low = (shared_address(shared) & 0x3FFFF) >> 4 | uint32_t(leading_bytes) >> 4 << 16;
  const uint32_t high = uint32_t(stride_bytes) >> 4 | mode << 30;
  return uint64_t{high} << 32 | low;
}

/// Goes before the first wgmma, and after any other access to its accumulators or A registers.
KUKRI_DEVICE void wgmma_fence() {
  KUKRI_PTX(emulator->wgmma_fence(), "wgmma.fence.sync.aligned;" :: : "memory");
}

/// Makes a group of the wgmmas since the last commit.
KUKRI_DEVICE void wgmma_commit() {
  KUKRI_PTX(emulator->wgmma_commit(), "wgmma.commit_group.sync.aligned;" :: : "memory");
}

/// Waits until all but the newest N groups have finished.
template <int N>
KUKRI_DEVICE void wgmma_wait() {
  KUKRI_PTX(emulator->wgmma_wait(N), "wgmma.wait_group.sync.aligned %0;" ::"n"(N) : "memory");
}

/// Stops the compiler from moving uses of these registers across a neighbouring fence or wait.
template <int N>
KUKRI_DEVICE void pin([[maybe_unused]] Array<float, N>& registers) {
#ifdef __CUDACC__
  // A range-based loop here can leave the array in local memory.
  KUKRI_UNROLL
  for (int i = 0; i < N; ++i) asm volatile("" : "+f"(registers[i])::"memory");
#endif
}

namespace detail {

/// The immediates that end the instruction: the signs of A and B, then a flag for each shared operand.
template <bool... Transposes>
struct WgmmaTail;
template <bool B>
struct WgmmaTail<B> {
  static constexpr char text[] = {',', '1', ',', '1', ',', '0' + B, '\0'};
};
template <bool A, bool B>
struct WgmmaTail<A, B> {
  static constexpr char text[] = {',', '1', ',', '1', ',', '0' + A, ',', '0' + B, '\0'};
};

}  // namespace detail

#define KUKRI_FIRST_NAME(i) "%" #i
#define KUKRI_NEXT_NAME(i) ", %" #i
#define KUKRI_FIRST_OPERAND(i) "+f"(d.values[i])
#define KUKRI_NEXT_OPERAND(i) , "+f"(d.values[i])

// clang-format off
#define KUKRI_WGMMA(n, depth_at, types_at, tail_at, b_at, accumulate_at, a_text, ...)                      \
  if constexpr (N == n)                                                                                    \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %" #accumulate_at ", 0; "                                 \
                 "wgmma.mma_async.sync.aligned.m64n" #n "%" #depth_at ".%" #types_at                       \
                 " {" KUKRI_D##n(KUKRI_FIRST_NAME, KUKRI_NEXT_NAME) "}, " a_text ", %" #b_at               \
                 ", p %" #tail_at "; }"                                                                    \
                 : KUKRI_D##n(KUKRI_FIRST_OPERAND, KUKRI_NEXT_OPERAND)                                     \
                 : "C"(MmaInput<T>::depth), "C"(MmaInput<T>::types), "C"(Tail::text), "l"(b),              \
                   "r"(uint32_t{accumulate}), __VA_ARGS__);
#define KUKRI_WGMMA_SHARED_A(n, i0, i1, i2, i3, i4, a0, a1, a2, a3)                                        \
  KUKRI_WGMMA(n, i0, i1, i2, i3, i4, "%" #a0, "l"(a))
#define KUKRI_WGMMA_REGISTER_A(n, i0, i1, i2, i3, i4, a0, a1, a2, a3)                                      \
  KUKRI_WGMMA(n, i0, i1, i2, i3, i4, "{%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}",                           \
              "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))
// clang-format on

/// D = A·B, or D += A·B. A transposed operand is MN-major. With w the warp in its warpgroup, g = lane / 4
/// and q = lane % 4, d[i] is row 16w + g + 8(i / 2 % 2), column 8(i / 4) + 2q + i % 2.
template <class T, int N, bool TransposeA, bool TransposeB>
KUKRI_DEVICE void wgmma(Array<float, N / 2>& d, uint64_t a, uint64_t b, bool accumulate) {
  static_assert(N >= 8 && N <= 256 && N % 8 == 0, "wgmma's N is a multiple of 8 from 8 to 256");
#ifdef __CUDACC__
  using Tail = detail::WgmmaTail<TransposeA, TransposeB>;
  KUKRI_EACH_WGMMA_WIDTH(KUKRI_WGMMA_SHARED_A)
#else
  emulator->wgmma({MmaInput<T>::type, N, TransposeA, TransposeB, accumulate, a, b, nullptr, d.values});
#endif
}

/// The same with A in registers: a[r] is row 16w + g + 8(r % 2), two k from 2q + 8(r / 2).
template <class T, int N, bool TransposeA, bool TransposeB>
KUKRI_DEVICE void wgmma(Array<float, N / 2>& d, const Array<uint32_t, 4>& a, uint64_t b, bool accumulate) {
  static_assert(N >= 8 && N <= 256 && N % 8 == 0, "wgmma's N is a multiple of 8 from 8 to 256");
  static_assert(!TransposeA, "only an operand in shared memory can be transposed");
#ifdef __CUDACC__
  using Tail = detail::WgmmaTail<TransposeB>;
  KUKRI_EACH_WGMMA_WIDTH(KUKRI_WGMMA_REGISTER_A)
#else
  emulator->wgmma({MmaInput<T>::type, N, false, TransposeB, accumulate, 0, b, a.values, d.values});
#endif
}

#undef KUKRI_FIRST_NAME
#undef KUKRI_NEXT_NAME
#undef KUKRI_FIRST_OPERAND
#undef KUKRI_NEXT_OPERAND
#undef KUKRI_WGMMA
#undef KUKRI_WGMMA_SHARED_A
#undef KUKRI_WGMMA_REGISTER_A

}  // namespace kukri::arch
