#include "kukri/config.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/refuse.hpp"

namespace kukri {
namespace {

using Names = std::array<std::string_view, 3>;
constexpr Names consumer_names{"cooperative", "ping_pong", "warp"};
constexpr Names schedule_names{"data_parallel", "split_k", "stream_k"};
constexpr Names precision_names{"fma", "tf32", "fast"};

template <class Enum>
Enum parse(std::string_view parameter, const auto& names, std::string_view name) {
  std::string spelled(name);
  std::ranges::replace(spelled, '-', '_');
  const auto* const found = std::ranges::find(names, spelled);
  if (found == names.end())
    base::refuse("{} = '{}' is unknown. Choose from {}.", parameter, name, fmt::join(names, ", "));
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view name_of(Precision precision) { return precision_names.at(static_cast<size_t>(precision)); }
Precision parse_precision(std::string_view name) {
  return parse<Precision>("precision", precision_names, name);
}
std::string_view name_of(Consumers consumers) { return consumer_names.at(static_cast<size_t>(consumers)); }
std::string_view name_of(Schedule schedule) { return schedule_names.at(static_cast<size_t>(schedule)); }
Consumers parse_consumers(std::string_view name) {
  return parse<Consumers>("consumers", consumer_names, name);
}
Schedule parse_schedule(std::string_view name) { return parse<Schedule>("schedule", schedule_names, name); }

std::string to_string(const Config& config) {
  std::vector<std::string> fields;
  if (const auto& tile = config.tile)
    fields.push_back(fmt::format("tile={}x{}x{}", tile->m, tile->n, tile->k));
  if (const auto& c = config.cluster) fields.push_back(fmt::format("cluster={}x{}x{}", c->m, c->n, c->k));
  if (config.stages) fields.push_back(fmt::format("stages={}", *config.stages));
  if (config.consumers) fields.push_back(fmt::format("consumers={}", name_of(*config.consumers)));
  if (config.schedule) fields.push_back(fmt::format("schedule={}", name_of(*config.schedule)));
  if (config.split_k) fields.push_back(fmt::format("split_k={}", *config.split_k));
  if (config.repack) fields.push_back(fmt::format("repack={}", *config.repack));
  if (config.max_sms) fields.push_back(fmt::format("max_sms={}", *config.max_sms));
  if (config.arch) fields.push_back(fmt::format("arch={}", *config.arch));
  if (config.batch_invariant) fields.emplace_back("batch_invariant=true");
  if (config.precision) fields.push_back(fmt::format("precision={}", name_of(*config.precision)));
  return fmt::format("{}", fmt::join(fields, " "));
}

}  // namespace kukri
