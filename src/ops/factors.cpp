#include "ops/factors.hpp"

#include <algorithm>
#include <cmath>

#include "base/refuse.hpp"
#include "kukri/kernel/arguments.hpp"
#include "kukri/packed.hpp"
#include "ops/node.hpp"

namespace kukri::ops {
namespace {

using base::refuse;
using enum DType;
using plan::Domain;

bool is_half(DType type) { return type == f16 || type == bf16; }
bool is_fp8(DType type) { return type == e4m3 || type == e5m2; }
bool is_int8(DType type) { return type == i8 || type == u8; }

bool is_whole(const Scalar& scalar) {
  if (scalar.view) return plan::domain_of(scalar.view->dtype) <= Domain::integer;
  return scalar.imaginary == 0 && std::abs(scalar.value) < 0x1p31 && scalar.value == std::trunc(scalar.value);
}

void check_precision(DType a, std::string_view name, std::optional<Precision> precision) {
  if (precision == Precision::tf32 && a != f32 && a != c64)
    refuse("precision = tf32 is for fp32 and complex64, and {} has type {}. Choose fma, or leave it out.",
           name, name_of(a));
  if (precision == Precision::fast && !is_fp8(a))
    refuse("precision = fast is for e4m3 and e5m2, and {} has type {}. Choose fma, or leave it out.", name,
           name_of(a));
}

}  // namespace

DType check_types(const View& a, const View& b, std::string_view a_name, std::string_view b_name,
                  std::optional<Precision> precision) {
  const DType x = a.dtype, y = b.dtype;
  if (plan::domain_of(x) <= Domain::integer && !is_int8(x)) {
    refuse(
        "{} has type {}, and products take fp16, bf16, fp32, fp64, complex64, complex128, e4m3, e5m2, int8 "
        "or uint8. "
        "Convert {} and {} to one of them.",
        a_name, name_of(x), a_name, b_name);
  }
  check_precision(x, a_name, precision);
  const bool alike = x == y || (is_fp8(x) && is_fp8(y)) || (is_int8(x) && is_int8(y));
  if (b.packed == nullptr) {
    if (alike || (is_half(x) && (is_fp8(y) || is_int8(y)))) return y;
    refuse(
        "{} has type {} and {} has type {}. Convert one to the other's. Only e4m3 mixes with e5m2, int8 with "
        "uint8, and "
        "a 16-bit {} with an 8-bit {}.",
        a_name, name_of(x), b_name, name_of(y), a_name, b_name);
  }
  const PackedWeight weight = PackedWeight::behind(b);
  if (weight.format().sparse()) {
    if (alike) return y;
    refuse("{} has type {} and {} is a sparse weight of {}. Convert {} to that type.", a_name, name_of(x),
           b_name, name_of(y), a_name);
  }
  const bool takes_fp8 = weight.format().kind != PackedKind::nvfp4;
  if (is_half(x) || (is_fp8(x) && takes_fp8)) return is_half(x) ? x : bf16;
  refuse("{} has type {}, and a weight packed as {} takes {}.", a_name, name_of(x), weight.kind(),
         takes_fp8 ? "fp16, bf16, e4m3 or e5m2" : "fp16 or bf16");
}

void check_depth(DType a, DType b, int64_t k) {
  const int64_t most = INT32_MAX / ((a == i8 ? 128 : 255) * (b == i8 ? 128 : 255));
  if (is_int8(a) && k > most) {
    refuse(
        "K = {}, and past {} a sum of {} times {} can overflow int32. Multiply parts of K, and add them in "
        "int64.",
        k, most, name_of(a), name_of(b));
  }
}

Domain sums_domain(const View& a, const Options& options) {
  const Domain domain = plan::domain_of(a.dtype);
  if (domain >= Domain::real) return domain;
  const bool whole = !options.scale_a && !options.scale_b && is_whole(options.alpha) &&
                     (!options.c || (is_whole(*options.c) && is_whole(options.beta.value_or(1))));
  return whole ? Domain::integer : Domain::real;
}

ScaleForm scale_form(View scale, std::string_view name, bool of_b, int64_t extent, int64_t k,
                     const Axes& batch) {
  if (plan::domain_of(scale.dtype) != Domain::real)
    refuse("{} has type {}, and must be a real float.", name, name_of(scale.dtype));
  const Axes given = scale.shape;
  if (of_b && scale.rank() == 1 && scale.strides.size() == 1) {
    scale.shape = {1, given[0]};
    scale.strides = {0, scale.strides[0]};
  }
  const int rank = scale.rank();
  const int64_t blocks = ceil_div(k, scale_block), wide_lines = ceil_div(extent, scale_block);
  Axes leading;
  for (int axis = 0; axis < rank - 2; ++axis) leading.push_back(scale.shape[axis]);
  if (rank >= 2 && broadcast(batch, leading) == batch) {
    const int64_t lines = scale.shape[rank - (of_b ? 1 : 2)], depth = scale.shape[rank - (of_b ? 2 : 1)];
    if (depth == 1 && (lines == 1 || lines == extent)) return {scale};
    if (depth == blocks && (lines == extent || (of_b && lines == wide_lines))) {
      if (scale.dtype != f32)
        refuse("{} has type {}, and scales for blocks must be fp32.", name, name_of(scale.dtype));
      return {scale, lines == extent && lines > 1 ? 1 : of_b ? scale_block : 1};
    }
  }
  refuse("{} has shape {}. For {} = {} and K = {} it must be one number, {}{}.", name, to_string(given),
         of_b ? 'N' : 'M', extent, k,
         of_b ? fmt::format("(1, {0}), ({1}, {2}) or ({1}, {0})", extent, blocks, wide_lines)
              : fmt::format("({0}, 1) or ({0}, {1})", extent, blocks),
         batch.size() > 0 ? fmt::format(", after axes that broadcast to {}", to_string(batch)) : "");
}

}  // namespace kukri::ops

namespace kukri {

using base::refuse;

Axes product_shape(const View& a, const View& b) {
  const auto shapes = [&] {
    return fmt::format("a has shape {} and b has shape {}", to_string(a.shape), to_string(b.shape));
  };
  if (a.rank() == 0 || b.rank() == 0)
    refuse("{}, but each needs at least one axis. For a scalar, use alpha.", shapes());
  const int64_t a_depth = a.shape[a.rank() - 1];
  const int64_t b_depth = b.shape[std::max(b.rank() - 2, 0)];
  if (a_depth != b_depth) {
    refuse("{}: a's {} columns do not match b's {} rows. If b is stored as N×K, pass its transpose.",
           shapes(), a_depth, b_depth);
  }
  const auto leading = [](const View& view) {
    Axes axes;
    for (int axis = 0; axis < view.rank() - 2; ++axis) axes.push_back(view.shape[axis]);
    return axes;
  };
  auto shape = ops::broadcast(leading(a), leading(b));
  if (!shape) refuse("{}: their batch axes do not broadcast.", shapes());
  if (a.rank() > 1) shape->push_back(a.shape[a.rank() - 2]);
  if (b.rank() > 1) shape->push_back(b.shape[b.rank() - 1]);
  return *shape;
}

}  // namespace kukri
