#include "ops/recent.hpp"

#include <array>

#include "ops/factors.hpp"
#include "ops/node.hpp"

namespace kukri::ops {
namespace {

/// Whether the call's three views, its alpha and its config are all that flattening reads.
bool is_plain_product(const Gemm& gemm) {
  const Options& options = gemm.options;
  if (gemm.b.size() != 1 || gemm.stores.size() != 1 || gemm.convolution || gemm.groups || options.c ||
      options.beta || options.scale_a || options.scale_b || options.second_scale_b || options.alpha.view ||
      options.alpha.imaginary != 0 || gemm.b[0].packed != nullptr)
    return false;
  const plan::Node& value = *gemm.stores[0].value.node();
  return value.kind == plan::Action::Kind::accumulator && value.index == 0 && !value.stored_as &&
         !value.by_spans && value.shape == gemm.stores[0].to.shape &&
         value.domain == sums_domain(gemm.a, options);
}

bool lies_alike(const View& x, const View& y) {
  const auto misalignment = [](const View& view) { return reinterpret_cast<uintptr_t>(view.data) % 16; };
  return x.dtype == y.dtype && x.shape == y.shape && x.strides == y.strides && x.read_only == y.read_only &&
         x.conjugated == y.conjugated && x.packed == y.packed && misalignment(x) == misalignment(y);
}

std::unique_ptr<PlannedCall>& slot_of(const Gemm& gemm) {
  constexpr int slot_bits = 6;
  thread_local std::array<std::unique_ptr<PlannedCall>, 1 << slot_bits> slots;
  uint64_t hash = 0;
  for (const Axes* axes : {&gemm.a.shape, &gemm.a.strides, &gemm.b[0].shape, &gemm.b[0].strides}) {
    for (const int64_t value : *axes) hash = (hash + value) * 0x9e3779b97f4a7c15;
  }
  return slots[hash >> (64 - slot_bits)];
}

}  // namespace

std::unique_ptr<PlannedCall> recall(const Gemm& gemm) {
  if (is_plain_product(gemm)) {
    std::unique_ptr<PlannedCall> planned = std::move(slot_of(gemm));
    const std::array views{&gemm.a, gemm.b.data(), &gemm.stores[0].to};
    bool alike =
        planned && planned->alpha == gemm.options.alpha.value && planned->config == gemm.options.config;
    for (size_t i = 0; alike && i < views.size(); ++i) {
      View& view = planned->call.arguments[i].view;
      alike = lies_alike(view, *views[i]);
      view.data = views[i]->data;
    }
    if (alike) return planned;
  }
  return std::make_unique<PlannedCall>(
      PlannedCall{.call = flatten(gemm), .config = gemm.options.config, .alpha = gemm.options.alpha.value});
}

void remember(const Gemm& gemm, std::unique_ptr<PlannedCall> planned) {
  if (is_plain_product(gemm)) slot_of(gemm) = std::move(planned);
}

}  // namespace kukri::ops
