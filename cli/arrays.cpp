#include "arrays.hpp"

#include <unistd.h>

#include <algorithm>
#include <random>
#include <stdexcept>

#include <fmt/format.h>

#include "base/files.hpp"
#include "base/parallel.hpp"
#include "npy.hpp"

#include "base/with_type.hpp"

namespace kukri::cli {
namespace {

struct NpyType {
  std::string_view code;
  DType type;
};

// NumPy has no bfloat16 or FP8 of its own, and saves ml_dtypes' as opaque bytes.
constexpr std::array<NpyType, 15> npy_types{{{"f2", DType::f16},
                                             {"V2", DType::bf16},
                                             {"f4", DType::f32},
                                             {"f8", DType::f64},
                                             {"i1", DType::i8},
                                             {"u1", DType::u8},
                                             {"i2", DType::i16},
                                             {"i4", DType::i32},
                                             {"i8", DType::i64},
                                             {"b1", DType::boolean},
                                             {"c8", DType::c64},
                                             {"c16", DType::c128},
                                             {"V1", DType::e4m3},
                                             {"V1", DType::e5m2},
                                             {"f1", DType::e5m2}}};

Axes fortran_strides(const Axes& shape) {
  Axes strides;
  int64_t stride = 1;
  for (const int64_t extent : shape) {
    strides.push_back(stride);
    stride *= extent;
  }
  return strides;
}

View describe(const NpyArray& file, std::optional<DType> given) {
  const auto* known = std::ranges::find(npy_types, file.type, &NpyType::code);
  if (known == npy_types.end()) {
    throw std::invalid_argument(
        fmt::format("its elements are of type '{}'. Convert them with astype to float16, float32 or float64.",
                    file.type));
  }
  const bool opaque = file.type == "V1";
  if (opaque && given != DType::e4m3 && given != DType::e5m2)
    throw std::invalid_argument(
        "its elements are opaque bytes. For a factor in FP8, give --dtype e4m3 or --dtype e5m2.");
  Axes shape;
  for (const int64_t extent : file.shape) shape.push_back(extent);
  return {nullptr, opaque ? given.value_or(known->type) : known->type, shape,
          file.fortran_order ? fortran_strides(shape) : packed_strides(shape)};
}

}  // namespace

int64_t element_count(const Axes& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

int64_t byte_count(const View& array) { return element_count(array.shape) * bytes_of(array.dtype); }

Complex<double> element(const View& array, int64_t offset) {
  return base::with_type(array.dtype, [&]<class T>(T) {
    return convert<Complex<double>>(static_cast<const T*>(array.data)[offset]);
  });
}

void set_element(const View& array, int64_t offset, Complex<double> value) {
  base::with_type(array.dtype, [&]<class T>(T) { static_cast<T*>(array.data)[offset] = convert<T>(value); });
}

View HostMemory::allocate(View array) {
  // Linux would grant more than it has, and then kill the process for using it.
  int64_t available = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::string& block : blocks_) available -= std::ssize(block);
  if (byte_count(array) > available) {
    throw std::invalid_argument(fmt::format(
        "an array of shape {} needs {} bytes, and this machine has {} left. Try a smaller problem.",
        to_string(array.shape), byte_count(array), available));
  }
  array.data = blocks_.emplace_back(byte_count(array), '\0').data();
  return array;
}

View HostMemory::random(const View& array, double deviation, uint64_t seed) {
  constexpr int64_t pool_size = 1 << 16, run = 1 << 20;
  const View filled = allocate(array);
  const int64_t count = element_count(array.shape);
  base::with_type(array.dtype, [&]<class T>(T) {
    // Picking from a pool of normal values is ten times quicker than drawing each one.
    std::mt19937_64 generator(seed);
    std::normal_distribution<double> normal(0, deviation);
    std::vector<T> pool(pool_size);
    std::generate(pool.begin(), pool.end(), [&] {
      return convert<T>(Complex<double>{normal(generator), is_complex<T> ? normal(generator) : 0});
    });
    base::parallel_for(ceil_div(count, run), [&](int64_t index) {
      std::mt19937_64 picker(((seed + 1) << 32) + index);
      std::generate_n(static_cast<T*>(filled.data) + index * run, std::min(run, count - index * run),
                      [&]() -> T { return pool[picker() % pool_size]; });
    });
  });
  return filled;
}

View HostMemory::converted(const View& array, DType type) {
  if (array.dtype == type) return array;
  if (is_complex_type(array.dtype) && !is_complex_type(type)) {
    throw std::invalid_argument(
        fmt::format("--dtype = {} would drop the imaginary parts of a file of {}. Leave it out.",
                    name_of(type), name_of(array.dtype)));
  }
  const View copy = allocate({nullptr, type, array.shape, array.strides});
  const int64_t count = element_count(array.shape);
  for (int64_t at = 0; at < count; ++at) set_element(copy, at, element(array, at));
  return copy;
}

View HostMemory::load(const std::string& flag, const std::string& path, std::optional<DType> given) {
  try {
    NpyArray file = parse_npy(base::read_file(path));
    View array = describe(file, given);
    array.data = blocks_.emplace_back(std::move(file.data)).data();
    return array;
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("{} = {}: {}", flag, path, error.what()));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}: {}", flag, error.what()));
  }
}

void save(const View& array, const std::string& path) {
  base::write_output_file(
      path,
      format_npy({.type = std::string(std::ranges::find(npy_types, array.dtype, &NpyType::type)->code),
                  .shape = {array.shape.begin(), array.shape.end()},
                  .fortran_order = array.strides != packed_strides(array.shape),
                  .data = {static_cast<const char*>(array.data), static_cast<size_t>(byte_count(array))}}));
}

}  // namespace kukri::cli
