// Patch atoms: how a warp adds to a 16×16 Patch of sums, on each generation and in each type. An atom has
//   Input, InputB, Sum     the element types of A, B and the sums
//   depth                  how much of K one run takes
//   a_places, b_places     (lane, value) to line + 16 · k, where a line is a row of A or a column of B
//   matrix_element_bytes   the size of the elements that ldmatrix can fetch to those places, or 0
//   planes                 how many such fragments, `depth` apart, one run takes
//   instructions           about how many one run issues
//   run(sums, a, b)        adds to a thread's eight sums
//   finish(sums)           after the last run, puts them in a Patch's order
// Atoms that can follow an operand's storage order take both orders as arguments.
#pragma once

#include "kukri/arch/convert.hpp"
#include "kukri/arch/math.hpp"
#include "kukri/arch/mma.hpp"
#include "kukri/arch/thread.hpp"
#include "kukri/numeric/convert.hpp"
#include "kukri/tile/accumulator.hpp"

namespace kukri {

template <class T>
using SumOf = Either<is_same<T, double>, double, Either<is_float<T>, float, int32_t>>;

template <class T, int k>
struct PatchAtom {
  using Input = T;
  using InputB = T;
  using Sum = SumOf<T>;
  static constexpr int depth = k;
  static constexpr int planes = 1;
  static constexpr int matrix_element_bytes = 0;
  static constexpr int instructions = 2;

  KUKRI_DEVICE static void finish(Sum* /*sums*/) {}
};

/// Without tensor cores, in any float type or in int32: a thread reads both of its rows and all four of its
/// columns.
template <class T, bool b_k_major = true>
struct FmaPatch : PatchAtom<T, 16 / sizeof(SumOf<T>)> {
  using Sum = SumOf<T>;
  static constexpr int depth = 16 / sizeof(Sum);
  static constexpr int instructions = 8 * depth;
  static constexpr Layout a_places = make_layout({{4, 8}, {depth, 2}}, {{0, 1}, {16, 8}});
  static constexpr Layout b_places = b_k_major ? make_layout({{4, 8}, {depth, 2, 2}}, {{2, 0}, {16, 1, 8}})
                                               : make_layout({{4, 8}, {2, depth, 2}}, {{2, 0}, {1, 16, 8}});

  KUKRI_DEVICE static void run(Sum* sums, const Array<T, 2 * depth>& a, const Array<T, 4 * depth>& b) {
    KUKRI_UNROLL
    for (int k = 0; k < depth; ++k) {
      KUKRI_UNROLL
      for (int i = 0; i < 8; ++i) {
        const T x = a[k + i / 2 % 2 * depth];
        const T y = b[(b_k_major ? k + i % 2 * depth : 2 * k + i % 2) + i / 4 * 2 * depth];
        if constexpr (is_float<T>) {
          sums[i] = arch::fma(convert<Sum>(x), convert<Sum>(y), sums[i]);
        } else {
          sums[i] += x * y;
        }
      }
    }
  }
};

/// Volta's m8n8k4, on half. Each quadpair takes a quarter of the patch. Rows and columns are dealt to them so
/// that every lane ends with the sums that a Patch gives to one other lane.
template <bool a_k_major = true, bool b_k_major = true>
struct VoltaPatch : PatchAtom<half, 8> {
  static constexpr Layout a_places =
      a_k_major ? make_layout({{2, 2, 2, 2, 2}, 8}, {{1, 8, 0, 2, 4}, 16})
                : make_layout({{4, 2, 2, 2}, {2, 2, 2}}, {{16, 0, 2, 4}, {1, 8, 64}});
  static constexpr Layout b_places =
      b_k_major ? make_layout({{2, 2, 2, 2, 2}, 8}, {{1, 4, 2, 0, 8}, 16})
                : make_layout({{4, 2, 2, 2}, {2, 2, 2}}, {{16, 2, 0, 8}, {1, 4, 64}});

  KUKRI_DEVICE static void run(float* sums, const Array<half, 8>& a, const Array<half, 8>& b) {
    using Steps = Array<Array<uint32_t, 2>, 2>;
    KUKRI_UNROLL
    for (int step = 0; step < 2; ++step)
      arch::mma_8x8x4<a_k_major, b_k_major>(sums, bit_cast<Steps>(a)[step], bit_cast<Steps>(b)[step]);
  }

  /// That other lane has bits 0 and 2 exchanged.
  KUKRI_DEVICE static void finish(float* sums) {
    const int holder = offset<make_layout({2, 2, 2, 4}, {4, 2, 1, 8})>(arch::lane_index());
    KUKRI_UNROLL
    for (int i = 0; i < 8; ++i) sums[i] = arch::shuffle(sums[i], holder);
  }
};

/// The mma.sync instructions that make 16×8 sums, two of them side by side. `Atom::multiply` is one, and
/// `registers` is how many its B takes.
template <class Atom, class T, int registers>
struct MmaSyncPatch : PatchAtom<T, 4 * registers * detail::elements_in_register(8 * sizeof(T))> {
  using Sum = SumOf<T>;
  using Register = Either<sizeof(T) <= 2, uint32_t, T>;
  static constexpr int packed = detail::elements_in_register(8 * sizeof(T));
  using Fragment = Array<T, 2 * registers * packed>;
  static constexpr int matrix_element_bytes = sizeof(T) <= 4 ? sizeof(T) : 0;
  static constexpr Layout a_places = mma_operand_layout(16, 4 * registers * packed, 8 * sizeof(T));
  /// Each instruction's registers are neighbours, as the hardware wants them.
  static constexpr Layout b_places =
      make_layout({{4, 8}, {packed, registers, 2}}, {{16 * packed, 1}, {16, 64 * packed, 8}});

  template <class B>
  KUKRI_DEVICE static void run(Sum* sums, const Fragment& a, const Array<B, Fragment::size>& b) {
    KUKRI_UNROLL
    for (int side = 0; side < 2; ++side) {
      Sum* d = sums + 4 * side;
      Array<Sum, 4> part{{d[0], d[1], d[2], d[3]}};
      Atom::multiply(part, bit_cast<Array<Register, 2 * registers>>(a),
                     bit_cast<Array<Array<Register, registers>, 2>>(b)[side]);
      KUKRI_UNROLL
      for (int i = 0; i < 4; ++i) d[i] = part[i];
    }
  }

 private:
  friend Atom;
  MmaSyncPatch() = default;
};

/// Turing's m16n8k8, on half.
struct TuringPatch : MmaSyncPatch<TuringPatch, half, 2> {
  KUKRI_DEVICE static void multiply(Array<float, 4>& d, const Array<uint32_t, 4>& a,
                                    const Array<uint32_t, 2>& b) {
    arch::mma_16x8x8(d, {{a[0], a[1]}}, b[0]);
    arch::mma_16x8x8(d, {{a[2], a[3]}}, b[1]);
  }
};

/// Ampere's m16n8k16, on half or bfloat16.
template <class T>
struct AmperePatch : MmaSyncPatch<AmperePatch<T>, T, 2> {
  KUKRI_DEVICE static void multiply(Array<float, 4>& d, const Array<uint32_t, 4>& a,
                                    const Array<uint32_t, 2>& b) {
    arch::mma_16x8x16<T>(d, a, b);
  }
};

/// Ampere's m16n8k32, on int8_t and uint8_t.
template <class A, class B>
struct IntegerPatch : MmaSyncPatch<IntegerPatch<A, B>, A, 2> {
  using InputB = B;

  KUKRI_DEVICE static void multiply(Array<int32_t, 4>& d, const Array<uint32_t, 4>& a,
                                    const Array<uint32_t, 2>& b) {
    arch::mma_16x8x32<arch::Mixed<A, B>>(d, a, b);
  }
};

/// From Ampere on: floats, rounded to TF32. The instruction alone would truncate them.
struct Tf32Patch : MmaSyncPatch<Tf32Patch, float, 2> {
  KUKRI_DEVICE static void multiply(Array<float, 4>& d, const Array<float, 4>& a, const Array<float, 2>& b) {
    using arch::round_to_tf32;
    arch::mma_16x8x8_tf32(
        d, {{round_to_tf32(a[0]), round_to_tf32(a[1]), round_to_tf32(a[2]), round_to_tf32(a[3])}},
        {{round_to_tf32(b[0]), round_to_tf32(b[1])}});
  }
};

/// From Ampere on: doubles.
struct Fp64Patch : MmaSyncPatch<Fp64Patch, double, 2> {
  KUKRI_DEVICE static void multiply(Array<double, 4>& d, const Array<double, 4>& a,
                                    const Array<double, 2>& b) {
    arch::mma_16x8x8(d, a, b);
  }
};

}  // namespace kukri
