// Which tile, and which range of K. Data-parallel, split-K and Stream-K schedules are one scheme with
// different run-time numbers, so every mainloop and epilogue gets all three.
//
// A worker is a cluster, and a tile here is the cluster's. The first `shared_tiles` tiles form groups, and
// each group's steps of K are dealt evenly into units. Split-K has a group for each tile; Stream-K has one
// group, and a unit for each worker. Workers take the units in turn, and then the remaining tiles, whole.
#pragma once

#include "kukri/numeric/divisor.hpp"

namespace kukri {

struct Arguments;

/// What a schedule is made from. Tiles are a block's.
struct ScheduleRequest {
  int tiles_m = 1;
  int tiles_n = 1;
  int batches = 1;
  int steps = 1;  ///< Stages of K in a whole tile.
  int cluster_m = 1;
  int cluster_n = 1;
  int cluster_k = 1;  ///< Above 1, no worker may have more than one piece of work.
  int workers = 1;
  int band = 8;  ///< Tiles are walked in bands this many clusters wide, so that a wave shares its operands.
  bool bands_of_columns = false;
  int shared_tiles = 0;
  int group_tiles = 1;
  int group_units = 1;  ///< Each needs at least `cluster_k` steps.
};

/// A block's place in its cluster.
struct ClusterPlace {
  int m = 0;
  int n = 0;
  int k = 0;
};

/// A range of K for one tile of a block.
struct Work {
  int tile_m;
  int tile_n;
  int batch;
  int first_step;
  int steps;
  int pieces;       ///< How many workers have a part of this tile.
  int piece;        ///< Which part this is, in the order of K.
  int shared_tile;  ///< If there are several: the tile's number among the shared ones,
  int first_slot;   ///< and where the first piece's sums go. The others' follow.

  /// Where groups make tiles and steps start off their usual grid.
  int row_shift, column_shift, depth_shift;

  KUKRI_HOST_DEVICE int first_row(int tile_rows) const { return tile_m * tile_rows + row_shift; }
  KUKRI_HOST_DEVICE int first_column(int tile_columns) const { return tile_n * tile_columns + column_shift; }
  KUKRI_HOST_DEVICE int k_at(int step, int depth) const { return (first_step + step) * depth + depth_shift; }
};

struct TileSchedule {
  Divisor cluster_m, cluster_n, cluster_k;
  Divisor layer_blocks;  ///< Those of a cluster that have tiles of their own.
  Divisor cluster_blocks;
  int first_row_ranks;  ///< A bit for each block with the first's M and K.
  int workers;
  int units;
  int shared_tiles;
  int turns;  ///< Units and whole tiles.
  Divisor steps;
  Divisor matrix_tiles, band_tiles, band, last_band;
  int whole_bands;
  int band_length;
  bool bands_of_columns;
  int group_tiles;
  Divisor group_units, short_unit, long_unit;
  Divisor wave, last_wave;  ///< Of one matrix's tiles.
  int long_units;           ///< In each group, this many units come first and have one step more.

  KUKRI_HOST_DEVICE static constexpr TileSchedule of(const ScheduleRequest& request) {
    const int rows = ceil_div(request.tiles_m, request.cluster_m);
    const int columns = ceil_div(request.tiles_n, request.cluster_n);
    const int across = request.bands_of_columns ? columns : rows;
    const int along = request.bands_of_columns ? rows : columns;
    const int band = lesser(request.band, across);
    const int layer = request.cluster_m * request.cluster_n;
    const int group_steps = request.group_tiles * request.steps;
    const int units = request.shared_tiles / request.group_tiles * request.group_units;
    return {.cluster_m = Divisor::of(request.cluster_m),
            .cluster_n = Divisor::of(request.cluster_n),
            .cluster_k = Divisor::of(request.cluster_k),
            .layer_blocks = Divisor::of(layer),
            .cluster_blocks = Divisor::of(layer * request.cluster_k),
            .first_row_ranks = ((1 << layer) - 1) / ((1 << request.cluster_m) - 1),
            .workers = request.workers,
            .units = units,
            .shared_tiles = request.shared_tiles,
            .turns = units + rows * columns * request.batches - request.shared_tiles,
            .steps = Divisor::of(greater(request.steps, 1)),
            .matrix_tiles = Divisor::of(rows * columns),
            .band_tiles = Divisor::of(band * along),
            .band = Divisor::of(band),
            .last_band = Divisor::of(greater(across % band, 1)),
            .whole_bands = across / band,
            .band_length = along,
            .bands_of_columns = request.bands_of_columns,
            .group_tiles = request.group_tiles,
            .group_units = Divisor::of(request.group_units),
            .short_unit = Divisor::of(greater(group_steps / request.group_units, 1)),
            .long_unit = Divisor::of(group_steps / request.group_units + 1),
            .wave = Divisor::of(request.workers),
            .last_wave = Divisor::of(greater(rows * columns % request.workers, 1)),
            .long_units = group_steps % request.group_units};
  }

  KUKRI_HOST_DEVICE constexpr int cluster_size() const { return cluster_blocks.value; }

  /// Each piece raises the number of the unit or of the tile, so their sum gives it a slot of its own.
  KUKRI_HOST_DEVICE constexpr int slots() const { return units + shared_tiles; }

  KUKRI_HOST_DEVICE constexpr int rank_of(ClusterPlace place) const {
    return place.m + cluster_m.value * (place.n + cluster_n.value * place.k);
  }
};

/// Walks one block's work. Every role in the block keeps one, and they all see the same sequence.
class TileScheduler {
 public:
  KUKRI_HOST_DEVICE TileScheduler(const TileSchedule& schedule, int block) : schedule_(schedule) {
    // These do not depend on each other, which shortens the way to a kernel's first load.
    const Division m = schedule.cluster_m.divide(block);
    const int layers = schedule.layer_blocks.divide(block).quotient;
    turn_ = schedule.cluster_blocks.divide(block).quotient;
    place_ = {m.remainder, m.quotient - layers * schedule.cluster_n.value,
              layers - turn_ * schedule.cluster_k.value};
  }

  /// As a skeleton makes any scheduler.
  KUKRI_HOST_DEVICE TileScheduler(const TileSchedule& schedule, int block, const Arguments& /*arguments*/)
      : TileScheduler(schedule, block) {}

  KUKRI_HOST_DEVICE ClusterPlace place() const { return place_; }

  /// False when there is no more.
  KUKRI_HOST_DEVICE bool next(Work& work) {
    return next(work, [](Division place) { return place; });
  }

 protected:
  /// `reorder` may exchange a tile for another. Both are given as their matrix, and their number in it.
  template <class Reorder>
  KUKRI_HOST_DEVICE bool next(Work& work, Reorder reorder) {
    if (turn_ >= schedule_.turns) return false;
    int tile = turn_ - schedule_.units + schedule_.shared_tiles;
    work = {.steps = schedule_.steps.value, .pieces = 1};
    if (turn_ < schedule_.units) tile = take_piece(work);
    if (steps_taken_ == 0) turn_ += schedule_.workers;

    if (schedule_.cluster_k.value > 1) {
      const Division share = schedule_.cluster_k.divide(work.steps);
      work.first_step += place_.k * share.quotient + lesser(place_.k, share.remainder);
      work.steps = share.quotient + (place_.k < share.remainder ? 1 : 0);
    }
    locate(reorder(tile < schedule_.matrix_tiles.value ? Division{0, tile}
                                                       : schedule_.matrix_tiles.divide(tile)),
           work);
    return true;
  }

  const TileSchedule& schedule_;

 private:
  KUKRI_HOST_DEVICE int first_step_of(int unit) const {
    return unit * schedule_.short_unit.value + lesser(unit, schedule_.long_units);
  }

  KUKRI_HOST_DEVICE int unit_of(int step) const {
    return step < schedule_.long_units * schedule_.long_unit.value
               ? schedule_.long_unit.divide(step).quotient
               : schedule_.short_unit.divide(step - schedule_.long_units).quotient;
  }

  /// The part of this unit that lies in its next tile. Returns that tile.
  KUKRI_HOST_DEVICE int take_piece(Work& work) {
    const auto [group, unit] = schedule_.group_units.divide(turn_);
    const int step = first_step_of(unit) + steps_taken_;
    const int left = first_step_of(unit + 1) - step;
    const auto [tile_in_group, first_step] = schedule_.steps.divide(step);
    const int first_unit = unit_of(step - first_step);
    work.first_step = first_step;
    work.steps = lesser(left, schedule_.steps.value - first_step);
    work.pieces = unit_of(step - first_step + schedule_.steps.value - 1) - first_unit + 1;
    work.piece = unit - first_unit;
    work.shared_tile = group * schedule_.group_tiles + tile_in_group;
    work.first_slot = turn_ - work.piece + work.shared_tile;
    steps_taken_ = work.steps == left ? 0 : steps_taken_ + work.steps;
    return work.shared_tile;
  }

  /// Every other band runs backwards, and so starts on the operand tiles that L2 still holds.
  KUKRI_HOST_DEVICE void locate(Division tile, Work& work) const {
    const auto [batch, in_matrix] = tile;
    const auto [band, in_band] = schedule_.band_tiles.divide(in_matrix);
    const Division at =
        band < schedule_.whole_bands ? schedule_.band.divide(in_band) : schedule_.last_band.divide(in_band);
    const int across = band * schedule_.band.value + at.remainder;
    const int along = band % 2 == 0 ? at.quotient : schedule_.band_length - 1 - at.quotient;
    work.batch = batch;
    work.tile_m = (schedule_.bands_of_columns ? along : across) * schedule_.cluster_m.value + place_.m;
    work.tile_n = (schedule_.bands_of_columns ? across : along) * schedule_.cluster_n.value + place_.n;
  }

  ClusterPlace place_;
  int turn_;
  int steps_taken_ = 0;
};

}  // namespace kukri
