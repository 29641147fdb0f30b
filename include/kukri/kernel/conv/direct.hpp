// The direct mainloops of the forward pass and the input gradient, for kernel/warp_gemm.hpp's skeleton. A
// tile is one patch by 32 channels of any groups. The filter is a copy whose output channels are neighbours.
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

  /// The part of the filter that meets one halo.
  struct Filter {
    const T* data;
    const Windows& windows;
    int columns;  ///< Those of the tile that exist.
    bool short_w, short_h;

    KUKRI_DEVICE bool has(int tap) const {
      return !(short_w && tap % w_taps == w_taps - 1) && !(short_h && tap / w_taps == h_taps - 1);
    }

    /// The first column's. Along the filter's channels, an index is a channel for FMA and a chunk for MMA.
    KUKRI_DEVICE const T* at(int tap, int index) const {
      const WindowAxis* axes = windows.axes;
      return data + int(axes[0].stride) * axes[0].tap_step * (tap % w_taps) +
             int(axes[1].stride) * axes[1].tap_step * (tap / w_taps) + int(windows.channel_stride) * index;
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
    const int column = work.tile_n * shape.columns();
    const int halo_taps = image.taps(0).value * (h_taps > 1 ? image.taps(1).value : 1);
    KUKRI_NO_UNROLL
    for (int first = 0; image.tap(first).exists; first += halo_taps) {
      const T* weights =
          static_cast<const T*>(arguments.operands[1].data) + column * filter.windows().image_stride;
      const auto tap = filter.tap(first);
      KUKRI_UNROLL
      for (int axis = 0; axis < rank; ++axis)
        weights += (filter.windows().axes[axis].origin + tap.at[axis]) * filter.windows().axes[axis].stride;
      KUKRI_NO_UNROLL
      for (int channel = 0; channel < (shape.one_group() ? image.windows().channels : 1); channel += inputs) {
        arch::sync_warp();  // Orders the lanes' last reads of the memory before its refilling.
        Input(memory()).request(static_cast<const T*>(arguments.operands[0].data), image.windows(), patch,
                                image.tap(first), column + channel);
        multiply({weights + channel / 8 * filter.windows().channel_stride, filter.windows(),
                  arguments.extents.n - column, image.is_short(0), h_taps > 1 && image.is_short(1)});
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
        weights[tap] =
            convert<float>(lane < filter.columns && filter.has(tap) ? filter.at(tap, input)[lane] : T{});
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

  /// Each instruction takes two terms for eight outputs, so no group ever meets another's channels.
  KUKRI_DEVICE static void multiply_matrices(Sums& sums, const Filter& filter) {
    constexpr int chunks = inputs / 8, sides = shape.outputs / 8, terms = taps * chunks;
    constexpr int groups = DirectShape::halo_channels / inputs;
    const int lane = arch::lane_index();
    Input::await();
    KUKRI_UNROLL
    for (int i = 0; i < groups * ceil_div(terms, 2); ++i) {
      const int group = i % groups, term = i / groups * 2, next = lesser(term + 1, terms - 1);
      const bool exists[2] = {filter.has(term / chunks), next > term && filter.has(next / chunks)};
      if (!exists[0] && !exists[1]) continue;
      Array<uint32_t, 2> b[sides];
      KUKRI_UNROLL
      for (int j = 0; j < 2 * sides; ++j) {
        const int column = 8 * (group * sides + j / 2), its = j % 2 == 0 ? term : next;
        const auto* words = reinterpret_cast<const uint32_t*>(filter.at(its / chunks, its % chunks));
        b[j / 2][j % 2] = exists[j % 2] && column + lane / 4 < filter.columns ? words[4 * column + lane] : 0;
      }
      KUKRI_UNROLL
      for (int block = 0; block < row_blocks; ++block) {
        auto a = Input(memory()).template matrices<false>(16 * block,
                                                          {term / chunks, group * chunks + term % chunks},
                                                          {next / chunks, group * chunks + next % chunks});
        KUKRI_UNROLL
        for (int j = 0; j < 4; ++j) a[j] = exists[j / 2] ? a[j] : 0;
        KUKRI_UNROLL
        for (int side = 0; side < sides; ++side) {
          float* const to = &sums.blocks[block].values[4 * (group * sides + side)];
          Array<float, 4> part{{to[0], to[1], to[2], to[3]}};
          arch::mma_16x8x16<T>(part, a, b[side]);
          KUKRI_UNROLL
          for (int j = 0; j < 4; ++j) to[j] = part[j];
        }
      }
    }
  }
};

}  // namespace kukri
