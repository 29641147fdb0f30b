// Each operation's defining equation, at every index of seeded random layouts.
#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <set>
#include <span>

#include "kukri/layout/slice.hpp"
#include "kukri/layout/swizzle.hpp"
#include "kukri/layout/text.hpp"
#include "layout/support.hpp"

namespace kukri::test {
namespace {

using Offsets = std::vector<int64_t>;
using testing::ElementsAre;

constexpr int rounds = 2000;

Offsets sorted(Offsets values) {
  std::ranges::sort(values);
  return values;
}

Offsets counting(int64_t count) { return offsets(make_layout(count)); }

/// Whether any flat layout has these offsets, by trying every first extent.
bool some_layout_gives(const Offsets& values) {
  const int64_t count = std::ssize(values);
  for (int64_t extent = 2; extent <= count; ++extent) {
    Offsets starts;
    bool fits = count % extent == 0;
    for (int64_t i = 0; fits && i < count; ++i) {
      if (i % extent == 0) starts.push_back(values[i]);
      fits = values[i] == starts.back() + i % extent * values[1];
    }
    if (fits && some_layout_gives(starts)) return true;
  }
  return count == 1;
}

/// Whether `outer` after `inner` is a sum of layouts, one for each leaf of `inner`.
bool composition_exists(const Layout& outer, const Layout& inner) {
  Offsets sums = {0};
  for (const Layout::Leaf& leaf : std::span(inner.leaves, inner.leaf_count)) {
    Offsets along, grown;
    for (int64_t i = 0; i < leaf.extent; ++i) {
      along.push_back(outer(i * leaf.stride));
      for (const int64_t sum : sums) grown.push_back(sum + along.back());
    }
    if (!some_layout_gives(along)) return false;
    sums = grown;
  }
  return std::ranges::equal(sums, offsets(inner), {}, {}, outer);
}

class LayoutLaws : public testing::Test {
 protected:
  int64_t pick(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }

  Layout any_layout(int64_t lowest_stride, int64_t highest_stride, int64_t most_leaves = 4) {
    const auto leaf = [&] { return make_layout(pick(1, 5), pick(lowest_stride, highest_stride)); };
    Layout result = leaf();
    for (int64_t more = pick(0, most_leaves - 1); more > 0; --more) {
      result = pick(0, 1) ? concatenate(result, leaf()) : concatenate(leaf(), result);
      if (pick(0, 2) == 0) result = flatten(result);
    }
    return result;
  }

  /// Injective, with each stride a multiple of the span of the smaller ones.
  Layout ordered_layout(int64_t widest_gap, int64_t most_leaves = 4) {
    Layout result = any_layout(0, 0, most_leaves);
    Offsets order = counting(result.leaf_count);
    std::ranges::shuffle(order, random_);
    int64_t span = 1;
    for (const int64_t i : order) {
      result.leaves[i].stride = span * pick(1, widest_gap);
      span = result.leaves[i].stride * result.leaves[i].extent;
    }
    return result;
  }

 private:
  std::mt19937_64 random_{19};
};

TEST_F(LayoutLaws, CoalesceFlattenAndTextKeepTheFunction) {
  for (int round = 0; round < rounds; ++round) {
    const Layout layout = any_layout(-3, 6);
    SCOPED_TRACE(to_string(layout));
    const Offsets values = offsets(layout);
    ASSERT_EQ(offsets(coalesce(layout)), values);
    ASSERT_EQ(offsets(flatten(layout)), values);
    ASSERT_EQ(offsets(parse_layout(to_string(layout))), values);
    ASSERT_EQ(cosize(layout), std::ranges::max(values) - std::ranges::min(values) + 1);
  }
}

TEST_F(LayoutLaws, CompositionIsExactAndIsRefusedOnlyWhereNoLayoutExists) {
  int composed = 0, refused = 0;
  for (int round = 0; round < 10 * rounds; ++round) {
    const Layout outer = any_layout(-2, 8), inner = any_layout(round % 4 == 0 ? -6 : 0, 12, 3);
    SCOPED_TRACE(to_string(outer) + " o " + to_string(inner));
    const Layout result = composition(outer, inner);
    ASSERT_EQ(!result.fault, composition_exists(outer, inner));
    ++(result.fault ? refused : composed);
    if (result.fault) continue;
    ASSERT_TRUE(std::ranges::equal(offsets(result), offsets(inner), {}, {}, outer));
    if (rank(inner) > 1) {
      ASSERT_EQ(mode_sizes(result), mode_sizes(inner));
    }
  }
  EXPECT_GT(std::min(composed, refused), rounds);
}

TEST_F(LayoutLaws, ALayoutAndItsComplementCoverTheTargetOnce) {
  for (int round = 0; round < rounds; ++round) {
    const Layout layout = ordered_layout(2, 3);
    const int64_t target = pick(1, 300);
    SCOPED_TRACE(to_string(layout) + " in " + std::to_string(target));
    const Layout rest = complement(layout, target), both = concatenate(layout, rest);
    ASSERT_TRUE(std::ranges::is_sorted(offsets(rest)));
    ASSERT_GE(size(both), target);
    ASSERT_EQ(sorted(offsets(both)), counting(size(both)));
  }
}

TEST_F(LayoutLaws, CopiesFromComplementsAndProductsNeverTouch) {
  int checked_count = 0;
  for (int round = 0; round < rounds; ++round) {
    const Layout block = any_layout(-12, 12, 3);
    const size_t distinct = [&] {
      const Offsets all = offsets(block);
      return std::set(all.begin(), all.end()).size();
    }();
    for (const Layout& both :
         {concatenate(block, complement(block, 50)), logical_product(block, pick(1, 6))}) {
      if (both.fault) continue;
      const Offsets all = offsets(both);
      ASSERT_EQ(std::set(all.begin(), all.end()).size(), distinct * size(mode(both, 1))) << to_string(both);
      ++checked_count;
    }
  }
  EXPECT_GT(checked_count, rounds);
}

TEST_F(LayoutLaws, InversesUndo) {
  for (int round = 0; round < rounds; ++round) {
    const bool ordered = round % 2 == 0;
    const Layout layout = ordered ? ordered_layout(2) : any_layout(-1, 8);
    SCOPED_TRACE(to_string(layout));
    const Layout right = right_inverse(layout), left = left_inverse(layout);
    for (int64_t i = 0; i < size(right); ++i) ASSERT_EQ(layout(right(i)), i);
    const Offsets values = offsets(layout);
    if (ordered) {
      ASSERT_EQ(std::ranges::count(values, size(right)), 0) << "the right inverse stops early";
      ASSERT_FALSE(left.fault);
    }
    if (left.fault) continue;
    for (const int64_t value : values)
      ASSERT_EQ(left(value), std::ranges::find(values, value) - values.begin());
  }
}

TEST_F(LayoutLaws, DividesFindEachElementInItsTile) {
  for (int round = 0; round < rounds / 4; ++round) {
    const int64_t height = pick(1, 4), width = pick(1, 4), down = pick(1, 3), across = pick(1, 3);
    const Layout matrix = make_layout({height * down, width * across, 2}, {pick(-9, 9), pick(-9, 9), 100});
    const Tiler tiler = by_mode(height, width);
    SCOPED_TRACE(to_string(matrix));
    ASSERT_EQ(offsets(logical_divide(matrix, tiler)), offsets(matrix));
    ASSERT_THAT(mode_sizes(tiled_divide(matrix, tiler)), ElementsAre(height * width, down, across, 2));
    const int64_t r = pick(0, height - 1), c = pick(0, width - 1), i = pick(0, down - 1),
                  j = pick(0, across - 1);
    const int64_t expected = slice(matrix, {i * height + r, j * width + c, 1}).offset;
    ASSERT_EQ(slice(zipped_divide(matrix, tiler), {{r, c}, {i, j, 1}}).offset, expected);
    const Slice tile = local_tile(matrix, by_mode(height, 7, width), {i, 0, j}, {1, 0, 1});
    ASSERT_EQ(tile.offset + slice(tile.layout, {r, c, 1}).offset, expected);
  }
}

TEST_F(LayoutLaws, ProductsOfCompactLayoutsAreCompact) {
  for (int round = 0; round < rounds / 4; ++round) {
    const Layout block = ordered_layout(1, 3), grid = ordered_layout(1, 2);
    SCOPED_TRACE(to_string(block) + " x " + to_string(grid));
    const Layout product = logical_product(block, grid);
    for (int64_t i = 0; i < size(product); ++i) {
      ASSERT_EQ(product(i), block(i % size(block)) + size(block) * grid(i / size(block)));
    }
    const Layout blocked = blocked_product(block, grid), raked = raked_product(block, grid);
    ASSERT_EQ(sorted(offsets(blocked)), counting(size(product)));
    for (int i = 0; i < rank(block); ++i) {
      ASSERT_EQ(offsets(mode(mode(blocked, i), 0)), offsets(mode(block, i)));
      ASSERT_EQ(offsets(mode(mode(raked, i), 1)), offsets(mode(block, i)));
      ASSERT_EQ(offsets(mode(mode(raked, i), 0)), offsets(mode(mode(blocked, i), 1)));
    }
  }
}

TEST_F(LayoutLaws, CoordinatesAndSlicesAgreeWithIndices) {
  for (int round = 0; round < rounds; ++round) {
    const Layout first = any_layout(-5, 20, 2), layout = concatenate(first, any_layout(-5, 20, 2));
    const int64_t index = pick(0, size(layout) - 1);
    ASSERT_EQ(slice(layout, coordinate(layout, index)).offset, layout(index)) << to_string(layout);
    const Slice column = slice(layout, {whole_mode, index / size(first)});
    ASSERT_EQ(column.offset + column.layout(index % size(first)), layout(index)) << to_string(layout);
  }
}

TEST_F(LayoutLaws, AThreadsShareStartsAtItsPlaceInTheGridOfThreads) {
  for (int round = 0; round < rounds / 4; ++round) {
    const int64_t rows = pick(1, 4), columns = pick(1, 4), down = pick(1, 3), across = pick(1, 3);
    const Layout threads =
        round % 2 ? make_layout({rows, columns}) : make_layout({rows, columns}, {columns, 1});
    const Layout tile = make_layout({rows * down, columns * across}, {pick(-9, 9), pick(-9, 9)});
    ASSERT_EQ(sorted(offsets(partition(tile, threads))), sorted(offsets(tile)));
    const int64_t r = pick(0, rows - 1), c = pick(0, columns - 1), i = pick(0, down - 1),
                  j = pick(0, across - 1);
    const Slice share = local_partition(tile, threads, slice(threads, {r, c}).offset);
    ASSERT_EQ(share.offset + slice(share.layout, {i, j}).offset,
              slice(tile, {r + i * rows, c + j * columns}).offset);
  }
}

TEST_F(LayoutLaws, ASwizzleIsItsOwnInverse) {
  for (int round = 0; round < rounds; ++round) {
    const int bits = static_cast<int>(pick(0, 4)), distance = bits + static_cast<int>(pick(0, 3));
    const Swizzle swizzle = {bits, static_cast<int>(pick(0, 4)), round % 2 ? distance : -distance};
    const int64_t offset = pick(0, 1 << 16);
    ASSERT_EQ(swizzle(swizzle(offset)), offset);
  }
  EXPECT_EQ((Swizzle{3, 4, 3})(5 * 128 + 2 * 16 + 1), 5 * 128 + (2 ^ 5) * 16 + 1);
  EXPECT_EQ((Swizzle{1, 0, -2})(1), 5);
}

TEST(LayoutFaults, CarriesBetweenModesAreNeverIgnored) {
  const Layout padded = make_layout({4, 3}, {1, 10});
  EXPECT_THAT(offsets(composition(padded, make_layout({2, 3}, {2, 4}))), ElementsAre(0, 2, 10, 12, 20, 22));
  EXPECT_TRUE(composition(padded, make_layout(4, 3)).fault);
  EXPECT_TRUE(composition(padded, make_layout({2, 2}, {2, 2})).fault);
  EXPECT_TRUE(logical_divide(padded, 6).fault);
}

TEST(LayoutFaults, TravelThroughLaterOperationsAndStopNumbers) {
  const Layout good = make_layout({4, 4}), bad = make_layout({4, -7});
  for (const Layout& result : {coalesce(bad),
                               flatten(bad),
                               mode(bad, 0),
                               concatenate(good, bad),
                               composition(bad, good),
                               composition(good, bad),
                               complement(bad),
                               right_inverse(bad),
                               left_inverse(bad),
                               tiled_divide(bad, 2),
                               zipped_divide(good, by_mode(2, bad)),
                               tiled_product(bad, good),
                               blocked_product(good, bad),
                               raked_product(bad, good),
                               tile_to_shape(bad, 8),
                               slice(bad, {0, 0}).layout,
                               coordinate(bad, 0).nest,
                               local_tile(bad, by_mode(2, 2), {0, 0}).layout,
                               local_tile(good, by_mode(2, bad), {0, 0}, {1, 1}).layout,
                               partition(good, bad),
                               local_partition(bad, good, 0).layout}) {
    EXPECT_EQ(to_string(result.fault), "extent -7 must be at least 1");
  }
  EXPECT_THROW(checked(bad), std::invalid_argument);
  EXPECT_THROW(size(bad), LayoutFault);
  EXPECT_THROW(bad(0), LayoutFault);
}

}  // namespace
}  // namespace kukri::test
