// NumPy's .npy files, format versions 1 to 3.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kukri::cli {

struct NpyArray {
  std::string type;  ///< NumPy's code with no byte order, such as "f2". ml_dtypes' bfloat16 is "V2".
  std::vector<int64_t> shape;
  bool fortran_order = false;
  std::string data;  ///< Little-endian.
};

/// Throws std::invalid_argument, saying what is wrong, for anything but a whole array of numbers.
NpyArray parse_npy(std::string_view file);

std::string format_npy(const NpyArray& array);

}  // namespace kukri::cli
