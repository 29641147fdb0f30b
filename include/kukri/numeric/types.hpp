// The floats of 16 and 8 bits, as storage. They have the bits of CUDA's __half, __nv_bfloat16, __nv_fp8_e4m3
// and __nv_fp8_e5m2, whose headers NVRTC cannot open without a toolkit. numeric/convert.hpp converts them.
#pragma once

#include "kukri/base/portable.hpp"

namespace kukri {

struct half {
  uint16_t bits;
};

struct bfloat16 {
  uint16_t bits;
};

/// It has no infinities, and reaches 448.
struct e4m3 {
  uint8_t bits;
};

/// The upper byte of a half.
struct e5m2 {
  uint8_t bits;
};

template <class T>
inline constexpr bool is_narrow_float = is_same<T, half> || is_same<T, bfloat16>;

template <class T>
inline constexpr bool is_fp8 = is_same<T, e4m3> || is_same<T, e5m2>;

template <class T>
inline constexpr bool is_float = is_fp8<T> || is_narrow_float<T> || is_same<T, float> || is_same<T, double>;

}  // namespace kukri
