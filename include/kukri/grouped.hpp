// Many products in one launch: groups whose sizes are on the device, as a layer of experts has, and lists.
#pragma once

#include "kukri/gemm.hpp"

namespace kukri {

/// A whole call, for `gemm`, `explain`, `tune`, `compile` and `workspace_bytes`. `b` holds one or two arrays,
/// and `epilogue` takes an accumulator for each.
template <class Epilogue>
Gemm grouped_call(const View& a, std::vector<View> b, const Groups& groups, const Epilogue& epilogue,
                  Options options = {}) {
  Gemm call(a, std::move(b), std::vector<Store>{}, std::move(options));
  call.groups = groups;
  if constexpr (std::invocable<Epilogue, Expr>) {
    call.stores = std::vector<Store>{epilogue(call.accumulator())};
  } else {
    call.stores = std::vector<Store>{epilogue(call.accumulator(0), call.accumulator(1))};
  }
  return call;
}

/// The ranks of `a` and `b` choose the form: see Groups.
inline void grouped_gemm(const View& a, const View& b, const Groups& groups, const View& d,
                         Options options = {}) {
  gemm(grouped_call(a, {b}, groups, [&](const Expr& acc) { return store(d, acc); }, std::move(options)));
}

/// An operand whose first axis is the group, such as a groups×N bias. The rest broadcasts as usual.
Expr per_group(const View& operand);

/// What grouped calls on this stream, or in any graph of this device, had to clamp since the last look:
/// "offsets", "gather" or nothing. It does not wait for the stream.
std::string take_group_status(const std::string& device = "cuda", void* stream = nullptr);

/// One of a list: d = alpha·a·b + beta·c, of matrices.
struct Product {
  View a, b, d;
  std::optional<View> c;
  /// If given, each view's `data` is an array of this many pointers, on the host or the device, to matrices
  /// of that shape. Kukri cannot check such matrices for overlaps.
  std::optional<int64_t> pointers;
};

/// Independent products of the same types. Besides numbers, `options` and `epilogue` may use arrays of one
/// element.
void gemm_list(const std::vector<Product>& products, const Options& options = {},
               const std::function<Expr(const Expr&)>& epilogue = {});

}  // namespace kukri
