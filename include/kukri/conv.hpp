// Convolution in 1, 2 or 3 dimensions, with torch's axes: x is (N, C, spatial...), w is (K, C / groups,
// filter...) and y is (N, K, spatial...). N may be left out. Strides say whether channels come first or last.
#pragma once

#include "kukri/gemm.hpp"

namespace kukri {

/// The strides of an array without gaps whose axis 1 is the fastest.
Axes channels_last_strides(const Axes& shape);

/// The shape of the pass's result. Its factors are x and w, dy and w, or x and dy. Throws if they do not fit.
Axes result_shape(const Convolution& convolution, const View& a, const View& b);

/// A whole call, for `gemm`, `explain`, `tune`, `compile` and `workspace_bytes`.
template <std::invocable<Expr> Epilogue>
Gemm conv_call(const Convolution& convolution, const View& a, const View& b, const Epilogue& epilogue,
               Options options = {}) {
  Gemm call(a, {b}, std::vector<Store>{}, std::move(options));
  call.convolution = convolution;
  call.stores = std::vector<Store>{epilogue(call.accumulator())};
  return call;
}

inline Gemm conv_call(Pass pass, const View& a, const View& b, const View& result,
                      const Geometry& geometry = {}, Options options = {}) {
  return conv_call(
      {pass, geometry, result.shape}, a, b, [&](const Expr& acc) { return store(result, acc); },
      std::move(options));
}

inline void conv(const View& x, const View& w, const View& y, const Geometry& geometry = {},
                 Options options = {}) {
  gemm(conv_call(Pass::forward, x, w, y, geometry, std::move(options)));
}

/// It is also the transposed convolution of `dy`.
inline void conv_input_grad(const View& dy, const View& w, const View& dx, const Geometry& geometry = {},
                            Options options = {}) {
  gemm(conv_call(Pass::input_grad, dy, w, dx, geometry, std::move(options)));
}

inline void conv_weight_grad(const View& x, const View& dy, const View& dw, const Geometry& geometry = {},
                             Options options = {}) {
  gemm(conv_call(Pass::weight_grad, x, dy, dw, geometry, std::move(options)));
}

/// Operands broadcast to the result's own axes, so a bias is (K, 1, 1).
template <std::invocable<Expr> Epilogue>
void conv(const View& x, const View& w, const Epilogue& epilogue, const Geometry& geometry = {},
          Options options = {}) {
  gemm(conv_call({Pass::forward, geometry}, x, w, epilogue, std::move(options)));
}

template <std::invocable<Expr> Epilogue>
void conv_input_grad(const View& dy, const View& w, const Axes& input_shape, const Epilogue& epilogue,
                     const Geometry& geometry = {}, Options options = {}) {
  gemm(conv_call({Pass::input_grad, geometry, input_shape}, dy, w, epilogue, std::move(options)));
}

template <std::invocable<Expr> Epilogue>
void conv_weight_grad(const View& x, const View& dy, const Axes& weight_shape, const Epilogue& epilogue,
                      const Geometry& geometry = {}, Options options = {}) {
  gemm(conv_call({Pass::weight_grad, geometry, weight_shape}, x, dy, epilogue, std::move(options)));
}

}  // namespace kukri
