// The model of mma.sync.
#include "emulator/barriers.hpp"
#include "emulator/fragments.hpp"
#include "emulator/instructions.hpp"

namespace kukri::emulator {

void Instructions::mma_16x8x16(arch::MmaType type, float* d, const uint32_t* a, const uint32_t* b) {
  struct Operands {
    float* d;
    const uint32_t* a;
    const uint32_t* b;
  } own{d, a, b};
  Thread& thread = caller();
  converge(thread, "mma.sync", &own, [&thread, type] {
    require_whole_warp(thread);
    const auto of = [&](int lane) { return static_cast<const Operands*>(thread.warp->operands[lane]); };
    const Panel columns = gather_panel(type, [&](int lane, int half) { return of(lane)->b[half]; });
    for (int lower = 0; lower < 2; ++lower) {
      const Panel rows =
          gather_panel(type, [&](int lane, int half) { return of(lane)->a[lower + 2 * half]; });
      update_block(rows, columns, true, [&](int lane) { return of(lane)->d + ptrdiff_t{2} * lower; });
    }
  });
}

}  // namespace kukri::emulator
