#include "device/workspace.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace kukri::device::cuda {

Workspace::Workspace(Context context, int ordinal) : context_(context) {
  const RelaxedScope scope(context_);
  const PoolProperties properties{.ordinal = ordinal};
  driver().create_pool(&pool_, &properties);
  // By default a pool unmaps its free memory at every synchronisation, and mapping takes milliseconds.
  uint64_t kept_bytes = uint64_t{1} << 30;
  driver().set_pool_attribute(pool_, PoolAttribute::release_threshold, &kept_bytes);
  // By default it may also make one stream wait for another, so as to reuse that stream's memory.
  int allowed = 0;
  driver().set_pool_attribute(pool_, PoolAttribute::reuse_by_adding_dependencies, &allowed);
  driver().create_stream(&private_stream_, non_blocking_stream);
}

Buffer Workspace::scratch(int64_t bytes, Stream stream) {
  const RelaxedScope scope(context_);
  const std::scoped_lock lock(mutex_);
  free_retired();
  Captured* captured = captured_on(stream);
  if (captured == nullptr) {
    return {allocate(bytes, stream), [this, stream](void* data) {
              const RelaxedScope releasing(context_);
              driver().free_on_stream.unchecked(data, stream);
            }};
  }

  // Work captured from one stream runs in order, so later calls may reuse what earlier ones gave back.
  std::list<Block>& blocks = captured->blocks;
  auto block = std::ranges::find_if(blocks, [&](const Block& b) { return !b.in_use && b.bytes >= bytes; });
  if (block == blocks.end()) {
    const auto larger = std::ranges::find_if(blocks, [&](const Block& b) { return b.bytes > bytes; });
    block = blocks.insert(larger, {.data = allocate(bytes, private_stream_), .bytes = bytes});
    driver().synchronize(private_stream_);
  }
  block->in_use = true;
  return {block->data, [this, key = captured->key](void* data) {
            const std::scoped_lock releasing(mutex_);
            const auto entry = captures_.find(key);
            if (entry != captures_.end())
              std::ranges::find(entry->second.blocks, data, &Block::data)->in_use = false;
          }};
}

uint32_t* Workspace::counters(Stream stream) {
  const RelaxedScope scope(context_);
  const std::scoped_lock lock(mutex_);
  free_retired();
  if (Captured* captured = captured_on(stream)) {
    if (captured->counters == nullptr) {
      captured->counters = allocate_counters(private_stream_);
      driver().synchronize(private_stream_);
    }
    return captured->counters;
  }
  // Only here, outside capture: asking a capturing stream for its ID spoils the capture.
  uint64_t id = 0;
  driver().stream_id(stream, &id);
  uint32_t*& words = stream_counters_[id];
  if (words == nullptr) words = allocate_counters(stream);
  return words;
}

Workspace::Captured* Workspace::captured_on(Stream stream) {
  CaptureStatus status{};
  uint64_t id = 0;
  Graph graph = nullptr;
  driver().capture_info(stream, &status, &id, &graph, nullptr, nullptr);
  if (status == CaptureStatus::none) return nullptr;
  if (status != CaptureStatus::active) {
    throw std::runtime_error("the stream's capture has already failed. End it, and capture again.");
  }
  const std::pair key{id, stream};
  const auto [entry, is_new] = captures_.try_emplace(key, Captured{.owner = this, .key = key});
  if (is_new) {
    UserObject object = nullptr;
    driver().create_user_object(&object, &entry->second, on_graph_destroyed, 1, destructor_is_asynchronous);
    driver().retain_user_object(graph, object, 1, move_reference_to_graph);
  }
  return &entry->second;
}

// Runs on a thread of the driver's, after the graph's last launch has ended. It may not call CUDA.
void Workspace::on_graph_destroyed(void* captured) {
  auto* retired = static_cast<Captured*>(captured);
  Workspace& owner = *retired->owner;
  const std::scoped_lock lock(owner.retired_mutex_);
  owner.retired_.push_back(retired);
}

void Workspace::free_retired() {
  std::unique_lock lock(retired_mutex_);
  const std::vector<Captured*> retired = std::exchange(retired_, {});
  lock.unlock();
  for (const Captured* captured : retired) {
    for (const Block& block : captured->blocks) driver().free_on_stream(block.data, private_stream_);
    if (captured->counters != nullptr) driver().free_on_stream(captured->counters, private_stream_);
    captures_.erase(captures_.find(captured->key));
  }
}

void* Workspace::allocate(int64_t bytes, Stream stream) {
  void* data = nullptr;
  try {
    driver().allocate_on_stream(&data, bytes, pool_, stream);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("cannot get " + std::to_string(bytes) + " bytes of workspace: " + error.what());
  }
  return data;
}

uint32_t* Workspace::allocate_counters(Stream stream) {
  void* words = allocate(counter_count * sizeof(uint32_t), stream);
  driver().fill_words(words, 0, counter_count, stream);
  return static_cast<uint32_t*>(words);
}

}  // namespace kukri::device::cuda
