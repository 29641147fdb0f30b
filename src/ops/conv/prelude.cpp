#include "ops/conv/prelude.hpp"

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

Call Prelude::run(Call call, void* workspace, void* stream) const {
  int64_t offset = offset_;
  size_t kernel = 0;
  for (const plan::Reordering& copy : convolution_->reorderings) {
    void*& data = call.arguments[copy.array].view.data;
    ReorderLaunch arguments = copy.launch;
    arguments.from = data;
    arguments.to = data = static_cast<char*>(workspace) + offset;
    offset += round_up(copy.bytes, 256);
    launch(kernel++, {.grid = {ceil_div(arguments.runs, helper_threads), 1, 1}, .threads = helper_threads},
           &arguments, stream);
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
