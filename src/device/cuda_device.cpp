#include "device/cuda_device.hpp"

#include <algorithm>
#include <limits>
#include <mutex>
#include <stdexcept>
#include <unordered_map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "device/cuda_tensor_map.hpp"
#include "device/driver.hpp"
#include "device/graph_timer.hpp"
#include "device/status_words.hpp"
#include "device/workspace.hpp"
#include "jit/compile.hpp"

namespace kukri::device {
namespace {

using cuda::driver;

struct CudaKernel : Kernel {
  std::string name;
  cuda::Function function = nullptr;
};

/// A Launch in the driver's form.
class DriverLaunch {
 public:
  DriverLaunch(const Launch& launch, bool dependent) {
    constexpr std::array<int64_t, 3> largest_grid{std::numeric_limits<int>::max(), 65535, 65535};
    for (int axis = 0; axis < 3; ++axis) {
      if (launch.grid[axis] < 1 || launch.grid[axis] > largest_grid[axis]) {
        throw std::invalid_argument(
            fmt::format("grid = {} is outside CUDA's range of 1 to {}.", launch.grid, largest_grid));
      }
      config_.grid[axis] = static_cast<unsigned>(launch.grid[axis]);
    }
    config_.block = {static_cast<unsigned>(launch.threads), 1, 1};
    config_.shared_bytes = launch.shared_bytes;
    config_.stream = launch.stream;
    config_.attributes = attributes_.data();
    using Id = cuda::LaunchAttribute::Id;
    if (launch.cluster > 1) add({Id::cluster_shape, {static_cast<unsigned>(launch.cluster), 1, 1}});
    if (dependent) add({Id::dependent_launch, {1}});
  }
  DriverLaunch(const DriverLaunch&) = delete;
  DriverLaunch& operator=(const DriverLaunch&) = delete;

  const cuda::LaunchConfig* config() const { return &config_; }

 private:
  void add(const cuda::LaunchAttribute& attribute) { attributes_[config_.attribute_count++] = attribute; }

  std::array<cuda::LaunchAttribute, 2> attributes_;
  cuda::LaunchConfig config_;
};

Spec read_spec(int device) {
  using enum cuda::DeviceAttribute;
  const auto get = [&](cuda::DeviceAttribute attribute) {
    int value = 0;
    driver().device_attribute(&value, attribute, device);
    return value;
  };
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size(), device);
  constexpr int transfers_per_clock = 2;
  return {.name = name.data(),
          .arch = get(arch_major) * 10 + get(arch_minor),
          .sms = get(sms),
          .shared_bytes = get(block_shared_bytes),
          .l2_bytes = get(l2_bytes),
          .bytes_per_second = 1e3 * get(memory_kilohertz) * transfers_per_clock * get(memory_bus_bits) / 8,
          .cluster_sms = {0, get(sms)}};
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int ordinal) : ordinal_(ordinal) {
    int device = 0;
    driver().device_at(&device, ordinal);
    driver().retain_primary_context(&context_, device);
    spec_ = read_spec(device);
    if (is_hopper_or_later()) count_cluster_sms();
  }

  const Spec& spec() const override { return spec_; }
  jit::Target target() const override { return {.arch = spec_.arch}; }

  const CudaKernel& load(const jit::Source& source) override {
    const std::string key = source.name + ' ' + source.text;
    std::unique_lock lock(mutex_);
    if (const auto found = kernels_.find(key); found != kernels_.end()) return found->second;
    lock.unlock();
    const jit::Binary binary = jit::compile(source, target());
    lock.lock();
    if (!kernels_.contains(key)) kernels_.emplace(key, load_binary(source.name, binary));
    return kernels_.at(key);
  }

  void launch(const Kernel& kernel, const Launch& launch, void** arguments) override {
    const auto& loaded = static_cast<const CudaKernel&>(kernel);
    const DriverLaunch translated(launch, launch.dependent && dependent_launch() && is_hopper_or_later());
    const cuda::ContextScope scope(context_);
    try {
      driver().launch(translated.config(), loaded.function, arguments, nullptr);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format(
          "cannot launch {} with grid = {}, threads = {}, cluster = {}, shared_bytes = {}: {}", loaded.name,
          launch.grid, launch.threads, launch.cluster, launch.shared_bytes, error.what()));
    }
  }

  arch::TensorMap encode(const TensorMapSpec& map) override {
    const cuda::ContextScope scope(context_);
    return cuda::encode(map);
  }

  Buffer scratch(int64_t bytes, void* stream) override {
    return bytes == 0 ? Buffer() : workspace().scratch(bytes, stream);
  }

  uint32_t* counters(void* stream) override { return workspace().counters(stream); }
  uint32_t* status(void* stream) override { return status_words_.of_stream(context_, stream); }
  uint32_t* graph_status() override { return status_words_.of_graphs(context_); }

  Buffer allocate(int64_t bytes) override {
    if (bytes == 0) return {};
    const cuda::RelaxedScope scope(context_);
    void* data = nullptr;
    try {
      driver().allocate(&data, bytes);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(
          fmt::format("cannot get {} bytes on cuda:{}: {}", bytes, ordinal_, error.what()));
    }
    return {data, [this](void* memory) {
              const cuda::RelaxedScope releasing(context_);
              driver().free.unchecked(memory);
            }};
  }

  void copy(void* to, const void* from, int64_t bytes, void* stream) override {
    if (bytes == 0) return;
    const cuda::ContextScope scope(context_);
    driver().copy(to, from, bytes, stream);
  }

  void copy(const StridedCopy& strided, void* stream) override {
    if (strided.rows == 0 || strided.row_bytes == 0) return;
    // The driver takes only pitches that hold a row and fit in 31 bits.
    const auto is_legal = [&](int64_t pitch) {
      return pitch >= strided.row_bytes && pitch <= std::numeric_limits<int>::max();
    };
    if (!is_legal(strided.from_pitch) || !is_legal(strided.to_pitch)) {
      for (int64_t row = 0; row < strided.rows; ++row) {
        copy(static_cast<char*>(strided.to) + row * strided.to_pitch,
             static_cast<const char*>(strided.from) + row * strided.from_pitch, strided.row_bytes, stream);
      }
      return;
    }
    const cuda::Copy2d description{
        .from = {.address = strided.from, .pitch = static_cast<size_t>(strided.from_pitch)},
        .to = {.address = strided.to, .pitch = static_cast<size_t>(strided.to_pitch)},
        .row_bytes = static_cast<size_t>(strided.row_bytes),
        .rows = static_cast<size_t>(strided.rows)};
    const cuda::ContextScope scope(context_);
    driver().copy_2d(&description, stream);
  }

  void synchronize(void* stream) override {
    const cuda::ContextScope scope(context_);
    driver().synchronize(stream);
  }

  std::vector<double> time(std::span<const Work> candidates) override {
    const cuda::ContextScope scope(context_);
    return cuda::time_in_graphs(candidates);
  }

 private:
  bool is_hopper_or_later() const { return spec_.arch >= 90; }

  CudaKernel load_binary(const std::string& name, const jit::Binary& binary) const {
    const cuda::RelaxedScope scope(context_);
    cuda::Module module = nullptr;
    driver().load_module(&module, binary.bytes.data());
    CudaKernel kernel;
    kernel.name = name;
    driver().module_function(&kernel.function, module, name.c_str());
    int static_bytes = 0;
    driver().function_attribute(&static_bytes, cuda::FunctionAttribute::static_shared_bytes, kernel.function);
    driver().set_function_attribute(kernel.function, cuda::FunctionAttribute::dynamic_shared_limit,
                                    spec_.shared_bytes - static_bytes);
    return kernel;
  }

  /// GPC sizes vary from chip to chip, and the driver tells of them only as a kernel's occupancy. A block
  /// that takes all the shared memory has an SM to itself.
  void count_cluster_sms() {
    const CudaKernel& probe = load({"occupancy_probe", "extern \"C\" __global__ void occupancy_probe() {}"});
    const cuda::RelaxedScope scope(context_);
    for (int size = 2; size < std::ssize(spec_.cluster_sms); ++size) {
      const DriverLaunch launch({.grid = {int64_t{size} * spec_.sms, 1, 1},
                                 .threads = 128,
                                 .cluster = size,
                                 .shared_bytes = spec_.shared_bytes},
                                false);
      int clusters = 0;
      const bool is_possible =
          driver().active_clusters.unchecked(&clusters, probe.function, launch.config()) == 0;
      spec_.cluster_sms[size] = is_possible ? clusters * size : 0;
    }
  }

  /// Made on first need: most products use none.
  cuda::Workspace& workspace() {
    const std::scoped_lock lock(mutex_);
    if (!workspace_) workspace_.emplace(context_, ordinal_);
    return *workspace_;
  }

  int ordinal_;
  cuda::Context context_ = nullptr;
  Spec spec_;
  std::mutex mutex_;
  std::unordered_map<std::string, CudaKernel> kernels_;
  std::optional<cuda::Workspace> workspace_;
  cuda::StatusWords status_words_;
};

}  // namespace

std::unique_ptr<Device> make_cuda_device(int ordinal) { return std::make_unique<CudaDevice>(ordinal); }

}  // namespace kukri::device
