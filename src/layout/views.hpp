// What there is to see in a layout. Each view has the first mode down and the others across.
#pragma once

#include <string_view>

#include "layout/picture.hpp"
#include "layout/value.hpp"

namespace kukri::layout {

/// Each element's offset.
Grid offset_view(const Placed& placed);

/// Which thread holds each element of `tile` under `partition`, and as which of its values.
Grid partition_view(const Layout& tile, const Layout& threads, const IntTuple& projection);

/// The same for each operand that the MMA atom of this name keeps in registers.
Picture mma_view(std::string_view atom);

/// The shared-memory bank of each element's first byte.
Grid bank_view(const Placed& tile, int element_bytes);

}  // namespace kukri::layout
