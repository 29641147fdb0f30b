// Finds NVRTC without loading it, which a cache hit has no time for.
#pragma once

#include <filesystem>
#include <string>

namespace kukri::jit {

struct NvrtcLibrary {
  std::filesystem::path path;
  std::filesystem::path builtins;  ///< The companion library that NVRTC needs.
  int version = 0;                 ///< As CUDA writes it: 12060 is 12.6.
  std::string identity;            ///< Equal for equal libraries, wherever they are installed.
};

/// "12.6" for 12060.
std::string version_text(int version);

/// Also look among NVIDIA's wheels in this site-packages folder.
void add_site_packages(const std::filesystem::path& folder);

/// Prefer an NVRTC whose binaries this driver loads. Opening a GPU calls this.
void set_driver_version(int version);

/// The NVRTC that compiles for `arch`. Throws std::runtime_error, saying how to get one, if none does.
NvrtcLibrary find_nvrtc(int arch);

}  // namespace kukri::jit
