// Step 7: persistent blocks with 128×256 tiles, in clusters of two that share B. D leaves by TMA.
#include <kukri/tile/toolkit.hpp>
using namespace kukri;

#ifndef CLEAR_SUMS
#define CLEAR_SUMS 0  // 1 zeroes the sums, where the first wgmma would overwrite them.
#endif

constexpr int stages = 4, band = 8;
using Input = TmaTensor<const bfloat16, TileFormat{.rows = 128, .columns = 64}>;
using Output = TmaTensor<bfloat16, TileFormat{.rows = 16, .columns = 64}>;

struct Shared {
  Storage<Input::Tile> a[stages];
  Storage<SharedTile<bfloat16, TileFormat{.rows = 256, .columns = 64}>> b[stages];
  Storage<Output::Tile> d[8][2];  // Two pieces for each warp.
  Pipeline<stages> pipeline;
};

extern "C" KUKRI_KERNEL(384, 1)
    persistent(const KUKRI_GRID_CONSTANT Input a, const KUKRI_GRID_CONSTANT Input b,
               const KUKRI_GRID_CONSTANT Output d) {
  const int warp = arch::warp_index(), lane = arch::lane_index(), rank = arch::cluster_rank();
  const int down = ceil_div(d.extents[0], 256), across = ceil_div(d.extents[1], 256), depth = a.extents[1];
  // Clusters take 256×256 squares in turn, in bands of rows, so that a wave's operands stay in L2.
  const auto for_each_tile = [&](auto visit) {
    for (int tile = arch::block_index() / 2; tile < down * across; tile += arch::grid_blocks() / 2) {
      const int top = tile / (band * across) * band, height = lesser(band, down - top),
                nth = tile - top * across;
      visit(256 * (top + nth % height) + 128 * rank, 256 * (nth / height));
    }
  };
  auto& shared = shared_memory<Shared>();
  if (warp == 0 && lane < stages) shared.pipeline.init(lane, 1, 16);  // Eight warps of each block release.
  arch::fence_mbarrier_init();
  arch::cluster_arrive_relaxed();
  arch::cluster_wait();  // Orders both blocks' initialising before any use.

  Stage stage;
  if (warp >= 8) {
    arch::lower_registers<40>();
    if (warp > 8 || !arch::elect_one()) return;
    for_each_tile([&](int row, int column) {
      for (int k = 0; k < depth; k += 64, stage.advance(stages)) {
        shared.pipeline.acquire(stage);  // Both blocks have read this stage.
        arch::Mbarrier* landed = shared.pipeline.expect(stage, 3 * Input::tile_bytes);
        a.load(shared.a[stage.index].tile(), {row, k}, landed);
        b.load(shared.b[stage.index].tile(), {column + 128 * rank, k}, landed,
               {.receivers = 0b11, .first_row = 128 * rank});
      }
    });
    for (int i = 0; i < stages; ++i, stage.advance(stages)) {
      shared.pipeline.acquire(stage);  // The block must outlive its peer's last releases.
    }
  } else {
    arch::raise_registers<232>();
    for_each_tile([&](int row, int column) {
      Accumulator<float, 128> sums;
      if (CLEAR_SUMS) sums.sums();
      Stage previous;
      KUKRI_NO_UNROLL
      for (int k = 0; k < depth; k += 64, previous = stage, stage.advance(stages)) {
        shared.pipeline.wait(stage);  // Its bytes have landed.
        wgmma_fence(sums);
        warpgroup_mma(sums, WgmmaOperand<bfloat16, OperandFormat{128}>(&shared.a[stage.index], warp / 4 * 64),
                      WgmmaOperand<bfloat16, OperandFormat{256}>(&shared.b[stage.index]));
        arch::wgmma_commit();
        wgmma_wait<1>(sums);  // The previous step has finished, while this one runs on.
        if (k > 0 && lane < 2) shared.pipeline.release(previous, lane);
      }
      wgmma_wait<0>(sums);
      if (lane < 2) shared.pipeline.release(previous, lane);
      KUKRI_UNROLL
      for (int first = 0; first < 256; first += 64) {
        const auto piece = shared.d[warp][first / 64 % 2].tile();
        arch::tma_store_wait_read<1>();  // The last store but one has read this piece,
        arch::sync_warp();               // and every lane knows it.
        KUKRI_UNROLL
        for (int n = 0; n < 64; n += 16) store_patch(piece, 0, n, &sums.values[(first + n) / 2]);
        d.store_from_warp(piece, {row + 16 * warp, column + first});
      }
    });
    arch::tma_store_wait_read<0>();  // Shared memory must outlast the stores.
  }
}
