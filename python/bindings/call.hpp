// The arguments of kukri.matmul, as a kukri::Gemm.
#pragma once

#include <vector>

#include "arrays.hpp"
#include "kukri/gemm.hpp"

namespace kukri::python {

struct Arguments {
  nb::handle a, b, out, out_dtype, c, alpha, beta, epilogue, config, device, scale_a, scale_b;
  /// Offsets, a gather index or None, and whether `out` counts as newly allocated.
  nb::handle groups;

  /// In this order. Those left out at the end are None.
  static Arguments of(const nb::args& given);
};

class Call {
 public:
  /// Reads the arrays' shapes and addresses, and traces the epilogue.
  explicit Call(const Arguments& arguments, const std::optional<Convolution>& convolution = {},
                bool channels_last = false);

  /// Until `run`, results that the caller gave no array for have null data.
  const Gemm& gemm() const { return gemm_; }

  /// Returns the one result, or a tuple of them.
  nb::object run() &&;

  /// With this call's options and result type, runs a product for each item of the lists, and returns the
  /// results.
  nb::list run_list(const Arguments& lists) &&;

 private:
  View keep(const Array& array);
  Scalar to_scalar(nb::handle object, std::string_view name);
  void read_b(nb::handle b);
  void read_options(const Arguments& arguments);
  void read_groups(nb::handle groups);
  void use_framework();
  std::vector<Expr> accumulators() const;
  std::vector<Expr> trace(nb::handle epilogue, std::vector<Expr> values);
  void pair_with_outputs(const std::vector<Expr>& results, nb::handle out, std::optional<DType> asked);

  Array a_;
  Gemm gemm_;
  bool channels_last_;  // for a convolution's new results
  bool out_is_new_ = false;
  std::vector<std::optional<Array>> outputs_;  // one for each store
  nb::list owners_;
};

void bind_convolution(nb::module_& module);
void bind_grouped(nb::module_& module);

}  // namespace kukri::python
