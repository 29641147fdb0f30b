// Division by a run-time constant, as a multiplication that the host prepares.
#pragma once

#include "kukri/base/portable.hpp"

namespace kukri {

struct Division {
  int quotient;
  int remainder;
};

/// Exact for a positive divisor and any dividend from 0 to 2^31 - 1.
struct Divisor {
  int value = 1;
  uint32_t multiplier = 1U << 31;
  int shift = 0;

  KUKRI_HOST_DEVICE static constexpr Divisor of(int value) {
    int shift = 0;
    while ((int64_t{1} << shift) < value) ++shift;
    return {value, static_cast<uint32_t>(ceil_div(uint64_t{1} << (31 + shift), uint64_t(value))), shift};
  }

  KUKRI_HOST_DEVICE constexpr Division divide(int dividend) const {
    const auto high = static_cast<uint32_t>(uint64_t{2U * uint32_t(dividend)} * multiplier >> 32);
    const auto quotient = static_cast<int>(high >> shift);
    return {quotient, dividend - quotient * value};
  }
};

}  // namespace kukri
