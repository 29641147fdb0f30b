// Arrays for tests, on the device under test, with poison all round their elements.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <kukri/kukri.hpp>
#include <limits>
#include <random>
#include <utility>

#include "base/with_type.hpp"
#include "ops/overlap.hpp"
#include "support/device_under_test.hpp"

namespace kukri::test {

inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
inline const Config small{.tile = Tile{64, 64}, .consumers = Consumers::cooperative};

using Filler = std::function<double(int64_t batch, int64_t row, int64_t column)>;

inline Filler constant(double value) {
  return [=](int64_t, int64_t, int64_t) { return value; };
}

/// Small integers, whose products sum exactly in any order.
inline Filler small_integers(uint64_t seed) {
  return [=](int64_t batch, int64_t row, int64_t column) {
    uint64_t x = (seed * 1000003 + batch) * 0x9E3779B97F4A7C15 + row * 0xC2B2AE3D27D4EB4F +
                 column * 0x165667B19E3779F9U;
    x = (x ^ x >> 31) * 0xD6E8FEB86659FD93;
    return static_cast<double>((x >> 40) % 7) - 3;
  };
}

inline Filler normal(unsigned seed) {
  return [random = std::mt19937(seed), draw = std::normal_distribution<>()](
             int64_t, int64_t, int64_t) mutable { return draw(random); };
}

inline double rounded(double value, DType type) {
  return base::with_type(type, [&](auto zero) { return convert<double>(convert<decltype(zero)>(value)); });
}

/// Everything starts as bytes of 0xff, which are NaN in every float type. A vector counts as one row.
class TestArray {
 public:
  TestArray(DType type, const Axes& shape, const Axes& strides, int offset = 0)
      : view_(nullptr, type, shape, strides) {
    const ops::Span span = ops::has_elements(view_) ? ops::span_of(view_) : ops::Span{};
    origin_ = round_up(guard - span.first, 256) + int64_t{offset} * bytes_of(type);
    host_.assign(origin_ + span.end + guard, '\xff');
    memory_ = device_under_test().allocate(std::ssize(host_));
    view_.data = static_cast<char*>(memory_.data()) + origin_;
    upload();
  }
  TestArray(DType type, const Axes& shape, Order order = Order::row_major)
      : TestArray(type, shape, packed_strides(shape, order)) {}

  TestArray&& fill(const Filler& filler) {
    each([&](int64_t batch, int64_t row, int64_t column) {
      base::with_type(view_.dtype, [&](auto zero) {
        const auto value = convert<decltype(zero)>(filler(batch, row, column));
        std::memcpy(&host_[position(batch, row, column)], &value, sizeof(value));
      });
    });
    upload();
    return std::move(*this);
  }

  const View& view() const { return view_; }
  operator const View&() const { return view_; }

  /// As of the last `fill` or `expect`. Axes of one element broadcast.
  double at(int64_t batch, int64_t row, int64_t column) const {
    return base::with_type(view_.dtype, [&](auto value) {
      std::memcpy(&value, &host_[position(batch, row, column)], sizeof(value));
      return convert<double>(value);
    });
  }

  /// The elements and all that is round them, as they are on the device now.
  const std::string& bytes() {
    device_under_test().copy(host_.data(), memory_.data(), std::ssize(host_), nullptr);
    device_under_test().synchronize(nullptr);
    return host_;
  }

  /// Each element is `expected` rounded to its type, within `tolerance`, and the poison is untouched.
  ::testing::AssertionResult holds(const Filler& expected, double tolerance = 0) {
    std::string rest = bytes();
    auto result = ::testing::AssertionSuccess();
    each([&](int64_t batch, int64_t row, int64_t column) {
      const double want = rounded(expected(batch, row, column), view_.dtype);
      const double got = at(batch, row, column);
      const bool close = got == want || (std::isnan(got) && std::isnan(want)) ||
                         std::abs(got - want) < tolerance * std::max(1.0, std::abs(want));
      if (result && !close)
        result = ::testing::AssertionFailure()
                 << "[" << batch << ", " << row << ", " << column << "] is " << got << ", not " << want;
      std::memset(&rest[position(batch, row, column)], 0xff, bytes_of(view_.dtype));
    });
    if (const size_t stray = rest.find_first_not_of('\xff'); result && stray != std::string::npos) {
      return ::testing::AssertionFailure()
             << "byte " << int64_t(stray) - origin_ << " is outside the view, and was written";
    }
    return result;
  }

  bool untouched() { return bytes().find_first_not_of('\xff') == std::string::npos; }

 private:
  static constexpr int64_t guard = 1024;

  void upload() {
    device_under_test().copy(memory_.data(), host_.data(), std::ssize(host_), nullptr);
    device_under_test().synchronize(nullptr);
  }

  int64_t extent_from_end(int nth) const {
    return nth < view_.rank() ? view_.shape[view_.rank() - 1 - nth] : 1;
  }

  template <class Visit>
  void each(Visit visit) const {
    int64_t batches = 1;
    for (int nth = 2; nth < view_.rank(); ++nth) batches *= extent_from_end(nth);
    for (int64_t batch = 0; batch < batches; ++batch) {
      for (int64_t row = 0; row < extent_from_end(1); ++row) {
        for (int64_t column = 0; column < extent_from_end(0); ++column) visit(batch, row, column);
      }
    }
  }

  size_t position(int64_t batch, int64_t row, int64_t column) const {
    int64_t offset = 0;
    for (int nth = 0; nth < view_.rank(); ++nth) {
      const int64_t extent = extent_from_end(nth);
      offset += (nth == 0 ? column : nth == 1 ? row : batch) % extent * view_.strides[view_.rank() - 1 - nth];
      if (nth >= 2) batch /= extent;
    }
    return origin_ + offset * bytes_of(view_.dtype);
  }

  View view_;
  int64_t origin_;
  std::string host_;
  device::Buffer memory_;
};

/// The exact product of two arrays of at least two axes, whose batches are equal or single.
inline Filler product(const TestArray& a, const TestArray& b) {
  const int64_t m = a.view().shape[a.view().rank() - 2];
  const int64_t k = a.view().shape[a.view().rank() - 1];
  const int64_t n = b.view().shape[b.view().rank() - 1];
  struct Unpacked {
    int64_t batch = -1;
    std::vector<double> a, b;
  };
  return [&a, &b, m, n, k, held = std::make_shared<Unpacked>()](int64_t batch, int64_t row, int64_t column) {
    if (std::exchange(held->batch, batch) != batch) {
      held->a.resize(m * k);
      held->b.resize(n * k);
      for (int64_t i = 0; i < m * k; ++i) held->a[i] = a.at(batch, i / k, i % k);
      for (int64_t i = 0; i < n * k; ++i) held->b[i] = b.at(batch, i % k, i / k);
    }
    double sum = 0;
    const double* x = held->a.data() + row * k;
    const double* y = held->b.data() + column * k;
    for (int64_t i = 0; i < k; ++i) sum += x[i] * y[i];
    return sum;
  };
}

inline Options on_device(const Config& config = {}) { return {.config = config, .device = device_name()}; }

/// K-major operands of small integers, with pitches that TMA can read.
struct Factors {
  TestArray a, b;

  Factors(int64_t m, int64_t n, int64_t k, DType type = DType::bf16)
      : a(type, {m, k}, {round_up(k, 8), 1}), b(type, {k, n}, {1, round_up(k, 8)}) {
    a.fill(small_integers(1));
    b.fill(small_integers(2));
  }
};

/// Every way to deal out K, for a tile and consumers.
inline std::vector<Config> every_schedule(Config base) {
  using enum Schedule;
  std::vector<Config> configs;
  const auto add = [&](Schedule schedule, Cluster cluster, std::optional<int> split,
                       std::optional<int> sms = {}) {
    base.schedule = schedule;
    base.cluster = cluster;
    base.split_k = split;
    base.max_sms = sms;
    configs.push_back(base);
  };
  add(data_parallel, {}, {});
  add(data_parallel, {}, {}, 1);
  add(split_k, {}, 3);
  add(split_k, {.k = 2}, 2);
  add(split_k, {.k = 2}, 4);
  add(stream_k, {}, 1);
  add(stream_k, {}, 1, 5);
  add(stream_k, {}, 2, 5);
  return configs;
}

}  // namespace kukri::test
