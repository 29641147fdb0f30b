// Launches a kernel of your own from C++: on the GPU if there is one, and on the emulator if not.
#include <cstdio>
#include <kukri/kernel.hpp>
#include <numeric>
#include <vector>

constexpr const char* source = R"(
#include <kukri/tile/toolkit.hpp>
using namespace kukri;

extern "C" KUKRI_KERNEL(128, 1) transpose(GlobalMatrix<const float> from, GlobalMatrix<float> to) {
  using Copy = TiledCopy<ElementCopy, CopyTiling{.threads = row_major(4, 32)}>;
  using Tile = Tensor<float, row_major(32, 32), Swizzle{.bits = 5, .base = 2, .shift = 5}>;
  const Tile tile = shared_memory<Storage<Tile>>().tile();
  const int i = arch::block_index(0), j = arch::block_index(1);
  Copy::run(local_tile<32, 32>(from, i, j), tile);
  arch::sync_block();  // Orders every thread's writes before the reads.
  Copy::run(transposed(tile), local_tile<32, 32>(to, j, i));
}
)";

int main() {
  constexpr int rows = 50, columns = 70, count = rows * columns;
  std::vector<float> from(count), to(count);
  std::iota(from.begin(), from.end(), 0);

  const kukri::Kernel transpose(source, "transpose");
  transpose.launch({.grid = {2, 3}, .threads = 128, .shared_bytes = 4096},
                   {kukri::View(from, {rows, columns}), kukri::View(to, {columns, rows})});

  int wrong = 0;
  for (int i = 0; i < count; ++i) wrong += to[i % columns * rows + i / columns] == from[i] ? 0 : 1;
  std::printf("%d of %d elements are wrong\n", wrong, count);
  return wrong == 0 ? 0 : 1;
}
