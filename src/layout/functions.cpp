#include "layout/functions.hpp"

#include <fmt/ranges.h>

#include <vector>

namespace kukri::layout {
namespace {

Value plain(const Layout& layout) { return Placed{checked(layout)}; }

Layout layout_of(const Value& value) { return as_placed(value).layout; }

/// Some of `whole`'s elements, renumbered. They stay where they are, so its swizzle and offset carry over.
Placed part_of(const Value& whole, const Slice& part) {
  Placed placed = as_placed(whole);
  placed.layout = part.layout;
  return shifted(placed, part.offset);
}

IntTuple projection_at(Arguments args, size_t place) {
  return place < args.size() ? as_integers(args[place]) : 1;
}

template <Layout (*operation)(const Layout&)>
Value rearranged(Arguments args) {
  return part_of(args[0], {operation(layout_of(args[0]))});
}

template <Layout (*operation)(const Layout&, const Tiler&)>
Value divided(Arguments args) {
  return part_of(args[0], {operation(layout_of(args[0]), as_tiler(args[1]))});
}

template <Layout (*operation)(const Layout&, const Tiler&)>
Value multiplied(Arguments args) {
  return plain(operation(as_plain(args[0]), as_tiler(args[1])));
}

template <Layout (*operation)(const Layout&, const Layout&)>
Value arranged(Arguments args) {
  return plain(operation(as_plain(args[0]), as_plain(args[1])));
}

template <Layout (*operation)(const Layout&)>
Value inverted(Arguments args) {
  return plain(operation(as_plain(args[0])));
}

Value make(Arguments args) {
  const IntTuple shape = as_integers(args[0]);
  return plain(args.size() == 1 ? make_layout(shape) : make_layout(shape, as_integers(args[1])));
}

Value join(Arguments args) {
  Layout row;
  for (const Value& item : args) detail::append(row, as_plain(item));
  return plain(detail::from_modes(row));
}

Value compose(Arguments args) {
  const auto* swizzle = std::get_if<Swizzle>(&args[0]);
  if (!swizzle) return divided<composition>(args);
  Placed placed = as_placed(args[1]);
  if (placed.swizzle.bits != 0) throw std::invalid_argument(to_text(placed) + " has a swizzle already");
  if (swizzle->bits != 0) placed.swizzle = *swizzle;
  return placed;
}

Value complement_of(Arguments args) {
  const Layout layout = as_plain(args[0]);
  return plain(args.size() == 1 ? complement(layout) : complement(layout, as_integer(args[1])));
}

Value offset_at(Arguments args) {
  if (const auto* swizzle = std::get_if<Swizzle>(&args[0])) return IntTuple((*swizzle)(as_integer(args[1])));
  return IntTuple(part_of(args[0], slice(layout_of(args[0]), as_integers(args[1])))(0));
}

Value coordinate_of(Arguments args) {
  return shape_of(checked(coordinate(layout_of(args[0]), as_integer(args[1])).nest));
}

Value fill_shape(Arguments args) {
  return part_of(args[0], {tile_to_shape(layout_of(args[0]), as_integers(args[1]))});
}

Value tile_of_block(Arguments args) {
  return part_of(args[0], local_tile(layout_of(args[0]), as_tiler(args[1]), as_coordinate(args[2]),
                                     projection_at(args, 3)));
}

Value shares_of_threads(Arguments args) {
  return part_of(args[0], {partition(layout_of(args[0]), as_plain(args[1]), projection_at(args, 2))});
}

Value share_of_thread(Arguments args) {
  return part_of(args[0], local_partition(layout_of(args[0]), as_plain(args[1]), as_integer(args[2]),
                                          projection_at(args, 3)));
}

constexpr Function table[] = {
    {"make_layout", "shape[, stride]", 1, 2, make},
    {"concatenate", "layout, ...", 1, Layout::max_leaves, join},
    {"shape", "layout", 1, 1, [](Arguments args) -> Value { return shape_of(layout_of(args[0])); }},
    {"stride", "layout", 1, 1, [](Arguments args) -> Value { return stride_of(layout_of(args[0])); }},
    {"size", "layout", 1, 1, [](Arguments args) -> Value { return IntTuple(size(layout_of(args[0]))); }},
    {"cosize", "layout", 1, 1, [](Arguments args) -> Value { return IntTuple(cosize(layout_of(args[0]))); }},
    {"rank", "layout", 1, 1, [](Arguments args) -> Value { return IntTuple(rank(layout_of(args[0]))); }},
    {"mode", "layout, which", 2, 2,
     [](Arguments args) -> Value {
       return part_of(args[0], {mode(layout_of(args[0]), as_integer(args[1]))});
     }},
    {"offset_at", "layout, coordinate", 2, 2, offset_at},
    {"coordinate", "layout, index", 2, 2, coordinate_of},
    {"slice", "layout, coordinate", 2, 2,
     [](Arguments args) -> Value {
       return part_of(args[0], slice(layout_of(args[0]), as_coordinate(args[1])));
     }},
    {"flatten", "layout", 1, 1, rearranged<flatten>},
    {"coalesce", "layout", 1, 1, rearranged<coalesce>},
    {"composition", "layout, tiler", 2, 2, compose},
    {"complement", "layout[, size]", 1, 2, complement_of},
    {"right_inverse", "layout", 1, 1, inverted<right_inverse>},
    {"left_inverse", "layout", 1, 1, inverted<left_inverse>},
    {"logical_divide", "layout, tiler", 2, 2, divided<logical_divide>},
    {"zipped_divide", "layout, tiler", 2, 2, divided<zipped_divide>},
    {"tiled_divide", "layout, tiler", 2, 2, divided<tiled_divide>},
    {"logical_product", "block, tiler", 2, 2, multiplied<logical_product>},
    {"zipped_product", "block, tiler", 2, 2, multiplied<zipped_product>},
    {"tiled_product", "block, tiler", 2, 2, multiplied<tiled_product>},
    {"blocked_product", "block, grid", 2, 2, arranged<blocked_product>},
    {"raked_product", "block, grid", 2, 2, arranged<raked_product>},
    {"tile_to_shape", "block, shape", 2, 2, fill_shape},
    {"local_tile", "layout, tiler, coordinate[, projection]", 3, 4, tile_of_block},
    {"partition", "layout, threads[, projection]", 2, 3, shares_of_threads},
    {"local_partition", "layout, threads, thread[, projection]", 3, 4, share_of_thread},
};

}  // namespace

Value Function::operator()(Arguments arguments) const {
  if (arguments.size() < fewest || arguments.size() > most) {
    throw WrongKind(fmt::format("{} takes ({}), but got {} argument{}", name, parameters, arguments.size(),
                                arguments.size() == 1 ? "" : "s"));
  }
  try {
    return body(arguments);
  } catch (const WrongKind& error) {
    throw WrongKind(fmt::format("{}({}): {}", name, parameters, error.what()));
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("{}: {}", name, error.what()));
  }
}

std::span<const Function> functions() { return table; }

const Function& function_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Function& function : table) {
    if (name == function.name) return function;
    names.emplace_back(function.name);
  }
  throw std::invalid_argument(
      fmt::format("unknown function '{:.40}'; choose from {}", name, fmt::join(names, ", ")));
}

}  // namespace kukri::layout
