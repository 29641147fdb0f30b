// From an element type known at run time to the C++ type.
#pragma once

#include "kukri/view.hpp"

namespace kukri::base {

/// Calls `visit` with a value of the C++ type that `type` names.
template <class Visit>
auto with_type(DType type, const Visit& visit) {
  switch (type) {
    case DType::f16:
      return visit(half{});
    case DType::bf16:
      return visit(bfloat16{});
    case DType::f32:
      return visit(float{});
    case DType::f64:
      return visit(double{});
    case DType::i8:
      return visit(int8_t{});
    case DType::u8:
      return visit(uint8_t{});
    case DType::i16:
      return visit(int16_t{});
    case DType::i32:
      return visit(int32_t{});
    case DType::i64:
      return visit(int64_t{});
    case DType::e4m3:
      return visit(e4m3{});
    case DType::e5m2:
      return visit(e5m2{});
    case DType::c64:
      return visit(Complex<float>{});
    case DType::c128:
      return visit(Complex<double>{});
    case DType::boolean:
      break;
  }
  return visit(bool{});
}

}  // namespace kukri::base
