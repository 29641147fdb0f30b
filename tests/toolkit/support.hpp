#pragma once

#include <string>

#include "kukri/kernel.hpp"

namespace kukri::test {

/// The toolkit, and a kernel named `test`.
inline std::string kernel_source(const std::string& parameters, const std::string& body) {
  return "#include <kukri/tile/toolkit.hpp>\nusing namespace kukri;\nextern \"C\" KUKRI_KERNEL(512, 1) "
         "test(" +
         parameters + ") {" + body + "}\n";
}

}  // namespace kukri::test
