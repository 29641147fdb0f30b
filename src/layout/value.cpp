#include "layout/value.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace kukri::layout {
namespace {

[[noreturn]] void refuse(std::string_view wanted, const Value& value) {
  throw WrongKind(fmt::format("expected {}, but got {}", wanted, to_text(value)));
}

void require_items(std::span<const Value> items) {
  if (items.empty()) throw std::invalid_argument("a tuple or tiler needs at least one item");
}

std::string text_of(const IntTuple& tuple) {
  std::string text;
  for (const Layout::Leaf& leaf : std::span(tuple.nest.leaves, tuple.nest.leaf_count)) {
    if (!text.empty()) text += ',';
    text.append(leaf.opens, '(');
    text += leaf.extent == whole_mode ? "_" : std::to_string(leaf.extent);
    text.append(leaf.closes, ')');
  }
  return text;
}

std::string text_of(const Swizzle& swizzle) {
  return fmt::format("Sw<{},{},{}>", swizzle.bits, swizzle.base, swizzle.shift);
}

std::string text_of(const Placed& placed) {
  return (placed.swizzle.bits != 0 ? text_of(placed.swizzle) + " o " : "") +
         (placed.offset != 0 ? fmt::format("{} + ", placed.offset) : "") + to_string(placed.layout);
}

std::string text_of(const Tiler& tiler) {
  if (detail::is_leaf(tiler.nesting)) return to_string(tiler.layouts);
  std::string text;
  for (int i = 0; i < rank(tiler.nesting); ++i) text += (i == 0 ? "[" : ",") + text_of(mode(tiler, i));
  return text + "]";
}

}  // namespace

int64_t as_integer(const Value& value) {
  const auto* tuple = std::get_if<IntTuple>(&value);
  if (!tuple || !detail::is_leaf(tuple->nest) || tuple->nest.leaves[0].extent == whole_mode) {
    refuse("an integer", value);
  }
  return tuple->nest.leaves[0].extent;
}

bool keeps_a_mode(const IntTuple& coordinate) {
  return std::ranges::count(coordinate.nest.leaves, whole_mode, &Layout::Leaf::extent) > 0;
}

IntTuple as_coordinate(const Value& value) {
  if (!std::holds_alternative<IntTuple>(value)) refuse("an integer or a tuple of integers", value);
  return std::get<IntTuple>(value);
}

IntTuple as_integers(const Value& value) {
  const IntTuple tuple = as_coordinate(value);
  if (keeps_a_mode(tuple)) refuse("integers without '_'", value);
  return tuple;
}

Placed as_placed(const Value& value) {
  if (!std::holds_alternative<Placed>(value)) refuse("a layout, shape:stride", value);
  return std::get<Placed>(value);
}

Layout as_plain(const Value& value) {
  const Placed placed = as_placed(value);
  if (!placed.plain()) refuse("a layout with no swizzle or offset", value);
  return placed.layout;
}

Tiler as_tiler(const Value& value) {
  if (const auto* tiler = std::get_if<Tiler>(&value)) return *tiler;
  if (!std::holds_alternative<IntTuple>(value)) return as_plain(value);
  const Layout shape = as_integers(value).nest;
  Layout unit_strides = shape;
  for (Layout::Leaf& leaf : std::span(unit_strides.leaves, shape.leaf_count)) leaf.stride = 1;
  return {checked(detail::validated(unit_strides)), shape};
}

Value tuple_of(std::span<const Value> items) {
  require_items(items);
  Layout row;
  for (const Value& item : items) {
    if (!std::holds_alternative<IntTuple>(item)) return tiler_of(items);
    detail::append(row, std::get<IntTuple>(item).nest);
  }
  detail::enclose(row);
  return detail::as_tuple(checked(row));
}

Tiler tiler_of(std::span<const Value> items) {
  require_items(items);
  Layout layouts, nesting;
  for (const Value& item : items) {
    const Tiler tiler = as_tiler(item);
    detail::append(layouts, tiler.layouts);
    detail::append(nesting, tiler.nesting);
  }
  detail::enclose(nesting);
  return {checked(detail::from_modes(layouts)), nesting};
}

Swizzle checked_swizzle(int64_t bits, int64_t base, int64_t shift) {
  const Swizzle swizzle = {static_cast<int>(bits), static_cast<int>(base), static_cast<int>(shift)};
  if (swizzle.bits != bits || swizzle.base != base || swizzle.shift != shift || !swizzle.valid()) {
    throw std::invalid_argument(fmt::format(
        "a swizzle needs |shift| >= bits >= 0, base >= 0 and bits + base + |shift| <= 31, but has bits = {}, "
        "base = {} and shift = {}",
        bits, base, shift));
  }
  return swizzle;
}

Placed shifted(Placed placed, int64_t distance) {
  const int64_t span = cosize(checked(placed.layout));
  int64_t sum = 0;
  if (__builtin_add_overflow(placed.offset, distance, &sum) || sum > detail::largest_offset - span ||
      sum < span - detail::largest_offset) {
    throw std::invalid_argument(
        fmt::format("offset {} + {} with a cosize of {} overflows 64 bits", placed.offset, distance, span));
  }
  placed.offset = sum;
  return placed;
}

IntTuple shape_of(const Layout& layout) { return detail::as_tuple(layout); }

IntTuple stride_of(const Layout& layout) {
  IntTuple strides = detail::as_tuple(layout);
  for (Layout::Leaf& leaf : strides.nest.leaves) leaf.extent = leaf.stride;
  return strides;
}

std::string to_text(const Value& value) {
  return std::visit([](const auto& held) { return text_of(held); }, value);
}

}  // namespace kukri::layout
