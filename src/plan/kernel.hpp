// One kernel for one problem: everything that is decided at compile time.
#pragma once

#include <optional>
#include <vector>

#include "kukri/config.hpp"
#include "kukri/kernel/block_shape.hpp"
#include "kukri/kernel/epilogue/shape.hpp"
#include "kukri/kernel/thin_shape.hpp"
#include "kukri/kernel/warp_shape.hpp"
#include "plan/generation.hpp"
#include "plan/problem.hpp"

namespace kukri::plan {

/// What the planner chooses. The rest follows from the problem.
struct KernelChoice {
  Consumers consumers = Consumers::cooperative;
  Tile tile;             ///< As the kernel sees it.
  bool swapped = false;  ///< The kernel computes the transpose, Bᵀ·Aᵀ, and its rows are D's columns.
  bool repack = false;
  Instructions instructions;
  std::optional<ThinShape> thin;  ///< Then the tile has 16 columns, of which only these are computed.

  bool operator==(const KernelChoice&) const = default;
};

/// One of the kernel's two operands. They are its first arrays.
struct Side {
  int first_array = 0;  ///< In the problem.
  int64_t extent = 0;
  bool repacked = false;
  int planes = 1;  ///< Of its copy, if that is split.
  bool packed = false;
  bool gathered = false;        ///< Its rows are found through an index,
  bool gathers_chunks = false;  ///< and cp.async can move them.
  bool short_rows = false;      ///< It lies along its extent, which is narrow, and many tiles read it.
  bool whole_chunks = false;    ///< The multistage kernel's cp.async meets no row that ends inside 16 bytes.
  OperandShape shape;
  int run = 0;  ///< If it is a convolution's windows: the elements that can be moved at once.
};

/// The device node that serves a step.
enum class NodeType : uint8_t {
  none,
  row_values,
  column_values,
  direct_load,
  tma_load,
  direct_store,
  shifted_store,
  element_store,
  chunk_store,
  tma_store,
  transposed_store,
  span_store,
  row_reduction,
  column_reduction,
  matrix_reduction,
};

struct PlacedNode {
  NodeType type = NodeType::none;
  Slot slot;
  int state_bytes = 0;  ///< Of a reduction.

  bool uses_tma() const {
    return type == NodeType::tma_load || type == NodeType::tma_store || type == NodeType::transposed_store;
  }
};

struct Kernel : KernelChoice {
  Side rows;
  Side columns;
  BlockShape block;  ///< Unless the consumers are single warps.
  EpilogueShape epilogue;
  std::vector<PlacedNode> nodes;  ///< One for each step.
  int sum_bytes = 4;
  int used_depth = 0;  ///< Of a step, off Hopper's skeleton. Past that, it holds only zeros.
  int maps = 0;
  int epilogue_bytes = 0;
  bool needs_whole_team = false;
  bool promotes = false;           ///< wgmma's sums are partial: see kernel/promotion.hpp.
  bool rows_in_registers = false;  ///< See kernel/register_feed.hpp.
  bool direct = false;             ///< One of a convolution's: see plan/direct.hpp.

  bool by_warps() const { return consumers == Consumers::warp; }
  bool multistage() const { return !by_warps() && !thin && instructions.atom != Atom::wgmma; }
  /// Only Hopper's skeleton has TMA and warps that load.
  bool specialised() const { return !by_warps() && instructions.atom == Atom::wgmma; }
  /// Whether it reads floats across K where they lie, which a copy along K may beat.
  bool transposes_floats() const { return rows_in_registers && rows.shape.format.element_bytes == 4; }
  int threads() const {
    return specialised() ? block.threads() : thin ? ThinShape::threads : 32 * epilogue.warps();
  }
  int blocks_per_sm() const {
    if (specialised()) return block.blocks_per_sm();
    if (thin) return thin->blocks_per_sm();
    // Only other blocks hide a multistage tile's start and end, and small tiles leave registers for more.
    if (rows.whole_chunks && columns.whole_chunks && block.held_registers() <= 64)
      return block.held_registers() <= 32 ? 4 : 3;
    // Wide elements pass through no registers, whatever their alignment.
    if (multistage() && instructions.copies_async && rows.shape.format.element_bytes >= 4 &&
        block.held_registers() <= 32)
      return block.held_registers() <= 16 ? 4 : 3;
    return direct && tile.m * tile.n > 256 ? 3 : 2;
  }
  int shared_bytes(int stages) const {
    if (thin) return epilogue_bytes + thin->shared_bytes();
    const int stage_bytes = stages * block.stage_bytes();
    return specialised() ? barrier_bytes + epilogue_bytes + stage_bytes
                         : greater(epilogue_bytes, stage_bytes);
  }
  /// One of the epilogue's arrays, as the kernel sees it.
  Strided oriented(const Strided& array) const { return swapped ? array.transposed() : array; }
};

Kernel make_kernel(const Problem& problem, const KernelChoice& choice);

/// Why the kernel cannot be built, or null.
const char* fault_of(const Problem& problem, const Kernel& kernel);

/// Whether a side's neighbours along K always form an aligned word.
bool in_pairs(const Problem& problem, const Side& side);

/// The K of the tensor cores' stage, where the types leave no choice. Otherwise 0.
int fixed_depth(const Problem& problem, const Instructions& with);

/// How many elements of K a side's stages are read from.
int64_t stored_depth(const Problem& problem, const Side& side);

/// The aligned copy of one of a side's arrays.
Strided repacked(const Problem& problem, const Side& side, const Strided& array);
int64_t repacked_bytes(const Problem& problem, const Side& side, const Strided& array);

/// The size of what a reduction keeps of the elements that it has seen.
int state_bytes(const Problem& problem, const Step& step);

/// How many states a reduction leaves for each output element and matrix, and how many elements there are.
struct ReductionExtents {
  int64_t parts;
  int64_t outputs;
};
ReductionExtents reduction_extents(const Problem& problem, const Kernel& kernel, NodeType type);

}  // namespace kukri::plan
