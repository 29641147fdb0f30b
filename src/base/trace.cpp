#include "base/trace.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <mutex>

#include "base/environment.hpp"

#ifdef KUKRI_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace kukri::base {
namespace {

std::mutex warning_mutex;
std::function<void(const std::string&)> warning_handler;

}  // namespace

void print_line(std::string_view line) { std::fputs(fmt::format("{}\n", line).c_str(), stderr); }

void warn(const std::string& message) {
  std::unique_lock lock(warning_mutex);
  const auto handler = warning_handler;
  lock.unlock();
  handler ? handler(message) : print_line(fmt::format("kukri: warning: {}", message));
}

void set_warning_handler(std::function<void(const std::string&)> handler) {
  const std::scoped_lock lock(warning_mutex);
  warning_handler = std::move(handler);
}

void log(std::string_view line) {
  if (environment_variable("KUKRI_LOG").value_or("0") != "0") print_line(fmt::format("kukri: {}", line));
}

#ifdef KUKRI_NVTX

namespace {

nvtxDomainHandle_t domain() {
  static const nvtxDomainHandle_t kukri = nvtxDomainCreateA("kukri");
  return kukri;
}

}  // namespace

bool has_profiler_ranges() { return true; }

ProfilerRange::ProfilerRange(const char* name) {
  const nvtxEventAttributes_t range{.version = NVTX_VERSION,
                                    .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                    .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                    .message = {.ascii = name}};
  nvtxDomainRangePushEx(domain(), &range);
}

ProfilerRange::~ProfilerRange() { nvtxDomainRangePop(domain()); }

#else

bool has_profiler_ranges() { return false; }
ProfilerRange::ProfilerRange(const char* /*name*/) {}
ProfilerRange::~ProfilerRange() = default;

#endif

}  // namespace kukri::base
