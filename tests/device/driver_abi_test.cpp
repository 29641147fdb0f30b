// Kukri declares the CUDA driver for itself. This holds those declarations to cuda.h.
#include <gtest/gtest.h>

#include "device/driver.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>

namespace kukri::device::cuda {
namespace {

/// Whether arguments of the two types are passed alike, and if pointers, point at things of one size.
template <class Ours, class Theirs>
constexpr bool passes_as() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    if constexpr (requires(Ours ours, Theirs theirs) { sizeof(*ours) + sizeof(*theirs); }) {
      return sizeof(std::remove_pointer_t<Ours>) == sizeof(std::remove_pointer_t<Theirs>);
    }
  }
  return sizeof(Ours) == sizeof(Theirs);
}

template <class... Ours, class... Theirs>
constexpr bool matches(Entry<Ours...> Driver::*, CUresult (*)(Theirs...)) {
  return (passes_as<Ours, Theirs>() && ...);
}

#define EXPECT_ENTRY(ours, theirs) \
  EXPECT_TRUE(matches(&Driver::ours, static_cast<decltype(&theirs)>(nullptr)))
#define EXPECT_CONSTANT(ours, theirs) EXPECT_EQ(static_cast<int>(ours), static_cast<int>(theirs))

TEST(DriverAbi, Signatures) {
  EXPECT_ENTRY(init, cuInit);
  EXPECT_ENTRY(version, cuDriverGetVersion);
  EXPECT_ENTRY(error_text, cuGetErrorString);
  EXPECT_ENTRY(device_count, cuDeviceGetCount);
  EXPECT_ENTRY(device_at, cuDeviceGet);
  EXPECT_ENTRY(device_name, cuDeviceGetName);
  EXPECT_ENTRY(device_attribute, cuDeviceGetAttribute);
  EXPECT_ENTRY(retain_primary_context, cuDevicePrimaryCtxRetain);
  EXPECT_ENTRY(current_context, cuCtxGetCurrent);
  EXPECT_ENTRY(current_device, cuCtxGetDevice);
  EXPECT_ENTRY(push_context, cuCtxPushCurrent);
  EXPECT_ENTRY(pop_context, cuCtxPopCurrent);
  EXPECT_ENTRY(load_module, cuModuleLoadData);
  EXPECT_ENTRY(module_function, cuModuleGetFunction);
  EXPECT_ENTRY(function_attribute, cuFuncGetAttribute);
  EXPECT_ENTRY(set_function_attribute, cuFuncSetAttribute);
  EXPECT_ENTRY(launch, cuLaunchKernelEx);
  EXPECT_ENTRY(active_clusters, cuOccupancyMaxActiveClusters);
  EXPECT_ENTRY(encode_tensor_map, cuTensorMapEncodeTiled);
  EXPECT_ENTRY(encode_im2col_map, cuTensorMapEncodeIm2col);
  EXPECT_ENTRY(allocate, cuMemAlloc);
  EXPECT_ENTRY(allocate_on_host, cuMemHostAlloc);
  EXPECT_ENTRY(free, cuMemFree);
  EXPECT_ENTRY(create_pool, cuMemPoolCreate);
  EXPECT_ENTRY(set_pool_attribute, cuMemPoolSetAttribute);
  EXPECT_ENTRY(allocate_on_stream, cuMemAllocFromPoolAsync);
  EXPECT_ENTRY(free_on_stream, cuMemFreeAsync);
  EXPECT_ENTRY(fill_words, cuMemsetD32Async);
  EXPECT_ENTRY(copy, cuMemcpyAsync);
  EXPECT_ENTRY(copy_2d, cuMemcpy2DAsync);
  EXPECT_ENTRY(pointer_attributes, cuPointerGetAttributes);
  EXPECT_ENTRY(create_stream, cuStreamCreate);
  EXPECT_ENTRY(destroy_stream, cuStreamDestroy);
  EXPECT_ENTRY(stream_id, cuStreamGetId);
  EXPECT_ENTRY(synchronize, cuStreamSynchronize);
  EXPECT_ENTRY(create_event, cuEventCreate);
  EXPECT_ENTRY(destroy_event, cuEventDestroy);
  EXPECT_ENTRY(record_event, cuEventRecord);
  EXPECT_ENTRY(elapsed_milliseconds, cuEventElapsedTime);
  EXPECT_ENTRY(begin_capture, cuStreamBeginCapture);
  EXPECT_ENTRY(end_capture, cuStreamEndCapture);
  EXPECT_ENTRY(exchange_capture_mode, cuThreadExchangeStreamCaptureMode);
  EXPECT_ENTRY(instantiate_graph, cuGraphInstantiateWithFlags);
  EXPECT_ENTRY(launch_graph, cuGraphLaunch);
  EXPECT_ENTRY(destroy_graph, cuGraphDestroy);
  EXPECT_ENTRY(destroy_graph_exec, cuGraphExecDestroy);
  EXPECT_ENTRY(create_user_object, cuUserObjectCreate);
  EXPECT_ENTRY(retain_user_object, cuGraphRetainUserObject);
}

TEST(DriverAbi, Constants) {
  EXPECT_CONSTANT(DeviceAttribute::sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_CONSTANT(DeviceAttribute::memory_kilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  EXPECT_CONSTANT(DeviceAttribute::memory_bus_bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
  EXPECT_CONSTANT(DeviceAttribute::l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  EXPECT_CONSTANT(DeviceAttribute::arch_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_CONSTANT(DeviceAttribute::arch_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_CONSTANT(DeviceAttribute::block_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  EXPECT_CONSTANT(FunctionAttribute::static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  EXPECT_CONSTANT(FunctionAttribute::dynamic_shared_limit, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_CONSTANT(PointerAttribute::memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
  EXPECT_CONSTANT(PointerAttribute::ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
  EXPECT_CONSTANT(PoolAttribute::reuse_by_adding_dependencies,
                  CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES);
  EXPECT_CONSTANT(PoolAttribute::release_threshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  EXPECT_CONSTANT(MemoryType::device, CU_MEMORYTYPE_DEVICE);
  EXPECT_CONSTANT(MemoryType::unified, CU_MEMORYTYPE_UNIFIED);
  EXPECT_CONSTANT(CaptureMode::global, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_CONSTANT(CaptureMode::this_thread, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  EXPECT_CONSTANT(CaptureMode::relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_CONSTANT(CaptureStatus::none, CU_STREAM_CAPTURE_STATUS_NONE);
  EXPECT_CONSTANT(CaptureStatus::active, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  EXPECT_CONSTANT(TensorMapElement::bits8, CU_TENSOR_MAP_DATA_TYPE_UINT8);
  EXPECT_CONSTANT(TensorMapElement::bits16, CU_TENSOR_MAP_DATA_TYPE_UINT16);
  EXPECT_CONSTANT(TensorMapElement::bits32, CU_TENSOR_MAP_DATA_TYPE_UINT32);
  EXPECT_CONSTANT(TensorMapElement::bits64, CU_TENSOR_MAP_DATA_TYPE_UINT64);
  EXPECT_CONSTANT(TensorMapElement::tf32, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
  EXPECT_CONSTANT(LaunchAttribute::Id::cluster_shape, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  EXPECT_CONSTANT(LaunchAttribute::Id::dependent_launch,
                  CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_CONSTANT(non_blocking_stream, CU_STREAM_NON_BLOCKING);
  EXPECT_CONSTANT(mapped_for_every_context, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  EXPECT_CONSTANT(destructor_is_asynchronous, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  EXPECT_CONSTANT(move_reference_to_graph, CU_GRAPH_USER_OBJECT_MOVE);
  EXPECT_CONSTANT(PoolProperties().allocation_type, CU_MEM_ALLOCATION_TYPE_PINNED);
  EXPECT_CONSTANT(PoolProperties().location_type, CU_MEM_LOCATION_TYPE_DEVICE);
}

TEST(DriverAbi, Layouts) {
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_EQ(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value));
  EXPECT_EQ(offsetof(LaunchConfig, block), offsetof(CUlaunchConfig, blockDimX));
  EXPECT_EQ(offsetof(LaunchConfig, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
  EXPECT_EQ(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(offsetof(LaunchConfig, attributes), offsetof(CUlaunchConfig, attrs));
  EXPECT_EQ(offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
  EXPECT_EQ(offsetof(PoolProperties, location_type), offsetof(CUmemPoolProps, location.type));
  EXPECT_EQ(offsetof(PoolProperties, ordinal), offsetof(CUmemPoolProps, location.id));
  EXPECT_EQ(offsetof(Copy2d, from.type), offsetof(CUDA_MEMCPY2D, srcMemoryType));
  EXPECT_EQ(offsetof(Copy2d, from.address), offsetof(CUDA_MEMCPY2D, srcDevice));
  EXPECT_EQ(offsetof(Copy2d, to.pitch), offsetof(CUDA_MEMCPY2D, dstPitch));
  EXPECT_EQ(offsetof(Copy2d, row_bytes), offsetof(CUDA_MEMCPY2D, WidthInBytes));
  EXPECT_EQ(offsetof(Copy2d, rows), offsetof(CUDA_MEMCPY2D, Height));
}

}  // namespace
}  // namespace kukri::device::cuda

#else

TEST(DriverAbi, MatchesTheToolkit) { GTEST_SKIP() << "needs cuda.h"; }

#endif
