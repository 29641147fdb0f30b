// Schedulers for products whose extents are known only on the device. None splits K.
#pragma once

#include "kukri/kernel/grouped/launch.hpp"
#include "kukri/kernel/scheduler.hpp"

namespace kukri {

/// Workers take tiles in turn.
class TurnTaker {
 public:
  KUKRI_DEVICE TurnTaker(const TileSchedule& schedule, int block, const Arguments& arguments)
      : schedule_(schedule),
        group_(*arguments.group),
        place_(TileScheduler(schedule, block).place()),
        turn_(schedule.cluster_blocks.divide(block).quotient) {}

  KUKRI_DEVICE ClusterPlace place() const { return place_; }

 protected:
  const TileSchedule& schedule_;
  GroupPlace& group_;
  ClusterPlace place_;
  int turn_;
};

/// Groups of rows, which are the kernel's columns if it is `swapped`. A tile starts where its group does.
template <int tile_rows, bool swapped>
class RowGroupScheduler : public TurnTaker {
 public:
  using TurnTaker::TurnTaker;

  KUKRI_DEVICE bool next(Work& work) {
    if (turn_ >= schedule_.turns) return false;
    const GroupLaunch& launch = group_.launch;
    // A band has as many turns as its slots have together, so any of those finds it.
    const auto [slot, rest] = launch.across.divide(turn_);
    turn_ += schedule_.workers;
    arch::wait_for_previous_kernel();
    const RowTile tile = launch.tiles[slot];
    if (tile.group < 0) return false;
    const uint32_t in_band = tile.place * launch.across.value + rest;
    const int down = in_band % uint32_t(tile.band), across = in_band / uint32_t(tile.band);
    const int row = tile.first_row + down * tile_rows;
    const int along = launch.counted ? uint32_t(row) / tile_rows : slot - tile.place + down;
    work = {.batch = tile.group, .steps = row < tile.end_row ? schedule_.steps.value : 1, .pieces = 1};
    (swapped ? work.tile_n : work.tile_m) = along;
    (swapped ? work.tile_m : work.tile_n) =
        across * schedule_.cluster_size() + (swapped ? place_.m : place_.n);
    (swapped ? work.column_shift : work.row_shift) = row - along * tile_rows;
    (swapped ? group_.extents.n : group_.extents.m) = tile.end_row;
    return true;
  }
};

/// Groups along K, each with a matrix of the result. With `pads_front`, a group ends with a step, and what
/// its first step lacks comes before its start: see TmaLoader.
template <int depth, bool pads_front>
class DepthGroupScheduler : public TileScheduler {
 public:
  KUKRI_DEVICE DepthGroupScheduler(const TileSchedule& schedule, int block, const Arguments& arguments)
      : TileScheduler(schedule, block), group_(*arguments.group) {}

  KUKRI_DEVICE bool next(Work& work) {
    if (!TileScheduler::next(work)) return false;
    arch::wait_for_previous_kernel();
    const int start = group_.launch.ends[work.batch];
    const int end = group_.launch.multiplies ? group_.launch.ends[work.batch + 1] : start;
    work.steps = greater(ceil_div(end - start, depth), 1);
    work.depth_shift = pads_front ? end - work.steps * depth : start;
    group_.first_k = start;
    group_.extents.k = end;
    return true;
  }

 private:
  GroupPlace& group_;
};

struct ListShape {
  int rows, columns, depth;  ///< Of a tile.
  int c_operand;             ///< Or -1.
  int d_operand;
};

/// Independent products, each with its own extents and arrays.
template <ListShape shape>
class ListScheduler : public TurnTaker {
 public:
  using TurnTaker::TurnTaker;

  KUKRI_DEVICE bool next(Work& work) {
    const GroupLaunch& launch = group_.launch;
    if (turn_ >= launch.list_tiles) return false;
    arch::wait_for_previous_kernel();
    while (turn_ >= launch.list[nth_].end_tile) ++nth_;
    const ListedProduct& product = launch.list[nth_];
    const uint32_t tile = turn_ - (nth_ > 0 ? launch.list[nth_ - 1].end_tile : 0);
    turn_ += schedule_.workers;
    const uint32_t tiles_m = ceil_div(product.m, shape.rows),
                   tiles = tiles_m * ceil_div(product.n, shape.columns);
    const uint32_t matrix = tile / tiles, in_matrix = tile % tiles;
    group_.extents.m = product.m;
    group_.extents.n = product.n;
    group_.extents.k = launch.multiplies ? product.k : 0;
    work = {.tile_m = static_cast<int>(in_matrix % tiles_m),
            .tile_n = static_cast<int>(in_matrix / tiles_m),
            .steps = greater(ceil_div(product.k, shape.depth), 1),
            .pieces = 1};
    const auto take = [&](int index, const ListedMatrix& from) {
      Operand& operand = group_.operands[index];
      operand.data =
          product.indirect && from.data != nullptr ? static_cast<void* const*>(from.data)[matrix] : from.data;
      operand.row_stride = from.row_stride;
      operand.column_stride = from.column_stride;
    };
    take(0, product.a);
    take(1, product.b);
    if constexpr (shape.c_operand >= 0) take(shape.c_operand, product.c);
    take(shape.d_operand, product.d);
    return true;
  }

 private:
  int nth_ = 0;
};

}  // namespace kukri
