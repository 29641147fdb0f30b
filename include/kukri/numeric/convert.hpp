// Conversion between any two element types, with the same result on the host and on the GPU.
#pragma once

#include "kukri/arch/convert.hpp"
#include "kukri/numeric/complex.hpp"

namespace kukri {

/// The range of an integer type.
template <class T>
inline constexpr int64_t highest = T(-1) < 0 ? int64_t(~uint64_t{0} >> (65 - 8 * sizeof(T))) : int64_t(T(-1));
template <class T>
inline constexpr int64_t lowest = T(-1) < 0 ? -highest<T> - 1 : 0;

/// To a float type: rounds to nearest even, and to FP8 also saturates. To an integer type: truncates,
/// saturates, and turns NaN into 0. From a complex type to a number: takes the real part.
template <class To, class From>
KUKRI_HOST_DEVICE To convert(From value) {
  if constexpr (is_same<To, From>) {
    return value;
  } else if constexpr (is_complex<From> && is_complex<To>) {
    return {convert<typename To::Part>(value.re), convert<typename To::Part>(value.im)};
  } else if constexpr (is_complex<From> && is_same<To, bool>) {
    return value != 0;
  } else if constexpr (is_complex<From>) {
    return convert<To>(value.re);
  } else if constexpr (is_complex<To>) {
    return convert<typename To::Part>(value);
  } else if constexpr (is_narrow_float<From> || is_fp8<From>) {
    return convert<To>(arch::widen(value));
  } else if constexpr (is_fp8<To>) {
    return To{static_cast<uint8_t>(arch::pack_fp8_pair<To>(static_cast<float>(value), 0.0F))};
  } else if constexpr (is_narrow_float<To>) {
    return To{static_cast<uint16_t>(arch::pack_pair<To>(static_cast<float>(value), 0.0F))};
  } else if constexpr (is_float<To> || is_same<To, bool> || is_same<From, bool>) {
    return static_cast<To>(value);
  } else if constexpr (is_float<From>) {
    if (value >= static_cast<From>(highest<To>)) return static_cast<To>(highest<To>);
    if (value <= static_cast<From>(lowest<To>)) return static_cast<To>(lowest<To>);
    return value != value ? To{0} : static_cast<To>(value);
  } else {
    return static_cast<To>(lesser(greater(int64_t{value}, int64_t{lowest<To>}), int64_t{highest<To>}));
  }
}

}  // namespace kukri
