// Mistakes that the toolkit refuses. As with a layout's fault, the reason and its numbers are the arguments
// of a small template, which every compiler prints in its first lines.
#pragma once

#include "kukri/arch/print.hpp"
#include "kukri/arch/thread.hpp"

namespace kukri {

/// Each name reads as a sentence, with the numbers for A and B.
enum class Misuse {
  A_indices_given_for_rank_B,
  extent_A_is_no_multiple_of_tile_B,
  extent_A_is_no_multiple_of_the_B_that_the_threads_cover,
  threads_of_rank_A_are_not_numbered_from_0_to_B,
  global_tile_extent_A_exceeds_B,
  shares_reach_index_A_of_B_elements,
  copy_from_extent_A_to_extent_B,
  vector_copy_cannot_convert_A_byte_elements_to_B,
  vector_of_A_bytes_is_no_power_of_two_from_B_to_16,
  vector_of_A_elements_has_only_B_contiguous,
  stride_A_misaligns_vectors_of_B_elements,
  swizzle_keeps_only_A_bytes_of_a_B_byte_vector_together,
  cp_async_needs_1_global_source_and_0_global_targets_not_A_and_B,
  matrix_copy_of_A_byte_elements_needs_B,
  matrix_copy_rows_have_stride_A_and_columns_B_but_one_must_be_1,
  operand_extent_A_is_not_the_mma_tiles_B,
  a_has_depth_A_but_b_has_B,
  operand_type_of_A_bytes_is_not_the_atoms_type_of_B,
  permutation_of_A_indices_reaches_only_B_in_a_row,
  wgmma_cannot_permute_A_rows_or_B_columns,
  tile_of_A_columns_for_a_tensor_map_of_B,
  tile_of_A_rows_for_a_box_of_B,
  shared_memory_of_A_bytes_exceeds_B,
};

template <bool holds, Misuse mistake, int64_t A, int64_t B>
struct Require {
  static_assert(holds, "misuse of the toolkit: Require's arguments say what is wrong");
  static constexpr bool passed = true;
};

/// `static_assert(require<m % 8 == 0, Misuse::..., m, 8>)`.
template <bool holds, Misuse mistake, int64_t A, int64_t B>
inline constexpr bool require = Require<holds, mistake, A, B>::passed;

/// For what only the run knows. The GPU traps without the text, since a printf would serialise its wgmmas.
KUKRI_DEVICE void require_at_run_time(bool holds, [[maybe_unused]] const char* rule) {
  if (holds) return;
#ifndef __CUDACC__
  arch::print("kukri: %s\n", rule);
#endif
  arch::trap();
}

}  // namespace kukri
