#include "ops/packed/contents.hpp"

#include <algorithm>
#include <numeric>

#include "base/refuse.hpp"
#include "ops/call.hpp"

namespace kukri {

int64_t PackedWeight::Contents::matrices() const {
  return std::accumulate(shape.begin(), shape.end() - 2, int64_t{1}, std::multiplies());
}

int64_t PackedWeight::Contents::order_offset() const {
  return matrices() * ceil_div(n(), format.columns) * ceil_div(k(), format.depth()) * format.block_bytes();
}

PackedBlocks PackedWeight::Contents::blocks() const {
  return {format, ops::packing_extents(shape), at(0),
          has_order ? reinterpret_cast<const int*>(at(order_offset())) : nullptr,
          has_tensor_scale() ? reinterpret_cast<const float*>(at(tensor_scale_offset())) : nullptr};
}

namespace ops {
namespace {

/// In the order of PackedType.
constexpr std::array dtypes{DType::f16,  DType::bf16, DType::f32, DType::e4m3,
                            DType::e5m2, DType::i8,   DType::u8,  DType::u8};

}  // namespace

DType dtype_of(PackedType type) { return dtypes.at(static_cast<size_t>(type)); }

std::optional<PackedType> packed_type_of(DType type) {
  const auto* found = std::ranges::find(dtypes, type);
  if (found == dtypes.end()) return {};
  return static_cast<PackedType>(found - dtypes.begin());
}

Axes with_batch_of(const Axes& shape, const Axes& last) {
  Axes axes;
  for (int axis = 0; axis < shape.size() - 2; ++axis) axes.push_back(shape[axis]);
  for (const int64_t extent : last) axes.push_back(extent);
  return axes;
}

void check_weight_shape(std::string_view name, const Axes& shape) {
  if (shape.size() < 2 || shape.size() >= max_rank) {
    base::refuse("{} has shape {}, but must be a matrix, with at most {} batch axes before it.", name,
                 to_string(shape), max_rank - 3);
  }
  double matrices = 1, elements = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0 || shape[axis] > most_extent)
      base::refuse("{} has shape {}, but extents must be from 0 to {}.", name, to_string(shape), most_extent);
    const bool batch = axis < shape.size() - 2;
    elements *= static_cast<double>(round_up(std::max<int64_t>(shape[axis], 1), batch ? 1 : 128));
    if (batch) matrices = elements;
  }
  if (matrices > most_extent || elements > 0x1p40)
    base::refuse("{} has shape {}, which is too large for one weight. Split it.", name, to_string(shape));
}

Extents packing_extents(const Axes& shape) {
  const int rank = shape.size();
  Extents extents{.m = 0, .n = static_cast<int>(shape[rank - 1]), .k = static_cast<int>(shape[rank - 2])};
  for (int axis = 0; axis < rank - 2; ++axis)
    extents.batch[axis] = Divisor::of(std::max(static_cast<int>(shape[rank - 3 - axis]), 1));
  return extents;
}

PackArray pack_array(const View& matrices) {
  const int rank = matrices.rank();
  const int bytes = bytes_of(matrices.dtype);
  PackArray array{
      .operand = {matrices.data, matrices.strides[rank - 2] * bytes, matrices.strides[rank - 1] * bytes},
      .bytes = bytes,
      .real = is_floating(matrices.dtype),
      .type = packed_type_of(matrices.dtype).value_or(PackedType::u8)};
  for (int axis = 0; axis < rank - 2; ++axis)
    array.operand.batch_strides[axis] = matrices.strides[rank - 3 - axis] * bytes;
  return array;
}

}  // namespace ops
}  // namespace kukri
