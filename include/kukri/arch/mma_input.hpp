// The input types of the tensor cores, a row each.
#pragma once

#include "kukri/arch/emulator.hpp"

namespace kukri {
struct half;
struct bfloat16;
struct e4m3;
struct e5m2;
}  // namespace kukri

namespace kukri::arch {

/// A and B of different types: e4m3 with e5m2, or int8_t with uint8_t.
template <class A, class B>
struct Mixed;

namespace detail {

template <MmaType A, MmaType B, int K, class SumType>
struct MmaRow {
  using Sum = SumType;
  static constexpr MmaTypes inputs{A, B};
  static constexpr int k = K;  ///< Of a dense wgmma: 32 bytes of each row.
  static constexpr bool integer = is_same<Sum, int32_t>;
  static constexpr bool transposable = K == 16;
};

}  // namespace detail

/// `types` is the part of an opcode that gives the types of D, A and B.
template <class T>
struct MmaInput {
  static_assert(sizeof(T*) == 0,
                "tensor cores take half, bfloat16, float (as TF32), e4m3, e5m2, int8_t or uint8_t, and mix "
                "only the two FP8 types or the two integers");
};

template <class T>
struct MmaInput<Mixed<T, T>> : MmaInput<T> {};

#define KUKRI_MMA_INPUT(a, b, k, Sum, sum, ...)                                   \
  template <>                                                                     \
  struct MmaInput<__VA_ARGS__> : detail::MmaRow<MmaType::a, MmaType::b, k, Sum> { \
    static constexpr char types[] = #sum "." #a "." #b;                           \
  }

KUKRI_MMA_INPUT(f16, f16, 16, float, f32, half);
KUKRI_MMA_INPUT(bf16, bf16, 16, float, f32, bfloat16);
KUKRI_MMA_INPUT(tf32, tf32, 8, float, f32, float);
KUKRI_MMA_INPUT(e4m3, e4m3, 32, float, f32, e4m3);
KUKRI_MMA_INPUT(e4m3, e5m2, 32, float, f32, Mixed<e4m3, e5m2>);
KUKRI_MMA_INPUT(e5m2, e4m3, 32, float, f32, Mixed<e5m2, e4m3>);
KUKRI_MMA_INPUT(e5m2, e5m2, 32, float, f32, e5m2);
KUKRI_MMA_INPUT(s8, s8, 32, int32_t, s32, int8_t);
KUKRI_MMA_INPUT(s8, u8, 32, int32_t, s32, Mixed<int8_t, uint8_t>);
KUKRI_MMA_INPUT(u8, s8, 32, int32_t, s32, Mixed<uint8_t, int8_t>);
KUKRI_MMA_INPUT(u8, u8, 32, int32_t, s32, uint8_t);

#undef KUKRI_MMA_INPUT

}  // namespace kukri::arch
