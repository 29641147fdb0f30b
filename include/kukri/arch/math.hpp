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
#define KUKRI_BINARY(name, opcode, host)                   \
  KUKRI_DEVICE float name(float x, float y) {              \
    float z;                                               \
    asm(opcode " %0, %1, %2;" : "=f"(z) : "f"(x), "f"(y)); \
    return z;                                              \
  }
#else
#define KUKRI_UNARY(name, opcode, host) \
  KUKRI_DEVICE float name(float x) { return host; }
#define KUKRI_BINARY(name, opcode, host) \
  KUKRI_DEVICE float name(float x, float y) { return host; }
#endif

/// Subnormal results become zero.
KUKRI_UNARY(exp2, "ex2.approx.ftz.f32", x < -126 ? 0 : __builtin_exp2f(x))
KUKRI_UNARY(reciprocal, "rcp.approx.ftz.f32", 1 / x)
KUKRI_UNARY(log2, "lg2.approx.f32", __builtin_log2f(x))
KUKRI_UNARY(sqrt, "sqrt.approx.f32", __builtin_sqrtf(x))
KUKRI_UNARY(rsqrt, "rsqrt.approx.f32", 1 / __builtin_sqrtf(x))

/// NaN if either is.
KUKRI_BINARY(maximum, "max.NaN.f32", x != x || y != y ? __builtin_nanf("") : x > y ? x : y)
KUKRI_BINARY(minimum, "min.NaN.f32", x != x || y != y ? __builtin_nanf("") : x < y ? x : y)

#undef KUKRI_UNARY
#undef KUKRI_BINARY

// Kernels are compiled without contraction, so that equal sources give equal bits; this asks for it.
#ifdef __CUDA_ARCH__
KUKRI_DEVICE float fma(float x, float y, float z) { return fmaf(x, y, z); }
KUKRI_DEVICE float abs(float x) { return fabsf(x); }
KUKRI_DEVICE float pow(float x, float y) { return powf(x, y); }
#else
KUKRI_DEVICE float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
KUKRI_DEVICE float abs(float x) { return __builtin_fabsf(x); }
KUKRI_DEVICE float pow(float x, float y) { return __builtin_powf(x, y); }
#endif

}  // namespace kukri::arch
