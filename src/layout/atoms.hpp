// MMA atoms by CuTe's names, such as SM80_16x8x16_F32F16F16F32_TN.
#pragma once

#include <string_view>
#include <vector>

#include "kukri/layout/layout.hpp"

namespace kukri::layout {

struct MmaOperand {
  std::string_view name, axes;  ///< "A" and "M x K", for instance.
  int64_t rows;
  Layout layout;  ///< From (thread, value) to a column-major index.
};

/// The operands that the atom keeps in registers. Throws std::invalid_argument if there is no such atom.
std::vector<MmaOperand> mma_operands(std::string_view atom);

}  // namespace kukri::layout
