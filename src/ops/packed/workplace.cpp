#include "ops/packed/workplace.hpp"

#include <atomic>
#include <cstring>

#include "base/parallel.hpp"
#include "base/refuse.hpp"
#include "ops/overlap.hpp"
#include "plan/source.hpp"

namespace kukri::ops {
namespace {

template <class Job>
bool run_on_host(const Job& job, int64_t items) {
  constexpr int64_t share = 1 << 14;
  std::atomic<bool> good = true;
  base::parallel_for(ceil_div(items, share), [&](int64_t part) {
    for (int64_t item = part * share; item < std::min(items, (part + 1) * share); ++item) {
      if (!job(item)) good = false;
    }
  });
  return good;
}

template <class Job>
bool run_on(device::Device* device, void* stream, std::string_view name, const Job& job, int64_t items) {
  if (device == nullptr || items == 0) return run_on_host(job, items);
  const device::Kernel& kernel = device->load(packing_source(name));
  uint32_t failed = 0;
  const device::Buffer flag = device->scratch(sizeof(failed), stream);
  device->copy(flag.data(), &failed, sizeof(failed), stream);
  JobLaunch<Job> launch{job, items, static_cast<uint32_t*>(flag.data())};
  void* argument = &launch;
  device->launch(kernel,
                 {.grid = {ceil_div(items, helper_threads), 1, 1},
                  .threads = helper_threads,
                  .dependent = false,
                  .stream = stream},
                 &argument);
  device->copy(&failed, flag.data(), sizeof(failed), stream);
  device->synchronize(stream);
  return failed == 0;
}

}  // namespace

HostView on_host(const View& view, void* stream) {
  HostView host{view};
  const std::optional<int> gpu = has_elements(view) ? device::ordinal_of(view.data) : std::nullopt;
  if (!gpu) return host;
  const auto [first, end] = span_of(view);
  host.copy.resize(end - first);
  host.view.data = host.copy.data() - first;
  device::open_gpu(*gpu).copy(host.copy.data(), static_cast<const char*>(view.data) + first, end - first,
                              stream);
  device::open_gpu(*gpu).synchronize(stream);
  return host;
}

device::Buffer host_buffer(int64_t bytes) {
  constexpr std::align_val_t alignment{256};
  return {::operator new(bytes, alignment), [](void* data) { ::operator delete(data, alignment); }};
}

Workplace::Workplace(const std::vector<NamedView*>& arrays, const std::string& device, void* stream)
    : stream_(stream) {
  Call call;
  bool on_gpu = false;
  for (const NamedView* array : arrays) {
    const auto& [name, view] = *array;
    call.arguments.push_back({view, Argument::Role::operand, name});
    if (!has_elements(view)) continue;
    if (view.data == nullptr)
      base::refuse("{} has shape {} but a null pointer.", name, to_string(view.shape));
    on_gpu = on_gpu || device::ordinal_of(view.data);
  }
  const bool emulated = device.starts_with("emulator");
  if (on_gpu) {
    device_ = &place(call, emulated ? device : "").device;
  } else if (emulated || device.starts_with("cuda")) {
    device_ = &device::open(device);
    staged_.emplace(*device_, call, stream);
    for (size_t i = 0; i < arrays.size(); ++i) arrays[i]->view = call.arguments[i].view;
  }
}

device::Buffer Workplace::allocate(int64_t bytes) const {
  return device_ != nullptr ? device_->allocate(bytes) : host_buffer(bytes);
}

void Workplace::upload(void* to, const void* host, int64_t bytes) const {
  if (bytes == 0) return;
  if (device_ == nullptr) {
    std::memcpy(to, host, bytes);
    return;
  }
  device_->copy(to, host, bytes, stream_);
  device_->synchronize(stream_);
}

bool Workplace::run(const LargestJob& job, int64_t items) const {
  return run_on(device_, stream_, "LargestJob", job, items);
}
bool Workplace::run(const PackJob& job, int64_t items) const {
  return run_on(device_, stream_, "PackJob", job, items);
}
bool Workplace::run(const UnpackJob& job, int64_t items) const {
  return run_on(device_, stream_, "UnpackJob", job, items);
}

jit::Source packing_source(std::string_view job) {
  return plan::helper_source(fmt::format("kukri_{}", job), "packing", fmt::format("JobLaunch<{}>", job),
                             "run_job");
}

}  // namespace kukri::ops
