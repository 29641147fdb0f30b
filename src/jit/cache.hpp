// The disk cache of compiled kernels. A missing, damaged or read-only cache costs time only.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "jit/compile.hpp"

namespace kukri::jit {

/// KUKRI_CACHE_DIR, else kukri/ under XDG_CACHE_HOME or ~/.cache. It may not exist yet.
std::filesystem::path cache_directory();

/// The caches in KUKRI_PREBUILT_PATH, which are searched first and never written.
std::vector<std::filesystem::path> prebuilt_directories();

struct CacheEntry {
  std::string key;
  std::string name;    ///< The kernel's.
  std::string target;  ///< Such as "sm_90a" or "emulator:sm90".
  int64_t bytes = 0;
};

/// The sound entries, most recently used first.
std::vector<CacheEntry> list_cache(const std::filesystem::path& cache = cache_directory());

/// Removes the cached kernels, and no other file. Returns how many there were.
int64_t clear_cache();

/// The binary stored under `key`, if it is whole and only this user could have written it.
std::optional<Binary> read_cache(const std::string& key);

/// Publishes `binary` atomically, then drops the least recently used entries past the size limit.
/// Throws std::system_error if the cache cannot be written. One that others can write is left alone.
void write_cache(const std::string& key, const std::string& name, const std::string& target,
                 const Binary& binary);

}  // namespace kukri::jit
