// `kukri info`: what Kukri finds on this machine, and what it lacks.
#include <functional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/trace.hpp"
#include "commands.hpp"
#include "device/device.hpp"
#include "jit/cache.hpp"
#include "jit/compiler.hpp"
#include "jit/nvrtc_search.hpp"

namespace kukri::cli {
namespace {

/// What `describe` throws says what is missing, and how to get it.
void print_row(std::string_view name, const std::function<std::string()>& describe) {
  std::string text;
  try {
    text = describe();
  } catch (const std::exception& error) {
    text = fmt::format("missing: {}", error.what());
  }
  fmt::print("{:<10}{}\n", name, text);
}

std::string describe_gpu(int ordinal) {
  const device::Spec& spec = device::open_gpu(ordinal).spec();
  return fmt::format("{}, sm_{}, {} SMs", spec.name, spec.arch, spec.sms);
}

std::string describe_nvrtc() {
  const int arch = device::has_gpu() ? device::open_gpu(0).spec().arch : device::h100().arch;
  const jit::NvrtcLibrary library = jit::find_nvrtc(arch);
  return fmt::format("{} at {}", jit::version_text(library.version), library.path.string());
}

void print_info() {
  print_row("Kukri", [] { return KUKRI_VERSION; });
  for (int ordinal = 0; ordinal < std::max(device::gpu_count(), 1); ++ordinal) {
    print_row(fmt::format("GPU {}", ordinal), [=] { return describe_gpu(ordinal); });
  }
  print_row("Driver", [] {
    const int version = device::driver_version();
    return version == 0 ? "missing" : "for CUDA " + jit::version_text(version);
  });
  print_row("NVRTC", describe_nvrtc);
  print_row("Emulator", [] { return "compiles with " + jit::find_host_compiler().string(); });
  print_row("Cache", [] {
    return fmt::format("{} kernels in {}", jit::list_cache().size(), jit::cache_directory().string());
  });
  for (const std::filesystem::path& folder : jit::prebuilt_directories()) {
    print_row("Prebuilt", [&] {
      return fmt::format("{} usable kernels in {}", jit::list_cache(folder).size(), folder.string());
    });
  }
  print_row("NVTX", [] {
    return base::has_profiler_ranges() ? "built in" : "missing: the build found no nvtx3/nvToolsExt.h";
  });
}

}  // namespace

void add_info_command(CLI::App& app) {
  app.add_subcommand("info", "Report the GPUs, driver, compilers and cache, and what is missing")
      ->callback(print_info);
}

}  // namespace kukri::cli
