#include "problem.hpp"

#include <stdexcept>

#include <fmt/format.h>

#include "ops/conv/sizes.hpp"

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
  if (problem.conv && problem.conv->channels_last && problem.is_generated() && shape.size() > 2 &&
      role != Role::bias)
    return {nullptr, type, shape, channels_last_strides(shape)};
  const bool has_order = problem.orders.contains(role) && shape.size() >= 2;
  return {nullptr, type, shape,
          packed_strides(shape, has_order ? problem.orders.at(role) : Order::row_major)};
}

std::array<Axes, 2> factor_shapes(const Problem& problem) {
  if (problem.conv) return problem.conv->factor_shapes();
  if (!problem.m || !problem.n || !problem.k) {
    throw std::invalid_argument("give --m, --n and --k for generated inputs, or --a and --b for .npy files.");
  }
  const auto matrix = [&](int64_t rows, int64_t columns) {
    return problem.batch ? Axes{*problem.batch, rows, columns} : Axes{rows, columns};
  };
  return {matrix(*problem.m, *problem.k), matrix(*problem.k, *problem.n)};
}

/// A bias has a value for each column, or for each channel of a convolution's result.
View as_bias(const Problem& problem, const Operands& operands) {
  View bias = operands.at(Role::bias);
  if (!problem.conv || bias.rank() != 1) return bias;
  for (int axis = 2; axis < operands.at(Role::b).rank(); ++axis) {
    bias.shape.push_back(1);
    bias.strides.push_back(1);
  }
  return bias;
}

Operands generated_inputs(const Problem& problem) {
  Operands operands;
  const auto add = [&](Role role, const Axes& shape) {
    const DType type = problem.dtype.value_or(DType::bf16);
    const bool is_narrow_operand = role != Role::a && role != Role::b && bytes_of(type) == 1;
    operands[role] = without_data(problem, role,
                                  !is_narrow_operand  ? type
                                  : is_floating(type) ? DType::bf16
                                                      : DType::i32,
                                  shape);
  };
  const auto [a, b] = factor_shapes(problem);
  add(Role::a, a);
  add(Role::b, b);
  const Axes sums = sums_shape(problem, operands);
  if (problem.files.contains(Role::second_b)) operands[Role::second_b] = operands[Role::b];
  if (problem.files.contains(Role::c) || problem.beta.value_or(0) != 0) add(Role::c, sums);
  if (problem.files.contains(Role::bias)) add(Role::bias, {sums[problem.conv ? 1 : sums.size() - 1]});
  if (problem.files.contains(Role::residual)) add(Role::residual, sums);
  return operands;
}

/// With no result yet.
Gemm bare_call(const Problem& problem, const Operands& operands) {
  Gemm call(operands.at(Role::a), {operands.at(Role::b)}, std::vector<Store>{},
            {.alpha = problem.alpha, .config = problem.config, .device = problem.device});
  if (operands.contains(Role::second_b)) call.b.push_back(operands.at(Role::second_b));
  if (operands.contains(Role::c)) call.options.c = operands.at(Role::c);
  if (problem.beta) call.options.beta = *problem.beta;
  if (problem.conv) call.convolution = problem.conv->convolution();
  return call;
}

Expr result_expression(const Problem& problem, const Operands& operands) {
  const Gemm call = bare_call(problem, operands);
  Expr value = call.accumulator();
  if (operands.contains(Role::second_b)) value = silu(value) * call.accumulator(1);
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

Axes sums_shape(const Problem& problem, const Operands& operands) {
  const View &a = operands.at(Role::a), &b = operands.at(Role::b);
  return problem.conv ? result_shape(problem.conv->convolution(), a, b) : product_shape(a, b);
}

int64_t count_terms(const Problem& problem, const Operands& operands) {
  const View& a = operands.at(Role::a);
  return problem.conv ? problem.conv->terms(a, operands.at(Role::b)) : a.shape[a.rank() - 1];
}

std::string speed_text(const Problem& problem, const Operands& operands, double seconds) {
  const double products =
      (operands.contains(Role::second_b) ? 2 : 1) * (is_complex_type(operands.at(Role::a).dtype) ? 4 : 1);
  // An input gradient has as many products as its forward pass, which makes dy.
  const bool backward = problem.conv && problem.conv->pass == Pass::input_grad;
  const View& b = operands.at(Role::b);
  const auto outputs = static_cast<double>(
      element_count(backward ? operands.at(Role::a).shape : sums_shape(problem, operands)));
  const int64_t terms =
      backward ? element_count(b.shape) / std::max<int64_t>(b.shape[0], 1) : count_terms(problem, operands);
  const double operations = 2 * products * outputs * static_cast<double>(terms);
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
    const bool is_factor = role == Role::a || role == Role::b || role == Role::second_b;
    const View array = memory.load(
        problem.conv && is_factor ? std::string("--") + ops::factor_names(problem.conv->pass).at(size_t(role))
                                  : flag_of(role),
        path, is_factor ? problem.dtype : std::nullopt);
    operands[role] = is_factor && problem.dtype ? memory.converted(array, *problem.dtype) : array;
  }
  if (operands.contains(Role::bias)) operands[Role::bias] = as_bias(problem, operands);
  const Expr result = result_expression(problem, operands);
  const DType type = problem.out_dtype.value_or(
      result.result_type(output_type(operands.at(Role::a), bare_call(problem, operands).options)));
  operands[Role::result] = without_data(problem, Role::result, type, result.shape());
  return operands;
}

Gemm make_call(const Problem& problem, const Operands& operands) {
  Gemm call = bare_call(problem, operands);
  call.stores = outputs(store(operands.at(Role::result), result_expression(problem, operands)));
  return call;
}

}  // namespace kukri::cli
