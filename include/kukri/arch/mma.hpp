// mma.sync: one warp multiplies fragments that it holds in registers.
#pragma once

#include "kukri/arch/mma_input.hpp"

namespace kukri::arch {

/// D (16×8) += A (16×16) · B (16×8). With g = lane / 4 and q = lane % 4: d[i] is row g + 8(i / 2), column
/// 2q + i % 2; a[r] is row g + 8(r % 2), two k from 2q + 8(r / 2); b[r] is column g, two k from 2q + 8r.
template <class T>
KUKRI_DEVICE void mma_16x8x16(Array<float, 4>& d, const Array<uint32_t, 4>& a, const Array<uint32_t, 2>& b) {
  static_assert(MmaInput<T>::k == 16, "mma_16x8x16 takes half or bfloat16");
  KUKRI_PTX(emulator->mma_16x8(MmaInput<T>::inputs, d.values, a.values, b.values),
            "mma.sync.aligned.m16n8k16.row.col.%10.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
            "{%0, %1, %2, %3};" : "+f"(d[0]),
            "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]),
            "r"(b[1]), "C"(MmaInput<T>::types));
}

/// From Turing on, on half: the first eight k of mma_16x8x16.
KUKRI_DEVICE void mma_16x8x8(Array<float, 4>& d, const Array<uint32_t, 2>& a, uint32_t b) {
  KUKRI_PTX(emulator->mma_16x8(MmaInput<half>::inputs, d.values, Array<uint32_t, 4>{{a[0], a[1]}}.values,
                               Array<uint32_t, 2>{{b}}.values),
            "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
            "{%0, %1, %2, %3};" : "+f"(d[0]),
            "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(b));
}

/// From Ampere on. a[r] is row g + 8(r % 2) at k = q + 4(r / 2), and b[r] is column g at k = q + 4r.
KUKRI_DEVICE void mma_16x8x8_tf32(Array<float, 4>& d, const Array<uint32_t, 4>& a,
                                  const Array<uint32_t, 2>& b) {
  KUKRI_PTX(
      emulator->mma_16x8(MmaInput<float>::inputs, d.values, a.values, b.values),
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};" : "+f"(d[0]),
      "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

/// From Ampere on, on int8_t, uint8_t or a Mixed pair. a[r] is row g + 8(r % 2), four k from 4q + 16(r / 2),
/// and b[r] is column g, four k from 4q + 16r. Sums wrap.
template <class T>
KUKRI_DEVICE void mma_16x8x32(Array<int32_t, 4>& d, const Array<uint32_t, 4>& a,
                              const Array<uint32_t, 2>& b) {
  static_assert(MmaInput<T>::integer, "mma_16x8x32 takes int8_t, uint8_t or a Mixed pair of them");
  KUKRI_PTX(emulator->mma_16x8(MmaInput<T>::inputs, d.values, a.values, b.values),
            "mma.sync.aligned.m16n8k32.row.col.%10.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
            "{%0, %1, %2, %3};" : "+r"(d[0]),
            "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]),
            "r"(b[1]), "C"(MmaInput<T>::types));
}

/// From Ampere on, where it is two instructions. a[r] is row g + 8r, and b is column g, both at k = q.
KUKRI_DEVICE void mma_16x8x4(Array<double, 4>& d, const Array<double, 2>& a, double b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
  KUKRI_UNROLL
  for (int r = 0; r < 2; ++r) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(d[2 * r]), "+d"(d[2 * r + 1])
                 : "d"(a[r]), "d"(b));
  }
#else
  KUKRI_PTX(emulator->mma_16x8_f64(4, d.values, a.values, &b),
            "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
            "{%0, %1, %2, %3};" : "+d"(d[0]),
            "+d"(d[1]), "+d"(d[2]), "+d"(d[3]) : "d"(a[0]), "d"(a[1]), "d"(b));
#endif
}

/// One instruction from Hopper on. a[r] is row g + 8(r % 2) at k = q + 4(r / 2), and b[r] is column g at
/// k = q + 4r.
KUKRI_DEVICE void mma_16x8x8(Array<double, 4>& d, const Array<double, 4>& a, const Array<double, 2>& b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
  mma_16x8x4(d, {a[0], a[1]}, b[0]);
  mma_16x8x4(d, {a[2], a[3]}, b[1]);
#else
  KUKRI_PTX(emulator->mma_16x8_f64(8, d.values, a.values, b.values),
            "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
            "{%0, %1, %2, %3};" : "+d"(d[0]),
            "+d"(d[1]), "+d"(d[2]), "+d"(d[3]) : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]),
            "d"(b[1]));
#endif
}

/// The same, twice as deep.
KUKRI_DEVICE void mma_16x8x16(Array<double, 4>& d, const Array<double, 8>& a, const Array<double, 4>& b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
  mma_16x8x8(d, {a[0], a[1], a[2], a[3]}, {b[0], b[1]});
  mma_16x8x8(d, {a[4], a[5], a[6], a[7]}, {b[2], b[3]});
#else
  KUKRI_PTX(emulator->mma_16x8_f64(16, d.values, a.values, b.values),
            "mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, "
            "{%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};" : "+d"(d[0]),
            "+d"(d[1]), "+d"(d[2]), "+d"(d[3]) : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(a[4]),
            "d"(a[5]), "d"(a[6]), "d"(a[7]), "d"(b[0]), "d"(b[1]), "d"(b[2]), "d"(b[3]));
#endif
}

#define KUKRI_VOLTA_MMA(orders)                                                                             \
  KUKRI_PTX(emulator->mma_8x8x4(a_k_major, b_k_major, d, a.values, b.values),                               \
            "mma.sync.aligned.m8n8k4." orders                                                               \
            ".f32.f16.f16.f32 {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, "                                 \
            "{%10, %11}, {%0, %1, %2, %3, %4, %5, %6, %7};" : "+f"(d[0]),                                   \
            "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7]) : "r"(a[0]), \
            "r"(a[1]), "r"(b[0]), "r"(b[1]))

/// Volta's, on half: four products, each into eight `d` in each of eight lanes, as layout/mma_layouts.hpp has
/// them. Later GPUs run it slowly.
template <bool a_k_major, bool b_k_major>
KUKRI_DEVICE void mma_8x8x4(float* d, const Array<uint32_t, 2>& a, const Array<uint32_t, 2>& b) {
  if constexpr (a_k_major && b_k_major) KUKRI_VOLTA_MMA("row.col");
  if constexpr (a_k_major && !b_k_major) KUKRI_VOLTA_MMA("row.row");
  if constexpr (!a_k_major && b_k_major) KUKRI_VOLTA_MMA("col.col");
  if constexpr (!a_k_major && !b_k_major) KUKRI_VOLTA_MMA("col.row");
}

#undef KUKRI_VOLTA_MMA

}  // namespace kukri::arch
