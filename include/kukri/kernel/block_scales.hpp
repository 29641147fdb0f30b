// Scales that change along K, once in 128, and so must meet the sums inside the mainloop.
#pragma once

#include "kukri/kernel/mainloop.hpp"

namespace kukri {

namespace detail {

/// A thread's `count` scales for each part of one side. With a scale for every line, its i-th lies
/// `Places::at(i)` lines from its first. Otherwise they lie `step` apart, and one lane fetches each for the
/// warp: ptxas would await at once a load that all lanes share.
template <ScaleSlot slot, int count, int parts, int step, class Places>
class SideScales {
 public:
  template <class Batch>
  KUKRI_DEVICE SideScales(const Arguments& arguments, const Batch& batch, int extent, int first, int block)
      : operands_(arguments.operands + slot.operand) {
    const int lane = arch::lane_index();
    const int line = first + (by_lines ? Places::of_lane(lane) : lesser(lane, count - 1) * step);
    left_ = extent - line;
    KUKRI_UNROLL
    for (int i = 0; i < pointers_.size; ++i) {
      const uint32_t inside = nearest(line + Places::at(i * run % fetched), extent);
      pointers_[i] =
          &batch.template matrix<const float>(operands_[i * run / fetched], 0, 0)(inside / slot.span, block);
    }
  }

  KUKRI_DEVICE float operator[](int i) const { return now_[i]; }

  /// Past the matrix no sum is used, so any scale will do.
  KUKRI_DEVICE void fetch(bool next_block) {
    KUKRI_UNROLL
    for (int i = 0; i < next_.size; ++i) {
      const Operand& scales = operands_[i / fetched];
      if (i % run == 0 && next_block) pointers_[i / run] += scales.column_stride;
      const int further = Places::at(i % run);
      next_[i] = further == 0 || further < left_ ? pointers_[i / run][further * scales.row_stride] : 0;
    }
  }

  KUKRI_DEVICE void take_fetched() {
    KUKRI_UNROLL
    for (int i = 0; i < now_.size; ++i)
      now_[i] = by_lines ? next_[i] : arch::broadcast(next_[i / count], i % count);
  }

 private:
  static constexpr bool by_lines = slot.span == 1;
  static constexpr int fetched = by_lines ? count : 1;
  /// How many share a pointer. A few have one each, which leaves less to compute between MMAs.
  static constexpr int run = fetched * parts <= 4 ? 1 : fetched;

  const Operand* operands_;
  Array<const float*, fetched / run * parts> pointers_;
  int left_;
  Array<float, count * parts> now_;
  Array<float, fetched * parts> next_;
};

template <ScaleSlot slot, int parts, int step, class Places>
struct SideScales<slot, 0, parts, step, Places> {
  KUKRI_DEVICE SideScales(const Arguments&, const auto& /*batch*/, int /*extent*/, int /*first*/,
                          int /*block*/) {}
  KUKRI_DEVICE void fetch(bool /*next_block*/) {}
  KUKRI_DEVICE void take_fetched() {}
};

struct RowPlaces {
  KUKRI_DEVICE static int of_lane(int lane) { return Patch<>::row(lane, 0); }
  KUKRI_DEVICE static int at(int nth) {
    return nth / 2 * 64 + Patch<>::row(0, Patch<>::value_at(nth % 2, 0));
  }
};

struct ColumnPlaces {
  KUKRI_DEVICE static int of_lane(int lane) { return Patch<>::column(lane, 0); }
  KUKRI_DEVICE static int at(int nth) { return nth / 2 * 8 + nth % 2; }
};

}  // namespace detail

/// A thread's scales for one stage, fetched a stage ahead. With neither slot given, it does nothing.
template <BlockShape shape, ScaleSlot of_rows = ScaleSlot{}, ScaleSlot of_columns = ScaleSlot{}>
class BlockScales {
 public:
  static constexpr bool present = of_rows.operand >= 0 || of_columns.operand >= 0;
  static_assert(!present || scale_block % shape.a.format.depth == 0,
                "a stage must lie within one block of scales");

  /// `row` is the warp's first, in the tile.
  KUKRI_DEVICE BlockScales(const Arguments& arguments, const Work& work, int row)
      : depth_(arguments.extents.k),
        column_(work.first_column(tile_columns)),
        k_(work.first_step * shape.a.format.depth),
        rows_(arguments, Batch(arguments.extents, work.batch), arguments.extents.m,
              work.first_row(shape.a.format.extent) + row, first_block()),
        columns_(arguments, Batch(arguments.extents, work.batch), arguments.extents.n,
                 column_ & -of_columns.span, first_block()) {
    fetch(false);
  }

  /// The whole warp calls it, before it uses each stage's.
  KUKRI_DEVICE void advance() {
    rows_.take_fetched();
    columns_.take_fetched();
    k_ += shape.a.format.depth;
    // The stage after the last gets the last one's.
    fetch(k_ < depth_ && (shape.a.format.depth == scale_block || k_ % scale_block == 0));
  }

  /// For one value of a block of the sums.
  KUKRI_DEVICE float operator()(int block, int value) const {
    float scale = 1;
    if constexpr (of_rows.operand >= 0)
      scale = rows_[of_rows.span == 1 ? 2 * block + Patch<>::half_of(value % 8) : block];
    if constexpr (of_columns.operand >= 0) {
      const int first = value / (tile_columns / 2) * column_count;
      const int nth = value % (tile_columns / 2);
      if constexpr (of_columns.span == 1) return scale * columns_[first + nth / 4 * 2 + nth % 2];
      // The products are shared by all of a row's values, so each patch only selects.
      float chosen = scale * columns_[first];
      KUKRI_UNROLL
      for (int i = 1; i < column_count; ++i)
        chosen = (column_ & (scale_block - 1)) + nth / 8 * 16 >= i * scale_block ? scale * columns_[first + i]
                                                                                 : chosen;
      return chosen;
    }
    return scale;
  }

 private:
  using Batch = BatchIndex<shape.batch_rank>;
  static constexpr int tile_columns = shape.b.format.extent;
  static constexpr int row_count = of_rows.in_rows(shape.warpgroup_rows() / 64);
  static constexpr int column_count = of_columns.in_columns(tile_columns);

  KUKRI_DEVICE int first_block() const { return uint32_t(lesser(k_, depth_ - 1)) / scale_block; }

  KUKRI_DEVICE void fetch(bool next_block) {
    rows_.fetch(next_block);
    columns_.fetch(next_block);
  }

  int depth_, column_, k_;
  detail::SideScales<of_rows, row_count, shape.a.format.parts, 64, detail::RowPlaces> rows_;
  detail::SideScales<of_columns, column_count, shape.b.format.parts, scale_block, detail::ColumnPlaces>
      columns_;
};

}  // namespace kukri
