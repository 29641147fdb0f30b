// Step 4: cp.async fetches the next two steps' tiles while the threads multiply this one's.
#include <kukri/tile/toolkit.hpp>
using namespace kukri;

constexpr int stages = 3;
using Tile = SharedTile<float, TileFormat{.rows = 128, .columns = 32, .element_bytes = 4}>;
using Load = TiledCopy<AsyncCopy, CopyTiling{.threads = row_major(32, 8), .vector_columns = 4}>;
using Mma = TiledMma<FmaAtom<4>, MmaTiling{.rows = 128, .columns = 128, .atoms = row_major(16, 16)}>;

struct Shared {
  Storage<Tile> a[stages], b[stages];
};

extern "C" KUKRI_KERNEL(256, 1)
    async_copies(GlobalMatrix<const float> a, GlobalMatrix<const float> b, GlobalMatrix<float> d) {
  const int i = arch::block_index(0), j = arch::block_index(1), steps = ceil_div(a.columns, 32);
  auto& shared = shared_memory<Shared>();
  const auto request = [&](int step) {
    if (step < steps) {
      Load::run(local_tile<128, 32>(a, i, step), shared.a[step % stages].tile());
      Load::run(local_tile<128, 32>(b, j, step), shared.b[step % stages].tile());
    }
    arch::copy_async_commit();  // One group for each step, even an empty one: the wait counts groups.
  };
  const Mma mma;
  Mma::Sums sums;

  for (int step = 0; step < stages - 1; ++step) request(step);
  for (int step = 0; step < steps; ++step) {
    arch::copy_async_wait<stages - 2>();  // This thread's copies for this step have landed,
    arch::sync_block();                   // and now everyone's. Nobody still reads the last step's stage.
    request(step + stages - 1);
    mma.run(sums, shared.a[step % stages].tile(), shared.b[step % stages].tile());
  }
  copy(sums, mma.share(local_tile<128, 128>(d, i, j)));
}
