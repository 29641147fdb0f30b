#include "kukri/layout/text.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "layout/parser.hpp"
#include "layout/views.hpp"

namespace kukri {
namespace {

/// Takes the fault's numbers as {0}, {1} and {2}.
const char* sentence(LayoutError error) {
  using enum LayoutError;
  switch (error) {
    case none:
      break;
    case shape_and_stride_nest_differently_at_integer_A:
      return "the shape and the stride must nest alike, but differ at integer {0}, counting from 0";
    case extent_A_is_not_positive:
      return "extent {0} must be at least 1";
    case more_than_A_integers:
      return "a shape holds at most {0} integers; coalesce some modes";
    case nested_deeper_than_A:
      return "a shape nests at most {0} deep; flatten some modes";
    case A_times_B_overflows:
      return "{0} * {1} overflows 64 bits";
    case A_plus_B_overflows:
      return "{0} + {1} overflows 64 bits";
    case no_mode_A_in_rank_B:
      return "there is no mode {0} in a layout of rank {1}; modes count from 0";
    case A_modes_given_for_rank_B:
      return "{0} modes were given for a rank of {1}";
    case coordinate_A_is_outside_extent_B:
      return "coordinate {0} is outside extent {1}";
    case stride_A_is_negative:
      return "stride {0} gives negative offsets, which cannot index an inverse";
    case extent_A_with_stride_B_splits_unevenly_at_C:
      return "no layout gives these offsets: along {0}:{1} they change step after {2} elements, and {2} does "
             "not divide {0}";
    case index_A_needs_offset_B_but_the_modes_add_to_C:
      return "no layout of this shape gives these offsets: index {0} needs offset {1}, but the offsets of "
             "its "
             "modes add up to {2}";
    case more_than_A_indices_to_search:
      return "the modes cut across each other, and checking the result would take more than {0} steps; use "
             "extents and strides that divide each other";
    case stride_A_is_inside_the_span_B_of_smaller_strides:
      return "the modes overlap or interleave: stride {0} is less than {1}, the span of the smaller strides";
    case stride_A_is_no_multiple_of_B:
      return "stride {0} must be a multiple of the next smaller stride, {1}";
    case extent_A_is_no_multiple_of_B:
      return "extent {0} must be a multiple of {1}";
    case threads_are_not_numbered_from_0_to_A:
      return "the thread layout must give each number from 0 to {0} once";
    case projection_keeps_no_mode:
      return "the projection must keep at least one mode";
  }
  return "no fault";
}

}  // namespace

std::string to_string(const LayoutFault& fault) {
  return fmt::format(fmt::runtime(sentence(fault.error)), fault.a, fault.b, fault.c);
}

Layout checked(const Layout& layout) {
  if (layout.fault) throw std::invalid_argument(to_string(layout.fault));
  return layout;
}

std::string to_string(const Layout& layout) {
  return layout::to_text(layout::shape_of(checked(layout))) + ":" +
         layout::to_text(layout::stride_of(layout));
}

Layout parse_layout(std::string_view expression) { return layout::as_plain(layout::evaluate(expression)); }

std::string to_table(const Layout& layout) {
  return layout::as_table({layout::offset_view({checked(layout)})});
}

std::string to_svg(const Layout& layout) { return layout::as_svg({layout::offset_view({checked(layout)})}); }

}  // namespace kukri
