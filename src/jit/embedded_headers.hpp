// The device headers, copied into the library by the build, so that kernels compile with no checkout.
#pragma once

#include <span>

namespace kukri::jit {

struct Header {
  const char* name;  ///< As it is included: "kukri/base/portable.hpp".
  const char* text;
};

std::span<const Header> embedded_headers();

}  // namespace kukri::jit
