// `kukri layout`: evaluates layout expressions, and draws them.
#include <fmt/format.h>

#include <iostream>
#include <memory>

#include "base/files.hpp"
#include "commands.hpp"
#include "layout/banks.hpp"
#include "layout/functions.hpp"
#include "layout/parser.hpp"
#include "layout/views.hpp"

namespace kukri::cli {
namespace {

using namespace kukri::layout;

struct LayoutOptions {
  std::optional<std::string> expression, svg, threads, atom, access;
  std::string projection = "1";
  std::optional<int> element_bytes;
  int vector = 1;
  bool table = false, swizzle = false;

  [[nodiscard]] bool draws() const { return table || svg || threads || atom || element_bytes; }
};

/// A line that fails prints `error`, so that answers stay level with their questions.
void evaluate_lines() {
  int number = 0, failures = 0;
  for (std::string line; std::getline(std::cin, line);) {
    if (++number == 1 && line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    const size_t first = line.find_first_not_of(" \t\r");
    if (first == std::string::npos || line[first] == '#') continue;
    try {
      std::cout << to_text(evaluate(line)) << '\n';
    } catch (const std::invalid_argument& error) {
      ++failures;
      std::cout << "error\n";
      std::cerr << fmt::format("line {}: {}\n", number, error.what());
    }
  }
  if (failures > 0) throw std::invalid_argument(fmt::format("{} of {} lines failed", failures, number));
}

Picture picture_of(const LayoutOptions& options) {
  if (options.atom) return mma_view(*options.atom);
  const Placed tile = as_placed(evaluate(*options.expression));
  if (options.threads) {
    return {partition_view(tile.layout, parse_layout(*options.threads),
                           as_integers(evaluate(options.projection)))};
  }
  return {options.element_bytes ? bank_view(tile, *options.element_bytes) : offset_view(tile)};
}

std::string report_of(const LayoutOptions& options) {
  const Placed tile = as_placed(evaluate(*options.expression));
  const Layout pattern =
      options.access ? parse_layout(*options.access) : row_per_thread(tile.layout, options.vector);
  return conflict_report(tile, {pattern, *options.element_bytes});
}

void run_layout(const LayoutOptions& options) {
  if (!options.expression && !options.atom) {
    throw std::invalid_argument(
        "give an expression such as '(4,3):(3,1)', '-' to read them a line each, or --mma");
  }
  if (options.expression == "-") {
    if (options.draws())
      throw std::invalid_argument("'-' only evaluates; to draw, give the expression itself");
    evaluate_lines();
    return;
  }
  if (!options.draws()) {
    std::cout << to_text(evaluate(*options.expression)) << '\n';
    return;
  }
  // The report comes first, so that a refused access writes no file.
  const std::string report = options.swizzle ? report_of(options) : "";
  if (options.svg == "-") {
    std::cout << as_svg(picture_of(options));
  } else if (options.svg) {
    base::write_file_atomically(*options.svg, as_svg(picture_of(options)));
  }
  if (options.table || (!options.svg && !options.swizzle)) std::cout << as_table(picture_of(options));
  std::cout << report;
}

std::string list_of_functions() {
  std::string text = "Functions:";
  for (const layout::Function& function : functions())
    text += fmt::format("\n  {}({})", function.name, function.parameters);
  return text;
}

}  // namespace

void add_layout_command(CLI::App& app) {
  const auto options = std::make_shared<LayoutOptions>();
  CLI::App* command = app.add_subcommand("layout", "Evaluate a layout expression, or draw it");
  auto* expression =
      command->add_option("expression", options->expression,
                          "Such as 'composition((4,3):(3,1),6:2)'; '-' reads one from each line");
  command->add_flag("--table", options->table, "Print a table of the offsets, or of the view chosen below");
  command->add_option("--svg", options->svg, "Write that table as a picture; '-' prints it")
      ->type_name("FILE");
  auto* threads =
      command->add_option("--threads", options->threads, "View: which of these threads gets each element")
          ->type_name("LAYOUT");
  command->add_option("--projection", options->projection, "The thread modes to use, such as '(1,X)'")
      ->needs(threads);
  auto* banks =
      command->add_option("--banks", options->element_bytes, "View: the banks, for elements of this size")
          ->type_name("BYTES")
          ->excludes(threads);
  command
      ->add_option("--mma", options->atom,
                   "View: the threads and values of an atom, such as SM80_16x8x16_F32F16F16F32_TN")
      ->type_name("ATOM")
      ->excludes(expression, threads, banks);
  auto* swizzle =
      command->add_flag("--swizzle", options->swizzle, "Count an access's conflicts, and propose a swizzle")
          ->needs(banks);
  auto* access = command
                     ->add_option("--access", options->access,
                                  "From (thread, vector element, instruction) to the tile's index; "
                                  "by default each thread walks one row")
                     ->type_name("LAYOUT")
                     ->needs(swizzle);
  command->add_option("--vector", options->vector, "Elements in each step of that walk")
      ->needs(swizzle)
      ->excludes(access);
  command->footer(list_of_functions());
  command->callback([options] { run_layout(*options); });
}

}  // namespace kukri::cli
