// Step 2: a block stages 128×8 tiles of A and B in shared memory, and each thread keeps 8×8 sums in
// registers.
#include <kukri/tile/toolkit.hpp>
using namespace kukri;

using Tile = Tensor<float, row_major(128, 8)>;
using Load = TiledCopy<ElementCopy, CopyTiling{.threads = row_major(32, 8)}>;
constexpr Layout threads = row_major(16, 16);

struct Shared {
  Storage<Tile> a, b;
};

extern "C" KUKRI_KERNEL(256, 2)
    shared_tiles(GlobalMatrix<const float> a, GlobalMatrix<const float> b, GlobalMatrix<float> d) {
  const int i = arch::block_index(0), j = arch::block_index(1), thread = arch::thread_index();
  auto& shared = shared_memory<Shared>();
  // A row of threads needs the same rows of A, and a column of threads the same rows of B.
  const auto my_a = local_partition<threads, IntTuple{1, 0}>(shared.a.tile(), thread);
  const auto my_b = local_partition<threads, IntTuple{0, 1}>(shared.b.tile(), thread);
  Fragment<float, make_layout({8, 8})> sums{};

  for (int step = 0; step < ceil_div(a.columns, 8); ++step) {
    Load::run(local_tile<128, 8>(a, i, step), shared.a.tile());
    Load::run(local_tile<128, 8>(b, j, step), shared.b.tile());
    arch::sync_block();  // Orders every thread's writes before the reads.
    KUKRI_NO_UNROLL
    for (int k = 0; k < 8; ++k) {
      Fragment<float, make_layout(8)> from_a, from_b;
      copy(slice(my_a, whole, k), from_a);
      copy(slice(my_b, whole, k), from_b);
      KUKRI_UNROLL
      for (int n = 0; n < 64; ++n) sums(n) = arch::fma(from_a(n % 8), from_b(n / 8), sums(n));
    }
    arch::sync_block();  // Orders the reads before the next step's writes.
  }
  copy(sums, local_partition<threads>(local_tile<128, 128>(d, i, j), thread));
}
