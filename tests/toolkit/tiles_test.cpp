// Tensors, copies and tiled MMAs, in the forms that the examples do not reach.
#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "device/device.hpp"
#include "jit/compile.hpp"
#include "toolkit/support.hpp"
#include "user/arguments.hpp"

namespace kukri::test {
namespace {

Launch one_block(int threads) {
  return {.threads = threads,
          .shared_bytes = 96 * 1024,
          .device = device::has_gpu() ? "cuda" : "emulator:checked"};
}

template <class T>
std::vector<T> small_integers(int count) {
  std::mt19937 random(count);
  std::vector<T> values(count);
  for (T& value : values) value = convert<T>(static_cast<float>(random() % 7) - 3);
  return values;
}

struct MmaCase {
  std::string name;
  int threads;
  int m, n;
  std::string types;  ///< Declares Mma, and the tiles A and B, 32 deep.
  std::string store = "copy(sums, mma.share(local_tile<m, n>(d, 0, 0)));";
};

const std::vector<MmaCase> mma_cases = {
    {"permuted_fma", 32, 32, 24, R"(
      using Mma = TiledMma<FmaAtom<>, MmaTiling{m, n, make_layout({8, 4}), make_layout({8, 2}, {2, 1}), make_layout({4, 3}, {3, 1})}>;
      using A = Tensor<float, make_layout({m, 32})>;
      using B = Tensor<float, make_layout({n, 32}, {33, 1})>;)"},
    {"own_atom", 16, 16, 8, R"(
      using Mma = TiledMma<TwoRows, MmaTiling{m, n, row_major(4, 4)}>;
      using A = Tensor<half, row_major(m, 32)>;
      using B = Tensor<half, row_major(n, 32)>;)"},
    {"mma_sync_with_odd_repeats", 64, 96, 24, R"(
      using Mma = TiledMma<MmaSyncAtom<half>, MmaTiling{m, n, row_major(2, 1)}>;
      using A = SharedTile<half, TileFormat{m, 32}>;
      using B = SharedTile<half, TileFormat{n, 32}>;)"},
    {"permuted_and_transposed_mma_sync", 128, 64, 32, R"(
      using Mma = TiledMma<MmaSyncAtom<bfloat16>, MmaTiling{.rows = m, .columns = n, .atoms = make_layout({2, 2}),
                                                            .column_permutation = make_layout({8, 2, 2}, {1, 16, 8})}>;
      using A = Tensor<bfloat16, make_layout({m, 32}), Swizzle{3, 4, 3}>;
      using B = Tensor<bfloat16, make_layout({n, 32})>;)",
     R"(const Tensor<half, make_layout({m, n})> result{shared.result};
        mma.store_matrices(sums, result);
        arch::sync_block();
        Load::run(result, local_tile<m, n>(d, 0, 0));)"},
    {"wgmma_with_repeats", 512, 256, 64, R"(
      using Mma = TiledMma<WgmmaAtom<half, 16>, MmaTiling{m, n, row_major(2, 2)}>;
      using A = SharedTile<half, TileFormat{m, 32}>;
      using B = SharedTile<half, TileFormat{n, 32}>;)"},
};

constexpr const char* mma_kernel = R"(
struct Shared {
  Storage<A> a;
  Storage<B> b;
  half result[m * n];
};
extern "C" KUKRI_KERNEL(Mma::threads, 1) test(GlobalMatrix<const float> a, GlobalMatrix<const float> b, GlobalMatrix<float> d) {
  using Load = TiledCopy<ElementCopy, CopyTiling{row_major(Mma::threads / 16, 16)}>;
  auto& shared = shared_memory<Shared>();
  Load::run(local_tile<m, 32>(a, 0, 0), shared.a.tile());
  Load::run(local_tile<n, 32>(b, 0, 0), shared.b.tile());
  arch::fence_async_proxy();
  arch::sync_block();
  const Mma mma;
  Mma::Sums sums;
  constexpr bool by_wgmma = Mma::threads == 512;
  if (by_wgmma) wgmma_fence(sums);
  mma.run(sums, shared.a.tile(), shared.b.tile());
  if (by_wgmma) arch::wgmma_commit(), wgmma_wait<0>(sums);
)";

constexpr const char* mma_prologue = R"(
#include <kukri/tile/toolkit.hpp>
using namespace kukri;
struct TwoRows {
  using Input = half;
  using Sums = ZeroedSums<2>;
  static constexpr int m = 2, n = 1, k = 1;
  static constexpr Fetch fetch = Fetch::elements;
  static constexpr Layout a_layout = make_layout({1, 2}, {0, 1}), b_layout = make_layout({1, 1}), d_layout = a_layout;
  KUKRI_DEVICE static void run(Sums& sums, const Array<half, 2>& a, const Array<half, 1>& b) {
    for (int i = 0; i < 2; ++i) sums.values[i] += convert<float>(a[i]) * convert<float>(b[0]);
  }
};
constexpr int m = ROWS, n = COLUMNS;
)";

class TiledMmas : public testing::TestWithParam<MmaCase> {};

TEST_P(TiledMmas, GiveTheProduct) {
  const auto& [name, threads, tile_m, tile_n, types, store] = GetParam();
  const int m = tile_m - 1, n = tile_n - 3, k = 30;
  const auto a = small_integers<float>(m * k), b = small_integers<float>(n * k);
  std::vector<float> d(size_t(m) * n), expected(d.size());
  for (int i = 0; i < m * n * k; ++i) expected[i / k] += a[i / k / n * k + i % k] * b[i % (n * k)];
  const Kernel kernel(mma_prologue + types + mma_kernel + store + "}", "test",
                      {{"ROWS", tile_m}, {"COLUMNS", tile_n}});
  kernel.launch(one_block(threads), {View(a, {m, k}), View(b, {n, k}), View(d, {m, n})});
  EXPECT_EQ(d, expected);
}

INSTANTIATE_TEST_SUITE_P(Atoms, TiledMmas, testing::ValuesIn(mma_cases),
                         [](const auto& info) { return info.param.name; });

const Kernel round_trip(kernel_source("GlobalMatrix<const half> from, GlobalMatrix<half> to, bool by_async",
                                      R"(
  constexpr CopyTiling down{.threads = make_layout({4, 8}), .vector_rows = 4};
  const Tensor<half, make_layout({32, 16})> tile{reinterpret_cast<half*>(arch::dynamic_shared())};
  if (by_async) {
    TiledCopy<AsyncCopy, down>::run(local_tile<32, 16>(from, 0, 0), tile);
    arch::copy_async_commit();
    arch::copy_async_wait<0>();
  } else {
    TiledCopy<VectorCopy, down>::run(local_tile<32, 16>(from, 0, 0), tile);
  }
  TiledCopy<VectorCopy, down>::run(tile, local_tile<32, 16>(to, 0, 0));
)"),
                        "test");

TEST(Copies, ReadZerosAndWriteNothingOutsideAMatrix) {
  const auto from = small_integers<half>(32 * 16);
  for (const bool by_async : {false, true}) {
    for (const auto& [rows, columns] : {std::pair{32, 16}, {21, 9}, {1, 1}}) {
      std::vector<half> to(from.size(), convert<half>(9.0F));
      round_trip.launch(one_block(32), {View(from.data(), {rows, columns}, {1, 32}),
                                        View(to.data(), {30, 16}, {1, 32}), by_async});
      for (int i = 0; i < 32 * 16; ++i) {
        const float inside = i % 32 < rows && i / 32 < columns ? convert<float>(from[i]) : 0;
        ASSERT_EQ(convert<float>(to[i]), i % 32 < 30 ? inside : 9) << i;
      }
    }
  }
}

TEST(Copies, AVectorAcrossAMatrixsStridesTraps) {
  std::vector<half> matrix(512);
  const auto launch = [&] {
    round_trip.launch({.threads = 32, .shared_bytes = 1024, .device = "emulator:checked"},
                      {View(matrix, {32, 16}), View(matrix, {32, 16}), true});
  };
  EXPECT_THAT(launch, testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("trap")));
}

TEST(Views, AgreeWithIndexingTheWhole) {
  const Kernel kernel(kernel_source("GlobalTensor<const int, 4> batch, int* out", R"(
    const auto global = local_tile<8, 32>(batch[1][2], 1, 0);
    const Tensor<int, row_major(8, 32), Swizzle{3, 4, 3}> swizzled{reinterpret_cast<int*>(arch::dynamic_shared())};
    Fragment<int, make_layout({8, 32})> registers;
    copy(global, swizzled);
    copy(swizzled, registers);
    const auto look = [&](const auto& tensor) {
      *out++ = slice(tensor, whole, 21)(5);
      *out++ = slice(local_tile<4, 8>(tensor, 1, 2), 1, whole)(5);
      *out++ = transposed(tensor)(21, 5);
      *out++ = local_partition<row_major(2, 4)>(tensor, 5)(2, 5);
    };
    look(global);
    look(swizzled);
    look(registers);
    *out++ = batch.contains(1, 2, 13, 21) && !batch.contains(1, 3, 0, 0) ? batch(1, 2, 13, 21) : -1;
  )"),
                      "test");
  std::vector<int> batch(size_t{2} * 3 * 16 * 32), out(13);
  std::iota(batch.begin(), batch.end(), 0);
  EXPECT_THAT(kernel.launch(one_block(1), {View(batch, {2, 3, 16, 32}), View(out, {13})}),
              testing::ElementsAre(1));
  EXPECT_THAT(out, testing::Each((5 * 16 + 13) * 32 + 21));
}

TEST(Launches, KeepHostArraysThatOverlapTogether) {
  const Kernel kernel(kernel_source("int* all, const int* tail", "all[2] = 5; all[0] = tail[0];"), "test");
  std::vector<int> values(4);
  kernel.launch(one_block(1), {View(values, {4}), View(&values[2], {2})});
  EXPECT_THAT(values, testing::ElementsAre(5, 0, 5, 0));
}

TEST(Launches, FindTheParametersInACubin) {
  const std::string text =
      kernel_source("const KUKRI_GRID_CONSTANT TmaTensor<const bfloat16, TileFormat{16, 64}, 3> in, bool",
                    "") +
      "#include <kukri/tile/signature.hpp>\nKUKRI_SIGNATURE(test)";
  const Signature signature = user::read_signature(jit::compile({"test", text}, {}).bytes);
  using testing::_, testing::FieldsAre;
  using Kind = Parameter::Kind;
  using Family = Parameter::Family;
  EXPECT_EQ(signature.count, 2);
  EXPECT_THAT(signature.parameters[0],
              FieldsAre(Kind::tma, 256, Family::bfloat, 2, 0, 3, FieldsAre(16, 64, 2, 1, Swizzling::chunks)));
  EXPECT_THAT(signature.parameters[1], FieldsAre(Kind::number, 1, Family::boolean, 1, _, _, _));
}

TEST(Launches, RefuseAnOutputThatTmaWouldOverrun) {
  const Kernel kernel(kernel_source("const KUKRI_GRID_CONSTANT TmaTensor<half, TileFormat{8, 64}> out", ""),
                      "test");
  std::vector<half> values(256);
  const auto launch = [&] { kernel.launch(one_block(1), {View(values.data(), {8, 21}, {32, 1})}); };
  EXPECT_THAT(launch,
              testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr("has rows of 42 bytes")));
}

}  // namespace
}  // namespace kukri::test
