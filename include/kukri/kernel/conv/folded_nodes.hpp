// Epilogue nodes for a result whose axes do not merge into the product's: see Folding.
#pragma once

#include "kukri/kernel/conv/geometry.hpp"
#include "kukri/kernel/epilogue/node.hpp"

namespace kukri {

struct FoldShape {
  ConvShape conv;
  bool of_rows = true;  ///< The kernel's rows are folded, and not its columns.
  int patch_w = 1;      ///< If there is a patch, it is the whole tile.
  int patch_h = 1;
};

/// Where an index of the folded axis lies in an array.
struct FoldedOffset {
  static constexpr int64_t none = lowest<int64_t>;

  int64_t elements;

  KUKRI_DEVICE bool exists() const { return elements != none; }
};

template <FoldShape fold>
KUKRI_DEVICE FoldedOffset unfold(const Site& site, const Operand& operand, int index) {
  constexpr int rank = fold.conv.rank;
  const ConvGeometry& geometry = *site.arguments.convolution;
  const auto phase = geometry.phase_of<fold.conv>({site.arguments.extents, site.batch});
  const FoldAxis* axes = geometry.folding.axes;
  constexpr bool has_patch = fold.patch_w > 1;
  const uint32_t in_patch = has_patch ? index - site.row : 0;
  if (has_patch) index = site.tile_m;
  // What the whole patch shares comes first, so that it is computed once.
  Array<int, rank + 1> corner;
  int64_t offset = 0;
  KUKRI_UNROLL
  for (int axis = 0; axis <= rank; ++axis) {
    const Division split = axis < rank ? axes[axis].patches.divide(index) : Division{0, index};
    index = split.quotient;
    corner[axis] = split.remainder * (axis == 0 ? fold.patch_w : axis == 1 ? fold.patch_h : 1);
    if (fold.conv.by_phases && axis < rank) corner[axis] = corner[axis] * axes[axis].step + phase[axis];
    corner[axis] += axes[axis].origin;
    offset += corner[axis] * operand.batch_strides[Folding::first_stride + axis];
  }
  bool exists = true;
  KUKRI_UNROLL
  for (int axis = 0; axis <= rank; ++axis) {
    const int position = axis == 0   ? in_patch % fold.patch_w
                         : axis == 1 ? in_patch / fold.patch_w % fold.patch_h
                                     : 0;
    const int further = position * (fold.conv.by_phases ? axes[axis].step : 1);
    exists &= uint32_t(corner[axis] + further) < uint32_t(axes[axis].extent);
    offset += further * operand.batch_strides[Folding::first_stride + axis];
  }
  return {exists ? offset : FoldedOffset::none};
}

/// Any strides, an element at a time.
template <class T, EpilogueShape shape, Slot slot, FoldShape fold>
struct FoldedElements : Node<shape, slot> {
  template <class Value>
  KUKRI_DEVICE Values<Value, shape.span> load(const Site& site, Position at) const {
    Values<Value, shape.span> result{};
    each_element(site, at, [&](int i, const T* element, bool exists) {
      result[i] = convert<Value>(exists ? *element : T{});
    });
    return result;
  }

  template <class Results>
  KUKRI_DEVICE void store(const Site& site, Position at, const Results& results) const {
    each_element(site, at, [&](int i, T* element, bool exists) {
      if (exists) *element = convert<T>(results[i]);
    });
  }

 private:
  template <class Visit>
  KUKRI_DEVICE void each_element(const Site& site, Position at, Visit visit) const {
    const auto whole = this->template matrix<T>(site);
    const auto matrix = fold.of_rows ? whole : whole.transposed();
    KUKRI_UNROLL
    for (int i = 0; i < shape.span / 2; ++i) {
      // A first layer's input gradient fills few of a tile's columns.
      if (site.column + at.column + Patch<shape.span>::column(0, i & -4) >= site.columns()) break;
      const int row = this->row_of(site, at.row_block, i), column = this->column_of(site, at, i);
      const FoldedOffset line = unfold<fold>(site, this->operand(site), fold.of_rows ? row : column);
      const int along = fold.of_rows ? column : row;
      visit(i, matrix.data + along * matrix.column_stride + (line.exists() ? line.elements : 0),
            line.exists() && along < matrix.columns);
    }
  }
};

/// For a ChunkStore. Each of sixteen lanes unfolds one row.
template <FoldShape fold>
struct FoldedRows {
  FoldedOffset own;

  KUKRI_DEVICE FoldedRows(const Site& site, const Operand& operand, int first)
      : own(unfold<fold>(site, operand, first + arch::lane_index() % 16U)) {}

  KUKRI_DEVICE bool find(int row, int64_t& offset) const {
    const FoldedOffset line = arch::shuffle(own, row);
    offset = line.elements;
    return line.exists();
  }
};

/// Keeps from a reduction the indices that stand for no element of the result.
template <class Reduction, class Reducer, FoldShape fold>
struct FoldedReduction : Reduction {
  template <class Input>
  KUKRI_DEVICE void store(const Site& site, Position at, Input input) {
    KUKRI_UNROLL
    for (int i = 0; i < input.size; ++i) {
      const int index = fold.of_rows ? this->row_of(site, at.row_block, i) : this->column_of(site, at, i);
      if (!unfold<fold>(site, this->operand(site), index).exists()) input[i] = Reducer::neutral();
    }
    Reduction::store(site, at, input);
  }
};

}  // namespace kukri
