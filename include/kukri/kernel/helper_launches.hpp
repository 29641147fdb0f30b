// The parameters of the small kernels that run before and after a product.
#pragma once

#include "kukri/kernel/arguments.hpp"

namespace kukri {

inline constexpr int helper_threads = 256;

/// One operand to copy into rows that TMA can read. Its columns are the axis that ends up contiguous.
struct RepackJob {
  Operand from;
  Chunk* to;
  Extents extents;     ///< Rows in `m`, columns in `n`. A broadcast batch axis has an extent of 1.
  Divisor rows;        ///< `extents.m`
  Divisor row_chunks;  ///< The pitch of the copy.
  int chunks;          ///< In all.
  int first_block;
};

struct RepackLaunch {
  static constexpr int thread_chunks = 4;

  RepackJob jobs[3];
  int count;
};

/// Merges states, indexed by (batch, part, output), along their parts.
struct FinishLaunch {
  const void* states;
  Operand to;       ///< Outputs are its columns.
  Extents extents;  ///< Outputs in `n`.
  int parts;
  int lanes;              ///< Threads that share an output: a power of two.
  Divisor matrix_blocks;  ///< Blocks for each matrix of the batch.
};

}  // namespace kukri
