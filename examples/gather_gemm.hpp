// Kukri's stock skeleton with two parts of a user's own: a loader that gathers A's rows by index, and an
// epilogue node that applies a rotary embedding. D = rotate(A[rows] · Bᵀ + bias), scheduled by Stream-K.
// It is for Hopper, unless GENERATION is 80 or 75. Those take the multistage skeleton, with their own atoms.
#include <kukri/kernel/epilogue/loads.hpp>
#include <kukri/kernel/epilogue/stores.hpp>
#include <kukri/kernel/gemm.hpp>
#include <kukri/kernel/multistage_gemm.hpp>

#ifndef GENERATION
#define GENERATION 90
#endif

namespace example {
using namespace kukri;

constexpr int tile_m = 128, tile_n = 128, tile_k = 64;

/// Places in the list of operands that every part of the kernel is given.
enum OperandIndex {
  a_operand,
  b_operand,
  d_operand,
  rows_operand,
  bias_operand,
  turns_operand,
  operand_count
};

/// A warpgroup brings each stage by cp.async: a TMA box cannot skip from row to row.
class GatherLoader {
 public:
  static constexpr bool one_thread = false;

  KUKRI_DEVICE GatherLoader(const Arguments& arguments, int /*extent*/, const Sharing& /*sharing*/)
      : arguments_(arguments) {}

  KUKRI_DEVICE void seek(int first, BatchIndex<0> /*batch*/) {
    const auto* rows = static_cast<const int*>(arguments_.operands[rows_operand].data);
    KUKRI_UNROLL
    for (int pass = 0; pass < sources_.size; ++pass) {
      sources_[pass] = rows[lesser(first + row_in(pass), arguments_.extents.m - 1)];
    }
  }

  KUKRI_DEVICE void prefetch(int /*k*/) const {}

  KUKRI_DEVICE void request(void* stage, int k, arch::Mbarrier* /*barrier*/) const {
    const Operand& a = arguments_.operands[a_operand];
    const SharedTile<bfloat16, TileFormat{.rows = tile_m, .columns = tile_k}> tile(stage);
    const int column = arch::thread_index() % 8 * 8;
    const int bytes = 2 * lesser(greater(arguments_.extents.k - k - column, 0), 8);
    KUKRI_UNROLL
    for (int pass = 0; pass < sources_.size; ++pass) {
      const bfloat16* source =
          static_cast<const bfloat16*>(a.data) + sources_[pass] * a.row_stride + k + column;
      arch::copy_async(&tile(row_in(pass), column), source, bytes);
    }
  }

  KUKRI_DEVICE void finish(void* /*stage*/, int /*k*/) const {}

 private:
  KUKRI_DEVICE static int row_in(int pass) { return 16 * pass + arch::thread_index() % 128 / 8; }

  const Arguments& arguments_;
  Array<int, tile_m / 16> sources_;
};

/// Rotates each pair of columns (2j, 2j + 1) by the cosine and sine at those places of a table. A thread's
/// values come in just such pairs.
template <EpilogueShape shape, Slot slot>
struct Rotation : Node<shape, slot> {
  KUKRI_DEVICE Values<float> apply(const Site& site, Position at, const Values<float>& x) const {
    const auto turns = this->template matrix<const float>(site);
    Values<float> y;
    KUKRI_UNROLL
    for (int i = 0; i < y.size; i += 2) {
      const int row = this->row_of(site, at.row_block, i), column = this->column_of(site, at, i);
      const float cosine = turns.read(row, column), sine = turns.read(row, column + 1);
      y[i] = cosine * x[i] - sine * x[i + 1];
      y[i + 1] = sine * x[i] + cosine * x[i + 1];
    }
    return y;
  }
};

#if GENERATION < 90
struct StockParts {
  static constexpr BlockShape shape{.a = {{.extent = tile_m}}, .b = {{.extent = tile_n}}};
  static constexpr int threads = 128, stages = 2;
  using LoaderB = ChunkLoader<bfloat16, shape.b, 0, Slot{.operand = b_operand}, true>;
  using Atom = Either<GENERATION >= 80, AmperePatch<bfloat16>, FmaPatch<bfloat16>>;
  using Mainloop = MultistageMainloop<Atom, shape>;
  template <EpilogueShape tile>
  using Store = ShiftedStore<bfloat16, tile, Slot{.operand = d_operand}>;
};
#else
struct StockParts {
  // Any loading but TMA's gives the loaders a warpgroup.
  static constexpr BlockShape shape{
      .a = {{.extent = tile_m}, Loading::elements}, .b = {{.extent = tile_n}}, .team_warpgroups = 2};
  static constexpr int threads = shape.threads(), stages = 5;
  using LoaderB = TmaLoader<bfloat16, shape.b.format, 0, Slot{.operand = b_operand, .map = 0}>;
  using Mainloop = WarpgroupMainloop<bfloat16, shape>;
  template <EpilogueShape tile>
  using Store = TmaStore<bfloat16, tile, Slot{.operand = d_operand, .map = 1}>;
};
#endif

struct Parts : StockParts {
  using Scheduler = TileScheduler;
  using LoaderA = GatherLoader;

  struct Graph : GraphDefaults {
    static constexpr EpilogueShape shape{
        .rows = tile_m, .columns = tile_n, .team_warps = StockParts::shape.team_warps()};
    static constexpr int shared_bytes = shape.staging_bytes(sizeof(bfloat16));
    ColumnValues<float, shape, Slot{.operand = bias_operand}> bias;
    Rotation<shape, Slot{.operand = turns_operand}> rotation;
    Store<shape> out;

    template <class Hook>
    KUKRI_DEVICE void each_node(Hook hook) {
      hook(bias);
      hook(rotation);
      hook(out);
    }
    KUKRI_DEVICE void visit(const Site& site, Position at, const Values<float>& sums) {
      const auto biased = map([](float x, float b) { return x + b; }, sums, bias.load<float>(site, at));
      out.store(site, at, rotation.apply(site, at, biased));
    }
  };
};

constexpr int threads = Parts::threads, stages = Parts::stages;
constexpr bool multistage = GENERATION < 90;
/// The multistage skeleton's epilogue reuses the stages.
constexpr int shared_bytes =
    stages * Parts::shape.stage_bytes() + (multistage ? 0 : barrier_bytes + Parts::Graph::shared_bytes);
/// The boxes of the two tensor maps, which both have the 128-byte swizzle.
constexpr TileFormat b_box = Parts::shape.b.format.whole(),
                     d_box = Parts::Graph::shape.piece(sizeof(bfloat16));

struct Parameters {
  arch::TensorMap maps[2];
  GemmLaunch launch;
  Operand operands[operand_count];
};

KUKRI_HOST_DEVICE Operand operand(void* data, int row_stride, int column_stride) {
  return {data, row_stride, column_stride, arch::Eviction::normal};
}

/// Stream-K: every tile is shared, and the steps of them all are dealt evenly to the workers.
KUKRI_HOST_DEVICE GemmLaunch stream_k(int m, int n, int k, int sms) {
  ScheduleRequest request{
      .tiles_m = ceil_div(m, tile_m), .tiles_n = ceil_div(n, tile_n), .steps = ceil_div(k, tile_k)};
  request.shared_tiles = request.group_tiles = request.tiles_m * request.tiles_n;
  request.workers = request.group_units = lesser(sms, request.shared_tiles * request.steps);
  return {
      .stages = Divisor::of(stages), .maps = 2, .schedule = TileSchedule::of(request), .extents = {m, n, k}};
}

/// The lengths of the two arrays of `launch.split`. The counters start as zeros, and each launch leaves them
/// so.
KUKRI_HOST_DEVICE int partial_chunks(const GemmLaunch& launch) {
  return launch.schedule.slots() * tile_m * tile_n / 4;
}
KUKRI_HOST_DEVICE int counters(const GemmLaunch& launch) { return launch.schedule.shared_tiles * 8; }

}  // namespace example

extern "C" KUKRI_KERNEL(example::threads, 1)
    // NOLINTNEXTLINE(misc-definitions-in-headers): one file of a program includes this.
    gather_gemm(const KUKRI_GRID_CONSTANT example::Parameters parameters) {
  const kukri::Arguments arguments{parameters.launch.extents, parameters.operands, parameters.maps, nullptr};
#if GENERATION < 90
  kukri::run_multistage_gemm<example::Parts>(parameters.launch, arguments);
#else
  kukri::GemmKernel<example::Parts>(parameters.launch, arguments).run();
#endif
}
