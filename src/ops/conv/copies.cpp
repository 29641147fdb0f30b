#include "ops/conv/copies.hpp"

#include "plan/convolution_source.hpp"

namespace kukri::ops {

FactorCopies::FactorCopies(device::Device& device, const plan::Problem& problem, int64_t offset,
                           bool dependent)
    : device_(device), convolution_(problem.convolution), offset_(offset), dependent_(dependent) {
  for (const plan::Reordering& copy : convolution_->reorderings)
    kernels_.push_back(&device.load(plan::reorder_source(problem, copy)));
}

int64_t FactorCopies::workspace_bytes(const plan::Problem& problem) {
  int64_t bytes = 0;
  for (const plan::Reordering& copy : problem.convolution->reorderings) bytes += round_up(copy.bytes, 256);
  return bytes;
}

Call FactorCopies::run(Call call, void* workspace, void* stream) const {
  int64_t offset = offset_;
  for (size_t i = 0; i < kernels_.size(); ++i) {
    const plan::Reordering& copy = convolution_->reorderings[i];
    void*& data = call.arguments[copy.array].view.data;
    ReorderLaunch arguments = copy.launch;
    arguments.from = data;
    arguments.to = data = static_cast<char*>(workspace) + offset;
    offset += round_up(copy.bytes, 256);
    std::array<void*, 1> parameters{&arguments};
    device_.launch(*kernels_[i],
                   {.grid = {ceil_div(arguments.runs, helper_threads), 1, 1},
                    .threads = helper_threads,
                    .dependent = dependent_,
                    .stream = stream},
                   parameters.data());
  }
  return call;
}

}  // namespace kukri::ops
