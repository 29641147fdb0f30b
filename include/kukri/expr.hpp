// Epilogues: what becomes of the product before it reaches memory, written as an ordinary expression.
// Operands broadcast as in NumPy. Floats are computed in fp32, or in fp64 if the product is, and integers in
// int64.
#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kukri/view.hpp"

namespace kukri {

namespace plan {
struct Node;
struct UserFunction;
}  // namespace plan

/// Such as std::complex.
template <class T>
concept ComplexNumber = requires(T value) {
  { value.imag() } -> std::floating_point;
};

class Expr {
 public:
  Expr(const View& operand);
  /// An mdspan, or whatever else is a view.
  template <std::convertible_to<View> Array>
  Expr(const Array& operand) : Expr(static_cast<const View&>(operand)) {}
  template <std::floating_point T>
  Expr(T value) : Expr(of_real(static_cast<double>(value))) {}
  template <std::integral T>
  Expr(T value) : Expr(of_integer(static_cast<int64_t>(value), is_same<T, bool>)) {}
  template <ComplexNumber T>
  Expr(const T& value) : Expr(of_complex(value.real(), value.imag())) {}
  explicit Expr(std::shared_ptr<const plan::Node> node) : node_(std::move(node)) {}

  const Axes& shape() const;

  /// Whether it is the result of `astype` or of a reduction.
  bool has_own_type() const;

  /// The type of an array for this result: its own, or else the call's `output_type`, if that suits its
  /// values.
  DType result_type(DType output) const;

  /// Rounds to `type`. Integers truncate and saturate.
  Expr astype(DType type) const;

  const std::shared_ptr<const plan::Node>& node() const { return node_; }

 private:
  static Expr of_real(double value);
  static Expr of_complex(double re, double im);
  static Expr of_integer(int64_t value, bool boolean);

  std::shared_ptr<const plan::Node> node_;
};

/// What the expression's root is, for messages: "gelu(...) of shape (4, 8)".
std::string to_string(const Expr& x);

/// The elementwise operation of this name. Every operator and function below is one call of it.
Expr apply(std::string_view operation, const std::vector<Expr>& arguments);

inline Expr operator+(const Expr& x, const Expr& y) { return apply("add", {x, y}); }
inline Expr operator-(const Expr& x, const Expr& y) { return apply("subtract", {x, y}); }
inline Expr operator*(const Expr& x, const Expr& y) { return apply("multiply", {x, y}); }
inline Expr operator/(const Expr& x, const Expr& y) { return apply("divide", {x, y}); }
inline Expr operator-(const Expr& x) { return apply("negative", {x}); }
inline Expr operator<(const Expr& x, const Expr& y) { return apply("less", {x, y}); }
inline Expr operator<=(const Expr& x, const Expr& y) { return apply("less_equal", {x, y}); }
inline Expr operator>(const Expr& x, const Expr& y) { return y < x; }
inline Expr operator>=(const Expr& x, const Expr& y) { return y <= x; }
inline Expr operator==(const Expr& x, const Expr& y) { return apply("equal", {x, y}); }
inline Expr operator!=(const Expr& x, const Expr& y) { return apply("not_equal", {x, y}); }
inline Expr operator&(const Expr& x, const Expr& y) { return apply("logical_and", {x, y}); }
inline Expr operator|(const Expr& x, const Expr& y) { return apply("logical_or", {x, y}); }
inline Expr operator!(const Expr& x) { return apply("logical_not", {x}); }

inline Expr pow(const Expr& x, const Expr& y) { return apply("power", {x, y}); }
inline Expr maximum(const Expr& x, const Expr& y) { return apply("maximum", {x, y}); }
inline Expr minimum(const Expr& x, const Expr& y) { return apply("minimum", {x, y}); }
inline Expr clip(const Expr& x, const Expr& low, const Expr& high) { return minimum(maximum(x, low), high); }
inline Expr where(const Expr& condition, const Expr& x, const Expr& y) {
  return apply("where", {condition, x, y});
}
inline Expr abs(const Expr& x) { return apply("abs", {x}); }
inline Expr round(const Expr& x) { return apply("round", {x}); }
inline Expr conj(const Expr& x) { return apply("conj", {x}); }
inline Expr real(const Expr& x) { return apply("real", {x}); }
inline Expr imag(const Expr& x) { return apply("imag", {x}); }
inline Expr exp(const Expr& x) { return apply("exp", {x}); }
inline Expr log(const Expr& x) { return apply("log", {x}); }
inline Expr sqrt(const Expr& x) { return apply("sqrt", {x}); }
inline Expr rsqrt(const Expr& x) { return apply("rsqrt", {x}); }
inline Expr tanh(const Expr& x) { return apply("tanh", {x}); }
inline Expr sigmoid(const Expr& x) { return apply("sigmoid", {x}); }
inline Expr relu(const Expr& x) { return apply("relu", {x}); }
inline Expr leaky_relu(const Expr& x, const Expr& slope = 0.01) { return apply("leaky_relu", {x, slope}); }
inline Expr gelu(const Expr& x) { return apply("gelu", {x}); }
inline Expr gelu_tanh(const Expr& x) { return apply("gelu_tanh", {x}); }
inline Expr silu(const Expr& x) { return apply("silu", {x}); }

/// Each element's row and column in the product. `like` is any expression of the product's shape.
Expr row_index(const Expr& like);
Expr column_index(const Expr& like);

/// The reduction of this name along `axes`, or along all axes if there are none. They include the rows, the
/// columns or both, and either every batch axis or none. Its result can be rounded and stored, and no more.
Expr reduce(std::string_view reduction, const Expr& x, const std::vector<int>& axes);

inline Expr sum(const Expr& x, std::integral auto... axes) { return reduce("sum", x, {axes...}); }
inline Expr max(const Expr& x, std::integral auto... axes) { return reduce("max", x, {axes...}); }
inline Expr min(const Expr& x, std::integral auto... axes) { return reduce("min", x, {axes...}); }
inline Expr argmax(const Expr& x, std::integral auto... axes) { return reduce("argmax", x, {axes...}); }
inline Expr argmin(const Expr& x, std::integral auto... axes) { return reduce("argmin", x, {axes...}); }
inline Expr logsumexp(const Expr& x, std::integral auto... axes) { return reduce("logsumexp", x, {axes...}); }

/// Reduces each run of `columns` columns (16, 32, 64 or 128) by "sum", "max", "min" or "logsumexp", and
/// gives every element its run's result, which can be used further.
Expr reduce_groups(std::string_view reduction, const Expr& x, int columns);

struct Quantized {
  Expr values;
  Expr scales;  ///< fp32, with a column for each 128 of the values'. They can be stored, and no more.
};

/// `x` in e4m3, e5m2 or int8, with a scale for each run of 128 columns: the next product's `a` and `scale_a`.
Quantized quantize_groups(const Expr& x, DType type);

/// An elementwise function of your own, from floats to a float, as the body of a device C++ function:
///
///     Function softsign("softsign", {"x"}, "return x / (1 + fabsf(x));");
class Function {
 public:
  Function(std::string name, std::vector<std::string> parameters, std::string body);

  Expr call(const std::vector<Expr>& arguments) const;

  template <class... Arguments>
  Expr operator()(const Arguments&... arguments) const {
    return call({Expr(arguments)...});
  }

 private:
  std::shared_ptr<const plan::UserFunction> definition_;
};

/// A result, and the array that receives it.
struct Store {
  View to;
  Expr value;
  bool clears_rest =
      false;  ///< Rows that belong to no group become zero. The array must be row-major, without gaps.
};

inline Store store(const View& to, const Expr& value) { return {to, value}; }

template <std::same_as<Store>... Stores>
std::vector<Store> outputs(const Stores&... stores) {
  return {stores...};
}

}  // namespace kukri
