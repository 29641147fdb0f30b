// What lets one header go through nvcc, NVRTC and a host compiler. Device headers include no standard
// header: NVRTC has none, and a single one from libcu++ doubles a kernel's compile time.
#pragma once

#ifdef __CUDACC__
#define KUKRI_DEVICE __device__ __forceinline__
#define KUKRI_HOST_DEVICE __host__ __device__ __forceinline__
#elif defined(KUKRI_CHECKED)
// The emulator's reports find their source lines through inlined frames.
#define KUKRI_DEVICE __attribute__((always_inline)) inline
#define KUKRI_HOST_DEVICE __attribute__((always_inline)) inline
#else
#define KUKRI_DEVICE inline
#define KUKRI_HOST_DEVICE inline
#endif

#ifdef __CUDA_ARCH__
#define KUKRI_UNROLL _Pragma("unroll")
#define KUKRI_NO_UNROLL _Pragma("unroll 1")
#else
#define KUKRI_UNROLL
#define KUKRI_NO_UNROLL
#endif

namespace kukri {

// The same types as <cstdint>'s on the LP64 systems that Kukri runs on.
using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
static_assert(sizeof(int64_t) == 8);

/// The compute capability that this code is compiled for, or that the emulator stands in for: 75 is sm_75.
#if defined(__CUDA_ARCH__)
inline constexpr int target_arch = __CUDA_ARCH__ / 10;
#elif defined(KUKRI_EMULATED_ARCH)
inline constexpr int target_arch = KUKRI_EMULATED_ARCH;
#else
inline constexpr int target_arch = 90;
#endif

template <class A, class B>
inline constexpr bool is_same = false;
template <class A>
inline constexpr bool is_same<A, A> = true;

template <bool first, class A, class B>
struct EitherOf {
  using type = A;
};
template <class A, class B>
struct EitherOf<false, A, B> {
  using type = B;
};
/// A if `first`, else B.
template <bool first, class A, class B>
using Either = typename EitherOf<first, A, B>::type;

/// The bits of `from`, as a `To` of the same size.
template <class To, class From>
KUKRI_HOST_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
#ifdef __CUDA_ARCH__
  memcpy(&to, &from, sizeof(To));
#else
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(To));
#endif
  return to;
}

template <class T>
KUKRI_HOST_DEVICE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
KUKRI_HOST_DEVICE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}
template <class T, class U>
KUKRI_HOST_DEVICE constexpr auto ceil_div(T a, U b) {
  return (a + b - 1) / b;
}
template <class T, class U>
KUKRI_HOST_DEVICE constexpr auto round_up(T a, U b) {
  return ceil_div(a, b) * b;
}

/// N values. Indexed only by constants, after unrolling, they live in registers.
template <class T, int N>
struct Array {
  static constexpr int size = N;
  T values[N > 0 ? N : 1];

  KUKRI_HOST_DEVICE constexpr T& operator[](int i) { return values[i]; }
  KUKRI_HOST_DEVICE constexpr const T& operator[](int i) const { return values[i]; }
};

/// Sixteen aligned bytes: the widest access that one thread makes.
struct alignas(16) Chunk {
  uint32_t words[4];
};

}  // namespace kukri
