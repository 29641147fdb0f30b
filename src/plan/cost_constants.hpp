// The cost model's constants: a fit, to timed launches of many shapes, of the ratios between their times.
// Times are in nanoseconds, and rates are for one nanosecond.
#pragma once

namespace kukri::plan {

struct CostConstants {
  // Clocks and bandwidths.
  double idle_clock = 0.545;
  double busy_clock = 0.132;    ///< Added to a clock when the tensor cores never rest.
  double memory_share = 0.944;  ///< Of the peak.
  double write_cost = 1.35;     ///< Of a byte that the epilogue moves.
  double l2_bytes_per_sm = 120;
  double l2_drag = 0.0916;  ///< The share of L2's time that MMAs do not hide.
  double sm_bytes = 122;    ///< Into one SM.
  double sm_store_bytes = 77.6;
  double slack = 0.0601;

  // A step of the mainloop.
  double shared_share = 1.06;  ///< Of wgmma's reads, at 128 bytes a clock.
  double step_clocks = 120;
  double box_clocks = 29.7;
  double thread_step_clocks = 150;
  double thread_bytes_per_clock = 30;
  double load_latency = 919;
  double few_stages = 0.331;
  double crowding = 1.04;        ///< Two blocks of one kernel may land on one SM.
  double off_line_cost = 0.973;  ///< Of rows that start inside a cache line.
  double narrow_cost = 0.671;    ///< Of rows shorter than one.
  double outside_cost = 3.44;    ///< Of a box's bytes that are zero-filled.

  // Epilogues. Instructions are for each element.
  double epilogue = 82.1;
  double handover = 131;  ///< Between ping-pong teams.
  double one_warpgroup = 3.47;
  double operation_share = 1.2;
  double node_instructions = 2.33;
  double shifted_instructions = 14.6;
  double direct_instructions = 30.6;
  double last_epilogue_share = 0.377;
  double writes_per_sm = 1.56;   ///< Sectors.
  double piece_writes = 0.393;   ///< More for each row of a piece,
  double shifted_writes = 7.03;  ///< or of an unaligned one.
  double direct_writes = 0.525;  ///< For each element.

  // Splitting K.
  double cluster_sum = 890;
  double cluster_sum_bytes = 42.2;
  double wide_cluster = 597;
  double next_wave = 1500;
  double grid_sum = 1470;
  double grid_sum_bytes = 65.8;
  double flight = 153;  ///< Of loads, to L2 and back.
  double early_sum_share = 1.11;
  double partials_in_memory = 0.169;
  double scattered_misses = 3.13;
  double scattered_cost = 0.178;

  // Launching.
  double launch = 2390;
  double early_start = 781;
  double cluster_launch = 123;
  double threads_launch = 300;
  double ping_pong_launch = 46.6;
  double first_stage = 0.895;  ///< In steps.
  double repack_launch = 1750;
  double repack_share = 1.19;  ///< Of memory's rate: L2 takes some of the writes.

  // Tiles of single warps.
  double warp_launch = 1200;
  double warp_step = 500;
  double warp_load_clocks = 0.1;  ///< For each element.
  double pair_share = 0.5;
  double warp_epilogue_share = 3;
  double warp_alone = 3;  ///< How much slower a warp runs than a whole SM.
};

inline constexpr CostConstants fit;

}  // namespace kukri::plan
