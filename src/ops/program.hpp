// A plan made ready to launch: its kernels loaded, and all of their arguments but the addresses worked out.
#pragma once

#include <vector>

#include "device/device.hpp"
#include "kukri/kernel/helper_launches.hpp"
#include "kukri/kernel/launch.hpp"
#include "ops/call.hpp"
#include "ops/conv/prelude.hpp"
#include "ops/grouped/setup.hpp"
#include "plan/planner.hpp"

namespace kukri::ops {

/// Where in the workspace each part of a call keeps its data.
struct WorkspaceLayout {
  std::vector<int64_t> offsets;  ///< By array: its repacked copy or its reduction's states, or -1.
  int64_t prelude = 0;  ///< Where the results of a convolution's or grouped product's first kernels start.
  int64_t gate = 0;     ///< Where the flag is that tells whether a fallback runs.
  int64_t bytes = 0;    ///< Partial sums come first.
};

WorkspaceLayout lay_out_workspace(const plan::Problem& problem, const plan::Plan& plan);

class Program {
 public:
  Program(device::Device& device, const plan::Problem& problem, const plan::Plan& plan, const Config& config);

  int64_t workspace_bytes() const { return workspace_.bytes; }

  /// `call` must have the problem that the program was made for.
  void run(const Call& call, void* workspace, void* stream) const;

 private:
  struct Map {
    int array;
    device::TensorMapSpec spec;
  };

  struct Finish {
    int array;
    const device::Kernel* kernel;
    FinishLaunch arguments;
    device::Launch launch;
    int first_count =
        -1;  ///< If its outputs are grouped rows: where among the groups' ends their counts start.
  };

  void launch_all(const Call& call, void* workspace, void* stream, const Gate& gate,
                  const GroupLaunch& groups = {}) const;
  void add_repack_job(const plan::Problem& problem, const plan::Side& side, int array);
  void add_factors(const plan::Problem& problem, const plan::Kernel& kernel, const plan::Side& side,
                   int sharers);
  void add_map(const plan::Problem& problem, int array, const plan::Strided& strided, int64_t rows,
               int64_t columns, int box_rows, const TileFormat& format);
  void add_finish(const plan::Problem& problem, const plan::Kernel& kernel, size_t step);
  void launch(const device::Kernel& kernel, device::Launch launch, void* stream, void** arguments) const;

  device::Device& device_;
  WorkspaceLayout workspace_;
  bool dependent_;

  std::shared_ptr<const plan::Convolution> convolution_;
  std::optional<Prelude> prelude_;
  std::optional<GroupSetup> group_setup_;

  const device::Kernel* repack_ = nullptr;
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): Operand gives its Eviction a default.
  RepackLaunch repack_arguments_{};
  std::vector<int> repacked_arrays_;
  int order_array_;
  device::Launch repack_launch_{.grid = {0, 1, 1}, .threads = helper_threads};

  const device::Kernel* product_ = nullptr;
  GemmLaunch arguments_{};
  std::vector<Operand> operands_;
  std::vector<Map> maps_;
  device::Launch launch_;

  std::vector<Finish> finishes_;

  std::unique_ptr<const Program> fallback_;
};

}  // namespace kukri::ops
