#include "dlpack.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>

namespace kukri::python {
namespace {

constexpr int host_device = nb::device::cpu::value, cuda_device = nb::device::cuda::value;

struct Coded {
  DType type;
  uint8_t code;  ///< A DLDataTypeCode.
};

constexpr auto type_codes = std::to_array<Coded>({{DType::bf16, 4},
                                                  {DType::f16, 2},
                                                  {DType::f32, 2},
                                                  {DType::f64, 2},
                                                  {DType::i8, 0},
                                                  {DType::i16, 0},
                                                  {DType::i32, 0},
                                                  {DType::i64, 0},
                                                  {DType::u8, 1},
                                                  {DType::boolean, 6},
                                                  {DType::e4m3, 10},
                                                  {DType::e5m2, 12},
                                                  {DType::c64, 5},
                                                  {DType::c128, 5}});

}  // namespace

/// DLPackExchangeAPI, of major version 1. A function that gives other than 0 has raised an exception.
struct Exchange::Table {
  uint32_t major, minor;
  const void* older;
  std::array<const void*, 3> for_owned_tensors;
  int (*describe)(void* array, nb::dlpack::dltensor* tensor);
  int (*current_stream)(int device_type, int device, void** stream);
};

std::optional<Exchange> Exchange::of(nb::handle capsule) {
  if (capsule.is_none()) return std::nullopt;
  const auto* table = static_cast<const Table*>(nb::cast<nb::capsule>(capsule).data());
  if (table->major != 1 || table->describe == nullptr) return std::nullopt;
  return Exchange(table);
}

std::optional<Located> Exchange::read(nb::handle array) const {
  nb::dlpack::dltensor tensor;
  if (table_->describe(array.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const auto* coded = std::ranges::find_if(type_codes, [&](const Coded& each) {
    return tensor.dtype == nb::dlpack::dtype{each.code, static_cast<uint8_t>(8 * bytes_of(each.type)), 1};
  });
  const int device = tensor.device.device_type;
  if (coded == type_codes.end() || tensor.ndim > max_rank || (device != host_device && device != cuda_device))
    return std::nullopt;
  Axes shape, strides;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    shape.push_back(tensor.shape[axis]);
    strides.push_back(tensor.strides[axis]);
  }
  return Located{View(static_cast<char*>(tensor.data) + tensor.byte_offset, coded->type, shape, strides),
                 device == cuda_device ? tensor.device.device_id : -1};
}

void* Exchange::stream(int gpu) const {
  void* stream = nullptr;
  if (table_->current_stream(cuda_device, gpu, &stream) != 0) throw nb::python_error();
  return stream;
}

}  // namespace kukri::python
