// The direct mainloops of the forward pass and the input gradient, for kernel/warp_gemm.hpp's skeleton. A
// tile is one patch by up to 32 channels. The filter is a copy, in which a tile's share is indexed by (tap,
// run of inputs, column, input in the run), and columns past the last are zero.
#pragma once

#include "kukri/kernel/conv/halo.hpp"
#include "kukri/kernel/warp_gemm.hpp"
#include "kukri/tile/patch_copy.hpp"

namespace kukri {

template <class T, DirectShape shape>
class DirectMainloop {
  static constexpr int row_blocks = shape.pixels() / 16;

 public:
  using Sums = ThreadSums<float, row_blocks, shape.columns() / 2>;

  KUKRI_DEVICE static int first_row(int /*warp*/) { return 0; }
  KUKRI_DEVICE static const float* patch(const Sums& sums, int /*part*/, int row_block, int column) {
    return &sums.blocks[row_block].values[column / 2];
  }

  KUKRI_DEVICE static void run(Sums& sums, const Arguments& arguments, const Work& work) {
    if constexpr (shape.by_mma) {
      KUKRI_UNROLL
      for (int i = 0; i < row_blocks; ++i) sums.blocks[i].sums();
      each_halo(arguments, work, [&](const Filter& filter) { multiply_matrices(sums, filter); });
    } else {
      Array<float, shape.pixels()> own{};
      each_halo(arguments, work, [&](const Filter& filter) { multiply_channels(own, filter); });
      to_patches(own, sums);
    }
  }

 private:
  using Input = Halo<T, shape>;
  static constexpr int rank = shape.conv.rank;
  static constexpr int taps = shape.taps();
  static constexpr int w_taps = shape.w.taps;
  static constexpr int h_taps = shape.h.taps;
  static constexpr int inputs = shape.inputs;
  static constexpr int columns = shape.columns();
  static constexpr Pairing pairing = shape.pairing;

  /// The part of the filter that meets one halo.
  struct Filter {
    const T* data;
    bool short_w, short_h;

    KUKRI_DEVICE bool has_row_of(int tap) const { return !(short_h && tap / w_taps == h_taps - 1); }
    KUKRI_DEVICE bool has_column_of(int tap) const { return !(short_w && tap % w_taps == w_taps - 1); }
    KUKRI_DEVICE bool has(int tap) const { return has_row_of(tap) && has_column_of(tap); }

    KUKRI_DEVICE const T* at(int tap, int input) const {
      constexpr int w_step = shape.w.filter_step, h_step = shape.h.filter_step;
      return data + (tap % w_taps * w_step + tap / w_taps * h_step + input * columns);
    }
  };

  KUKRI_DEVICE static unsigned char* memory() {
    return arch::dynamic_shared() + arch::thread_index() / 32 * shape.warp_bytes(false);
  }

  /// Requests each halo that the tile needs, and calls `multiply`, which awaits it.
  template <class Multiply>
  KUKRI_DEVICE static void each_halo(const Arguments& arguments, const Work& work, Multiply multiply) {
    const BatchIndex<shape.conv.batch_rank()> batch(arguments.extents, work.batch);
    WindowIndex<shape.conv, 0> image(*arguments.convolution);
    WindowIndex<shape.conv, 1> filter(*arguments.convolution);
    image.seek(batch);
    filter.seek(batch);
    const auto patch = image.window(work.tile_m);
    const int halo_taps = image.taps(0).value * (h_taps > 1 ? image.taps(1).value : 1);
    KUKRI_NO_UNROLL
    for (int first = 0; image.tap(first).exists; first += halo_taps) {
      const T* weights =
          static_cast<const T*>(arguments.operands[1].data) + work.tile_n * filter.windows().image_stride;
      const auto tap = filter.tap(first);
      KUKRI_UNROLL
      for (int axis = 0; axis < rank; ++axis)
        weights += (filter.windows().axes[axis].origin + tap.at[axis]) * filter.windows().axes[axis].stride;
      KUKRI_NO_UNROLL
      for (int channel = 0; channel < (shape.one_group ? image.windows().channels : 1); channel += inputs) {
        arch::sync_warp();  // Orders the lanes' last reads of the memory before its refilling.
        Input(memory()).request(static_cast<const T*>(arguments.operands[0].data), image.windows(), patch,
                                image.tap(first), shape.one_group ? channel : work.tile_n * columns);
        multiply({weights, image.is_short(0), h_taps > 1 && image.is_short(1)});
        weights += filter.windows().channel_stride;
      }
    }
  }

  /// A lane has one output channel of every pixel.
  KUKRI_DEVICE static void multiply_channels(Array<float, shape.pixels()>& sums, const Filter& filter) {
    const int lane = arch::lane_index();
    KUKRI_NO_UNROLL
    for (int input = 0; input < inputs; ++input) {
      Array<float, taps> weights;
      KUKRI_UNROLL
      for (int tap = 0; tap < taps; ++tap)
        weights[tap] = convert<float>(filter.has(tap) ? filter.at(tap, input)[lane] : T{});
      Input::await();
      Input(memory()).each_product(lane / inputs * inputs + input, [&](float value, int pixel, int tap) {
        if (filter.has(tap)) sums[pixel] = arch::fma(value, weights[tap], sums[pixel]);
      });
    }
  }

  KUKRI_DEVICE static void to_patches(const Array<float, shape.pixels()>& own, Sums& sums) {
    constexpr int pitch = DirectShape::sums_pitch;
    const int lane = arch::lane_index();
    auto* const table = reinterpret_cast<float*>(memory());
    arch::sync_warp();  // Orders the lanes' reads of the halo before its overwriting.
    KUKRI_UNROLL
    for (int pixel = 0; pixel < own.size; ++pixel) table[pixel * pitch + lane] = own[pixel];
    arch::sync_warp();  // Orders the lanes' writes before each other's reads.
    KUKRI_UNROLL
    for (int i = 0; i < Sums::size; i += 2) {
      const auto pair = *reinterpret_cast<const Pair<float>*>(
          &table[(i / 16 * 16 + Patch<32>::row(lane, i % 16)) * pitch + Patch<32>::column(lane, i % 16)]);
      sums[i] = pair.first;
      sums[i + 1] = pair.second;
    }
  }

  /// Whether the two channels of a tap that this lane holds meet the filter.
  KUKRI_DEVICE static bool meets_filter(int tap) {
    const bool second = (arch::lane_index() & 2) != 0;
    return !(pairing.lacks_first && tap % w_taps == 0 && !second) &&
           !(pairing.lacks_last && tap % w_taps == w_taps - 1 && second);
  }

  /// For each row of taps and block of pixels, the first such pair that starts at the same place in the halo.
  KUKRI_HOST_DEVICE static constexpr auto first_fetches() {
    const auto line = [](int pair) {
      return shape.w.positions > 16 ? pair
                                    : pair % row_blocks * 16 / shape.w.positions * shape.h.step +
                                          pair / row_blocks * shape.h.tap_step;
    };
    Array<int, h_taps * row_blocks> firsts{};
    for (int pair = 0; pair < firsts.size; ++pair) {
      while (line(firsts[pair]) != line(pair)) ++firsts[pair];
    }
    return firsts;
  }

  KUKRI_DEVICE static void multiply_matrices(Sums& sums, const Filter& filter) {
    constexpr int groups = shape.halo_channels() / inputs, pairs = ceil_div(w_taps * inputs / 8, 2);
    Input::await();
    KUKRI_UNROLL
    for (int i = 0; i < groups * pairs; ++i) multiply_terms(sums, filter, i % groups, i / groups * 2);
  }

  /// Two terms from each row of taps. An instruction takes them for eight outputs, so no group ever meets
  /// another's channels.
  KUKRI_DEVICE static void multiply_terms(Sums& sums, const Filter& filter, int group, int term) {
    constexpr int chunks = inputs / 8, sides = shape.outputs / 8, column_words = pairing.used ? 2 : 4;
    const uint32_t lane = arch::lane_index();
    const int own_word =
        lane / 4 * column_words + lane % column_words + lane % 4 / column_words * 2 * columns;
    const int terms[2] = {term, lesser(term + 1, w_taps * chunks - 1)};
    const bool exists[2] = {
        filter.has_column_of(term / chunks) && meets_filter(term / chunks),
        terms[1] > term && filter.has_column_of(terms[1] / chunks) && meets_filter(terms[1] / chunks)};
    constexpr auto firsts = first_fetches();
    Array<uint32_t, 4> a[firsts.size];
    KUKRI_UNROLL
    for (int row = 0; row < h_taps; ++row) {
      if (!filter.has_row_of(row * w_taps)) break;
      const auto tap = [&](int half) { return row * w_taps + terms[half] / chunks; };
      Array<uint32_t, 2> b[sides];
      KUKRI_UNROLL
      for (int j = 0; j < 2 * sides; ++j) {
        const auto* words =
            reinterpret_cast<const uint32_t*>(filter.at(tap(j % 2), terms[j % 2] % chunks * 8));
        b[j / 2][j % 2] = exists[j % 2] ? (words + own_word)[column_words * 8 * (group * sides + j / 2)] : 0;
      }
      KUKRI_UNROLL
      for (int block = 0; block < row_blocks; ++block) {
        const int pair = row * row_blocks + block;
        auto& line = a[firsts[pair]];
        if (firsts[pair] == pair) {
          line = Input(memory()).template matrices<false>(16 * block,
                                                          {tap(0), group * chunks + terms[0] % chunks},
                                                          {tap(1), group * chunks + terms[1] % chunks});
          KUKRI_UNROLL
          for (int j = 0; j < 4; ++j) line[j] = exists[j / 2] ? line[j] : 0;
        }
        KUKRI_UNROLL
        for (int side = 0; side < sides; ++side) {
          float* const to = &sums.blocks[block].values[4 * (group * sides + side)];
          Array<float, 4> part{{to[0], to[1], to[2], to[3]}};
          arch::mma_16x8x16<T>(part, line, b[side]);
          KUKRI_UNROLL
          for (int j = 0; j < 4; ++j) to[j] = part[j];
        }
      }
    }
  }
};

}  // namespace kukri
