// The special-function unit's approximations, good to about two units in the last place, and the float
// instructions that C++ cannot spell. The emulator uses the host's functions, which agree that closely.
#pragma once

#include "kukri/base/portable.hpp"

namespace kukri::arch {

#ifdef __CUDA_ARCH__
#define KUKRI_UNARY(name, opcode, host)        \
  KUKRI_DEVICE float name(float x) {           \
    float y;                                   \
    asm(opcode " %0, %1;" : "=f"(y) : "f"(x)); \
    return y;                                  \
  }
#else
#define KUKRI_UNARY(name, opcode, host) \
  KUKRI_DEVICE float name(float x) { return host; }
#endif

/// Subnormal results become zero.
KUKRI_UNARY(exp2, "ex2.approx.ftz.f32", x < -126 ? 0 : __builtin_exp2f(x))
KUKRI_UNARY(reciprocal, "rcp.approx.ftz.f32", 1 / x)
KUKRI_UNARY(log2, "lg2.approx.f32", __builtin_log2f(x))
KUKRI_UNARY(sqrt, "sqrt.approx.f32", __builtin_sqrtf(x))
KUKRI_UNARY(rsqrt, "rsqrt.approx.f32", 1 / __builtin_sqrtf(x))

#undef KUKRI_UNARY

/// NaN if either is, and always the same NaN.
template <bool largest, class T>
KUKRI_DEVICE T extreme_of(T x, T y) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (is_same<T, float>) {
    float z;
    if constexpr (largest) {
      asm("max.NaN.f32 %0, %1, %2;" : "=f"(z) : "f"(x), "f"(y));
    } else {
      asm("min.NaN.f32 %0, %1, %2;" : "=f"(z) : "f"(x), "f"(y));
    }
    return z;
  }
#endif
  return x != x || y != y ? T(bit_cast<float>(0x7fffffffU)) : (largest ? x > y : x < y) ? x : y;
}
KUKRI_DEVICE float maximum(float x, float y) { return extreme_of<true>(x, y); }
KUKRI_DEVICE float minimum(float x, float y) { return extreme_of<false>(x, y); }

// A function of the C library, which NVRTC and the host compiler both know without its header.
#ifdef __CUDA_ARCH__
#define KUKRI_LIBM(name) ::name
#else
#define KUKRI_LIBM(name) __builtin_##name
#endif

// Kernels are compiled without contraction, so that equal sources give equal bits; this asks for it.
KUKRI_DEVICE float fma(float x, float y, float z) { return KUKRI_LIBM(fmaf)(x, y, z); }
KUKRI_DEVICE float abs(float x) { return KUKRI_LIBM(fabsf)(x); }
KUKRI_DEVICE float pow(float x, float y) { return KUKRI_LIBM(powf)(x, y); }

KUKRI_DEVICE float hypot(float x, float y) { return KUKRI_LIBM(hypotf)(x, y); }
KUKRI_DEVICE float sin(float x) { return KUKRI_LIBM(sinf)(x); }
KUKRI_DEVICE float cos(float x) { return KUKRI_LIBM(cosf)(x); }
/// Ties go to the even integer.
KUKRI_DEVICE float round(float x) { return KUKRI_LIBM(rintf)(x); }

// Doubles have no approximate instructions.
KUKRI_DEVICE double hypot(double x, double y) { return KUKRI_LIBM(hypot)(x, y); }
KUKRI_DEVICE double sin(double x) { return KUKRI_LIBM(sin)(x); }
KUKRI_DEVICE double cos(double x) { return KUKRI_LIBM(cos)(x); }
KUKRI_DEVICE double round(double x) { return KUKRI_LIBM(rint)(x); }
KUKRI_DEVICE double fma(double x, double y, double z) { return KUKRI_LIBM(fma)(x, y, z); }
KUKRI_DEVICE double abs(double x) { return KUKRI_LIBM(fabs)(x); }
KUKRI_DEVICE double pow(double x, double y) { return KUKRI_LIBM(pow)(x, y); }
KUKRI_DEVICE double sqrt(double x) { return KUKRI_LIBM(sqrt)(x); }
KUKRI_DEVICE double exp(double x) { return KUKRI_LIBM(exp)(x); }
KUKRI_DEVICE double log(double x) { return KUKRI_LIBM(log)(x); }
KUKRI_DEVICE double tanh(double x) { return KUKRI_LIBM(tanh)(x); }
KUKRI_DEVICE double erfc(double x) { return KUKRI_LIBM(erfc)(x); }

#undef KUKRI_LIBM

}  // namespace kukri::arch
