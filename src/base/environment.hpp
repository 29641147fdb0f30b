// Environment variables. One that is empty counts as unset.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kukri::base {

std::optional<std::string> environment_variable(const char* name);

/// The folders in a variable such as PATH.
std::vector<std::filesystem::path> search_path(const char* name);

/// The absolute path of a program: `name` itself if it has a slash, else the first match on PATH.
std::optional<std::filesystem::path> find_program(const std::string& name);

}  // namespace kukri::base
