// Layouts as text and pictures. Unlike its neighbours this header is for the host only, and needs the
// library.
#pragma once

#include <string>
#include <string_view>

#include "kukri/layout/layout.hpp"

namespace kukri {

/// The reason for a fault, as a sentence with its numbers.
std::string to_string(const LayoutFault& fault);

/// `layout`, unless it has a fault: then throws std::invalid_argument with the reason. So do all below.
Layout checked(const Layout& layout);

/// `(4,3):(3,1)`.
std::string to_string(const Layout& layout);

/// The value of an expression such as `composition((4,3):(3,1),6:2)`. Errors show a caret at the fault.
Layout parse_layout(std::string_view expression);

/// The offsets, with the first mode down and the others across.
std::string to_table(const Layout& layout);
std::string to_svg(const Layout& layout);

}  // namespace kukri
