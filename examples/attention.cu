// Fused attention, forward: O = softmax(scale · Q·Kᵀ)·V, without the scores ever reaching memory.
//
// A block takes 128 queries of one head, 64 for each of two warpgroups. A third warpgroup streams that head's
// keys and values through shared memory, 128 at a time. Arrays are (batch, head, position, HEAD_SIZE), of any
// length.
#include <kukri/tile/toolkit.hpp>
using namespace kukri;

#ifndef HEAD_SIZE
#define HEAD_SIZE 128  // 32, 64 or 128.
#endif

constexpr int head_size = HEAD_SIZE, tile = 128, stages = 2;
KUKRI_DEVICE float infinity() { return bit_cast<float>(0x7f800000); }
using Input = TmaTensor<const bfloat16, TileFormat{.rows = tile, .columns = head_size}, 4>;
using Output = TmaTensor<bfloat16, TileFormat{.rows = 16, .columns = head_size}, 4>;
// Q·Kᵀ sums along a tile's rows, and P·V down its columns.
using AlongRows = WgmmaOperand<bfloat16, OperandFormat{.extent = tile, .depth = head_size}>;
using DownColumns =
    WgmmaOperand<bfloat16, OperandFormat{.extent = head_size, .depth = tile, .k_major = false}>;
using Scores = Accumulator<float, tile / 2>;
using Sums = Accumulator<float, head_size / 2>;

struct Shared {
  Storage<Input::Tile> q, k[stages], v[stages];
  Storage<Output::Tile> o[8];
  Pipeline<1> queries;
  Pipeline<stages> keys, values;
};

/// The softmax of a thread's two rows, a tile of keys at a time. Four lanes share each row.
class OnlineSoftmax {
 public:
  KUKRI_DEVICE explicit OnlineSoftmax(float scale) : log2_scale_(scale * 1.44269504F) {}

  /// Turns scores into weights, relative to the largest score so far.
  KUKRI_DEVICE void weigh(Scores& scores) {
    using Places = Patch<tile>;
    KUKRI_UNROLL
    for (int half = 0; half < 2; ++half) {
      float largest = largest_[half];
      KUKRI_UNROLL
      for (int n = 0; n < tile / 4; ++n)
        largest = arch::maximum(largest, scores.values[Places::value_at(half, n)]);
      largest = arch::maximum(largest, arch::shuffle_xor(largest, 1));
      largest = arch::maximum(largest, arch::shuffle_xor(largest, 2));
      decay_[half] = arch::exp2((largest_[half] - largest) * log2_scale_);
      largest_[half] = largest;
      total_[half] *= decay_[half];
      KUKRI_UNROLL
      for (int n = 0; n < tile / 4; ++n) {
        float& score = scores.values[Places::value_at(half, n)];
        score = arch::exp2(arch::fma(score, log2_scale_, -largest * log2_scale_));
        total_[half] += score;
      }
    }
  }

  /// Makes earlier tiles' sums relative to the new largest score.
  KUKRI_DEVICE void rescale(Sums& sums) const { scale_rows(sums, decay_); }

  KUKRI_DEVICE void normalise(Sums& sums) const {
    Array<float, 2> factors;
    KUKRI_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float pair = total_[half] + arch::shuffle_xor(total_[half], 1);
      factors[half] = arch::reciprocal(pair + arch::shuffle_xor(pair, 2));
    }
    scale_rows(sums, factors);
  }

 private:
  KUKRI_DEVICE static void scale_rows(Sums& sums, const Array<float, 2>& factors) {
    KUKRI_UNROLL
    for (int i = 0; i < head_size / 2; ++i) sums.values[i] *= factors[Patch<head_size>::half_of(i)];
  }

  float log2_scale_;
  Array<float, 2> largest_{{-infinity(), -infinity()}};
  Array<float, 2> total_{};  // This lane's part.
  Array<float, 2> decay_;
};

/// What a block works on.
struct Task {
  int batch, head;
  int first_query;
  int key_count;  // Those that any of its queries sees.
  bool causal;

  /// Keys are taken last tile first, so that only the first step needs a mask.
  KUKRI_DEVICE int last_tile() const { return (key_count - 1) / tile * tile; }
};

KUKRI_DEVICE void produce(Shared& shared, const Task& task, const Input& q, const Input& k, const Input& v) {
  // Each query is read once, so it need not push keys and values out of L2.
  q.load(shared.q.tile(), {task.batch, task.head, task.first_query, 0},
         shared.queries.expect({}, Input::tile_bytes), {.eviction = arch::Eviction::first});
  Stage stage;
  for (int first = task.last_tile(); first >= 0; first -= tile, stage.advance(stages)) {
    const Array<int, 4> at{task.batch, task.head, first, 0};
    shared.keys.acquire(stage);  // Both warpgroups have read the keys that were here.
    k.load(shared.k[stage.index].tile(), at, shared.keys.expect(stage, Input::tile_bytes));
    shared.values.acquire(stage);  // And the values.
    v.load(shared.v[stage.index].tile(), at, shared.values.expect(stage, Input::tile_bytes));
  }
}

/// Hides the keys past the end, and under a causal mask those after each query. Every query keeps one.
KUKRI_DEVICE void mask(Scores& scores, const Task& task, int warp) {
  const int lane = arch::lane_index();
  KUKRI_UNROLL
  for (int i = 0; i < tile / 2; ++i) {
    const int query = task.first_query + 16 * warp + Patch<tile>::row(lane, i);
    const int visible = task.causal ? lesser(task.key_count, query + 1) : task.key_count;
    if (task.last_tile() + Patch<tile>::column(lane, i) >= visible) scores.values[i] = -infinity();
  }
}

KUKRI_DEVICE void consume(Shared& shared, const Task& task, const Output& o, float scale, int warp) {
  const bool leader = arch::lane_index() == 0;
  const AlongRows queries(&shared.q, warp / 4 * 64);
  OnlineSoftmax softmax(scale);
  RegisterOperand<bfloat16, tile> weights;
  Sums sums;

  Stage stage;

  const auto start_scores = [&](Scores& scores, Stage keys) {
    shared.keys.wait(keys);  // They have landed.
    wgmma_fence(scores);
    warpgroup_mma(scores, queries, AlongRows(&shared.k[keys.index]));
    arch::wgmma_commit();
  };
  const auto start_sums = [&](Stage values) {
    wgmma_fence(sums);
    warpgroup_mma(sums, weights, DownColumns(&shared.v[values.index]));
    arch::wgmma_commit();
  };

  shared.queries.wait({});  // They have landed.
  Scores first_scores;
  start_scores(first_scores, stage);
  wgmma_wait<0>(first_scores);
  if (leader) shared.keys.release(stage);
  mask(first_scores, task, warp);
  softmax.weigh(first_scores);
  weights.assign(first_scores.values);
  shared.values.wait(stage);  // They have landed.

  // The tensor cores add one tile's values while the threads take the softmax of the next tile's scores.
  KUKRI_NO_UNROLL
  for (int left = task.last_tile(); left > 0; left -= tile) {
    const Stage previous = stage;
    stage.advance(stages);
    Scores scores;
    start_scores(scores, stage);
    start_sums(previous);
    wgmma_wait<1>(scores);
    if (leader) shared.keys.release(stage);
    softmax.weigh(scores);
    shared.values.wait(stage);  // For the next step. Its loop also stops ptxas from hoisting the wait below.
    wgmma_wait<0>(sums, scores);
    if (leader) shared.values.release(previous);
    softmax.rescale(sums);
    weights.assign(scores.values);
  }
  start_sums(stage);
  wgmma_wait<0>(sums);
  softmax.normalise(sums);

  const auto piece = shared.o[warp].tile();
  KUKRI_UNROLL
  for (int n = 0; n < head_size; n += 16) store_patch(piece, 0, n, &sums.values[n / 2]);
  o.store_from_warp(piece, {task.batch, task.head, task.first_query + 16 * warp, 0});
  arch::tma_store_wait_read<0>();  // Shared memory must outlast the store.
}

/// The grid is (tiles of queries, heads, batch). `scale` is positive. Under `causal`, query i sees keys 0 to
/// i.
extern "C" KUKRI_KERNEL(384, 1)
    attention(const KUKRI_GRID_CONSTANT Input q, const KUKRI_GRID_CONSTANT Input k,
              const KUKRI_GRID_CONSTANT Input v, const KUKRI_GRID_CONSTANT Output o, float scale,
              bool causal) {
  // Under a causal mask the last queries take longest, so they start first.
  const int first_query = (arch::grid_blocks(0) - 1 - arch::block_index(0)) * tile;
  const Task task{.batch = arch::block_index(2),
                  .head = arch::block_index(1),
                  .first_query = first_query,
                  .key_count = causal ? lesser(k.extents[2], first_query + tile) : k.extents[2],
                  .causal = causal};
  const int warp = arch::warp_index(), thread = arch::thread_index();
  auto& shared = shared_memory<Shared>();
  if (thread == 0) shared.queries.init(0, 1, 1);
  if (thread < stages) {
    shared.keys.init(thread, 1, 8);
    shared.values.init(thread, 1, 8);
  }
  arch::sync_block();  // Orders the barriers' initialising before their use.

  if (warp < 8) {
    arch::raise_registers<232>();
    consume(shared, task, o, scale, warp);
  } else {
    arch::lower_registers<40>();
    if (warp == 8 && arch::elect_one()) produce(shared, task, q, k, v);
  }
}
