// The direct weight gradient. Each block of a first kernel sums its share of the patches, and the product's
// kernel adds those pieces in order, and runs the epilogue.
#pragma once

#include "kukri/kernel/conv/halo.hpp"
#include "kukri/kernel/conv/partials_launch.hpp"
#include "kukri/kernel/warp_gemm.hpp"
#include "kukri/layout/algebra.hpp"

namespace kukri {

/// A warp's sums, for a tile's filters, and for each tap of a halo and channel of a group.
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

  /// To `rows` × `columns` floats.
  KUKRI_DEVICE void write(float* table) const {
    const int lane = arch::lane_index();
    if constexpr (shape.by_mma) {
      KUKRI_UNROLL
      for (int i = 0; i < pairs * sides * 4; ++i) {
        const int row = i / 4 / sides * 16 + Patch<>::row(lane, i % 4);
        if (row < rows)
          table[columns * row + i / 4 % sides * 8 + Patch<>::column(lane, i % 4)] = fragments_[i / 4][i % 4];
      }
    } else {
      KUKRI_UNROLL
      for (int row = 0; row < rows; ++row) table[columns * row + lane] = own_[row];
    }
  }

 private:
  static constexpr int pixels = shape.pixels();
  static constexpr int inputs = shape.inputs;
  static constexpr int columns = shape.columns();
  static constexpr int sides = columns / 8;
  static constexpr int pairs = ceil_div(rows, 16);

  /// Two terms of x are an instruction's rows, eight filters its columns, and 16 pixels its K.
  KUKRI_DEVICE void add_matrices(const Halo<T, shape>& x, const Halo<T, shape.bare()>& dy, int pixel) {
    constexpr int chunks = inputs / 8, group_sides = shape.one_group ? sides : chunks;
    Array<uint32_t, 4> b[sides / 2];
    KUKRI_UNROLL
    for (int i = 0; i < sides / 2; ++i) b[i] = dy.template matrices<true>(pixel, {0, 2 * i}, {0, 2 * i + 1});
    KUKRI_UNROLL
    for (int i = 0; i < pairs * sides; i += group_sides) {
      const int first = i % sides, term = i / sides * 2, next = lesser(term + 1, rows / 8 - 1);
      const auto a = x.template matrices<true>(pixel, {term / chunks, first + term % chunks},
                                               {next / chunks, first + next % chunks});
      KUKRI_UNROLL
      for (int side = first; side < first + group_sides; ++side)
        arch::mma_16x8x16<T>(fragments_[i + side - first], a,
                             {{b[side / 2][side % 2], b[side / 2][side % 2 + 2]}});
    }
  }

  Array<float, shape.by_mma ? 0 : rows> own_{};
  Array<Array<float, 4>, shape.by_mma ? pairs * sides : 0> fragments_{};
};

inline constexpr int patch_sums = 16 * 16;

/// Partial sums are indexed by (tile, piece, lane, value), so that a lane reads them at constant distances.
KUKRI_DEVICE int64_t partials_of_tile(const ConvGeometry& geometry, int tile_m, int tile_n) {
  return (int64_t{tile_m} * (geometry.partials_pitch / 16) + tile_n) * geometry.pieces * patch_sums;
}

template <class T, DirectShape shape>
KUKRI_DEVICE void sum_patches(const PartialsLaunch& launch) {
  constexpr int warps = PartialsLaunch::warps, warp_bytes = shape.warp_bytes(true);
  constexpr int rows = FilterSums<T, shape>::rows, columns = shape.columns(), buffers = shape.buffers;
  constexpr int x_bytes = shape.halo_bytes(), buffer_bytes = x_bytes + shape.bare().halo_bytes();
  using Input = Halo<T, shape>;
  using Gradient = Halo<T, shape.bare()>;
  const ConvGeometry& geometry = launch.geometry;
  const Division block = launch.column_blocks.divide(arch::block_index());
  const Division piece = launch.halos.divide(block.quotient);
  const int warp = arch::warp_index(), column = columns * block.remainder, round = geometry.pieces * warps;
  unsigned char* const memory = arch::dynamic_shared() + warp * warp_bytes;
  const WindowIndex<shape.conv, 0> x(geometry);
  const WindowIndex<shape.conv, 1> dy(geometry);
  const auto request = [&](int patch, unsigned char* to) {
    if (patch >= geometry.patches) return;
    Input(to).request(static_cast<const T*>(launch.x), x.windows(), x.window(patch),
                      x.tap(piece.remainder * shape.taps()), shape.one_group ? 0 : column);
    Gradient(to + x_bytes)
        .request(static_cast<const T*>(launch.dy), dy.windows(), dy.window(patch), {}, column);
  };
  arch::wait_for_previous_kernel();
  arch::release_next_kernel();

  FilterSums<T, shape> sums;
  int patch = piece.quotient * warps + warp;
  if constexpr (buffers > 1) {
    request(patch, memory);
    arch::copy_async_commit();
  }
  KUKRI_NO_UNROLL
  for (int buffer = 0; patch < geometry.patches; patch += round) {
    unsigned char* const own = memory + buffer * buffer_bytes;
    buffer = (buffer + 1) % buffers;
    request(patch + (buffers - 1) * round, memory + buffer * buffer_bytes);
    Input::template await<buffers - 1>();
    sums.add(Input(own), Gradient(own + x_bytes));
    arch::sync_warp();  // Orders the lanes' reads of the halos before their overwriting.
  }
  sums.write(reinterpret_cast<float*>(memory));
  arch::sync_block();  // Orders every warp's table before the others' reads.
  // Zeros fill the last tile.
  const int halos = launch.halos.value,
            written = rows + (piece.remainder + 1 == halos ? -halos * rows & 15 : 0);
  KUKRI_NO_UNROLL
  for (uint32_t i = arch::thread_index(); i < uint32_t(written) * columns; i += 32 * warps) {
    float sum = 0;
    KUKRI_UNROLL
    for (int other = 0; other < warps && i < rows * columns; ++other)
      sum += reinterpret_cast<const float*>(arch::dynamic_shared() + other * warp_bytes)[i];
    const uint32_t down = piece.remainder * rows + i / columns, along = column + i % columns;
    const uint32_t place = offset<right_inverse(Patch<>::layout)>(down % 16 + along % 16 * 16);
    launch.partials[partials_of_tile(geometry, down / 16, along / 16) + piece.quotient * patch_sums +
                    place % 32 * 8 + place / 32] = sum;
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
    constexpr int flight = 24;  // The few warps have nothing else to hide their loads behind.
    const ConvGeometry& geometry = *arguments.convolution;
    const int lane = arch::lane_index();
    const auto* from = static_cast<const float*>(arguments.operands[0].data) +
                       partials_of_tile(geometry, work.tile_m, work.tile_n) + 8 * lane;
    sums.blocks[0].sums();
    KUKRI_NO_UNROLL
    for (int left = geometry.pieces; left > 0; left -= flight, from += flight * patch_sums) {
      Chunk loaded[2 * flight];
      KUKRI_UNROLL
      for (int i = 0; i < 2 * flight; ++i)
        loaded[i] = i / 2 < left ? reinterpret_cast<const Chunk*>(from + i / 2 * patch_sums)[i % 2] : Chunk{};
      KUKRI_UNROLL
      for (int i = 0; i < 2 * flight; ++i) detail::add_chunk(sums, i % 2, loaded[i]);
    }
  }
};

}  // namespace kukri
