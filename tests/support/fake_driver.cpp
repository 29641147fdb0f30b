#include "support/fake_driver.hpp"

#include <sys/mman.h>

#include <array>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "device/driver_types.hpp"

using namespace kukri::device::cuda;
using kukri::test::FakeGpu;

namespace {

constexpr Result out_of_memory = 2, invalid_context = 201, invalid_handle = 400, not_supported = 801;

struct Allocation {
  FakeGpu* gpu;
  size_t bytes;
};

// A GPU's address also stands for its context, its pool, and its modules and functions.
std::array<FakeGpu, 2> gpus;
thread_local std::vector<FakeGpu*> contexts;
std::mutex mutex;
std::map<const char*, Allocation> allocations;

FakeGpu* current() { return contexts.empty() ? nullptr : contexts.back(); }
int ordinal_of(const FakeGpu* gpu) { return static_cast<int>(gpu - gpus.data()); }

template <class T, class Value>
Result give(T* to, Value value) {
  *to = value;
  return 0;
}

Result count(int64_t FakeGpu::* events) {
  const std::scoped_lock lock(mutex);
  return current() == nullptr ? invalid_context : give(&(current()->*events), current()->*events + 1);
}

Result allocate(void** data, size_t bytes, FakeGpu* gpu) {
  const std::scoped_lock lock(mutex);
  if (gpu == nullptr) return invalid_context;
  if (gpu->allocated + static_cast<int64_t>(bytes) > gpu->capacity) return out_of_memory;
  gpu->allocated += static_cast<int64_t>(bytes);
  *data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return give(&allocations[static_cast<char*>(*data)], Allocation{gpu, bytes});
}

}  // namespace

FakeGpu& kukri::test::fake_gpu(int ordinal) { return gpus.at(ordinal); }

#define ALWAYS(result, name) \
  Result name() { return result; }

extern "C" {

ALWAYS(0, cuInit)
Result cuDriverGetVersion(int* version) { return give(version, 13000); }
Result cuGetErrorString(Result result, const char** text) {
  return give(text, result == out_of_memory ? "out of memory" : "refused by the fake driver");
}

Result cuDeviceGetCount(int* count) { return give(count, static_cast<int>(gpus.size())); }
Result cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
Result cuDeviceGetName(char* name, int length, int) {
  std::string_view("Fake H100").copy(name, length - 1);
  return 0;
}
Result cuDeviceGetAttribute(int* value, DeviceAttribute attribute, int) {
  using enum DeviceAttribute;
  static const std::map<DeviceAttribute, int> values{{sms, 132},
                                                     {memory_kilohertz, 2619000},
                                                     {memory_bus_bits, 5120},
                                                     {l2_bytes, 50 << 20},
                                                     {arch_major, 9},
                                                     {arch_minor, 0},
                                                     {block_shared_bytes, 232448}};
  return give(value, values.at(attribute));
}

Result cuDevicePrimaryCtxRetain(FakeGpu** context, int device) { return give(context, &gpus.at(device)); }
Result cuCtxGetCurrent(FakeGpu** context) { return give(context, current()); }
Result cuCtxGetDevice(int* device) {
  return current() == nullptr ? invalid_context : give(device, ordinal_of(current()));
}
Result cuCtxPushCurrent_v2(FakeGpu* context) { return give(&contexts.emplace_back(), context); }
Result cuCtxPopCurrent_v2(FakeGpu** context) {
  *context = current();
  contexts.pop_back();
  return 0;
}

Result cuModuleLoadData(FakeGpu** module, const void*) {
  *module = current();
  return count(&FakeGpu::modules);
}
Result cuModuleGetFunction(FakeGpu** function, FakeGpu* module, const char*) {
  return give(function, module);
}
Result cuFuncGetAttribute(int* value, FunctionAttribute, FakeGpu*) { return give(value, 0); }
Result cuFuncSetAttribute(const FakeGpu* function) { return function == current() ? 0 : invalid_handle; }
Result cuLaunchKernelEx(const LaunchConfig*, const FakeGpu* function) {
  return function == current() ? count(&FakeGpu::launches) : invalid_handle;
}
Result cuOccupancyMaxActiveClusters(int* clusters, FakeGpu*, const LaunchConfig* config) {
  return give(clusters, 132 / static_cast<int>(config->attributes[0].value[0]));
}
ALWAYS(0, cuTensorMapEncodeTiled)
ALWAYS(0, cuTensorMapEncodeIm2col)

Result cuMemAlloc_v2(void** data, size_t bytes) { return allocate(data, bytes, current()); }
Result cuMemHostAlloc(void** data, size_t bytes) { return give(data, new char[bytes]); }
Result cuMemFree_v2(void* data) {
  const std::scoped_lock lock(mutex);
  const auto [gpu, bytes] = allocations.extract(static_cast<char*>(data)).mapped();
  gpu->allocated -= static_cast<int64_t>(bytes);
  return munmap(data, bytes);
}
Result cuMemPoolCreate(FakeGpu** pool, const PoolProperties* properties) {
  return give(pool, &gpus.at(properties->ordinal));
}
ALWAYS(0, cuMemPoolSetAttribute)
Result cuMemAllocFromPoolAsync(void** data, size_t bytes, FakeGpu* pool) {
  return allocate(data, bytes, pool);
}
Result cuMemFreeAsync(void* data) { return cuMemFree_v2(data); }
ALWAYS(0, cuMemsetD32Async)
Result cuMemcpyAsync(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}
Result cuPointerGetAttributes(unsigned count, const PointerAttribute* attributes, void** values,
                              const char* pointer) {
  const std::scoped_lock lock(mutex);
  auto found = allocations.upper_bound(pointer);
  if (found == allocations.begin()) return 0;
  --found;
  if (pointer >= found->first + found->second.bytes) return 0;
  for (unsigned i = 0; i < count; ++i) {
    *static_cast<int*>(values[i]) = attributes[i] == PointerAttribute::ordinal
                                        ? ordinal_of(found->second.gpu)
                                        : static_cast<int>(MemoryType::device);
  }
  return 0;
}

Result cuStreamCreate(Stream* stream) { return give(stream, Stream{stream}); }
Result cuStreamGetId(Stream stream, uint64_t* id) { return give(id, reinterpret_cast<uintptr_t>(stream)); }
Result cuStreamSynchronize() { return count(&FakeGpu::synchronisations); }
Result cuStreamGetCaptureInfo_v2(Stream, CaptureStatus* status) { return give(status, CaptureStatus::none); }
ALWAYS(0, cuThreadExchangeStreamCaptureMode)

ALWAYS(not_supported, cuMemcpy2DAsync_v2)
ALWAYS(not_supported, cuStreamDestroy_v2)
ALWAYS(not_supported, cuEventCreate)
ALWAYS(not_supported, cuEventDestroy_v2)
ALWAYS(not_supported, cuEventRecord)
ALWAYS(not_supported, cuEventElapsedTime)
ALWAYS(not_supported, cuStreamBeginCapture_v2)
ALWAYS(not_supported, cuStreamEndCapture)
ALWAYS(not_supported, cuGraphInstantiateWithFlags)
ALWAYS(not_supported, cuGraphLaunch)
ALWAYS(not_supported, cuGraphDestroy)
ALWAYS(not_supported, cuGraphExecDestroy)
ALWAYS(not_supported, cuUserObjectCreate)
ALWAYS(not_supported, cuGraphRetainUserObject)

}  // extern "C"
