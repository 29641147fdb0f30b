#include "ops/conv/prelude.hpp"

#include <utility>

#include "kukri/kernel/conv/partials_launch.hpp"
#include "plan/convolution_source.hpp"
#include "plan/direct.hpp"

namespace kukri::ops {

Prelude::Prelude(device::Device& device, const plan::Problem& problem, int64_t offset, bool dependent)
    : device_(device), convolution_(problem.convolution), offset_(offset), dependent_(dependent) {
  for (const jit::Source& source : plan::preparing_sources(problem)) kernels_.push_back(&device.load(source));
}

int64_t Prelude::workspace_bytes(const plan::Problem& problem) {
  const plan::Convolution& convolution = *problem.convolution;
  int64_t bytes = plan::has_partials(convolution) ? plan::partials_grid(convolution).bytes : 0;
  for (const plan::Reordering& copy : convolution.reorderings) bytes += round_up(copy.bytes, 256);
  return bytes;
}

void Prelude::launch(size_t kernel, device::Launch launch, void* arguments, void* stream) const {
  launch.dependent = dependent_;
  launch.stream = stream;
  device_.launch(*kernels_[kernel], launch, &arguments);
}

void Prelude::copy(size_t nth, const void* from, void* to, void* stream) const {
  ReorderLaunch arguments = convolution_->reorderings[nth].launch;
  arguments.from = from;
  arguments.to = to;
  launch(nth, {.grid = {ceil_div(arguments.runs, helper_threads), 1, 1}, .threads = helper_threads},
         &arguments, stream);
}

void Prelude::copy_results(const Call& prepared, const Call& call, void* stream) const {
  for (size_t nth = 0; nth < convolution_->reorderings.size(); ++nth) {
    if (const plan::Reordering& each = convolution_->reorderings[nth]; each.of_result())
      copy(nth, prepared.arguments[each.array].view.data, call.arguments[each.array].view.data, stream);
  }
}

Call Prelude::run(Call call, void* workspace, void* stream) const {
  int64_t offset = offset_;
  size_t kernel = 0;
  for (const plan::Reordering& each : convolution_->reorderings) {
    void* const own = static_cast<char*>(workspace) + offset;
    const void* const given = std::exchange(call.arguments[each.array].view.data, own);
    if (!each.of_result()) copy(kernel, given, own, stream);
    offset += round_up(each.bytes, 256);
    ++kernel;
  }
  if (!plan::has_partials(*convolution_)) return call;

  const plan::PartialsGrid grid = plan::partials_grid(*convolution_);
  void*& data = call.arguments[0].view.data;
  PartialsLaunch arguments{.x = data,
                           .dy = call.arguments[1].view.data,
                           .partials = reinterpret_cast<float*>(static_cast<char*>(workspace) + offset),
                           .column_blocks = Divisor::of(grid.column_blocks),
                           .halos = Divisor::of(grid.halos),
                           .geometry = convolution_->geometry};
  data = arguments.partials;
  launch(kernel,
         {.grid = {int64_t{grid.column_blocks} * grid.halos * arguments.geometry.pieces, 1, 1},
          .threads = 32 * PartialsLaunch::warps,
          .shared_bytes = PartialsLaunch::warps * convolution_->direct_shape.warp_bytes(true)},
         &arguments, stream);
  return call;
}

}  // namespace kukri::ops
