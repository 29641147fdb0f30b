#include "device/emulated_device.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <new>
#include <sstream>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/environment.hpp"
#include "base/trace.hpp"
#include "device/emulated_source_lines.hpp"
#include "emulator/launch.hpp"
#include "emulator/tensor_map.hpp"
#include "jit/compile.hpp"
#include "jit/shared_object.hpp"

namespace kukri::device {
namespace {

struct Options {
  int arch = 90;
  int sms = 8;  // Few, so that small problems take several waves.
  emulator::Settings settings;
  bool print_banks = false;
};

bool apply_word(std::string_view word, Options& options) {
  using enum emulator::Timing;
  using enum emulator::Order;
  emulator::Settings& settings = options.settings;
  const auto* const arch =
      std::ranges::find(generations, word, [](int number) { return fmt::format("sm{}", number); });
  if (arch != generations.end()) {
    options.arch = *arch;
  } else if (word == "late" || word == "early") {
    settings.timing = word == "late" ? late : early;
  } else if (word == "forward" || word == "reversed" || word == "shuffled") {
    settings.order = word == "forward" ? forward : word == "reversed" ? reversed : shuffled;
  } else if (word == "checked" || word == "banks") {
    settings.checked = true;
    options.print_banks |= word == "banks";
  } else {
    const auto [end, error] = std::from_chars(word.begin(), word.end(), options.sms);
    return error == std::errc{} && end == word.end() && options.sms >= 1 && options.sms <= 1024;
  }
  return true;
}

/// Errors quote `argument` and its whole `value`. The words start at `first`.
void apply_words(std::string_view argument, std::string_view value, size_t first, Options& options) {
  std::istringstream words(std::string(value.substr(first)) + ':');
  for (std::string word; std::getline(words, word, ':');) {
    if (apply_word(word, options)) continue;
    throw std::invalid_argument(fmt::format(
        "{} = \"{}\" has the unknown word \"{}\". The emulator knows sm{}; a number of SMs from 1 to "
        "1024; late or early; forward, reversed or shuffled; checked; and banks.",
        argument, value, word, fmt::join(generations, ", sm")));
  }
}

Spec emulated_spec(int arch, int sms) {
  Spec spec = typical_gpu(arch);
  spec.name = fmt::format("emulated sm{}", arch);
  if (sms != spec.sms) {
    for (int size = 1; size < std::ssize(spec.cluster_sms) && spec.cluster_sms[size] > 0; ++size)
      spec.cluster_sms[size] = sms / size * size;
  }
  spec.sms = sms;
  return spec;
}

struct LoadedKernel : Kernel {
  std::string name;
  std::string binary;  // Kept, when checked, for its line tables.
  const arch::EmulatedKernel* entry = nullptr;
};

using TrafficByKernel = std::map<const LoadedKernel*, emulator::BankTrafficBySite>;

std::vector<BankConflicts> by_source_line(const TrafficByKernel& traffic) {
  std::map<std::string, BankConflicts> totals;
  for (const auto& [kernel, by_site] : traffic) {
    std::vector<emulator::Site> sites;
    for (const auto& entry : by_site) sites.push_back(entry.first);
    const std::vector<std::string> lines = source_lines(kernel->binary, sites);
    for (size_t i = 0; i < sites.size(); ++i) {
      BankConflicts& total = totals.try_emplace(lines[i], BankConflicts{lines[i]}).first->second;
      total.requests += by_site.at(sites[i]).requests;
      total.conflicts += by_site.at(sites[i]).conflicts;
    }
  }
  std::vector<BankConflicts> sorted;
  sorted.reserve(totals.size());
  for (const auto& entry : totals) sorted.push_back(entry.second);
  std::ranges::stable_sort(sorted, std::greater{}, &BankConflicts::conflicts);
  return sorted;
}

/// Launches end before they return, so each host thread is a stream of its own.
std::vector<uint32_t>& thread_counters() {
  thread_local std::vector<uint32_t> counters(counter_count);
  return counters;
}

class EmulatedDevice final : public Device {
 public:
  explicit EmulatedDevice(const Options& options)
      : options_(options), spec_(emulated_spec(options.arch, options.sms)) {}

  const Spec& spec() const override { return spec_; }
  jit::Target target() const override { return {.arch = spec_.arch, .emulated = true, .checked = checked()}; }

  const Kernel& load(const jit::Source& source) override {
    const std::pair key{source.name, source.text};
    {
      const std::scoped_lock lock(mutex_);
      if (const auto found = kernels_.find(key); found != kernels_.end()) return found->second;
    }
    jit::Binary binary = jit::compile(source, target());
    LoadedKernel kernel;
    kernel.name = source.name;
    kernel.entry = static_cast<const arch::EmulatedKernel*>(
        jit::SharedObject::from_bytes(binary.bytes).symbol("kukri_emulated_kernel"));
    emulator::attach(*kernel.entry);
    if (checked()) kernel.binary = std::move(binary.bytes);
    const std::scoped_lock lock(mutex_);
    return kernels_.try_emplace(key, std::move(kernel)).first->second;
  }

  void launch(const Kernel& kernel, const Launch& launch, void** arguments) override {
    const auto& loaded = dynamic_cast<const LoadedKernel&>(kernel);
    emulator::Launch job{.kernel = loaded.entry,
                         .name = loaded.name,
                         .arguments = arguments,
                         .grid = launch.grid,
                         .threads = launch.threads,
                         .cluster = launch.cluster,
                         .shared_bytes = launch.shared_bytes,
                         .most_shared_bytes = spec_.shared_bytes,
                         .settings = options_.settings};
    if (checked()) {
      job.source_line = [&](emulator::Site site) { return source_lines(loaded.binary, {&site, 1})[0]; };
      const std::scoped_lock lock(mutex_);
      job.allocations = allocations_;
    }
    try {
      add_traffic(loaded, emulator::run(job));
    } catch (const emulator::NestedLaunch&) {
      throw;
    } catch (...) {
      std::ranges::fill(thread_counters(), 0);  // The kernel never got to reset them.
      throw;
    }
  }

  arch::TensorMap encode(const TensorMapSpec& map) override { return emulator::encode(map); }

  Buffer scratch(int64_t bytes, void* /*stream*/) override { return allocate(bytes); }
  uint32_t* counters(void* /*stream*/) override { return thread_counters().data(); }

  uint32_t* status(void* /*stream*/) override {
    thread_local std::map<const Device*, uint32_t> words;
    return &words[this];
  }

  uint32_t* graph_status() override { return &graph_status_; }

  Buffer allocate(int64_t bytes) override {
    constexpr std::align_val_t alignment{256};
    const int64_t guard = checked() ? emulator::guard_bytes : 0;
    auto* start = static_cast<unsigned char*>(::operator new(bytes + 2 * guard, alignment));
    // Poisoning all of a huge allocation would make the system find pages for it.
    std::memset(start + guard, emulator::poison, std::min(bytes, int64_t{256} << 20));
    const auto address = reinterpret_cast<uintptr_t>(start + guard);
    const std::scoped_lock lock(mutex_);
    allocations_[address] = bytes;
    return {start + guard, [=, this](void* /*data*/) {
              const std::scoped_lock release_lock(mutex_);
              allocations_.erase(address);
              ::operator delete(start, alignment);
            }};
  }

  void copy(void* to, const void* from, int64_t bytes, void* /*stream*/) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  void copy(const StridedCopy& rows, void* stream) override {
    for (int64_t row = 0; row < rows.rows; ++row) {
      copy(static_cast<char*>(rows.to) + row * rows.to_pitch,
           static_cast<const char*>(rows.from) + row * rows.from_pitch, rows.row_bytes, stream);
    }
  }

  void synchronize(void* /*stream*/) override {}

  /// One run each: these times say nothing about a GPU, so are not worth refining.
  std::vector<double> time(std::span<const Work> candidates) override {
    std::vector<double> seconds;
    for (const Work& work : candidates) {
      const auto start = std::chrono::steady_clock::now();
      work(nullptr);
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return seconds;
  }

  TrafficByKernel take_traffic() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(traffic_, {});
  }

 private:
  bool checked() const { return options_.settings.checked; }

  void add_traffic(const LoadedKernel& kernel, const emulator::BankTrafficBySite& traffic) {
    if (options_.print_banks) {
      for (const auto& [line, requests, conflicts] : by_source_line({{&kernel, traffic}})) {
        base::print_line(fmt::format("{}: {} bank conflicts in {} requests at {}", kernel.name, conflicts,
                                     requests, line));
      }
    }
    const std::scoped_lock lock(mutex_);
    for (const auto& [site, counts] : traffic) {
      traffic_[&kernel][site].requests += counts.requests;
      traffic_[&kernel][site].conflicts += counts.conflicts;
    }
  }

  Options options_;
  Spec spec_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, LoadedKernel> kernels_;
  std::map<uintptr_t, int64_t> allocations_;
  TrafficByKernel traffic_;
  uint32_t graph_status_ = 0;
};

}  // namespace

std::unique_ptr<Device> make_emulated_device(std::string_view name) {
  constexpr std::string_view prefix = "emulator:";
  Options options;
  if (const auto words = base::environment_variable("KUKRI_EMULATOR"))
    apply_words("KUKRI_EMULATOR", *words, 0, options);
  if (name != "emulator") apply_words("device", name, name.starts_with(prefix) ? prefix.size() : 0, options);
  return std::make_unique<EmulatedDevice>(options);
}

std::vector<BankConflicts> take_bank_conflicts(Device& device) {
  if (!device.target().checked) {
    throw std::invalid_argument(
        fmt::format("device = {} counts no bank conflicts. Use \"emulator:checked\".", device.spec().name));
  }
  return by_source_line(dynamic_cast<EmulatedDevice&>(device).take_traffic());
}

}  // namespace kukri::device
