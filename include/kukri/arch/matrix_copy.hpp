// ldmatrix and stmatrix: a warp moves N matrices of 8×8 16-bit elements between shared memory and registers.
// Lane 8i + r points at row r of matrix i: 16 aligned bytes. Register i of lane l holds elements 2(l % 4)
// and 2(l % 4) + 1 of row l / 4 of matrix i, or of its transpose.
#pragma once

#include "kukri/arch/thread.hpp"

namespace kukri::arch {

namespace detail {

template <int N, bool Transpose>
struct MatrixCopyForm {
  static constexpr char text[] = {'.', 'x', '0' + N, '\0'};
};
template <int N>
struct MatrixCopyForm<N, true> {
  static constexpr char text[] = {'.', 'x', '0' + N, '.', 't', 'r', 'a', 'n', 's', '\0'};
};

}  // namespace detail

#define KUKRI_LDMATRIX(operands, ...)                                                                      \
  KUKRI_PTX(                                                                                               \
      emulator->load_matrices(row, r.values, N, Transpose),                                                \
      "ldmatrix.sync.aligned.m8n8" operands:__VA_ARGS__ : "C"(detail::MatrixCopyForm<N, Transpose>::text), \
      "r"(shared_address(row)) : "memory")

template <int N, bool Transpose = false>
KUKRI_DEVICE Array<uint32_t, N> load_matrices(const void* row) {
  static_assert(N == 1 || N == 2 || N == 4, "ldmatrix moves 1, 2 or 4 matrices");
  Array<uint32_t, N> r;
  if constexpr (N == 1) KUKRI_LDMATRIX("%1.shared.b16 {%0}, [%2];", "=r"(r[0]));
  if constexpr (N == 2) KUKRI_LDMATRIX("%2.shared.b16 {%0, %1}, [%3];", "=r"(r[0]), "=r"(r[1]));
  if constexpr (N == 4) {
    KUKRI_LDMATRIX("%4.shared.b16 {%0, %1, %2, %3}, [%5];", "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]));
  }
  return r;
}

#define KUKRI_STMATRIX(list, ...)                                   \
  KUKRI_PTX(emulator->store_matrices(row, r.values, N, Transpose),  \
            "stmatrix.sync.aligned.m8n8%0.shared.b16 [%1], {" list  \
            "};" ::"C"(detail::MatrixCopyForm<N, Transpose>::text), \
            "r"(shared_address(row)), __VA_ARGS__ : "memory")

template <bool Transpose = false, int N>
KUKRI_DEVICE void store_matrices(void* row, const Array<uint32_t, N>& r) {
  static_assert(N == 1 || N == 2 || N == 4, "stmatrix moves 1, 2 or 4 matrices");
  if constexpr (N == 1) KUKRI_STMATRIX("%2", "r"(r[0]));
  if constexpr (N == 2) KUKRI_STMATRIX("%2, %3", "r"(r[0]), "r"(r[1]));
  if constexpr (N == 4) KUKRI_STMATRIX("%2, %3, %4, %5", "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]));
}

#undef KUKRI_LDMATRIX
#undef KUKRI_STMATRIX

}  // namespace kukri::arch
