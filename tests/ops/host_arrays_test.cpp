// Arrays that live on the host: how they reach a device and return, and the forms that they may take.
#include "ops/array.hpp"
#include "ops/placement.hpp"

namespace kukri::test {
namespace {

using Floats = std::vector<float>;

TEST(HostArrays, AreStagedWithoutTheirGapsAndReturnBetweenThem) {
  std::vector<half> numbers(24);
  for (int i = 0; i < 24; ++i) numbers[i] = convert<half>(i);
  const View a(&numbers[23], {2, 3}, {-8, -2});      // {{23, 21, 19}, {15, 13, 11}}
  const View b(numbers.data() + 1, {3, 2}, {0, 4});  // Every row is {1, 5}.
  Floats memory{-1, 10, -1, 20, -1, -1, 30, -1, 40, -1};
  const View d(&memory[3], {2, 2}, {-2, 5});
  ops::Call call = ops::flatten(Gemm(a, b, d, {.c = d}));
  ops::StagedArrays staged(device_under_test(), call, nullptr);
  const auto on_the_device = [&](int argument) { return call.arguments[argument].view; };
  EXPECT_EQ(ops::span_of(on_the_device(1)).end, 2 * sizeof(half));

  gemm(on_the_device(0), on_the_device(1), on_the_device(3),
       {.c = on_the_device(2), .device = device_name()});
  staged.download();
  EXPECT_EQ(memory, (Floats{-1, 10 + 39, -1, 20 + 63, -1, -1, 30 + 195, -1, 40 + 315, -1}));
}

/// What Kukri asks of an mdspan, for a 2×2 matrix.
template <class T>
struct Square {
  T* data;

  T* data_handle() const { return data; }
  static size_t rank() { return 2; }
  static size_t extent(size_t /*axis*/) { return 2; }
  static size_t stride(size_t axis) { return axis == 0 ? 2 : 1; }
};

TEST(HostArrays, AnMdspanGoesWhereverAViewDoes) {
  const std::vector<half> factor{convert<half>(1), convert<half>(2), convert<half>(3), convert<half>(4)};
  const Floats addend{100, 200, 300, 400};
  Floats result(4);
  const Square<const half> a{factor.data()};
  const Square<const float> c{addend.data()};
  const Square<float> d{result.data()};
  gemm(a, a, [&](const Expr& acc) { return store(d, acc + c); }, {.c = c, .device = device_name()});
  EXPECT_EQ(result, (Floats{207, 410, 615, 822}));
}

}  // namespace
}  // namespace kukri::test
