// What every way of making a packed weight comes down to.
#pragma once

#include <vector>

#include "ops/packed/contents.hpp"
#include "ops/packed/workplace.hpp"

namespace kukri::ops {

/// An array of codes, with K down its rows.
struct Codes {
  NamedView array;
  CodeArray::Sharing sharing = CodeArray::Sharing::none;
  int offset = 0;
};

/// Shapes and types that have been checked, and values that have not.
struct Packing {
  Axes shape;
  PackedFormat format;
  int64_t group_size = 0;
  Codes values;
  std::optional<NamedView>
      scales;  ///< groups×N. Without them, a 4-bit weight's values are floats to quantise.
  std::optional<Codes> zeros;
  std::vector<int> order;            ///< Empty if the rows keep theirs.
  std::vector<float> tensor_scales;  ///< NVFP4's, one for each matrix.
  bool values_are_ordered = false;   ///< Their rows are in `order` already.
};

/// Refuses the first value that the format cannot hold.
PackedWeight pack(Packing packing, const PackOptions& options);

}  // namespace kukri::ops
