// Which types multiply, and the forms that their scales take.
#pragma once

#include "kukri/gemm.hpp"
#include "plan/operations.hpp"

namespace kukri::ops {

/// Refuses factors whose types, or whose precision, no kernel serves. Returns the type that B is multiplied
/// in.
DType check_types(const View& a, const View& b, std::string_view a_name, std::string_view b_name,
                  std::optional<Precision> precision);

/// Refuses a product of integers that is deep enough to overflow int32.
void check_depth(DType a, DType b, int64_t k);

/// The domain of alpha·(scaled A·B) + beta·C.
plan::Domain sums_domain(const View& a, const Options& options);

/// A scale that is an array, with at least two axes.
struct ScaleForm {
  View view;
  int span =
      0;  ///< 0 if the epilogue can apply it. Otherwise it changes along K, and this many lines share it.
};

/// Refuses a scale of the wrong shape. `extent` is M or N, and `batch` the axes that its leading ones
/// broadcast to.
ScaleForm scale_form(View scale, std::string_view name, bool of_b, int64_t extent, int64_t k,
                     const Axes& batch);

}  // namespace kukri::ops
