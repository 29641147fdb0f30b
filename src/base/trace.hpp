// Showing what Kukri does: lines on stderr, and ranges in a profiler's timeline.
#pragma once

#include <string_view>

namespace kukri::base {

/// A line that stderr cannot take, as on a full disk, is lost and fails nothing.
void print_line(std::string_view line);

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
