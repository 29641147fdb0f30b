#include "device/device.hpp"

#include <atomic>
#include <charconv>
#include <map>
#include <mutex>
#include <stdexcept>

#include <fmt/format.h>

#include "base/environment.hpp"
#include "device/cuda_device.hpp"
#include "device/driver.hpp"
#include "device/emulated_device.hpp"
#include "jit/nvrtc_search.hpp"

namespace kukri::device {
namespace {

using cuda::driver;

struct Gpus {
  int count = 0;
  int driver_version = 0;
  std::string why_none = "the driver reports no device";
};

const Gpus& gpus() {
  static const Gpus found = [] {
    Gpus result;
    try {
      driver().init(0);
      driver().version(&result.driver_version);
      jit::set_driver_version(result.driver_version);
      driver().device_count(&result.count);
    } catch (const std::runtime_error& error) {
      result.why_none = error.what();
    }
    return result;
  }();
  return found;
}

/// Devices are never destroyed: at exit the driver may be gone, and other threads may still be calling.
template <class Key, class Make>
Device& open_once(const Key& key, const Make& make) {
  static std::mutex mutex;
  static auto& devices = *new std::map<Key, std::unique_ptr<Device>>;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Device>& device = devices[key];
  if (!device) device = make(key);
  return *device;
}

void require_gpu(std::string_view name) {
  if (has_gpu()) return;
  throw std::runtime_error(fmt::format(
      "device = \"{}\", but there is no GPU to use ({}). It takes an NVIDIA GPU and a driver for CUDA 12 or "
      "later; device \"emulator\" runs the same kernels without one.",
      name, gpus().why_none));
}

int current_ordinal() {
  int ordinal = 0;
  const bool has_context = driver().current_device.unchecked(&ordinal) == 0;
  return has_context ? ordinal : 0;
}

std::atomic<bool>& dependent_launch_flag() {
  static std::atomic<bool> enabled = base::environment_variable("KUKRI_DEPENDENT_LAUNCH") != "0";
  return enabled;
}

}  // namespace

Device& open(std::string_view name) {
  constexpr std::string_view numbered_gpu = "cuda:";
  if (name.starts_with("emulator")) return open_once(std::string(name), make_emulated_device);
  if (name == "cuda") {
    require_gpu(name);
    return open_gpu(current_ordinal());
  }
  if (name.starts_with(numbered_gpu)) {
    const char* end = name.data() + name.size();
    int ordinal = 0;
    const auto parsed = std::from_chars(name.data() + numbered_gpu.size(), end, ordinal);
    if (parsed.ec == std::errc() && parsed.ptr == end) return open_gpu(ordinal);
  }
  throw std::invalid_argument(
      fmt::format("device = \"{}\" is unknown. Use \"cuda\", \"cuda:N\", \"emulator\" or one such as "
                  "\"emulator:sm90\". A model, such as \"H100\", serves only to explain and compile.",
                  name));
}

Device& open_gpu(int ordinal) {
  if (ordinal < 0 || ordinal >= gpus().count) {
    const std::string name = fmt::format("cuda:{}", ordinal);
    require_gpu(name);
    throw std::invalid_argument(
        fmt::format("device = \"{}\", but the GPUs are cuda:0 to cuda:{}.", name, gpus().count - 1));
  }
  return open_once(ordinal, make_cuda_device);
}

bool has_gpu() { return gpus().count > 0; }
int gpu_count() { return gpus().count; }
int driver_version() { return gpus().driver_version; }

std::optional<int> ordinal_of(const void* pointer) {
  if (!has_gpu() || pointer == nullptr) return std::nullopt;
  // Unlike its singular form, this call takes any address, and needs no context.
  cuda::MemoryType type{};
  int ordinal = 0;
  std::array attributes{cuda::PointerAttribute::memory_type, cuda::PointerAttribute::ordinal};
  std::array<void*, 2> values{&type, &ordinal};
  driver().pointer_attributes(attributes.size(), attributes.data(), values.data(), pointer);
  if (type != cuda::MemoryType::device) return std::nullopt;
  return ordinal;
}

bool dependent_launch() { return dependent_launch_flag(); }
void set_dependent_launch(bool enabled) { dependent_launch_flag() = enabled; }

}  // namespace kukri::device
