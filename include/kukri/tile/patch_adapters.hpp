// Patch atoms made from others, for the types that have no instruction.
#pragma once

#include "kukri/tile/patch_atoms.hpp"
#include "kukri/tile/split_floats.hpp"

namespace kukri {

/// A fragment in a type that holds each of its values exactly.
template <class To, class From, int N>
KUKRI_DEVICE Array<To, N> widened(const Array<From, N>& values) {
  Array<To, N> result;
  if constexpr (is_narrow_float<To> && !is_same<To, From>) {
    // The unit that converts integers is slow. Beside 1.5 · 2^23, a float's last place is worth 1.
    const auto real = [](From value) {
      if constexpr (is_float<From>) {
        return convert<float>(value);
      } else {
        return bit_cast<float>(0x4b400000 + value) - 0x1.8p23F;
      }
    };
    Array<uint32_t, N / 2> pairs;
    KUKRI_UNROLL
    for (int i = 0; i < N / 2; ++i)
      pairs[i] = arch::pack_pair<To>(real(values[2 * i]), real(values[2 * i + 1]));
    result = bit_cast<Array<To, N>>(pairs);
  } else {
    KUKRI_UNROLL
    for (int i = 0; i < N; ++i) result[i] = convert<To>(values[i]);
  }
  return result;
}

/// Widens operands of types A and B to the atom's own.
template <class Atom, class A, class B>
struct ConvertingPatch : Atom {
  using Input = A;
  using InputB = B;

  template <int N, int M>
  KUKRI_DEVICE static void run(typename Atom::Sum* sums, const Array<A, N>& a, const Array<B, M>& b) {
    Atom::run(sums, widened<typename Atom::Input>(a), widened<typename Atom::Input>(b));
  }
};

/// Floats on the tensor cores for doubles, which take them at the places where ldmatrix leaves them.
struct WideningPatch : ConvertingPatch<Fp64Patch, float, float> {
  static constexpr int matrix_element_bytes = sizeof(float);
};

/// Four real products.
template <class Atom, bool conjugates_a, bool conjugates_b>
struct ComplexPatch : Atom {
  using Real = typename Atom::Sum;
  using Sum = Complex<Real>;
  using Input = Sum;
  using InputB = Sum;
  static constexpr int instructions = 4 * Atom::instructions;

  template <int N, int M>
  KUKRI_DEVICE static void run(Sum* sums, const Array<Sum, N>& a, const Array<Sum, M>& b) {
    Real re[8], im[8];
    KUKRI_UNROLL
    for (int i = 0; i < 8; ++i) {
      re[i] = sums[i].re;
      im[i] = sums[i].im;
    }
    Atom::run(re, real_parts(a), real_parts(b));
    Atom::run(im, real_parts(a), imaginary_parts<conjugates_b>(b));
    Atom::run(re, imaginary_parts<!conjugates_a>(a), imaginary_parts<conjugates_b>(b));
    Atom::run(im, imaginary_parts<conjugates_a>(a), real_parts(b));
    KUKRI_UNROLL
    for (int i = 0; i < 8; ++i) sums[i] = {re[i], im[i]};
  }

  KUKRI_DEVICE static void finish(Sum* /*sums*/) {}

 private:
  template <int N>
  KUKRI_DEVICE static Array<Real, N> real_parts(const Array<Sum, N>& values) {
    Array<Real, N> parts;
    KUKRI_UNROLL
    for (int i = 0; i < N; ++i) parts[i] = values[i].re;
    return parts;
  }

  template <bool negated, int N>
  KUKRI_DEVICE static Array<Real, N> imaginary_parts(const Array<Sum, N>& values) {
    Array<Real, N> parts;
    KUKRI_UNROLL
    for (int i = 0; i < N; ++i) parts[i] = negated ? -values[i].im : values[i].im;
    return parts;
  }
};

/// From Ampere on: operands of T, float or complex, that have been split. Each run starts from zero and is
/// then added to the sums, which the tensor cores would truncate.
template <class T>
struct SplitPatch : AmperePatch<bfloat16> {
  using Sum = T;
  static constexpr int planes = split_planes<T>;
  using Planes = Array<bfloat16, Fragment::size * planes>;

  KUKRI_DEVICE static void run(Sum* sums, const Planes& a, const Planes& b) {
    KUKRI_UNROLL
    for (int part = 0; part < planes / 3; ++part) {
      float partial[8] = {};
      each_split_product<T>(part == 1, [&](int a_plane, int b_plane, bool negated) {
        auto words = bit_cast<Array<Array<uint32_t, 4>, planes>>(a)[a_plane];
        KUKRI_UNROLL
        for (int i = 0; i < words.size; ++i) words[i] ^= negated ? 0x80008000U : 0;
        AmperePatch::run(partial, bit_cast<Fragment>(words), bit_cast<Array<Fragment, planes>>(b)[b_plane]);
      });
      KUKRI_UNROLL
      for (int i = 0; i < 8; ++i) {
        if constexpr (is_complex<T>) {
          (part == 0 ? sums[i].re : sums[i].im) += partial[i];
        } else {
          sums[i] += partial[i];
        }
      }
    }
  }

  KUKRI_DEVICE static void finish(Sum* /*sums*/) {}
};

}  // namespace kukri
