// Launches convolution.hpp's kernel with nothing but Kukri's headers and the CUDA runtime, and checks it:
//
//   nvcc -std=c++20 -arch=sm_80 -Iinclude examples/convolution.cu && ./a.out
//   nvcc -std=c++20 -arch=sm_75 -DGENERATION=75 -Iinclude examples/convolution.cu && ./a.out
#include "convolution_problem.hpp"
#include "runtime.hpp"

int main() {
  using namespace convolution;
  constexpr Layer layer = Problem::layer;
  const Problem problem;
  std::vector<kukri::half> y(layer.pixels() * layer.filters);
  kukri::half* device_y = upload(y);
  const Parameters parameters =
      parameters_for(layer, upload(problem.x), upload(problem.w), upload(problem.bias), device_y);
  convolve<<<parameters.launch.schedule.workers, threads, shared_bytes>>>(parameters);
  check(cudaGetLastError());
  check(cudaMemcpy(y.data(), device_y, y.size() * sizeof(y[0]), cudaMemcpyDeviceToHost));

  const int wrong = problem.count_wrong(y);
  std::printf("%d of %zu results are wrong\n", wrong, y.size());
  return wrong == 0 ? 0 : 1;
}
