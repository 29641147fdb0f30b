// The flags that describe a Problem.
#pragma once

#include <functional>
#include <string>

#include <CLI/CLI.hpp>

#include "problem.hpp"

namespace kukri::cli {

enum class Takes : uint8_t { products, convolutions, both };

/// Adds a subcommand that takes a problem's flags, and calls `run` with what they say.
CLI::App& add_problem_command(CLI::App& parent, const std::string& name, const std::string& description,
                              const std::function<void(const Problem&)>& run, Takes takes = Takes::both);

}  // namespace kukri::cli
