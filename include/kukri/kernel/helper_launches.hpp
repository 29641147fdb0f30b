// The parameters of the small kernels that run before and after a product.
#pragma once

#include "kukri/kernel/arguments.hpp"

namespace kukri {

inline constexpr int helper_threads = 256;

/// One operand to copy into rows that TMA can read. Its columns are the axis that ends up contiguous. A
/// thread moves runs: a chunk's worth of elements, or eight that are to be split.
struct RepackJob {
  static constexpr int thread_runs = 4;
  /// What two neighbouring threads write, when the source lies across the copy's rows.
  static constexpr int segment_runs = 2 * thread_runs;

  Operand from;
  const int* order;  ///< If given, the source of each of the copy's columns.
  Chunk* to;
  Extents extents;   ///< Rows in `m`, columns in `n`. A broadcast batch axis has an extent of 1.
  Divisor rows;      ///< `extents.m`
  Divisor row_runs;  ///< In a row of the copy, its padding included,
  Divisor row_segments;
  int lines;  ///< and its rows, over the whole batch.
  int first_block;
  bool across;
  bool of_b;
  bool conjugated;
};

struct RepackLaunch {
  RepackJob jobs[3];
  int count;
  uint32_t* counters;      ///< When splitting: two that are zero before and after,
  uint32_t* cannot_split;  ///< and a flag, set to 1 or 0.
};

/// Merges states, indexed by (batch, part, output), along their parts.
struct FinishLaunch {
  const void* states;
  Operand to;       ///< Outputs are its columns.
  Extents extents;  ///< Outputs in `n`.
  int parts;
  int lanes;              ///< Threads that share an output: a power of two.
  Divisor matrix_blocks;  ///< Blocks for each matrix of the batch.
  Gate gate;
  const int* counts = nullptr;  ///< If given, how many outputs each matrix really has.
};

}  // namespace kukri
