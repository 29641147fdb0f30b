#include "plan/generation.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/refuse.hpp"

namespace kukri::plan {
namespace {

using base::refuse;
using enum Atom;

/// Multiplications in a clock on one SM. A GPU takes the last row that is no newer than it.
struct Rates {
  int arch;
  double gigahertz;
  int fma32, fma64, tensor16, tensor64;
};
constexpr auto all_rates = std::to_array<Rates>({
    {70, 1.53, 64, 32, 512, 0},
    {75, 1.59, 64, 2, 512, 0},
    {80, 1.41, 64, 32, 1024, 64},
    {86, 1.74, 128, 2, 512, 2},
    {89, 2.52, 128, 2, 512, 2},
    {90, 1.83, 128, 64, 2048, 128},
    {100, 1.97, 128, 64, 4096, 64},
    {120, 2.62, 128, 2, 512, 2},
});

const Rates& rates_of(const device::Spec& device) {
  return *(std::ranges::upper_bound(all_rates.begin() + 1, all_rates.end(), device.arch, {}, &Rates::arch) -
           1);
}

/// wgmma is Hopper's alone. Every other instruction runs on all later GPUs too.
int generation_for(const device::Spec& device, const Config& config) {
  int newest = 0;
  std::vector<std::string> names;
  for (const int arch : device::generations) {
    if (arch == 90 ? device.arch != 90 : arch > device.arch) continue;
    newest = arch;
    names.push_back(fmt::format("sm{}", arch));
    if (config.arch == names.back()) return arch;
  }
  if (names.empty())
    refuse("{} is sm_{}, and Kukri's products need sm_70 or later.", device.name, device.arch);
  if (config.arch) {
    refuse("arch = '{}' is not available on {}, which is sm_{}. Choose from {}.", *config.arch, device.name,
           device.arch, fmt::join(names, ", "));
  }
  return newest;
}

Atom atom_for(const Problem& problem, int generation) {
  const DType type = problem.arrays[0].type;
  if (problem.precision == Precision::fma) return fma;
  if (generation < 80) return type != DType::f16 ? fma : generation < 75 ? volta : turing;
  if (type == DType::f64) return fp64;
  if (type == DType::f32) return problem.precision == Precision::tf32 ? tf32 : fma;
  return generation == 90 ? wgmma : ampere;
}

}  // namespace

std::string_view name_of(Atom atom) {
  constexpr std::array names{"wgmma", "fma", "m8n8k4", "m16n8k8", "m16n8k16", "tf32", "dmma"};
  return names.at(static_cast<size_t>(atom));
}

Instructions instructions_for(const Problem& problem, const device::Spec& device, const Config& config) {
  const int generation = generation_for(device, config);
  const Atom atom = atom_for(problem, generation);
  if (atom != wgmma &&
      (config.consumers == Consumers::ping_pong || config.cluster.value_or(Cluster{}) != Cluster{})) {
    refuse(
        "{} does not fit: ping_pong and clusters belong to sm90's mainloop for fp16 and bf16. For {} on "
        "sm{}, "
        "consumers are cooperative or warp, and the cluster is 1x1x1.",
        to_string(config), name_of(problem.arrays[0].type), generation);
  }
  return {.atom = atom, .copies_async = generation >= 80};
}

double peak_rate(const Problem& problem, const device::Spec& device, Atom atom) {
  const Rates& rates = rates_of(device);
  const int in_a_clock = atom == fma    ? (problem.real() == DType::f64 ? rates.fma64 : rates.fma32)
                         : atom == fp64 ? rates.tensor64
                         : atom == tf32 ? rates.tensor16 / 2
                                        : rates.tensor16;
  return in_a_clock * clock_hertz(device);
}

double clock_hertz(const device::Spec& device) { return rates_of(device).gigahertz * 1e9; }

}  // namespace kukri::plan
