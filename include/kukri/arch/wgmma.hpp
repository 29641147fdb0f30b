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

/// No carry leaves the address's 14 bits, which the compiler does not see: it would add in 64.
KUKRI_DEVICE uint64_t moved_descriptor(uint64_t descriptor, int chunks) {
#ifdef __CUDACC__
  asm("{ .reg .b32 low, high; mov.b64 {low, high}, %0; add.s32 low, low, %1; mov.b64 %0, {low, high}; }"
      : "+l"(descriptor)
      : "r"(chunks));
  return descriptor;
#else
  return descriptor + chunks;
#endif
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

template <int N>
KUKRI_DEVICE void pin([[maybe_unused]] Array<int32_t, N>& registers) {
#ifdef __CUDACC__
  KUKRI_UNROLL
  for (int i = 0; i < N; ++i) asm volatile("" : "+r"(registers[i])::"memory");
#endif
}

/// A copy that is made here and no earlier. What is computed from it cannot then land in registers that a
/// wgmma was still reading before the last wait.
template <class T>
KUKRI_DEVICE T pinned_copy(const T& value) {
  auto words = bit_cast<Array<uint32_t, sizeof(T) / 4>>(value);
#ifdef __CUDACC__
  KUKRI_UNROLL
  for (int i = 0; i < words.size; ++i) asm volatile("mov.b32 %0, %1;" : "=r"(words[i]) : "r"(words[i]));
#endif
  return bit_cast<T>(words);
}

/// A thread's share of a 64×N product: int32_t for integers, else float.
template <class T, int N>
using WgmmaSums = Array<typename MmaInput<T>::Sum, N / 2>;

namespace detail {

/// Checks a form of the instruction, and spells the parts of it that vary.
template <class T, int N, int Depth, bool SharedA, bool TransposeA, bool TransposeB, bool NegateA>
struct WgmmaForm {
  using Input = MmaInput<T>;
  static_assert(N >= 8 && N <= 256 && N % 8 == 0, "wgmma's N is a multiple of 8 from 8 to 256");
  static_assert(!Input::integer || N <= 32 || N % 16 == 0,
                "on integers, wgmma's N above 32 is a multiple of 16");
  static_assert(Input::transposable || !(TransposeA || TransposeB),
                "wgmma transposes only half and bfloat16");
  static_assert(SharedA || !TransposeA, "only an operand in shared memory can be transposed");
  static_assert(!Input::integer || !NegateA, "wgmma cannot negate integers");

  static constexpr int depth = Depth;

  // The signs of A and B, then a flag for each shared operand. Blanks stand where a type has none.
  static constexpr bool signs = !Input::integer;
  static constexpr bool flag_a = Input::transposable && SharedA;
  static constexpr bool flag_b = Input::transposable;
  // clang-format off
  static constexpr char tail[] = {
      signs ? ',' : ' ', NegateA ? '-' : ' ', signs ? '1' : ' ', signs ? ',' : ' ', signs ? '1' : ' ',
      flag_a ? ',' : ' ', flag_a ? '0' + TransposeA : ' ',
      flag_b ? ',' : ' ', flag_b ? '0' + TransposeB : ' ', '\0'};
  // clang-format on
};

}  // namespace detail

// clang-format off
#define KUKRI_WGMMA_SHARED_A(kind, n, i0, i1, i2, i3, b_at, a_at, ...)                                     \
  KUKRI_WGMMA(kind, n, "", i0, i1, i2, i3, "%" #a_at ", %" #b_at, "l"(a))
#define KUKRI_WGMMA_REGISTER_A(kind, n, i0, i1, i2, i3, b_at, a0, a1, a2, a3, ...)                         \
  KUKRI_WGMMA(kind, n, "", i0, i1, i2, i3, "{%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #b_at,            \
              "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))
// clang-format on

/// D = A·B, or D += A·B, over 32 bytes of k; -A with NegateA. A transposed operand is MN-major. With w the
/// warp in its warpgroup, g = lane / 4 and q = lane % 4, d[i] is row 16w + g + 8(i / 2 % 2), column
/// 8(i / 4) + 2q + i % 2.
///
/// A float's lowest 13 bits are ignored. Sums of FP8 keep only 13 fractional bits. Sums of integers wrap.
template <class T, int N, bool TransposeA, bool TransposeB, bool NegateA = false>
KUKRI_DEVICE void wgmma(WgmmaSums<T, N>& d, uint64_t a, uint64_t b, bool accumulate) {
  using Form = detail::WgmmaForm<T, N, MmaInput<T>::k, true, TransposeA, TransposeB, NegateA>;
#ifdef __CUDACC__
  KUKRI_EACH_WGMMA(KUKRI_WGMMA_SHARED_A)
#else
  emulator->wgmma(
      {Form::Input::inputs, N, TransposeA, TransposeB, NegateA, accumulate, a, b, nullptr, d.values});
#endif
}

/// The same with A in registers: a[r] is row 16w + g + 8(r % 2), the four bytes from 4q + 16(r / 2).
template <class T, int N, bool TransposeA, bool TransposeB, bool NegateA = false>
KUKRI_DEVICE void wgmma(WgmmaSums<T, N>& d, const Array<uint32_t, 4>& a, uint64_t b, bool accumulate) {
  using Form = detail::WgmmaForm<T, N, MmaInput<T>::k, false, TransposeA, TransposeB, NegateA>;
#ifdef __CUDACC__
  KUKRI_EACH_WGMMA(KUKRI_WGMMA_REGISTER_A)
#else
  emulator->wgmma({Form::Input::inputs, N, false, TransposeB, NegateA, accumulate, 0, b, a.values, d.values});
#endif
}

#undef KUKRI_WGMMA_SHARED_A
#undef KUKRI_WGMMA_REGISTER_A

}  // namespace kukri::arch
