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
    if (!config.arch) continue;
    names.push_back(fmt::format("sm{}", arch));
    if (config.arch == names.back()) return arch;
  }
  if (newest == 0) refuse("{} is sm_{}, and Kukri's products need sm_70 or later.", device.name, device.arch);
  if (config.arch) {
    refuse("arch = '{}' is not available on {}, which is sm_{}. Choose from {}.", *config.arch, device.name,
           device.arch, fmt::join(names, ", "));
  }
  return newest;
}

Atom patch_atom_for(const Problem& problem, int generation) {
  const DType type = problem.a_type();
  if (problem.precision == Precision::fma) return fma;
  // FP8 is widened to fp16, or to the bf16 that a 4-bit weight unpacks to.
  const bool in_half =
      is_floating(type) && bytes_of(type) <= 2 && type != DType::bf16 && problem.b_type() != DType::bf16;
  if (generation < 80) return !in_half ? fma : generation < 75 ? volta : turing;
  if (is_wide(type)) return fp64;
  if (bytes_of(type) >= 4) return problem.precision == Precision::tf32 ? tf32 : fma;
  return domain_of(type) == Domain::integer ? integer : ampere;
}

/// The tensor cores truncate, which costs more than the few roundings of a shorter chain of FMAs.
constexpr int least_split_depth = 64;

/// Six 16-bit products must clearly beat one FMA. Whether a call can be split depends on all of its values,
/// so a batch-invariant one never is.
bool gains_by_splitting(const Problem& problem, const device::Spec& device, const Config& config,
                        int generation) {
  const Rates& rates = rates_of(device);
  return (problem.a_type() == DType::f32 || problem.a_type() == DType::c64) && !problem.precision &&
         generation >= 80 && rates.tensor16 >= 9 * rates.fma32 && !config.batch_invariant &&
         config.repack != false && config.consumers != Consumers::warp && !problem.convolution &&
         !problem.grouping && problem.k >= least_split_depth;
}

/// On small products SGEMM errs less than one chain of FMAs. Doubles err less than either, and on some GPUs
/// their tensor cores have FMA's peak rate.
bool gains_by_widening(const Problem& problem, const device::Spec& device, int generation) {
  const Rates& rates = rates_of(device);
  return problem.a_type() == DType::f32 && !problem.precision && generation >= 80 &&
         rates.tensor64 >= rates.fma32 && !problem.convolution && !problem.decoding.scales_blocks();
}

}  // namespace

std::string_view name_of(Atom atom) {
  constexpr std::array names{"wgmma", "fma", "m8n8k4", "m16n8k8", "m16n8k16", "tf32", "dmma", "m16n8k32"};
  return names.at(static_cast<size_t>(atom));
}

Instructions instructions_for(const Problem& problem, const device::Spec& device, const Config& config) {
  const int generation = generation_for(device, config);
  const bool splits = gains_by_splitting(problem, device, config, generation);
  const bool widens = gains_by_widening(problem, device, generation);
  Atom atom = splits ? ampere : widens ? fp64 : patch_atom_for(problem, generation);
  const bool real_tf32 = atom == tf32 && problem.a_type() == DType::f32;
  if (generation == 90 && (atom == ampere || atom == integer || real_tf32)) atom = wgmma;
  if (atom != wgmma &&
      (config.consumers == Consumers::ping_pong || config.cluster.value_or(Cluster{}) != Cluster{})) {
    refuse(
        "{} does not fit: ping_pong and clusters belong to sm90's wgmma mainloop. For {} on sm{}, "
        "consumers are cooperative or warp, and the cluster is 1x1x1.",
        to_string(config), name_of(problem.arrays[0].type), generation);
  }
  return {.atom = atom,
          .copies_async = generation >= 80,
          .splits = splits,
          .widens = widens,
          .rounds_alike = config.batch_invariant};
}

Instructions in_place(const Problem& problem, const Instructions& best) {
  if (best.atom != wgmma && !best.splits) return best;
  return {.atom = best.widens ? fp64 : patch_atom_for(problem, 80), .widens = best.widens};
}

bool converts_weights(const Problem& problem) {
  return problem.decoding.packed || bytes_of(problem.a_type()) != bytes_of(problem.b_type());
}

double peak_rate(const Problem& problem, const device::Spec& device, const Instructions& with) {
  const Rates& rates = rates_of(device);
  const DType type = problem.a_type();
  const bool sparse = problem.decoding.packed && problem.decoding.packed->sparse();
  const double in_a_clock = with.splits            ? rates.tensor16 / 6.0
                            : with.atom == fma     ? (is_wide(type) ? rates.fma64 : rates.fma32)
                            : with.atom == fp64    ? rates.tensor64
                            : with.atom == tf32    ? rates.tensor16 / 2.0
                            : with.atom == integer ? rates.tensor16 * 2.0
                            : with.atom == wgmma   ? rates.tensor16 * (sparse ? 4.0 : 2.0) / bytes_of(type)
                                                   : rates.tensor16;
  return in_a_clock * clock_hertz(device) / (is_complex_type(type) ? 4 : 1);
}

double clock_hertz(const device::Spec& device) { return rates_of(device).gigahertz * 1e9; }

}  // namespace kukri::plan
