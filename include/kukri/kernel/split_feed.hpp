// The feed for split floats, real or complex. Its step must promote.
#pragma once

#include "kukri/kernel/mainloop.hpp"
#include "kukri/tile/split_floats.hpp"

namespace kukri {

template <class T, BlockShape shape>
class SplitFeed : public SharedFeed<bfloat16, bfloat16, shape> {
  using Base = SharedFeed<bfloat16, bfloat16, shape>;

 public:
  using Base::Base;
  static constexpr int runs = is_complex<T> ? 2 : 1;

  template <int N>
  KUKRI_DEVICE void start(Accumulator<float, N>& sums, const typename Base::Held& /*held*/, int block,
                          int run) const {
    const int row = TeamSums<float, shape>::row_of_block(block);
    each_split_product<T>(run == 1, [&](int a_plane, int b_plane, bool negated) {
      KUKRI_UNROLL
      for (int first = 0; first < shape.a.format.depth; first += split_planes<T> * split_depth) {
        const uint64_t a = this->a_.at(row, first + a_plane * split_depth);
        const uint64_t b = this->b_.at(0, first + b_plane * split_depth);
        negated ? arch::wgmma<bfloat16, 2 * N, false, false, true>(sums.values, a, b, sums.begin_mma())
                : arch::wgmma<bfloat16, 2 * N, false, false>(sums.values, a, b, sums.begin_mma());
      }
    });
  }
};

}  // namespace kukri
