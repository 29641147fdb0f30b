#include "jit/nvrtc_search.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <vector>

#include <fmt/format.h>

#include "base/environment.hpp"
#include "jit/digest.hpp"

namespace kukri::jit {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr int oldest_major = 12;
constexpr int newest_major = 15;
constexpr int largest_minor = 12;

std::mutex site_packages_mutex;
Paths site_packages;
std::atomic<int> driver_version;  // 0 until a GPU is opened

bool is_file(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

Paths children(const fs::path& folder, std::string_view prefix) {
  Paths found;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
    if (entry.path().filename().string().starts_with(prefix)) found.push_back(entry.path());
  }
  std::ranges::sort(found);
  return found;
}

void add_wheels(Paths& folders, const fs::path& packages) {
  // CUDA 12's wheel installs nvidia/cuda_nvrtc, and later ones nvidia/cu13 and so on.
  for (const fs::path& wheel : children(packages / "nvidia", "cu")) folders.push_back(wheel / "lib");
}

/// A prefix is a toolkit, a conda environment or a virtual environment.
void add_prefix(Paths& folders, const fs::path& prefix) {
  folders.insert(folders.end(), {prefix / "lib64", prefix / "lib"});
  for (const fs::path& python : children(prefix / "lib", "python3"))
    add_wheels(folders, python / "site-packages");
}

Paths usual_folders() {
  Paths folders = base::search_path("LD_LIBRARY_PATH");
  {
    const std::scoped_lock lock(site_packages_mutex);
    for (const fs::path& packages : site_packages) add_wheels(folders, packages);
  }
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = base::environment_variable(name)) add_prefix(folders, *prefix);
  }
#ifdef KUKRI_NVRTC_PREFIX
  add_prefix(folders, KUKRI_NVRTC_PREFIX);
#endif
  if (const auto nvcc = base::find_program("nvcc")) folders.push_back(nvcc->parent_path() / "../lib64");
  for (const fs::path& toolkit : children("/usr/local", "cuda")) folders.push_back(toolkit / "lib64");
  folders.insert(folders.end(), {"/opt/cuda/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu",
                                 "/usr/lib64"});
  return folders;
}

/// NVRTC's own name has only its major version. The name of its builtins, beside it, has both.
void add_libraries(std::vector<NvrtcLibrary>& libraries, const fs::path& folder) {
  for (int major = oldest_major; major <= newest_major; ++major) {
    const fs::path link = folder / fmt::format("libnvrtc.so.{}", major);
    if (!is_file(link)) continue;
    const fs::path path = fs::canonical(link);
    if (std::ranges::count(libraries, path, &NvrtcLibrary::path) > 0) continue;
    for (int minor = largest_minor; minor >= 0; --minor) {
      const fs::path builtins = path.parent_path() / fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
      if (!is_file(builtins)) continue;
      libraries.push_back({.path = path, .builtins = builtins, .version = major * 1000 + minor * 10});
      break;
    }
  }
}

std::vector<NvrtcLibrary> chosen_libraries(const fs::path& choice) {
  std::vector<NvrtcLibrary> libraries;
  if (is_file(choice)) {
    const fs::path path = fs::canonical(choice);
    add_libraries(libraries, path.parent_path());
    std::erase_if(libraries, [&](const NvrtcLibrary& library) { return library.path != path; });
  } else {
    Paths folders{choice};
    add_prefix(folders, choice);
    for (const fs::path& folder : folders) add_libraries(libraries, folder);
  }
  return libraries;
}

int first_version_for(int arch) {
  if (arch == 110) return 13000;
  if (arch == 103 || arch == 121) return 12090;
  return arch >= 100 ? 12080 : 12060;
}

std::optional<std::string> objection(int version, int arch) {
  if (version < first_version_for(arch)) {
    return fmt::format("sm_{} needs {} or later", arch, version_text(first_version_for(arch)));
  }
  if (arch < 75 && version >= 13000) return fmt::format("sm_{} needs version 12", arch);
  // A driver loads the cubins of every release up to the last of its own major version.
  if (const int driver = driver_version; driver != 0 && version / 1000 > driver / 1000) {
    return fmt::format("the driver is for CUDA {}", version_text(driver));
  }
  return std::nullopt;
}

}  // namespace

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

void add_site_packages(const fs::path& folder) {
  const std::scoped_lock lock(site_packages_mutex);
  site_packages.push_back(folder);
}

void set_driver_version(int version) { driver_version = version; }

NvrtcLibrary find_nvrtc(int arch) {
  const auto choice = base::environment_variable("KUKRI_NVRTC");
  std::vector<NvrtcLibrary> libraries;
  if (choice) {
    libraries = chosen_libraries(*choice);
  } else {
    for (const fs::path& folder : usual_folders()) add_libraries(libraries, folder);
  }
  std::ranges::stable_sort(libraries, std::greater(), &NvrtcLibrary::version);

  std::string refused;
  for (NvrtcLibrary& library : libraries) {
    const auto reason = objection(library.version, arch);
    if (!reason) {
      library.identity = fmt::format("NVRTC {} {}", library.version, program_digest(library.path));
      return library;
    }
    refused += fmt::format("\n  {} is version {}, and {}", library.path.string(),
                           version_text(library.version), *reason);
  }
  const bool needs_12 = arch < 75 || driver_version / 1000 == 12;
  throw std::runtime_error(fmt::format(
      "{} no NVRTC that compiles for sm_{}. Install the CUDA toolkit (12.6 or later) or run `pip install "
      "nvidia-cuda-nvrtc{}`, and {}.{}",
      choice ? fmt::format("KUKRI_NVRTC = {} has", *choice) : "found", arch, needs_12 ? "-cu12" : "",
      choice ? "correct or unset KUKRI_NVRTC" : "if it is in an unusual place set KUKRI_NVRTC to its folder",
      refused));
}

}  // namespace kukri::jit
