// Two views share a byte if a sum of bounded multiples of their strides reaches the distance between them.
#include "ops/overlap.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <span>

#include "base/refuse.hpp"

namespace kukri::ops {
namespace {

/// From 0 to `most` times `stride`.
struct Term {
  int64_t stride;
  int64_t most;
};

/// The search is NP-hard, though ordinary views end it in a few steps. Out of budget, it answers yes.
bool search(std::span<const Term> terms, int64_t target, int& budget) {
  if (terms.empty()) return target == 0;
  int64_t rest = 0;
  int64_t divisor = terms[0].stride;
  for (const Term& term : terms.subspan(1)) {
    rest += term.stride * term.most;
    divisor = std::gcd(divisor, term.stride);
  }
  if (target < 0 || target % divisor != 0) return false;
  const auto [stride, most] = terms[0];
  for (int64_t times = ceil_div(std::max<int64_t>(target - rest, 0), stride);
       times <= std::min(most, target / stride); ++times) {
    --budget;
    if (budget < 0 || search(terms.subspan(1), target - times * stride, budget)) return true;
  }
  return false;
}

bool reachable(std::vector<Term> terms, int64_t target) {
  std::erase_if(terms, [](const Term& term) { return term.stride == 0 || term.most == 0; });
  std::ranges::sort(terms, std::greater(), &Term::stride);
  for (size_t i = terms.size(); i-- > 1;) {
    if (terms[i].stride != terms[i - 1].stride) continue;
    terms[i - 1].most += terms[i].most;
    terms.erase(terms.begin() + static_cast<ptrdiff_t>(i));
  }
  int budget = 1 << 20;
  return search(terms, target, budget);
}

bool share_bytes(const View& x, const View& y) {
  const auto address = [](const View& view) { return reinterpret_cast<intptr_t>(view.data); };
  const Span x_span = span_of(x);
  const Span y_span = span_of(y);
  // Counting x's bytes up from its first and y's down from its last makes every term positive.
  const int64_t distance = address(y) + y_span.end - 1 - (address(x) + x_span.first);
  if (distance < 0 || address(x) + x_span.end <= address(y) + y_span.first) return false;
  std::vector<Term> terms;
  for (const View* view : {&x, &y}) {
    const int bytes = bytes_of(view->dtype);
    terms.push_back({1, bytes - 1});
    for (int axis = 0; axis < view->rank(); ++axis)
      terms.push_back({std::abs(view->strides[axis]) * bytes, view->shape[axis] - 1});
  }
  return reachable(std::move(terms), distance);
}

/// Two indices meet if their difference, whose first nonzero axis may be taken as positive, has offset zero.
bool overlaps_itself(const View& view) {
  std::array<Term, max_rank> axes{};
  int count = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1) axes[count++] = {std::abs(view.strides[axis]), view.shape[axis] - 1};
  }
  std::ranges::sort(axes, [](const Term& x, const Term& y) {
    return std::pair(x.most == 0, x.stride) < std::pair(y.most == 0, y.stride);
  });
  int64_t reach = 0;
  for (int i = 0; i < count; reach += axes[i].stride * axes[i].most, ++i) {
    if (axes[i].stride > reach) continue;
    std::vector<Term> terms{{axes[i].stride, axes[i].most - 1}};
    for (int j = 0; j < i; ++j) terms.push_back({axes[j].stride, 2 * axes[j].most});
    if (reachable(std::move(terms), reach - axes[i].stride)) return true;
  }
  return false;
}

/// Whether each element of `operand`, broadcast, lies exactly on the same element of `output`.
bool in_place(const View& output, const View& operand) {
  if (output.data != operand.data || bytes_of(output.dtype) != bytes_of(operand.dtype)) return false;
  for (int axis = 0; axis < output.rank(); ++axis) {
    const int its = axis + operand.rank() - output.rank();
    if (output.shape[axis] > 1 &&
        (its < 0 || operand.shape[its] == 1 || operand.strides[its] != output.strides[axis]))
      return false;
  }
  return true;
}

}  // namespace

bool has_elements(const View& view) { return std::ranges::find(view.shape, 0) == view.shape.end(); }

Span span_of(const View& view) {
  const int bytes = bytes_of(view.dtype);
  Span span{0, bytes};
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t reach = (view.shape[axis] - 1) * view.strides[axis] * bytes;
    (reach < 0 ? span.first : span.end) += reach;
  }
  return span;
}

void check_overlaps(const Call& call) {
  for (const Argument& output : call.arguments) {
    if (!output.written() || !has_elements(output.view)) continue;
    if (overlaps_itself(output.view)) {
      base::refuse(
          "{} has shape {} and strides {}, so it overlaps itself. Give each element a place of its own.",
          output.label(), to_string(output.view.shape), to_string(output.view.strides));
    }
    for (const Argument& other : call.arguments) {
      if (&other == &output || output.view.data == nullptr || other.view.data == nullptr ||
          !has_elements(other.view))
        continue;
      if (output.role == Argument::Role::output && other.role == Argument::Role::operand &&
          in_place(output.view, other.view))
        continue;
      if (share_bytes(output.view, other.view)) {
        base::refuse("{} overlaps {}. Write to another array, or pass a copy of {}.", output.label(),
                     other.label(), other.label());
      }
    }
  }
}

}  // namespace kukri::ops
