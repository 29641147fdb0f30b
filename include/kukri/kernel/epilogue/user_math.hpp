// Gives a user's function the same mathematics under NVRTC and on the emulator, without any include.
#pragma once

#include "kukri/base/portable.hpp"

#ifdef __CUDACC_RTC__
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define M_PI 3.14159265358979323846
#define M_SQRT1_2 0.70710678118654752440
#elif !defined(__CUDACC__)
#include <math.h>  // NOLINT(modernize-deprecated-headers): the names must be global.

// glibc declares some of these names without defining them, so functions of the same name will not do.
// NOLINTBEGIN(bugprone-reserved-identifier)
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
inline float __fdividef(float x, float y) { return x / y; }
inline int __float_as_int(float x) { return kukri::bit_cast<int>(x); }
inline float __int_as_float(int x) { return kukri::bit_cast<float>(x); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
// NOLINTEND(bugprone-reserved-identifier)
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float normcdff(float x) { return erfcf(x * -0.70710678F) / 2; }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline double normcdf(double x) { return erfc(x * -0.70710678118654752) / 2; }
auto min(auto x, auto y) { return fmin(x, y); }
auto max(auto x, auto y) { return fmax(x, y); }
#endif
