// The nodes that bring operands into an epilogue. `load<Value>` gives a visit's values. What lies outside the
// matrix comes back as zero or as its edge, and reaches no output.
#pragma once

#include "kukri/kernel/epilogue/staging.hpp"

namespace kukri {

/// Each element's row or column.
template <EpilogueShape shape, bool of_rows>
struct Indices : Node<shape> {
  template <class Value>
  KUKRI_DEVICE Values<Value, shape.span> load(const Site& site, Position at) const {
    Values<Value, shape.span> result;
    KUKRI_UNROLL
    for (int i = 0; i < result.size; ++i) {
      result[i] = of_rows ? this->row_of(site, at.row_block, i) : this->column_of(site, at, i);
    }
    return result;
  }
};

/// One value for each row, or one for the whole matrix. A thread fetches its own before the MMAs.
template <class T, EpilogueShape shape, Slot slot>
class RowValues : public Node<shape, slot> {
 public:
  KUKRI_DEVICE void begin(const Site& site) {
    const auto matrix = this->template matrix<T>(site);
    KUKRI_UNROLL
    for (int i = 0; i < held_.size; ++i)
      held_[i] = matrix(nearest(this->row_of(site, i / 2, Patch<>::value_at(i % 2, 0)), site.rows()), 0);
  }

  template <class Value>
  KUKRI_DEVICE Values<Value, shape.span> load(const Site& /*site*/, Position at) const {
    Values<Value, shape.span> result;
    KUKRI_UNROLL
    for (int i = 0; i < result.size; ++i)
      result[i] = convert<Value>(held_[2 * at.row_block + Patch<shape.span>::half_of(i)]);
    return result;
  }

 private:
  Array<T, 2 * shape.row_blocks()> held_;
};

/// One value for each column, such as a bias. The warp fetches the tile's before the MMAs, a pair to a lane,
/// and shuffles them out: shared memory has no room to spare.
template <class T, EpilogueShape shape, Slot slot>
class ColumnValues : public Node<shape, slot> {
 public:
  KUKRI_DEVICE void begin(const Site& site) {
    const auto matrix = this->template matrix<T>(site);
    KUKRI_UNROLL
    for (int i = 0; i < held_.size; ++i) {
      const int column = site.column + 64 * i + 2 * arch::lane_index();
      held_[i] = {convert<Held>(matrix(0, nearest(column, site.columns()))),
                  convert<Held>(matrix(0, nearest(column + 1, site.columns())))};
    }
  }

  template <class Value>
  KUKRI_DEVICE Values<Value, shape.span> load(const Site& /*site*/, Position at) const {
    using Places = Patch<shape.span>;
    Values<Value, shape.span> result;
    KUKRI_UNROLL
    for (int nth = 0; nth < result.size / 2; nth += 2) {
      const int value = Places::value_at(0, nth);
      const int column = at.column + Places::column(0, value);
      const int holder = (column % 64 + Places::column(arch::lane_index(), 0)) / 2;
      const auto pair = arch::shuffle(held_[column / 64], holder).template as<Value>();
      KUKRI_UNROLL
      for (int half = 0; half < 2; ++half) {
        result[Places::value_at(half, nth)] = pair.first;
        result[Places::value_at(half, nth + 1)] = pair.second;
      }
    }
    return result;
  }

 private:
  /// A shuffle moves whole words, so a pair of bytes is widened.
  using Held = Either<sizeof(T) == 1, int16_t, T>;

  Array<Pair<Held>, ceil_div(shape.columns, 64)> held_;
};

/// A matrix of any strides, an element at a time.
template <class T, EpilogueShape shape, Slot slot>
struct DirectLoad : Node<shape, slot> {
  template <class Value>
  KUKRI_DEVICE Values<Value, shape.span> load(const Site& site, Position at) const {
    const auto matrix = this->template matrix<T>(site);
    Values<Value, shape.span> result;
    KUKRI_UNROLL
    for (int i = 0; i < result.size; ++i) {
      result[i] =
          convert<Value>(matrix.read(this->row_of(site, at.row_block, i), this->column_of(site, at, i)));
    }
    return result;
  }
};

/// A matrix that TMA can read. The first two pieces, and the others as far as L2, are fetched during the
/// MMAs.
template <class T, EpilogueShape shape, Slot slot>
class TmaLoad : public StagingNode<T, shape, slot> {
  using Base = StagingNode<T, shape, slot>;
  using Base::pieces;

 public:
  KUKRI_DEVICE void start(const Site& site) {
    laps_ = 0;
    if (arch::lane_index() < 2) {
      arch::mbarrier_init(barrier(site, arch::lane_index()), 1);
      arch::fence_mbarrier_init();
    }
    arch::sync_warp();
  }

  KUKRI_DEVICE void begin(const Site& site) {
    if (!arch::elect_one()) return;
    KUKRI_UNROLL
    for (int piece = 0; piece < pieces; ++piece) {
      piece < 2 ? request(site, piece)
                : arch::tma_prefetch(Base::tensor_map(site, piece), Base::coordinates(site, piece));
    }
  }

  template <class Value>
  KUKRI_DEVICE Values<Value, shape.span> load(const Site& site, Position at) {
    Values<Value, shape.span> result;
    Base::each_patch(at, [&](int piece, int column, int value) {
      if (column == 0) {
        arch::mbarrier_wait(barrier(site, piece % 2), laps_ >> piece % 2 & 1);
        laps_ ^= 1 << piece % 2;
      }
      Base::with_buffer(site, piece, piece % 2,
                        [&](const auto& buffer) { load_patch(buffer, 0, column, &result[value]); });
      if (column + 16 == Base::columns_of(piece)) {
        // Orders every lane's reads of the buffer before its refilling.
        arch::fence_async_proxy();
        arch::sync_warp();
        if (piece + 2 < pieces && arch::elect_one()) request(site, piece + 2);
      }
    });
    return result;
  }

 private:
  KUKRI_DEVICE static arch::Mbarrier* barrier(const Site& site, int which) {
    constexpr int start = slot.shared + shape.staging_bytes(sizeof(T));
    return reinterpret_cast<arch::Mbarrier*>(site.shared + start) + 2 * site.team.warp_in_block() + which;
  }

  KUKRI_DEVICE static void request(const Site& site, int piece) {
    arch::Mbarrier* landed = barrier(site, piece % 2);
    arch::mbarrier_arrive_expect(landed, 16 * Base::columns_of(piece) * int{sizeof(T)});
    Base::with_buffer(site, piece, piece % 2, [&](const auto& buffer) {
      tma_load(buffer, {Base::tensor_map(site, piece)}, Base::coordinates(site, piece), landed);
    });
  }

  int laps_;  ///< A parity bit for each buffer.
};

}  // namespace kukri
