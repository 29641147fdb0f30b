#include "plan/operations.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/refuse.hpp"

namespace kukri::plan {
namespace {

using enum Typing;

constexpr auto operations = std::to_array<Operation>({
    {"add", 2, arithmetic, 1, OnComplex::same},
    {"subtract", 2, arithmetic, 1, OnComplex::same},
    {"multiply", 2, arithmetic, 1, OnComplex::same},
    {"divide", 2, real, 12, OnComplex::same},
    {"negative", 1, arithmetic, 0, OnComplex::same},
    {"power", 2, real, 50},
    {"maximum", 2, arithmetic, 2},
    {"minimum", 2, arithmetic, 2},
    {"abs", 1, arithmetic, 0, OnComplex::real},
    {"less", 2, comparison, 2},
    {"less_equal", 2, comparison, 2},
    {"equal", 2, comparison, 2, OnComplex::same},
    {"not_equal", 2, comparison, 2, OnComplex::same},
    {"logical_and", 2, logical, 1},
    {"logical_or", 2, logical, 1},
    {"logical_not", 1, logical, 0},
    {"where", 3, selection, 2, OnComplex::same},
    {"exp", 1, real, 8, OnComplex::same},
    {"log", 1, real, 8},
    {"sqrt", 1, real, 8},
    {"rsqrt", 1, real, 8},
    {"tanh", 1, real, 16},
    {"sigmoid", 1, real, 16},
    {"silu", 1, real, 16},
    {"relu", 1, arithmetic, 2},
    {"leaky_relu", 2, real, 3},
    {"gelu", 1, real, 11},
    {"gelu_tanh", 1, real, 16},
    {"round", 1, real, 4},
    {"complex", 2, joining, 0},
    {"conj", 1, arithmetic, 0, OnComplex::same},
    {"real", 1, arithmetic, 0, OnComplex::real},
    {"imag", 1, arithmetic, 0, OnComplex::real},
    {"add_scaled", 3, arithmetic, 1, OnComplex::same},
    {"e4m3_scale", 1, real, 0},
    {"e5m2_scale", 1, real, 0},
    {"int8_scale", 1, real, 0},
    {"unscale", 2, real, 3},
});

constexpr auto reductions = std::to_array<Reduction>({
    {"sum", "Sum<{0}>", false, false, true, 2},
    {"max", "Extreme<{0}, true>", false, false, false, 3},
    {"min", "Extreme<{0}, false>", false, false, false, 3},
    {"argmax", "ExtremeIndex<{0}, true, {1}>", false, true, false, 8},
    {"argmin", "ExtremeIndex<{0}, false, {1}>", false, true, false, 8},
    {"logsumexp", "LogSumExp<{0}>", true, false, true, 12},
});

template <class Row, size_t N>
const Row& find(const std::array<Row, N>& table, std::string_view kind, std::string_view name) {
  const auto* const found = std::ranges::find(table, name, &Row::name);
  if (found != table.end()) return *found;
  std::array<std::string_view, N> names;
  std::ranges::transform(table, names.begin(), &Row::name);
  base::refuse("there is no {} '{}'. Choose from {}.", kind, name, fmt::join(names, ", "));
}

}  // namespace

Domain domain_of(DType type) {
  if (is_complex_type(type)) return Domain::complex;
  return is_floating(type) ? Domain::real : type == DType::boolean ? Domain::boolean : Domain::integer;
}

DType type_of(Domain domain, bool wide) {
  using enum DType;
  return std::array{boolean, i64, wide ? f64 : f32, wide ? c128 : c64}.at(static_cast<size_t>(domain));
}

const Operation& find_operation(std::string_view name) { return find(operations, "operation", name); }
const Reduction& find_reduction(std::string_view name) { return find(reductions, "reduction", name); }

}  // namespace kukri::plan
