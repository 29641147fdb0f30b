#include "ops/call_builder.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/refuse.hpp"
#include "ops/node.hpp"

namespace kukri::ops {
namespace {

using base::refuse;
using plan::Domain;
using Kind = plan::Action::Kind;
using Role = Argument::Role;

constexpr size_t most_arguments = 32;
constexpr double most_span_bytes = 0x1p56;

void check_view(const Argument& argument) {
  const View& view = argument.view;
  if (view.packed != nullptr)
    refuse("{} is a packed weight, which can only be a product's b. Unpack it.", argument.label());
  if (view.strides.size() != view.rank()) {
    refuse("{} has shape {} but strides {}. Give one for each axis.", argument.label(), to_string(view.shape),
           to_string(view.strides));
  }
  double span = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] < 0 || view.shape[axis] > most_extent) {
      refuse("{} has shape {}, but an extent is from 0 to {}.", argument.label(), to_string(view.shape),
             most_extent);
    }
    span += double(std::max<int64_t>(view.shape[axis] - 1, 0)) * std::abs(double(view.strides[axis]));
  }
  const int bytes = bytes_of(view.dtype);
  if (span * bytes > most_span_bytes)
    refuse("{} has strides {}, which reach past any memory.", argument.label(), to_string(view.strides));
  if (reinterpret_cast<uintptr_t>(view.data) % bytes != 0) {
    refuse("{} starts at {}, which is not aligned to its {}-byte elements. Copy it.", argument.label(),
           view.data, bytes);
  }
  if (argument.written() && view.read_only)
    refuse("{} is read-only, so cannot receive a result.", argument.label());
}

}  // namespace

std::string Argument::label() const { return number < 0 ? name : fmt::format("{}[{}]", name, number); }

int CallBuilder::add_argument(const Argument& argument) {
  check_view(argument);
  if (call.arguments.size() == most_arguments)
    refuse("the call has more than {} arrays. Split it into several.", most_arguments);
  call.arguments.push_back(argument);
  return static_cast<int>(call.arguments.size()) - 1;
}

void CallBuilder::require_broadcast(std::string_view what, const Axes& shape) const {
  if (broadcast(call.shape, shape) != call.shape) {
    refuse("{} has shape {}, which does not broadcast to the product's {}.{}", what, to_string(shape),
           to_string(call.shape),
           call.grouping ? " For values that each group has its own of, use per_group." : "");
  }
}

int CallBuilder::add_step(plan::Step step) {
  const size_t at = std::ranges::find(call.steps, step) - call.steps.begin();
  if (at == call.steps.size()) call.steps.push_back(std::move(step));
  return static_cast<int>(at);
}

Number CallBuilder::real_number(double value) const {
  return call.wide() ? Number{.wide = value} : Number{.real = static_cast<float>(value)};
}

int CallBuilder::add_number(Number number, plan::Domain domain) {
  call.numbers.push_back(number);
  return add_step(
      {{.kind = Kind::number, .domain = domain, .index = static_cast<int>(call.numbers.size()) - 1}});
}

int CallBuilder::add_operand(const View& view, const char* name, int number, Role role) {
  const int index = add_argument({view, role, name, number});
  return as_stored(
      view, add_step({{.kind = Kind::operand, .domain = plan::domain_of(view.dtype), .index = index}}));
}

int CallBuilder::as_stored(const View& view, int step) {
  if (!view.conjugated || call.steps[step].domain != Domain::complex) return step;
  return add_step(
      {{.kind = Kind::apply, .domain = Domain::complex, .operation = &plan::find_operation("conj")}, {step}});
}

}  // namespace kukri::ops
