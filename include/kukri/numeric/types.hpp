// The 16-bit floats, as storage. They have the bits of CUDA's __half and __nv_bfloat16, whose headers NVRTC
// cannot open without a toolkit. numeric/convert.hpp converts them.
#pragma once

#include "kukri/base/portable.hpp"

namespace kukri {

struct half {
  uint16_t bits;
};

struct bfloat16 {
  uint16_t bits;
};

template <class T>
inline constexpr bool is_narrow_float = is_same<T, half> || is_same<T, bfloat16>;

template <class T>
inline constexpr bool is_float = is_narrow_float<T> || is_same<T, float> || is_same<T, double>;

}  // namespace kukri
