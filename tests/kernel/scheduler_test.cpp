#include "kukri/kernel/scheduler.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

namespace kukri {
namespace {

TEST(Scheduler, DealsEveryStepOnceAndEveryPieceASlotOfItsOwn) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto between = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
  for (int round = 0; round < 500; ++round) {
    ScheduleRequest request{.tiles_m = between(1, 9),
                            .tiles_n = between(1, 9),
                            .batches = between(1, 2),
                            .steps = between(1, 12),
                            .cluster_m = between(1, 2),
                            .cluster_n = between(1, 2),
                            .workers = between(1, 11),
                            .band = between(1, 5),
                            .bands_of_columns = between(0, 1) == 1};
    const int tiles = ceil_div(request.tiles_m, request.cluster_m) *
                      ceil_div(request.tiles_n, request.cluster_n) * request.batches;
    request.shared_tiles = between(0, tiles);
    request.group_tiles = between(0, 1) == 0 ? 1 : std::max(request.shared_tiles, 1);
    request.group_units = between(1, std::min(request.group_tiles * request.steps, 11));
    const TileSchedule schedule = TileSchedule::of(request);

    std::map<std::array<int, 3>, std::map<int, Work>> pieces_of;
    std::set<std::pair<int, int>> slots;
    for (int block = 0; block < request.workers * schedule.cluster_size(); ++block) {
      TileScheduler scheduler(schedule, block);
      for (Work work; scheduler.next(work);) {
        ASSERT_TRUE((pieces_of[{work.batch, work.tile_m, work.tile_n}].emplace(work.piece, work).second));
        if (work.pieces == 1) continue;
        ASSERT_LT(work.first_slot + work.piece, schedule.slots());
        ASSERT_TRUE(slots.emplace(work.first_slot + work.piece, block % schedule.cluster_size()).second);
      }
    }
    ASSERT_EQ(std::ssize(pieces_of), tiles * schedule.cluster_size());
    for (const auto& [tile, pieces] : pieces_of) {
      ASSERT_LT(tile[1], round_up(request.tiles_m, request.cluster_m));
      ASSERT_LT(tile[2], round_up(request.tiles_n, request.cluster_n));
      int step = 0;
      for (const auto& [piece, work] : pieces) {
        ASSERT_EQ(work.first_step, step);
        ASSERT_GT(work.steps, 0);
        ASSERT_EQ(work.pieces, std::ssize(pieces));
        step += work.steps;
      }
      ASSERT_EQ(step, request.steps);
    }
  }
}

}  // namespace
}  // namespace kukri
