// What the run-time compiler is asked for: a kernel's text, and the machine to compile it for.
#pragma once

#include <string>

namespace kukri::jit {

struct Source {
  std::string name;  ///< The `extern "C"` kernel that `text` defines.
  std::string text;  ///< May include <kukri/...> device headers, and no others.

  bool operator==(const Source&) const = default;
};

struct Target {
  int arch = 90;          ///< Compute capability, as in sm_90.
  bool emulated = false;  ///< Compile with the host compiler, for the emulator.
  bool checked = false;   ///< Emulated only: report every memory access to the emulator.

  bool operator==(const Target&) const = default;
};

}  // namespace kukri::jit
