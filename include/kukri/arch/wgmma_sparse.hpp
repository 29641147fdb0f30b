// wgmma with a 2:4 sparse A: each group of four k keeps two values, so one instruction covers twice the k.
// It has a header of its own to spare other kernels the parsing.
#pragma once

#include "kukri/arch/wgmma.hpp"

namespace kukri::arch {

// clang-format off
#define KUKRI_WGMMA_SPARSE(kind, n, i0, i1, i2, i3, b_at, a0, a1, a2, a3, metadata_at, selector_at)        \
  KUKRI_WGMMA(kind, n, ".sp", i0, i1, i2, i3,                                                              \
              "{%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #b_at ", %" #metadata_at ", %" #selector_at,   \
              "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(metadata), "n"(selector))
// clang-format on

/// D = A·B, or D += A·B, over 64 bytes of B's k. Fence, commit, wait and `d` are as for wgmma, and `metadata`
/// counts among the A registers. A K-major B has no swizzle, or one of 64 or 128 bytes.
///
/// `a` holds the kept values, closed up to 32 bytes a row, as wgmma's does: a[r] is row 16w + g + 8(r % 2),
/// the four bytes from 4q + 16(r / 2).
///
/// A nibble of `metadata` places one group's two values, the first in its low two bits. They must ascend:
/// 0x4, 0x8, 0xC, 0x9, 0xD or 0xE, even where both are zero. Nibbles run from low to high along k.
///
///   type     lanes that are read     bits       row                   k of B
///   16-bit   q / 2 == selector       0 to 15    16w + g               16 from 16(q % 2)
///                                    16 to 31   16w + g + 8           16 from 16(q % 2)
///   8-bit    all; selector is 0      0 to 31    16w + g + 8(q % 2)    32 from 32(q / 2)
template <class T, int N, bool TransposeB, int selector = 0>
KUKRI_DEVICE void wgmma_sparse(WgmmaSums<T, N>& d, const Array<uint32_t, 4>& a, uint64_t b, uint32_t metadata,
                               bool accumulate) {
  static_assert(MmaInput<T>::k > 8, "wgmma_sparse takes 16-bit and 8-bit types");
  static_assert(selector == 0 || (selector == 1 && MmaInput<T>::k == 16),
                "wgmma_sparse's selector is 0 or 1 on 16-bit types, and 0 on 8-bit ones");
  using Form = detail::WgmmaForm<T, N, 2 * MmaInput<T>::k, false, false, TransposeB, false>;
#ifdef __CUDACC__
  KUKRI_EACH_WGMMA(KUKRI_WGMMA_SPARSE)
#else
  emulator->wgmma({Form::Input::inputs, N, false, TransposeB, false, accumulate, 0, b, a.values, d.values,
                   true, selector, metadata});
#endif
}

#undef KUKRI_WGMMA_SPARSE

}  // namespace kukri::arch
