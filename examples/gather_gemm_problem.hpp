// Inputs for gather_gemm, and the result that they should give. They are small integers and quarters, so
// every sum is exact, and the one rounding is to bf16.
#pragma once

#include <random>
#include <vector>

#include "gather_gemm.hpp"

namespace example {

struct Problem {
  static constexpr int m = 300, n = 200, k = 1000, table_rows = 77;
  std::vector<bfloat16> a, b;
  std::vector<int> rows;
  std::vector<float> bias, turns;

  Problem() {
    std::mt19937 random(1);
    const auto fill = [&]<class T>(std::vector<T>& array, int count, int lowest, int highest, float unit) {
      std::uniform_int_distribution<int> draw(lowest, highest);
      for (int i = 0; i < count; ++i) array.push_back(convert<T>(unit * static_cast<float>(draw(random))));
    };
    fill(a, table_rows * k, -2, 2, 1);
    fill(b, n * k, -2, 2, 1);
    fill(rows, m, 0, table_rows - 1, 1);
    fill(bias, n, -8, 8, 1);
    fill(turns, m * n, -4, 4, 0.25F);
  }

  int count_wrong(const std::vector<bfloat16>& d) const {
    int wrong = 0;
    for (int i = 0; i < m * n; ++i) {
      const int pair = i / 2 * 2;
      const float cosine = turns[pair], sine = turns[pair + 1], x = biased(pair), y = biased(pair + 1);
      const float expected = i == pair ? cosine * x - sine * y : sine * x + cosine * y;
      if (convert<float>(d[i]) != convert<float>(convert<bfloat16>(expected))) ++wrong;
    }
    return wrong;
  }

 private:
  float biased(int index) const {
    const int row = rows[index / n], column = index % n;
    float sum = bias[column];
    for (int i = 0; i < k; ++i) sum += convert<float>(a[row * k + i]) * convert<float>(b[column * k + i]);
    return sum;
  }
};

}  // namespace example
