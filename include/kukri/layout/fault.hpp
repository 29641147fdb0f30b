// Why a layout could not be made. A failed constexpr call shows no values, so the reason and its numbers
// travel in the result, and a template that every compiler prints in full asserts on them.
#pragma once

#include "kukri/base/portable.hpp"

namespace kukri {

/// Each name reads as a sentence, with the fault's numbers for A, B and C.
enum class LayoutError {
  none,
  shape_and_stride_nest_differently_at_integer_A,
  extent_A_is_not_positive,
  more_than_A_integers,
  nested_deeper_than_A,
  A_times_B_overflows,
  A_plus_B_overflows,
  no_mode_A_in_rank_B,
  A_modes_given_for_rank_B,
  coordinate_A_is_outside_extent_B,
  stride_A_is_negative,
  extent_A_with_stride_B_splits_unevenly_at_C,
  index_A_needs_offset_B_but_the_modes_add_to_C,
  more_than_A_indices_to_search,
  stride_A_is_inside_the_span_B_of_smaller_strides,
  stride_A_is_no_multiple_of_B,
  extent_A_is_no_multiple_of_B,
  threads_are_not_numbered_from_0_to_A,
  projection_keeps_no_mode,
};

struct LayoutFault {
  LayoutError error = LayoutError::none;
  int64_t a = 0, b = 0, c = 0;

  KUKRI_HOST_DEVICE constexpr explicit operator bool() const { return error != LayoutError::none; }
};

namespace detail {

template <LayoutError error, int64_t A, int64_t B, int64_t C>
struct LayoutCheck {
  static_assert(error == LayoutError::none, "no such layout: LayoutCheck's arguments say why");
  static constexpr bool passed = true;
};

/// Stops a plain number from being read off a faulty layout. Not constexpr, so that at compile time the
/// diagnostic shows this name.
KUKRI_HOST_DEVICE void faulty_layout_pass_it_to_checked([[maybe_unused]] const LayoutFault& fault) {
#if defined(__CUDA_ARCH__)
  __trap();
#elif defined(__cpp_exceptions)
  throw fault;  // NOLINT(bugprone-std-exception-baseclass): device headers cannot include <exception>.
#else
  __builtin_trap();
#endif
}

}  // namespace detail
}  // namespace kukri
