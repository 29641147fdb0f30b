// Step 5: the same loop in bf16, with mma.sync as its atom. D leaves through shared memory, 16 bytes at a
// time.
#include <kukri/tile/toolkit.hpp>
using namespace kukri;

constexpr int stages = 3;
using Tile = SharedTile<bfloat16, TileFormat{.rows = 128, .columns = 64}>;
using Result = SharedTile<bfloat16, TileFormat{.rows = 128, .columns = 128}>;
constexpr CopyTiling by_vectors{.threads = row_major(16, 8), .vector_columns = 8};
using Load = TiledCopy<AsyncCopy, by_vectors>;
using Store = TiledCopy<VectorCopy, by_vectors>;
using Mma = TiledMma<MmaSyncAtom<bfloat16>, MmaTiling{.rows = 128, .columns = 128, .atoms = row_major(2, 2)}>;

struct Shared {
  Storage<Tile> a[stages], b[stages];
};

extern "C" KUKRI_KERNEL(128, 2)
    tensor_cores(GlobalMatrix<const bfloat16> a, GlobalMatrix<const bfloat16> b, GlobalMatrix<bfloat16> d) {
  const int i = arch::block_index(0), j = arch::block_index(1), steps = ceil_div(a.columns, 64);
  auto& shared = shared_memory<Shared>();
  const auto request = [&](int step) {
    if (step < steps) {
      Load::run(local_tile<128, 64>(a, i, step), shared.a[step % stages].tile());
      Load::run(local_tile<128, 64>(b, j, step), shared.b[step % stages].tile());
    }
    arch::copy_async_commit();
  };
  const Mma mma;
  Mma::Sums sums;

  for (int step = 0; step < stages - 1; ++step) request(step);
  for (int step = 0; step < steps; ++step) {
    arch::copy_async_wait<stages - 2>();
    arch::sync_block();  // Orders this step's copies before its reads, and the last step's reads before the
                         // next copies.
    request(step + stages - 1);
    mma.run(sums, shared.a[step % stages].tile(), shared.b[step % stages].tile());
  }

  const Result result(shared.a);
  arch::sync_block();  // Orders the last reads of A before the result overwrites it.
  mma.store_matrices(sums, result);
  arch::sync_block();  // Orders those writes before other warps' reads.
  Store::run(result, local_tile<128, 128>(d, i, j));
}
