// The product that a command's flags describe. `gemm`, `conv`, `explain`, `tune` and `cache warm` share them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <kukri/gemm.hpp>

#include "arrays.hpp"
#include "convolution.hpp"

namespace kukri::cli {

enum class Role { a, b, second_b, c, bias, residual, result };

/// The flag that names this array's file.
std::string flag_of(Role role);

/// result = reduce(activation(acc + bias) + residual), where acc is alpha·A·B + beta·C, or with a second B
/// is silu(alpha·A·B) · alpha·A·B2.
struct Problem {
  /// The inputs that were asked for. One with no path is generated.
  std::map<Role, std::string> files;
  std::optional<int64_t> m, n, k, batch;
  std::optional<DType> dtype, out_dtype;
  std::map<Role, Order> orders;
  std::optional<ConvProblem> conv;

  double alpha = 1;
  std::optional<double> beta;
  std::string activation;
  std::string reduction;
  std::vector<int> axes;

  Config config;
  std::string device;

  bool is_generated() const { return !files.contains(Role::a); }
};

using Operands = std::map<Role, View>;

int64_t byte_count(const Operands& operands);

/// The shape of the sums, before any reduction, and how many products make each.
Axes sums_shape(const Problem& problem, const Operands& operands);
int64_t count_terms(const Problem& problem, const Operands& operands);

/// The time of one call, and the rates of arithmetic and of memory traffic that it comes to.
std::string speed_text(const Problem& problem, const Operands& operands, double seconds);

/// Reads the files. The result, and inputs that are to be generated, get a shape and no data.
Operands describe_operands(const Problem& problem, HostMemory& memory);

Gemm make_call(const Problem& problem, const Operands& operands);

}  // namespace kukri::cli
