// A 2-D convolution in fp16, channels last, put together from the multistage skeleton and an atom of the
// user's choice: GENERATION is 70, 75 or 80, or 0 for no tensor cores. y = relu(conv(x, w) + bias).
#include <kukri/kernel/conv/gather_loader.hpp>
#include <kukri/kernel/epilogue/loads.hpp>
#include <kukri/kernel/epilogue/stores.hpp>
#include <kukri/kernel/multistage_gemm.hpp>

#ifndef GENERATION
#define GENERATION 80
#endif

namespace convolution {
using namespace kukri;

constexpr int tile_m = 128, tile_n = 64, tile_k = 32, threads = 128, stages = 2;

enum OperandIndex { x_operand, w_operand, y_operand, bias_operand, operand_count };

/// The product's rows are y's pixels, and its K counts a window's taps and channels. So w and y are plain
/// matrices, and only x needs a loader that knows of windows.
struct Parts {
  static constexpr BlockShape shape{.a = {{.extent = tile_m, .depth = tile_k}},
                                    .b = {{.extent = tile_n, .depth = tile_k}}};
  static constexpr bool asynchronous = GENERATION >= 80;
  using Atom =
      Either<GENERATION >= 80, AmperePatch<half>,
             Either<GENERATION >= 75, TuringPatch, Either<GENERATION >= 70, VoltaPatch<>, FmaPatch<half>>>>;
  using Scheduler = TileScheduler;
  using LoaderA = GatherLoader<half, shape.a.format, ConvShape{.rank = 2}, x_operand,
                               Gathering{.run = 8, .asynchronous = asynchronous}>;
  using LoaderB = ChunkLoader<half, shape.b, 0, Slot{.operand = w_operand}, asynchronous>;
  using Mainloop = MultistageMainloop<Atom, shape>;

  struct Graph : GraphDefaults {
    static constexpr EpilogueShape shape{.rows = tile_m, .columns = tile_n};
    ColumnValues<float, shape, Slot{.operand = bias_operand}> bias;
    ShiftedStore<half, shape, Slot{.operand = y_operand}> out;

    template <class Hook>
    KUKRI_DEVICE void each_node(Hook hook) {
      hook(bias);
      hook(out);
    }
    KUKRI_DEVICE void visit(const Site& site, Position at, const Values<float>& sums) {
      out.store(site, at,
                map([](float x, float b) { return greater(x + b, 0.0F); }, sums, bias.load<float>(site, at)));
    }
  };
};

/// The epilogue reuses the stages.
constexpr int shared_bytes = stages * Parts::shape.stage_bytes();

/// Images and filters are square, and `channels` is a multiple of 8.
struct Layer {
  int images, extent, channels, filters, taps, stride, padding;

  KUKRI_HOST_DEVICE constexpr int outputs() const { return (extent + 2 * padding - taps) / stride + 1; }
  KUKRI_HOST_DEVICE constexpr int pixels() const { return images * outputs() * outputs(); }
  KUKRI_HOST_DEVICE constexpr int depth() const { return taps * taps * channels; }
};

struct Parameters {
  GemmLaunch launch;
  ConvGeometry geometry;
  Operand operands[operand_count];
};

/// For a grid of `launch.schedule.workers` blocks.
KUKRI_HOST_DEVICE Parameters parameters_for(const Layer& layer, half* x, half* w, float* bias, half* y) {
  ScheduleRequest request{.tiles_m = ceil_div(layer.pixels(), tile_m),
                          .tiles_n = ceil_div(layer.filters, tile_n),
                          .steps = ceil_div(layer.depth(), tile_k)};
  request.workers = request.tiles_m * request.tiles_n;
  Parameters parameters{.launch = {.stages = Divisor::of(stages),
                                   .schedule = TileSchedule::of(request),
                                   .extents = {layer.pixels(), layer.filters, layer.depth()}},
                        .operands = {{x}, {w, layer.depth(), 1}, {y, layer.filters, 1}, {bias, 0, 1}}};
  Windows& windows = parameters.geometry.factors[x_operand];
  windows.images = layer.images;
  windows.channels = layer.channels;
  windows.pitch = Divisor::of(layer.channels);
  windows.channel_stride = 1;
  windows.image_stride = layer.channels;
  for (int axis = 0; axis < 2; ++axis) {
    windows.axes[axis] = {.windows = Divisor::of(layer.outputs()),
                          .taps = {Divisor::of(layer.taps)},
                          .extent = layer.extent,
                          .origin = -layer.padding,
                          .step = layer.stride,
                          .stride = windows.image_stride};
    windows.image_stride *= layer.extent;
  }
  return parameters;
}

}  // namespace convolution

extern "C" KUKRI_KERNEL(convolution::threads, 2)
    // NOLINTNEXTLINE(misc-definitions-in-headers): one file of a program includes this.
    convolve(const KUKRI_GRID_CONSTANT convolution::Parameters parameters) {
  const kukri::Arguments arguments{.extents = parameters.launch.extents,
                                   .operands = parameters.operands,
                                   .convolution = &parameters.geometry};
  kukri::run_multistage_gemm<convolution::Parts>(parameters.launch, arguments);
}
