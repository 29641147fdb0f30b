// The direct weight gradient. Each block of a first kernel sums its share of the patches, and the product's
// kernel adds those pieces in order, and runs the epilogue.
#pragma once

#include "kukri/kernel/conv/halo.hpp"
#include "kukri/kernel/conv/partials_launch.hpp"
#include "kukri/kernel/warp_gemm.hpp"
#include "kukri/tile/patch_copy.hpp"

namespace kukri {

/// A warp's sums, for 32 filters, and for each tap of a halo and channel of a group.
template <class T, DirectShape shape>
class FilterSums {
 public:
  static constexpr int rows = shape.taps() * shape.inputs;

  KUKRI_DEVICE void add(const Halo<T, shape>& x, const Halo<T, shape.bare()>& dy) {
    if constexpr (shape.by_mma) {
      KUKRI_UNROLL
      for (int pixel = 0; pixel < pixels; pixel += 16) add_matrices(x, dy, pixel);
    } else {
      const int lane = arch::lane_index();
      Array<float, pixels> gradient;
      dy.each_product(lane, [&](float value, int pixel, int) { gradient[pixel] = value; });
      KUKRI_UNROLL
      for (int input = 0; input < inputs; ++input) {
        x.each_product(lane / inputs * inputs + input, [&](float value, int pixel, int tap) {
          float& sum = own_[tap * inputs + input];
          sum = arch::fma(value, gradient[pixel], sum);
        });
      }
    }
  }

  /// To `rows` × 32 floats.
  KUKRI_DEVICE void write(float* table) const {
    const int lane = arch::lane_index();
    if constexpr (shape.by_mma) {
      KUKRI_UNROLL
      for (int i = 0; i < 4 * pairs * 4; ++i) {
        const int row = i / 16 * 16 + Patch<>::row(lane, i % 4);
        if (row < rows)
          table[32 * row + i / 4 % 4 * 8 + Patch<>::column(lane, i % 4)] = fragments_[i / 4][i % 4];
      }
    } else {
      KUKRI_UNROLL
      for (int row = 0; row < rows; ++row) table[32 * row + lane] = own_[row];
    }
  }

 private:
  static constexpr int pixels = shape.pixels();
  static constexpr int inputs = shape.inputs;
  static constexpr int pairs = ceil_div(rows, 16);

  /// Two terms of x are an instruction's rows, eight filters its columns, and 16 pixels its K.
  KUKRI_DEVICE void add_matrices(const Halo<T, shape>& x, const Halo<T, shape.bare()>& dy, int pixel) {
    constexpr int chunks = inputs / 8;
    const Array<uint32_t, 4> b[2] = {dy.template matrices<true>(pixel, {0, 0}, {0, 1}),
                                     dy.template matrices<true>(pixel, {0, 2}, {0, 3})};
    KUKRI_UNROLL
    for (int i = 0; i < pairs * 4; i += chunks) {
      const int first = i % 4, term = i / 4 * 2, next = lesser(term + 1, rows / 8 - 1);
      const auto a = x.template matrices<true>(pixel, {term / chunks, first + term % chunks},
                                               {next / chunks, first + next % chunks});
      KUKRI_UNROLL
      for (int side = first; side < first + chunks; ++side)
        arch::mma_16x8x16<T>(fragments_[i + side - first], a,
                             {{b[side / 2][side % 2], b[side / 2][side % 2 + 2]}});
    }
  }

  Array<float, shape.by_mma ? 0 : rows> own_{};
  Array<Array<float, 4>, shape.by_mma ? pairs * 4 : 0> fragments_{};
};

template <class T, DirectShape shape>
KUKRI_DEVICE void sum_patches(const PartialsLaunch& launch) {
  constexpr int warps = PartialsLaunch::warps, warp_bytes = shape.warp_bytes(true);
  constexpr int rows = FilterSums<T, shape>::rows;
  const ConvGeometry& geometry = launch.geometry;
  const auto [rest, column_block] = launch.column_blocks.divide(arch::block_index());
  const auto [piece, halo] = launch.halos.divide(rest);
  const int warp = arch::warp_index(), column = 32 * column_block;
  unsigned char* const memory = arch::dynamic_shared() + warp * warp_bytes;
  const Halo<T, shape> x(memory);
  const Halo<T, shape.bare()> dy(memory + shape.halo_bytes());
  const WindowIndex<shape.conv, 0> of_x(geometry);
  const WindowIndex<shape.conv, 1> of_dy(geometry);
  arch::wait_for_previous_kernel();
  arch::release_next_kernel();

  FilterSums<T, shape> sums;
  KUKRI_NO_UNROLL
  for (int patch = piece * warps + warp; patch < geometry.patches; patch += geometry.pieces * warps) {
    x.request(static_cast<const T*>(launch.x), of_x.windows(), of_x.window(patch),
              of_x.tap(halo * shape.taps()), column);
    dy.request(static_cast<const T*>(launch.dy), of_dy.windows(), of_dy.window(patch), {}, column);
    x.await();
    sums.add(x, dy);
    arch::sync_warp();  // Orders the lanes' reads of the halos before their overwriting.
  }
  sums.write(reinterpret_cast<float*>(memory));
  arch::sync_block();  // Orders every warp's table before the others' reads.
  const int64_t pitch = 32 * launch.column_blocks.value;
  float* const to = launch.partials + int64_t{rest} * rows * pitch + column + arch::lane_index();
  for (int row = warp; row < rows; row += warps) {
    float sum = 0;
    KUKRI_UNROLL
    for (int other = 0; other < warps; ++other)
      sum += reinterpret_cast<const float*>(arch::dynamic_shared() +
                                            other * warp_bytes)[32 * row + arch::lane_index()];
    to[row * pitch] = sum;
  }
}

/// For kernel/warp_gemm.hpp's skeleton, with tiles of one Patch. The first operand is the partial sums.
struct PartialsMainloop {
  using Sums = ThreadSums<float, 1, 8>;

  KUKRI_DEVICE static int first_row(int /*warp*/) { return 0; }
  KUKRI_DEVICE static const float* patch(const Sums& sums, int /*part*/, int /*row_block*/, int /*column*/) {
    return sums.blocks[0].values.values;
  }

  KUKRI_DEVICE static void run(Sums& sums, const Arguments& arguments, const Work& work) {
    constexpr int flight = 16;  // The few warps have nothing else to hide their loads behind.
    const int lane = arch::lane_index(), rows = arguments.extents.m, pieces = arguments.convolution->pieces;
    const int64_t pitch = round_up(arguments.extents.n, 32);
    const float* from[4];
    KUKRI_UNROLL
    for (int i = 0; i < 4; ++i) {
      from[i] = static_cast<const float*>(arguments.operands[0].data) + 16 * work.tile_n +
                Patch<>::column(lane, 2 * i) +
                lesser(16 * work.tile_m + Patch<>::row(lane, 2 * i), rows - 1) * pitch;
    }
    sums.blocks[0].sums();
    KUKRI_NO_UNROLL
    for (int first = 0; first < pieces; first += flight) {
      Pair<float> loaded[4 * flight];
      KUKRI_UNROLL
      for (int i = 0; i < 4 * flight; ++i) {
        const int piece = first + i / 4;
        loaded[i] = piece < pieces
                        ? *reinterpret_cast<const Pair<float>*>(from[i % 4] + piece * (rows * pitch))
                        : Pair<float>{};
      }
      KUKRI_UNROLL
      for (int i = 0; i < 4 * flight; ++i) {
        sums[i % 4 * 2] += loaded[i].first;
        sums[i % 4 * 2 + 1] += loaded[i].second;
      }
    }
  }
};

}  // namespace kukri
