// Step 1: D = A·Bᵀ with one thread for each element of D. Every product costs two loads from global memory.
#include <kukri/tile/toolkit.hpp>
using namespace kukri;

extern "C" KUKRI_KERNEL(256, 1)
    naive(GlobalMatrix<const float> a, GlobalMatrix<const float> b, GlobalMatrix<float> d) {
  const int row = 16 * arch::block_index(0) + arch::thread_index() / 16;
  const int column = 16 * arch::block_index(1) + arch::thread_index() % 16;
  if (!d.contains(row, column)) return;
  float sum = 0;
  for (int k = 0; k < a.columns; ++k) sum = arch::fma(a(row, k), b(column, k), sum);
  d(row, column) = sum;
}
