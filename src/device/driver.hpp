// The CUDA driver, loaded at run time, so that one build runs with or without a GPU.
#pragma once

#include "device/driver_types.hpp"
#include "jit/shared_object.hpp"

namespace kukri::device::cuda {

[[noreturn]] void throw_error(const char* symbol, Result result);

/// A driver function. Calling it throws std::runtime_error on failure; `unchecked` is for destructors.
template <class... Arguments>
struct Entry {
  Entry(const jit::SharedObject& library, const char* name) : symbol(name) { library.bind(unchecked, name); }

  void operator()(Arguments... arguments) const {
    if (const Result result = unchecked(arguments...); result != 0) throw_error(symbol, result);
  }

  const char* symbol;
  Result (*unchecked)(Arguments...) = nullptr;
};

/// Every symbol is in drivers from CUDA 12.0 on. Device addresses are passed as pointers.
struct Driver {
  jit::SharedObject library;
  int process = 0;  ///< The one that loaded it.

  Entry<unsigned> init{library, "cuInit"};
  Entry<int*> version{library, "cuDriverGetVersion"};
  Entry<Result, const char**> error_text{library, "cuGetErrorString"};

  Entry<int*> device_count{library, "cuDeviceGetCount"};
  Entry<int*, int> device_at{library, "cuDeviceGet"};
  Entry<char*, int, int> device_name{library, "cuDeviceGetName"};
  Entry<int*, DeviceAttribute, int> device_attribute{library, "cuDeviceGetAttribute"};

  Entry<Context*, int> retain_primary_context{library, "cuDevicePrimaryCtxRetain"};
  Entry<Context*> current_context{library, "cuCtxGetCurrent"};
  Entry<int*> current_device{library, "cuCtxGetDevice"};
  Entry<Context> push_context{library, "cuCtxPushCurrent_v2"};
  Entry<Context*> pop_context{library, "cuCtxPopCurrent_v2"};

  Entry<Module*, const void*> load_module{library, "cuModuleLoadData"};
  Entry<Function*, Module, const char*> module_function{library, "cuModuleGetFunction"};
  Entry<int*, FunctionAttribute, Function> function_attribute{library, "cuFuncGetAttribute"};
  Entry<Function, FunctionAttribute, int> set_function_attribute{library, "cuFuncSetAttribute"};
  Entry<const LaunchConfig*, Function, void**, void**> launch{library, "cuLaunchKernelEx"};
  Entry<int*, Function, const LaunchConfig*> active_clusters{library, "cuOccupancyMaxActiveClusters"};
  Entry<void*, TensorMapElement, uint32_t, void*, const int64_t*, const int64_t*, const int*, const int*, int,
        int, int, int>
      encode_tensor_map{library, "cuTensorMapEncodeTiled"};
  Entry<void*, TensorMapElement, uint32_t, void*, const int64_t*, const int64_t*, const int*, const int*,
        uint32_t, uint32_t, const int*, int, int, int, int>
      encode_im2col_map{library, "cuTensorMapEncodeIm2col"};

  Entry<void**, size_t> allocate{library, "cuMemAlloc_v2"};
  Entry<void**, size_t, unsigned> allocate_on_host{library, "cuMemHostAlloc"};
  Entry<void*> free{library, "cuMemFree_v2"};
  Entry<Pool*, const PoolProperties*> create_pool{library, "cuMemPoolCreate"};
  Entry<Pool, PoolAttribute, void*> set_pool_attribute{library, "cuMemPoolSetAttribute"};
  Entry<void**, size_t, Pool, Stream> allocate_on_stream{library, "cuMemAllocFromPoolAsync"};
  Entry<void*, Stream> free_on_stream{library, "cuMemFreeAsync"};
  Entry<void*, unsigned, size_t, Stream> fill_words{library, "cuMemsetD32Async"};
  Entry<void*, const void*, size_t, Stream> copy{library, "cuMemcpyAsync"};
  Entry<const Copy2d*, Stream> copy_2d{library, "cuMemcpy2DAsync_v2"};
  Entry<unsigned, PointerAttribute*, void**, const void*> pointer_attributes{library,
                                                                             "cuPointerGetAttributes"};

  Entry<Stream*, unsigned> create_stream{library, "cuStreamCreate"};
  Entry<Stream> destroy_stream{library, "cuStreamDestroy_v2"};
  Entry<Stream, uint64_t*> stream_id{library, "cuStreamGetId"};
  Entry<Stream> synchronize{library, "cuStreamSynchronize"};

  Entry<Event*, unsigned> create_event{library, "cuEventCreate"};
  Entry<Event> destroy_event{library, "cuEventDestroy_v2"};
  Entry<Event, Stream> record_event{library, "cuEventRecord"};
  Entry<float*, Event, Event> elapsed_milliseconds{library, "cuEventElapsedTime"};

  Entry<Stream, CaptureMode> begin_capture{library, "cuStreamBeginCapture_v2"};
  Entry<Stream, Graph*> end_capture{library, "cuStreamEndCapture"};
  Entry<Stream, CaptureStatus*, uint64_t*, Graph*, void*, size_t*> capture_info{library,
                                                                                "cuStreamGetCaptureInfo_v2"};
  Entry<CaptureMode*> exchange_capture_mode{library, "cuThreadExchangeStreamCaptureMode"};
  Entry<GraphExec*, Graph, uint64_t> instantiate_graph{library, "cuGraphInstantiateWithFlags"};
  Entry<GraphExec, Stream> launch_graph{library, "cuGraphLaunch"};
  Entry<Graph> destroy_graph{library, "cuGraphDestroy"};
  Entry<GraphExec> destroy_graph_exec{library, "cuGraphExecDestroy"};
  Entry<UserObject*, void*, void (*)(void*), unsigned, unsigned> create_user_object{library,
                                                                                    "cuUserObjectCreate"};
  Entry<Graph, UserObject, unsigned, unsigned> retain_user_object{library, "cuGraphRetainUserObject"};
};

/// Throws std::runtime_error if there is no driver. Call `init` before anything else.
const Driver& driver();

/// Makes a context current on this thread, then puts the caller's back.
class ContextScope {
 public:
  explicit ContextScope(Context context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_ = false;
};

/// A ContextScope in which this thread may allocate and load. While any thread captures a stream in
/// global mode, as torch does, those calls would otherwise fail and spoil its graph.
class RelaxedScope {
 public:
  explicit RelaxedScope(Context context);
  RelaxedScope(const RelaxedScope&) = delete;
  RelaxedScope& operator=(const RelaxedScope&) = delete;
  ~RelaxedScope();

 private:
  ContextScope context_;
  CaptureMode mode_ = CaptureMode::relaxed;
};

}  // namespace kukri::device::cuda
