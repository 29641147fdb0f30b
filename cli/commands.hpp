// The subcommands. Each reports failure by throwing.
#pragma once

#include <CLI/CLI.hpp>

namespace kukri::cli {

void add_gemm_command(CLI::App& app);
void add_conv_command(CLI::App& app);
void add_explain_command(CLI::App& app);
void add_tune_command(CLI::App& app);
void add_cache_command(CLI::App& app);
void add_info_command(CLI::App& app);
void add_layout_command(CLI::App& app);

}  // namespace kukri::cli
