// Convolution as an implicit product. Tiles are pinned, so that many layers share a few kernels.
#include "ops/convolution.hpp"

#include <gmock/gmock.h>

namespace kukri::test {
namespace {

using enum DType;
using enum Pass;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const Config small_tile{.tile = Tile{64, 64}, .consumers = Consumers::cooperative};

TestArray listing(const Axes& shape, const std::vector<double>& values, Format format = Format::first) {
  return image(f32, shape, format).fill(listed(shape, values));
}

TEST(Convolution, StrideAndDilationLeaveInputsUntouched) {
  const Geometry geometry{.stride = 2, .padding = 1, .dilation = 2};
  const auto x = listing({1, 1, 7}, {1, 2, 3, 4, 5, 6, 7}), w = listing({1, 1, 3}, {1, 10, 100});
  const auto dy = listing({1, 1, 3}, {1, 2, 3});
  TestArray y(f32, {1, 1, 3}), dx(f32, {1, 1, 7}), dw(f32, {1, 1, 3});
  conv(x, w, y, geometry, on_device());
  conv_input_grad(dy, w, dx, geometry, on_device());
  conv_weight_grad(x, dy, dw, geometry, on_device());
  EXPECT_TRUE(y.holds(listed({3}, {420, 642, 64})));
  EXPECT_TRUE(dx.holds(listed({7}, {0, 12, 0, 123, 0, 230, 0})));
  EXPECT_TRUE(dw.holds(listed({3}, {16, 28, 16})));
}

TEST(Convolution, GroupsWithTwoFiltersEach) {
  for (const Format format : {Format::first, Format::last}) {
    const auto by_matrix = [](int64_t matrix, int64_t, int64_t) { return double(matrix + 1); };
    const auto x = image(bf16, {1, 3, 4, 4}, format).fill(by_matrix);
    const auto w = image(bf16, {6, 1, 3, 3}, format).fill(by_matrix);
    auto y = image(f32, {1, 6, 2, 2}, format);
    conv(x, w, y, {.stride = 2, .padding = 1, .groups = 3}, on_device());
    EXPECT_TRUE(y.holds([](int64_t filter, int64_t row, int64_t column) {
      const int64_t channel = filter / 2;
      return double((channel + 1) * (filter + 1) * (row + 2) * (column + 2));
    }));
  }
}

TEST(Convolution, GathersUnderEverySchedule) {
  const std::vector<Layer> layers{{{3, 48, 9, 11}, {80, 24, 3, 2}, {{2, 3}, {1, 2}, {1, 2}, 2}},
                                  {{2, 16, 8, 7}, {48, 8, 1, 4}, {{3, 2}, 0, {2, 2}, 2}}};
  for (const Layer& layer : layers) {
    for (const Pass pass : all_passes) {
      const LayerPass call(layer, pass);
      for (const Config& config : every_schedule(small_tile)) EXPECT_TRUE(call.matches(on_device(config)));
    }
  }
}

TEST(Convolution, WideLayersLoadByTma) {
  const std::vector<Layer> layers{{{3, 128, 7, 9}, {128, 64, 3, 2}, {{2, 3}, {1, 2}, {1, 2}, 2}},
                                  {{2, 128, 5, 6}, {128, 64, 1, 1}, {.stride = 2, .groups = 2}}};
  for (const Layer& layer : layers) {
    for (const Pass pass : all_passes) {
      const LayerPass call(layer, pass);
      std::vector<Config> configs = every_schedule(small_tile);
      configs[1].cluster = {2, 2};
      configs[1].max_sms = 4;
      for (const Config& config : configs) EXPECT_TRUE(call.matches(on_device(config)));
      const Gemm planned = conv_call(pass, call.a, call.b, image(f32, call.shape, Format::last),
                                     layer.geometry, {.device = "H100"});
      EXPECT_THAT(explain(planned).text, HasSubstr("A: windows by TMA"));
    }
  }
}

TEST(Convolution, PhasesTakeTurnsOverWholeWavesAndAShortOne) {
  const LayerPass call({{2, 16, 23, 23}, {32, 8, 3, 3}, {.stride = 2, .padding = 1, .groups = 2}},
                       input_grad);
  for (const int sms : {1, 2, 3, 7}) {
    Config config = small_tile;
    config.max_sms = sms;
    EXPECT_TRUE(call.matches(on_device(config))) << sms;
  }
}

TEST(Convolution, TmaPadsChannelsToWholeBoxes) {
  const Layer layer{{2, 104, 37}, {40, 104, 3}, {.padding = 3, .dilation = 2}};
  for (const Pass pass : all_passes) EXPECT_TRUE(LayerPass(layer, pass).matches(on_device(small_tile)));
}

TEST(Convolution, DirectKernelsServeNarrowGroupsAndFewChannels) {
  const std::vector<std::pair<Layer, Format>> layers{
      {{{2, 44, 13, 10}, {44, 1, 3, 5}, {.stride = {2, 1}, .padding = 2, .groups = 44}}, Format::first},
      {{{3, 40, 2, 9, 11}, {40, 8, 2, 3, 3}, {.stride = {1, 1, 2}, .padding = 1, .groups = 5}}, Format::last},
      {{{2, 24, 9, 10}, {56, 24, 3, 3}, {.padding = 1}}, Format::last},
      {{{2, 3, 21, 18}, {40, 3, 7, 7}, {.stride = 2, .padding = 3}}, Format::last}};
  for (const auto& [layer, format] : layers) {
    for (const Pass pass : all_passes) {
      const Options options{.device = device::has_gpu() ? "cuda" : "emulator:checked"};
      EXPECT_TRUE(LayerPass(layer, pass, format).matches(options, bf16));
    }
  }
}

TEST(Convolution, ANanStaysInItsGroupAndItsWindows) {
  const Layer layer{{1, 24, 9, 9}, {24, 8, 3, 3}, {.groups = 3}};
  LayerPass call(layer, forward);
  call.a.fill([](int64_t channel, int64_t row, int64_t column) {
    return channel == 9 && row == 4 && column == 8 ? NAN : 1;
  });
  call.sums = direct_sum(layer, forward, call.a, call.b);
  EXPECT_EQ(std::ranges::count_if(call.sums, [](double sum) { return std::isnan(sum); }), 8 * 3);
  EXPECT_TRUE(call.matches(on_device()));
  EXPECT_TRUE(call.matches(on_device(small_tile)));
}

TEST(Convolution, ReadsAnyStridesInPlaceOrThroughCopies) {
  const Layer layer{{2, 5, 4, 5, 6}, {7, 5, 2, 3, 2}, {.dilation = {2, 1, 3}, .same = true}};
  for (const Pass pass : all_passes) {
    const LayerPass call(layer, pass, Format::gaps);
    Config config = small_tile;
    EXPECT_TRUE(call.matches(on_device(config)));
    config.repack = false;
    EXPECT_TRUE(call.matches(on_device(config)));
  }
}

TEST(Convolution, RunsOnOlderGenerationsUnderChecks) {
  const Layer layer{{2, 8, 21}, {12, 8, 3}, {.stride = 2, .padding = 1}};
  for (const auto& [arch, type, pass] :
       {std::tuple{"sm70", f32, forward}, {"sm75", f16, weight_grad}, {"sm80", bf16, input_grad}}) {
    Options options{.device = device::has_gpu() ? "cuda" : std::string("emulator:checked:") + arch};
    options.config.arch = arch;
    EXPECT_TRUE(LayerPass(layer, pass, Format::last, type).matches(options));
  }
}

/// relu(acc + bias) + residual, and its sum for each channel.
void expect_fused(const LayerPass& call, const Config& config) {
  const Axes& shape = call.shape;
  const auto bias = TestArray(f32, {shape[1], 1, 1}).fill(small_integers(3));
  const auto residual = image(bf16, shape, call.format).fill(small_integers(4));
  auto result = image(f32, shape, call.format);
  TestArray sums(f32, {shape[1]});
  const auto epilogue = [&](const Expr& acc) {
    const Expr y = relu(acc + bias.view()) + residual.view();
    return outputs(store(result, y), store(sums, sum(y, 0, 2, 3)));
  };
  gemm(conv_call({call.pass, call.layer.geometry, shape}, call.a, call.b, epilogue, on_device(config)));
  std::vector<double> expected = values_of(residual), totals(shape[1]);
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto channel = static_cast<int64_t>(i) / (shape[2] * shape[3]) % shape[1];
    expected[i] += std::max(0.0, call.sums[i] + bias.at(channel, 0, 0));
    totals[channel] += expected[i];
  }
  EXPECT_TRUE(result.holds(listed(shape, expected))) << call.layer.text();
  EXPECT_TRUE(sums.holds(listed({shape[1]}, totals))) << call.layer.text();
}

TEST(Convolution, EpiloguesBroadcastOverTheResultsAxes) {
  const Layer layer{{3, 48, 13, 15}, {32, 24, 3, 3}, {.stride = 2, .padding = 1, .groups = 2}};
  expect_fused({layer, forward, Format::first}, {});
  expect_fused({layer, input_grad, Format::last}, {});
  expect_fused({{{2, 40, 9, 10}, {40, 2, 3, 3}, {.groups = 20}}, forward}, {});
}

TEST(Convolution, TheWeightGradientAccumulatesAndRepeatsItsBits) {
  const auto x = image(bf16, {4, 3, 20, 20}, Format::last).fill(normal(1));
  const auto dy = image(bf16, {4, 8, 18, 18}, Format::last).fill(normal(2));
  std::string first;
  for (int run = 0; run < 3; ++run) {
    auto dw = TestArray(f32, {8, 3, 3, 3}).fill(constant(1000));
    Options options = on_device({.split_k = 7});
    options.c = dw;
    conv_weight_grad(x, dy, dw, {}, options);
    if (run == 0) first = dw.bytes();
    EXPECT_EQ(dw.bytes(), first);
    auto sums = direct_sum({x.view().shape, dw.view().shape}, weight_grad, x, dy);
    for (double& sum : sums) sum += 1000;
    EXPECT_TRUE(dw.holds(listed({8, 3, 3, 3}, sums), 1e-5));
  }
}

TEST(Convolution, EmptyExtents) {
  for (const Layer& layer : {Layer{{0, 8, 5}, {8, 8, 3}}, Layer{{2, 0, 5}, {8, 0, 3}, {.stride = 2}}}) {
    for (const Pass pass : all_passes) EXPECT_TRUE(LayerPass(layer, pass).matches(on_device()));
  }
  EXPECT_TRUE(LayerPass({{2, 8, 5}, {0, 8, 3}, {.stride = 2}}, input_grad).matches(on_device()));
}

TEST(Convolution, OffsetsPast32Bits) {
  const int64_t pitch = (int64_t{1} << 30) + 64;
  device::Device& device = device_under_test();
  const device::Buffer memory = device.allocate((2 * pitch + 64) * 2);
  const View x(memory.data(), bf16, {3, 8, 8}, {pitch, 1, 8});
  for (int i = 0; i < 3; ++i) {
    const std::vector<bfloat16> values(64, convert<bfloat16>(i + 1));
    device.copy(static_cast<bfloat16*>(x.data) + i * pitch, values.data(), 128, nullptr);
    device.synchronize(nullptr);
  }
  const auto w = image(bf16, {8, 8, 3}, Format::last).fill(constant(1));
  auto y = image(bf16, {3, 8, 6}, Format::last);
  conv(x, w, y, {}, on_device(small_tile));
  EXPECT_TRUE(y.holds([](int64_t i, int64_t, int64_t) { return 24 * double(i + 1); }));
  conv_input_grad(y, w, x, {.stride = 2, .padding = 3}, on_device(small_tile));
  bfloat16 last{};
  device.copy(&last, static_cast<bfloat16*>(x.data) + 2 * pitch + 63, 2, nullptr);
  device.synchronize(nullptr);
  EXPECT_EQ(convert<double>(last), 2 * 8 * 72);
}

TEST(Convolution, RefusalsGiveTheNumbers) {
  const auto refuses = [](Pass pass, const Axes& a, const Axes& b, const Axes& shape,
                          const Geometry& geometry, const std::string& message) {
    const TestArray first(bf16, a), second(bf16, b);
    TestArray result(bf16, shape);
    EXPECT_THAT([&] { gemm(conv_call(pass, first, second, result, geometry, on_device())); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(message)));
    EXPECT_TRUE(result.untouched());
  };
  refuses(forward, {1, 1, 6}, {1, 1, 3}, {1, 1, 1}, {.stride = 4, .dilation = 3},
          "spans 7, and the padded input only 6");
  refuses(forward, {1, 7, 6}, {4, 3, 3}, {1, 4, 4}, {.groups = 2},
          "groups = 2 must divide both the 7 channels");
  refuses(forward, {1, 8, 6}, {4, 3, 3}, {1, 4, 4}, {.groups = 2}, "needs 4 channels, not 3");
  refuses(forward, {1, 1, 6}, {1, 1, 3}, {1, 1, 5}, {},
          "out has shape (1, 1, 5), but its result has shape (1, 1, 4)");
  refuses(forward, {1, 1, 6}, {1, 1, 3}, {1, 1, 4}, {.stride = 0}, "stride = 0 is out of range");
  refuses(forward, {1, 1, 6}, {1, 1, 3}, {1, 1, 4}, {.padding = {1, 1}},
          "padding = (1, 1) must be one number");
  refuses(forward, {1, 1, 6}, {1, 1, 3}, {1, 1, 3}, {.stride = 2, .same = true}, "needs stride = 1, not 2");
  refuses(forward, {1, 6}, {1, 3}, {1, 4}, {}, "1, 2 or 3 spatial axes");
  refuses(input_grad, {1, 1, 5}, {1, 1, 3}, {1, 1, 6}, {}, "dy has shape (1, 1, 5), but");
  refuses(weight_grad, {1, 1, 6}, {2, 1, 4}, {1, 1, 3}, {}, "must be (1, 1, 4)");

  const TestArray x(bf16, {2, 4, 6}), w(bf16, {4, 4, 1}), rows(f32, {2, 4});
  EXPECT_THAT([&] { conv(x, w, [&](const Expr& acc) { return store(rows, sum(acc, 2)); }); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("all but axis 1")));
  EXPECT_THAT([&] { conv(x, w, x); }, ThrowsMessage<std::invalid_argument>(HasSubstr("out overlaps x")));
}

}  // namespace
}  // namespace kukri::test
