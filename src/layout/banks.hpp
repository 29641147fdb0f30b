// Bank conflicts of an access to a tile in shared memory, and the swizzle that removes them.
#pragma once

#include <optional>
#include <string>

#include "layout/value.hpp"

namespace kukri::layout {

/// Throws std::invalid_argument unless one instruction can move an element of this size.
void check_element_bytes(int element_bytes);

/// The bank of the first byte of the element at `offset`, in a tile that starts in bank 0.
int bank_of(int64_t offset, int element_bytes);

struct Access {
  /// Maps (thread, element of one vector, instructions...) to an index of the tile. Only the first mode is
  /// needed.
  Layout pattern;
  int element_bytes;
};

/// Each thread takes one row of `tile` and moves along it, `vector` elements at a time.
Layout row_per_thread(const Layout& tile, int64_t vector);

/// The most passes that one group of threads needs: 1 if there is no conflict. Throws std::invalid_argument
/// if the access leaves the tile, or if its vectors are not contiguous and aligned.
int conflict_ways(const Placed& tile, const Access& access);

/// The swizzle of fewest bits that, in place of the tile's own, frees the access of conflicts and keeps the
/// tile within its storage. It has no bits if none is needed, and is empty if none does it.
std::optional<Swizzle> propose_swizzle(const Placed& tile, const Access& access);

/// Both answers, in words.
std::string conflict_report(const Placed& tile, const Access& access);

}  // namespace kukri::layout
