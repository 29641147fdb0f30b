// Seeing, tuning and preparing what a call will run. `explain`, `compile` and `warm` read no array, so their
// views may have null data, which counts as aligned. Without a GPU they plan and compile for an H100.
// Their `device` may also be a model, such as "H100", whatever this machine has.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kukri/gemm.hpp"

namespace kukri {

struct Candidate {
  Config config;  ///< Complete: a call with it runs this candidate.
  std::string kernel;
  double seconds = 0;  ///< Estimated by `explain`, measured by `tune`.
};

struct Explanation {
  std::string device;
  std::vector<Candidate> candidates;  ///< The plan, then the runners-up.
  bool tuned = false;                 ///< The plan is one that `tune` stored.
  double limit_seconds = 0;           ///< No kernel on this device can be faster.
  int64_t workspace_bytes = 0;
  std::string text;  ///< All of this and the reasons, for people.
};

Explanation explain(const Gemm& call);

struct Tuning {
  std::vector<Candidate> candidates;  ///< Fastest first.
  double default_seconds = 0;         ///< The planner's own choice.
};

using Progress = std::function<void(int done, int total)>;

/// Times the `count` likeliest candidates on a GPU, and stores the winner for later calls of this shape that
/// have no Config. It works on random arrays of its own, and reads only those of the call's that hold
/// indices.
Tuning tune(const Gemm& call, const Progress& progress = {}, int count = 32);

/// Forgets every stored winner. Returns how many there were.
int clear_tuning();

/// Compiles the kernels of these calls into the disk cache, on all cores. Returns their names.
std::vector<std::string> compile(const std::vector<Gemm>& calls);

/// Compiles and loads the kernels that `call` needs with any M from 1 to its own. Returns their names.
std::vector<std::string> warm(const Gemm& call);

}  // namespace kukri
