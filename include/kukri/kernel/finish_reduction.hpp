// The second half of a reduction: merges the tiles' states in a fixed order, and writes the output whole.
#pragma once

#include "kukri/arch/thread.hpp"
#include "kukri/kernel/epilogue/reducers.hpp"
#include "kukri/kernel/helper_launches.hpp"

namespace kukri {

/// Needs a state of shared memory for each thread. Neighbouring threads have neighbouring outputs.
template <class Reducer, class T, int batch_rank>
KUKRI_DEVICE void finish_reduction(const FinishLaunch& launch) {
  using State = typename Reducer::State;
  if (launch.gate.closed()) return;
  const int thread = arch::thread_index();
  const int width = helper_threads / launch.lanes;
  const int lane = thread / width;
  const int outputs = launch.extents.n;
  const auto [batch, block] = launch.matrix_blocks.divide(arch::block_index());
  const int output = block * width + thread % width;
  const State* states =
      static_cast<const State*>(launch.states) + int64_t{batch} * launch.parts * outputs + output;
  arch::wait_for_previous_kernel();
  arch::release_next_kernel();
  const bool exists = output < (launch.counts != nullptr ? launch.counts[batch] : outputs);

  // The index is the largest of either width, so that it loses every tie.
  const State nothing = Reducer::of(Reducer::neutral(), sizeof(State) > 8 ? highest<int64_t> : highest<int>);
  State state = nothing;
  constexpr int flight = sizeof(State) > 8 ? 2 : 8;
  KUKRI_NO_UNROLL
  for (int64_t first = lane; first < launch.parts && exists; first += flight * launch.lanes) {
    State loaded[flight];
    KUKRI_UNROLL
    for (int i = 0; i < flight; ++i) {
      const int64_t part = first + i * launch.lanes;
      loaded[i] = part < launch.parts ? states[part * outputs] : nothing;
    }
    KUKRI_UNROLL
    for (int i = 0; i < flight; ++i) state = Reducer::merge(state, loaded[i]);
  }

  auto* shared = reinterpret_cast<State*>(arch::dynamic_shared());
  for (int half = launch.lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) shared[thread] = state;
    arch::sync_block();  // Orders this round's writes before its reads. Later rounds write elsewhere.
    if (lane < half) state = Reducer::merge(state, shared[thread + half * width]);
  }
  if (lane == 0 && exists) {
    BatchIndex<batch_rank>(launch.extents, batch).template matrix<T>(launch.to, 1, outputs)(0, output) =
        convert<T>(Reducer::result(state));
  }
}

}  // namespace kukri
