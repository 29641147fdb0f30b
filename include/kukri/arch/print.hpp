#pragma once

#include "kukri/base/portable.hpp"

namespace kukri::arch {

/// printf, from a kernel or the host. A GPU shows the text when the host next synchronises, and the emulator
/// at once. For debugging only: any call in a kernel makes ptxas serialise its wgmmas.
template <class... Arguments>
KUKRI_HOST_DEVICE void print(const char* format, Arguments... arguments) {
#ifdef __CUDA_ARCH__
  printf(format, arguments...);
#else
  // The spare argument quiets the warning about a format that is no literal and has no arguments.
  __builtin_printf(format, arguments..., 0);
#endif
}

}  // namespace kukri::arch
