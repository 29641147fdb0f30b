// Whether a call would write where it also reads or writes.
#pragma once

#include "ops/call.hpp"

namespace kukri::ops {

bool has_elements(const View& view);

/// The bytes from a view's lowest element to the end of its highest, relative to its `data`.
struct Span {
  int64_t first = 0;
  int64_t end = 0;
};
Span span_of(const View& view);

/// Refuses an output that overlaps itself or another array, except an operand of the epilogue that is the
/// output itself. Views that interleave without touching, such as two halves of one matrix, are accepted.
void check_overlaps(const Call& call);

}  // namespace kukri::ops
