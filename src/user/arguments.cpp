#include "user/arguments.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <stdexcept>

#include "base/refuse.hpp"
#include "base/with_type.hpp"
#include "ops/overlap.hpp"

namespace kukri::user {
namespace {

using Family = Parameter::Family;
using Kind = Parameter::Kind;

template <class... Values>
void refuse_unless(bool holds, fmt::format_string<Values...> format, Values&&... values) {
  if (!holds) base::refuse(format, std::forward<Values>(values)...);
}

/// As `name_of` spells it.
std::string type_name(const Parameter& parameter) {
  constexpr std::array names{"{}", "bool", "int{}", "uint{}", "fp{}", "bf{}", "e4m3", "e5m2", "complex{}"};
  return fmt::format(fmt::runtime(names.at(static_cast<int>(parameter.family))), 8 * parameter.element_bytes);
}

template <class Wanted>
const Wanted& expect(const Argument& argument, std::string_view wanted) {
  constexpr std::array kinds{"an integer", "a float", "an array", "a TensorMap", "bytes"};
  refuse_unless(std::holds_alternative<Wanted>(argument.value), "is {}, but the kernel takes {}.",
                kinds.at(argument.value.index()), wanted);
  return std::get<Wanted>(argument.value);
}

template <class T>
void place(Bytes& bytes, size_t offset, const T& value) {
  std::memcpy(&bytes.at(offset), &value, sizeof(T));
}

Bytes encode_integer(int64_t value, const Parameter& parameter) {
  const int bits = parameter.family == Family::boolean ? 1 : 8 * parameter.bytes;
  const bool is_signed = parameter.family == Family::signed_integer;
  const int64_t excess = value >> std::min(bits - (is_signed ? 1 : 0), 63);
  refuse_unless(excess == 0 || (is_signed && excess == -1), "= {} does not fit the kernel's {}.", value,
                type_name(parameter));
  Bytes bytes = to_bytes(value);
  bytes.resize(parameter.bytes);
  return bytes;
}

Bytes encode_number(const Argument& argument, const Parameter& parameter) {
  if (parameter.family < Family::real) {
    return encode_integer(expect<int64_t>(argument, type_name(parameter)), parameter);
  }
  const auto* integer = std::get_if<int64_t>(&argument.value);
  const double value =
      integer != nullptr ? static_cast<double>(*integer) : expect<double>(argument, type_name(parameter));
  return base::with_type(parse_dtype(type_name(parameter)),
                         [&]<class T>(T) { return to_bytes(convert<T>(value)); });
}

const View& checked_array(const Argument& argument, const Parameter& parameter) {
  const View& array = expect<View>(argument, "an array");
  refuse_unless(parameter.family == Family::other || name_of(array.dtype) == type_name(parameter),
                "has type {}, but the kernel takes {}.", name_of(array.dtype), type_name(parameter));
  refuse_unless(parameter.writable == 0 || !array.read_only,
                "is read-only, but the kernel may write it. Make the parameter's elements const.");
  if (parameter.kind == Kind::pointer) return array;
  refuse_unless(array.rank() == parameter.rank, "has shape {}, but the kernel takes {} axes.",
                to_string(array.shape), parameter.rank);
  refuse_unless(bytes_of(array.dtype) == parameter.element_bytes,
                "has type {}, but the kernel's elements have {} bytes.", name_of(array.dtype),
                parameter.element_bytes);
  refuse_unless(std::ranges::max(array.shape) <= std::numeric_limits<int>::max(),
                "has shape {}, but extents must fit an int.", to_string(array.shape));
  return array;
}

Bytes encode_pointer(const View& array, void* address) {
  const Axes packed = packed_strides(array.shape);
  for (int axis = 0; axis < array.rank() && ops::has_elements(array); ++axis) {
    refuse_unless(array.shape[axis] == 1 || array.strides[axis] == packed[axis],
                  "has strides {}, which a pointer would lose. Pack it row-major, or take a GlobalMatrix or "
                  "GlobalTensor.",
                  to_string(array.strides));
  }
  return to_bytes(address);
}

/// GlobalMatrix and GlobalTensor are laid out alike: a pointer, the extents, and last the strides.
Bytes encode_strided(const View& array, const Parameter& parameter, void* address) {
  Bytes bytes(parameter.bytes);
  place(bytes, 0, address);
  for (int axis = 0; axis < array.rank(); ++axis) {
    place(bytes, sizeof(address) + axis * sizeof(int), static_cast<int>(array.shape[axis]));
    place(bytes, bytes.size() - (array.rank() - axis) * sizeof(int64_t), array.strides[axis]);
  }
  return bytes;
}

Bytes encode_map(const TensorMap& map, void* address, device::Device& device) {
  const View& array = map.array;
  const int rank = array.rank(), element_bytes = bytes_of(array.dtype);
  refuse_unless(
      rank >= 1 && rank <= 5 && map.box.size() == rank && ops::has_elements(array),
      "has shape {} and box {}, but TMA takes 1 to 5 axes, none empty, and an extent of the box for each.",
      to_string(array.shape), to_string(map.box));
  refuse_unless(std::ranges::min(map.box) >= 1 && std::ranges::max(map.box) <= 256,
                "has box {}, but TMA takes extents from 1 to 256.", to_string(map.box));
  refuse_unless(reinterpret_cast<uintptr_t>(address) % 16 == 0,
                "starts at {}, but TMA needs a multiple of 16 bytes. Copy it.", array.data);
  device::TensorMapSpec spec{.base = address,
                             .element_bytes = element_bytes,
                             .rank = rank,
                             .swizzle_bytes = map.swizzle_bytes,
                             .l2_promotion_bytes = 256};
  for (int i = 0; i < rank; ++i) {
    const int axis = rank - 1 - i;
    spec.extents.at(i) = array.shape[axis];
    spec.box.at(i) = static_cast<int>(map.box[axis]);
    // Frameworks give an axis of one element any stride.
    const int64_t stride = spec.stride_bytes.at(i) =
        array.shape[axis] == 1 ? 16 : array.strides[axis] * element_bytes;
    refuse_unless(
        array.shape[axis] == 1 || (i == 0 ? stride == element_bytes : stride >= 0 && stride % 16 == 0),
        "has strides {}, but TMA needs the last to be 1 and the others to be multiples of 16 bytes. Pad its "
        "rows.",
        to_string(array.strides));
  }
  try {
    return to_bytes(device.encode(spec));
  } catch (const std::invalid_argument& error) {
    base::refuse("is refused: {}", error.what());
  }
}

Bytes encode_tma(const View& array, const Parameter& parameter, void* address, device::Device& device) {
  const TileFormat& format = parameter.format;
  const int64_t row_bytes = array.shape[array.rank() - 1] * parameter.element_bytes;
  refuse_unless(
      parameter.writable == 0 || row_bytes % 16 == 0,
      "has rows of {} bytes, but a TMA store would write on to the next multiple of 16. Pad its rows.",
      row_bytes);
  TensorMap map{.array = array, .swizzle_bytes = format.swizzle().bits > 0 ? format.slab_bytes() : 0};
  for (int axis = 2; axis < array.rank(); ++axis) map.box.push_back(1);
  map.box.push_back(format.rows);
  map.box.push_back(format.slab_columns());
  Bytes bytes = encode_map(map, address, device);
  bytes.resize(parameter.bytes);
  for (int axis = 0; axis < array.rank(); ++axis) {
    place(bytes, sizeof(arch::TensorMap) + axis * sizeof(int), static_cast<int>(array.shape[axis]));
  }
  return bytes;
}

}  // namespace

Signature read_signature(std::string_view binary) {
  Signature signature;
  const size_t start =
      binary.find({reinterpret_cast<const char*>(&signature.start), sizeof(signature.start)});
  if (start == std::string_view::npos || binary.size() - start < sizeof(signature)) {
    throw std::runtime_error("the compiled kernel holds no description of its parameters.");
  }
  std::memcpy(&signature, binary.data() + start, sizeof(signature));
  return signature;
}

const View* array_in(const Argument& argument) {
  const auto* map = std::get_if<TensorMap>(&argument.value);
  return map != nullptr ? &map->array : std::get_if<View>(&argument.value);
}

Bytes encode(const Argument& argument, const Parameter& parameter, void* address, device::Device& device) {
  if (const View* array = array_in(argument)) {
    refuse_unless(array->data != nullptr || !ops::has_elements(*array), "has shape {} but no memory.",
                  to_string(array->shape));
  }
  switch (parameter.kind) {
    case Kind::number:
      return encode_number(argument, parameter);
    case Kind::pointer:
      return encode_pointer(checked_array(argument, parameter), address);
    case Kind::strided:
      return encode_strided(checked_array(argument, parameter), parameter, address);
    case Kind::tma:
      return encode_tma(checked_array(argument, parameter), parameter, address, device);
    case Kind::tensor_map:
      return encode_map(expect<TensorMap>(argument, "a TensorMap"), address, device);
    case Kind::bytes:
      break;
  }
  const auto& bytes = expect<Bytes>(argument, fmt::format("the {} bytes of a struct", parameter.bytes));
  refuse_unless(std::ssize(bytes) == parameter.bytes, "has {} bytes, but the kernel takes {}.", bytes.size(),
                parameter.bytes);
  return bytes;
}

}  // namespace kukri::user
