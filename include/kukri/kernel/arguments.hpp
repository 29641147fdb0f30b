// What the host passes to a product's kernel. Nothing here depends on the kernel's template arguments, so new
// extents, addresses, clusters, stages and splits never recompile.
#pragma once

#include "kukri/arch/thread.hpp"
#include "kukri/arch/tma.hpp"
#include "kukri/numeric/divisor.hpp"
#include "kukri/tile/tensor.hpp"

namespace kukri {

inline constexpr int max_batch_rank = 6;

/// An array, broadcast to the shape that the kernel sees. A and B both have K as their columns.
struct Operand {
  void* data;
  int64_t row_stride;
  int64_t column_stride;
  arch::Eviction eviction = arch::Eviction::normal;
  int64_t batch_strides[max_batch_rank];  ///< Fastest axis first.
};

/// A scalar that is passed by value.
union Number {
  float real;
  double wide;  ///< A real, in a product of doubles.
  int64_t integer;
};

struct Extents {
  int m;
  int n;
  int k;
  Divisor batch[max_batch_rank];  ///< Fastest axis first.
};

/// Lets a kernel run only if an earlier one has left a certain value in a flag.
struct Gate {
  const uint32_t* flag = nullptr;  ///< Without one, the gate is open.
  uint32_t opens_at = 0;

  KUKRI_DEVICE bool closed() const {
    if (flag == nullptr) return false;
    arch::wait_for_previous_kernel();
    return *flag != opens_at;
  }
};

struct ConvGeometry;
struct GroupPlace;

/// The arrays and scalars of one launch. A kernel's parts know their own by index.
struct Arguments {
  const Extents& extents;
  const Operand* operands;
  const arch::TensorMap* maps;
  const Number* numbers;
  const ConvGeometry* convolution = nullptr;
  GroupPlace* group = nullptr;
};

/// Where one part of a kernel finds what is its own.
struct Slot {
  int operand = 0;
  int map = 0;
  int shared = 0;  ///< A byte offset into the shared memory that the epilogue was given.
};

inline constexpr int scale_block = 128;

/// Where one side's scales are, if they change along K. They are floats, with a row for each `span` lines and
/// a column for each block of K.
struct ScaleSlot {
  int operand = -1;  ///< If the side has any. Each further part has the next.
  int span = 1;      ///< 1 or `scale_block`.

  /// How many a thread needs for each part: in its `row_blocks`, or in a tile of so many `columns`.
  KUKRI_HOST_DEVICE constexpr int in_rows(int row_blocks) const {
    return operand < 0 ? 0 : row_blocks * (span == 1 ? 2 : 1);
  }
  KUKRI_HOST_DEVICE constexpr int in_columns(int columns) const {
    if (operand < 0 || span == 1) return operand < 0 ? 0 : columns / 4;
    const int latest_start = scale_block - lesser(columns & -columns, int{scale_block});
    return ceil_div(latest_start + columns, scale_block);
  }
};

/// Reading at the edge spares a branch, after which ptxas may no longer trust that a warp is whole. A group
/// may be empty, and its array never is.
KUKRI_DEVICE int nearest(int index, int extent) { return lesser(index, greater(extent - 1, 0)); }

/// One matrix of a batch with `Rank` axes.
template <int Rank>
class BatchIndex {
 public:
  BatchIndex() = default;
  KUKRI_HOST_DEVICE BatchIndex(const Extents& extents, int flat) {
    KUKRI_UNROLL
    for (int axis = 0; axis < Rank; ++axis) {
      const Division split = axis + 1 < Rank ? extents.batch[axis].divide(flat) : Division{0, flat};
      index_[axis] = split.remainder;
      flat = split.quotient;
    }
  }

  KUKRI_HOST_DEVICE int operator[](int axis) const { return index_[axis]; }

  template <class T>
  KUKRI_HOST_DEVICE GlobalMatrix<T> matrix(const Operand& operand, int rows, int columns) const {
    T* data = static_cast<T*>(operand.data);
    KUKRI_UNROLL
    for (int axis = 0; axis < Rank; ++axis) data += index_[axis] * operand.batch_strides[axis];
    return {data, rows, columns, operand.row_stride, operand.column_stride};
  }

  /// A tensor map gives a broadcast axis an extent of 1.
  KUKRI_HOST_DEVICE Array<int, Rank + 2> coordinates(const Operand& operand, int row, int column) const {
    Array<int, Rank + 2> result{{column, row}};
    KUKRI_UNROLL
    for (int axis = 0; axis < Rank; ++axis)
      result[axis + 2] = operand.batch_strides[axis] != 0 ? index_[axis] : 0;
    return result;
  }

 private:
  Array<int, Rank> index_{};
};

}  // namespace kukri
