// Whole-file reads and writes. Failures throw std::runtime_error with the path and the system's reason.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace kukri::base {

std::string read_file(const std::filesystem::path& path);

/// A reader sees the old file or the whole new one, never a part. On failure the old one survives.
/// The process's umask applies to `permissions`.
void write_file_atomically(const std::filesystem::path& path, std::string_view bytes,
                           std::filesystem::perms permissions = std::filesystem::perms{0666});

/// Writes a file that the user named: atomically, through links, and keeping its permissions. A pipe or a
/// device such as /dev/null is written to, not replaced.
void write_output_file(const std::filesystem::path& path, std::string_view bytes);

/// What the names of half-written files end with. Only a killed process leaves one behind.
inline constexpr std::string_view partial_extension = ".kukri-partial";

/// A new folder, private to this user, removed with its contents when the object goes.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace kukri::base
