// The input types of the tensor cores, a row each.
#pragma once

#include "kukri/arch/emulator.hpp"

namespace kukri {
struct half;
struct bfloat16;
}  // namespace kukri

namespace kukri::arch {

/// `depth` and `types` are the parts of an opcode that give its k, and the types of D, A and B.
template <class T>
struct MmaInput;

template <>
struct MmaInput<half> {
  static constexpr MmaType type = MmaType::f16;
  static constexpr char depth[] = "k16";
  static constexpr char types[] = "f32.f16.f16";
};

template <>
struct MmaInput<bfloat16> {
  static constexpr MmaType type = MmaType::bf16;
  static constexpr char depth[] = "k16";
  static constexpr char types[] = "f32.bf16.bf16";
};

}  // namespace kukri::arch
