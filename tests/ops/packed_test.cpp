// What only C++ sees of a packed weight: its parts, and saved forms whose checksums are right but whose
// contents are not. The Python tests cover the rest.
#include "kukri/packed.hpp"

#include <gmock/gmock.h>

#include <cstring>

#include "base/files.hpp"
#include "jit/digest.hpp"
#include "kukri/tile/packed_elements.hpp"

namespace kukri::test {
namespace {

std::string saved(const std::string& name) {
  return base::read_file(KUKRI_SOURCE_DIR "/tests/python/packed_v1/" + name + ".kukri");
}

template <class T>
void expect_refused(const std::string& name, size_t at, T value, const std::string& message) {
  std::string body = saved(name);
  body.resize(body.size() - jit::digest_length);
  std::memcpy(&body.at(at), &value, sizeof(value));
  EXPECT_THAT([&] { PackedWeight::from_bytes(body + jit::digest(body)); },
              testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr(message)));
}

TEST(PackedWeight, SavedSizesAndIndicesAreNotTrusted) {
  expect_refused("gptq", 12, uint8_t{5}, "header is not valid");
  expect_refused("gptq", 13, uint8_t{7}, "do not go together");
  expect_refused("gptq", 15, uint8_t{8}, "header is not valid");
  expect_refused("gptq", 15, uint8_t{1}, "must be a matrix");
  for (const int64_t size : {int64_t{0}, int64_t{-128}, int64_t{48}, int64_t{1} << 32})
    expect_refused("gptq", 16, size, "do not go together");
  expect_refused("gptq", 24, int64_t{-40}, "extents must be");
  expect_refused("gptq", 24, int64_t{1} << 62, "extents must be");
  expect_refused("gptq", 24, int64_t{1} << 30, "its shape needs");
  expect_refused("nvfp4", 24, std::array<int64_t, 3>{1 << 30, 1 << 30, 1 << 30}, "too large");
  for (const int row : {-1, 40, 9}) expect_refused("gptq", 80, row, "no permutation");
  expect_refused("gptq", 80 + 160 + 32, uint8_t{16}, "zeros[0, 0] = 16");
  expect_refused("sparse", 14, uint8_t{1}, "do not go together");
  expect_refused("sparse", 80 + 320, uint8_t{0x45}, "out of order");
}

TEST(PackedWeight, ItsPartsAreViews) {
  const PackedWeight gptq = PackedWeight::from_bytes(saved("gptq"));
  EXPECT_EQ(gptq.format(), (PackedFormat{PackedKind::uint4, PackedType::f16, 32}));
  EXPECT_EQ(static_cast<const int*>(gptq.order()->data)[0], 8);
  EXPECT_FALSE(gptq.tensor_scale());
  const PackedWeight nvfp4 = PackedWeight::from_bytes(saved("nvfp4"));
  EXPECT_EQ(nvfp4.blocks().shape, (Axes{2, 1, 1, 4608}));
  EXPECT_EQ(nvfp4.tensor_scale()->shape, Axes{2});
  EXPECT_EQ(static_cast<const float*>(nvfp4.tensor_scale()->data)[1], 3);
  EXPECT_FALSE(nvfp4.order());
}

template <PackedFormat format>
void expect_zero_padding(const std::string& name) {
  const PackedWeight weight = PackedWeight::from_bytes(saved(name));
  ASSERT_EQ(weight.format(), format);
  for (int column = 0; column < format.columns; ++column) {
    for (int k = column < 8 ? 40 : 0; k < format.depth(); k += 8) {
      const auto run =
          unpack_run<float, format>(static_cast<const unsigned char*>(weight.blocks().data), column, k);
      EXPECT_THAT(run.values, testing::Each(0)) << name << ", column " << column << ", k " << k;
    }
  }
}

TEST(PackedWeight, PaddingIsExactlyZero) {
  expect_zero_padding<PackedFormat{PackedKind::uint4, PackedType::f16, 32}>("gptq");
  expect_zero_padding<PackedFormat{PackedKind::nvfp4, PackedType::e4m3, 16}>("nvfp4");
  expect_zero_padding<PackedFormat{PackedKind::sparse, PackedType::f16}>("sparse");
}

}  // namespace
}  // namespace kukri::test
