// An entry is one file: a checksum, then a MessagePack record. Renaming publishes it, so processes share
// the cache with no locks.
#include "jit/cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <mutex>
#include <set>
#include <stdexcept>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/descriptor.hpp"
#include "base/environment.hpp"
#include "base/files.hpp"
#include "base/trace.hpp"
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
/// Warns once for each cache.
bool trusted(const struct stat& status, const fs::path& path, const fs::path& cache) {
  const bool is_ours = status.st_uid == ::geteuid() || status.st_uid == 0;
  if (is_ours && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) return true;
  static std::mutex mutex;
  static std::set<fs::path> warned;
  std::unique_lock lock(mutex);
  if (warned.insert(cache).second) {
    lock.unlock();
    base::warn(fmt::format("ignoring {}, which holds code and which {}.", path.string(),
                           is_ours ? "others can write. Run chmod -R go-w on it"
                                   : "another user owns. Set KUKRI_CACHE_DIR to a folder of your own"));
  }
  return false;
}

/// A folder that is not there yet has nothing to distrust.
bool trusted_folder(const fs::path& cache) {
  const fs::path folder = kernel_folder(cache);
  struct stat status{};
  return ::stat(folder.c_str(), &status) != 0 || trusted(status, folder, cache);
}

std::optional<json> parse_record(const std::string& record) {
  json parsed = json::from_msgpack(record);
  const auto is_text = [&](const char* field) { return parsed.at(field).is_string(); };
  if (!std::ranges::all_of(std::array{"name", "target", "bytes", "log"}, is_text)) return std::nullopt;
  return std::make_optional(std::move(parsed));
}

std::optional<json> read_record(const std::string& key, const fs::path& cache) {
  if (!trusted_folder(cache)) return std::nullopt;
  try {
    const fs::path path = entry_path(key, cache);
    const base::Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), key);
    struct stat status{};
    if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || !trusted(status, path, cache))
      return std::nullopt;
    const std::string bytes = file.read_all();
    const std::string record = bytes.substr(std::min(digest_length, bytes.size()));
    if (!bytes.starts_with(digest(key + record))) return std::nullopt;
    return parse_record(record);
  } catch (const std::system_error&) {
    return std::nullopt;
  } catch (const json::exception&) {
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

void write_cache(const std::string& key, const std::string& name, const std::string& target,
                 const Binary& binary) {
  const int64_t limit = size_limit();
  std::string record;
  json::to_msgpack({{"name", name}, {"target", target}, {"bytes", binary.bytes}, {"log", binary.log}},
                   record);
  fs::create_directories(cache_directory());
  if (::mkdir(kernel_folder().c_str(), S_IRWXU) != 0 && errno != EEXIST) base::throw_system_error("mkdir");
  if (!trusted_folder(cache_directory())) return;
  base::write_file_atomically(entry_path(key), digest(key + record) + record,
                              fs::perms::owner_read | fs::perms::owner_write);
  trim(limit);
}

}  // namespace kukri::jit
