// Host arrays of any element type: making them, reading their elements, and their files.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include <kukri/view.hpp>

namespace kukri::cli {

int64_t element_count(const Axes& shape);

/// Every array here is without gaps, so this is also the size of its memory.
int64_t byte_count(const View& array);

Complex<double> element(const View& array, int64_t offset);
void set_element(const View& array, int64_t offset, Complex<double> value);

/// Owns the memory of host arrays.
class HostMemory {
 public:
  /// `array`, with zeroed memory of its own.
  View allocate(View array);

  /// `array`, with normally distributed elements that depend only on `seed`.
  View random(const View& array, double deviation, uint64_t seed);

  View converted(const View& array, DType type);

  /// The array in a .npy file. Errors name `flag`. A file does not say which FP8 it holds, so `given` must.
  View load(const std::string& flag, const std::string& path, std::optional<DType> given = {});

 private:
  std::deque<std::string> blocks_;
};

/// Writes a .npy file. The array is row-major, or a column-major matrix.
void save(const View& array, const std::string& path);

}  // namespace kukri::cli
