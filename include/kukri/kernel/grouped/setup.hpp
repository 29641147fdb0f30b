// The kernel that runs before a grouped product. It alone reads the caller's offsets and indices, and gives
// the product only values that are in range.
#pragma once

#include "kukri/arch/global.hpp"
#include "kukri/kernel/grouped/launch.hpp"
#include "kukri/kernel/helper_launches.hpp"

namespace kukri {

/// Needs a word of shared memory for each warp.
class GroupSetup {
 public:
  KUKRI_DEVICE explicit GroupSetup(const GroupSetupLaunch& launch)
      : launch_(launch),
        thread_(int64_t{arch::block_index()} * helper_threads + arch::thread_index()),
        threads_(int64_t{arch::grid_blocks()} * helper_threads) {}

  KUKRI_DEVICE void run() const {
    arch::wait_for_previous_kernel();
    arch::release_next_kernel();
    // Every block needs the last end, and the first writes down what it finds on the way.
    const int end = read_offsets(arch::block_index() == 0);
    if (launch_.sources != nullptr) gather(end);
    KUKRI_NO_UNROLL
    for (int i = 0; i < launch_.cleared_count; ++i) clear_rest(launch_.cleared[i], end);
  }

 private:
  struct Scanned {
    int before;  ///< This thread.
    int total;
  };

  /// `merge` of `first` and the block's values, which are not negative.
  template <class Merge>
  KUKRI_DEVICE static Scanned scan(int first, int value, Merge merge) {
    const int lane = arch::lane_index(), warp = arch::thread_index() / 32;
    KUKRI_UNROLL
    for (int distance = 1; distance < 32; distance *= 2) {
      const int other = arch::shuffle(value, (lane - distance) & 31);
      if (lane >= distance) value = merge(other, value);
    }
    auto* totals = reinterpret_cast<int*>(arch::dynamic_shared());
    arch::sync_block();  // Orders the last scan's reads before these writes.
    if (lane == 31) totals[warp] = value;
    arch::sync_block();  // Orders the writes before the reads.
    const int neighbour = arch::shuffle(value, (lane - 1) & 31);
    Scanned result{first, first};
    KUKRI_UNROLL
    for (int other = 0; other < helper_threads / 32; ++other) {
      if (other == warp) result.before = merge(result.total, lane > 0 ? neighbour : 0);
      result.total = merge(result.total, totals[other]);
    }
    return result;
  }

  KUKRI_DEVICE void report(GroupFault fault) const {
    arch::store_relaxed(launch_.status, static_cast<uint32_t>(fault));
  }

  KUKRI_DEVICE int clamped(int64_t offset) const {
    return static_cast<int>(lesser(greater(offset, int64_t{0}), int64_t{launch_.limit}));
  }

  /// An offset that falls counts as the highest before it. Returns the last.
  KUKRI_DEVICE int read_offsets(bool writes) const {
    int last = 0, slots = 0;
    KUKRI_NO_UNROLL
    for (int first = 0; first < launch_.groups; first += helper_threads) {
      const int group = first + arch::thread_index();
      const bool exists = group < launch_.groups;
      const int64_t given = exists ? launch_.offsets[group] : 0;
      const Scanned ends = scan(last, clamped(given), greater<int>);
      last = ends.total;
      if (!writes) continue;
      const int start = launch_.counted ? 0 : ends.before, end = greater(start, clamped(given));
      if (exists && end != given) report(GroupFault::offsets);
      if (exists) launch_.ends[group + 1] = end;
      const int rows = launch_.counted && launch_.fills_slots ? launch_.limit : end - start;
      const int tiles = exists && launch_.slots > 0 ? ceil_div(rows, launch_.tile_rows) : 0;
      const Scanned taken = scan(slots, tiles, [](int x, int y) { return x + y; });
      slots = taken.total;
      KUKRI_NO_UNROLL
      for (int tile = 0; tile < tiles; ++tile) {
        const int place = tile % RowTile::tallest_band, top = tile - place;
        launch_.tiles[taken.before + tile] = {
            group, start + top * launch_.tile_rows, end, static_cast<int16_t>(place),
            static_cast<int16_t>(lesser(tiles - top, int{RowTile::tallest_band}))};
      }
    }
    if (!writes) return last;
    if (arch::thread_index() == 0) launch_.ends[0] = 0;
    KUKRI_NO_UNROLL
    for (int slot = slots + arch::thread_index(); slot < launch_.slots; slot += helper_threads)
      launch_.tiles[slot] = {launch_.fills_slots ? 0 : -1, 0, 0, 0, 1};
    return last;
  }

  /// Rows past the end may hold any index.
  KUKRI_DEVICE void gather(int end) const {
    const int columns = greater(launch_.scale_columns, 1);
    KUKRI_NO_UNROLL
    for (int64_t i = thread_; i < int64_t{end} * columns; i += threads_) {
      const int64_t row = i / columns, column = i % columns, given = launch_.gather[row];
      const int64_t source = lesser(greater(given, int64_t{0}), int64_t{launch_.tokens} - 1);
      if (source != given) report(GroupFault::gather);
      if (column == 0) launch_.sources[row] = static_cast<int>(source);
      const auto* scale = static_cast<const unsigned char*>(launch_.scales.data) +
                          source * launch_.scales.row_stride + column * launch_.scales.column_stride;
      KUKRI_NO_UNROLL
      for (int byte = 0; byte < launch_.scale_bytes; ++byte)
        launch_.gathered_scales[i * launch_.scale_bytes + byte] = scale[byte];
    }
  }

  KUKRI_DEVICE void clear_rest(const ClearedOutput& output, int end) const {
    const int64_t matrix = launch_.limit * output.row_bytes;
    if (!launch_.counted)
      return clear(output.data + end * output.row_bytes, output.data + matrix, thread_, threads_);
    // Several blocks share a group if there are enough of them.
    const int sharers = greater(arch::grid_blocks() / greater(launch_.groups, 1), 1);
    const int thread = arch::block_index() % sharers * helper_threads + arch::thread_index();
    KUKRI_NO_UNROLL
    for (int group = arch::block_index() / sharers; group < launch_.groups; group += arch::grid_blocks()) {
      unsigned char* start = output.data + group * matrix;
      clear(start + clamped(launch_.offsets[group]) * output.row_bytes, start + matrix, thread,
            int64_t{sharers} * helper_threads);
    }
  }

  KUKRI_DEVICE static void clear(unsigned char* first, unsigned char* end, int64_t thread, int64_t threads) {
    const int64_t bytes = end - first;
    const int64_t head = lesser(static_cast<int64_t>(-reinterpret_cast<uint64_t>(first) % 16), bytes);
    const int64_t chunks = (bytes - head) / 16;
    if (thread < head) first[thread] = 0;
    if (thread < (bytes - head) % 16) end[-1 - thread] = 0;
    KUKRI_NO_UNROLL
    for (int64_t i = thread; i < chunks; i += threads) reinterpret_cast<Chunk*>(first + head)[i] = Chunk{};
  }

  const GroupSetupLaunch& launch_;
  int64_t thread_, threads_;
};

KUKRI_DEVICE void set_up_groups(const GroupSetupLaunch& launch) { GroupSetup(launch).run(); }

KUKRI_DEVICE void upload(const UploadLaunch& launch) {
  arch::wait_for_previous_kernel();
  arch::release_next_kernel();
  if (const int i = arch::thread_index(); i < launch.count) launch.to[i] = launch.chunks[i];
}

}  // namespace kukri
