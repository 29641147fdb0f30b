// The cost model's constants: a fit, to timed launches of many shapes, of the ratios between their times.
// Times are in nanoseconds, and rates are for one nanosecond.
#pragma once

namespace kukri::plan {

struct CostConstants {
  // Clocks and bandwidths.
  double idle_clock = 0.566;
  double busy_clock = 0.13;     ///< Added to a clock when the tensor cores never rest.
  double memory_share = 0.951;  ///< Of the peak.
  double write_cost = 1.13;     ///< Of a byte that the epilogue moves.
  double l2_bytes_per_sm = 113;
  double few_sharers = 1.89;
  double l2_drag = 0.0519;  ///< The share of L2's time that MMAs do not hide.
  double sm_bytes = 124;    ///< Into one SM.
  double sm_store_bytes = 49.7;
  double slack = 0.0607;
  double deep_queue = 0.144;
  double ragged_cost = 0.386;
  double shared_lines_cost = 0.248;  ///< Where two tiles write parts of one line.

  // A step of the mainloop.
  double shared_share = 1.16;  ///< Of wgmma's reads, at 128 bytes a clock.
  double step_clocks = 69.8;
  double box_clocks = 76.4;
  double thread_step_clocks = 151;
  double thread_bytes_per_clock = 19;
  double load_latency = 738;
  double memory_latency = 161;  ///< More, when memory is busy.
  double mma_blend = 0.918;
  double few_stages = 0.036;
  double queue_step = 1.08;      ///< For each block in the queue for a line,
  double queue_start = 17.3;     ///< and in the first step.
  double short_row_step = 1.78;  ///< The same two, where threads read short rows.
  double short_row_start = 11;
  double queue_share = 0.852;  ///< Of rows that start on a sector but inside a line.
  double narrow_queue = 0.217;
  double off_line_cost = 1.22;    ///< Of rows that start inside a cache line,
  double off_sector_cost = 1.48;  ///< or inside a sector.
  double narrow_cost = 0.424;     ///< Of rows shorter than a line.
  double outside_cost = 3.5;      ///< Of a box's bytes that are zero-filled.

  // Epilogues. Instructions are for each element.
  double epilogue = 154;
  double handover = 196;  ///< Between ping-pong teams.
  double one_warpgroup = 1.76;
  double operation_share = 1.32;
  double node_instructions = 0.357;
  double shifted_instructions = 23.9;
  double direct_instructions = 10.8;
  double last_epilogue_share = 1.4;
  double writes_per_sm = 1.04;   ///< Sectors.
  double piece_writes = 0.411;   ///< More for each row of a piece,
  double shifted_writes = 16.3;  ///< or of an unaligned tile.
  double direct_writes = 0.402;  ///< For each element.

  // Splitting K.
  double cluster_sum = 267;
  double cluster_sum_bytes = 24.3;
  double wide_cluster = 138;
  double next_wave = 1500;
  double grid_sum = 1130;
  double grid_sum_bytes = 131;
  double flight = 286;  ///< Of loads, to L2 and back.
  double early_sum_share = 1.26;
  double partials_in_memory = 0.179;
  double piece_misses = 6.65;
  double scattered_misses = 3.81;
  double scattered_cost = 0.131;

  // Launching.
  double launch = 919;
  double early_start = 47.8;
  double cluster_launch = 149;
  double threads_launch = 227;
  double ping_pong_launch = 21.5;
  double repack_launch = 1470;
  double transposing = 3500;    ///< More, for a copy that reads an element at a time.
  double repack_share = 0.931;  ///< Of memory's rate: L2 takes some of the writes.

  // Tiles of single warps.
  double warp_launch = 1250;
  double warp_step = 292;
  double warp_load_clocks = 0.458;  ///< For each element.
  double pair_share = 0.109;
  double warp_epilogue_share = 1.06;
  double warp_alone = 1.3;  ///< How much slower a warp runs than a whole SM.
};

inline constexpr CostConstants fit;

}  // namespace kukri::plan
