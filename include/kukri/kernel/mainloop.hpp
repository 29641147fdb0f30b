// The Hopper mainloop: a warpgroup multiplies its rows of each stage as it arrives. Cooperative and ping-pong
// consumers both run it, in every type. Two parts vary.
//
// A feed is made from a stage and the warp's first row. It has
//   Partial                   the type that its MMAs add to
//   runs                      how many groups of MMAs a stage takes, for each block of 64 rows
//   Held                      the registers that those read, if any
//   prepare(held, block, run) fills them
//   start(sums, held, block, run)   issues a group
//
// A step adds one stage to the sums: here directly, and in kernel/promotion.hpp by way of partial sums.
#pragma once

#include "kukri/kernel/arguments.hpp"
#include "kukri/kernel/block_shape.hpp"
#include "kukri/kernel/scheduler.hpp"
#include "kukri/tile/warpgroup_mma.hpp"

namespace kukri {

/// A thread's sums: `Blocks` accumulators of `N`, one for each instruction's rows.
template <class T, int Blocks, int N>
struct ThreadSums {
  using Element = T;
  static constexpr int count = Blocks;
  static constexpr int size = Blocks * N;
  Accumulator<T, N> blocks[Blocks];

  /// All of them in one row, for the steps that treat every sum alike.
  KUKRI_HOST_DEVICE T& operator[](int i) { return blocks[i / N].values[i % N]; }
};

/// Where the sums of a tile lie in its team's registers.
template <class Sum, BlockShape shape>
struct TeamSums {
  static constexpr int row_blocks = shape.warpgroup_rows() / 64;
  static constexpr int columns = shape.b.format.extent;
  using Sums = ThreadSums<Sum, row_blocks * shape.a.format.parts, columns * shape.b.format.parts / 2>;

  /// The tile's row at which a warp of the team starts. Its next row block lies 64 further.
  KUKRI_DEVICE static int first_row(int warp) {
    return offset<make_layout({4, shape.team_warpgroups}, {16, shape.warpgroup_rows()})>(warp);
  }

  /// How far a block of the sums lies below the warp's first, in the stage.
  KUKRI_DEVICE static int row_of_block(int block) {
    return block / row_blocks * shape.a.format.extent + block % row_blocks * 64;
  }

  /// The values of the patch at `column`, for one of the products.
  template <class AnySums>
  KUKRI_DEVICE static const auto* patch(const AnySums& sums, int part, int row_block, int column) {
    const bool in_a = shape.a.format.parts > 1;
    return &sums.blocks[row_block + (in_a ? part * row_blocks : 0)]
                .values[(column + (in_a ? 0 : part * columns)) / 2];
  }
};

/// For floats that `Wide` sums as doubles. Each sum is rounded once, at the end of its range of K.
template <class Wide>
struct RoundingMainloop : Wide {
  using Sums = ThreadSums<float, Wide::Sums::count, Wide::Sums::size / Wide::Sums::count>;

  template <class... Rest>
  KUKRI_DEVICE static void run(Sums& sums, Rest&&... rest) {
    typename Wide::Sums wide;
    Wide::run(wide, rest...);
    KUKRI_UNROLL
    for (int i = 0; i < Sums::size; ++i) sums[i] = static_cast<float>(wide[i]);
  }
};

/// A stage's memory. In two parts, so that what follows from the first is computed once for all stages.
struct StageData {
  const unsigned char* first;
  int chunks;  ///< Of 16 bytes, from there to this one.

  KUKRI_DEVICE const unsigned char* start() const { return first + chunks * 16; }

  template <class T, OperandFormat format>
  KUKRI_DEVICE WgmmaOperand<T, format> operand(int bytes, int row = 0) const {
    return WgmmaOperand<T, format>(first + bytes, row).moved(chunks);
  }
};

/// Both operands are read from shared memory.
template <class A, class B, BlockShape shape>
class SharedFeed {
 public:
  using Partial = typename arch::MmaInput<arch::Mixed<A, B>>::Sum;
  using Held = Array<uint32_t, 0>;
  static constexpr int runs = 1;

  KUKRI_DEVICE SharedFeed(StageData stage, int row)
      : a_(stage.operand<A, shape.a.format>(0, row & -64)),
        b_(stage.operand<B, shape.b.format>(shape.a.stage_bytes())) {}

  KUKRI_DEVICE void prepare(Held& /*held*/, int /*block*/, int /*run*/) const {}

  template <int N>
  KUKRI_DEVICE void start(Accumulator<Partial, N>& sums, const Held& /*held*/, int block, int /*run*/) const {
    warpgroup_mma(sums, a_, b_, TeamSums<Partial, shape>::row_of_block(block));
  }

 protected:
  WgmmaOperand<A, shape.a.format> a_;
  WgmmaOperand<B, shape.b.format> b_;
};

/// The tensor cores add to the sums themselves. One group stays in flight, so they never wait for this loop.
template <class Feed, BlockShape shape>
class DirectStep {
 public:
  using Sum = typename Feed::Partial;
  using Sums = typename TeamSums<Sum, shape>::Sums;
  static constexpr bool leaves_a_group_running = true;

  KUKRI_DEVICE DirectStep(Sums& /*sums*/, const Arguments& /*arguments*/, const Work& /*work*/, int row)
      : row_(row) {}

  KUKRI_DEVICE void add(Sums& sums, StageData stage) {
    const Feed feed(stage, row_);
    constexpr int groups = Sums::count * Feed::runs;
    KUKRI_UNROLL
    for (int i = 0; i < groups; ++i) {
      // One set of registers is filled while the group before reads the other.
      feed.prepare(held_[i % 2], i / Feed::runs, i % Feed::runs);
      if (from_registers || i == 0) {
        pin(sums);
        arch::wgmma_fence();
      }
      feed.start(sums.blocks[i / Feed::runs], held_[i % 2], i / Feed::runs, i % Feed::runs);
      if (from_registers || i == groups - 1) {
        arch::wgmma_commit();
        arch::wgmma_wait<1>();
        pin(sums);
      }
    }
    // Orders every lane's reads of the stage before one lane's release of it.
    if constexpr (from_registers) arch::sync_warp();
  }

  KUKRI_DEVICE void finish(Sums& sums) {
    arch::wgmma_wait<0>();
    pin(sums);
  }

 private:
  static constexpr bool from_registers = Feed::Held::size > 0;
  static_assert(!from_registers || Feed::runs % 2 == 0, "the two sets of registers take turns");

  KUKRI_DEVICE static void pin(Sums& sums) {
    KUKRI_UNROLL
    for (int i = 0; i < Sums::count; ++i) arch::pin(sums.blocks[i].values);
  }

  int row_;
  typename Feed::Held held_[2];
};

template <class Step, BlockShape shape>
struct SteppedMainloop : TeamSums<typename Step::Sum, shape> {
  using Base = TeamSums<typename Step::Sum, shape>;
  using typename Base::Sums;

  /// Adds the work's stages, at least one, to `sums`. `issued` is called once the last MMA is on its way.
  template <class Stages, class Issued>
  KUKRI_DEVICE static void run(Sums& sums, Stages& stages, const Arguments& arguments, const Work& work,
                               int warp, Issued issued) {
    Step step(sums, arguments, work, Base::first_row(warp));
    auto previous = stages.position();
    int done = 0;
    if constexpr (Step::leaves_a_group_running) {
      KUKRI_NO_UNROLL
      do {
        stages.wait();
        step.add(sums, stages.data());
        if (done > 0) stages.release(previous);
        previous = stages.position();
        stages.advance();
      } while (++done < work.steps);
      issued();
      step.finish(sums);
      stages.release(previous);
    } else {
      // The tensor cores wait for this loop, so each stage is awaited during the MMAs of the one before.
      stages.wait();
      KUKRI_NO_UNROLL
      do {
        previous = stages.position();
        const auto running = [&] {
          stages.advance();
          if (++done < work.steps) stages.wait();
        };
        step.add(sums, stages.data(), running, [&] { stages.release(previous); });
      } while (done < work.steps);
      issued();
      step.finish(sums);
    }
  }
};

/// For A and B of one type.
template <class T, BlockShape shape>
using WarpgroupMainloop = SteppedMainloop<DirectStep<SharedFeed<T, T, shape>, shape>, shape>;

}  // namespace kukri
