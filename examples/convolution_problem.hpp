// Inputs for convolve, and the result that they should give. They are small integers, so every sum is exact.
#pragma once

#include <random>
#include <vector>

#include "convolution.hpp"

namespace convolution {

struct Problem {
  static constexpr Layer layer{
      .images = 3, .extent = 17, .channels = 24, .filters = 72, .taps = 3, .stride = 2, .padding = 1};
  std::vector<half> x, w;
  std::vector<float> bias;

  Problem() {
    std::mt19937 random(1);
    const auto fill = [&]<class T>(std::vector<T>& array, int count) {
      for (int i = 0; i < count; ++i) array.push_back(convert<T>(static_cast<float>(random() % 5) - 2));
    };
    fill(x, layer.images * layer.extent * layer.extent * layer.channels);
    fill(w, layer.filters * layer.depth());
    fill(bias, layer.filters);
  }

  int count_wrong(const std::vector<half>& y) const {
    int wrong = 0;
    for (int i = 0; i < layer.pixels() * layer.filters; ++i)
      wrong += convert<float>(y[i]) != expected(i / layer.filters, i % layer.filters) ? 1 : 0;
    return wrong;
  }

 private:
  float expected(int pixel, int filter) const {
    const int outputs = layer.outputs(), image = pixel / outputs / outputs;
    float sum = bias[filter];
    for (int i = 0; i < layer.depth(); ++i) {
      const int tap = i / layer.channels;
      const int row = pixel / outputs % outputs * layer.stride + tap / layer.taps - layer.padding;
      const int column = pixel % outputs * layer.stride + tap % layer.taps - layer.padding;
      if (lesser(row, column) < 0 || greater(row, column) >= layer.extent) continue;
      const int at =
          ((image * layer.extent + row) * layer.extent + column) * layer.channels + i % layer.channels;
      sum += convert<float>(x[at]) * convert<float>(w[filter * layer.depth() + i]);
    }
    return greater(sum, 0.0F);
  }
};

}  // namespace convolution
