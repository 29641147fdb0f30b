// The models of mma.sync. Every generation's instructions round as Hopper's do.
#include <bit>
#include <cmath>

#include <kukri/layout/mma_layouts.hpp>
#include <kukri/layout/offset.hpp>

#include "emulator/barriers.hpp"
#include "emulator/fragments.hpp"
#include "emulator/instructions.hpp"

namespace kukri::emulator {
namespace {

/// Once the whole warp has come, calls `multiply` with a function from a lane to its operands.
template <class Sum, class Register, class Multiply>
void with_warp(Thread& thread, Sum* d, const Register* a, const Register* b, Multiply multiply) {
  struct Operands {
    Sum* d;
    const Register* a;
    const Register* b;
  } own{d, a, b};
  converge(thread, "mma.sync", &own, [&thread, &multiply] {
    require_whole_warp(thread);
    multiply([&](int lane) { return static_cast<const Operands*>(thread.warp->operands[lane]); });
  });
}

/// One quadpair's A or B. `registers(thread)` are those of one of its eight threads.
Panel gather_volta(bool k_major, auto registers) {
  RawPanel raw{};
  for (int thread = 0; thread < 8; ++thread) {
    for (int value = 0; value < 4; ++value) {
      const int place = k_major ? offset<volta_operand_layout(true)>(thread, value)
                                : offset<volta_operand_layout(false)>(thread, value);
      const uint32_t bits = registers(thread)[value / 2] >> 16 * (value % 2) & 0xFFFF;
      raw[place / 16][place % 8] |= bits << 16 * (place / 8 % 2);
    }
  }
  return unpack(arch::MmaType::f16, raw);
}

}  // namespace

void Instructions::mma_16x8(arch::MmaTypes types, void* d, const uint32_t* a, const uint32_t* b) {
  with_warp(caller(), d, a, b, [types](auto of) {
    const Panel columns = gather_panel(types.b, [&](int lane, int half) { return of(lane)->b[half]; });
    for (int lower = 0; lower < 2; ++lower) {
      const Panel rows =
          gather_panel(types.a, [&](int lane, int half) { return of(lane)->a[lower + 2 * half]; });
      update_block([&](int lane) { return of(lane)->d; }, ptrdiff_t{2} * lower, true,
                   [&](Sums& sums) { multiply_add(rows, columns, sums); });
    }
  });
}

void Instructions::mma_16x8_f64(int depth, double* d, const double* a, const double* b) {
  with_warp(caller(), d, a, b, [depth](auto of) {
    for (int lane = 0; lane < 32; ++lane) {
      for (int i = 0; i < 4; ++i) {
        const int column = lane % 4 * 2 + i % 2;
        double& sum = of(lane)->d[i];
        for (int k = 0; k < depth; ++k) {
          sum =
              std::fma(of(lane / 4 * 4 + k % 4)->a[k / 4 * 2 + i / 2], of(4 * column + k % 4)->b[k / 4], sum);
        }
      }
    }
  });
}

void Instructions::mma_8x8x4(bool a_k_major, bool b_k_major, float* d, const uint32_t* a, const uint32_t* b) {
  with_warp(caller(), d, a, b, [=](auto of) {
    for (int quadpair = 0; quadpair < 4; ++quadpair) {
      const auto own = [&](int thread) { return of(offset<volta_lane_layout()>(thread, quadpair)); };
      Sums sums;
      const auto in_sums = [&](int i) -> uint32_t& {
        const int place = offset<volta_accumulator_layout(32)>(i);
        return sums[place % 8][place / 8];
      };
      for (int i = 0; i < 64; ++i) in_sums(i) = std::bit_cast<uint32_t>(own(i % 8)->d[i / 8]);
      multiply_add(gather_volta(a_k_major, [&](int thread) { return own(thread)->a; }),
                   gather_volta(b_k_major, [&](int thread) { return own(thread)->b; }), sums);
      for (int i = 0; i < 64; ++i) own(i % 8)->d[i / 8] = std::bit_cast<float>(in_sums(i));
    }
  });
}

}  // namespace kukri::emulator
