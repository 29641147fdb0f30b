#include "plan/convolution_source.hpp"

#include <fmt/format.h>

#include "kukri/kernel/conv/partials_launch.hpp"
#include "plan/direct.hpp"
#include "plan/source.hpp"

namespace kukri::plan {
namespace {

using fmt::format;

std::string conv_shape(const Problem& problem) {
  const ConvShape& shape = problem.convolution->shape;
  return format("ConvShape{{.rank = {}, .by_images = {}, .by_phases = {}, .by_groups = {}}}", shape.rank,
                shape.by_images, shape.by_phases, shape.by_groups);
}

std::string direct_shape(const Problem& problem) {
  const DirectShape& shape = problem.convolution->direct_shape;
  const auto axis = [](const PatchAxis& along) {
    return format("{{.positions = {}, .taps = {}, .step = {}, .tap_step = {}, .filter_step = {}}}",
                  along.positions, along.taps, along.step, along.tap_step, along.filter_step);
  };
  return format(R"(DirectShape{{.conv = {},
    .w = {},
    .h = {},
    .inputs = {}, .outputs = {}, .one_group = {}, .pairing = {{.used = {}, .lacks_first = {}, .lacks_last = {}}},
    .element_bytes = {}, .by_mma = {}, .buffers = {}}})",
                conv_shape(problem), axis(shape.w), axis(shape.h), shape.inputs, shape.outputs,
                shape.one_group, shape.pairing.used, shape.pairing.lacks_first, shape.pairing.lacks_last,
                shape.element_bytes, shape.by_mma, shape.buffers);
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
  include(kernel.direct, has_partials(convolution) ? "direct_weights" : "direct");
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
  if (!problem.convolution->shape.by_phases) return "TileScheduler";
  return kernel.direct ? "InterleavedPhases"
                       : format("PhaseScheduler<{}, {}>", conv_shape(problem), kernel.tile.k);
}

std::string convolution_node(const Problem& problem, const Kernel& kernel, const PlacedNode& node,
                             std::string_view name, std::string_view element, std::string_view place) {
  const DirectShape patch =
      has_partials(*problem.convolution) ? DirectShape{} : problem.convolution->direct_shape;
  const std::string fold = format("FoldShape{{.conv = {}, .of_rows = {}, .patch_w = {}, .patch_h = {}}}",
                                  conv_shape(problem), !kernel.swapped, patch.w.positions, patch.h.positions);
  if (is_folded(problem, node.slot.operand)) {
    return node.type == NodeType::chunk_store
               ? format("ChunkStore<{}, {}, FoldedRows<{}>>", element, place, fold)
               : format("FoldedElements<{}, {}, {}>", element, place, fold);
  }
  const std::string plain = format("{}<{}, {}>", name, element, place);
  return node.state_bytes > 0 && problem.convolution->has_gaps
             ? format("FoldedReduction<{}, {}, {}>", plain, element, fold)
             : plain;
}

std::string direct_mainloop(const Problem& problem, std::string_view input) {
  return has_partials(*problem.convolution) ? "PartialsMainloop"
                                            : format("DirectMainloop<{}, {}>", input, direct_shape(problem));
}

std::vector<jit::Source> preparing_sources(const Problem& problem) {
  const Convolution& convolution = *problem.convolution;
  std::vector<jit::Source> sources;
  sources.reserve(convolution.reorderings.size() + 1);
  for (const Reordering& copy : convolution.reorderings) {
    sources.push_back(helper_source(
        "kukri_reorder", "conv/reorder", "ReorderLaunch",
        format("reorder<uint{}_t, {}>", 8 * bytes_of(problem.arrays[copy.array].type), copy.run)));
  }
  if (has_partials(convolution)) {
    const DType type = problem.arrays[0].type;
    const std::string name = format("kukri_conv_weight_grad_{}_partials", name_of(type));
    sources.push_back({name, format(R"(#include <kukri/kernel/conv/direct_weights.hpp>
using namespace kukri;
extern "C" KUKRI_KERNEL({}, {}) {}(const KUKRI_GRID_CONSTANT PartialsLaunch launch) {{
  sum_patches<{}, {}>(launch);
}}
)",
                                    32 * PartialsLaunch::warps, partials_grid(convolution).blocks_per_sm,
                                    name, device_type(type), direct_shape(problem))});
  }
  return sources;
}

}  // namespace kukri::plan
