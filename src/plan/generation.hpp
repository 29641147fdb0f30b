// Which instructions multiply, for a type on a generation of GPUs, and how fast they can be.
#pragma once

#include "device/spec.hpp"
#include "kukri/config.hpp"
#include "plan/problem.hpp"

namespace kukri::plan {

/// All but the first are in tile/patch_atoms.hpp, and run in the multistage kernel.
enum class Atom : uint8_t { wgmma, fma, volta, turing, ampere, tf32, fp64, integer };

std::string_view name_of(Atom atom);

struct Instructions {
  Atom atom = Atom::wgmma;
  bool copies_async = true;
  bool splits = false;        ///< Floats are first split into bfloat16 pieces: see tile/split_floats.hpp.
  bool widens = false;        ///< Floats that are not split are summed as doubles, by the fp64 atom.
  bool rounds_alike = false;  ///< Whatever the tile, so that a row's bits do not depend on M.

  bool sums_doubles() const { return widens && atom == Atom::fp64; }
  /// Whether the kernel splits floats, or is of a kind that can run in place of one that does.
  bool splits_or_stands_in() const { return splits || widens || atom == Atom::fma; }
  bool operator==(const Instructions&) const = default;
};

/// Those of `config.arch`, or else the device's best. Refuses an arch, consumers or cluster that it lacks.
Instructions instructions_for(const Problem& problem, const device::Spec& device, const Config& config);

/// Those of the multistage kernel that read the operands where they lie. They serve where `best` cannot, and
/// compete where it needs copies.
Instructions in_place(const Problem& problem, const Instructions& best);

/// Multiplications in a second on one SM, at the peak of its data sheet. A complex one counts once.
double peak_rate(const Problem& problem, const device::Spec& device, const Instructions& with);

/// Whether wgmma takes B through registers, and so as its first operand.
bool converts_weights(const Problem& problem);

double clock_hertz(const device::Spec& device);

}  // namespace kukri::plan
