#include "cli.hpp"

#include <CLI/CLI.hpp>

namespace kukri::cli {

int run(int argc, const char* const* argv) {
  CLI::App app("Kukri: GPU matrix products.", "kukri");
  CLI11_PARSE(app, argc, argv);
  return 0;
}

}  // namespace kukri::cli
