#include "base/environment.hpp"

#include <unistd.h>

#include <cstdlib>
#include <sstream>

namespace kukri::base {

namespace fs = std::filesystem;

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::vector<fs::path> search_path(const char* name) {
  std::vector<fs::path> folders;
  std::istringstream list(environment_variable(name).value_or(""));
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

std::optional<fs::path> find_program(const std::string& name) {
  const bool has_folder = name.find('/') != std::string::npos;
  for (const fs::path& folder : has_folder ? std::vector<fs::path>{""} : search_path("PATH")) {
    const fs::path program = folder / name;
    if (::access(program.c_str(), X_OK) == 0 && fs::is_regular_file(program)) return fs::absolute(program);
  }
  return std::nullopt;
}

}  // namespace kukri::base
