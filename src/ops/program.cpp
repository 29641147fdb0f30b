#include "ops/program.hpp"

#include <algorithm>
#include <bit>
#include <memory_resource>
#include <utility>

#include "jit/compile.hpp"
#include "ops/conv/tensor_maps.hpp"
#include "plan/groups.hpp"
#include "plan/source.hpp"

namespace kukri::ops {
namespace {

using plan::NodeType;
using plan::Problem;
using plan::Strided;

/// Stages fetched into L2 while the previous kernel ends.
constexpr int prefetch_steps = 2;

/// A poll takes about as long as a step. If other kernels keep the rest of a tile from starting, all are
/// lost.
int polls_for(const plan::Kernel& kernel, const plan::Launch& launch) {
  const ScheduleRequest& request = launch.request;
  const int steps = request.steps / (request.group_units * request.cluster_k);
  return plan::adding_blocks(kernel, launch) > 1 ? std::min(6 + steps / 6, 64) : 0;
}

Operand operand_of(const Strided& array) {
  Operand operand{.row_stride = array.row_stride, .column_stride = array.column_stride};
  std::ranges::copy(array.batch_strides, operand.batch_strides);
  return operand;
}

/// With an `array`, the axes along which it is broadcast have an extent of 1.
Extents extents_of(const Problem& problem, int64_t rows, int64_t columns, const Strided* array = nullptr) {
  Extents extents{
      .m = static_cast<int>(rows), .n = static_cast<int>(columns), .k = static_cast<int>(problem.k)};
  for (int axis = 0; axis < problem.batch_rank; ++axis) {
    const bool broadcast = array != nullptr && array->batch_strides[axis] == 0;
    extents.batch[axis] = Divisor::of(broadcast ? 1 : std::max(1, static_cast<int>(problem.batch[axis])));
  }
  return extents;
}

}  // namespace

WorkspaceLayout lay_out_workspace(const Problem& problem, const plan::Plan& plan) {
  const plan::Kernel& kernel = plan.kernel;
  WorkspaceLayout layout{.offsets = std::vector<int64_t>(problem.arrays.size(), -1),
                         .bytes = plan::partial_bytes(kernel, plan.launch)};
  const auto reserve = [&](int array, int64_t bytes) {
    layout.offsets[array] = layout.bytes;
    layout.bytes += round_up(bytes, 256);
  };
  for (const plan::Side* side : {&kernel.rows, &kernel.columns}) {
    for (int array = side->first_array;
         side->repacked && array < side->first_array + side->shape.format.parts; ++array) {
      reserve(array, plan::repacked_bytes(problem, *side, problem.arrays[array]));
    }
  }
  for (const plan::PlacedNode& node : kernel.nodes) {
    if (node.state_bytes == 0) continue;
    const auto [parts, outputs] = plan::reduction_extents(problem, kernel, node.type);
    reserve(node.slot.operand, problem.matrices() * parts * outputs * node.state_bytes);
  }
  layout.prelude = layout.bytes;
  if (problem.convolution) layout.bytes += Prelude::workspace_bytes(problem);
  if (problem.grouping) layout.bytes += GroupSetup::workspace_bytes(problem, kernel);
  if (plan.fallback) {
    // Only one of the two runs, so they share their memory.
    layout.gate = std::max(layout.bytes, lay_out_workspace(problem, *plan.fallback).bytes);
    layout.bytes = layout.gate + 256;
  }
  return layout;
}

// A kernel that starts early would sit on the SMs that max_sms is to leave free.
Program::Program(device::Device& device, const Problem& problem, const plan::Plan& plan, const Config& config)
    : device_(device),
      workspace_(lay_out_workspace(problem, plan)),
      dependent_(!config.max_sms),
      convolution_(problem.convolution),
      order_array_(problem.decoding.order_array) {
  const plan::Kernel& kernel = plan.kernel;
  const ScheduleRequest& request = plan.launch.request;

  // Factors and their scales have K as their columns.
  for (int index = 0; index < std::ssize(problem.arrays); ++index) {
    const Strided& array = problem.arrays[index];
    const bool as_given = index <= problem.b_count || index == problem.decoding.scale_a.operand;
    operands_.push_back(operand_of(as_given                      ? array
                                   : problem.belongs_to_b(index) ? array.transposed()
                                                                 : kernel.oriented(array)));
  }
  for (size_t step = 0; step < problem.steps.size(); ++step) {
    if (kernel.nodes[step].state_bytes > 0) add_finish(problem, kernel, step);
  }
  if (problem.grouping) group_setup_.emplace(device, problem, plan, workspace_.prelude, dependent_);
  if (problem.empty()) return;

  if (convolution_) prelude_.emplace(device, problem, workspace_.prelude, dependent_);
  if (!kernel.by_warps()) {
    add_factors(problem, kernel, kernel.rows, request.cluster_n);
    add_factors(problem, kernel, kernel.columns, request.cluster_m);
  }
  for (const plan::PlacedNode& node : kernel.nodes) {
    if (!node.uses_tma()) continue;
    const Strided array = kernel.oriented(problem.arrays[node.slot.operand]);
    const int bytes = bytes_of(array.type);
    for (const TileFormat& piece : {kernel.epilogue.piece(bytes), kernel.epilogue.tail(bytes)}) {
      if (piece.columns == 0) continue;
      node.type == NodeType::transposed_store
          ? add_map(problem, node.slot.operand, array.transposed(), kernel.columns.extent, kernel.rows.extent,
                    piece.columns, piece.transposed())
          : add_map(problem, node.slot.operand, array, kernel.rows.extent, kernel.columns.extent, piece.rows,
                    piece);
    }
  }
  // A weight that streams past once should leave L2 to the rest. Fetching it early only slows its stream.
  const plan::Side* streamed = plan::streamed_side(problem, kernel, plan.launch);
  for (int part = 0; streamed != nullptr && part < streamed->shape.format.parts; ++part) {
    operands_[streamed->first_array + part].eviction = arch::Eviction::first;
  }
  arguments_ = {.stages = Divisor::of(std::max(plan.launch.stages, 1)),
                .maps = kernel.maps,
                .prefetch_steps = streamed != nullptr ? 0 : prefetch_steps,
                .schedule = TileSchedule::of(request),
                .split = {.polls = polls_for(kernel, plan.launch)},
                .extents = extents_of(problem, kernel.rows.extent, kernel.columns.extent)};
  arguments_.extents.k = static_cast<int>(plan::stored_depth(problem, kernel.rows));
  launch_ = {.grid = {kernel.by_warps() ? request.workers / WarpShape::block_warps
                                        : int64_t{request.workers} * plan.launch.cluster_size(),
                      1, 1},
             .threads = kernel.threads(),
             .cluster = plan.launch.cluster_size(),
             .shared_bytes = kernel.shared_bytes(plan.launch.stages)};
  if (plan.fallback) {
    jit::compile_all(plan::sources_of(problem, plan), device.target());
    fallback_ = std::make_unique<const Program>(device, problem, *plan.fallback, config);
  }
  if (kernel.repack) repack_ = &device.load(plan::repack_source(problem, kernel));
  product_ = &device.load(plan::product_source(problem, kernel));
}

void Program::add_factors(const Problem& problem, const plan::Kernel& kernel, const plan::Side& side,
                          int sharers) {
  const OperandFormat& format = side.shape.format;
  if (side.run > 0) {
    if (side.shape.loading == Loading::tma) {
      maps_.push_back({side.first_array, windows_map(*convolution_, side.first_array, format.part(),
                                                     format.part().rows / sharers)});
    }
    return;
  }
  const int64_t depth = plan::stored_depth(problem, side);
  for (int index = side.first_array; index < side.first_array + format.parts; ++index) {
    Strided array = problem.arrays[index];
    if (side.repacked) {
      add_repack_job(problem, side, index);
      array = plan::repacked(problem, side, array);
      operands_[index] = operand_of(array);
    }
    if (side.shape.loading == Loading::tma && kernel.specialised()) {
      add_map(problem, index, format.k_major ? array : array.transposed(),
              format.k_major ? side.extent : depth, format.k_major ? depth : side.extent,
              format.part().rows / sharers, format.part());
      device::TensorMapSpec& map = maps_.back().spec;
      map.rounds_to_tf32 = array.type == DType::f32;
      if (plan::has_overlapping_maps(problem, kernel)) {
        map.extents[2] = std::exchange(map.extents[1], format.depth);
        map.stride_bytes[2] = map.stride_bytes[1];
      }
    }
  }
}

void Program::add_repack_job(const Problem& problem, const plan::Side& side, int index) {
  const bool k_major = side.shape.format.k_major;
  const auto stored = [&](const Strided& array) { return k_major ? array : array.transposed(); };
  const Strided from = stored(problem.arrays[index]),
                copy = stored(plan::repacked(problem, side, problem.arrays[index]));
  const int64_t rows = k_major ? side.extent : problem.k,
                lines = rows * plan::distinct_matrices(problem, from);
  const auto runs =
      static_cast<int>(copy.row_stride * bytes_of(copy.type) / int{sizeof(Chunk)} / side.planes);
  const int segments = ceil_div(runs, RepackJob::segment_runs);
  const bool across = from.row_stride != 0 && std::abs(from.row_stride) < std::abs(from.column_stride);
  repack_arguments_.jobs[repack_arguments_.count++] = {
      .from = operand_of(from),
      .extents = extents_of(problem, rows, k_major ? problem.k : side.extent, &from),
      .rows = Divisor::of(static_cast<int>(rows)),
      .row_runs = Divisor::of(runs),
      .row_segments = Divisor::of(segments),
      .lines = static_cast<int>(lines),
      .first_block = static_cast<int>(repack_launch_.grid[0]),
      .across = across,
      .of_b = index > 0,
      .conjugated = from.conjugated};
  repack_launch_.grid[0] += ceil_div(lines * (across ? segments * RepackJob::segment_runs : runs),
                                     helper_threads * RepackJob::thread_runs);
  repacked_arrays_.push_back(index);
}

void Program::add_map(const Problem& problem, int array, const Strided& strided, int64_t rows,
                      int64_t columns, int box_rows, const TileFormat& format) {
  const int bytes = format.element_bytes;
  device::TensorMapSpec spec{.element_bytes = bytes,
                             .rank = 2 + problem.batch_rank,
                             .extents = {columns, rows},
                             .stride_bytes = {0, strided.row_stride * bytes},
                             .box = {format.slab_columns(), box_rows, 1, 1, 1},
                             .swizzle_bytes = format.slab_bytes() > 16 ? format.slab_bytes() : 0,
                             .l2_promotion_bytes = 128};
  for (int axis = 0; axis < problem.batch_rank; ++axis) {
    spec.extents[axis + 2] = strided.batch_strides[axis] != 0 ? problem.batch[axis] : 1;
    spec.stride_bytes[axis + 2] = strided.batch_strides[axis] * bytes;
  }
  // An axis of one element still needs a stride that the driver accepts.
  for (int axis = 1; axis < spec.rank; ++axis) {
    if (spec.extents[axis] == 1) spec.stride_bytes[axis] = round_up(columns * bytes, 16);
  }
  maps_.push_back({array, spec});
}

void Program::add_finish(const Problem& problem, const plan::Kernel& kernel, size_t index) {
  const plan::Step& step = problem.steps[index];
  const plan::PlacedNode& node = kernel.nodes[index];
  const Strided& array = problem.arrays[step.index];
  auto [parts, outputs] = plan::reduction_extents(problem, kernel, node.type);
  const int64_t merged = step.along_batch ? problem.batches() : plan::matrices_in_group(problem);
  const int64_t matrices = step.along_batch ? 1 : problem.matrices() / merged;
  parts *= merged;
  // While the product runs, the operand is the states, and its strides make a flat index.
  operands_[step.index] =
      operand_of(kernel.oriented({.row_stride = problem.n,
                                  .column_stride = 1,
                                  .batch_strides = {step.along_batch ? problem.m * problem.n : 0}}));
  if (matrices * outputs == 0) return;

  // The order of merging depends on the parts alone, so a row's result does not depend on M.
  const bool whole = node.type == NodeType::matrix_reduction;
  const int lanes =
      whole ? helper_threads
            : static_cast<int>(std::min<uint64_t>(std::bit_ceil<uint64_t>(ceil_div(parts, 32)), 32));
  const auto blocks = static_cast<int>(ceil_div(outputs, helper_threads / lanes));
  finishes_.push_back({.array = step.index,
                       .kernel = &device_.load(plan::finish_source(problem, step)),
                       .arguments = {.to = operand_of(step.along_rows ? array : array.transposed()),
                                     .extents = extents_of(problem, 1, outputs, &array),
                                     .parts = static_cast<int>(parts),
                                     .lanes = lanes,
                                     .matrix_blocks = Divisor::of(blocks)},
                       .launch = {.grid = {blocks * matrices, 1, 1},
                                  .threads = helper_threads,
                                  .shared_bytes = helper_threads * node.state_bytes},
                       .first_count = !problem.grouping.of_rows() || step.along_rows ? -1
                                      : problem.grouping.form == plan::Grouping::Form::rows
                                          ? problem.grouping.count
                                          : 1});
}

void Program::launch(const device::Kernel& kernel, device::Launch launch, void* stream,
                     void** arguments) const {
  launch.stream = stream;
  launch.dependent = dependent_;
  device_.launch(kernel, launch, arguments);
}

void Program::run(const Call& call, void* workspace, void* stream) const {
  if (prelude_) {
    const Call prepared = prelude_->run(call, workspace, stream);
    launch_all(prepared, workspace, stream, {});
    return prelude_->copy_results(prepared, call, stream);
  }
  if (group_setup_) {
    Call prepared = call;
    const GroupLaunch groups = group_setup_->run(prepared, workspace, stream);
    return launch_all(prepared, workspace, stream, {}, groups);
  }
  if (!fallback_) return launch_all(call, workspace, stream, {});
  const auto* cannot_split =
      reinterpret_cast<const uint32_t*>(static_cast<char*>(workspace) + workspace_.gate);
  launch_all(call, workspace, stream, {cannot_split, 0});
  fallback_->launch_all(call, workspace, stream, {cannot_split, 1});
}

void Program::launch_all(const Call& call, void* workspace, void* stream, const Gate& gate,
                         const GroupLaunch& groups) const {
  const auto in_workspace = [&](int array) {
    return static_cast<char*>(workspace) + workspace_.offsets[array];
  };
  if (product_ != nullptr) {
    std::array<std::byte, 2048> usual;
    std::pmr::monotonic_buffer_resource memory(usual.data(), usual.size());
    std::pmr::vector<Operand> operands(operands_.begin(), operands_.end(), &memory);
    for (int i = 0; i < std::ssize(operands); ++i) {
      operands[i].data = workspace_.offsets[i] < 0 ? call.arguments[i].view.data : in_workspace(i);
    }
    // A kernel with no maps still has room for one.
    std::pmr::vector<arch::TensorMap> maps(std::max<size_t>(maps_.size(), 1), &memory);
    for (size_t i = 0; i < maps_.size(); ++i) {
      device::TensorMapSpec spec = maps_[i].spec;
      spec.base = operands[maps_[i].array].data;
      maps[i] = device_.encode(spec);
    }
    GemmLaunch arguments = arguments_;
    arguments.gate = gate;
    if (arguments.schedule.shared_tiles > 0) {
      arguments.split.partials = static_cast<Chunk*>(workspace);
      arguments.split.counters = device_.counters(stream);
    }

    if (repack_ != nullptr) {
      RepackLaunch repack = repack_arguments_;
      for (int job = 0; job < repack.count; ++job) {
        repack.jobs[job].from.data = call.arguments[repacked_arrays_[job]].view.data;
        repack.jobs[job].to = reinterpret_cast<Chunk*>(in_workspace(repacked_arrays_[job]));
        if (order_array_ >= 0)
          repack.jobs[job].order = static_cast<const int*>(call.arguments[order_array_].view.data);
      }
      if (fallback_) {
        repack.counters = device_.counters(stream);
        repack.cannot_split = const_cast<uint32_t*>(gate.flag);
      }
      std::array<void*, 1> parameters{&repack};
      launch(*repack_, repack_launch_, stream, parameters.data());
    }
    std::array<void*, 5> parameters{
        maps.data(), &arguments, operands.data(), const_cast<Number*>(call.numbers.data()),
        const_cast<void*>(convolution_ ? static_cast<const void*>(&convolution_->geometry) : &groups)};
    launch(*product_, launch_, stream, parameters.data());
  }
  for (const Finish& finish : finishes_) {
    FinishLaunch arguments = finish.arguments;
    arguments.gate = gate;
    if (finish.first_count >= 0) arguments.counts = groups.ends + finish.first_count;
    arguments.states = in_workspace(finish.array);
    arguments.to.data = call.arguments[finish.array].view.data;
    std::array<void*, 1> parameters{&arguments};
    launch(*finish.kernel, finish.launch, stream, parameters.data());
  }
}

}  // namespace kukri::ops
