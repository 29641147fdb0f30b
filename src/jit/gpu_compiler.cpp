// Compiles a kernel with NVRTC: to a cubin, or to PTX for a GPU that it does not know.
#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "jit/compiler.hpp"
#include "jit/embedded_headers.hpp"
#include "jit/nvrtc_search.hpp"
#include "jit/shared_object.hpp"

namespace kukri::jit {
namespace {

struct Program;

/// The part of nvrtc.h that Kukri uses. Every function returns 0 on success.
struct Nvrtc {
  int (*create)(Program**, const char* text, const char* name, int header_count,
                const char* const* header_texts, const char* const* header_names);
  int (*destroy)(Program**);
  int (*compile)(Program*, int option_count, const char* const* options);
  int (*log_size)(Program*, size_t*);
  int (*log)(Program*, char*);
  int (*cubin_size)(Program*, size_t*);
  int (*cubin)(Program*, char*);
  int (*ptx_size)(Program*, size_t*);
  int (*ptx)(Program*, char*);
  int (*arch_count)(int*);
  int (*archs)(int*);
  const char* (*error_text)(int);

  explicit Nvrtc(const NvrtcLibrary& library) {
    // NVRTC asks the loader for its builtins by name, and a wheel's folder is on no search path.
    SharedObject::open(library.builtins);
    const SharedObject object = SharedObject::open(library.path);
    object.bind(create, "nvrtcCreateProgram");
    object.bind(destroy, "nvrtcDestroyProgram");
    object.bind(compile, "nvrtcCompileProgram");
    object.bind(log_size, "nvrtcGetProgramLogSize");
    object.bind(log, "nvrtcGetProgramLog");
    object.bind(cubin_size, "nvrtcGetCUBINSize");
    object.bind(cubin, "nvrtcGetCUBIN");
    object.bind(ptx_size, "nvrtcGetPTXSize");
    object.bind(ptx, "nvrtcGetPTX");
    object.bind(arch_count, "nvrtcGetNumSupportedArchs");
    object.bind(archs, "nvrtcGetSupportedArchs");
    object.bind(error_text, "nvrtcGetErrorString");
  }

  void check(int status) const {
    if (status != 0) throw std::runtime_error(fmt::format("NVRTC failed with {}", error_text(status)));
  }

  bool knows(int arch) const {
    int count = 0;
    check(arch_count(&count));
    std::vector<int> known(count);
    check(archs(known.data()));
    return std::ranges::count(known, arch) > 0;
  }

  std::string fetch(Program* program, int (*get_size)(Program*, size_t*), int (*get)(Program*, char*)) const {
    size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  }
};

Binary run_nvrtc(const Nvrtc& nvrtc, int arch, std::vector<std::string> options, const Source& source) {
  // The driver assembles PTX for a GPU that is newer than NVRTC. Hopper's has what dependent launch needs.
  const bool as_ptx = arch > 90 && !nvrtc.knows(arch);
  if (as_ptx) options[0] = "--gpu-architecture=compute_90";
  std::vector<const char*> header_names, header_texts, option_texts;
  for (const Header& header : embedded_headers()) {
    header_names.push_back(header.name);
    header_texts.push_back(header.text);
  }
  option_texts.reserve(options.size());
  for (const std::string& option : options) option_texts.push_back(option.c_str());

  Program* program = nullptr;
  nvrtc.check(nvrtc.create(&program, source.text.c_str(), "kernel.cu", static_cast<int>(header_names.size()),
                           header_texts.data(), header_names.data()));
  const std::unique_ptr<Program*, int (*)(Program**)> owner(&program, nvrtc.destroy);
  const int status = nvrtc.compile(program, static_cast<int>(option_texts.size()), option_texts.data());
  std::string log = nvrtc.fetch(program, nvrtc.log_size, nvrtc.log);
  std::erase(log, '\0');
  if (status != 0) {
    throw std::runtime_error(
        fmt::format("NVRTC could not compile {} ({}):\n{}", source.name, nvrtc.error_text(status), log));
  }
  return {.bytes = as_ptx ? nvrtc.fetch(program, nvrtc.ptx_size, nvrtc.ptx)
                          : nvrtc.fetch(program, nvrtc.cubin_size, nvrtc.cubin),
          .log = log};
}

}  // namespace

Compiler gpu_compiler(const Target& target) {
  const NvrtcLibrary library = find_nvrtc(target.arch);
  // wgmma and setmaxnreg exist only in Hopper's architecture-specific target.
  const std::string name = fmt::format("sm_{}{}", target.arch, target.arch == 90 ? "a" : "");
  // With no implicit fusing of multiplies and adds, a kernel rounds the same way here and on the emulator.
  std::vector<std::string> options{"--gpu-architecture=" + name, "-std=c++20", "--fmad=false",
                                   "-default-device", "--ptxas-options=-v"};
  // From 12.9 NVRTC has a cache of its own, whose hits come without ptxas's log.
  if (library.version >= 12090) options.emplace_back("--no-cache");
  return {
      .target_name = name,
      .identity = fmt::format("{} {}", library.identity, fmt::join(options, " ")),
      .run = [=](const Source& source) { return run_nvrtc(Nvrtc(library), target.arch, options, source); }};
}

}  // namespace kukri::jit
