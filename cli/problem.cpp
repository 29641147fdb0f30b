#include "problem.hpp"

#include <stdexcept>

#include <fmt/format.h>

namespace kukri::cli {
namespace {

/// Keeps every later product of extents and element sizes within 64 bits.
void check_size(const Axes& shape) {
  double count = 1;
  for (const int64_t extent : shape) count *= static_cast<double>(std::max<int64_t>(extent, 1));
  if (count > 0x1p56) {
    throw std::invalid_argument(
        fmt::format("shape {} is larger than any memory. Try a smaller problem.", to_string(shape)));
  }
}

View without_data(const Problem& problem, Role role, DType type, const Axes& shape) {
  check_size(shape);
  const bool has_order = problem.orders.contains(role) && shape.size() >= 2;
  return {nullptr, type, shape,
          packed_strides(shape, has_order ? problem.orders.at(role) : Order::row_major)};
}

Operands generated_inputs(const Problem& problem) {
  if (!problem.m || !problem.n || !problem.k) {
    throw std::invalid_argument("give --m, --n and --k for generated inputs, or --a and --b for .npy files.");
  }
  Operands operands;
  const auto add = [&](Role role, const Axes& shape) {
    operands[role] = without_data(problem, role, problem.dtype.value_or(DType::bf16), shape);
  };
  const auto matrix = [&](int64_t rows, int64_t columns) {
    return problem.batch ? Axes{*problem.batch, rows, columns} : Axes{rows, columns};
  };
  add(Role::a, matrix(*problem.m, *problem.k));
  add(Role::b, matrix(*problem.k, *problem.n));
  if (problem.files.contains(Role::second_b)) operands[Role::second_b] = operands[Role::b];
  if (problem.files.contains(Role::c) || problem.beta.value_or(0) != 0)
    add(Role::c, matrix(*problem.m, *problem.n));
  if (problem.files.contains(Role::bias)) add(Role::bias, {*problem.n});
  if (problem.files.contains(Role::residual)) add(Role::residual, matrix(*problem.m, *problem.n));
  return operands;
}

Expr result_expression(const Problem& problem, const Operands& operands) {
  const View& a = operands.at(Role::a);
  Expr value = accumulator(a, operands.at(Role::b));
  if (operands.contains(Role::second_b)) value = silu(value) * accumulator(a, operands.at(Role::second_b), 1);
  if (operands.contains(Role::bias)) value = value + operands.at(Role::bias);
  if (!problem.activation.empty()) value = kukri::apply(problem.activation, {value});
  if (operands.contains(Role::residual)) value = value + operands.at(Role::residual);
  return problem.reduction.empty() ? value : kukri::reduce(problem.reduction, value, problem.axes);
}

}  // namespace

std::string flag_of(Role role) {
  constexpr std::array flags{"--a", "--b", "--swiglu", "--c", "--bias", "--residual", "--out"};
  return flags.at(static_cast<size_t>(role));
}

int64_t byte_count(const Operands& operands) {
  int64_t bytes = 0;
  for (const auto& [role, array] : operands) bytes += byte_count(array);
  return bytes;
}

std::string speed_text(const Operands& operands, double seconds) {
  const View& a = operands.at(Role::a);
  const double products = operands.contains(Role::second_b) ? 2 : 1;
  const auto outputs = static_cast<double>(element_count(product_shape(a, operands.at(Role::b))));
  const double operations = 2 * products * outputs * static_cast<double>(a.shape[a.rank() - 1]);
  return fmt::format("{:.1f} µs, {:.1f} TFLOP/s, {:.0f} GB/s", seconds * 1e6, operations / seconds * 1e-12,
                     static_cast<double>(byte_count(operands)) / seconds * 1e-9);
}

Operands describe_operands(const Problem& problem, HostMemory& memory) {
  Operands operands = problem.is_generated() ? generated_inputs(problem) : Operands();
  for (const auto& [role, path] : problem.files) {
    if (path.empty() && operands.contains(role)) continue;
    if (path.empty()) {
      throw std::invalid_argument(
          fmt::format("{0} has no file, and A and B are not generated. Write {0} FILE.npy.", flag_of(role)));
    }
    const View array = memory.load(flag_of(role), path);
    const bool is_factor = role == Role::a || role == Role::b || role == Role::second_b;
    operands[role] = is_factor && problem.dtype ? memory.converted(array, *problem.dtype) : array;
  }
  const Expr result = result_expression(problem, operands);
  const DType type = problem.out_dtype.value_or(result.result_type(operands.at(Role::a).dtype));
  operands[Role::result] = without_data(problem, Role::result, type, result.shape());
  return operands;
}

Gemm make_call(const Problem& problem, const Operands& operands) {
  std::vector<View> b{operands.at(Role::b)};
  if (operands.contains(Role::second_b)) b.push_back(operands.at(Role::second_b));
  Options options{.alpha = problem.alpha, .config = problem.config, .device = problem.device};
  if (operands.contains(Role::c)) options.c = operands.at(Role::c);
  if (problem.beta) options.beta = *problem.beta;
  return {operands.at(Role::a), b,
          outputs(store(operands.at(Role::result), result_expression(problem, operands))), options};
}

}  // namespace kukri::cli
