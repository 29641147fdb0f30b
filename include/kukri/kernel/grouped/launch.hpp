// What the host passes to the kernels of a grouped product.
#pragma once

#include "kukri/kernel/arguments.hpp"

namespace kukri {

/// One tile's worth of a group's rows. A group's tiles form bands, whose tiles are walked downwards first, so
/// that a wave shares the group's B.
struct alignas(16) RowTile {
  static constexpr int tallest_band = 16;

  int group;      ///< Negative once there are no more.
  int first_row;  ///< The band's.
  int end_row;    ///< The group's.
  int16_t place;  ///< In its band.
  int16_t band;   ///< That band's tiles.
};

struct ListedMatrix {
  void* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// One product of a list, as the kernel sees it.
struct alignas(16) ListedProduct {
  int m, n, k;
  int end_tile;   ///< The tiles of the list so far, these included.
  bool indirect;  ///< Each `data` is an array of pointers, one for each of several such products.
  ListedMatrix a, b, c, d;
};

struct GroupLaunch {
  const int* ends;  ///< A zero, then each group's end or count, clamped.
  const RowTile* tiles;
  const int* sources;  ///< The row of A that each row gathers, clamped.
  const ListedProduct* list;
  int list_tiles;
  Divisor across;  ///< A cluster's tiles along the axis that is not grouped.
  /// The rows and columns that reductions lay their states out by: each RowTile has a place.
  int frame_rows, frame_columns;
  bool counted;     ///< Each group has a matrix of its own.
  bool multiplies;  ///< Otherwise K counts as zero.
};

/// A thread's own copies of what changes from group to group. Its scheduler keeps them up to date, so loaders
/// and nodes see an ordinary product that ends where the group does.
struct GroupPlace {
  const GroupLaunch& launch;
  Extents& extents;
  Operand* operands;  ///< Only for a list.
  int first_k = 0;
};

/// The values of a stream's status word.
enum class GroupFault : uint32_t { none, offsets, gather };

struct IndexArray {
  const void* data;
  int64_t stride;
  bool wide;

  KUKRI_HOST_DEVICE int64_t operator[](int64_t i) const {
    return wide ? static_cast<const int64_t*>(data)[i * stride]
                : static_cast<const int32_t*>(data)[i * stride];
  }
};

/// An output without gaps, whose rows outside the groups are to be zero.
struct ClearedOutput {
  unsigned char* data;
  int64_t row_bytes;
};

struct GroupSetupLaunch {
  IndexArray offsets;
  int groups;
  int limit;  ///< On an offset or a count.
  bool counted;
  uint32_t* status;
  int* ends;

  RowTile* tiles;
  int slots;
  int tile_rows;
  bool fills_slots;  ///< A reduction needs a state from every place, so those without rows get empty tiles.

  IndexArray gather;
  int tokens;
  int* sources;
  ListedMatrix scales;  ///< With strides in bytes.
  unsigned char* gathered_scales;
  int scale_columns, scale_bytes;

  ClearedOutput cleared[32];
  int cleared_count;
};

/// Data that travels as a kernel's parameter: unlike a copy from the host, that neither waits nor leaves a
/// captured graph pointing at host memory.
struct UploadLaunch {
  static constexpr int most_chunks = 248;

  Chunk* to;
  int count;
  Chunk chunks[most_chunks];
};

}  // namespace kukri
