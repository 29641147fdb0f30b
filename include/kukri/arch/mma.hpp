// mma.sync: one warp multiplies fragments that it holds in registers.
#pragma once

#include "kukri/arch/mma_input.hpp"

namespace kukri::arch {

/// D (16×8) += A (16×16) · B (16×8). With g = lane / 4 and q = lane % 4: d[i] is row g + 8(i / 2), column
/// 2q + i % 2; a[r] is row g + 8(r % 2), two k from 2q + 8(r / 2); b[r] is column g, two k from 2q + 8r.
template <class T>
KUKRI_DEVICE void mma_16x8x16(Array<float, 4>& d, const Array<uint32_t, 4>& a, const Array<uint32_t, 2>& b) {
  KUKRI_PTX(emulator->mma_16x8x16(MmaInput<T>::type, d.values, a.values, b.values),
            "mma.sync.aligned.m16n8k16.row.col.%10.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
            "{%0, %1, %2, %3};" : "+f"(d[0]),
            "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]),
            "r"(b[1]), "C"(MmaInput<T>::types));
}

}  // namespace kukri::arch
