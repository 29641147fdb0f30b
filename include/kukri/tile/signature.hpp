// A kernel's parameters as data. Kernel::launch compiles this into the binary and reads it back, to check and
// convert its arguments in the same way for the GPU and the emulator.
#pragma once

#include "kukri/numeric/complex.hpp"
#include "kukri/numeric/types.hpp"
#include "kukri/tile/global_tensor.hpp"
#include "kukri/tile/tma_tensor.hpp"

namespace kukri {

struct Parameter {
  enum class Kind : int { bytes, number, pointer, strided, tma, tensor_map };
  enum class Family : int {
    other,
    boolean,
    signed_integer,
    unsigned_integer,
    real,
    bfloat,
    e4m3,
    e5m2,
    complex
  };

  Kind kind = Kind::bytes;
  int bytes = 0;
  /// Of a number, or of an array's elements.
  Family family = Family::other;
  int element_bytes = 0;
  int writable = 0;
  int rank = 0;
  TileFormat format;
};

struct Signature {
  static constexpr int max_parameters = 64;

  /// How the host finds it among the binary's bytes. A named constant would be a second copy there.
  uint64_t start = 0x9e3c'51a7'6b75'6b72;
  int count = 0;
  Parameter parameters[max_parameters];
};

namespace detail {

template <class T, class... Candidates>
inline constexpr bool is_any_of = (is_same<T, Candidates> || ...);

template <class T>
KUKRI_HOST_DEVICE constexpr Parameter::Family family_of() {
  using Family = Parameter::Family;
  if (is_same<T, bool>) return Family::boolean;
  if (is_same<T, bfloat16>) return Family::bfloat;
  if (is_fp8<T>) return is_same<T, e4m3> ? Family::e4m3 : Family::e5m2;
  if (is_complex<T>) return Family::complex;
  if (is_float<T>) return Family::real;
  if (is_any_of<T, int8_t, int16_t, int32_t, int64_t, long long>) return Family::signed_integer;
  if (is_any_of<T, uint8_t, uint16_t, uint32_t, uint64_t, unsigned long long>)
    return Family::unsigned_integer;
  return Family::other;
}

template <class T>
KUKRI_HOST_DEVICE constexpr Parameter holding(Parameter::Kind kind, int rank = 0, TileFormat format = {}) {
  Parameter result{.kind = kind,
                   .family = family_of<Bare<T>>(),
                   .writable = is_same<T, Bare<T>>,
                   .rank = rank,
                   .format = format};
  if constexpr (!is_same<Bare<T>, void>) result.element_bytes = sizeof(T);
  return result;
}

template <class T>
inline constexpr Parameter parameter_for =
    holding<T>(family_of<T>() == Parameter::Family::other || is_complex<T> ? Parameter::Kind::bytes
                                                                           : Parameter::Kind::number);
template <class T>
inline constexpr Parameter parameter_for<T*> = holding<T>(Parameter::Kind::pointer);
template <class T>
inline constexpr Parameter parameter_for<GlobalMatrix<T>> = holding<T>(Parameter::Kind::strided, 2);
template <class T, int Rank>
inline constexpr Parameter parameter_for<GlobalTensor<T, Rank>> = holding<T>(Parameter::Kind::strided, Rank);
template <class T, TileFormat format, int Rank>
inline constexpr Parameter parameter_for<TmaTensor<T, format, Rank>> =
    holding<T>(Parameter::Kind::tma, Rank, format);
template <>
inline constexpr Parameter parameter_for<arch::TensorMap> = holding<void>(Parameter::Kind::tensor_map);

template <class... Parameters>
KUKRI_HOST_DEVICE constexpr Signature signature_of(void (* /*kernel*/)(Parameters...)) {
  static_assert(sizeof...(Parameters) <= Signature::max_parameters,
                "Kernel::launch takes at most 64 arguments");
  Signature result{.parameters = {parameter_for<Parameters>...}};
  ((result.parameters[result.count++].bytes = sizeof(Parameters)), ...);
  return result;
}

}  // namespace detail
}  // namespace kukri

#ifdef __CUDACC__
#define KUKRI_KEPT __device__
#else
#define KUKRI_KEPT [[gnu::used]]
#endif
#define KUKRI_SIGNATURE(kernel) \
  KUKRI_KEPT ::kukri::Signature kukri_signature = ::kukri::detail::signature_of(decltype(&kernel){});
