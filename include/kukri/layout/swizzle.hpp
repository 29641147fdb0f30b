// A swizzle permutes offsets so that the rows of a tile in shared memory start in different banks.
#pragma once

#include "kukri/base/portable.hpp"

namespace kukri {

/// XORs the `bits` bits that start at bit `base + shift` onto those that start at bit `base`; a negative
/// shift XORs the lower field onto the higher. On byte offsets, `{3, 4, 3}` is TMA's 128-byte swizzle. The
/// default changes nothing.
struct Swizzle {
  int bits = 0;
  int base = 0;
  int shift = 0;

  /// Whether the two fields lie apart and within an `int`, which makes the swizzle its own inverse.
  KUKRI_HOST_DEVICE constexpr bool valid() const {
    const int64_t distance = shift < 0 ? -int64_t{shift} : shift;
    return bits >= 0 && base >= 0 && distance >= bits && distance + base + bits < 32;
  }

  template <class Int>
  KUKRI_HOST_DEVICE constexpr Int operator()(Int offset) const {
    const Int low_field = ((Int{1} << bits) - 1) << base;
    return offset ^ (shift >= 0 ? (offset >> shift) & low_field : (offset & low_field) << -shift);
  }
};

/// `swizzle(offset)` for kernels, which cannot call a constant that lives on the host.
template <Swizzle swizzle, class Int>
KUKRI_HOST_DEVICE constexpr Int swizzled(Int offset) {
  static_assert(swizzle.valid(),
                "a swizzle needs |shift| >= bits >= 0, base >= 0 and at most 31 bits in all");
  return Swizzle{swizzle.bits, swizzle.base, swizzle.shift}(offset);
}

}  // namespace kukri
