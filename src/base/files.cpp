#include "base/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <random>
#include <system_error>

#include "base/descriptor.hpp"

namespace kukri::base {

namespace fs = std::filesystem;

std::string read_file(const fs::path& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC), "cannot read " + path.string()).read_all();
}

void write_file_atomically(const fs::path& path, std::string_view bytes, fs::perms permissions) {
  const std::string failure = "cannot write " + path.string();
  const fs::path partial =
      path.parent_path() / (std::to_string(std::random_device()()) + std::string(partial_extension));
  const Descriptor file(
      ::open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, static_cast<mode_t>(permissions)),
      failure);
  try {
    file.write_all(bytes);
    if (::rename(partial.c_str(), path.c_str()) != 0) throw_system_error(failure);
  } catch (const std::system_error&) {
    ::unlink(partial.c_str());
    throw;
  }
}

void write_output_file(const fs::path& path, std::string_view bytes) {
  std::error_code missing;
  const fs::file_status status = fs::status(path, missing);
  if (missing) {
    write_file_atomically(path, bytes);
    return;
  }
  // A rename alone would replace even a read-only file.
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC), "cannot write " + path.string());
  if (fs::is_regular_file(status)) {
    write_file_atomically(fs::canonical(path), bytes, status.permissions());
  } else {
    file.write_all(bytes);
  }
}

TemporaryDirectory::TemporaryDirectory() {
  std::string pattern = fs::temp_directory_path() / "kukri-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    throw_system_error("cannot create " + pattern + " (set TMPDIR to a folder that you can write)");
  }
  path_ = fs::absolute(pattern);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace kukri::base
