// The elementwise operations of epilogues, on float, double, their complex forms, int64_t and bool. Each
// passes NaN on, and on floats is good to 1e-5, relative or absolute. plan/operations.cpp has a row for each.
#pragma once

#include "kukri/arch/math.hpp"
#include "kukri/numeric/convert.hpp"
#include "kukri/numeric/quantize.hpp"

namespace kukri::functions {

inline constexpr float log2_e = 1.44269504089F;
inline constexpr float ln_2 = 0.69314718056F;

// clang-format off
template <class T> KUKRI_DEVICE T add(T x, T y) { return x + y; }
template <class T> KUKRI_DEVICE T subtract(T x, T y) { return x - y; }
template <class T> KUKRI_DEVICE T multiply(T x, T y) { return x * y; }
template <class T> KUKRI_DEVICE T negative(T x) { return -x; }
template <class T> KUKRI_DEVICE bool less(T x, T y) { return x < y; }
template <class T> KUKRI_DEVICE bool less_equal(T x, T y) { return x <= y; }
template <class T> KUKRI_DEVICE bool equal(T x, T y) { return x == y; }
template <class T> KUKRI_DEVICE bool not_equal(T x, T y) { return x != y; }
template <class T> KUKRI_DEVICE T where(bool condition, T x, T y) { return condition ? x : y; }
template <class T> KUKRI_DEVICE T divide(T x, T y) { return x / y; }
template <class T> KUKRI_DEVICE T power(T x, T y) { return arch::pow(x, y); }
template <class T> KUKRI_DEVICE T sqrt(T x) { return arch::sqrt(x); }
template <class T> KUKRI_DEVICE T leaky_relu(T x, T slope) { return x > 0 ? x : x * slope; }
template <class T> KUKRI_DEVICE Complex<T> complex(T re, T im) { return {re, im}; }
template <class T> KUKRI_DEVICE T conj(T x) { return x; }
template <class T> KUKRI_DEVICE T real(T x) { return x; }
template <class T> KUKRI_DEVICE T imag(T /*x*/) { return 0; }
template <class T> KUKRI_DEVICE Complex<T> conj(Complex<T> z) { return {z.re, -z.im}; }
template <class T> KUKRI_DEVICE T real(Complex<T> z) { return z.re; }
template <class T> KUKRI_DEVICE T imag(Complex<T> z) { return z.im; }
template <class T> KUKRI_DEVICE T abs(Complex<T> z) { return arch::hypot(z.re, z.im); }
template <class T> KUKRI_DEVICE T e4m3_scale(T largest) { return scale_for<e4m3>(largest); }
template <class T> KUKRI_DEVICE T e5m2_scale(T largest) { return scale_for<e5m2>(largest); }
template <class T> KUKRI_DEVICE T int8_scale(T largest) { return scale_for<int8_t>(largest); }
template <class T> KUKRI_DEVICE T unscale(T x, T scale) { return ScaleDivider(scale)(x); }
template <class T> KUKRI_DEVICE T round(T x) { return arch::round(x); }
// clang-format on
KUKRI_DEVICE bool logical_and(bool x, bool y) { return x && y; }
KUKRI_DEVICE bool logical_or(bool x, bool y) { return x || y; }
KUKRI_DEVICE bool logical_not(bool x) { return !x; }

KUKRI_DEVICE float maximum(float x, float y) { return arch::maximum(x, y); }
KUKRI_DEVICE float minimum(float x, float y) { return arch::minimum(x, y); }
KUKRI_DEVICE float abs(float x) { return arch::abs(x); }
KUKRI_DEVICE double maximum(double x, double y) { return arch::extreme_of<true>(x, y); }
KUKRI_DEVICE double minimum(double x, double y) { return arch::extreme_of<false>(x, y); }
KUKRI_DEVICE double abs(double x) { return arch::abs(x); }
KUKRI_DEVICE int64_t maximum(int64_t x, int64_t y) { return greater(x, y); }
KUKRI_DEVICE int64_t minimum(int64_t x, int64_t y) { return lesser(x, y); }
KUKRI_DEVICE int64_t abs(int64_t x) { return x < 0 ? -x : x; }

KUKRI_DEVICE float exp(float x) { return arch::exp2(x * log2_e); }
KUKRI_DEVICE float log(float x) { return arch::log2(x) * ln_2; }
KUKRI_DEVICE float rsqrt(float x) { return arch::rsqrt(x); }
KUKRI_DEVICE float sigmoid(float x) { return arch::reciprocal(1 + arch::exp2(x * -log2_e)); }
KUKRI_DEVICE double exp(double x) { return arch::exp(x); }
KUKRI_DEVICE double log(double x) { return arch::log(x); }
KUKRI_DEVICE double rsqrt(double x) { return 1 / arch::sqrt(x); }
KUKRI_DEVICE double sigmoid(double x) { return 1 / (1 + arch::exp(-x)); }
KUKRI_DEVICE double tanh(double x) { return arch::tanh(x); }
KUKRI_DEVICE double gelu(double x) { return x * arch::erfc(x * -0.70710678118654752) / 2; }
KUKRI_DEVICE double gelu_tanh(double x) {
  return x * sigmoid(2 * 0.79788456080286536 * (x + 0.044715 * x * x * x));
}

template <class T>
KUKRI_DEVICE T silu(T x) {
  return x * sigmoid(x);
}

template <class T>
KUKRI_DEVICE T relu(T x) {
  return maximum(x, T{0});
}

/// The hardware's own tanh has 11 bits. Near zero the quotient cancels, and the series takes over.
KUKRI_DEVICE float tanh(float x) {
  const float far = arch::fma(arch::reciprocal(1 + arch::exp2(x * (2 * log2_e))), -2, 1);
  return abs(x) < 0.0625F ? arch::fma(x * x * (-1.0F / 3), x, x) : far;
}

/// x·Φ(x). log2 Φ(-t) is smooth enough for a minimax polynomial of degree 5, which leaves the result within
/// 2e-6 and falls without end.
KUKRI_DEVICE float gelu(float x) {
  const float t = abs(x);
  float p = arch::fma(-4.409457657e-4F, t, 6.964025383e-3F);
  p = arch::fma(p, t, -5.179120554e-2F);
  p = arch::fma(p, t, -4.597581563e-1F);
  p = arch::fma(p, t, -1.150997387F);
  const float tail = arch::exp2(arch::fma(p, t, -1));
  return x * (x < 0 ? tail : 1 - tail);
}

/// (1 + tanh u) / 2 is the sigmoid of 2u.
KUKRI_DEVICE float gelu_tanh(float x) {
  constexpr float scale = -2 * 0.79788456080F * log2_e;
  return x * arch::reciprocal(1 + arch::exp2(x * arch::fma(x * x, scale * 0.044715F, scale)));
}

template <class T>
KUKRI_DEVICE Complex<T> exp(Complex<T> z) {
  const T magnitude = exp(z.re);
  return {magnitude * arch::cos(z.im), z.im == 0 ? z.im : magnitude * arch::sin(z.im)};
}

/// Smith's method, which squares neither part of `y`, and so does not overflow early.
template <class T>
KUKRI_DEVICE Complex<T> divide(Complex<T> x, Complex<T> y) {
  if (abs(y.re) < abs(y.im)) {
    x = {x.im, -x.re};
    y = {y.im, -y.re};
  }
  const T ratio = y.im == 0 ? 0 : y.im / y.re, size = y.re + y.im * ratio;
  return {(x.re + x.im * ratio) / size, (x.im - x.re * ratio) / size};
}

/// x + beta·c, where a beta of zero ignores c, even a NaN.
template <class T>
KUKRI_DEVICE T add_scaled(T x, T beta, T c) {
  if constexpr (is_float<T>) {
    return beta == 0 ? x : arch::fma(beta, c, x);
  } else {
    return beta == 0 ? x : x + beta * c;
  }
}

/// `x` rounded to Stored, in the type that Stored is computed in.
template <class Stored, class Real, class T>
KUKRI_DEVICE auto astype(T x) {
  if constexpr (is_float<Stored>) {
    return convert<Real>(convert<Stored>(x));
  } else if constexpr (is_complex<Stored>) {
    return convert<Complex<Real>>(convert<Stored>(x));
  } else if constexpr (is_same<Stored, bool>) {
    return convert<bool>(x);
  } else {
    return int64_t{convert<Stored>(x)};
  }
}

}  // namespace kukri::functions
