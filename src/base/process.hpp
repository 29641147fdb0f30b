// Runs another program, with no shell between.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kukri::base {

struct ProcessResult {
  bool succeeded = false;
  std::string output;  ///< Its stdout and stderr together.
};

/// Runs the program at path `command[0]` in `folder`, and waits for it.
ProcessResult run_process(const std::vector<std::string>& command, const std::filesystem::path& folder);

}  // namespace kukri::base
