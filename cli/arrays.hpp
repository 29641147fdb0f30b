// Host arrays of any element type: making them, reading their elements, and their files.
#pragma once

#include <deque>
#include <string>

#include <kukri/view.hpp>

namespace kukri::cli {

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
    case DType::boolean:
      break;
  }
  return visit(bool{});
}

int64_t element_count(const Axes& shape);

/// Every array here is without gaps, so this is also the size of its memory.
int64_t byte_count(const View& array);

double element(const View& array, int64_t offset);
void set_element(const View& array, int64_t offset, double value);

/// Owns the memory of host arrays.
class HostMemory {
 public:
  /// `array`, with zeroed memory of its own.
  View allocate(View array);

  /// `array`, with normally distributed elements that depend only on `seed`.
  View random(const View& array, double deviation, uint64_t seed);

  View converted(const View& array, DType type);

  /// The array in a .npy file. Errors name `flag`.
  View load(const std::string& flag, const std::string& path);

 private:
  std::deque<std::string> blocks_;
};

/// Writes a .npy file. The array is row-major, or a column-major matrix.
void save(const View& array, const std::string& path);

}  // namespace kukri::cli
