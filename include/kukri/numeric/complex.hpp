// Complex numbers, stored as std::complex and torch store them.
#pragma once

#include "kukri/base/portable.hpp"

namespace kukri {

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  using Part = T;
  T re, im;

  Complex() = default;
  KUKRI_HOST_DEVICE constexpr Complex(T re, T im = 0) : re(re), im(im) {}

  KUKRI_HOST_DEVICE friend Complex operator+(Complex x, Complex y) { return {x.re + y.re, x.im + y.im}; }
  KUKRI_HOST_DEVICE friend Complex operator-(Complex x, Complex y) { return {x.re - y.re, x.im - y.im}; }
  KUKRI_HOST_DEVICE friend Complex operator-(Complex x) { return {-x.re, -x.im}; }
  KUKRI_HOST_DEVICE friend Complex operator*(Complex x, Complex y) {
    return {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
  }
  KUKRI_HOST_DEVICE friend bool operator==(Complex x, Complex y) { return x.re == y.re && x.im == y.im; }
  KUKRI_HOST_DEVICE Complex& operator+=(Complex other) { return *this = *this + other; }
};

template <class T>
inline constexpr bool is_complex = false;
template <class T>
inline constexpr bool is_complex<Complex<T>> = true;

}  // namespace kukri
