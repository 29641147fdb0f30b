#include "layout/picture.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace kukri::layout {
namespace {

// In pixels, for a 12-pixel monospace font.
constexpr int64_t letter_width = 8, cell_height = 22, baseline = 15, margin = 8;

int64_t digits(int64_t number) { return std::ssize(std::to_string(number)); }

int64_t widest_label(const Grid& grid) {
  int64_t widest = digits(grid.columns - 1);
  for (const Cell& cell : grid.cells) widest = std::max(widest, std::ssize(cell.label));
  return widest;
}

/// A pale colour, so that black text reads on it. Not every SVG viewer knows hsl().
std::string fill_of(int hue) {
  if (hue < 0) return "#ffffff";
  const auto channel = [hue](int peak) {
    const int distance = std::abs((hue - peak + 540) % 360 - 180);
    return 250 - std::clamp(distance - 60, 0, 60) * 4 / 3;
  };
  return fmt::format("#{:02x}{:02x}{:02x}", channel(0), channel(120), channel(240));
}

/// Titles hold swizzles, which are written with angle brackets.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    result += letter == '<' || letter == '>' || letter == '&' ? fmt::format("&#{};", int{letter})
                                                              : std::string{letter};
  }
  return result;
}

/// Appends `grid` with its top at `top`, and returns its width.
int64_t draw(const Grid& grid, int64_t top, std::string& svg) {
  const int64_t cell_width = std::max<int64_t>(widest_label(grid), 2) * letter_width + margin;
  const int64_t left = digits(grid.rows - 1) * letter_width + 2 * margin, first_row = top + 2 * cell_height;
  const auto write = [&svg](int64_t x, int64_t y, std::string_view text, std::string_view style) {
    svg += fmt::format("<text x=\"{}\" y=\"{}\"{}>{}</text>\n", x, y + baseline, style, escaped(text));
  };
  constexpr std::string_view ruler = " fill=\"#666\"";
  write(margin, top, grid.title, R"( text-anchor="start" font-weight="bold")");
  for (int64_t row = 0; row < grid.rows; ++row) {
    write(left / 2, first_row + row * cell_height, std::to_string(row), ruler);
  }
  for (int64_t column = 0; column < grid.columns; ++column) {
    const int64_t x = left + column * cell_width;
    write(x + cell_width / 2, top + cell_height, std::to_string(column), ruler);
    for (int64_t row = 0; row < grid.rows; ++row) {
      const Cell& cell = grid.cells[row + column * grid.rows];
      const int64_t y = first_row + row * cell_height;
      svg += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="{}" stroke="#888"/>)", x, y,
                         cell_width, cell_height, fill_of(cell.hue));
      write(x + cell_width / 2, y, cell.label, "");
    }
  }
  return std::max(left + grid.columns * cell_width, margin + std::ssize(grid.title) * letter_width) + margin;
}

}  // namespace

Grid::Grid(std::string title, int64_t rows, int64_t columns)
    : title(std::move(title)), rows(rows), columns(columns) {
  if (rows > max_cells / columns) {
    throw std::invalid_argument(
        fmt::format("{} x {} cells are too many to draw; take a slice or a tile of at most {}", rows, columns,
                    max_cells));
  }
  cells.resize(rows * columns);
}

std::string as_table(const Picture& picture) {
  std::string text;
  for (const Grid& grid : picture) {
    const int64_t width = widest_label(grid) + 2, ruler = digits(grid.rows - 1);
    text += fmt::format("{}{}\n{:{}} |", text.empty() ? "" : "\n", grid.title, "", ruler);
    for (int64_t column = 0; column < grid.columns; ++column) text += fmt::format("{:>{}}", column, width);
    text += fmt::format("\n{:-<{}}+{:-<{}}\n", "", ruler + 1, "", width * grid.columns);
    for (int64_t row = 0; row < grid.rows; ++row) {
      text += fmt::format("{:>{}} |", row, ruler);
      for (int64_t column = 0; column < grid.columns; ++column) {
        text += fmt::format("{:>{}}", grid.cells[row + column * grid.rows].label, width);
      }
      text += '\n';
    }
  }
  return text;
}

std::string as_svg(const Picture& picture) {
  std::string body;
  int64_t width = 0, height = margin;
  for (const Grid& grid : picture) {
    width = std::max(width, draw(grid, height, body));
    height += (grid.rows + 2) * cell_height + 2 * margin;
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      R"(font-family="monospace" font-size="12" text-anchor="middle">)"
      "\n<rect width=\"{0}\" height=\"{1}\" fill=\"#ffffff\"/>\n{2}</svg>\n",
      width, height, body);
}

}  // namespace kukri::layout
