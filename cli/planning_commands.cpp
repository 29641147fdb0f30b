// `kukri explain`, `kukri tune` and `kukri cache`: seeing, tuning and preparing what a product will run.
#include <unistd.h>

#include <iostream>
#include <memory>

#include <fmt/format.h>
#include <kukri/planning.hpp>

#include "commands.hpp"
#include "jit/cache.hpp"
#include "jit/compile.hpp"
#include "problem_flags.hpp"

namespace kukri::cli {
namespace {

void run_explain(const Problem& problem) {
  HostMemory memory;
  const std::string text = explain(make_call(problem, describe_operands(problem, memory))).text;
  fmt::print("{}{}", text, text.ends_with('\n') ? "" : "\n");
}

/// A terminal gets one line, redrawn. A log gets a line for each step.
void draw_progress(int done, int total) {
  constexpr int width = 40;
  const bool redraws = isatty(STDERR_FILENO) != 0 && done < total;
  const std::string filled(total == 0 ? width : width * done / total, '#');
  std::cerr << fmt::format("[{:.<{}}] {}/{}{}", filled, width, done, total, redraws ? '\r' : '\n');
}

void run_tune(const Problem& problem, int count) {
  HostMemory memory;
  const Operands operands = describe_operands(problem, memory);
  const Tuning tuning = tune(make_call(problem, operands), draw_progress, count);
  if (tuning.candidates.empty()) {
    fmt::print("The result is empty, so there is nothing to tune.\n");
    return;
  }
  for (const Candidate& candidate : tuning.candidates) {
    fmt::print("{:>40}  {}\n", speed_text(problem, operands, candidate.seconds), to_string(candidate.config));
  }
  fmt::print(
      "Stored the first. It has {:.2f} times the speed of the planner's choice, which took {:.1f} µs.\n",
      tuning.default_seconds / tuning.candidates[0].seconds, tuning.default_seconds * 1e6);
}

void list_kernels() {
  const std::vector<jit::CacheEntry> entries = jit::list_cache();
  int64_t bytes = 0;
  for (const jit::CacheEntry& entry : entries) {
    fmt::print("{:.8}  {:<14}{:>6} KiB  {}\n", entry.key, entry.target, ceil_div(entry.bytes, 1024),
               entry.name);
    bytes += entry.bytes;
  }
  fmt::print("Kernels in {}: {} ({} KiB)\n", jit::cache_directory().string(), entries.size(),
             ceil_div(bytes, 1024));
}

void warm_kernels(const Problem& problem) {
  HostMemory memory;
  const int64_t compiles_before = jit::compile_count();
  const std::vector<std::string> names = warm(make_call(problem, describe_operands(problem, memory)));
  for (const std::string& name : names) fmt::print("{}\n", name);
  fmt::print("Kernels ready: {} ({} compiled now)\n", names.size(), jit::compile_count() - compiles_before);
}

}  // namespace

void add_explain_command(CLI::App& app) {
  add_problem_command(app, "explain",
                      "Print a product's plan, its estimated time and the runners-up; needs no GPU",
                      run_explain);
}

void add_tune_command(CLI::App& app) {
  const auto count = std::make_shared<int>(32);
  add_problem_command(app, "tune",
                      "Time a product's candidates on the GPU, and store the winner for later calls",
                      [count](const Problem& problem) { run_tune(problem, *count); })
      .add_option("--candidates", *count, "How many of the likeliest to time (32)")
      ->check(CLI::Range(1, 10'000));
}

void add_cache_command(CLI::App& app) {
  CLI::App* cache = app.add_subcommand("cache", "List, warm or clear the cache of compiled kernels")
                        ->require_subcommand(0, 1);
  cache->callback([cache] {
    if (cache->get_subcommands().empty()) list_kernels();
  });
  cache->add_subcommand("list", "List the kernels, most recently used first")->callback(list_kernels);
  add_problem_command(*cache, "warm", "Compile what a product needs for every M up to its own; needs no GPU",
                      warm_kernels);
  CLI::App* clear = cache->add_subcommand("clear", "Remove the kernels");
  const CLI::Option* tuning =
      clear->add_flag("--tuning")->description("Also forget the winners that `kukri tune` stored");
  clear->callback([tuning] {
    fmt::print("Kernels removed: {}\n", jit::clear_cache());
    if (tuning->count() > 0) fmt::print("Tuned plans removed: {}\n", clear_tuning());
  });
}

}  // namespace kukri::cli
