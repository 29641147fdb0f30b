// Matrix products. Shapes follow numpy.matmul: A is M×K, B is K×N and D is M×N, leading axes broadcast, and a
// 1-D operand is a row (A) or a column (B). A refused call throws std::invalid_argument and writes nothing.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kukri/config.hpp"
#include "kukri/convolution.hpp"
#include "kukri/expr.hpp"

namespace kukri {

/// A number, or a view that is read when the kernel runs.
struct Scalar {
  double value = 0;
  double imaginary = 0;
  std::optional<View> view;

  Scalar(double value) : value(value) {}
  template <ComplexNumber T>
  Scalar(const T& value) : value(value.real()), imaginary(value.imag()) {}
  Scalar(const View& view) : view(view) {}
};

/// Where a call's temporary device memory comes from. By default Kukri finds it itself.
struct Workspace {
  void* data = nullptr;  ///< At least `workspace_bytes(call)`, 16-byte aligned, with any contents.
  int64_t bytes = 0;
  /// Instead of `data`: called at most once, for memory that stays valid for the work now put on the stream.
  std::function<void*(int64_t bytes)> allocate;
};

struct Options {
  Scalar alpha = 1;
  std::optional<View> c;       ///< Broadcasts to the product's shape, and may be D itself.
  std::optional<Scalar> beta;  ///< 1 if `c` is given. At 0, C is ignored.
  /// They multiply A and B. `scale_a` is one number, M×1 or M×⌈K/128⌉. `scale_b` is one number, 1×N,
  /// ⌈K/128⌉×⌈N/128⌉ or ⌈K/128⌉×N. Leading axes broadcast.
  std::optional<Scalar> scale_a;
  std::optional<Scalar> scale_b;
  std::optional<Scalar> second_scale_b;  ///< For a second B, in the same form.
  Config config;
  std::string device;      ///< "cuda", "cuda:1" or "emulator". By default, where the arrays are.
  void* stream = nullptr;  ///< A cudaStream_t.
  Workspace workspace;
};

/// The shape of A·B. Throws if they do not multiply.
Axes product_shape(const View& a, const View& b);

/// What an epilogue starts from: alpha·A·B + beta·C, scaled and unrounded. `which` is 1 for a second B. A
/// product of integers stays one, unless `options` bring a scale or a float.
Expr accumulator(const View& a, const View& b, int which = 0, const Options& options = {});

/// The usual type of a result: A's, but bf16 for FP8 and for scaled integers, and int32 for other integers.
DType output_type(const View& a, const Options& options = {});

/// How a grouped product is divided.
///
///     a            b         result       `offsets` holds
///     rows×K       G×K×N     rows×N       each group's last row, plus one
///     M×rows       rows×N    G×M×N        the same, along K
///     G×room×K     G×K×N     G×room×N     how many of each group's rows count
///
/// Other rows of a result are left as they are, unless their Store `clears_rest`.
struct Groups {
  View offsets;                ///< G of int32 or int64, on the host or with the arrays.
  std::optional<View> gather;  ///< In the first form, the row of `a` and `scale_a` that each row stands for.

  Groups(const View& offsets, const std::optional<View>& gather = {}) : offsets(offsets), gather(gather) {}
};

/// A whole call: operands, what to store, and options.
struct Gemm {
  View a;
  std::vector<View> b;  ///< One, or two of the same shape.
  std::vector<Store> stores;
  Options options;
  std::optional<Convolution> convolution;  ///< Then `a` and `b` are its factors: see kukri/conv.hpp.
  std::optional<Groups> groups;            ///< See kukri/grouped.hpp.

  Gemm(const View& a, std::vector<View> b, std::vector<Store> stores, Options options = {})
      : a(a), b(std::move(b)), stores(std::move(stores)), options(std::move(options)) {}

  Gemm(const View& a, const View& b, const View& d, Options options = {})
      : Gemm(a, b, [&](const Expr& acc) { return store(d, acc); }, std::move(options)) {}

  /// `epilogue` takes the accumulator, and returns one `store` or `outputs` of several.
  template <std::invocable<Expr> Epilogue>
  Gemm(const View& a, const View& b, const Epilogue& epilogue, Options options = {})
      : a(a), b{b}, options(std::move(options)) {
    stores = std::vector<Store>{epilogue(accumulator())};
  }

  template <std::invocable<Expr, Expr> Epilogue>
  Gemm(const View& a, const View& b0, const View& b1, const Epilogue& epilogue, Options options = {})
      : a(a), b{b0, b1}, options(std::move(options)) {
    stores = std::vector<Store>{epilogue(accumulator(0), accumulator(1))};
  }

  /// What this call's epilogue starts from.
  Expr accumulator(int which = 0) const;
};

/// On device arrays, puts the work on the stream and returns. On host arrays, returns with the results ready.
void gemm(const Gemm& call);

/// D = alpha·A·B + beta·C.
inline void gemm(const View& a, const View& b, const View& d, Options options = {}) {
  gemm(Gemm(a, b, d, std::move(options)));
}

template <std::invocable<Expr> Epilogue>
void gemm(const View& a, const View& b, const Epilogue& epilogue, Options options = {}) {
  gemm(Gemm(a, b, epilogue, std::move(options)));
}

/// Two products of one A, which the epilogue combines, as in SwiGLU.
template <std::invocable<Expr, Expr> Epilogue>
void gemm(const View& a, const View& b0, const View& b1, const Epilogue& epilogue, Options options = {}) {
  gemm(Gemm(a, b0, b1, epilogue, std::move(options)));
}

/// The temporary device memory that `call` needs.
int64_t workspace_bytes(const Gemm& call);

/// Receives Kukri's warnings, which otherwise go to stderr.
void set_warning_handler(std::function<void(const std::string&)> handler);

}  // namespace kukri
