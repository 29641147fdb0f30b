// The cost model's constants: a fit, to timed launches of many shapes, of the ratios between their times.
// Times are in nanoseconds, and rates are for one nanosecond.
#pragma once

namespace kukri::plan {

struct CostConstants {
  // Clocks and bandwidths.
  double idle_clock = 0.538;
  double busy_clock = 0.117;  ///< Added to a clock when the tensor cores never rest.
  double memory_share = 0.91;  ///< Of the peak.
  double write_cost = 1.34;  ///< Of a byte that the epilogue moves.
  double l2_bytes_per_sm = 123;
  double l2_drag = 0.182;  ///< The share of L2's time that MMAs do not hide.
  double sm_bytes = 127;  ///< Into one SM.
  double sm_store_bytes = 68.8;
  double slack = 0.0603;

  // A step of the mainloop.
  double shared_share = 1.13;  ///< Of wgmma's reads, at 128 bytes a clock.
  double step_clocks = 77.3;
  double box_clocks = 71.9;
  double thread_step_clocks = 96.3;
  double thread_bytes_per_clock = 19.7;
  double load_latency = 700;
  double memory_latency = 163;  ///< More, when memory is busy.
  double mma_blend = 0.555;
  double few_stages = 0.349;
  double crowding = 0.934;  ///< Two blocks of one kernel may land on one SM.
  double off_line_cost = 1.48;  ///< Of rows that start inside a cache line.
  double narrow_cost = 0.523;  ///< Of rows shorter than one.
  double outside_cost = 3.74;  ///< Of a box's bytes that are zero-filled.

  // Epilogues. Instructions are for each element.
  double epilogue = 193;
  double handover = 152;  ///< Between ping-pong teams.
  double one_warpgroup = 2.35;
  double operation_share = 1.44;
  double node_instructions = 1.03;
  double shifted_instructions = 25.5;
  double direct_instructions = 34.6;
  double last_epilogue_share = 0.661;
  double writes_per_sm = 1.31;  ///< Sectors.
  double piece_writes = 1.73;  ///< More for each row of a piece,
  double shifted_writes = 3.26;  ///< or of an unaligned tile.
  double direct_writes = 0.443;  ///< For each element.

  // Splitting K.
  double cluster_sum = 294;
  double cluster_sum_bytes = 24.3;
  double wide_cluster = 207;
  double next_wave = 1500;
  double grid_sum = 1150;
  double grid_sum_bytes = 88;
  double flight = 217;  ///< Of loads, to L2 and back.
  double early_sum_share = 1.24;
  double partials_in_memory = 0.129;
  double piece_misses = 3.06;
  double scattered_misses = 4.02;
  double scattered_cost = 0.162;

  // Launching.
  double launch = 1320;
  double early_start = 173;
  double cluster_launch = 169;
  double threads_launch = 39.1;
  double ping_pong_launch = 27.3;
  double first_stage = 0.161;  ///< In steps.
  double repack_launch = 1370;
  double repack_share = 0.942;  ///< Of memory's rate: L2 takes some of the writes.

  // Tiles of single warps.
  double warp_launch = 1210;
  double warp_step = 163;
  double warp_load_clocks = 0.532;  ///< For each element.
  double pair_share = 0.271;
  double warp_epilogue_share = 0.718;
  double warp_alone = 1.5;  ///< How much slower a warp runs than a whole SM.
};

inline constexpr CostConstants fit;

}  // namespace kukri::plan
