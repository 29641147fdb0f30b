#include "plan/convolution.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace kukri::plan {

bool is_windowed(const Problem& problem, int array) {
  return problem.convolution && problem.convolution->factors.at(array).windowed;
}

bool is_folded(const Problem& problem, int array) {
  return problem.convolution && (problem.convolution->folded_arrays >> array & 1) != 0;
}

int64_t matrices_in_group(const Problem& problem) {
  if (!problem.convolution) return 1;
  const ConvShape& shape = problem.convolution->shape;
  return shape.by_images || shape.by_phases ? problem.batch[0] : 1;
}

Side windowed_side(const Problem& problem, const KernelChoice& choice, int array, OperandFormat format) {
  const Convolution& convolution = *problem.convolution;
  const ConvFactor& factor = convolution.factors.at(array);
  format.k_major = convolution.pass != Pass::weight_grad && !factor.along_images;
  // A box holds one tap.
  const int pitch = convolution.geometry.factors[array].pitch.value;
  const bool tma = factor.suits_tma && choice.instructions.atom == Atom::wgmma &&
                   pitch % (factor.along_images ? format.depth : format.whole().slab_columns()) == 0;
  return {.first_array = array,
          .extent = array == 0 ? problem.m : problem.n,
          .shape = {format, tma ? Loading::tma : Loading::elements},
          .run = factor.run};
}

bool strains_producer(const Problem& problem, const Kernel& kernel) {
  if ((kernel.rows.run == 0 && kernel.columns.run == 0) || kernel.block.loads_by_threads()) return false;
  const ConvShape& shape = problem.convolution->shape;
  const TileFormat b = kernel.block.b.format.whole();
  if (shape.by_phases && kernel.block.moves_registers()) return true;
  // The weight gradient keeps a tap for each box.
  if (kernel.block.producer_registers() >= 40)
    return kernel.columns.run > 0 && problem.convolution->pass == Pass::weight_grad &&
           b.columns > 5 * b.slab_columns();
  return shape.batch_rank() > 0 || shape.rank > 2 || problem.convolution->pass == Pass::weight_grad ||
         b.columns > 3 * b.slab_columns();
}

double reordering_seconds(const Problem& problem, const device::Spec& device) {
  constexpr double copy_launch_seconds = 1.5e-6, memory_share = 0.7;
  double seconds = 0;
  for (size_t i = 0; problem.convolution && i < problem.convolution->reorderings.size(); ++i) {
    seconds += copy_launch_seconds + 2 * double(problem.convolution->reorderings[i].bytes) /
                                         (memory_share * device.bytes_per_second);
  }
  return seconds;
}

std::string convolution_text(const Problem& problem) {
  const Convolution& convolution = *problem.convolution;
  const ConvShape& shape = convolution.shape;
  std::string text =
      fmt::format("{} in {} dimension{}", name_of(convolution.pass), shape.rank, shape.rank > 1 ? "s" : "");
  if (shape.by_images) text += ", an image at a time";
  if (shape.by_phases) text += fmt::format(", in {} phases", problem.batch[0]);
  if (shape.by_groups) text += fmt::format(", in {} groups", convolution.geometry.factors[0].groups);
  if (convolution.direct) {
    const DirectShape& direct = convolution.direct_shape;
    text += fmt::format(", directly by {}, in patches of {}x{}", direct.by_mma ? "mma.sync" : "FMA",
                        direct.h.positions, direct.w.positions);
  }
  for (const Reordering& copy : convolution.reorderings)
    text += copy.of_result()
                ? fmt::format("; a result is first written channels last, in {} bytes", copy.bytes)
                : fmt::format("; {} is first copied, in {} bytes", copy.array == 0 ? 'A' : 'B', copy.bytes);
  return text;
}

}  // namespace kukri::plan
