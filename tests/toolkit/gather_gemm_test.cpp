// The nvcc example's kernel, on the emulator.
#include <gmock/gmock.h>

#include "../../examples/gather_gemm_problem.hpp"
#include "device/device.hpp"
#include "kukri/kernel.hpp"

namespace example {
namespace {

arch::TensorMap encode(device::Device& device, bfloat16* matrix, int rows, int columns, TileFormat box) {
  return device.encode({.base = matrix,
                        .element_bytes = 2,
                        .rank = 2,
                        .extents = {columns, rows},
                        .stride_bytes = {0, int64_t{2} * columns},
                        .box = {box.slab_columns(), box.rows},
                        .swizzle_bytes = 128});
}

void expect_right(const char* name, int sms, int generation = 90) {
  constexpr int m = Problem::m, n = Problem::n, k = Problem::k;
  const bool hopper = generation == 90;
  const Kernel kernel = Kernel::from_file(KUKRI_SOURCE_DIR "/examples/gather_gemm.hpp", "gather_gemm",
                                          {{"GENERATION", generation}});
  Problem problem;
  device::Device& device = device::open(name);
  std::vector<bfloat16> d(size_t{m} * n);
  Parameters parameters{
      .maps = {encode(device, problem.b.data(), n, k, b_box), encode(device, d.data(), m, n, d_box)},
      .launch = stream_k(m, n, k, sms),
      .operands = {operand(problem.a.data(), k, 1), operand(problem.b.data(), k, 1), operand(d.data(), n, 1),
                   operand(problem.rows.data(), 1, 0), operand(problem.bias.data(), 0, 1),
                   operand(problem.turns.data(), n, 1)}};
  std::vector<Chunk> partials(partial_chunks(parameters.launch));
  std::vector<uint32_t> counts(counters(parameters.launch));
  parameters.launch.split = {partials.data(), counts.data()};
  if (!hopper) parameters.launch.stages = Divisor::of(2);
  kernel.launch({.grid = {parameters.launch.schedule.workers},
                 .threads = hopper ? threads : 128,
                 .shared_bytes = hopper ? shared_bytes : 64 << 10,
                 .device = name},
                {to_bytes(parameters)});
  EXPECT_EQ(problem.count_wrong(d), 0);
  EXPECT_THAT(counts, testing::Each(0));
}

TEST(GatherGemm, IsRightUnderStreamKAndPassesTheChecks) {
  expect_right("emulator:checked", 5);
  expect_right("emulator:checked:early:reversed", 132);
}

TEST(GatherGemm, IsRightWithOlderAtoms) {
  expect_right("emulator:checked:sm80", 5, 80);
  expect_right("emulator:sm75", 5, 75);
}

}  // namespace
}  // namespace example
