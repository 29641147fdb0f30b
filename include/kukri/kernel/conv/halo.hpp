// A warp's copy of the pixels round one patch, with zeros for what lies outside the image.
#pragma once

#include "kukri/arch/async_copy.hpp"
#include "kukri/arch/matrix_copy.hpp"
#include "kukri/kernel/conv/direct_shape.hpp"
#include "kukri/numeric/convert.hpp"

namespace kukri {

template <class T, DirectShape shape>
class Halo {
 public:
  using Place = WindowPlace<shape.conv.rank>;
  static constexpr int width = shape.w.reach();
  static constexpr int height = shape.h.reach();

  KUKRI_DEVICE explicit Halo(unsigned char* memory) : memory_(memory) {}

  /// Starts copying, from the first tap of the patch's first window. Runs of channels are whole chunks.
  KUKRI_DEVICE void request(const T* data, const Windows& windows, const Place& patch, const Place& tap,
                            int first_channel) const {
    constexpr int chunk_channels = sizeof(Chunk) / sizeof(T);
    constexpr int pixel_lanes = shape.halo_channels() / chunk_channels;
    const uint32_t lane = arch::lane_index();
    const int channel = first_channel + lane % pixel_lanes * chunk_channels;
    // A narrow halo takes several of its lines at once.
    constexpr int pass_lines = greater(32 / pixel_lanes / width, 1),
                  pass_pixels = 32 / pixel_lanes / pass_lines;
    const int own[2] = {int(lane / pixel_lanes % pass_pixels),
                        pass_lines > 1 ? int(lane / pixel_lanes / pass_pixels) : 0};
    Array<int, max_spatial_rank> at{};
    data += patch.line * windows.image_stride + channel;
    KUKRI_UNROLL
    for (int axis = 0; axis < shape.conv.rank; ++axis) {
      at[axis] = patch.at[axis] + tap.at[axis] + (axis < 2 ? own[axis] : 0);
      data += at[axis] * windows.axes[axis].stride;
    }
    const auto within = [&](int axis, int further) {
      return axis >= shape.conv.rank || uint32_t(at[axis] + further) < uint32_t(windows.axes[axis].extent);
    };
    unsigned char* const to = memory_ + offset_of(own[0], own[1]) + lane % pixel_lanes * sizeof(Chunk);
    KUKRI_UNROLL
    for (int x = 0; x < width; x += pass_pixels) {
      if (x + own[0] >= width || own[1] >= pass_lines) continue;
      const bool inside = channel < windows.channels && within(0, x) && within(2, 0);
      const T* from = data + x * windows.axes[0].stride;
      KUKRI_UNROLL
      for (int y = 0; y < height; y += pass_lines, from += pass_lines * windows.axes[1].stride) {
        if (y + pass_lines <= height || y + own[1] < height)
          arch::copy_async(to + offset_of(x, y), from, inside && within(1, y) ? sizeof(Chunk) : 0);
      }
    }
  }

  /// Waits for the halos that the warp has requested, but for those of its last `pending` calls.
  template <int pending = 0>
  KUKRI_DEVICE static void await() {
    arch::copy_async_commit();
    arch::copy_async_wait<pending>();
    arch::sync_warp();  // Orders the other lanes' copies before this one's reads.
  }

  /// Calls `visit(value, pixel, tap)` with one channel's value for each tap of each of the patch's windows.
  /// Each value is read once.
  template <class Visit>
  KUKRI_DEVICE void each_product(int channel, Visit visit) const {
    const unsigned char* own = memory_ + channel * sizeof(T);
    KUKRI_UNROLL
    for (int y = 0; y < height; ++y) {
      Array<float, width> line;
      KUKRI_UNROLL
      for (int x = 0; x < width; ++x)
        line[x] = convert<float>(*reinterpret_cast<const T*>(own + offset_of(x, y)));
      KUKRI_UNROLL
      for (int r = 0; r < h.taps; ++r) {
        const int row = (y - r * h.tap_step) / h.step;
        if (row < 0 || row >= h.positions || row * h.step + r * h.tap_step != y) continue;
        KUKRI_UNROLL
        for (int i = 0; i < w.taps * w.positions; ++i) {
          const int s = i / w.positions, column = i % w.positions;
          visit(line[column * w.step + s * w.tap_step], row * w.positions + column, r * w.taps + s);
        }
      }
    }
  }

  /// A term is one tap of eight channels.
  struct Term {
    int tap;
    int chunk;
  };

  /// Four 8×8 matrices: the patch's 16 pixels from `pixel`, by two terms. Pixels vary first, unless they
  /// are `transposed` and so lie along K.
  template <bool transposed>
  KUKRI_DEVICE Array<uint32_t, 4> matrices(int pixel, Term first, Term second) const {
    const uint32_t lane = arch::lane_index();
    const bool later_pixels = (lane & (transposed ? 16 : 8)) != 0,
               later_term = (lane & (transposed ? 8 : 16)) != 0;
    const int own = lane % 8 * w.step * pixel_bytes + (later_pixels ? window_offset(8) : 0) +
                    (later_term ? term_offset(second) - term_offset(first) : 0);
    return arch::load_matrices<4, transposed>(memory_ + own + window_offset(pixel) + term_offset(first));
  }

 private:
  static constexpr PatchAxis w = shape.w, h = shape.h;
  static constexpr int pixel_bytes = shape.pixel_bytes();

  KUKRI_DEVICE static int offset_of(int x, int y) { return (y * width + x) * pixel_bytes; }
  KUKRI_DEVICE static int window_offset(int pixel) {
    return offset_of(pixel % w.positions * w.step, pixel / w.positions * h.step);
  }
  KUKRI_DEVICE static int term_offset(Term term) {
    return offset_of(term.tap % w.taps * w.tap_step, term.tap / w.taps * h.tap_step) +
           term.chunk * int{sizeof(Chunk)};
  }

  unsigned char* memory_;
};

}  // namespace kukri
