// A convolution's loaders for wide layers on Hopper, where every box holds whole channels of one tap.
#pragma once

#include "kukri/kernel/conv/geometry.hpp"
#include "kukri/kernel/loaders.hpp"

namespace kukri {

/// One thread issues it. Each sharing block loads its share of the rows, for them all.
template <class T, OperandFormat format, ConvShape shape, Slot slot>
class WindowTmaLoader {
 public:
  static constexpr bool one_thread = true;

  KUKRI_DEVICE WindowTmaLoader(const Arguments& arguments, int /*extent*/, const Sharing& sharing)
      : map_(&arguments.maps[slot.map]),
        index_(*arguments.convolution),
        first_row_(sharing.index * sharing.blocks.divide(rows).quotient),
        ranks_(sharing.ranks) {}

  KUKRI_DEVICE void seek(int first, const BatchIndex<shape.batch_rank()>& batch) {
    first_ = first;
    index_.seek(batch);
  }

  KUKRI_DEVICE void prefetch(int /*k*/) const {}
  KUKRI_DEVICE void finish(void* /*stage*/, int /*k*/) const {}

 protected:
  static constexpr int rank = shape.rank;
  static constexpr int rows = format.whole().rows;

  /// A tap's channel among those of all groups. Past the last tap, it lies outside and gives zeros.
  KUKRI_DEVICE int channel_of(const WindowPlace<rank>& tap) const {
    const Windows& windows = index_.windows();
    return tap.exists ? index_.group() * windows.channels + tap.line : windows.groups * windows.channels;
  }

  const arch::TensorMap* map_;
  WindowIndex<shape, slot.operand> index_;
  int first_row_;
  uint16_t ranks_;
  int first_ = 0;
};

/// x or dy. A box is one tap of a run of windows, which may cross rows and images.
template <class T, OperandFormat format, ConvShape shape, Slot slot>
class Im2colLoader : public WindowTmaLoader<T, format, shape, slot> {
  using Base = WindowTmaLoader<T, format, shape, slot>;
  using Base::rank;

 public:
  using Base::Base;

  KUKRI_DEVICE void seek(int first, const BatchIndex<shape.batch_rank()>& batch) {
    Base::seek(first, batch);
    if constexpr (format.k_major) window_ = this->index_.window(first + this->first_row_);
  }

  KUKRI_DEVICE void request(void* stage, int k, arch::Mbarrier* barrier) const {
    const auto window = format.k_major ? window_ : this->index_.window(k + this->first_row_);
    Array<int, rank + 2> from;
    KUKRI_UNROLL
    for (int axis = 0; axis < rank; ++axis) from[axis + 1] = window.at[axis];
    from[rank + 1] = window.line;
    KUKRI_UNROLL
    for (int column = 0; column < columns; column += slab_columns) {
      auto tap = this->index_.tap((format.k_major ? k : this->first_) + column);
      // Zeros come far more slowly than data, and a weight gradient's rows past the last tap are never used.
      from[0] = format.k_major || tap.exists ? this->channel_of(tap) : 0;
      if (!tap.exists) tap.at = {};
      T* const to = SharedTile<T, format.whole()>(stage).corner(this->first_row_, column);
      if (this->ranks_ != 0) {
        arch::tma_load_im2col_multicast(to, this->map_, from, tap.at, barrier, this->ranks_);
      } else {
        arch::tma_load_im2col(to, this->map_, from, tap.at, barrier);
      }
    }
  }

 private:
  static constexpr int columns = format.whole().columns;
  static constexpr int slab_columns = format.whole().slab_columns();

  WindowPlace<rank> window_{};
};

/// The input gradient's filter, whose own channels are the product's columns. The map's axes are those
/// channels, the taps, and the filters.
template <class T, OperandFormat format, ConvShape shape, Slot slot>
class FilterLoader : public WindowTmaLoader<T, format, shape, slot> {
  using Base = WindowTmaLoader<T, format, shape, slot>;
  using Base::rank;

 public:
  using Base::Base;

  KUKRI_DEVICE void request(void* stage, int k, arch::Mbarrier* barrier) const {
    const auto tap = this->index_.tap(k + this->first_row_);
    Array<int, rank + 2> from{{this->first_}};
    KUKRI_UNROLL
    for (int axis = 0; axis < rank; ++axis)
      from[axis + 1] = this->index_.windows().axes[axis].origin + tap.at[axis];
    from[rank + 1] = this->channel_of(tap);
    tma_load<format.extent>(SharedTile<T, format.whole()>(stage), this->first_row_, 0,
                            {.map = this->map_, .receivers = this->ranks_}, from, barrier);
  }
};

}  // namespace kukri
