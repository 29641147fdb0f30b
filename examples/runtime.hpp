// What the nvcc examples need of the CUDA runtime.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

inline void check(bool succeeded, const char* failure) {
  if (succeeded) return;
  std::fprintf(stderr, "%s\n", failure);
  std::exit(1);
}

inline void check(cudaError_t status) { check(status == cudaSuccess, cudaGetErrorString(status)); }

/// The copy lasts as long as the program.
template <class T>
T* upload(const std::vector<T>& host) {
  T* copy = nullptr;
  check(cudaMalloc(&copy, host.size() * sizeof(T)));
  check(cudaMemcpy(copy, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
  return copy;
}
