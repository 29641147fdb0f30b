// Floats to FP8 or int8 and their scales. A team of threads takes one tile, which has one scale, or one for
// each of its columns. Where a scale covers more than a team can read, three passes share the work.
#pragma once

#include "kukri/arch/packed_math.hpp"
#include "kukri/arch/thread.hpp"
#include "kukri/kernel/arguments.hpp"
#include "kukri/numeric/quantize.hpp"
#include "kukri/tile/chunk.hpp"

namespace kukri {

struct QuantizeLaunch {
  enum class Pass : uint8_t {
    whole,    ///< Finds the scales, and writes them and the values.
    largest,  ///< Writes each tile's largest magnitudes in place of scales.
    scales,   ///< Writes only the scales.
    apply,    ///< Reads the scales, and writes the values.
  };

  static constexpr int most_threads = 512;
  static constexpr int run = 8;   ///< The consecutive elements that a thread takes in one step.
  static constexpr int held = 4;  ///< The steps that it loads together. A tile of no more is read only once.
  static constexpr int side = 128;  ///< The width of a tile of several rows.

  Operand from, to;
  Operand scales;   ///< By tile, and by column instead of across if each has its own.
  Extents extents;  ///< Rows in `m`, columns in `n`.
  int tile_rows, tile_columns;
  Divisor tiles_across, tiles_down;
  int tiles;
  int team_shift;  ///< A team has 2^this threads.
  Pass pass;
};

template <class From, class To, bool by_column, int batch_rank>
class Quantizer {
  using Launch = QuantizeLaunch;
  static constexpr int run = Launch::run, held = Launch::held, across = Launch::side / run;
  static constexpr int count = by_column ? run : 1;
  using Floats = Array<float, count>;

  template <class T>
  struct alignas(lesser<int>(sizeof(T) * run, 16)) Run {
    uint32_t words[sizeof(T) * run / 4];

    KUKRI_DEVICE float operator[](int e) const {
      if constexpr (is_same<T, float>) {
        return bit_cast<float>(words[e]);
      } else {
        return arch::widen_half<T>(words[e / 2], e % 2);
      }
    }
  };

 public:
  KUKRI_DEVICE explicit Quantizer(const Launch& launch)
      : launch_(launch), team_(1 << launch.team_shift), member_(arch::thread_index() & (team_ - 1)) {
    const int tile = arch::block_index() * (arch::block_threads() >> launch.team_shift) +
                     (arch::thread_index() >> launch.team_shift);
    const auto [line, j] = launch.tiles_across.divide(lesser(tile, launch.tiles - 1));
    const auto [matrix, i] = launch.tiles_down.divide(line);
    const BatchIndex<batch_rank> batch(launch.extents, matrix);
    const int top = i * launch.tile_rows, left = j * launch.tile_columns;
    const int row = one_row() ? 0 : member_ / across, column = run * (one_row() ? member_ : member_ % across);
    const int rows = lesser(launch.tile_rows, launch.extents.m - top) - row;
    const int columns = lesser(launch.tile_columns, launch.extents.n - left) - column;
    // A team past the last tile has nothing to do, but still comes to the shuffles and the barrier.
    scale_count_ = tile >= launch.tiles ? 0 : by_column ? columns : 1;
    const int room = one_row() ? ceil_div(columns, run) : rows * across;
    steps_ = tile < launch.tiles && rows > 0 && columns > 0 ? (room + team_ - 1) >> launch.team_shift : 0;
    last_length_ = lesser(one_row() ? columns - (steps_ - 1) * run * team_ : columns, run);
    from_ = &batch.template matrix<const From>(launch.from, 0, 0)(top + row, left + column);
    to_ = &batch.template matrix<To>(launch.to, 0, 0)(top + row, left + column);
    scale_ = &batch.template matrix<float>(launch.scales, 0, 0)(i, by_column ? left + column : j);
  }

  KUKRI_DEVICE void operator()() const {
    using Pass = Launch::Pass;
    const Pass pass = launch_.pass;
    Run<From> runs[held]{};
    load(runs, 0);
    Floats scales{};
    if (pass == Pass::apply) {
      KUKRI_UNROLL
      for (int i = 0; i < count; ++i)
        scales[i] = i < scale_count_ ? scale_[i * launch_.scales.column_stride] : 1.0F;
    } else {
      scales = across_team(measure(runs));
      KUKRI_UNROLL
      for (int i = 0; i < count; ++i) {
        if (pass != Pass::largest) scales[i] = scale_for<To>(scales[i]);
        if (member_ < (by_column ? across : 1) && i < scale_count_)
          scale_[i * launch_.scales.column_stride] = scales[i];
      }
      if (pass != Pass::whole) return;
      if (steps_ > held) load(runs, 0);
    }
    Array<ScaleDivider, count> dividers;
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) dividers[i] = ScaleDivider(scales[i]);
    KUKRI_NO_UNROLL
    for (int first = 0; first < steps_; first += held) {
      if (first > 0) load(runs, first);
      store(runs, dividers, first);
    }
  }

 private:
  KUKRI_DEVICE bool one_row() const { return !by_column && launch_.tile_rows == 1; }
  KUKRI_DEVICE int length(int step) const {
    return step >= steps_ ? 0 : one_row() && step + 1 < steps_ ? run : last_length_;
  }
  KUKRI_DEVICE int64_t step_stride(const Operand& array) const {
    return one_row() ? run * team_ * array.column_stride : team_ / across * array.row_stride;
  }

  /// Whether each of this thread's steps is one aligned vector.
  template <class T>
  KUKRI_DEVICE bool has_vectors(const T* first, const Operand& array) const {
    return array.column_stride == 1 && last_length_ == run && misalignment(first) % alignof(Run<T>) == 0 &&
           step_stride(array) * sizeof(T) % alignof(Run<T>) == 0;
  }

  KUKRI_DEVICE void load(Run<From> (&runs)[held], int first) const {
    const int64_t stride = step_stride(launch_.from);
    const From* start = from_ + first * stride;
    if (has_vectors(from_, launch_.from)) {
      KUKRI_UNROLL
      for (int i = 0; i < held; ++i)
        runs[i] = first + i < steps_ ? *reinterpret_cast<const Run<From>*>(start + i * stride) : Run<From>{};
      return;
    }
    // Unrolled, this would take the registers that the vectors need. So the runs move down instead.
    KUKRI_NO_UNROLL
    for (int step = first; step < first + held; ++step, start += stride) {
      Array<From, run> values;
      KUKRI_UNROLL
      for (int e = 0; e < run; ++e)
        values[e] = e < length(step) ? start[e * launch_.from.column_stride] : From{};
      KUKRI_UNROLL
      for (int i = 0; i + 1 < held; ++i) runs[i] = runs[i + 1];
      runs[held - 1] = bit_cast<Run<From>>(values);
    }
  }

  /// `runs` holds the first steps, and is left with the last.
  KUKRI_DEVICE Floats measure(Run<From> (&runs)[held]) const {
    Floats largest{};
    KUKRI_NO_UNROLL
    for (int first = 0; first < steps_; first += held) {
      if (first > 0) load(runs, first);
      KUKRI_UNROLL
      for (int e = 0; e < held * run; ++e)
        largest[e % count] = arch::maximum(largest[e % count], arch::abs(runs[e / run][e % run]));
    }
    return largest;
  }

  KUKRI_DEVICE Floats across_team(Floats largest) const {
    const auto merge = [&](const Floats& other) {
      KUKRI_UNROLL
      for (int i = 0; i < count; ++i) largest[i] = arch::maximum(largest[i], other[i]);
    };
    constexpr int lanes = by_column ? across : 1;
    for (int mask = lanes; mask < lesser(team_, 32); mask *= 2) merge(arch::shuffle_xor(largest, mask));
    if (team_ <= 32) return largest;
    using Slot = Either<by_column, Run<float>, Floats>;
    auto* slots = reinterpret_cast<Slot*>(arch::dynamic_shared()) + arch::lane_index() % lanes;
    if (arch::lane_index() < lanes) slots[arch::thread_index() / 32 * lanes] = bit_cast<Slot>(largest);
    arch::sync_block();  // Every warp's largest is written before any is read.
    const int first_warp = (arch::thread_index() - member_) / 32;
    for (int warp = 0; warp < team_ / 32; ++warp) merge(bit_cast<Floats>(slots[(first_warp + warp) * lanes]));
    return largest;
  }

  KUKRI_DEVICE void store(const Run<From> (&runs)[held], const Array<ScaleDivider, count>& dividers,
                          int first) const {
    uint64_t bytes[held]{};
    KUKRI_UNROLL
    for (int at = 0; at < held * run; at += 2) {
      const auto ratio = [&](int e) { return dividers[e % count](runs[e / run][e % run]); };
      bytes[at / run] |= uint64_t{round_pair(ratio(at), ratio(at + 1))} << 8 * (at % run);
    }
    const int64_t stride = step_stride(launch_.to);
    To* start = to_ + first * stride;
    if (has_vectors(to_, launch_.to)) {
      KUKRI_UNROLL
      for (int i = 0; i < held; ++i) {
        if (first + i < steps_) *reinterpret_cast<uint64_t*>(start + i * stride) = bytes[i];
      }
      return;
    }
    KUKRI_NO_UNROLL
    for (int step = first; step < first + held; ++step, start += stride) {
      KUKRI_NO_UNROLL
      for (int e = 0; e < length(step); ++e)
        start[e * launch_.to.column_stride] = bit_cast<To>(static_cast<uint8_t>(bytes[0] >> 8 * e));
      KUKRI_UNROLL
      for (int i = 0; i + 1 < held; ++i) bytes[i] = bytes[i + 1];
    }
  }

  /// Of two values that their scale has brought into range.
  KUKRI_DEVICE static uint16_t round_pair(float low, float high) {
    if constexpr (is_fp8<To>) {
      return arch::pack_fp8_pair<To>(low, high);
    } else {
      const auto byte = [](float x) { return x != x ? 0 : bit_cast<uint32_t>(x + integer_rounder) & 0xff; };
      return static_cast<uint16_t>(byte(high) << 8 | byte(low));
    }
  }

  const Launch& launch_;
  int team_, member_;
  int steps_;
  int last_length_;  ///< Of the last step along one row, or else of every step.
  int scale_count_;
  const From* from_;
  To* to_;
  float* scale_;
};

template <class From, class To, bool by_column, int batch_rank>
KUKRI_DEVICE void quantize_tiles(const QuantizeLaunch& launch) {
  const Quantizer<From, To, by_column, batch_rank> quantizer(launch);
  arch::wait_for_previous_kernel();
  arch::release_next_kernel();
  quantizer();
}

}  // namespace kukri
