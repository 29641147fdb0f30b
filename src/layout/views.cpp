#include "layout/views.hpp"

#include <fmt/format.h>

#include "layout/atoms.hpp"
#include "layout/banks.hpp"

namespace kukri::layout {
namespace {

/// Steps of the golden angle give neighbouring numbers unlike colours.
int distinct_hue(int64_t number) { return static_cast<int>((200 + number * 137) % 360); }

/// A layout of one mode is drawn as a row.
Grid grid_for(std::string title, const Layout& layout) {
  const int64_t rows = rank(layout) == 1 ? 1 : size(mode(layout, 0));
  return {std::move(title), rows, size(layout) / rows};
}

/// `owners` maps (thread, value) to a cell. A cell that several threads hold shows the first, and a '+'.
Grid with_owners(Grid grid, const Layout& owners) {
  const Layout threads = mode(owners, 0), values = mode(owners, 1);
  if (size(threads) > Grid::max_cells) {
    throw std::invalid_argument(
        fmt::format("{} threads are too many to draw; at most {} fit", size(threads), Grid::max_cells));
  }
  for (int64_t thread = 0; thread < size(threads); ++thread) {
    for (int64_t value = 0; value < size(values); ++value) {
      Cell& cell = grid.cells[threads(thread) + values(value)];
      // Threads share all their cells or none, so a third holder adds nothing.
      if (cell.label.ends_with('+')) break;
      if (cell.hue < 0) {
        cell = {fmt::format("T{}V{}", thread, value), distinct_hue(thread)};
      } else {
        cell.label += '+';
      }
    }
  }
  return grid;
}

}  // namespace

Grid offset_view(const Placed& placed) {
  Grid grid = grid_for(to_text(placed), placed.layout);
  int64_t lowest = placed(0), highest = lowest;
  for (int64_t i = 0; i < size(placed.layout); ++i) {
    lowest = lesser(lowest, placed(i));
    highest = greater(highest, placed(i));
  }
  // From blue to red with the offset, which shows the order in memory.
  const double span = greater(static_cast<double>(highest) - static_cast<double>(lowest), 1.0);
  for (int64_t i = 0; i < size(placed.layout); ++i) {
    const double fraction = (static_cast<double>(placed(i)) - static_cast<double>(lowest)) / span;
    grid.cells[i] = {std::to_string(placed(i)), static_cast<int>(220 * (1 - fraction))};
  }
  return grid;
}

Grid partition_view(const Layout& tile, const Layout& threads, const IntTuple& projection) {
  const Layout owners = checked(partition(make_layout(shape_of(tile)), threads, projection));
  return with_owners(
      grid_for(fmt::format("{} over threads {}", to_text(shape_of(tile)), to_string(threads)), tile), owners);
}

Picture mma_view(std::string_view atom) {
  Picture picture;
  for (const MmaOperand& operand : mma_operands(atom)) {
    const Layout shortest = concatenate(mode(operand.layout, 0), coalesce(mode(operand.layout, 1)));
    const std::string title = fmt::format("{} ({}): {}", operand.name, operand.axes, to_string(shortest));
    picture.push_back(
        with_owners({title, operand.rows, size(operand.layout) / operand.rows}, operand.layout));
  }
  return picture;
}

Grid bank_view(const Placed& tile, int element_bytes) {
  check_element_bytes(element_bytes);
  Grid grid =
      grid_for(fmt::format("banks of {}, {}-byte elements", to_text(tile), element_bytes), tile.layout);
  for (int64_t i = 0; i < size(tile.layout); ++i) {
    const int bank = bank_of(tile(i), element_bytes);
    // One colour for each 16 bytes, the unit that ldmatrix and TMA's swizzles move.
    grid.cells[i] = {std::to_string(bank), bank / 4 * 45};
  }
  return grid;
}

}  // namespace kukri::layout
