// Stored tuning: whatever the file holds, planning succeeds.
#include "base/files.hpp"
#include "fuzz/target.hpp"
#include "jit/cache.hpp"
#include "ops/programs.hpp"
#include "ops/tuning_store.hpp"
#include "plan/problems.hpp"

namespace kukri::fuzz {

namespace {

const plan::Problem& problem() {
  static const plan::Problem product = test::problem_of(test::plain(200, 304, 1024));
  return product;
}

std::filesystem::path only_file() { return *std::filesystem::directory_iterator(jit::cache_directory()); }

void must_plan() noexcept { ops::plan_for(problem(), device::h100(), {}); }

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> files;
  for (const Schedule schedule : {Schedule::data_parallel, Schedule::split_k, Schedule::stream_k}) {
    ops::write_tuning(problem(), device::h100(),
                      {.tile = Tile{128, 128, 64},
                       .cluster = Cluster{2, 1, 1},
                       .stages = 4,
                       .consumers = Consumers::cooperative,
                       .schedule = schedule,
                       .split_k = schedule == Schedule::split_k ? 2 : 1,
                       .repack = false});
    files.push_back(base::read_file(only_file()));
  }
  return files;
}

void consume(std::string_view input) {
  base::write_file_atomically(only_file(), input);
  must_plan();
}

}  // namespace kukri::fuzz
