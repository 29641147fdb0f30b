// TMA's loads other than plain boxes: runs of bytes, rounding, traversal strides and im2col.
#include <algorithm>

#include <gmock/gmock.h>

#include "emulator/probe.hpp"

namespace kukri::test {
namespace {

using testing::HasSubstr;

KUKRI_ON_EACH_DEVICE(TmaModes);

// The values are: a form, the bytes, whether to multicast, five coordinates and three offsets. Block 1
// reports what it received.
constexpr const char* tma_body = R"(
  Mbarrier* full = reinterpret_cast<Mbarrier*>(shared + 4096);
  if (t == 0) mbarrier_init(full, 1);
  fence_mbarrier_init();
  cluster_arrive();
  cluster_wait();
  const bool multicast = v[2] != 0;
  if (t == 0 && cluster_rank() == 1) mbarrier_arrive_expect(full, v[1]);
  if (t == 0 && cluster_rank() == (multicast ? 0 : 1)) {
    if (v[0] == 0) {
      bulk_prefetch(in + v[3], v[1]);
      if (multicast) bulk_load_multicast(shared, in + v[3], v[1], full, 2, Eviction::last);
      else bulk_load(shared, in + v[3], v[1], full, Eviction::first);
    }
    if (v[0] == 1) tma_load(shared, map, Array<int, 3>{v[3], v[4], v[5]}, full);
#define IM2COL(rank)                                                                \
    if (v[0] == rank) {                                                             \
      Array<int, rank> at;                                                          \
      Array<int, rank - 2> tap;                                                     \
      for (int i = 0; i < rank; ++i) at[i] = v[3 + i];                              \
      for (int i = 0; i < rank - 2; ++i) tap[i] = v[8 + i];                         \
      tma_prefetch_im2col(map, at, tap);                                            \
      if (multicast) tma_load_im2col_multicast(shared, map, at, tap, full, 2);      \
      else tma_load_im2col(shared, map, at, tap, full, Eviction::first);            \
    }
    IM2COL(3) IM2COL(4) IM2COL(5)
  }
  if (cluster_rank() == 1) {
    mbarrier_wait(full, 0);
    for (int i = t; i < v[1] / 4; i += 32) out[i] = words[i];
  }
  cluster_arrive();
  cluster_wait();
)";

constexpr int bulk = 0, tiled = 1;

/// Word i of the input holds i + 1, so that a 0 can only be fill.
Probe loading(std::vector<int> values, const std::optional<device::TensorMapSpec>& map = {}) {
  Words input = counting(8193);
  input.erase(input.begin());
  return {.body = tma_body,
          .launch = {.grid = {2, 1, 1}, .threads = 32, .cluster = 2, .shared_bytes = 4104},
          .output_words = values[1] / 4,
          .input = input,
          .values = std::move(values),
          .map = map};
}

device::TensorMapSpec packed_words(const std::vector<int>& extents) {
  device::TensorMapSpec map{.element_bytes = 4, .rank = int(extents.size())};
  for (int axis = 0, stride = 4; axis < map.rank; stride *= extents[axis++]) {
    map.extents[axis] = extents[axis];
    map.stride_bytes[axis] = stride;
  }
  return map;
}

TEST(TmaModeForms, Assemble) { EXPECT_THAT(assemble(tma_body), HasSubstr(" 0 bytes spill stores")); }

TEST_P(TmaModes, BulkLoadsCopyARun) {
  for (const int multicast : {0, 1}) {
    const Probe probe = loading({bulk, 4080, multicast, 12});
    EXPECT_EQ(run(probe), Words(&probe.input[12], &probe.input[12 + 1020]));
  }
}

TEST_P(TmaModes, Tf32MapsRoundTiesToEven) {
  device::TensorMapSpec map = packed_words({8, 1, 1});
  map.box = {8, 1, 1};
  map.rounds_to_tf32 = true;
  Probe probe = loading({tiled, 32}, map);
  probe.input = {0x3F801000, 0x3F803000, 0xBF801001, 0x3F800FFF,
                 0x3FFFFFFF, 0x7F7FFFFF, 0xFF800000, 0x00003000};
  EXPECT_EQ(run(probe), (Words{0x3F800000, 0x3F804000, 0xBF802000, 0x3F800000, 0x40000000, 0x7F800000,
                               0xFF800000, 0x00004000}));
}

TEST_P(TmaModes, TraversalStridesSkipRows) {
  device::TensorMapSpec map = packed_words({4, 10, 10});
  map.box = {4, 7, 4};
  map.traversal_strides = {1, 3, 2, 1, 1};
  Words expected;
  for (const int z : {5, 7}) {
    for (const int y : {-1, 2, 5}) {
      for (int x = 0; x < 4; ++x) expected.push_back(y < 0 ? 0 : 1 + x + 4 * y + 40 * z);
    }
  }
  EXPECT_EQ(run(loading({tiled, 96, 0, 0, -1, 5}, map)), expected);
}

/// One spatial axis of a convolution, and the tap to load.
struct Axis {
  int extent, filter, padding, stride, dilation, tap;

  int outputs() const { return (extent + 2 * padding - (filter - 1) * dilation - 1) / stride + 1; }
};

/// Twelve channels, of which the last four and four beyond them are loaded, and two images.
struct Convolution {
  std::vector<Axis> axes;
  int pixels;
  int swizzle = 0;

  device::TensorMapSpec map() const {
    std::vector<int> extents{12};
    for (const Axis& axis : axes) extents.push_back(axis.extent);
    extents.push_back(2);
    device::TensorMapSpec map = packed_words(extents);
    map.swizzle_bytes = swizzle;
    device::Im2col im2col{.channels = 8, .pixels = pixels};
    for (size_t i = 0; i < axes.size(); ++i) {
      map.traversal_strides[i + 1] = axes[i].stride;
      im2col.lower_corner[i] = -axes[i].padding;
      im2col.upper_corner[i] = axes[i].padding - (axes[i].filter - 1) * axes[i].dilation;
    }
    map.im2col = im2col;
    return map;
  }

  /// Where the first tap of an output pixel's filter stands.
  std::vector<int> coordinates(int pixel) const {
    std::vector<int> at{8};
    for (const Axis& axis : axes) {
      at.push_back(pixel % axis.outputs() * axis.stride - axis.padding);
      pixel /= axis.outputs();
    }
    at.push_back(pixel);
    return at;
  }

  Probe probe(int first_pixel, int multicast) const {
    std::vector<int> values{int(axes.size()) + 2, 32 * pixels, multicast};
    std::ranges::copy(coordinates(first_pixel), std::back_inserter(values));
    values.resize(8);
    for (const Axis& axis : axes) values.push_back(axis.tap * axis.dilation);
    return loading(values, map());
  }

  Words expected(int first_pixel) const {
    const device::TensorMapSpec spec = map();
    Words words(size_t{8} * pixels);
    for (int i = 0; i < 8 * pixels; ++i) {
      std::vector<int> at = coordinates(first_pixel + i / 8);
      at[0] += i % 8;
      for (size_t j = 0; j < axes.size(); ++j) at[j + 1] += axes[j].tap * axes[j].dilation;
      bool inside = true;
      int64_t word = 0;
      for (int axis = 0; axis < spec.rank; ++axis) {
        inside = inside && at[axis] >= 0 && at[axis] < spec.extents[axis];
        word += at[axis] * spec.stride_bytes[axis] / 4;
      }
      words[swizzle == 0 ? i : i ^ i / 32 % 2 * 4] = inside ? word + 1 : 0;
    }
    return words;
  }
};

const std::vector<Convolution> convolutions{
    {{{20, 5, 2, 1, 1, 4}}, 48},
    {{{23, 3, 3, 3, 2, 1}}, 17},
    {{{7, 3, 1, 1, 1, 0}, {5, 3, 1, 1, 1, 2}}, 64, 32},
    {{{9, 3, 0, 2, 2, 2}, {8, 2, 2, 3, 1, 1}}, 24},
    {{{4, 3, 1, 1, 1, 1}, {5, 1, 0, 2, 1, 0}, {6, 2, 3, 2, 3, 1}}, 128, 32},
};

TEST_P(TmaModes, Im2colGathersOneTapOfAConvolution) {
  for (size_t i = 0; i < convolutions.size(); ++i) {
    for (const int first_pixel : {0, 11}) {
      EXPECT_EQ(run(convolutions[i].probe(first_pixel, first_pixel % 2)),
                convolutions[i].expected(first_pixel))
          << "convolution " << i << " from pixel " << first_pixel;
    }
  }
}

TEST(TmaModeForms, Faults) {
  const auto fault = [](const std::vector<int>& values,
                        const device::TensorMapSpec& map = convolutions[2].map()) {
    return fault_of("emulator:checked", loading(values, map));
  };
  EXPECT_THAT(fault({bulk, 24}), HasSubstr("of 24 bytes, which must be a multiple of 16"));
  EXPECT_THAT(fault({bulk, 32, 0, 1}), HasSubstr("misaligned"));
  EXPECT_THAT(fault({bulk, 32, 0, 8188}), HasSubstr("out of bounds"));
  EXPECT_THAT(fault({4, 2048, 0, 0, 6}),
              HasSubstr("coordinates[1] is 6, and the map's corners allow -1 to 5"));
  EXPECT_THAT(fault({4, 2048, 0, 0, 0, 0, 0, 0, 0, 256}), HasSubstr("offsets[1] is 256"));
  EXPECT_THAT(fault({tiled, 32}, convolutions[0].map()),
              HasSubstr("a tiled instruction is given an im2col map"));
}

}  // namespace
}  // namespace kukri::test
