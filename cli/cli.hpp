// The `kukri` command.
#pragma once

namespace kukri::cli {

/// Takes main()'s arguments and returns its exit status. Errors go to stderr; nothing is thrown.
int run(int argc, const char* const* argv);

}  // namespace kukri::cli
