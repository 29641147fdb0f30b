#include "cli.hpp"

#include <iostream>

#include "commands.hpp"

namespace kukri::cli {

int run(int argc, const char* const* argv) {
  CLI::App app("Kukri: matrix products and convolutions on NVIDIA GPUs, or on an emulator of them.", "kukri");
  app.set_version_flag("--version", "kukri " KUKRI_VERSION);
  app.require_subcommand(0, 1);
  add_gemm_command(app);
  add_conv_command(app);
  add_explain_command(app);
  add_tune_command(app);
  add_cache_command(app);
  add_info_command(app);
  add_layout_command(app);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) std::cout << app.help();
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  } catch (const std::bad_alloc&) {
    std::cerr << "kukri: out of memory. Try a smaller problem.\n";
  } catch (const std::exception& error) {
    std::cerr << "kukri: " << error.what() << '\n';
  }
  return 1;
}

}  // namespace kukri::cli
