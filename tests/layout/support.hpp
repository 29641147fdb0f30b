// Comparing layouts as the functions that they are.
#pragma once

#include <vector>

#include "kukri/layout/layout.hpp"

namespace kukri::test {

inline std::vector<int64_t> offsets(const Layout& layout) {
  std::vector<int64_t> result(size(layout));
  for (size_t i = 0; i < result.size(); ++i) result[i] = layout(static_cast<int64_t>(i));
  return result;
}

inline std::vector<int64_t> mode_sizes(const Layout& layout) {
  std::vector<int64_t> result(rank(layout));
  for (int i = 0; i < rank(layout); ++i) result[i] = size(mode(layout, i));
  return result;
}

}  // namespace kukri::test
