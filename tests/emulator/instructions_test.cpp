// Every instruction but the MMAs, against known answers.
#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "emulator/probe.hpp"

namespace kukri::test {
namespace {

KUKRI_ON_EACH_DEVICE(Instruction);

/// Names the first few words that differ.
void expect_words(const Words& actual, const Words& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  std::string report;
  for (size_t i = 0; i < actual.size() && report.size() < 600; ++i) {
    if (actual[i] != expected[i])
      report += fmt::format(" [{}] {:08x} not {:08x};", i, actual[i], expected[i]);
  }
  if (!report.empty()) ADD_FAILURE() << "words differ:" << report;
}

TEST_P(Instruction, IndicesAndShuffles) {
  const Words actual = run({.body = R"(
    uint32_t* mine = out + 8 * (t + 64 * (block_index() + 4 * (block_index(1) + 3 * block_index(2))));
    const Array<int, 2> pair = shuffle_xor(Array<int, 2>{t, 100 + t}, 5);
    mine[0] = grid_blocks() * 100 + grid_blocks(1) * 10 + grid_blocks(2);
    mine[1] = block_threads();
    mine[2] = cluster_rank();
    mine[3] = warp_index();
    mine[4] = shuffle(t, lane_index() + 3);
    mine[5] = pair[0] + 1000 * pair[1];
    mine[6] = elect_one();
    mine[7] = shared_address(shared + 16) % 1024;)",
                            .launch = {.grid = {4, 3, 2}, .threads = 64, .cluster = 2, .shared_bytes = 32},
                            .output_words = 24 * 64 * 8});
  Words expected;
  for (uint32_t block = 0; block < 24; ++block) {
    for (uint32_t t = 0; t < 64; ++t) {
      expected.insert(expected.end(), {432, 64, block % 2, t / 32, t / 32 * 32 + (t + 3) % 32,
                                       100'000 + 1001 * (t ^ 5), t % 32 == 0 ? 1U : 0U, 16});
    }
  }
  expect_words(actual, expected);
}

TEST_P(Instruction, BarriersWithWarpsThatExit) {
  const Words actual = run({.body = R"(
    if (t >= 256) {
      words[t] = 3 * t;
      arrive_named(1, 256);
      return;
    }
    if (t < 128) {
      sync_named(1, 256);
      words[t] = words[256 + t];
    }
    sync_block();
    out[t] = words[127 - t % 128];
    out[256 + t] = any_named(2 + t / 128, 128, t == 200);)",
                            .launch = {.threads = 384, .shared_bytes = 1536},
                            .output_words = 512});
  Words expected(512);
  for (int t = 0; t < 256; ++t) {
    expected[t] = 3 * (383 - t % 128);
    expected[256 + t] = t / 128;
  }
  expect_words(actual, expected);
}

TEST_P(Instruction, RemoteStoresRoundARing) {
  for (const int size : {2, 3, 8}) {
    SCOPED_TRACE(size);
    const Words actual =
        run({.body = R"(
      Mbarrier* full = reinterpret_cast<Mbarrier*>(shared + 512);
      Mbarrier* empty = full + 1;
      const int rank = cluster_rank();
      if (t == 0) {
        mbarrier_init(full, 1);
        mbarrier_init(empty, 32);
        fence_mbarrier_init();
      }
      cluster_arrive_relaxed();
      if (t >= 32) return;
      cluster_wait();
      uint32_t value = 100 * rank + t;
      for (int round = 0; round < 5; ++round) {
        mbarrier_wait(empty, round % 2 ^ 1);
        store_remote_async(shared + 16 * t, (rank + 1) % v[0], Chunk{{0, 0, 0, value}}, full);
        if (t == 0) mbarrier_arrive_expect(full, 512);
        mbarrier_wait(full, round % 2);
        value = words[4 * t + 3];
        mbarrier_arrive_remote(empty, (rank + v[0] - 1) % v[0]);
      }
      out[32 * rank + t] = value;
      cluster_arrive();
      cluster_wait();)",
             .launch = {.grid = {size, 1, 1}, .threads = 64, .cluster = size, .shared_bytes = 528},
             .output_words = 32 * size,
             .values = {size}});
    Words expected(actual.size());
    for (int i = 0; i < 32 * size; ++i) expected[i] = (i / 32 + 5 * (size - 1)) % size * 100 + i % 32;
    expect_words(actual, expected);
  }
}

TEST_P(Instruction, AsyncCopiesFillWithZeros) {
  const Words actual = run({.body = R"(
    Mbarrier* landed = reinterpret_cast<Mbarrier*>(shared + 896);
    if (t == 0) mbarrier_init(landed, 32);
    sync_block();
    copy_async(words + 4 * t, in + 4 * t, t % 5 * 4);
    copy_async_commit();
    copy_async<8>(words + 128 + 2 * t, in + 128 + 2 * t, t % 3 * 4);
    copy_async<4>(words + 192 + t, in + 192 + t, t % 2 * 4);
    copy_async_commit();
    copy_async_wait<1>();
    for (int i = 4 * t; i < 4 * t + 4; ++i) out[i] = words[i];
    copy_async_arrive(landed);
    mbarrier_wait(landed, 0);
    for (int i = 128 + t; i < 224; i += 32) out[i] = words[i];)",
                            .launch = {.threads = 32, .shared_bytes = 904},
                            .output_words = 224,
                            .input = counting(224)});
  Words expected(224);
  for (int i = 0; i < 224; ++i) {
    const bool copied = i < 128 ? i % 4 < i / 4 % 5 : i < 192 ? i % 2 < (i - 128) / 2 % 3 : i % 2 == 1;
    expected[i] = copied ? i : 0;
  }
  expect_words(actual, expected);
}

TEST_P(Instruction, MatrixCopies) {
  // Element e of shared memory holds e. Lane l points at row 31 - l.
  const Words actual = run({.body = R"(
    for (int i = t; i < 128; i += 32) words[i] = 2 * i + (2 * i + 1 << 16);
    sync_warp();
    const unsigned char* row = shared + 16 * (31 - t);
    const auto plain = load_matrices<4>(row);
    const auto transposed = load_matrices<4, true>(row);
    for (int i = 0; i < 4; ++i) {
      out[32 * i + t] = plain[i];
      out[128 + 32 * i + t] = transposed[i];
    }
    store_matrices(shared + 512 + 16 * t, plain);
    store_matrices<true>(shared + 1024 + 16 * t, transposed);
    store_matrices(shared + 1536 + 16 * (t % 16), load_matrices<2>(row));
    store_matrices<true>(shared + 1792 + 16 * (t % 8), load_matrices<1, true>(row));
    sync_warp();
    for (int i = t; i < 352; i += 32) out[256 + i] = words[128 + i];)",
                            .launch = {.threads = 32, .shared_bytes = 2048},
                            .output_words = 608});
  const auto element = [](int row, int column) { return uint32_t(8 * (31 - row) + column); };
  Words expected(256);
  for (int i = 0; i < 128; ++i) {
    const int first_row = i / 32 * 8;
    const int g = i % 32 / 4;
    const int q = i % 4;
    expected[i] = element(first_row + g, 2 * q) | element(first_row + g, 2 * q + 1) << 16;
    expected[128 + i] = element(first_row + 2 * q, g) | element(first_row + 2 * q + 1, g) << 16;
  }
  for (const int count : {128, 128, 64, 32}) {
    for (int i = 0; i < count; ++i) expected.push_back(expected[i]);
  }
  expect_words(actual, expected);
}

TEST_P(Instruction, LastBlockToArriveSeesTheOthers) {
  const Words actual = run({.body = R"(
    Chunk* partials = reinterpret_cast<Chunk*>(out + 4);
    store_l2(partials + block_index(), Chunk{{uint32_t(block_index()), 1, 2, 3}});
    if (atomic_add_acq_rel(out, 1) - 0xABABABAB != 9) return;
    out[1] = load_acquire(out) - 0xABABABAB;
    out[2] = 0;
    for (int i = 0; i < 10; ++i) out[2] += load_l2(partials + i).words[0];
    store_relaxed(out, 0);)",
                            .launch = {.grid = {10, 1, 1}, .threads = 1},
                            .output_words = 44});
  expect_words({actual.begin(), actual.begin() + 4}, {0, 10, 45, untouched});
}

/// A box of a tensor of 16-bit elements, whose rows are padded.
struct BoxCase {
  std::vector<int> extents, box, start;
  int swizzle = 0;

  device::TensorMapSpec map() const {
    device::TensorMapSpec map{.element_bytes = 2, .rank = int(extents.size()), .swizzle_bytes = swizzle};
    for (int axis = 0, stride = 256; axis < map.rank; ++axis) {
      map.extents[axis] = extents[axis];
      map.box[axis] = box[axis];
      if (axis > 0) map.stride_bytes[axis] = std::exchange(stride, stride * extents[axis]);
    }
    return map;
  }

  /// Calls `visit(element of shared memory, element of global memory or -1)` for each element of the box.
  void for_each(int row_extent, const std::function<void(int, int)>& visit) const {
    const device::TensorMapSpec spec = map();
    for (int i = 0; i < elements(); ++i) {
      int64_t global = 0;
      bool inside = true;
      for (int axis = 0, rest = i; axis < spec.rank; rest /= box[axis++]) {
        const int coordinate = start[axis] + rest % box[axis];
        inside = inside && coordinate >= 0 && coordinate < (axis == 0 ? row_extent : extents[axis]);
        global += coordinate * (axis == 0 ? 1 : spec.stride_bytes[axis] / 2);
      }
      const int byte = i / box[0] * std::max(2 * box[0], swizzle) + i % box[0] * 2;
      const int chunk_flip = swizzle == 0 ? 0 : byte / 128 % (swizzle / 16);
      visit((byte ^ 16 * chunk_flip) / 2, inside ? int(global) : -1);
    }
  }

  int elements() const { return std::reduce(box.begin(), box.end(), 1, std::multiplies{}); }

  /// The rank, five coordinates, and the box's bytes.
  std::vector<int> values() const {
    std::vector<int> values{int(start.size()), 0, 0, 0, 0, 0, 2 * elements()};
    std::ranges::copy(start, values.begin() + 1);
    return values;
  }
};

constexpr int tensor_words = 8192;
constexpr int tile_words = 1024;

const std::vector<BoxCase> boxes{
    {{100}, {64}, {48}},
    {{64, 16}, {24, 5}, {8, 3}},
    {{64, 16}, {16, 16}, {16, 0}, 32},
    {{64, 16}, {32, 16}, {32, 0}, 64},
    {{64, 32}, {64, 24}, {0, 5}, 128},
    {{21, 10}, {64, 16}, {0, 1}, 128},
    {{40, 7, 3}, {32, 4, 2}, {16, 5, 1}, 64},
    {{16, 3, 4, 5}, {8, 2, 3, 2}, {8, 1, 2, 4}},
    {{16, 2, 3, 4, 5}, {16, 2, 2, 2, 2}, {0, 1, 1, 0, 3}, 32},
    {{64, 16}, {32, 16}, {8, 0}, 128},  // Narrower than its swizzle.
};

/// WITH_COORDINATES runs a statement that uses `at`. Word i of the tile holds elements 2i and 2i + 1.
const std::string tma_setup = R"(
#define WITH_RANK(rank, ...) \
    if (v[0] == rank) { Array<int, rank> at; for (int i = 0; i < rank; ++i) at[i] = v[1 + i]; __VA_ARGS__; }
#define WITH_COORDINATES(...) \
    WITH_RANK(1, __VA_ARGS__) WITH_RANK(2, __VA_ARGS__) WITH_RANK(3, __VA_ARGS__) WITH_RANK(4, __VA_ARGS__) \
    WITH_RANK(5, __VA_ARGS__)
    for (int i = t; i < 1024; i += 32) words[i] = 2 * i + (2 * i + 1 << 16);
    fence_async_proxy();
)";

std::vector<uint16_t> counting_elements(int words, int first) {
  std::vector<uint16_t> elements(size_t{2} * words);
  std::iota(elements.begin(), elements.end(), first);
  return elements;
}

Words as_words(const std::vector<uint16_t>& elements) {
  Words words(elements.size() / 2);
  std::memcpy(words.data(), elements.data(), 4 * words.size());
  return words;
}

TEST_P(Instruction, TmaLoadsSwizzleAndFillWithZeros) {
  const std::string body = tma_setup + R"(
    Mbarrier* full = reinterpret_cast<Mbarrier*>(shared + 4096);
    const int mask = v[7];
    const bool receives = mask == 0 || (mask >> cluster_rank() & 1) != 0;
    if (t == 0) mbarrier_init(full, 1);
    fence_mbarrier_init();
    cluster_arrive();
    cluster_wait();
    if (t == 0) {
      prefetch_tensor_map(map);
      mbarrier_arrive_expect(full, receives ? v[6] : 0);
      WITH_COORDINATES({
        tma_prefetch(map, at);
        if (mask == 0) tma_load(shared, map, at, full, Eviction::first);
        if (mask != 0 && cluster_rank() == 0) tma_load_multicast(shared, map, at, full, mask, Eviction::last);
      });
    }
    mbarrier_wait(full, 0);
    for (int i = t; i < 1024; i += 32) out[1024 * cluster_rank() + i] = words[i];
    cluster_arrive();
    cluster_wait();)";
  std::vector<BoxCase> cases = boxes;
  cases.push_back({{20, 6}, {64, 16}, {-8, -3}, 128});
  cases.push_back({{20, 6}, {16, 4}, {24, 100}});
  for (size_t index = 0; index < cases.size(); ++index) {
    const BoxCase& box = cases[index];
    for (const int mask : {0, 0b1101}) {
      SCOPED_TRACE(fmt::format("box {}, mask {}", index, mask));
      std::vector<int> values = box.values();
      values.push_back(mask);
      const Words actual =
          run({.body = body,
               .launch = {.grid = {4, 1, 1}, .threads = 32, .cluster = 4, .shared_bytes = 4104},
               .output_words = 4 * tile_words,
               .input = as_words(counting_elements(tensor_words, 0x8000)),
               .values = values,
               .map = box.map()});
      Words expected;
      for (int rank = 0; rank < 4; ++rank) {
        std::vector<uint16_t> tile = counting_elements(tile_words, 0);
        if (mask == 0 || (mask >> rank & 1) != 0) {
          box.for_each(box.extents[0],
                       [&](int shared, int global) { tile[shared] = global < 0 ? 0 : 0x8000 + global; });
        }
        std::ranges::copy(as_words(tile), std::back_inserter(expected));
      }
      expect_words(actual, expected);
    }
  }
}

TEST_P(Instruction, TmaStoresClipInWholeChunks) {
  const std::string body = tma_setup + R"(
    sync_block();
    if (t != 0) return;
    WITH_COORDINATES(tma_store(map, at, shared, Eviction::normal));
    tma_store_commit();
    tma_store_wait_read<0>();
    words[0] = 0;
    tma_store_wait<0>();)";
  for (size_t index = 0; index < boxes.size(); ++index) {
    SCOPED_TRACE(fmt::format("box {}", index));
    const BoxCase& box = boxes[index];
    const Words actual = run({.body = body,
                              .launch = {.threads = 32, .shared_bytes = 4096},
                              .output_words = tensor_words,
                              .values = box.values(),
                              .map = box.map(),
                              .map_is_of_output = true});
    std::vector<uint16_t> expected(size_t{2} * tensor_words, uint16_t(untouched));
    box.for_each((box.extents[0] + 7) / 8 * 8, [&](int shared, int global) {
      if (global >= 0) expected[global] = shared;
    });
    expect_words(actual, as_words(expected));
  }
}

}  // namespace
}  // namespace kukri::test
