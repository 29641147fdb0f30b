// Launches gather_gemm.hpp's kernel with nothing but Kukri's headers and the CUDA runtime, and checks it:
//
//   nvcc -std=c++20 -gencode arch=compute_90a,code=sm_90a -Iinclude examples/gather_gemm.cu && ./a.out
//   nvcc -std=c++20 -arch=sm_80 -DGENERATION=80 -Iinclude examples/gather_gemm.cu && ./a.out
#include <cuda.h>

#include "gather_gemm_problem.hpp"
#include "runtime.hpp"

using namespace example;

/// For a packed row-major matrix. The runtime finds the driver's function, so there is no libcuda to link.
arch::TensorMap encode(bfloat16* matrix, int rows, int columns, TileFormat box) {
  if (multistage) return {};
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault));
  const cuuint64_t extents[] = {cuuint64_t(columns), cuuint64_t(rows)}, pitch = columns * sizeof(bfloat16);
  const cuuint32_t box_extents[] = {cuuint32_t(box.slab_columns()), cuuint32_t(box.rows)}, steps[] = {1, 1};
  arch::TensorMap map;
  const CUresult status = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function)(
      reinterpret_cast<CUtensorMap*>(&map), CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, matrix, extents, &pitch,
      box_extents, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  check(status == CUDA_SUCCESS, "the driver refused a tensor map");
  return map;
}

int main() {
  constexpr int m = Problem::m, n = Problem::n, k = Problem::k;
  const Problem problem;
  std::vector<bfloat16> d(m * n);
  bfloat16* device_b = upload(problem.b);
  bfloat16* device_d = upload(d);
  int sms = 0;
  check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));

  Parameters parameters{
      .maps = {encode(device_b, n, k, b_box), encode(device_d, m, n, d_box)},
      .launch = stream_k(m, n, k, sms),
      .operands = {operand(upload(problem.a), k, 1), operand(device_b, k, 1), operand(device_d, n, 1),
                   operand(upload(problem.rows), 1, 0), operand(upload(problem.bias), 0, 1),
                   operand(upload(problem.turns), n, 1)}};
  GemmLaunch& launch = parameters.launch;
  launch.split = {upload(std::vector<Chunk>(partial_chunks(launch))),
                  upload(std::vector<uint32_t>(counters(launch)))};

  check(cudaFuncSetAttribute(gather_gemm, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
  gather_gemm<<<launch.schedule.workers, threads, shared_bytes>>>(parameters);
  check(cudaGetLastError());
  check(cudaMemcpy(d.data(), device_d, d.size() * sizeof(bfloat16), cudaMemcpyDeviceToHost));

  const int wrong = problem.count_wrong(d);
  std::printf("%d tiles shared among %d blocks: %d of %d results are wrong\n", launch.schedule.shared_tiles,
              launch.schedule.workers, wrong, m * n);
  return wrong == 0 ? 0 : 1;
}
