#include "plan/kernel.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>

#include "kukri/tile/split_floats.hpp"
#include "plan/direct.hpp"
#include "plan/groups.hpp"
#include "plan/multistage.hpp"

namespace kukri::plan {
namespace {

using enum Action::Kind;
using Form = Grouping::Form;

/// Matrices past this much shared memory move directly, and leave the rest to the stages.
constexpr int most_staging_bytes = 100 << 10;
constexpr int most_multistage_staging_bytes = 33 << 10;
constexpr int hopper_shared_bytes = 232'448;

Loading loading_of(const Problem& problem, const Strided& array, int64_t rows, int64_t columns) {
  if (suits_tma(problem, array, rows, columns)) return Loading::tma;
  return columns == 1 || array.column_stride == 1 ? Loading::shifted : Loading::elements;
}

Side make_side(const Problem& problem, const Kernel& kernel, int first_array, int parts, int64_t extent,
               OperandFormat format) {
  const bool splits = kernel.instructions.splits,
             reordered = first_array == 0 && problem.decoding.order_array >= 0;
  const auto arrays = std::span(problem.arrays).subspan(first_array, parts);
  Loading along_k = Loading::tma;
  Loading along_extent = Loading::tma;
  bool broadcast = false;
  for (const Strided& array : arrays) {
    along_k = std::max(along_k, loading_of(problem, array, extent, problem.k));
    along_extent = std::max(along_extent, loading_of(problem, array.transposed(), problem.k, extent));
    broadcast |= (extent > 1 && array.row_stride == 0) || (problem.k > 1 && array.column_stride == 0);
  }
  // A group may start anywhere, and an aligned load may not.
  const Form form = problem.grouping.form;
  const bool ragged_extent = form == Form::rows && first_array == 0;
  if (ragged_extent) along_extent = std::max(along_extent, Loading::shifted);
  if (form == Form::depth) along_k = std::max(along_k, Loading::shifted);
  // An axis of one element counts as contiguous, but a copy that runs along it moves one element at a time.
  if (extent == 1 && problem.k > 1 && along_k == Loading::shifted) along_extent = Loading::elements;
  if (problem.k == 1 && extent > 1 && along_extent == Loading::shifted) along_k = Loading::elements;
  // wgmma transposes 16-bit elements only. What passes through registers may lie either way: weights that it
  // converts, and the kernel's rows in TF32, which TMA must round.
  const bool by_registers = converts_weights(problem)
                                ? first_array > 0
                                : format.element_bytes == 4 && (first_array > 0) == kernel.swapped &&
                                      along_extent == Loading::tma && !problem.grouping;
  const bool only_k_major =
      splits || reordered || (kernel.specialised() && format.element_bytes != 2 && !by_registers);
  if (only_k_major) along_extent = along_k;
  format.k_major = only_k_major              ? true
                   : along_k != along_extent ? along_k < along_extent
                   : along_k == Loading::elements
                       ? std::abs(arrays[0].column_stride) <= std::abs(arrays[0].row_stride)
                       : problem.k > 1;
  format.parts = parts;
  Side side{.first_array = first_array, .extent = extent, .shape = {format, std::min(along_k, along_extent)}};
  // L2 is asked for each short row by itself, and when many blocks want the same few lines, they queue.
  // Threads ask for fewer than TMA does, and a copy that runs along K has long rows.
  const int64_t other = first_array == 0 ? problem.n : problem.m;
  side.short_rows = !format.k_major && extent < 64 && extent % 16 != 0 && other >= 1024;
  if (side.short_rows) side.shape.loading = std::max(side.shape.loading, Loading::shifted);
  if (splits) {
    side.planes = is_complex_type(problem.a_type()) ? split_planes<Complex<float>> : split_planes<float>;
    side.shape.format.depth *= side.planes;
    side.shape.format.element_bytes = sizeof(bfloat16);
  }
  // The multistage kernel copies wider elements singly, nearly as fast.
  const bool gains =
      side.shape.loading != Loading::tma && (format.element_bytes <= 2 || kernel.specialised());
  const auto fits = [&](const Strided& array) {
    return double(extent) * double(problem.k) * double(distinct_matrices(problem, array)) < 1e12 &&
           repacked_bytes(problem, side, array) <= largest_copy_bytes;
  };
  side.repacked = (reordered || (kernel.repack && (splits || gains) && !broadcast)) && !kernel.by_warps() &&
                  form != Form::depth && form != Form::list && problem.batch_rank <= 3 &&
                  std::ranges::all_of(arrays, fits);
  if (side.repacked && (side.short_rows || ragged_extent)) side.shape.format.k_major = true;
  if (side.repacked) side.shape.loading = Loading::tma;
  return side;
}

Side packed_side(const Problem& problem, const Kernel& kernel, OperandFormat format) {
  format.parts = problem.b_count;
  return {.first_array = 1,
          .extent = problem.n,
          .packed = true,
          .shape = kernel.specialised()
                       ? OperandShape{format, Loading::blocks, problem.decoding.packed->block_bytes()}
                       : OperandShape{format, Loading::elements}};
}

Side gathered_side(const Problem& problem, const Kernel& kernel, const OperandFormat& format) {
  return {.extent = problem.m,
          .gathered = true,
          .gathers_chunks = kernel.instructions.copies_async && problem.arrays[0].column_stride == 1 &&
                            suits_tma(problem, problem.arrays[0], 2, problem.k),
          .shape = {format, Loading::elements}};
}

bool is_fp8(DType type) { return type == DType::e4m3 || type == DType::e5m2; }

bool promotes(const Problem& problem, const KernelChoice& choice) {
  const auto& packed = problem.decoding.packed;
  const bool four_bits = packed && !packed->sparse();
  // Against few tokens, the sums take fewer instructions to scale than the weights do.
  const bool few_sums =
      four_bits && packed->groups() == 1 && choice.tile.n <= 16 && !choice.instructions.rounds_alike;
  return choice.instructions.splits || few_sums || problem.decoding.scales_blocks() ||
         (is_fp8(problem.a_type()) && (problem.precision != Precision::fast || four_bits));
}

/// Wide types multiply slowly enough for a short K to be worth a kernel of its own.
int used_depth(const Problem& problem, const Kernel& kernel) {
  if (kernel.specialised() || kernel.thin || problem.grouping || problem.convolution ||
      bytes_of(problem.a_type()) < 4)
    return kernel.tile.k;
  return static_cast<int>(
      std::min<uint64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(problem.k, 4)), kernel.tile.k));
}

int step_registers(const Problem& problem, const Kernel& kernel) {
  const BlockShape& block = kernel.block;
  const Decoding& decoding = problem.decoding;
  const auto [of_rows, of_columns] = kernel.swapped ? std::pair(decoding.scale_b, decoding.scale_a)
                                                    : std::pair(decoding.scale_a, decoding.scale_b);
  // This stage's scales, and the next one's.
  const int scales = 2 * (of_rows.in_rows(block.warpgroup_rows() / 64) * block.a.format.parts +
                          of_columns.in_columns(kernel.tile.n) * block.b.format.parts);
  if (!kernel.specialised()) return decoding.scales_blocks() ? block.thread_sums() + scales : 0;
  const bool sparse = decoding.packed && decoding.packed->sparse();
  // Each block of a 4-bit weight is read whole, before the stage's first MMA.
  const int further_blocks =
      decoding.packed && !sparse ? block.warpgroup_rows() / 64 * block.a.format.parts - 1 : 0;
  const int fragments = (!kernel.rows_in_registers   ? 0
                         : sparse                    ? 16
                         : converts_weights(problem) ? (kernel.promotes && kernel.tile.n <= 16 ? 40 : 48)
                                                     : 24) +
                        10 * further_blocks;
  return scales + fragments + (kernel.promotes ? kernel.tile.n * block.b.format.parts / 2 : 0);
}

/// Whether the array's rows start and end on multiples of 16 bytes.
bool has_whole_chunks(const Kernel& kernel, const Strided& array) {
  const auto whole = [&](int64_t elements) { return elements * bytes_of(array.type) % 16 == 0; };
  return array.misalignment == 0 && whole(kernel.columns.extent) && whole(array.row_stride) &&
         std::ranges::all_of(array.batch_strides, whole);
}

NodeType node_type(const Problem& problem, const Kernel& kernel, const Step& step) {
  if (step.kind == reduce) {
    if (step.along_rows && step.along_columns) return NodeType::matrix_reduction;
    return step.along_columns != kernel.swapped ? NodeType::row_reduction : NodeType::column_reduction;
  }
  if (step.kind != operand && step.kind != store) return NodeType::none;
  const Strided array = kernel.oriented(problem.arrays[step.index]);
  const int bytes = bytes_of(array.type);
  if (step.by_spans) return NodeType::span_store;
  const bool has_room = (bytes <= 8 || kernel.multistage()) &&
                        kernel.epilogue_bytes + kernel.epilogue.staged_load_bytes(bytes) <=
                            (kernel.direct ? halo_bytes(problem) + most_direct_staging_bytes + 1024
                             : kernel.instructions.atom == Atom::wgmma ? most_staging_bytes
                                                                       : most_multistage_staging_bytes);
  const bool staged = array.column_stride == 1 && kernel.columns.extent >= 8 && has_room && !kernel.thin;
  if (is_folded(problem, step.index)) {
    if (step.kind == operand) return NodeType::direct_load;
    return staged && !kernel.swapped && has_whole_chunks(kernel, array) ? NodeType::chunk_store
                                                                        : NodeType::direct_store;
  }
  // TMA's boxes cannot start at just any column.
  const bool grouped_columns = problem.grouping.of_rows() && kernel.swapped;
  const bool tma = staged && kernel.specialised() && !grouped_columns &&
                   suits_tma(problem, array, kernel.rows.extent, kernel.columns.extent);
  if (step.kind == store) {
    if (tma && kernel.columns.extent * bytes % 16 == 0) return NodeType::tma_store;
    // Elsewhere the planner turns a wide tile so that its rows are contiguous.
    if (kernel.specialised() && (problem.grouping.of_rows() ? kernel.swapped : kernel.rows_in_registers) &&
        has_room && kernel.tile.n >= 32 && kernel.rows.extent * bytes % 16 == 0 &&
        suits_tma(problem, array.transposed(), kernel.columns.extent, kernel.rows.extent))
      return NodeType::transposed_store;
    if (!staged) return NodeType::direct_store;
    if (!grouped_columns && has_whole_chunks(kernel, array)) return NodeType::chunk_store;
    return bytes >= 4 ? NodeType::element_store : NodeType::shifted_store;
  }
  if (array.column_stride == 0) return NodeType::row_values;
  if (array.row_stride == 0) return NodeType::column_values;
  return tma ? NodeType::tma_load : NodeType::direct_load;
}

int node_bytes(const Problem& problem, const EpilogueShape& shape, const Step& step, const PlacedNode& node) {
  switch (node.type) {
    case NodeType::tma_load:
      return shape.staged_load_bytes(bytes_of(problem.arrays[step.index].type));
    case NodeType::tma_store:
    case NodeType::transposed_store:
    case NodeType::shifted_store:
    case NodeType::element_store:
    case NodeType::chunk_store:
      return shape.staging_bytes(bytes_of(problem.arrays[step.index].type));
    case NodeType::column_reduction:
      return shape.meeting_bytes(shape.columns, node.state_bytes);
    case NodeType::matrix_reduction:
      return shape.meeting_bytes(1, node.state_bytes);
    default:
      return 0;
  }
}

void place_nodes(const Problem& problem, Kernel& kernel) {
  kernel.nodes.reserve(problem.steps.size());
  for (const Step& step : problem.steps) {
    const PlacedNode node{
        .type = node_type(problem, kernel, step),
        .slot = {.operand = step.index, .map = kernel.maps, .shared = kernel.epilogue_bytes},
        .state_bytes = step.kind == reduce ? state_bytes(problem, step) : 0};
    if (node.uses_tma())
      kernel.maps += kernel.epilogue.tail(bytes_of(problem.arrays[step.index].type)).columns > 0 ? 2 : 1;
    kernel.epilogue_bytes += node_bytes(problem, kernel.epilogue, step, node);
    kernel.needs_whole_team |=
        node.type == NodeType::column_reduction || node.type == NodeType::matrix_reduction;
    kernel.nodes.push_back(node);
  }
}

}  // namespace

Kernel make_kernel(const Problem& problem, const KernelChoice& choice) {
  Kernel kernel{choice};
  const Tile& tile = choice.tile;
  const auto side = [&](bool of_b, int tile_extent) {
    const OperandFormat format{.extent = tile_extent,
                               .depth = tile.k,
                               .element_bytes = bytes_of(of_b ? problem.b_type() : problem.a_type())};
    if (of_b && problem.decoding.packed) return packed_side(problem, kernel, format);
    if (!of_b && problem.grouping.gather_array >= 0) return gathered_side(problem, kernel, format);
    if (choice.thin) {
      return Side{.first_array = of_b ? 1 : 0,
                  .extent = of_b ? problem.n : problem.m,
                  .shape = {format, Loading::elements}};
    }
    if (is_windowed(problem, of_b ? 1 : 0)) return windowed_side(problem, choice, of_b ? 1 : 0, format);
    Side made = make_side(problem, kernel, of_b ? 1 : 0, of_b ? problem.b_count : 1,
                          of_b ? problem.n : problem.m, format);
    if (kernel.multistage() && made.shape.loading == Loading::shifted) made.shape.loading = Loading::elements;
    const OperandFormat& stored = made.shape.format;
    made.whole_chunks =
        kernel.multistage() && choice.instructions.copies_async && made.shape.loading == Loading::tma &&
        problem.grouping.form != Form::depth &&
        (stored.k_major ? stored_depth(problem, made) : made.extent) * stored.element_bytes % 16 == 0;
    return made;
  };
  kernel.direct = is_direct(problem);
  kernel.used_depth = used_depth(problem, kernel);
  kernel.epilogue_bytes = halo_bytes(problem);
  kernel.sum_bytes = bytes_of(problem.sum_type());
  kernel.promotes = kernel.specialised() && promotes(problem, choice);
  kernel.rows = side(choice.swapped, tile.m);
  kernel.columns = side(!choice.swapped, tile.n);
  // TMA and threads pad a group's K at different ends, so they cannot share a product.
  if (problem.grouping.form == Form::depth && kernel.specialised() &&
      kernel.rows.shape.by_threads() != kernel.columns.shape.by_threads())
    (kernel.rows.shape.by_threads() ? kernel.columns : kernel.rows).shape.loading = Loading::shifted;
  for (OperandFormat* format : {&kernel.rows.shape.format, &kernel.columns.shape.format})
    format->swizzling = swizzling_for(choice.instructions.atom, *format);
  const OperandFormat& rows = kernel.rows.shape.format;
  kernel.rows_in_registers =
      kernel.specialised() && (converts_weights(problem) || (rows.element_bytes == 4 && !rows.k_major));
  kernel.repack = kernel.rows.repacked || kernel.columns.repacked;
  kernel.block = {
      .a = kernel.rows.shape,
      .b = kernel.columns.shape,
      .team_warpgroups =
          choice.consumers == Consumers::cooperative && tile.m % 128 == 0 && kernel.specialised() ? 2 : 1,
      .teams = choice.consumers == Consumers::ping_pong ? 2 : 1,
      .batch_rank = problem.batch_rank,
      .sum_words = choice.instructions.sums_doubles() ? 2 : kernel.sum_bytes / 4};
  kernel.block.step_registers = step_registers(problem, kernel);
  kernel.epilogue = {.rows = tile.m,
                     .columns = tile.n,
                     .team_warps = kernel.by_warps() ? 1
                                   : choice.thin     ? tile.m / 16
                                                     : kernel.block.team_warps(),
                     .teams = kernel.by_warps() ? WarpShape::block_warps : kernel.block.teams,
                     .block_stride = kernel.by_warps() ? 16 : 64,
                     .batch_rank = problem.batch_rank,
                     .grouped = problem.grouping.of_rows()};
  // Where there are registers for them, twice the values hide an epilogue's latencies. A row is reduced a
  // span at a time, so the span must not depend on the loaders, which change with M.
  const bool computes = problem.has(apply) || problem.has(reduce);
  if (computes && !kernel.by_warps() && tile.n % 32 == 0 && kernel.block.consumer_warps() == 8 &&
      kernel.block.thread_sums() > 64 && kernel.block.thread_sums() * kernel.block.sum_words <= 128)
    kernel.epilogue.span = 32;
  for (const Step& step : problem.steps) {
    if (step.kind == reduce_groups) kernel.epilogue.span = std::max(kernel.epilogue.span, step.index);
  }
  for (const OperandShape& shape : {kernel.block.a, kernel.block.b}) {
    if (shape.loading == Loading::tma && kernel.specialised()) kernel.maps += shape.format.parts;
  }
  // A long mainloop hides a slower store, so narrow pieces are worth it where their room makes one more
  // stage.
  const auto stages = [](const Kernel& each) {
    return (hopper_shared_bytes - each.shared_bytes(0)) / each.block.stage_bytes();
  };
  const bool may_narrow = kernel.specialised() && problem.k >= 2048 && problem.n % 8 == 0;
  Kernel narrow = kernel;
  place_nodes(problem, kernel);
  if (!may_narrow || stages(kernel) >= 8) return kernel;
  narrow.epilogue.piece_row_bytes = 64;
  place_nodes(problem, narrow);
  return stages(narrow) > stages(kernel) ? narrow : kernel;
}

const char* fault_of(const Problem& problem, const Kernel& kernel) {
  const Tile& tile = kernel.tile;
  if (problem.has(reduce_groups) && (kernel.swapped || tile.n % kernel.epilogue.span != 0)) {
    return "reduce_groups needs a tile whose N is a multiple of its group";
  }
  const Side& a = kernel.swapped ? kernel.columns : kernel.rows;
  if (kernel.instructions.splits && !(kernel.rows.repacked && kernel.columns.repacked))
    return "splitting takes a copy of each operand, which is at most 1 GiB and broadcasts only along three "
           "batch axes";
  if (problem.decoding.order_array >= 0 && !a.repacked && !kernel.by_warps())
    return "a weight with a g_idx takes a copy of a, which is at most 1 GiB with three batch axes";
  if (kernel.by_warps()) {
    if (problem.decoding.packed || problem.decoding.scales_blocks())
      return "single warps take no packed weights or scales for blocks; one of M and N must be a multiple of "
             "64";
    if (a.gathered && problem.k > 0)
      return "single warps gather no rows; one of M and N must be a multiple of 64";
    if (problem.sum_type() == DType::i32 && tile.k % 32 != 0)
      return "for integers, K must be a multiple of 32";
    if (kernel.rows.run > 0 || kernel.columns.run > 0)
      return "single warps do not run this convolution; one of M and N must be a multiple of 64";
    return kernel.swapped || tile.m * tile.n > 2048 || (tile.m + tile.n) * tile.k > 4096
               ? "a warp's tile has at most 2048 sums and 4096 inputs, such as 32x32x32"
               : nullptr;
  }
  if (tile.m % 64 != 0) return "one of M and N must be a multiple of 64";
  if (kernel.multistage()) return multistage_fault(problem, kernel);
  if (!kernel.instructions.splits && tile.k * bytes_of(problem.a_type()) % 128 != 0)
    return "K must be 64, 128, 192 or 256, or in TF32 any multiple of 32";
  if (converts_weights(problem) && !kernel.swapped) return "with this weight, N must be a multiple of 64";
  for (const Side* side : {&kernel.rows, &kernel.columns}) {
    if (side->run > 0 && !side->shape.format.k_major && side->shape.format.element_bytes != 2)
      return "wgmma transposes 16-bit elements only";
  }
  // Only TMA rounds to TF32. wgmma alone would truncate.
  if (problem.precision == Precision::tf32 && kernel.block.loads_by_threads())
    return "TF32 on wgmma needs aligned operands, one of them along K, or repack = true";
  if (tile.n * kernel.block.b.format.parts > 256) return "with two Bs, N is at most 128";
  // ptxas fits each instruction into the registers that a block is launched with, whatever moves later.
  if (kernel.threads() > 384 && tile.n * kernel.block.b.format.parts > 192)
    return "without TMA, N is at most 192, or 96 with two Bs; try 128x96, or repack = true";
  const int most_sums = kernel.block.loads_by_threads() ? 128 : 208;
  if (kernel.block.thread_sums() <= most_sums &&
      kernel.block.held_registers() > kernel.block.most_held_registers())
    return "in these types a thread holds partial sums, scales or weights too; try 128x128, or 64x128";
  if (kernel.block.thread_sums() > most_sums) {
    if (problem.b_count > 1) return "with two Bs, a tile has twice the sums; try 128x96";
    return kernel.block.loads_by_threads()
               ? "without TMA, a thread holds at most 128 sums; try 128x128"
               : "a thread holds at most 208 sums; try 128x256 cooperative or 128x192";
  }
  return nullptr;
}

bool in_pairs(const Problem& problem, const Side& side) {
  return side.shape.loading == Loading::tma && side.shape.format.k_major && problem.k % 2 == 0;
}

int fixed_depth(const Problem& problem, const Instructions& with) {
  if (with.splits)
    return split_depth * (with.atom == Atom::wgmma && !is_complex_type(problem.a_type()) ? 2 : 1);
  if (with.atom != Atom::wgmma) return 0;
  if (problem.decoding.packed) return problem.decoding.packed->depth();
  return bytes_of(problem.b_type()) == 1 || problem.decoding.scales_blocks() ? scale_block : 0;
}

int64_t stored_depth(const Problem& problem, const Side& side) {
  return side.planes == 1 ? problem.k : side.planes * round_up(problem.k, problem.k < 128 ? split_depth : 64);
}

Strided repacked(const Problem& problem, const Side& side, const Strided& array) {
  const bool k_major = side.shape.format.k_major;
  const int64_t length = k_major ? stored_depth(problem, side) : side.extent;
  const DType type = side.planes > 1 ? DType::bf16 : array.type;
  // Long rows start on cache lines, so that a box's row is one line and not two.
  const int64_t pitch =
      round_up(length, (length * bytes_of(type) < 512 || side.planes > 1 ? 16 : 128) / bytes_of(type));
  Strided copy{.type = type, .row_stride = k_major ? pitch : 1, .column_stride = k_major ? 1 : pitch};
  int64_t stride = pitch * (k_major ? side.extent : problem.k);
  for (int axis = 0; axis < problem.batch_rank; ++axis) {
    if (array.batch_strides[axis] == 0) continue;
    copy.batch_strides[axis] = stride;
    stride *= problem.batch[axis];
  }
  return copy;
}

int64_t repacked_bytes(const Problem& problem, const Side& side, const Strided& array) {
  const Strided copy = repacked(problem, side, array);
  const int64_t matrix =
      side.shape.format.k_major ? copy.row_stride * side.extent : copy.column_stride * problem.k;
  return matrix * distinct_matrices(problem, array) * bytes_of(copy.type);
}

int state_bytes(const Problem& problem, const Step& step) {
  const int value = bytes_of(problem.computed(problem.steps[step.inputs[0]].domain));
  if (!step.reduction->gives_index) return step.reduction->real ? 2 * value : value;
  return value == 8 || (step.along_rows && step.along_columns) ? 16 : 8;
}

ReductionExtents reduction_extents(const Problem& problem, const Kernel& kernel, NodeType type) {
  const int64_t rows = frame_extent(problem, kernel, kernel.rows),
                columns = frame_extent(problem, kernel, kernel.columns);
  const int64_t tiles_m = ceil_div(rows, kernel.tile.m), tiles_n = ceil_div(columns, kernel.tile.n);
  if (type == NodeType::row_reduction) return {tiles_n, rows};
  if (type == NodeType::column_reduction) return {tiles_m, columns};
  return {tiles_m * tiles_n, 1};
}

}  // namespace kukri::plan
