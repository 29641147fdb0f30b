// What a PackedWeight holds, and the names and types of its formats.
#pragma once

#include <array>

#include "device/device.hpp"
#include "kukri/kernel/packing.hpp"
#include "kukri/packed.hpp"

namespace kukri {

/// One allocation: the blocks, then any order, then any tensor scales.
struct PackedWeight::Contents {
  Axes shape;
  PackedFormat format;
  int64_t group_size = 0;
  bool has_order = false;
  std::optional<int> gpu;
  device::Buffer memory;

  int64_t k() const { return shape[shape.size() - 2]; }
  int64_t n() const { return shape[shape.size() - 1]; }
  int64_t groups() const { return format.sparse() ? 0 : ceil_div(k(), group_size); }
  int64_t matrices() const;
  bool has_tensor_scale() const { return format.kind == PackedKind::nvfp4; }

  int64_t order_offset() const;
  int64_t tensor_scale_offset() const { return order_offset() + (has_order ? 4 * k() : 0); }
  int64_t bytes() const { return tensor_scale_offset() + (has_tensor_scale() ? 4 * matrices() : 0); }
  unsigned char* at(int64_t offset) const { return static_cast<unsigned char*>(memory.data()) + offset; }

  PackedBlocks blocks() const;
};

namespace ops {

inline constexpr std::array<std::string_view, 5> packed_kind_names{"int4", "uint4", "mxfp4", "nvfp4",
                                                                   "sparse"};

DType dtype_of(PackedType type);
/// Nothing for a type that no packed weight holds.
std::optional<PackedType> packed_type_of(DType type);

/// The batch axes of `shape`, followed by `last`.
Axes with_batch_of(const Axes& shape, const Axes& last);

/// Refuses what is not a matrix or a batch of them, or is more than the kernels can index.
void check_weight_shape(std::string_view name, const Axes& shape);

/// The rows of `shape` go in `k`.
Extents packing_extents(const Axes& shape);

PackArray pack_array(const View& matrices);

}  // namespace ops
}  // namespace kukri
