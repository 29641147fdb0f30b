#include "layout/banks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

namespace kukri::layout {
namespace {

constexpr int bank_count = 32, bank_bytes = 4, line_bytes = bank_count * bank_bytes, widest_access = 16;
// More elements than any GPU's shared memory has bytes.
constexpr int64_t max_elements = 1 << 18;

int log2_of(int64_t number) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(number))) - 1; }

bool is_access_size(int64_t bytes) {
  return bytes > 0 && bytes <= widest_access && std::has_single_bit(static_cast<uint64_t>(bytes));
}

/// Where each thread's vector starts, without the swizzle, in the groups that the hardware serves together:
/// a warp, or for 8-byte and 16-byte vectors as many threads as fill 128 bytes.
struct Requests {
  int64_t vector;
  std::vector<std::vector<int64_t>> groups;
};

void check_indices(const Placed& tile, const Layout& pattern) {
  if (size(tile.layout) > max_elements || size(pattern) > max_elements) {
    throw std::invalid_argument(
        fmt::format("the tile has {} elements and the access {}; each may have at most {}", size(tile.layout),
                    size(pattern), max_elements));
  }
  for (int64_t i = 0; i < size(pattern); ++i) {
    if (pattern(i) < 0 || pattern(i) >= size(tile.layout)) {
      throw std::invalid_argument(fmt::format("access {} reaches index {}, but the tile has {} elements",
                                              to_string(pattern), pattern(i), size(tile.layout)));
    }
  }
}

Requests requests_of(const Placed& tile, const Access& access) {
  const Layout& pattern = access.pattern;
  check_element_bytes(access.element_bytes);
  check_indices(tile, pattern);
  const int64_t threads = size(mode(pattern, 0)), vector = size(detail::mode_or_unit(pattern, 1));
  if (!is_access_size(vector * access.element_bytes)) {
    throw std::invalid_argument(
        fmt::format("a vector of {} elements has {} bytes; a thread moves 1, 2, 4, 8 or 16", vector,
                    vector * access.element_bytes));
  }
  const int64_t group_size = line_bytes / greater<int64_t>(vector * access.element_bytes, bank_bytes);
  Requests requests = {vector};
  for (int64_t first = 0; first < size(pattern); first += threads * vector) {
    for (int64_t thread = 0; thread < threads; ++thread) {
      const int64_t index = pattern(first + thread), start = tile(index);
      for (int64_t element = 0; element < vector; ++element) {
        const int64_t found = tile(pattern(first + thread + element * threads));
        if (start % vector != 0 || found != start + element) {
          throw std::invalid_argument(
              fmt::format("thread {}'s vector of {} elements must be contiguous and aligned, but it starts "
                          "at offset {} and "
                          "its element {} is at {}; use a narrower vector",
                          thread, vector, start, element, found));
        }
      }
      if (thread % group_size == 0) requests.groups.emplace_back();
      requests.groups.back().push_back(tile.offset + tile.layout(index));
    }
  }
  return requests;
}

/// Aligned vectors of one size share all their banks or none, so first words decide.
int ways_of(const std::vector<int64_t>& group, const Swizzle& swizzle, int element_bytes) {
  // Threads that touch one word share a pass.
  const int word_shift = greater(log2_of(bank_bytes) - log2_of(element_bytes), 0);
  std::vector<int64_t> seen;
  std::array<int, bank_count> words_in_bank = {};
  for (const int64_t start : group) {
    const int64_t offset = swizzle(start);
    if (std::ranges::count(seen, offset >> word_shift) > 0) continue;
    seen.push_back(offset >> word_shift);
    ++words_in_bank[bank_of(offset, element_bytes)];
  }
  return std::ranges::max(words_in_bank);
}

}  // namespace

void check_element_bytes(int element_bytes) {
  if (!is_access_size(element_bytes)) {
    throw std::invalid_argument(
        fmt::format("an element of {} bytes must have 1, 2, 4, 8 or 16", element_bytes));
  }
}

int bank_of(int64_t offset, int element_bytes) {
  return static_cast<int>(static_cast<uint64_t>(offset) * element_bytes % line_bytes / bank_bytes);
}

Layout row_per_thread(const Layout& tile, int64_t vector) {
  const int64_t rows = size(mode(tile, 0)), columns = size(tile) / rows;
  if (vector < 1 || columns % vector != 0) {
    throw std::invalid_argument(
        fmt::format("a vector of {} elements must divide the tile's {} columns", vector, columns));
  }
  return make_layout({rows, vector, columns / vector});
}

int conflict_ways(const Placed& tile, const Access& access) {
  int ways = 1;
  for (const auto& group : requests_of(tile, access).groups) {
    ways = greater(ways, ways_of(group, tile.swizzle, access.element_bytes));
  }
  return ways;
}

std::optional<Swizzle> propose_swizzle(const Placed& tile, const Access& access) {
  const Placed unswizzled = {tile.layout, tile.offset};
  const Requests requests = requests_of(unswizzled, access);
  std::vector<int64_t> offsets(size(tile.layout));
  for (int64_t i = 0; i < std::ssize(offsets); ++i) offsets[i] = unswizzled(i);
  const auto storage = std::ranges::minmax(offsets);
  const auto works = [&](const Swizzle& swizzle) {
    return std::ranges::all_of(
               requests.groups,
               [&](const auto& group) { return ways_of(group, swizzle, access.element_bytes) == 1; }) &&
           std::ranges::all_of(
               offsets, [&](int64_t at) { return swizzle(at) >= storage.min && swizzle(at) <= storage.max; });
  };
  if (works({})) return Swizzle{};
  // Bits below a vector's must stay, and bits above a line's choose no bank.
  const int lowest = log2_of(requests.vector), line_bits = log2_of(line_bytes / access.element_bytes);
  for (int bits = 1; lowest + bits <= line_bits; ++bits) {
    for (int base = lowest; base + bits <= line_bits; ++base) {
      for (Swizzle swizzle = {bits, base, bits}; swizzle.valid(); ++swizzle.shift) {
        if (works(swizzle)) return swizzle;
      }
    }
  }
  return std::nullopt;
}

std::string conflict_report(const Placed& tile, const Access& access) {
  const int ways = conflict_ways(tile, access);
  const std::string subject = "access " + to_string(access.pattern);
  if (ways == 1) return subject + " has no bank conflict\n";
  const std::string verdict = fmt::format("{} has {}-way bank conflicts\n", subject, ways);
  const std::optional<Swizzle> swizzle = propose_swizzle(tile, access);
  if (!swizzle) return verdict + "no swizzle removes them; pad the rows or change the access\n";
  std::string cure = fmt::format("conflict-free: {}\n", to_text(Placed{tile.layout, tile.offset, *swizzle}));
  if (swizzle->bits > 0) {
    const Swizzle on_bytes = {swizzle->bits, swizzle->base + log2_of(access.element_bytes), swizzle->shift};
    cure += fmt::format("on byte offsets: {}\n", to_text(on_bytes));
  }
  return verdict + cure;
}

}  // namespace kukri::layout
