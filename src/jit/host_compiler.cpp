// Compiles a kernel to a shared object for the emulator, with the machine's C++ compiler.
#include <filesystem>
#include <stdexcept>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "base/process.hpp"
#include "jit/compiler.hpp"
#include "jit/digest.hpp"
#include "jit/embedded_headers.hpp"

namespace kukri::jit {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> compile_options(const Target& target) {
  // Kernels pun types as CUDA code does, and must round as they do on the GPU.
  std::vector<std::string> options{"-std=c++20",           "-O1",      "-ffp-contract=off",
                                   "-fno-strict-aliasing", "-fPIC",    "-fvisibility=hidden",
                                   "-Wno-psabi",           "-Iinclude"};
  options.push_back(fmt::format("-DKUKRI_EMULATED_ARCH={}", target.arch));
  if (target.checked) {
    // The sanitizer's hooks report each access. Line tables and whole stacks say where it was made.
    options.insert(options.end(),
                   {"-DKUKRI_CHECKED", "-fsanitize=thread", "-g1", "-fno-optimize-sibling-calls"});
  }
  return options;
}

Binary run_host_compiler(const fs::path& compiler, const std::vector<std::string>& options,
                         const Source& source) {
  const base::TemporaryDirectory folder;
  for (const Header& header : embedded_headers()) {
    const fs::path path = folder.path() / "include" / header.name;
    fs::create_directories(path.parent_path());
    base::write_file_atomically(path, header.text);
  }
  base::write_file_atomically(folder.path() / "kernel.cpp",
                              fmt::format("{}\nKUKRI_EMULATED_ENTRY({})\n", source.text, source.name));

  const auto run = [&](std::vector<std::string> command) {
    command.insert(command.begin(), compiler);
    const base::ProcessResult result = base::run_process(command, folder.path());
    if (!result.succeeded) {
      throw std::runtime_error(
          fmt::format("{} could not compile {}:\n{}", compiler.string(), source.name, result.output));
    }
    return result.output;
  };
  std::vector<std::string> compile = options;
  compile.insert(compile.end(), {"-c", "kernel.cpp", "-o", "kernel.o"});
  const std::string log = run(compile);
  // Linking is a step of its own to keep the sanitizer's runtime out: the emulator takes its place.
  run({"-shared", "kernel.o", "-o", "kernel.so"});
  return {.bytes = base::read_file(folder.path() / "kernel.so"), .log = log};
}

}  // namespace

fs::path find_host_compiler() {
  if (const auto chosen = base::environment_variable("KUKRI_CXX")) {
    if (const auto program = base::find_program(*chosen)) return *program;
    throw std::runtime_error(fmt::format(
        "KUKRI_CXX = {} is not a program. Set it to a C++20 compiler, or unset it to use c++.", *chosen));
  }
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (const auto program = base::find_program(name)) return *program;
  }
  throw std::runtime_error(
      "the emulator needs a C++20 compiler, and PATH has no c++, g++ or clang++. Install one, or set "
      "KUKRI_CXX to its path.");
}

Compiler host_compiler(const Target& target) {
  const fs::path compiler = find_host_compiler();
  const std::vector<std::string> options = compile_options(target);
  // A wrapper such as ccache is one program under several compilers' names, so the name counts too.
  return {.target_name = fmt::format("emulator:sm{}", target.arch),
          .identity = fmt::format("{} {} {}", compiler.filename().string(), program_digest(compiler),
                                  fmt::join(options, " ")),
          .run = [=](const Source& source) { return run_host_compiler(compiler, options, source); }};
}

}  // namespace kukri::jit
