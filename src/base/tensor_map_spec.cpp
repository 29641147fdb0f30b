#include "base/tensor_map_spec.hpp"

#include <stdexcept>

#include <fmt/format.h>

namespace kukri::base {
namespace {

template <class Value>
[[noreturn]] void refuse(const char* field, const Value& value, const char* rule, int axis) {
  throw std::invalid_argument(fmt::format("a tensor map's {}{} = {} must be {}", field,
                                          axis < 0 ? "" : fmt::format("[{}]", axis), value, rule));
}

template <class Value>
void require(bool holds, const char* field, const Value& value, const char* rule, int axis = -1) {
  if (!holds) refuse(field, value, rule, axis);
}

/// The elements of one row in shared memory.
void check_row(const TensorMapSpec& map, const char* field, int elements) {
  require(elements >= 1 && elements <= 256, field, elements, "from 1 to 256");
  const int bytes = elements * map.element_bytes;
  require(bytes % 16 == 0, field, elements, "a multiple of 16 bytes");
  require(map.swizzle_bytes == 0 || bytes <= map.swizzle_bytes, field, elements, "no wider than the swizzle");
}

void check_box(const TensorMapSpec& map) {
  check_row(map, "box[0]", map.box[0]);
  for (int axis = 1; axis < map.rank; ++axis)
    require(map.box[axis] >= 1 && map.box[axis] <= 256, "box", map.box[axis], "from 1 to 256", axis);
}

void check_im2col(const TensorMapSpec& map, const Im2col& im2col) {
  require(map.rank >= 3, "rank", map.rank, "from 3 to 5 with im2col");
  check_row(map, "channels", im2col.channels);
  require(im2col.pixels >= 1 && im2col.pixels <= 1024, "pixels", im2col.pixels, "from 1 to 1024");
  const int images = map.rank - 1;
  require(map.traversal_strides[images] == 1, "traversal_strides", map.traversal_strides[images],
          "1 from image to image", images);
  const int spatial = map.rank - 2;
  const int limit = 1 << (16 / spatial - 1);
  const char* range = std::array{"from -32768 to 32767 at rank 3", "from -128 to 127 at rank 4",
                                 "from -16 to 15 at rank 5"}[spatial - 1];
  for (int axis = 0; axis < spatial; ++axis) {
    const int lower = im2col.lower_corner[axis];
    const int upper = im2col.upper_corner[axis];
    require(lower >= -limit && lower < limit, "lower_corner", lower, range, axis);
    require(upper >= -limit && upper < limit, "upper_corner", upper, range, axis);
    require(lower < map.extents[axis + 1] + upper, "lower_corner", lower,
            "less than the extent plus the upper corner", axis);
  }
}

}  // namespace

void check(const TensorMapSpec& map) {
  const int element = map.element_bytes;
  const int swizzle = map.swizzle_bytes;
  require(map.rank >= 1 && map.rank <= 5, "rank", map.rank, "from 1 to 5");
  require(element == 1 || element == 2 || element == 4 || element == 8, "element_bytes", element,
          "1, 2, 4 or 8");
  require(!map.rounds_to_tf32 || element == 4, "element_bytes", element, "4 to round to TF32");
  require(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128, "swizzle_bytes", swizzle,
          "0, 32, 64 or 128");
  require(reinterpret_cast<uintptr_t>(map.base) % 16 == 0, "base", map.base, "aligned to 16 bytes");
  for (int axis = 0; axis < map.rank; ++axis) {
    const int64_t extent = map.extents[axis];
    const int64_t stride = map.stride_bytes[axis];
    const int step = map.traversal_strides[axis];
    require(extent >= 1 && extent <= int64_t{1} << 32, "extents", extent, "from 1 to 2^32", axis);
    require(axis == 0 || (stride >= 0 && stride < int64_t{1} << 40 && stride % 16 == 0), "stride_bytes",
            stride, "a multiple of 16, from 0 to below 2^40", axis);
    require(step >= 1 && step <= (axis == 0 ? 1 : 8), "traversal_strides", step,
            "from 1 to 8, and 1 on the innermost axis", axis);
  }
  if (map.im2col) return check_im2col(map, *map.im2col);
  check_box(map);
}

}  // namespace kukri::base
