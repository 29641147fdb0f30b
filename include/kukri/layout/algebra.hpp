// The operations from which all tiling is built: composition, complement and the inverses. Each result meets
// its defining equation at every index, or carries a fault.
#pragma once

#include "kukri/layout/layout.hpp"

// Unlike KUKRI_HOST_DEVICE, this does not force inlining: these functions are large, and some recurse.
#ifdef __CUDACC__
#define KUKRI_ALGEBRA __host__ __device__ constexpr
#else
#define KUKRI_ALGEBRA constexpr
#endif

namespace kukri {
namespace detail {

#ifdef __CUDACC__
extern "C" __device__ void layout_algebra_in_a_kernel_must_be_constexpr();
#endif

/// One composition costs a kernel over a thousand instructions at run time, so a kernel that would run one
/// fails to build, on an undefined function whose name says why.
KUKRI_ALGEBRA void forbid_in_running_kernel() {
#ifdef __CUDA_ARCH__
  if (!__builtin_is_constant_evaluated()) layout_algebra_in_a_kernel_must_be_constexpr();
#endif
}

/// How many indices a composition may try one by one, where its structure proves nothing.
inline constexpr int64_t search_limit = 1 << 20;

/// `layout` coalesced, with its last leaf, even one of extent 1, run on to cover `indices` indices.
KUKRI_ALGEBRA Layout extended(const Layout& layout, int64_t indices) {
  Layout row;
  int64_t before = 1;
  for (int i = 0; i + 1 < layout.leaf_count; ++i) {
    push_merged(row, layout.leaves[i].extent, layout.leaves[i].stride);
    before *= layout.leaves[i].extent;
  }
  const Layout::Leaf& last = layout.leaves[layout.leaf_count - 1];
  push_merged(row, greater(last.extent, (indices - 1) / before + 1), last.stride);
  return from_leaves(row);
}

/// Splits the leaves of an inner layout into runs along which a flat outer layout is linear.
///
/// An index of the outer layout is a number with one digit for each leaf. While adding the runs' strides
/// carries no digit over, the outer layout distributes over the sum, and the runs are the composition. A
/// carry nearly always breaks that, but two can cancel, so then the offsets themselves decide.
class Composer {
 public:
  KUKRI_ALGEBRA explicit Composer(const Layout& flat_outer) : outer_(flat_outer) {}

  KUKRI_ALGEBRA Layout compose(const Layout::Leaf& leaf) {
    Layout row;
    int64_t stride = leaf.stride;
    for (int64_t left = leaf.extent; left > 1;) {
      const int64_t run = linear_run(left, stride);
      if (searched_ > search_limit) return refused(LayoutError::more_than_A_indices_to_search, search_limit);
      if (left % run != 0) {
        return refused(LayoutError::extent_A_with_stride_B_splits_unevenly_at_C, leaf.extent, leaf.stride,
                       leaf.extent / left * run);
      }
      push(row, {run, outer_(stride), 0, 0});
      record(run, stride);
      left /= run;
      stride *= run;
    }
    return from_leaves(row);
  }

  /// `result` if it is the composition with `inner`, all of whose leaves went through `compose`.
  KUKRI_ALGEBRA Layout verified(const Layout& result, const Layout& inner) {
    if (result.fault || !may_carry()) return result;
    // The last index has every carry, so a wrong result usually fails at once.
    for (int64_t i = size(inner) - 1; i > 0; --i) {
      if (++searched_ > search_limit)
        return refused(LayoutError::more_than_A_indices_to_search, search_limit);
      if (outer_(inner(i)) != result(i)) {
        return refused(LayoutError::index_A_needs_offset_B_but_the_modes_add_to_C, i, outer_(inner(i)),
                       result(i));
      }
    }
    return result;
  }

 private:
  /// How many of the first `limit` multiples of `stride` have evenly spaced offsets.
  KUKRI_ALGEBRA int64_t linear_run(int64_t limit, int64_t stride) {
    int64_t run = limit, rest = magnitude(stride);
    for (int i = 0; i + 1 < outer_.leaf_count; ++i) {
      const int64_t radix = outer_.leaves[i].extent, digit = rest % radix;
      if (digit > 0) run = lesser(run, (radix - 1) / digit + 1);
      rest /= radix;
    }
    while (run < limit && outer_(run * stride) - outer_((run - 1) * stride) == outer_(stride) &&
           ++searched_ <= search_limit) {
      ++run;
    }
    return run;
  }

  KUKRI_ALGEBRA void record(int64_t run, int64_t stride) {
    ascends_ = ascends_ || stride > 0;
    descends_ = descends_ || stride < 0;
    int64_t rest = magnitude(stride);
    for (int i = 0; i + 1 < outer_.leaf_count; ++i) {
      digit_sums_[i] += (run - 1) * (rest % outer_.leaves[i].extent);
      rest /= outer_.leaves[i].extent;
    }
  }

  KUKRI_ALGEBRA bool may_carry() const {
    for (int i = 0; i + 1 < outer_.leaf_count; ++i) {
      // Strides of both signs can borrow.
      if (digit_sums_[i] >= outer_.leaves[i].extent || (ascends_ && descends_)) return true;
    }
    return false;
  }

  Layout outer_;
  int64_t digit_sums_[Layout::max_leaves] = {};
  int64_t searched_ = 0;
  bool ascends_ = false, descends_ = false;
};

/// The leaves that move, from the smallest stride to the largest, each with its step in the layout's index.
struct SortedLeaves {
  struct Leaf {
    int64_t extent, stride, index_step;
  };
  int count = 0;
  Leaf leaves[Layout::max_leaves] = {};

  KUKRI_ALGEBRA explicit SortedLeaves(const Layout& layout) {
    forbid_in_running_kernel();
    const Layout flat = coalesce(layout);
    int64_t index_step = 1;
    for (int i = 0; i < flat.leaf_count; ++i) {
      const Leaf leaf = {flat.leaves[i].extent, flat.leaves[i].stride, index_step};
      index_step *= leaf.extent;
      if (leaf.stride == 0) continue;
      int place = count++;
      for (; place > 0 && magnitude(leaves[place - 1].stride) > magnitude(leaf.stride); --place) {
        leaves[place] = leaves[place - 1];
      }
      leaves[place] = leaf;
    }
  }
};

/// Where copies of `layout` can start: in its gaps, and then after it, along a last leaf of extent 1.
KUKRI_ALGEBRA Layout free_places(const Layout& layout) {
  if (layout.fault) return layout;
  const SortedLeaves sorted(layout);
  Layout row;
  int64_t span = 1;
  for (int i = 0; i < sorted.count; ++i) {
    const int64_t stride = magnitude(sorted.leaves[i].stride);
    if (stride < span)
      return refused(LayoutError::stride_A_is_inside_the_span_B_of_smaller_strides, stride, span);
    push_merged(row, stride / span, span);
    span = stride * sorted.leaves[i].extent;
  }
  push(row, {1, span, 0, 0});
  return from_leaves(row);
}

}  // namespace detail

/// The layout whose top-level modes are the arguments.
template <class... Layouts>
KUKRI_ALGEBRA Layout concatenate(const Layout& first, const Layouts&... rest) {
  return detail::validated(detail::nested(first, rest...));
}

/// The same leaves without their nesting.
KUKRI_ALGEBRA Layout flatten(const Layout& layout) {
  if (layout.fault) return layout;
  Layout row = layout;
  for (int i = 0; i < row.leaf_count; ++i) row.leaves[i].opens = row.leaves[i].closes = 0;
  return detail::from_leaves(row);
}

/// The layout `r` with `r(c) == outer(inner(c))` for every coordinate `c` of `inner`.
KUKRI_ALGEBRA Layout composition(const Layout& outer, const Layout& inner) {
  detail::forbid_in_running_kernel();
  if (outer.fault) return outer;
  if (inner.fault) return inner;
  const Layout flat_outer = detail::extended(outer, cosize(inner));
  if (flat_outer.fault) return flat_outer;
  detail::Composer composer(flat_outer);
  Layout result;
  for (int i = 0; i < inner.leaf_count; ++i) {
    Layout part = composer.compose(inner.leaves[i]);
    if (part.fault) return part;
    part.leaves[0].opens += inner.leaves[i].opens;
    part.leaves[part.leaf_count - 1].closes += inner.leaves[i].closes;
    detail::append(result, part);
  }
  return composer.verified(detail::validated(result), inner);
}

/// The increasing offsets at which copies of `layout` fit without touching, until they reach `target`. If
/// each stride is a multiple of the span of the smaller ones, the copies leave no gap.
KUKRI_ALGEBRA Layout complement(const Layout& layout, int64_t target) {
  if (target < 1) return detail::refused(LayoutError::extent_A_is_not_positive, target);
  Layout places = detail::free_places(layout);
  if (places.fault) return places;
  Layout::Leaf& last = places.leaves[places.leaf_count - 1];
  last.extent = (target - 1) / last.stride + 1;
  return coalesce(detail::validated(places));
}

KUKRI_ALGEBRA Layout complement(const Layout& layout) {
  return layout.fault ? layout : complement(layout, cosize(layout));
}

/// A layout `r` with `layout(r(i)) == i`, for as long as the leaves' offsets run 0, 1, 2... without a gap.
KUKRI_ALGEBRA Layout right_inverse(const Layout& layout) {
  if (layout.fault) return layout;
  const detail::SortedLeaves sorted(layout);
  Layout row;
  int64_t reached = 1;
  for (int i = 0; i < sorted.count; ++i) {
    if (sorted.leaves[i].stride != reached) continue;
    detail::push_merged(row, sorted.leaves[i].extent, sorted.leaves[i].index_step);
    reached *= sorted.leaves[i].extent;
  }
  return detail::from_leaves(row);
}

/// A layout `r` with `r(layout(i)) == i`. Where strides of 0 send several indices to one offset, `r` gives
/// the first. Each stride must be a multiple of the next smaller one.
KUKRI_ALGEBRA Layout left_inverse(const Layout& layout) {
  if (layout.fault) return layout;
  const detail::SortedLeaves sorted(layout);
  if (sorted.count == 0) return coalesce(layout);
  Layout row;
  detail::SortedLeaves::Leaf below = {1, 1, 0};
  for (int i = 0; i < sorted.count; ++i) {
    const int64_t stride = sorted.leaves[i].stride, span = below.extent * below.stride;
    if (stride < 0) return detail::refused(LayoutError::stride_A_is_negative, stride);
    if (stride < span) {
      return detail::refused(LayoutError::stride_A_is_inside_the_span_B_of_smaller_strides, stride, span);
    }
    if (stride % below.stride != 0) {
      return detail::refused(LayoutError::stride_A_is_no_multiple_of_B, stride, below.stride);
    }
    detail::push_merged(row, stride / below.stride, below.index_step);
    below = sorted.leaves[i];
  }
  detail::push_merged(row, below.extent, below.index_step);
  return detail::from_leaves(row);
}

}  // namespace kukri
