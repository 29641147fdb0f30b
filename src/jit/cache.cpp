// An entry is one file: a checksum, then a MessagePack record. Renaming publishes it, so processes share
// the cache with no locks.
#include "jit/cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <stdexcept>

#include <nlohmann/json.hpp>

#include "base/descriptor.hpp"
#include "base/environment.hpp"
#include "base/files.hpp"
#include "jit/digest.hpp"

namespace kukri::jit {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::string_view entry_extension = ".kernel";

fs::path kernel_folder(const fs::path& cache = cache_directory()) { return cache / "kernels"; }
fs::path entry_path(const std::string& key, const fs::path& cache = cache_directory()) {
  return kernel_folder(cache) / (key + std::string(entry_extension));
}

int64_t size_limit() {
  const std::string text = base::environment_variable("KUKRI_CACHE_MAX_MIB").value_or("1024");
  uint32_t mebibytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mebibytes);
  if (error != std::errc() || *end != '\0') {
    throw std::invalid_argument("KUKRI_CACHE_MAX_MIB = " + text + " is not a whole number, such as 1024.");
  }
  return int64_t{mebibytes} << 20;
}

struct File {
  fs::path path;
  fs::file_time_type used;
  int64_t bytes = 0;
};

/// Most recently used first. Other processes may be removing them meanwhile.
std::vector<File> files_with(std::string_view extension, const fs::path& cache = cache_directory()) {
  std::vector<File> files;
  std::error_code gone;
  for (const auto& entry : fs::directory_iterator(kernel_folder(cache), gone)) {
    if (entry.path().extension() != extension) continue;
    const File file{entry.path(), entry.last_write_time(gone), static_cast<int64_t>(entry.file_size(gone))};
    if (!gone) files.push_back(file);
  }
  std::ranges::sort(files, std::greater(), &File::used);
  return files;
}

/// The cache holds code that this process will run, so nobody else may have been able to write it.
bool trusted(const base::Descriptor& file) {
  struct stat status{};
  return ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) &&
         (status.st_uid == ::geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::optional<json> read_record(const std::string& key, const fs::path& cache) {
  try {
    const base::Descriptor file(::open(entry_path(key, cache).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK),
                                key);
    if (!trusted(file)) return std::nullopt;
    const std::string bytes = file.read_all();
    const std::string record = bytes.substr(std::min(digest_length, bytes.size()));
    if (!bytes.starts_with(digest(key + record))) return std::nullopt;
    return json::from_msgpack(record);
  } catch (const std::system_error&) {
    return std::nullopt;
  }
}

Binary to_binary(const json& record) { return {.bytes = record.at("bytes"), .log = record.at("log")}; }

void trim(int64_t limit) {
  std::error_code gone;
  int64_t total = 0;
  for (const File& file : files_with(entry_extension)) {
    total += file.bytes;
    if (total > limit) fs::remove(file.path, gone);
  }
  for (const File& file : files_with(base::partial_extension)) {
    const bool abandoned = fs::file_time_type::clock::now() - file.used > std::chrono::hours(1);
    if (abandoned) fs::remove(file.path, gone);
  }
}

}  // namespace

fs::path cache_directory() {
  if (const auto folder = base::environment_variable("KUKRI_CACHE_DIR")) return *folder;
  if (const auto folder = base::environment_variable("XDG_CACHE_HOME")) return fs::path(*folder) / "kukri";
  if (const auto home = base::environment_variable("HOME")) return fs::path(*home) / ".cache/kukri";
  return fs::temp_directory_path() / ("kukri-cache-" + std::to_string(::geteuid()));
}

std::vector<fs::path> prebuilt_directories() { return base::search_path("KUKRI_PREBUILT_PATH"); }

std::vector<CacheEntry> list_cache(const fs::path& cache) {
  std::vector<CacheEntry> entries;
  for (const File& file : files_with(entry_extension, cache)) {
    const std::string key = file.path.stem();
    if (const auto record = read_record(key, cache)) {
      entries.push_back(
          {.key = key, .name = record->at("name"), .target = record->at("target"), .bytes = file.bytes});
    }
  }
  return entries;
}

int64_t clear_cache() {
  return std::ranges::count_if(files_with(entry_extension),
                               [](const File& file) { return fs::remove(file.path); });
}

std::optional<Binary> read_cache(const std::string& key) {
  for (const fs::path& prebuilt : prebuilt_directories()) {
    if (const auto record = read_record(key, prebuilt)) return to_binary(*record);
  }
  const auto record = read_record(key, cache_directory());
  if (!record) return std::nullopt;
  std::error_code read_only;
  fs::last_write_time(entry_path(key), fs::file_time_type::clock::now(), read_only);
  return to_binary(*record);
}

bool write_cache(const std::string& key, const std::string& name, const std::string& target,
                 const Binary& binary) {
  const int64_t limit = size_limit();
  std::string record;
  json::to_msgpack({{"name", name}, {"target", target}, {"bytes", binary.bytes}, {"log", binary.log}},
                   record);
  try {
    fs::create_directories(cache_directory());
    ::mkdir(kernel_folder().c_str(), S_IRWXU);
    base::write_file_atomically(entry_path(key), digest(key + record) + record,
                                fs::perms::owner_read | fs::perms::owner_write);
    trim(limit);
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace kukri::jit
