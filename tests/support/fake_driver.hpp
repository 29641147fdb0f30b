// A libcuda.so.1 with two H100s that run nothing. It lets the host's side of a GPU call be tested anywhere.
#pragma once

#include <cstdint>

namespace kukri::test {

struct FakeGpu {
  int64_t capacity = int64_t{1} << 34;
  int64_t allocated = 0;
  int64_t modules = 0;
  int64_t launches = 0;
  int64_t synchronisations = 0;
};

/// Not for use while another thread calls the driver.
FakeGpu& fake_gpu(int ordinal);

}  // namespace kukri::test
