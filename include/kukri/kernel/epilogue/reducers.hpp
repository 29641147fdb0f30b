// What can be reduced. A reducer has
//   State                       what is kept of the elements seen so far
//   neutral()                   a value that changes no result, for places outside the matrix
//   of(value, index)            the state of one element
//   merge(a, b)                 the state of both; commutative, so lanes that exchange states agree
//   fold(state, values, index)  adds values whose indices, index(i), rise and follow those seen so far
//   result(state)
#pragma once

#include "kukri/kernel/epilogue/functions.hpp"

namespace kukri::reducers {

/// The largest or the smallest value of a type.
template <class T>
KUKRI_DEVICE T extreme(bool largest) {
  if constexpr (is_float<T>) {
    return bit_cast<float>(largest ? 0x7f800000U : 0xff800000U);
  } else {
    return largest ? highest<T> : lowest<T>;
  }
}

/// For reducers whose state is a value.
template <class T, class Reducer>
struct Plain {
  using State = T;

  KUKRI_DEVICE static T of(T value, int64_t /*index*/) { return value; }
  KUKRI_DEVICE static T result(T state) { return state; }

  template <int N, class Index>
  KUKRI_DEVICE static T fold(T state, const Array<T, N>& values, Index /*index*/) {
    T all = values[0];
    KUKRI_UNROLL
    for (int i = 1; i < N; ++i) all = Reducer::merge(all, values[i]);
    return Reducer::merge(state, all);
  }
};

template <class T>
struct Sum : Plain<T, Sum<T>> {
  KUKRI_DEVICE static T neutral() { return 0; }
  KUKRI_DEVICE static T merge(T a, T b) { return a + b; }
};

template <class T, bool largest>
struct Extreme : Plain<T, Extreme<T, largest>> {
  KUKRI_DEVICE static T neutral() { return extreme<T>(!largest); }
  KUKRI_DEVICE static T merge(T a, T b) {
    return largest ? functions::maximum(a, b) : functions::minimum(a, b);
  }
};

/// Where the extreme is. Ties go to the first index, and a NaN beats every number, as in NumPy.
template <class T, bool largest, class Index>
struct ExtremeIndex {
  using Best = Extreme<T, largest>;
  struct State {
    T value;
    Index index;
  };

  KUKRI_DEVICE static T neutral() { return Best::neutral(); }
  /// Adding zero makes -0 and 0 tie, and gives every NaN the same bits.
  KUKRI_DEVICE static State of(T value, int64_t index) {
    return {Best::merge(value + 0, neutral()), Index(index)};
  }
  KUKRI_DEVICE static int64_t result(State state) { return state.index; }

  KUKRI_DEVICE static State merge(State a, State b) {
    const T best = Best::merge(a.value, b.value);
    return {best, same(best, a.value) && (!same(best, b.value) || a.index < b.index) ? a.index : b.index};
  }

  template <int N, class IndexOf>
  KUKRI_DEVICE static State fold(State state, const Array<T, N>& values, IndexOf index) {
    KUKRI_UNROLL
    for (int i = 0; i < N; ++i) {
      const T best = Best::merge(state.value, values[i] + 0);
      state = {best, same(best, state.value) ? state.index : index(i)};
    }
    return state;
  }

 private:
  KUKRI_DEVICE static bool same(T a, T b) {
    using Bits = Either<sizeof(T) == 4, uint32_t, uint64_t>;
    return bit_cast<Bits>(a) == bit_cast<Bits>(b);
  }
};

template <class T>
struct LogSumExp {
  /// `sum` is that of exp(value - peak). The peak is kept finite, so infinities never cancel.
  struct State {
    T peak;
    T sum;
  };

  KUKRI_DEVICE static T neutral() { return extreme<T>(false); }
  KUKRI_DEVICE static State of(T value, int64_t /*index*/) {
    return {finite(value), functions::exp(value - finite(value))};
  }
  KUKRI_DEVICE static T result(State state) { return state.peak + functions::log(state.sum); }

  KUKRI_DEVICE static State merge(State a, State b) {
    const T peak = functions::maximum(a.peak, b.peak);
    return {peak, rescaled(a, peak) + rescaled(b, peak)};
  }

  template <int N, class Index>
  KUKRI_DEVICE static State fold(State state, const Array<T, N>& values, Index index) {
    const T peak = functions::minimum(Extreme<T, true>::fold(state.peak, values, index), largest);
    T sum = rescaled(state, peak);
    KUKRI_UNROLL
    for (int i = 0; i < N; ++i) sum += functions::exp(values[i] - peak);
    return {peak, sum};
  }

 private:
  static constexpr T largest = sizeof(T) == 4 ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;

  KUKRI_DEVICE static T finite(T x) { return functions::minimum(functions::maximum(x, -largest), largest); }
  KUKRI_DEVICE static T rescaled(State state, T peak) {
    return state.sum * functions::exp(state.peak - peak);
  }
};

}  // namespace kukri::reducers
