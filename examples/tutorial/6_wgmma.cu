// Step 6: one thread loads whole tiles by TMA, and two warpgroups multiply them by wgmma, straight from
// shared memory. mbarriers take the place of the block's barrier, so neither side waits for the other without
// need.
#include <kukri/tile/toolkit.hpp>
using namespace kukri;

constexpr int stages = 3;
using Input = TmaTensor<const bfloat16, TileFormat{.rows = 128, .columns = 64}>;
using Mma =
    TiledMma<WgmmaAtom<bfloat16, 128>, MmaTiling{.rows = 128, .columns = 128, .atoms = row_major(2, 1)}>;

struct Shared {
  Storage<Input::Tile> a[stages], b[stages];
  Pipeline<stages> pipeline;
};

extern "C" KUKRI_KERNEL(288, 2) tma_and_wgmma(const KUKRI_GRID_CONSTANT Input a,
                                              const KUKRI_GRID_CONSTANT Input b, GlobalMatrix<bfloat16> d) {
  const int i = arch::block_index(0), j = arch::block_index(1), thread = arch::thread_index();
  auto& shared = shared_memory<Shared>();
  if (thread < stages) shared.pipeline.init(thread, 1, Mma::threads);
  arch::sync_block();  // Orders the barriers' initialising before their use.

  Stage stage;
  if (arch::warp_index() < Mma::threads / 32) {
    const Mma mma;
    Mma::Sums sums;
    for (int k = 0; k < a.extents[1]; k += 64, stage.advance(stages)) {
      shared.pipeline.wait(stage);  // The stage's bytes have landed.
      wgmma_fence(sums);
      mma.run(sums, shared.a[stage.index].tile(), shared.b[stage.index].tile());
      arch::wgmma_commit();
      wgmma_wait<0>(sums);
      shared.pipeline.release(stage);
    }
    copy(sums, mma.share(local_tile<128, 128>(d, i, j)));
  } else if (arch::elect_one()) {
    for (int k = 0; k < a.extents[1]; k += 64, stage.advance(stages)) {
      shared.pipeline.acquire(stage);  // Every consumer has released the stage.
      arch::Mbarrier* landed = shared.pipeline.expect(stage, 2 * Input::tile_bytes);
      a.load(shared.a[stage.index].tile(), {128 * i, k}, landed);
      b.load(shared.b[stage.index].tile(), {128 * j, k}, landed);
    }
  }
}
