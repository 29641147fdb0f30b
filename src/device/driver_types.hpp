// The types and constants of cuda.h that Kukri uses, so that it builds with no toolkit. The driver's ABI
// is stable; a test compares these with cuda.h where there is one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace kukri::device::cuda {

using Result = int;
using Stream = void*;
using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Event = struct OpaqueEvent*;
using Graph = struct OpaqueGraph*;
using GraphExec = struct OpaqueGraphExec*;
using UserObject = struct OpaqueUserObject*;
using Pool = struct OpaquePool*;

enum class DeviceAttribute {
  sms = 16,
  memory_kilohertz = 36,
  memory_bus_bits = 37,
  l2_bytes = 38,
  arch_major = 75,
  arch_minor = 76,
  block_shared_bytes = 97,
};
enum class FunctionAttribute { static_shared_bytes = 1, dynamic_shared_limit = 8 };
enum class PointerAttribute { memory_type = 2, ordinal = 9 };
enum class PoolAttribute { reuse_by_adding_dependencies = 3, release_threshold = 4 };
enum class MemoryType { unknown = 0, device = 2, unified = 4 };
enum class CaptureMode { global = 0, this_thread = 1, relaxed = 2 };
enum class CaptureStatus { none = 0, active = 1 };
enum class TensorMapElement { bits8 = 0, bits16 = 1, bits32 = 2, bits64 = 4, tf32 = 11 };

inline constexpr unsigned non_blocking_stream = 1;
inline constexpr unsigned mapped_for_every_context = 3;
inline constexpr unsigned destructor_is_asynchronous = 1;
inline constexpr unsigned move_reference_to_graph = 1;

struct LaunchAttribute {
  enum class Id { ignore = 0, cluster_shape = 4, dependent_launch = 6 };

  Id id{};
  alignas(8) std::array<unsigned, 16> value{};
};

struct LaunchConfig {
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  Stream stream = nullptr;
  const LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int ordinal = 0;
  std::array<uint64_t, 9> unused{};
};

struct Copy2d {
  struct Side {
    size_t x = 0;
    size_t y = 0;
    MemoryType type = MemoryType::unified;
    const void* host = nullptr;
    const void* address = nullptr;
    void* array = nullptr;
    size_t pitch = 0;
  };

  Side from;
  Side to;
  size_t row_bytes = 0;
  size_t rows = 0;
};

}  // namespace kukri::device::cuda
