// The two compilers behind jit::compile.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "jit/compile.hpp"

namespace kukri::jit {

/// A compiler, set up for one target. Getting one is quick: nothing is loaded or started before `run`.
struct Compiler {
  std::string target_name;
  std::string identity;  ///< Changes whenever the compiler or its options do.
  std::function<Binary(const Source&)> run;
};

Compiler gpu_compiler(const Target& target);
Compiler host_compiler(const Target& target);

/// The program behind `host_compiler`. Throws std::runtime_error, saying how to get one, if there is none.
std::filesystem::path find_host_compiler();

}  // namespace kukri::jit
