#pragma once

namespace kukri::arch {

/// Describes a tensor in global memory, and the box of it that one TMA instruction moves. The device that
/// will run the kernel encodes it; pass it in a KUKRI_GRID_CONSTANT parameter.
struct alignas(128) TensorMap {
  unsigned char opaque[128];
};

}  // namespace kukri::arch
