// How TMA reads a convolution's factors: images by im2col, and the input gradient's filter by boxes.
#pragma once

#include "device/device.hpp"
#include "plan/convolution.hpp"

namespace kukri::ops {

/// For a factor whose runs are whole chunks.
bool suits_tensor_map(const plan::Convolution& convolution, int array, int element_bytes);

/// `box_rows` is a block's share of the stage's rows.
device::TensorMapSpec windows_map(const plan::Convolution& convolution, int array, const TileFormat& format,
                                  int box_rows);

}  // namespace kukri::ops
