// Showing what Kukri does: lines on stderr, and ranges in a profiler's timeline.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace kukri::base {

/// A line that stderr cannot take, as on a full disk, is lost and fails nothing.
void print_line(std::string_view line);

/// Tells the handler, or without one stderr. The handler may wait for Python's lock, so hold no other.
void warn(const std::string& message);
void set_warning_handler(std::function<void(const std::string&)> handler);

/// Prints only if KUKRI_LOG is set.
void log(std::string_view line);

/// Whether this build has NVTX, without which a ProfilerRange does nothing.
bool has_profiler_ranges();

/// An NVTX range in the domain "kukri", for as long as it lives.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name);
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange();
};

}  // namespace kukri::base
