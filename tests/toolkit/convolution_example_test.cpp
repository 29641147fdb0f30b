// The nvcc example's convolution, on the emulator.
#include <gtest/gtest.h>

#include "../../examples/convolution_problem.hpp"
#include "kukri/kernel.hpp"

namespace convolution {
namespace {

TEST(ConvolutionExample, IsRightWithVoltasAndAmperesAtoms) {
  constexpr Layer layer = Problem::layer;
  for (const int generation : {70, 80}) {
    const Kernel kernel = Kernel::from_file(KUKRI_SOURCE_DIR "/examples/convolution.hpp", "convolve",
                                            {{"GENERATION", generation}});
    Problem problem;
    std::vector<half> y(static_cast<size_t>(layer.pixels()) * layer.filters);
    const Parameters parameters =
        parameters_for(layer, problem.x.data(), problem.w.data(), problem.bias.data(), y.data());
    kernel.launch({.grid = {parameters.launch.schedule.workers},
                   .threads = threads,
                   .shared_bytes = shared_bytes,
                   .device = "emulator:checked:sm" + std::to_string(generation)},
                  {to_bytes(parameters)});
    EXPECT_EQ(problem.count_wrong(y), 0) << generation;
  }
}

}  // namespace
}  // namespace convolution
