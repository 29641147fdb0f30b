// Grids of labelled cells, as a text table or an SVG.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kukri::layout {

struct Cell {
  std::string label = ".";
  int hue = -1;  ///< In degrees; negative for an empty cell.
};

/// Its title and labels are made of numbers and Kukri's own words, never of a user's text.
struct Grid {
  static constexpr int64_t max_cells = 1 << 16;

  /// Throws std::invalid_argument for more than `max_cells`.
  Grid(std::string title, int64_t rows, int64_t columns);

  std::string title;
  int64_t rows, columns;
  std::vector<Cell> cells;  ///< Column-major, like a layout's indices.
};

using Picture = std::vector<Grid>;

std::string as_table(const Picture& picture);
std::string as_svg(const Picture& picture);

}  // namespace kukri::layout
