// A GPU or the emulator, behind one interface. Any thread may call any member. Streams are cudaStream_t.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <kukri/arch/tensor_map.hpp>

#include "base/tensor_map_spec.hpp"
#include "device/spec.hpp"
#include "jit/source.hpp"

namespace kukri::device {

inline constexpr int counter_count = 16384;

using base::Im2col;
using base::TensorMapSpec;

struct Launch {
  std::array<int64_t, 3> grid{1, 1, 1};
  int threads = 0;
  int cluster = 1;  ///< Blocks in a cluster, along x.
  int shared_bytes = 0;
  bool dependent = true;  ///< May start before the stream's previous kernel ends, so must wait for it.
  void* stream = nullptr;
};

/// `rows` runs of `row_bytes`, a pitch apart on each side.
struct StridedCopy {
  void* to = nullptr;
  int64_t to_pitch = 0;
  const void* from = nullptr;
  int64_t from_pitch = 0;
  int64_t row_bytes = 0;
  int64_t rows = 0;
};

/// Device memory, 256-byte aligned, given back when the Buffer goes.
class Buffer {
 public:
  Buffer() = default;
  Buffer(void* data, std::function<void(void*)> release) : memory_(data, std::move(release)) {}

  void* data() const { return memory_.get(); }

 private:
  std::unique_ptr<void, std::function<void(void*)>> memory_;
};

/// A loaded kernel. Each kind of device derives its own.
class Kernel {
 public:
  virtual ~Kernel() = default;
};

/// Puts some work on the stream that it is given.
using Work = std::function<void(void* stream)>;

class Device {
 public:
  virtual ~Device() = default;

  virtual const Spec& spec() const = 0;
  virtual jit::Target target() const = 0;
  bool emulated() const { return target().emulated; }

  /// Compiles on first use, also during stream capture. The kernel lasts as long as the process.
  virtual const Kernel& load(const jit::Source& source) = 0;

  /// `arguments` points at each of the kernel's parameters. Never synchronises a GPU.
  virtual void launch(const Kernel& kernel, const Launch& launch, void** arguments) = 0;

  virtual arch::TensorMap encode(const TensorMapSpec& map) = 0;

  /// Uninitialised memory for the work that `stream` is given while the Buffer lives. Under capture it
  /// lasts as long as the graph.
  virtual Buffer scratch(int64_t bytes, void* stream) = 0;

  /// `counter_count` words that are zero, and that kernels must leave zero. No other stream or captured
  /// graph gets the same ones.
  virtual uint32_t* counters(void* stream) = 0;

  /// A word of the stream's own that starts at zero. Kernels write it, and the host reads and clears it
  /// through the same pointer, without synchronising. A stream that is being captured gets graph_status().
  virtual uint32_t* status(void* stream) = 0;

  /// The one status word of all the device's graphs.
  virtual uint32_t* graph_status() = 0;

  /// Uninitialised memory that any stream may use. Giving it back may synchronise.
  virtual Buffer allocate(int64_t bytes) = 0;

  /// Either side may be host memory. Synchronise before reading a copy made to the host.
  virtual void copy(void* to, const void* from, int64_t bytes, void* stream) = 0;
  virtual void copy(const StridedCopy& copy, void* stream) = 0;

  virtual void synchronize(void* stream) = 0;

  /// The median seconds of one run of each candidate. Candidates take turns, so that they meet the same
  /// clocks and temperature.
  virtual std::vector<double> time(std::span<const Work> candidates) = 0;
};

/// "cuda" (the calling thread's current GPU, else the first), "cuda:1", "emulator" or "emulator:sm90".
/// Devices last as long as the process.
Device& open(std::string_view name);

/// The GPU with this ordinal: `open("cuda:N")` without the parsing.
Device& open_gpu(int ordinal);

bool has_gpu();
int gpu_count();

/// The newest CUDA that the driver serves, such as 12060, or 0 if no driver starts.
int driver_version();

/// The GPU that holds `pointer`, or nothing for host memory.
std::optional<int> ordinal_of(const void* pointer);

/// Whether launches honour `Launch::dependent`. It starts as false if KUKRI_DEPENDENT_LAUNCH is 0.
bool dependent_launch();
void set_dependent_launch(bool enabled);

}  // namespace kukri::device
