// The cost model's constants: a fit, to timed launches of many shapes, of the ratios between their times.
// Times are in nanoseconds, and rates are for one nanosecond.
#pragma once

namespace kukri::plan {

struct CostConstants {
  // Clocks and bandwidths.
  double idle_clock = 0.558;
  double busy_clock = 0.134;    ///< Added to a clock when the tensor cores never rest.
  double memory_share = 0.956;  ///< Of the peak.
  double write_cost = 1.18;     ///< Of a byte that the epilogue moves.
  double l2_bytes_per_sm = 117;
  double few_sharers = 1.99;
  double l2_drag = 0.0518;  ///< The share of L2's time that MMAs do not hide.
  double sm_bytes = 126;    ///< Into one SM.
  double sm_store_bytes = 52.1;
  double slack = 0.0606;
  double deep_queue = 0.135;
  double ragged_cost = 0.365;

  // A step of the mainloop.
  double shared_share = 1.14;  ///< Of wgmma's reads, at 128 bytes a clock.
  double step_clocks = 60.9;
  double box_clocks = 78.5;
  double thread_step_clocks = 196;
  double thread_bytes_per_clock = 20.7;
  double load_latency = 723;
  double memory_latency = 155;  ///< More, when memory is busy.
  double mma_blend = 0.931;
  double few_stages = 0.057;
  double queue_step = 1.08;   ///< For each block in the queue for a line,
  double queue_start = 16.1;  ///< and in the first step.
  double queue_share = 0.88;  ///< Of rows that start on a sector but inside a line.
  double narrow_queue = 0.222;
  double off_line_cost = 1.24;    ///< Of rows that start inside a cache line,
  double off_sector_cost = 1.43;  ///< or inside a sector.
  double narrow_cost = 0.367;     ///< Of rows shorter than a line.
  double outside_cost = 3.55;     ///< Of a box's bytes that are zero-filled.

  // Epilogues. Instructions are for each element.
  double epilogue = 192;
  double handover = 185;  ///< Between ping-pong teams.
  double one_warpgroup = 1.89;
  double operation_share = 1.3;
  double node_instructions = 0.416;
  double shifted_instructions = 30;
  double direct_instructions = 15.5;
  double last_epilogue_share = 1.05;
  double writes_per_sm = 1.09;   ///< Sectors.
  double piece_writes = 0.999;   ///< More for each row of a piece,
  double shifted_writes = 18.4;  ///< or of an unaligned tile.
  double direct_writes = 0.412;  ///< For each element.

  // Splitting K.
  double cluster_sum = 247;
  double cluster_sum_bytes = 24.4;
  double wide_cluster = 151;
  double next_wave = 1500;
  double grid_sum = 1090;
  double grid_sum_bytes = 117;
  double flight = 255;  ///< Of loads, to L2 and back.
  double early_sum_share = 1.25;
  double partials_in_memory = 0.172;
  double piece_misses = 6.77;
  double scattered_misses = 3.41;
  double scattered_cost = 0.129;

  // Launching.
  double launch = 1110;
  double early_start = 70;
  double cluster_launch = 126;
  double threads_launch = 259;
  double ping_pong_launch = 12.8;
  double repack_launch = 1530;
  double repack_share = 0.953;  ///< Of memory's rate: L2 takes some of the writes.

  // Tiles of single warps.
  double warp_launch = 1200;
  double warp_step = 322;
  double warp_load_clocks = 0.54;  ///< For each element.
  double pair_share = 0.127;
  double warp_epilogue_share = 0.924;
  double warp_alone = 1.52;  ///< How much slower a warp runs than a whole SM.
};

inline constexpr CostConstants fit;

}  // namespace kukri::plan
