// The feed for an operand that wgmma cannot read from shared memory: an 8-bit weight against 16-bit
// activations, a packed one, or floats that do not lie along K. That operand is the kernel's A, and each
// thread fetches and converts its own fragments.
#pragma once

#include "kukri/arch/wgmma_sparse.hpp"
#include "kukri/kernel/mainloop.hpp"
#include "kukri/tile/packed_block.hpp"
#include "kukri/tile/patch_adapters.hpp"
#include "kukri/tile/patch_fetch.hpp"

namespace kukri {

/// One block of 64 lines of a stage of plain elements, as T.
template <class Element, class T, OperandShape shape>
class PlainLines {
 public:
  using Type = T;
  static constexpr int steps = shape.format.depth / arch::MmaInput<T>::k;

  PlainLines() = default;
  KUKRI_DEVICE PlainLines(const unsigned char* stage, int row, int down)
      : stage_(stage), row_(row), down_(down) {}

  KUKRI_DEVICE PlainLines for_run() const { return *this; }

  KUKRI_DEVICE Array<uint32_t, 4> fragment(int step) const {
    using Atom = Either<is_same<T, float>, Tf32Patch, ConvertingPatch<AmperePatch<T>, Element, T>>;
    using Fetch = PatchFetch<Atom, false>;
    const auto narrow = Fetch::template from_stage<shape.format>(const_cast<unsigned char*>(stage_), row_,
                                                                 down_, Atom::depth * step);
    return bit_cast<Array<uint32_t, 4>>(widened<T>(narrow));
  }

 private:
  const unsigned char* stage_;
  int row_, down_;
};

/// One block of a packed weight, as T. Shared memory answers slowly beside wgmma, so codes are read at the
/// stage's start. A sparse weight's values are not: ptxas would read them straight into the registers of a
/// wgmma that is still running.
template <PackedFormat format, class T, bool scales = true>
class PackedLines {
 public:
  using Fragments = PackedFragments<T, format, scales>;
  using Type = T;
  static constexpr int steps = Fragments::steps;

  PackedLines() = default;
  KUKRI_DEVICE PackedLines(const unsigned char* stage, int row, int down)
      : block_(stage + (row / 64 + down / 64) * format.block_bytes()), warp_(row % 64 / 16) {
    if constexpr (!format.sparse()) read_ = Fragments(block_, warp_);
  }

  KUKRI_DEVICE Fragments for_run() const {
    if constexpr (format.sparse()) {
      return {block_, warp_};
    } else {
      return arch::pinned_copy(read_);
    }
  }

 private:
  const unsigned char* block_;
  int warp_;
  Fragments read_;
};

/// `Lines` is one of the above, and B the other operand's type. A block's instructions are issued in
/// `run_count` groups.
template <class Lines, class B, BlockShape shape, int run_count>
class RegisterFeed {
  using Inputs = arch::Mixed<typename Lines::Type, B>;
  static constexpr int run_steps = Lines::steps / run_count;
  static constexpr bool sparse = requires(Lines lines) { lines.for_run().metadata(0); };

  struct Operands {
    Array<uint32_t, 4> fragment;
    uint32_t metadata;
  };

 public:
  using Partial = typename arch::MmaInput<Inputs>::Sum;
  using Held = Array<Operands, run_steps>;
  static constexpr int runs = run_count;

  KUKRI_DEVICE RegisterFeed(StageData stage, int row)
      : b_(stage.operand<B, shape.b.format>(shape.a.stage_bytes())) {
    KUKRI_UNROLL
    for (int block = 0; block < blocks; ++block)
      lines_[block] = {stage.start(), row, Sums::row_of_block(block)};
  }

  KUKRI_DEVICE void prepare(Held& held, int block, int run) const {
    const auto lines = lines_[block].for_run();
    KUKRI_UNROLL
    for (int i = 0; i < run_steps; ++i) {
      held[i].fragment = lines.fragment(run * run_steps + i);
      if constexpr (sparse) held[i].metadata = lines.metadata(run * run_steps + i);
    }
  }

  template <int N>
  KUKRI_DEVICE void start(Accumulator<Partial, N>& sums, const Held& held, int /*block*/, int run) const {
    constexpr bool transposed = !shape.b.format.k_major;
    KUKRI_UNROLL
    for (int i = 0; i < run_steps; ++i) {
      const uint64_t b = b_.at(0, (run * run_steps + i) * (shape.b.format.depth / Lines::steps));
      if constexpr (sparse) {
        arch::wgmma_sparse<Inputs, 2 * N, transposed>(sums.values, held[i].fragment, b, held[i].metadata,
                                                      sums.begin_mma());
      } else {
        arch::wgmma<Inputs, 2 * N, false, transposed>(sums.values, held[i].fragment, b, sums.begin_mma());
      }
    }
  }

 protected:
  using Sums = TeamSums<Partial, shape>;
  static constexpr int blocks = Sums::Sums::count;

  Lines lines_[blocks];

 private:
  WgmmaOperand<B, shape.b.format> b_;
};

/// 4-bit weights whose scales meet the partial sums: each group of K is a run. FP8 could not hold a scaled
/// weight, and against a few 16-bit activations there are fewer sums to scale than weights.
template <PackedFormat format, class B, BlockShape shape,
          class Lines = PackedLines<format, Either<sizeof(B) == 1, e4m3, B>, false>>
class GroupScaledFeed : public RegisterFeed<Lines, B, shape, format.groups()> {
  using Base = RegisterFeed<Lines, B, shape, format.groups()>;

 public:
  static constexpr float shortfall = Lines::Fragments::in_quarters ? 4 : 1;

  struct Held : Base::Held {
    float scales[2];
  };

  using Base::Base;

  KUKRI_DEVICE void prepare(Held& held, int block, int run) const {
    Base::prepare(held, block, run);
    KUKRI_UNROLL
    for (int half = 0; half < 2; ++half)
      held.scales[half] = this->lines_[block].for_run().scale(half, run * Lines::steps / Base::runs);
  }
};

}  // namespace kukri
