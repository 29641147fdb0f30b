// Running a kernel of your own, through Kukri's run-time compiler, on a GPU or on the emulator:
//
//   const kukri::Kernel scale(source_text, "scale");
//   scale.launch({.grid = {blocks}, .threads = 256}, {kukri::View(x, {n}), n, 0.5});
//
// A refused launch throws std::invalid_argument and writes nothing.
#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "kukri/view.hpp"

namespace kukri {

struct Launch {
  struct Grid {
    int64_t x = 1, y = 1, z = 1;
  };

  Grid grid;  ///< In blocks.
  int threads = 0;
  int cluster = 1;  ///< Blocks in a cluster, along x.
  int shared_bytes = 0;
  bool dependent = false;  ///< May start early, so the kernel must call arch::wait_for_previous_kernel.
  std::string device;      ///< "cuda", "cuda:1" or "emulator:checked". By default, where the arrays are.
  void* stream = nullptr;  ///< A cudaStream_t.
};

/// For a parameter of type arch::TensorMap. Its array counts as written, unless it is read-only. A TmaTensor
/// needs none: it takes the array itself.
struct TensorMap {
  View array;
  Axes box;               ///< One extent for each of the array's axes, in the same order.
  int swizzle_bytes = 0;  ///< 0, 32, 64 or 128.
};

/// The bytes of a struct, for a parameter of the same size.
using Bytes = std::vector<std::byte>;

template <class T>
  requires std::is_trivially_copyable_v<T>
Bytes to_bytes(const T& value) {
  const auto* first = reinterpret_cast<const std::byte*>(&value);
  return {first, first + sizeof(T)};
}

/// A number is converted to its parameter's type, if it fits. A View serves a pointer, a GlobalMatrix, a
/// GlobalTensor or a TmaTensor.
struct Argument {
  std::variant<int64_t, double, View, TensorMap, Bytes> value;

  template <std::integral T>
  Argument(T number) : value(static_cast<int64_t>(number)) {}
  template <std::floating_point T>
  Argument(T number) : value(static_cast<double>(number)) {}
  Argument(const View& array) : value(array) {}
  Argument(const TensorMap& map) : value(map) {}
  Argument(Bytes bytes) : value(std::move(bytes)) {}
};

/// Macros that the source sees.
using Defines = std::map<std::string, int64_t>;

/// Compiled on first use for each device, through the kernel cache. Any thread may launch it.
class Kernel {
 public:
  /// `source` defines the `extern "C"` kernel `name`, and includes only Kukri's device headers. Errors and
  /// the emulator's reports call it `file`.
  Kernel(const std::string& source, const std::string& name, const Defines& defines = {},
         const std::string& file = "kernel.cu");
  static Kernel from_file(const std::filesystem::path& path, const std::string& name,
                          const Defines& defines = {});

  /// On device arrays, puts the work on the stream. Host arrays are staged, and the call ends with the
  /// results ready. Returns the positions of the arrays that the kernel may write: those whose elements are
  /// not const.
  std::vector<int> launch(const Launch& launch, const std::vector<Argument>& arguments) const;

  /// Compiles for this GPU generation, without a GPU. Returns ptxas's account of registers and spills.
  std::string compile(int arch = 90) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

struct BankConflicts {
  std::string line;  ///< "file:line", then the lines that it was inlined into.
  int64_t requests = 0;
  int64_t conflicts = 0;  ///< Passes beyond the fewest that the requests could take.
};

/// What the launches on a checked emulator have counted since the last call, the worst line first.
std::vector<BankConflicts> take_bank_conflicts(const std::string& device = "emulator:checked");

}  // namespace kukri
