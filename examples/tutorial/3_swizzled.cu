// Step 3: every access moves 16 bytes, a swizzle spreads a column over the banks, and a TiledMma does the
// sums.
#include <kukri/tile/toolkit.hpp>
using namespace kukri;

#ifndef SWIZZLE_BITS
#define SWIZZLE_BITS 3  // 0 turns the swizzle off.
#endif

using Tile = Tensor<float, row_major(128, 32), Swizzle{.bits = SWIZZLE_BITS, .base = 4, .shift = 3}>;
using Load = TiledCopy<VectorCopy, CopyTiling{.threads = row_major(32, 8), .vector_columns = 4}>;
using Mma = TiledMma<FmaAtom<4>, MmaTiling{.rows = 128, .columns = 128, .atoms = row_major(16, 16)}>;

struct Shared {
  Storage<Tile> a, b;
};

extern "C" KUKRI_KERNEL(256, 1)
    swizzled_tiles(GlobalMatrix<const float> a, GlobalMatrix<const float> b, GlobalMatrix<float> d) {
  const int i = arch::block_index(0), j = arch::block_index(1);
  auto& shared = shared_memory<Shared>();
  const Mma mma;
  Mma::Sums sums;

  for (int step = 0; step < ceil_div(a.columns, 32); ++step) {
    Load::run(local_tile<128, 32>(a, i, step), shared.a.tile());
    Load::run(local_tile<128, 32>(b, j, step), shared.b.tile());
    arch::sync_block();  // Orders every thread's writes before the reads.
    mma.run(sums, shared.a.tile(), shared.b.tile());
    arch::sync_block();  // Orders the reads before the next step's writes.
  }
  copy(sums, mma.share(local_tile<128, 128>(d, i, j)));
}
