#include "plan/convolution_source.hpp"

#include <fmt/format.h>

#include "plan/source.hpp"

namespace kukri::plan {
namespace {

using fmt::format;

std::string conv_shape(const Problem& problem) {
  const ConvShape& shape = problem.convolution->shape;
  return format("ConvShape{{.rank = {}, .by_images = {}, .by_phases = {}, .by_groups = {}}}", shape.rank,
                shape.by_images, shape.by_phases, shape.by_groups);
}

}  // namespace

std::string convolution_includes(const Problem& problem, const Kernel& kernel) {
  const Convolution& convolution = *problem.convolution;
  std::string text;
  const auto include = [&](bool needed, std::string_view header) {
    if (needed) text += format("#include <kukri/kernel/conv/{}.hpp>\n", header);
  };
  include(true, "geometry");
  for (const Side* side : {&kernel.rows, &kernel.columns})
    include(side->run > 0, side->shape.loading == Loading::tma ? "tma_loaders" : "gather_loader");
  include(convolution.shape.by_phases, "phase_scheduler");
  include(convolution.folded_arrays != 0 || convolution.has_gaps, "folded_nodes");
  return text;
}

std::string windowed_loader(const Problem& problem, const Kernel& kernel, const Side& side, char name,
                            std::string_view input, int map) {
  const bool along_images = problem.convolution->factors.at(side.first_array).along_images;
  const std::string common = format("{}, shape.{}.format, {}", input, name, conv_shape(problem));
  if (side.shape.loading == Loading::tma) {
    return format("{}<{}, Slot{{.operand = {}, .map = {}}}>", along_images ? "FilterLoader" : "Im2colLoader",
                  common, side.first_array, map);
  }
  return format("GatherLoader<{}, {}, Gathering{{.run = {}, .rows_are_windows = {}, .asynchronous = {}}}>",
                common, side.first_array, side.run, !along_images, kernel.instructions.copies_async);
}

std::string convolution_scheduler(const Problem& problem, const Kernel& kernel) {
  return problem.convolution->shape.by_phases && !kernel.by_warps()
             ? format("PhaseScheduler<{}, {}>", conv_shape(problem), kernel.tile.k)
             : "TileScheduler";
}

std::string convolution_node(const Problem& problem, const Kernel& kernel, const PlacedNode& node,
                             std::string_view name, std::string_view element, std::string_view place) {
  const std::string fold = format("FoldShape{{{}, {}}}", conv_shape(problem), !kernel.swapped);
  if (is_folded(problem, node.slot.operand)) {
    return format("{}<{}, {}, {}>",
                  node.type == NodeType::shifted_store ? "FoldedRowStore" : "FoldedElements", element, place,
                  fold);
  }
  const std::string plain = format("{}<{}, {}>", name, element, place);
  return node.state_bytes > 0 && problem.convolution->has_gaps
             ? format("FoldedReduction<{}, {}, {}>", plain, element, fold)
             : plain;
}

jit::Source reorder_source(const Problem& problem, const Reordering& copy) {
  return helper_source(
      "kukri_reorder", "conv/reorder", "ReorderLaunch",
      format("reorder<uint{}_t, {}>", 8 * bytes_of(problem.arrays[copy.array].type), copy.run));
}

}  // namespace kukri::plan
