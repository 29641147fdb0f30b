// "Verified" must mean something: the reference accepts known answers, and catches wrong ones.
#include "reference.hpp"

#include <cmath>

#include <gmock/gmock.h>

namespace kukri::cli {
namespace {

class Reference : public testing::Test {
 protected:
  /// A and B are all ones, so the product is K everywhere.
  void make(int64_t m, int64_t n, int64_t k, double result) {
    problem_.m = m;
    problem_.n = n;
    problem_.k = k;
    operands_ = describe_operands(problem_, memory_);
    for (auto& [role, array] : operands_) {
      array = memory_.allocate(array);
      for (int64_t at = 0; at < element_count(array.shape); ++at)
        set_element(array, at, role == Role::result ? result : 1);
    }
  }

  bool accepts(int64_t offset, double value) {
    const View& result = operands_.at(Role::result);
    const double before = element(result, offset).re;
    set_element(result, offset, value);
    bool accepted = true;
    try {
      verify(problem_, operands_);
    } catch (const std::runtime_error&) {
      accepted = false;
    }
    set_element(result, offset, before);
    return accepted;
  }

  Problem problem_;
  HostMemory memory_;
  Operands operands_;
};

TEST_F(Reference, CatchesOneElementOffByOneStep) {
  make(5, 7, 256, 256);
  EXPECT_EQ(verify(problem_, operands_), 35);
  EXPECT_FALSE(accepts(17, 258));
  EXPECT_FALSE(accepts(17, 255));
}

TEST_F(Reference, ASampleHasBothEndsAndMissesNoNaN) {
  make(1024, 1024, 512, 512);
  EXPECT_THAT(verify(problem_, operands_), testing::AllOf(testing::Gt(1000), testing::Lt(1024 * 1024)));
  EXPECT_FALSE(accepts(0, 0));
  EXPECT_FALSE(accepts(1024 * 1024 - 1, 0));
  EXPECT_FALSE(accepts(123'457, NAN));
}

TEST_F(Reference, FollowsTheEpilogueIntoAReduction) {
  problem_ = {.files = {{Role::bias, ""}, {Role::residual, ""}},
              .alpha = -1,
              .beta = 10,
              .activation = "relu",
              .reduction = "sum",
              .axes = {0}};
  make(5, 7, 8, 5 * ((-8 + 10 + 1) + 1));
  EXPECT_EQ(verify(problem_, operands_), 7);
  EXPECT_FALSE(accepts(3, 20.01));
}

TEST_F(Reference, AcceptsOnlyTheIndexOfAnExtreme) {
  problem_ = {.files = {{Role::bias, ""}}, .reduction = "argmax", .axes = {-1}};
  make(5, 7, 8, 4);
  set_element(operands_.at(Role::bias), 4, 2);
  EXPECT_TRUE(accepts(0, 4));
  EXPECT_FALSE(accepts(0, 3));
  EXPECT_FALSE(accepts(0, 7));
}

}  // namespace
}  // namespace kukri::cli
