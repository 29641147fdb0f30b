// Scales that change along K, once in 128, and so must meet the sums inside the mainloop.
#pragma once

#include "kukri/kernel/mainloop.hpp"

namespace kukri {

/// A thread's scales for one stage, fetched a stage ahead. With neither slot given, it does nothing.
template <BlockShape shape, ScaleSlot of_rows = ScaleSlot{}, ScaleSlot of_columns = ScaleSlot{}>
class BlockScales {
 public:
  static constexpr bool present = of_rows.operand >= 0 || of_columns.operand >= 0;
  static_assert(!present || scale_block % shape.a.format.depth == 0,
                "a stage must lie within one block of scales");

  /// `row` is the warp's first, in the tile.
  KUKRI_DEVICE BlockScales(const Arguments& arguments, const Work& work, int row)
      : arguments_(arguments),
        batch_(arguments.extents, work.batch),
        row_(work.first_row(shape.a.format.extent) + row),
        column_(work.first_column(tile_columns)),
        k_(work.first_step * shape.a.format.depth) {
    fetch();
  }

  /// Comes before each stage.
  KUKRI_DEVICE void advance() {
    now_ = next_;
    k_ += shape.a.format.depth;
    fetch();
  }

  /// For one value of a block of the sums.
  KUKRI_DEVICE float operator()(int block, int value) const {
    float scale = 1;
    if constexpr (of_rows.operand >= 0)
      scale = now_.rows[of_rows.span == 1 ? 2 * block + Patch<>::half_of(value % 8) : block];
    if constexpr (of_columns.operand >= 0) {
      const float* part = &now_.columns[value / (tile_columns / 2) * column_count];
      const int nth = value % (tile_columns / 2);
      if constexpr (of_columns.span == 1) return scale * part[nth / 4 * 2 + nth % 2];
      // The products are shared by all of a row's values, so each patch only selects.
      float chosen = scale * part[0];
      KUKRI_UNROLL
      for (int i = 1; i < column_count; ++i)
        chosen = (column_ & (scale_block - 1)) + nth / 8 * 16 >= i * scale_block ? scale * part[i] : chosen;
      return chosen;
    }
    return scale;
  }

 private:
  static constexpr int tile_columns = shape.b.format.extent;
  static constexpr int row_count = of_rows.in_rows(shape.warpgroup_rows() / 64);
  static constexpr int column_count = of_columns.in_columns(tile_columns);

  struct Scales {
    Array<float, row_count * shape.a.format.parts> rows{};
    Array<float, column_count * shape.b.format.parts> columns{};
  };

  /// Zero past the matrix, where no sum is used.
  template <ScaleSlot slot>
  KUKRI_DEVICE float read(int part, int extent, int line) const {
    const Operand& scales = arguments_.operands[slot.operand + part];
    return line < extent && k_ < arguments_.extents.k
               ? batch_.template matrix<const float>(scales, 0, 0)(uint32_t(line) / slot.span,
                                                                   uint32_t(k_) / scale_block)
               : 0;
  }

  KUKRI_DEVICE void fetch() {
    const int lane = arch::lane_index();
    if constexpr (row_count > 0) {
      KUKRI_UNROLL
      for (int i = 0; i < next_.rows.size; ++i) {
        const int nth = i % row_count;
        const int down =
            of_rows.span == 1 ? nth / 2 * 64 + Patch<>::row(lane, Patch<>::value_at(nth % 2, 0)) : nth * 64;
        next_.rows[i] = read<of_rows>(i / row_count, arguments_.extents.m, row_ + down);
      }
    }
    if constexpr (column_count > 0) {
      KUKRI_UNROLL
      for (int i = 0; i < next_.columns.size; ++i) {
        const int nth = i % column_count;
        const int column = of_columns.span == 1 ? column_ + nth / 2 * 8 + Patch<>::column(lane, nth % 2)
                                                : (column_ & -scale_block) + nth * scale_block;
        next_.columns[i] = read<of_columns>(i / column_count, arguments_.extents.n, column);
      }
    }
  }

  const Arguments& arguments_;
  BatchIndex<shape.batch_rank> batch_;
  int row_, column_, k_;
  Scales now_, next_;
};

}  // namespace kukri
