// Calls without data, for tests that only plan and compile.
#pragma once

#include <kukri/kukri.hpp>

#include "ops/call.hpp"

namespace kukri::test {

inline View shaped(const Axes& shape, DType type = DType::bf16, Order order = Order::row_major) {
  return {nullptr, type, shape, packed_strides(shape, order)};
}

/// K-major operands and a row-major D, all without gaps.
inline Gemm plain(int64_t m, int64_t n, int64_t k) {
  return {shaped({m, k}), shaped({k, n}, DType::bf16, Order::column_major), shaped({m, n})};
}

inline plan::Problem problem_of(const Gemm& call) { return ops::describe(ops::flatten(call)); }

}  // namespace kukri::test
