#include "jit/compile.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <chrono>
#include <future>
#include <map>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <system_error>

#include <fmt/format.h>

#include "base/interrupt.hpp"
#include "base/parallel.hpp"
#include "base/trace.hpp"
#include "jit/cache.hpp"
#include "jit/compiler.hpp"
#include "jit/digest.hpp"
#include "jit/embedded_headers.hpp"

namespace kukri::jit {
namespace {

std::atomic<int64_t> compiles;

void check_name(const std::string& name) {
  const auto is_word = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (name.empty() || !std::ranges::all_of(name, is_word)) {
    throw std::invalid_argument(fmt::format("kernel name = \"{}\" is not a C++ identifier.", name));
  }
}

/// The key covers the embedded headers. A file from anywhere else could change without changing the key.
void check_includes(const Source& source) {
  std::istringstream lines(source.text);
  for (std::string line; std::getline(lines, line);) {
    std::string directive = line;
    std::erase_if(directive, [](unsigned char letter) { return std::isspace(letter) != 0; });
    if (!directive.starts_with("#include")) continue;
    const std::string included = directive.substr(std::string_view("#include").size());
    const auto is_included = [&](const Header& header) { return included.find(header.name) == 1; };
    if (std::ranges::none_of(embedded_headers(), is_included)) {
      throw std::invalid_argument(
          fmt::format("{} has `{}`, which is not one of Kukri's device headers. Put that file's text in the "
                      "source instead.",
                      source.name, line));
    }
  }
}

std::string cache_key(const Source& source, const Compiler& compiler) {
  static const std::string headers = [] {
    std::string digests;
    for (const Header& header : embedded_headers()) digests += header.name + digest(header.text);
    return digest(digests);
  }();
  return digest(fmt::format("{}\n{}\n{}\n{}\n{}", compiler.identity, compiler.target_name, headers,
                            source.name, source.text));
}

Binary fetch_or_compile(const std::string& key, const Source& source, const Compiler& compiler) {
  if (auto cached = read_cache(key)) {
    base::log(fmt::format("found {} for {} in the cache", source.name, compiler.target_name));
    return std::move(*cached);
  }
  check_name(source.name);
  check_includes(source);
  ++compiles;
  const base::ProfilerRange range(("compile " + source.name).c_str());
  const auto start = std::chrono::steady_clock::now();
  Binary binary = compiler.run(source);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  base::log(fmt::format("compiled {} for {} in {:.2f} s", source.name, compiler.target_name, taken.count()));
  try {
    write_cache(key, source.name, compiler.target_name, binary);
  } catch (const std::system_error& error) {
    static std::atomic_flag warned;
    if (!warned.test_and_set()) {
      base::warn(
          fmt::format("cannot write to {} ({}), so kernels are compiled on every run. Set "
                      "KUKRI_CACHE_DIR to a folder that you can write.",
                      cache_directory().string(), error.code().message()));
    }
  }
  return binary;
}

}  // namespace

Binary compile(const Source& source, const Target& target) {
  static std::mutex mutex;
  // By process too: a forked child lacks the thread that would finish its parent's compile.
  static std::map<std::pair<pid_t, std::string>, std::shared_future<Binary>> under_way;

  const Compiler compiler = target.emulated ? host_compiler(target) : gpu_compiler(target);
  const std::string key = cache_key(source, compiler);
  std::packaged_task<Binary()> task([&] { return fetch_or_compile(key, source, compiler); });

  std::unique_lock lock(mutex);
  const auto [entry, is_first] = under_way.try_emplace({::getpid(), key}, task.get_future());
  const std::shared_future<Binary> result = entry->second;
  lock.unlock();
  if (is_first) {
    task();
    const std::scoped_lock again(mutex);
    under_way.erase(entry);
  }
  base::poll_interrupt();
  return result.get();
}

void compile_all(std::span<const Source> sources, const Target& target) {
  base::parallel_for(sources.size(), [&](size_t index) { compile(sources[index], target); });
}

int64_t compile_count() { return compiles; }

}  // namespace kukri::jit
