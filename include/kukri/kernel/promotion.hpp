// The step for products whose sums the tensor cores would spoil: they truncate, and in FP8 keep only 13 bits.
// Each run starts from zero, and ordinary instructions scale it and add it to the sums. Meanwhile the block's
// other warpgroup multiplies.
#pragma once

#include "kukri/arch/math.hpp"
#include "kukri/kernel/block_scales.hpp"
#include "kukri/numeric/complex.hpp"

namespace kukri {

/// A feed of complex sums gives the real part in its first run, and the imaginary part in its second. One
/// with scales of its own holds them as `scales`, one for each of a thread's two rows. Its sums may be too
/// small by a constant factor, `shortfall`.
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
      if (takes_turns && is_second()) arch::sync_named(first_has_issued, 256);
      arch::pin(partial.values);
      arch::wgmma_fence();
      feed.start(partial, held, block, run);
      arch::wgmma_commit();
      if (takes_turns) arch::arrive_named(is_second() ? second_has_issued : first_has_issued, 256);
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
      if constexpr (takes_turns) {
        arch::pin(sums.blocks[block].values);
        if (!is_second()) arch::sync_named(second_has_issued, 256);
      }
    }
  }

  KUKRI_DEVICE void finish([[maybe_unused]] Sums& sums) const {
    if constexpr (requires { Feed::shortfall; }) {
      KUKRI_UNROLL
      for (int i = 0; i < Sums::size; ++i) sums[i] *= Feed::shortfall;
    }
  }

 private:
  /// Scaling takes about as long as the MMAs, so two warpgroups are made to alternate. Plain adding is short,
  /// and the barriers would cost it more than they gain.
  static constexpr bool takes_turns = Scales::present && shape.team_warpgroups == 2;
  static constexpr int first_has_issued = 3, second_has_issued = 4;  ///< Named barriers, after the teams'.

  KUKRI_DEVICE bool is_second() const { return row_ >= shape.warpgroup_rows(); }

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
