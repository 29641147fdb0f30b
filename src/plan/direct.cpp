#include "plan/direct.hpp"

#include <algorithm>

#include "base/refuse.hpp"

namespace kukri::plan {
namespace {

/// Instructions issued for each FMA, and the share of the tensor cores' peak that ldmatrix can feed.
constexpr double fma_overhead = 1.35;
constexpr double mma_share = 0.2;
constexpr double memory_share = 0.85;

}  // namespace

bool is_direct(const Problem& problem) { return problem.convolution && problem.convolution->direct; }

bool has_partials(const Convolution& convolution) {
  return convolution.direct && convolution.pass == Pass::weight_grad;
}

int halo_bytes(const Problem& problem) {
  if (!is_direct(problem) || has_partials(*problem.convolution)) return 0;
  return round_up(WarpShape::block_warps * problem.convolution->direct_shape.warp_bytes(false), 1024);
}

Kernel direct_kernel(const Problem& problem, const Config& config, Instructions with) {
  const DirectShape& shape = problem.convolution->direct_shape;
  const Tile tile =
      has_partials(*problem.convolution) ? Tile{16, 16, 16} : Tile{shape.pixels(), shape.columns(), 16};
  if (config.tile && (config.tile->m != tile.m || config.tile->n != tile.n)) {
    base::refuse("{} does not fit: with consumers = warp, this convolution's tile is {}x{}.",
                 to_string(config), tile.m, tile.n);
  }
  return make_kernel(problem, {.consumers = Consumers::warp, .tile = tile, .instructions = with});
}

Cost direct_cost(const Problem& problem, const device::Spec& device) {
  const Convolution& convolution = *problem.convolution;
  const double rate = convolution.direct_shape.by_mma
                          ? peak_rate(problem, device, {Atom::ampere}) * mma_share
                          : peak_rate(problem, device, {Atom::fma}) / fma_overhead;
  Cost cost{.repack = reordering_seconds(problem, device),
            .busiest_sm = problem.flops() / 2 / (rate * device.sms),
            .memory = limit_of(problem, device).memory / memory_share,
            .overhead = launch_seconds * (has_partials(convolution) ? 2 : 1)};
  cost.total = cost.repack + cost.overhead + std::max(cost.busiest_sm, cost.memory);
  return cost;
}

PartialsGrid partials_grid(const Convolution& convolution) {
  const DirectShape& shape = convolution.direct_shape;
  const Windows& x = convolution.geometry.factors[0];
  int taps = 1;
  for (const WindowAxis& axis : x.axes) taps *= axis.taps[0].value;
  const int column_blocks = convolution.geometry.partials_pitch / shape.columns();
  return {.column_blocks = column_blocks,
          .halos = taps / shape.taps(),
          .blocks_per_sm = shape.filter_sums() > 80 ? 2 : 3,
          .bytes = int64_t{convolution.geometry.pieces} * round_up(taps * shape.inputs, 16) *
                   convolution.geometry.partials_pitch * int{sizeof(float)}};
}

}  // namespace kukri::plan
