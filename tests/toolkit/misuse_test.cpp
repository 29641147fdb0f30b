// Typical mistakes fail to compile, with their numbers in the first lines.
#include <gmock/gmock.h>

#include "jit/compile.hpp"
#include "support/scoped.hpp"
#include "toolkit/support.hpp"

namespace kukri::test {
namespace {

struct Mistake {
  std::string reason;
  int a, b;
  std::string body;
};

constexpr const char* parameters =
    "GlobalMatrix<float> matrix, GlobalTensor<float, 3> batch, float* floats, half* halves, "
    "const KUKRI_GRID_CONSTANT TmaTensor<half, TileFormat{64, 64}> map";

constexpr const char* prologue = R"(
  using Floats = TiledCopy<VectorCopy, CopyTiling{.threads = row_major(8, 8), .vector_columns = 4}>;
  using Warp = TiledMma<MmaSyncAtom<half>, MmaTiling{.rows = 16, .columns = 16}>;
  const auto global = local_tile<32, 32>(matrix, 0, 0);
  const Tensor<float, row_major(32, 32)> tile{floats};
  const Tensor<half, row_major(16, 16)> square{halves};
  Warp::Sums sums;
  Floats::run(global, tile);
  Warp().run(sums, square, square);
)";

const std::vector<Mistake> mistakes = {
    {"A_indices_given_for_rank_B", 3, 2, "slice(tile, whole, 0, 0);"},
    {"extent_A_is_no_multiple_of_tile_B", 32, 12, "local_tile<12, 8>(tile, 0, 0);"},
    {"extent_A_is_no_multiple_of_B", 32, 5, "local_partition<row_major(5, 4)>(tile, 0);"},
    {"that_the_threads_cover", 16, 32, "Floats::share(local_tile<32, 16>(tile, 0, 0), 0);"},
    {"not_numbered_from_0_to_B", 2, 63,
     "TiledCopy<ElementCopy, CopyTiling{make_layout({8, 8}, {1, 16})}>::run(global, tile);"},
    {"global_tile_extent_A_exceeds_B", 40000, 32767, "local_tile<40000, 1>(matrix, 0, 0);"},
    {"shares_reach_index_A_of_B_elements", 2047, 1024, "composition<make_layout({64, 32})>(tile);"},
    {"copy_from_extent_A_to_extent_B", 64, 32, "Floats::run(local_tile<64, 32>(matrix, 0, 0), tile);"},
    {"cannot_convert_A_byte_elements_to_B", 4, 2,
     "Floats::run(global, Tensor<half, row_major(32, 32)>{halves});"},
    {"no_power_of_two_from_B_to_16", 32, 4,
     "copy<VectorCopy, 8>(slice(global, 0, whole), slice(tile, 0, whole));"},
    {"has_only_B_contiguous", 4, 1, "Floats::run(global, transposed(tile));"},
    {"stride_A_misaligns_vectors_of_B", 33, 4,
     "Floats::run(global, Tensor<float, make_layout({32, 32}, {33, 1})>{floats});"},
    {"swizzle_keeps_only_A_bytes", 4, 16,
     "Floats::run(global, Tensor<float, row_major(32, 32), Swizzle{3, 2, 5}>{floats});"},
    {"cp_async_needs", 0, 1, "copy<AsyncCopy, 4>(slice(tile, 0, whole), slice(global, 0, whole));"},
    {"matrix_copy_of_A_byte_elements_needs_B", 4, 2,
     "Warp().store_matrices(sums, local_tile<16, 16>(tile, 0, 0));"},
    {"one_must_be_1", 32, 2,
     "Warp().run(sums, Tensor<half, make_layout({16, 16}, {32, 2})>{halves}, square);"},
    {"is_not_the_mma_tiles_B", 32, 16, "Warp().run(sums, Tensor<half, row_major(32, 16)>{halves}, square);"},
    {"a_has_depth_A_but_b_has_B", 16, 32,
     "Warp().run(sums, square, Tensor<half, row_major(16, 32)>{halves});"},
    {"not_the_atoms_type_of_B", 4, 2, "Warp().run(sums, local_tile<16, 16>(tile, 0, 0), square);"},
    {"reaches_only_B_in_a_row", 8, 4,
     "TiledMma<FmaAtom<>, MmaTiling{.rows = 8, .columns = 8, .row_permutation = make_layout({4, 2}, {1, "
     "2})}>();"},
    {"wgmma_cannot_permute", 64, 1, R"(
       using Mma = TiledMma<WgmmaAtom<half, 64>, MmaTiling{.rows = 64, .columns = 64, .row_permutation = row_major(8, 8)}>;
       Mma::Sums more;
       const SharedTile<half, TileFormat{64, 64}> operand(halves);
       Mma().run(more, operand, operand);)"},
    {"tile_of_A_columns_for_a_tensor_map_of_B", 32, 64,
     "map.load(SharedTile<half, TileFormat{64, 32}>(halves), {0, 0}, nullptr);"},
    {"tile_of_A_rows_for_a_box_of_B", 32, 64,
     "map.load(SharedTile<half, TileFormat{32, 64}>(halves), {0, 0}, nullptr);"},
    {"shared_memory_of_A_bytes_exceeds_B", 262144, 232448,
     "shared_memory<Storage<Tensor<float, row_major(256, 256)>>>();"},
};

std::string errors_of(const std::string& body, bool emulated) {
  try {
    jit::compile({"test", kernel_source(parameters, prologue + body)}, {.emulated = emulated});
    return "";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

class Misuses : public testing::TestWithParam<bool> {
  ScopedCache cache_;
};

TEST_P(Misuses, ShowTheirReasonAndNumbersFirst) {
  ASSERT_EQ(errors_of("", GetParam()), "");
  for (const auto& [reason, a, b, body] : mistakes) {
    EXPECT_THAT(
        errors_of(body, GetParam()).substr(0, 800),
        testing::ContainsRegex(reason + "\\w*, (A=)?" + std::to_string(a) + "L?, (B=)?" + std::to_string(b)));
  }
}

INSTANTIATE_TEST_SUITE_P(Compilers, Misuses, testing::Bool(),
                         [](const auto& info) { return info.param ? "host" : "nvrtc"; });

}  // namespace
}  // namespace kukri::test
