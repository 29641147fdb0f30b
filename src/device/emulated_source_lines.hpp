// From places in an emulated kernel's machine code to lines of its source.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kukri::device {

/// For each return address in the loaded `shared_object`: "kukri/tile/copy.hpp:40 from kernel.cpp:17", the
/// innermost line first. Empty if the object has no line tables. Runs addr2line.
std::vector<std::string> source_lines(std::string_view shared_object, std::span<const void* const> sites);

}  // namespace kukri::device
