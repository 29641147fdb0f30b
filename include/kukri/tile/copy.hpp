// Copies that threads make: by element, by vector, and by cp.async. Outside a global matrix they read zeros
// and write nothing.
#pragma once

#include "kukri/arch/async_copy.hpp"
#include "kukri/numeric/convert.hpp"
#include "kukri/tile/views.hpp"

namespace kukri {
namespace detail {

template <class T>
KUKRI_HOST_DEVICE bool contains(const T& tensor, int i) {
  if constexpr (is_global<T>) {
    return tensor.contains(i);
  } else {
    return true;
  }
}

template <class From, class To>
KUKRI_HOST_DEVICE void copy_element(const From& from, To& to, int i) {
  using Element = typename To::Element;
  if (contains(to, i)) to(i) = contains(from, i) ? convert<Element>(from(i)) : Element{};
}

/// The first stride after a vector's own that is no multiple of `n`, or 0.
KUKRI_ALGEBRA int64_t misaligning_stride(const Layout& flat, int n) {
  for (int i = 1; i < flat.leaf_count; ++i) {
    if (flat.leaves[i].stride % n != 0) return flat.leaves[i].stride;
  }
  return 0;
}

/// That each run of `n` indices of `layout`, over T's memory, is one aligned access.
template <class T, int n, Layout layout = T::layout>
KUKRI_HOST_DEVICE constexpr bool holds_vectors() {
  constexpr int bytes = n * sizeof(typename T::Element);
  constexpr Layout flat = coalesce(layout);
  constexpr int64_t step = flat.leaves[0].stride, extent = flat.leaves[0].extent;
  constexpr int64_t run = step == 1 || (is_global<T> && step == global_tile_limit) ? extent : 1;
  static_assert(require < bytes >= 4 && bytes <= 16 && (bytes & (bytes - 1)) == 0,
                Misuse::vector_of_A_bytes_is_no_power_of_two_from_B_to_16, bytes, 4 >);
  static_assert(require<run % n == 0, Misuse::vector_of_A_elements_has_only_B_contiguous, n, run>);
  if constexpr (!is_global<T>) {
    constexpr int64_t stride = misaligning_stride(flat, n);
    static_assert(require<stride == 0, Misuse::stride_A_misaligns_vectors_of_B_elements, stride, n>);
  }
  if constexpr (requires { T::swizzle; }) {
    constexpr int together = 1 << T::swizzle.base;
    static_assert(require < T::swizzle.bits == 0 || together >= bytes,
                  Misuse::swizzle_keeps_only_A_bytes_of_a_B_byte_vector_together, together, bytes >);
  }
  return true;
}

template <int n, class From, class To>
KUKRI_HOST_DEVICE constexpr bool copies_vectors() {
  using Source = Bare<typename From::Element>;
  using Target = typename To::Element;
  static_assert(require<is_same<Source, Target>, Misuse::vector_copy_cannot_convert_A_byte_elements_to_B,
                        sizeof(Source), sizeof(Target)>);
  return holds_vectors<From, n>() && holds_vectors<To, n>();
}

template <class T>
inline constexpr bool vectors_run_down = coalesce(T::layout).leaves[0].stride == 1;

/// A global matrix's strides are known only now. The hardware itself refuses a misaligned vector.
template <int n, class T>
KUKRI_DEVICE void require_unit_stride(const T& tensor) {
  if constexpr (is_global<T> && n > 1) {
    require_at_run_time((vectors_run_down<T> ? tensor.matrix.row_stride : tensor.matrix.column_stride) == 1,
                        "a vector copy needs a global matrix whose stride along the vector is 1");
  }
}

template <int bytes>
struct alignas(bytes) Words {
  uint32_t words[bytes / 4];
};

}  // namespace detail

/// A copy atom's `run<n>(from, to)` moves one thread's elements, `n` at a time. This one converts, and takes
/// any layouts.
struct ElementCopy {
  static constexpr bool by_vectors = false;

  template <int n, class From, class To>
  KUKRI_HOST_DEVICE static void run(const From& from, To& to) {
    KUKRI_UNROLL
    for (int i = 0; i < size_of<From>; ++i) detail::copy_element(from, to, i);
  }
};

/// One load and one store of 4, 8 or 16 bytes. A share that crosses the edge of a matrix goes by elements.
struct VectorCopy {
  static constexpr bool by_vectors = true;

  template <int n, class From, class To>
  KUKRI_DEVICE static void run(const From& from, To& to) {
    static_assert(detail::copies_vectors<n, From, To>());
    using Vector = detail::Words<n * sizeof(typename To::Element)>;
    detail::require_unit_stride<n>(from);
    detail::require_unit_stride<n>(to);
    // One test for the whole share lets all its loads start before the first store.
    if (!detail::contains(from, size_of<From> - 1) || !detail::contains(to, size_of<From> - 1)) {
      ElementCopy::run<n>(from, to);
      return;
    }
    constexpr int count = size_of<From> / n;
    Array<Vector, count> vectors;
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) vectors[i] = reinterpret_cast<const Vector&>(from(i * n));
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) reinterpret_cast<Vector&>(to(i * n)) = vectors[i];
  }
};

/// cp.async, from global to shared memory. The elements land after arch::copy_async_commit and
/// copy_async_wait.
struct AsyncCopy {
  static constexpr bool by_vectors = true;

  template <int n, class From, class To>
  KUKRI_DEVICE static void run(const From& from, To& to) {
    static_assert(require < is_global<From> && !is_global<To>,
                  Misuse::cp_async_needs_1_global_source_and_0_global_targets_not_A_and_B, is_global<From>,
                  is_global < To >>);
    static_assert(detail::copies_vectors<n, From, To>());
    constexpr int element_bytes = sizeof(typename To::Element);
    detail::require_unit_stride<n>(from);
    KUKRI_UNROLL
    for (int i = 0; i < size_of<From>; i += n) {
      const auto rest = from.from(offset<From::layout>(i));
      const int inside =
          rest.contains(0, 0) ? lesser(n, detail::vectors_run_down<From> ? rest.rows : rest.columns) : 0;
      arch::copy_async<n * element_bytes>(&to(i), rest.data, inside * element_bytes);
    }
  }
};

/// One thread copies `from(i)` to `to(i)`, for every i.
template <class Atom = ElementCopy, int n = 1, StaticTensor From, StaticTensor To>
KUKRI_DEVICE void copy(const From& from, To&& to) {
  static_assert(require<size_of<From> == size_of<To>, Misuse::copy_from_extent_A_to_extent_B, size_of<From>,
                        size_of<To>>);
  Atom::template run<n>(from, to);
}

struct CopyTiling {
  Layout threads;  ///< (row, column) in a grid to the thread's number.
  /// What one thread moves at once.
  int vector_rows = 1;
  int vector_columns = 1;
};

/// A grid of threads, repeated over a tile with two modes.
template <class Atom, CopyTiling tiling>
struct TiledCopy {
  static constexpr int threads = size(tiling.threads);
  static constexpr int vector = tiling.vector_rows * tiling.vector_columns;

  /// (thread, (element of a vector, repeat down, repeat across)) to row + rows · column.
  template <int rows, int columns>
  static constexpr Layout shares =
      checked_shares<Cover{rows, columns, tiling.vector_rows, tiling.vector_columns,
                           make_layout({1, vector}, {0, 1}), tiling.threads}>();

  template <StaticTensor T>
  KUKRI_HOST_DEVICE static auto share(T&& tile, int thread) {
    const auto dealt = composition<shares<extent_of<T, 0>, extent_of<T, 1>>>(tile);
    using Dealt = Bare<decltype(dealt)>;
    if constexpr (Atom::by_vectors) {
      static_assert(detail::holds_vectors<Dealt, vector,
                                          concatenate(mode(Dealt::layout, 1), mode(Dealt::layout, 0))>());
    }
    return share_of(dealt, thread);
  }

  /// Each of the `threads` calls it.
  template <StaticTensor From, StaticTensor To>
  KUKRI_DEVICE static void run(const From& from, const To& to, int thread = arch::thread_index()) {
    constexpr auto unequal = Misuse::copy_from_extent_A_to_extent_B;
    static_assert(
        require<extent_of<From, 0> == extent_of<To, 0>, unequal, extent_of<From, 0>, extent_of<To, 0>>);
    static_assert(
        require<extent_of<From, 1> == extent_of<To, 1>, unequal, extent_of<From, 1>, extent_of<To, 1>>);
    copy<Atom, vector>(share(from, thread), share(to, thread));
  }
};

}  // namespace kukri
