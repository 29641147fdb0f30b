// The compile-time shape of a Hopper block, and the threads, registers and shared memory that follow from it.
// The planner and the kernel both ask here.
#pragma once

#include "kukri/tile/format.hpp"

namespace kukri {

/// How an operand reaches shared memory.
enum class Loading : uint8_t {
  tma,       ///< Pointer and pitches are multiples of 16 bytes.
  shifted,   ///< One axis is contiguous: aligned chunks are copied, then shifted into place.
  elements,  ///< Any strides.
  blocks,    ///< A packed weight, whose blocks are copied as they are.
};

struct OperandShape {
  OperandFormat format;
  Loading loading = Loading::tma;
  int block_bytes = 0;  ///< Of 64 lines of a packed weight's stage.

  KUKRI_HOST_DEVICE constexpr bool by_threads() const {
    return loading != Loading::tma && loading != Loading::blocks;
  }
  KUKRI_HOST_DEVICE constexpr int bytes() const {
    return loading == Loading::blocks ? format.extent * format.parts / 64 * block_bytes : format.bytes();
  }
  /// A shifted row of a slab spills into one more chunk, which is kept after the tile.
  KUKRI_HOST_DEVICE constexpr int stage_bytes() const {
    const int spill = loading == Loading::shifted ? format.bytes() / format.whole().slab_bytes() * 16 : 0;
    return round_up(bytes() + spill, 1024);
  }
  KUKRI_HOST_DEVICE constexpr int tma_bytes() const { return by_threads() ? 0 : bytes(); }
};

inline constexpr int max_stages = 24;
inline constexpr int barrier_bytes = 1024;

struct BlockShape {
  OperandShape a;
  OperandShape b;
  int team_warpgroups = 1;  ///< Warpgroups that work on one tile, each with its share of the rows.
  int teams = 1;            ///< Two take tiles in turn: ping-pong.
  int batch_rank = 0;
  int sum_words = 1;       ///< Registers for each sum.
  int step_registers = 0;  ///< What the mainloop holds besides: partial sums, scales, fragments of A.

  KUKRI_HOST_DEVICE constexpr int team_warps() const { return 4 * team_warpgroups; }
  KUKRI_HOST_DEVICE constexpr int consumer_warps() const { return team_warps() * teams; }
  KUKRI_HOST_DEVICE constexpr int warpgroup_rows() const { return a.format.extent / team_warpgroups; }
  KUKRI_HOST_DEVICE constexpr int parts() const { return a.format.parts * b.format.parts; }
  KUKRI_HOST_DEVICE constexpr int thread_sums() const {
    return warpgroup_rows() * b.format.extent * parts() / 128;
  }
  KUKRI_HOST_DEVICE constexpr int held_registers() const {
    return thread_sums() * sum_words + step_registers;
  }
  KUKRI_HOST_DEVICE constexpr int stage_bytes() const { return a.stage_bytes() + b.stage_bytes(); }

  /// Loading without TMA takes a warpgroup that starts copies and one that finishes them.
  KUKRI_HOST_DEVICE constexpr bool loads_by_threads() const { return a.by_threads() || b.by_threads(); }

  /// Whether consumers need more registers than an equal share, and take them from the producers.
  KUKRI_HOST_DEVICE constexpr bool moves_registers() const {
    return consumer_warps() == 8 && held_registers() > (loads_by_threads() ? 32 : 64);
  }
  KUKRI_HOST_DEVICE constexpr int consumer_registers() const {
    return loads_by_threads() ? 184 : held_registers() > 144 ? 240 : 232;
  }
  KUKRI_HOST_DEVICE constexpr int producer_registers() const {
    return loads_by_threads() ? 72 : held_registers() > 144 ? 24 : 40;
  }
  KUKRI_HOST_DEVICE constexpr int most_held_registers() const { return loads_by_threads() ? 144 : 208; }

  /// Consumers come first. Registers move only between whole warpgroups.
  KUKRI_HOST_DEVICE constexpr int threads() const {
    return 32 * consumer_warps() + (loads_by_threads() ? 256 : moves_registers() ? 128 : 32);
  }

  /// A small block leaves registers for a second, so that the stream's next kernel can start beside it.
  KUKRI_HOST_DEVICE constexpr int blocks_per_sm() const {
    const bool small = consumer_warps() == 4 ? thread_sums() * sum_words <= 64 && held_registers() <= 96
                                             : thread_sums() * sum_words <= 16 && held_registers() <= 64;
    return small && !loads_by_threads() ? 2 : 1;
  }
};

}  // namespace kukri
