// Words of mapped host memory, through which kernels report to a host that does not wait for them.
#pragma once

#include <map>
#include <mutex>
#include <span>

#include "device/driver.hpp"

namespace kukri::device::cuda {

/// Nothing is given back: a kernel may write its word at any time.
class StatusWords {
 public:
  uint32_t* of_stream(Context context, Stream stream);
  uint32_t* of_graphs(Context context);

 private:
  /// Returns `word`, after pointing it at a fresh one if it is null.
  uint32_t* given(Context context, uint32_t*& word);

  std::mutex mutex_;
  std::span<uint32_t> unused_;
  std::map<uint64_t, uint32_t*> by_stream_id_;
  uint32_t* of_graphs_ = nullptr;
};

}  // namespace kukri::device::cuda
