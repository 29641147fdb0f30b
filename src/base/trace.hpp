// Showing what Kukri does: lines on stderr if KUKRI_LOG is set, and ranges in a profiler's timeline.
#pragma once

#include <string_view>

namespace kukri::base {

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
