// The step for products whose sums the tensor cores would spoil: they truncate, and in FP8 keep only 13 bits.
// Each run starts from zero, and ordinary instructions scale it and add it to the sums. Meanwhile the block's
// other warpgroup multiplies.
#pragma once

#include "kukri/arch/math.hpp"
#include "kukri/kernel/block_scales.hpp"
#include "kukri/numeric/complex.hpp"

namespace kukri {

/// A feed of complex sums gives the real part in its first run, and the imaginary part in its second. One
/// with scales of its own holds them as `scales`, one for each of a thread's two rows.
template <class Feed, class SumType, BlockShape shape, class Scales = BlockScales<shape>>
class PromotingStep {
 public:
  using Sum = SumType;
  using Sums = typename TeamSums<Sum, shape>::Sums;
  static constexpr bool leaves_a_group_running = false;

  KUKRI_DEVICE PromotingStep(Sums& sums, const Arguments& arguments, const Work& work, int row)
      : row_(row), scales_(arguments, work, row) {
    KUKRI_UNROLL
    for (int i = 0; i < Sums::count; ++i) sums.blocks[i].sums();
  }

  /// `running` is called once the stage's last MMA is on its way, and `read` once that has finished.
  template <class Running, class Read>
  KUKRI_DEVICE void add(Sums& sums, StageData stage, Running running, Read read) {
    const Feed feed(stage, row_);
    constexpr int groups = Sums::count * Feed::runs;
    KUKRI_UNROLL
    for (int i = 0; i < groups; ++i) {
      const int block = i / Feed::runs, run = i % Feed::runs;
      Accumulator<typename Feed::Partial, Sums::size / Sums::count> partial;
      typename Feed::Held held;
      feed.prepare(held, block, run);
      arch::pin(partial.values);
      arch::wgmma_fence();
      feed.start(partial, held, block, run);
      arch::wgmma_commit();
      if (i == 0) scales_.advance();
      if (i == groups - 1) running();
      arch::wgmma_wait<0>();
      arch::pin(partial.values);
      if (i == groups - 1) {
        if constexpr (Feed::Held::size > 0)
          arch::sync_warp();  // Orders every lane's reads before the release.
        read();
      }
      KUKRI_UNROLL
      for (int value = 0; value < partial.values.size; ++value)
        promote(sums.blocks[block].values[value], partial.values[value], held, block, run, value);
    }
  }

 private:
  KUKRI_DEVICE void promote(Sum& sum, float partial, const typename Feed::Held& held, int block, int run,
                            int value) const {
    if constexpr (is_complex<Sum>) {
      (run == 0 ? sum.re : sum.im) += partial;
    } else if constexpr (requires { held.scales; }) {
      sum = arch::fma(partial, scales_(block, value) * held.scales[Patch<>::half_of(value % 8)], sum);
    } else {
      sum = arch::fma(partial, scales_(block, value), sum);
    }
  }

  int row_;
  Scales scales_;
};

}  // namespace kukri
