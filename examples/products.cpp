// The C++ interface on host vectors: a plain product, options, and two epilogues.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <kukri/kukri.hpp>
#include <vector>

namespace {

bool all_near(const char* what, const std::vector<float>& values, float expected) {
  std::printf("%s: %g\n", what, values[0]);
  return std::ranges::all_of(values,
                             [&](float value) { return std::abs(value - expected) <= 1e-5F * expected; });
}

}  // namespace

int main() {
  constexpr int64_t m = 100, n = 200, k = 256;
  const std::vector<float> a_data(m * k, 1), b_data(k * n, 1);
  const std::vector<float> bias_data(n, -250);
  std::vector<float> d_data(m * n), sums_data(n);

  kukri::gemm({a_data, {m, k}}, {b_data, {k, n}}, {d_data, {m, n}});
  bool right = all_near("A·B", d_data, 256);

  const kukri::View a(a_data, {m, k}), b(b_data, {k, n}), d(d_data, {m, n});
  kukri::gemm(a, b, d, {.alpha = 2, .c = d, .beta = 0.5, .config = {.max_sms = 100}});
  right &= all_near("2·A·B + D/2", d_data, 640);

  const kukri::View bias(bias_data, {n}), column_sums(sums_data, {n});
  kukri::gemm(a, b, [&](const kukri::Expr& acc) {
    auto y = gelu(acc + bias);
    return outputs(store(d, y), store(column_sums, sum(y, 0)));
  });
  right &= all_near("gelu(A·B + bias)", d_data, 6) && all_near("its column sums", sums_data, 600);

  const kukri::View b_up(b_data, {k, n}, kukri::Order::column_major);
  kukri::gemm(a, b, b_up,
              [&](const kukri::Expr& gate, const kukri::Expr& up) { return store(d, silu(gate) * up); });
  right &= all_near("SwiGLU", d_data, 65536);
  return right ? 0 : 1;
}
