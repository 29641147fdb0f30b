// The nodes that reduce. Each leaves one state for each tile and output element in its operand, indexed by
// (batch, tile, output). kernel/finish_reduction.hpp then merges those in a fixed order.
#pragma once

#include "kukri/kernel/epilogue/node.hpp"
#include "kukri/kernel/epilogue/reducers.hpp"
#include "kukri/kernel/grouped/launch.hpp"

namespace kukri {

/// Merges the states of lanes that differ in the bits from `first` up to, but not including, `last`.
template <class Reducer, int first, int last>
KUKRI_DEVICE auto merge_lanes(typename Reducer::State state) {
  KUKRI_UNROLL
  for (int bit = first; bit < last; bit *= 2) state = Reducer::merge(state, arch::shuffle_xor(state, bit));
  return state;
}

/// A lane with `bit` set ends with both lanes' `second`, and its partner with both lanes' `first`.
template <class Reducer, class State>
KUKRI_DEVICE State trade(State first, State second, int bit) {
  const bool upper = (arch::lane_index() & bit) != 0;
  return Reducer::merge(upper ? second : first, arch::shuffle_xor(upper ? first : second, bit));
}

/// The values that a thread has in one of its two rows.
template <class T, int N>
KUKRI_DEVICE Array<T, N / 2> values_in_row(const Array<T, N>& values, int half) {
  Array<T, N / 2> row;
  KUKRI_UNROLL
  for (int nth = 0; nth < N / 2; ++nth) row[nth] = values[Patch<2 * N>::value_at(half, nth)];
  return row;
}

template <class Reducer, EpilogueShape shape, Slot slot>
class ReductionNode : public Node<shape, slot> {
 protected:
  using State = typename Reducer::State;

  /// Selects, never multiplies: what lies outside may be NaN. Only a matrix's last tile takes the branch.
  template <class Input>
  KUKRI_DEVICE Input without_overhang(const Site& site, Position at, Input input) const {
    if (site.column + at.column + shape.span > site.columns()) {
      KUKRI_UNROLL
      for (int i = 0; i < input.size; ++i) {
        if (this->column_of(site, at, i) >= site.columns()) input[i] = Reducer::neutral();
      }
    }
    return input;
  }

  KUKRI_DEVICE static State* partials(const Site& site, int tile, int tiles, int outputs) {
    const int matrix = shape.grouped && !site.arguments.group->launch.counted ? 0 : site.batch;
    return static_cast<State*>(Node<shape, slot>::operand(site).data) +
           (int64_t{matrix} * tiles + tile) * outputs;
  }

  /// The extents that the states are laid out by.
  KUKRI_DEVICE static int frame_rows(const Site& site) {
    return shape.grouped ? site.arguments.group->launch.frame_rows : site.rows();
  }
  KUKRI_DEVICE static int frame_columns(const Site& site) {
    return shape.grouped ? site.arguments.group->launch.frame_columns : site.columns();
  }

  /// A cluster may have blocks whose tiles lie wholly outside.
  KUKRI_DEVICE static int tiles_m(const Site& site) { return ceil_div(frame_rows(site), shape.rows); }
  KUKRI_DEVICE static int tiles_n(const Site& site) { return ceil_div(frame_columns(site), shape.columns); }
  KUKRI_DEVICE static bool inside(const Site& site) {
    return site.tile_m < tiles_m(site) && site.tile_n < tiles_n(site);
  }

  /// Where a warp of this team leaves its `outputs` states for the others.
  template <int outputs>
  KUKRI_DEVICE static State* meeting(const Site& site, int warp) {
    return reinterpret_cast<State*>(site.shared + slot.shared) +
           (site.team.index * shape.team_warps + warp) * outputs;
  }

  /// Merges the warps' states in the order of the warps, into the first `count` of `to`.
  template <int outputs>
  KUKRI_DEVICE static void meet(const Site& site, State* to, int count) {
    site.team.sync();  // Orders every warp's writes before the reads.
    KUKRI_NO_UNROLL
    for (int output = site.team.thread(); output < count && inside(site); output += 32 * shape.team_warps) {
      State state = meeting<outputs>(site, 0)[output];
      KUKRI_UNROLL
      for (int warp = 1; warp < shape.team_warps; ++warp)
        state = Reducer::merge(state, meeting<outputs>(site, warp)[output]);
      to[output] = state;
    }
    site.team.sync();  // Orders the reads before the next tile's writes.
  }
};

/// One result for each row.
template <class Reducer, EpilogueShape shape, Slot slot>
class RowReduction : public ReductionNode<Reducer, shape, slot> {
 public:
  template <class Input>
  KUKRI_DEVICE void store(const Site& site, Position at, const Input& input) {
    const Input values = this->without_overhang(site, at, input);
    KUKRI_UNROLL
    for (int half = 0; half < 2; ++half) {
      // Counted from the thread's first column, indices are constants.
      const auto index = [&](int nth) {
        return at.column + Patch<shape.span>::column(0, Patch<shape.span>::value_at(half, nth));
      };
      auto& state = states_[half];
      if (at.column == 0) state = Reducer::of(Reducer::neutral(), 0);
      state = Reducer::fold(state, values_in_row(values, half), index);
    }
    if (at.column + shape.span < shape.columns) return;
    if constexpr (requires { states_[0].index; }) {
      for (auto& state : states_) state.index += this->column_of(site, {}, 0);
    }
    const auto state =
        merge_lanes<Reducer, 2, Patch<>::lanes_in_row>(trade<Reducer>(states_[0], states_[1], 1));
    const int lane = arch::lane_index() % Patch<>::lanes_in_row;
    const int row = this->row_of(site, at.row_block, 0) + lane * Patch<>::row(0, Patch<>::value_at(1, 0));
    auto* to = this->partials(site, site.tile_n, this->tiles_n(site), this->frame_rows(site)) + row;
    if (lane < 2 && row < site.rows() && this->inside(site)) *to = state;
  }

 private:
  typename Reducer::State states_[2];
};

/// One result for each column. The graph needs the whole team.
template <class Reducer, EpilogueShape shape, Slot slot>
class ColumnReduction : public ReductionNode<Reducer, shape, slot> {
  using State = typename Reducer::State;

 public:
  template <class Input>
  KUKRI_DEVICE void store(const Site& site, Position at, const Input& input) {
    const int lane = arch::lane_index();
    KUKRI_UNROLL
    for (int patch = 0; patch < shape.span; patch += 16) {
      State states[4];
      KUKRI_UNROLL
      for (int nth = 0; nth < 4; ++nth) {
        const auto one = [&](int half) {
          const int value = Patch<>::value_at(half, nth);
          const int row = this->row_of(site, at.row_block, value);
          return Reducer::of(row < site.rows() ? input[patch / 2 + value] : Reducer::neutral(), row);
        };
        states[nth] = Reducer::merge(one(0), one(1));
      }
      // Partners keep half of their columns each, so four columns take four shuffles and not twelve.
      const State low = trade<Reducer>(states[0], states[1], 4);
      const State high = trade<Reducer>(states[2], states[3], 4);
      const State state = merge_lanes<Reducer, 16, 32>(trade<Reducer>(low, high, 8));
      if (lane < 16) {
        const int column = at.column + patch + Patch<>::column(lane, Patch<>::value_at(0, lane / 4));
        State& kept = this->template meeting<shape.columns>(site, site.team.warp)[column];
        kept = at.row_block == 0 ? state : Reducer::merge(kept, state);
      }
    }
  }

  KUKRI_DEVICE void end(const Site& site) {
    State* to =
        this->partials(site, site.tile_m, this->tiles_m(site), this->frame_columns(site)) + site.column;
    this->template meet<shape.columns>(site, to, lesser(site.columns() - site.column, int{shape.columns}));
  }
};

/// One result for the matrix. The operand's strides turn coordinates into a flat index. The graph needs the
/// whole team.
template <class Reducer, EpilogueShape shape, Slot slot>
class MatrixReduction : public ReductionNode<Reducer, shape, slot> {
 public:
  KUKRI_DEVICE void begin(const Site& /*site*/) {
    state_ = Reducer::of(Reducer::neutral(), highest<int64_t>);
  }

  template <class Input>
  KUKRI_DEVICE void store(const Site& site, Position at, const Input& input) {
    const Operand& flat = this->operand(site);
    KUKRI_UNROLL
    for (int i = 0; i < input.size; ++i) {
      const int row = this->row_of(site, at.row_block, i);
      const int column = this->column_of(site, at, i);
      const int64_t index =
          site.batch * flat.batch_strides[0] + row * flat.row_stride + column * flat.column_stride;
      const auto merged = Reducer::merge(state_, Reducer::of(input[i], index));
      state_ = row < site.rows() && column < site.columns() ? merged : state_;
    }
  }

  KUKRI_DEVICE void end(const Site& site) {
    const auto state = merge_lanes<Reducer, 1, 32>(state_);
    if (arch::lane_index() == 0) *this->template meeting<1>(site, site.team.warp) = state;
    const int tiles_n = this->tiles_n(site);
    this->template meet<1>(
        site, this->partials(site, site.tile_m * tiles_n + site.tile_n, this->tiles_m(site) * tiles_n, 1), 1);
  }

 private:
  typename Reducer::State state_;
};

/// Reduces each run of `columns` columns, and gives every element its run's result. The node asks the planner
/// for a span that `columns` divides.
template <class Reducer, EpilogueShape shape, int columns>
class GroupReduction : public ReductionNode<Reducer, shape, Slot{}> {
  static_assert(shape.span % columns == 0, "a visit must see whole groups");

 public:
  template <class Input>
  KUKRI_DEVICE Input apply(const Site& site, Position at, const Input& input) const {
    Input values = this->without_overhang(site, at, input);
    KUKRI_UNROLL
    for (int first = 0; first < values.size; first += columns / 2) {
      KUKRI_UNROLL
      for (int half = 0; half < 2; ++half) {
        const auto value = [&](int nth) -> auto& {
          return values[first + Patch<columns>::value_at(half, nth)];
        };
        Array<decltype(Reducer::neutral()), columns / 4> row;
        KUKRI_UNROLL
        for (int nth = 0; nth < row.size; ++nth) row[nth] = value(nth);
        const auto state = Reducer::fold(Reducer::of(Reducer::neutral(), 0), row, 0);
        const auto result = Reducer::result(merge_lanes<Reducer, 1, Patch<>::lanes_in_row>(state));
        KUKRI_UNROLL
        for (int nth = 0; nth < row.size; ++nth) value(nth) = result;
      }
    }
    return values;
  }
};

}  // namespace kukri
