// Adding up the pieces of a split K: unrounded, in a fixed order, and with no block waiting for one that may
// not have started. Sums travel in register order, so nothing here knows their layout.
#pragma once

#include "kukri/arch/cluster.hpp"
#include "kukri/arch/convert.hpp"
#include "kukri/arch/global.hpp"
#include "kukri/arch/mbarrier.hpp"
#include "kukri/kernel/scheduler.hpp"
#include "kukri/kernel/team.hpp"

namespace kukri {

/// Global memory for the pieces of shared tiles.
struct SplitMemory {
  Chunk* partials;     ///< A tile of sums for each slot and block of a cluster, with any contents.
  uint32_t* counters;  ///< One for each shared tile, block and warp: zero before the launch, and after it.
  int polls = 0;       ///< How long a warp may hang back to be the last: see `sum_across_grid`.
};

/// In shared memory, for a cluster that splits K.
struct ClusterSumBarriers {
  arch::Mbarrier stages_free;  ///< Expects every warp of the team in every block of the split.
  arch::Mbarrier landed[8];    ///< One for each warp, expecting that warp alone.
};

namespace detail {

template <class Sums>
inline constexpr int chunks_in = Sums::size * sizeof(typename Sums::Element) / sizeof(Chunk);

template <class Sums>
using SumsInChunk = Array<typename Sums::Element, sizeof(Chunk) / sizeof(typename Sums::Element)>;

template <class Sums>
KUKRI_DEVICE Chunk chunk_of(Sums& sums, int i) {
  constexpr bool floats = is_same<typename Sums::Element, float>;
  Either<floats, Array<uint32_t, 4>, SumsInChunk<Sums>> values;
  KUKRI_UNROLL
  for (int j = 0; j < values.size; ++j) {
    if constexpr (floats) {
      values[j] = arch::bits_of(sums[values.size * i + j]);
    } else {
      values[j] = sums[values.size * i + j];
    }
  }
  return bit_cast<Chunk>(values);
}

template <class Sums>
KUKRI_DEVICE void add_chunk(Sums& sums, int i, const Chunk& chunk) {
  constexpr int count = SumsInChunk<Sums>::size;
  KUKRI_UNROLL
  for (int j = 0; j < count; ++j) {
    if constexpr (is_same<typename Sums::Element, float>) {
      sums[count * i + j] += arch::float_of(chunk.words[j]);
    } else {
      sums[count * i + j] += bit_cast<SumsInChunk<Sums>>(chunk)[j];
    }
  }
}

}  // namespace detail

/// Each warp's sums go to one block of the cluster, into the memory of its stages. Returns whether this warp
/// now holds the total. If the epilogue needs the `whole_team`, the first block takes them all.
template <bool whole_team, class Sums>
KUKRI_DEVICE bool sum_across_cluster(Sums& sums, const TileSchedule& schedule, ClusterPlace place,
                                     const Team& team, ClusterSumBarriers& barriers, void* stages) {
  constexpr int chunks = detail::chunks_in<Sums>;
  const int blocks = schedule.cluster_k.value;
  const int lane = arch::lane_index();
  const auto [nth_warp, owner] = whole_team ? Division{team.warp, 0} : schedule.cluster_k.divide(team.warp);

  // Orders every block's last read of its stages before the writes into them.
  if (lane < blocks)
    arch::mbarrier_arrive_remote(&barriers.stages_free, schedule.rank_of({place.m, place.n, lane}));
  arch::mbarrier_wait(&barriers.stages_free, 0);

  arch::Mbarrier* landed = &barriers.landed[team.warp];
  Chunk* inbox = static_cast<Chunk*>(stages) + nth_warp * (blocks - 1) * chunks * 32 + lane;
  if (place.k != owner) {
    inbox += (place.k - (place.k > owner ? 1 : 0)) * chunks * 32;
    const int rank = schedule.rank_of({place.m, place.n, owner});
    KUKRI_UNROLL
    for (int i = 0; i < chunks; ++i)
      arch::store_remote_async(inbox + i * 32, rank, detail::chunk_of(sums, i), landed);
    return false;
  }
  if (lane == 0) arch::mbarrier_arrive_expect(landed, (blocks - 1) * chunks * 32 * int{sizeof(Chunk)});
  arch::mbarrier_wait(landed, 0);
  KUKRI_NO_UNROLL
  for (int sender = 1; sender < blocks; ++sender, inbox += chunks * 32) {
    KUKRI_UNROLL
    for (int i = 0; i < chunks; ++i) detail::add_chunk(sums, i, Chunk(inbox[i * 32]));
  }
  return true;
}

/// Every piece writes its sums and counts itself, and the last to arrive adds them in the order of K. Returns
/// whether this warp now holds the total. Warps decide alone, unless the epilogue needs the `whole_team`.
///
/// The slowest block would be last for all its warps, and read every piece through one SM. So each piece has
/// other warps hang back for a while.
template <bool whole_team, class Sums>
KUKRI_DEVICE bool sum_across_grid(Sums& sums, const TileSchedule& schedule, ClusterPlace place,
                                  const Team& team, const Work& work, const SplitMemory& memory) {
  constexpr int chunks = detail::chunks_in<Sums>;
  const int lane = arch::lane_index();
  const int cluster_warps = schedule.layer_blocks.value * team.warps;
  const int first_warp = schedule.rank_of({place.m, place.n, 0}) * team.warps;
  const int slot_chunks = cluster_warps * chunks * 32;
  Chunk* first =
      memory.partials + (work.first_slot * slot_chunks + (first_warp + team.warp) * chunks * 32 + lane);
  uint32_t* counter =
      memory.counters + work.shared_tile * cluster_warps + first_warp + (whole_team ? 0 : team.warp);

  KUKRI_UNROLL
  for (int i = 0; i < chunks; ++i)
    arch::store_l2(first + work.piece * slot_chunks + i * 32, detail::chunk_of(sums, i));
  // The barrier puts every thread's writes before the leader's count, and the vote puts that before the
  // reads.
  whole_team ? team.sync() : arch::sync_warp();
  bool last = false;
  if (lane == 0 && (!whole_team || team.warp == 0)) {
    const auto others = uint32_t(work.pieces - 1);
    if (!whole_team &&
        schedule.group_units.divide(schedule.cluster_k.divide(team.warp).quotient).remainder == work.piece) {
      KUKRI_NO_UNROLL
      for (int poll = 0; poll < memory.polls && !last; ++poll) last = arch::load_acquire(counter) == others;
    }
    last = last || arch::atomic_add_acq_rel(counter, 1) == others;
    if (last) arch::store_relaxed(counter, 0);
  }
  if constexpr (whole_team) {
    last = team.any(last);
  } else {
    arch::sync_warp();
  }
  // After a vote too, so that ptxas knows that the lanes agree.
  if (arch::broadcast(int{last}, 0) == 0) return false;

  // Addition commutes, so either of the first two pieces can start from its own registers.
  const bool keeps_own = work.piece < 2;
  if (!keeps_own) {
    KUKRI_UNROLL
    for (int i = 0; i < Sums::size; ++i) sums[i] = -typename Sums::Element{};
  }
  // Loads go out in flights as large as the spare registers allow: each flight costs a trip to L2.
  constexpr int room = chunks > 40 ? 4 : chunks > 32 ? 8 : chunks > 4 ? 16 : 12;
  constexpr int flight_pieces = greater(room / chunks, 1);
  constexpr int flight_chunks = lesser(room, chunks);
  const int others = work.pieces - (keeps_own ? 1 : 0);
  KUKRI_NO_UNROLL
  for (int done = 0; done < others; done += flight_pieces) {
    KUKRI_UNROLL
    for (int start = 0; start < chunks; start += flight_chunks) {
      Chunk flight[flight_pieces][flight_chunks];
      KUKRI_UNROLL
      for (int p = 0; p < flight_pieces; ++p) {
        const int other = lesser(done + p, others - 1);
        const Chunk* from = first + (other + (keeps_own && other >= work.piece ? 1 : 0)) * slot_chunks;
        KUKRI_UNROLL
        for (int i = 0; i < flight_chunks; ++i) {
          if (start + i < chunks) flight[p][i] = arch::load_l2(from + (start + i) * 32);
        }
      }
      KUKRI_UNROLL
      for (int p = 0; p < flight_pieces; ++p) {
        KUKRI_UNROLL
        for (int i = 0; i < flight_chunks; ++i) {
          if (start + i < chunks && done + p < others) detail::add_chunk(sums, start + i, flight[p][i]);
        }
      }
    }
  }
  return true;
}

}  // namespace kukri
