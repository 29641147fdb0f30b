#include "ops/tuning_store.hpp"

#include <fmt/ranges.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "jit/digest.hpp"
#include "kukri/planning.hpp"
#include "ops/programs.hpp"
#include "plan/convolution.hpp"
#include "plan/source.hpp"

namespace kukri {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr int format_version = 1;
constexpr std::string_view suffix = ".tuning.json";

/// Winners take time to find, so they are kept with the user's data and not in a cache that may be wiped.
fs::path tuning_directory() {
  if (const auto chosen = base::environment_variable("KUKRI_TUNING_DIR")) return *chosen;
  if (const auto cache = base::environment_variable("KUKRI_CACHE_DIR")) return fs::path(*cache) / "tuning";
  const fs::path home = base::environment_variable("HOME").value_or("/");
  return fs::path(base::environment_variable("XDG_DATA_HOME").value_or(home / ".local/share")) /
         "kukri/tuning";
}

/// Part of the stored format: what a winner applies to, in words that no later version may change.
std::string signature(const plan::Problem& problem, const device::Spec& device) {
  std::string text = fmt::format("{} with {} SMs; {}x{}x{} batch {}", device.name, device.sms, problem.m,
                                 problem.n, problem.k, problem.batches());
  for (const plan::Strided& array : problem.arrays) {
    text += fmt::format("; {} {},{}{}", name_of(array.type), array.row_stride, array.column_stride,
                        array.misalignment != 0 ? " unaligned" : "");
  }
  for (const plan::Step& step : problem.steps) {
    if (step.operation != nullptr) text += fmt::format("; {}", step.operation->name);
    if (step.reduction != nullptr) text += fmt::format("; {}", step.reduction->name);
    if (step.function) text += fmt::format("; {}", step.function->name);
  }
  if (problem.convolution)
    text += fmt::format("; convolution {}", fmt::join(problem.convolution->identity, ","));
  if (problem.decoding.packed) text += fmt::format("; {}", plan::types_name(problem));
  if (problem.grouping) text += fmt::format("; grouping {}", int(problem.grouping.form));
  if (problem.precision) text += fmt::format("; {}", name_of(*problem.precision));
  return text;
}

fs::path path_of(const std::string& signature) {
  return tuning_directory() / (jit::digest(signature) + std::string(suffix));
}

Config config_from(const json& stored) {
  const json& tile = stored.at("tile");
  Config config{.tile = Tile{tile.at(0), tile.at(1), tile.at(2)},
                .consumers = parse_consumers(stored.at("consumers").get<std::string>())};
  if (stored.contains("cluster"))
    config.cluster = Cluster{stored["cluster"].at(0), stored["cluster"].at(1), stored["cluster"].at(2)};
  if (stored.contains("stages")) config.stages = stored["stages"].get<int>();
  if (stored.contains("schedule")) config.schedule = parse_schedule(stored["schedule"].get<std::string>());
  if (stored.contains("split_k")) config.split_k = stored["split_k"].get<int>();
  if (stored.contains("repack")) config.repack = stored["repack"].get<bool>();
  return config;
}

json json_of(const Config& config) {
  json stored;
  if (config.tile) stored["tile"] = {config.tile->m, config.tile->n, config.tile->k};
  if (config.consumers) stored["consumers"] = name_of(*config.consumers);
  if (config.cluster) stored["cluster"] = {config.cluster->m, config.cluster->n, config.cluster->k};
  if (config.stages) stored["stages"] = *config.stages;
  if (config.schedule) stored["schedule"] = name_of(*config.schedule);
  if (config.split_k) stored["split_k"] = *config.split_k;
  if (config.repack) stored["repack"] = *config.repack;
  return stored;
}

}  // namespace

std::optional<Config> ops::read_tuning(const plan::Problem& problem, const device::Spec& device) {
  const std::string wanted = signature(problem, device);
  const fs::path path = path_of(wanted);
  if (std::error_code unreadable; !fs::is_regular_file(path, unreadable)) return std::nullopt;
  try {
    const json stored = json::parse(base::read_file(path));
    if (stored.at("version") == format_version && stored.at("problem") == wanted)
      return config_from(stored.at("config"));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a damaged file only costs speed.
  }
  return std::nullopt;
}

void ops::write_tuning(const plan::Problem& problem, const device::Spec& device, const Config& winner) {
  const std::string text = signature(problem, device);
  fs::create_directories(tuning_directory());
  base::write_file_atomically(
      path_of(text),
      json{{"version", format_version}, {"problem", text}, {"config", json_of(winner)}}.dump(2) + "\n");
  forget_programs();
}

int clear_tuning() {
  int count = 0;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(tuning_directory(), missing)) {
    if (entry.path().filename().string().ends_with(suffix) && fs::remove(entry)) ++count;
  }
  ops::forget_programs();
  return count;
}

}  // namespace kukri
