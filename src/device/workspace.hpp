// One GPU's scratch memory and counters. No two streams or captured graphs share any.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "device/device.hpp"
#include "device/driver.hpp"

namespace kukri::device::cuda {

/// Graphs call back into it when they are destroyed, so it must last as long as the process.
class Workspace {
 public:
  Workspace(Context context, int ordinal);

  Buffer scratch(int64_t bytes, Stream stream);
  uint32_t* counters(Stream stream);

 private:
  struct Block {
    void* data = nullptr;
    int64_t bytes = 0;
    bool in_use = false;
  };

  /// What one stream of one capture has been given. Allocating or zeroing it on that stream would add
  /// graph nodes, and so break dependent launch's edges between kernels. Instead it is made ready on a
  /// private stream, and kept until the graph and its instances are gone.
  struct Captured {
    Workspace* owner = nullptr;
    std::pair<uint64_t, Stream> key;
    std::list<Block> blocks;
    uint32_t* counters = nullptr;
  };

  Captured* captured_on(Stream stream);
  static void on_graph_destroyed(void* captured);
  void free_retired();
  void* allocate(int64_t bytes, Stream stream);
  uint32_t* allocate_counters(Stream stream);

  Context context_;
  Pool pool_ = nullptr;
  Stream private_stream_ = nullptr;

  std::mutex mutex_;
  std::map<uint64_t, uint32_t*> stream_counters_;  // by stream ID, which unlike a handle is never reused
  std::map<std::pair<uint64_t, Stream>, Captured> captures_;

  // The driver's callback takes only this mutex, which is never held across a driver call.
  std::mutex retired_mutex_;
  std::vector<Captured*> retired_;
};

}  // namespace kukri::device::cuda
