// A list of products. One call on typical matrices is planned and compiled, and a table gives it the real
// ones.
#include <algorithm>
#include <bit>
#include <cmath>

#include "base/refuse.hpp"
#include "base/trace.hpp"
#include "device/device.hpp"
#include "kukri/grouped.hpp"
#include "ops/call.hpp"
#include "ops/overlap.hpp"

namespace kukri {
namespace {

using base::refuse;
using ops::Argument;
using Role = Argument::Role;

constexpr int64_t most_products = int64_t{1} << 20;

void check_product(const Product& product, const Product& first, Options options) {
  for (const View* view : {&product.a, &product.b}) {
    if (view->rank() != 2 || view->packed != nullptr)
      refuse("{} has shape {}, and must be a plain matrix.", view == &product.a ? 'a' : 'b',
             to_string(view->shape));
  }
  const auto kinds = [](const Product& each) {
    const auto kind = [](const View& view) { return 2 * int(view.dtype) + int{view.conjugated}; };
    return std::array{kind(each.a), kind(each.b), kind(each.d), each.c ? kind(*each.c) : -1};
  };
  if (kinds(product) != kinds(first))
    refuse("its types, conjugation or having a c differ from the first's. Make them alike.");
  if (product.pointers.value_or(0) < 0 || product.pointers.value_or(0) > ops::most_extent)
    refuse("pointers = {}, but must be from 0 to {}.", product.pointers.value_or(0), ops::most_extent);
  Product checked = product;
  for (View* view : {&checked.a, &checked.b, &checked.d, checked.c ? &*checked.c : &checked.d}) {
    if (product.pointers) view->data = nullptr;
  }
  for (const View* view : {&product.a, &product.b, &product.d, product.c ? &*product.c : &product.d}) {
    if (view->data == nullptr && ops::has_elements(*view) && product.pointers != 0)
      refuse("an array has shape {} but a null pointer.", to_string(view->shape));
  }
  options.c = checked.c;
  ops::check_overlaps(ops::flatten(Gemm(checked.a, checked.b, checked.d, std::move(options))));
}

/// A GPU cannot read an array of pointers that is on the host.
std::vector<Product> without_host_pointers(const std::vector<Product>& products, const Options& options) {
  const bool emulated = options.device.starts_with("emulator") || !device::has_gpu();
  std::vector<Product> result;
  for (const Product& product : products) {
    if (product.pointers == 0 || !ops::has_elements(product.d)) continue;
    if (!product.pointers || emulated || device::ordinal_of(product.d.data)) {
      result.push_back(product);
      continue;
    }
    for (int64_t i = 0; i < *product.pointers && std::ssize(result) <= most_products; ++i) {
      Product& one = result.emplace_back(product);
      one.pointers.reset();
      const auto follow = [&](View& view) {
        if (view.data != nullptr && device::ordinal_of(view.data))
          refuse("some arrays of pointers are on the host, and some on a GPU. Put them in one place.");
        if (view.data != nullptr) view.data = static_cast<void* const*>(view.data)[i];
      };
      for (View* view : {&one.a, &one.b, &one.d}) follow(*view);
      if (one.c) follow(*one.c);
    }
  }
  if (std::ssize(result) > most_products)
    refuse("the list has more than {} products. Split it, or pass arrays of pointers on the device.",
           most_products);
  return result;
}

/// With the contiguous axis that all of them share, if there is one.
View stand_in(const std::vector<Product>& products, View Product::* which, int64_t rows, int64_t columns) {
  const auto all_along = [&](int axis) {
    return std::ranges::all_of(products, [&](const Product& product) {
      return (product.*which).shape[axis] <= 1 || (product.*which).strides[axis] == 1;
    });
  };
  View view = products[0].*which;
  view.data = nullptr;
  view.shape = {rows, columns};
  view.strides = all_along(1) ? Axes{columns, 1} : all_along(0) ? Axes{1, rows} : Axes{2 * columns, 2};
  return view;
}

/// Large products count most. Powers of two let many lists share a plan.
ops::Call typical_call(const std::vector<Product>& products, Options options,
                       const std::function<Expr(const Expr&)>& epilogue) {
  double area = 0, m = 0, n = 0, k = 0;
  for (const Product& product : products) {
    const double own =
        double(product.d.shape[0]) * double(product.d.shape[1]) * double(product.pointers.value_or(1));
    area += own;
    m += own * double(product.d.shape[0]);
    n += own * double(product.d.shape[1]);
    k += own * double(product.a.shape[1]);
  }
  const auto near = [](double value, double least) {
    return int64_t{1} << std::lround(std::log2(std::clamp(value, least, 0x1p20)));
  };
  const int64_t rows = near(m / area, 16), columns = near(n / area, 16), depth = near(k / area, 16);
  if (const auto& c = products[0].c) {
    options.c = View(nullptr, c->dtype, {rows, columns}, {2 * columns, 2});
    options.c->conjugated = c->conjugated;
  }
  const View d = stand_in(products, &Product::d, rows, columns);
  ops::Call call = ops::flatten(Gemm(
      stand_in(products, &Product::a, rows, depth), stand_in(products, &Product::b, depth, columns),
      [&](const Expr& acc) { return store(d, epilogue ? epilogue(acc) : acc); }, std::move(options)));
  call.grouping = {.form = plan::Grouping::Form::list,
                   .count = static_cast<int>(near(area / double(rows * columns), 1)),
                   .records = static_cast<int>(std::bit_ceil(products.size()))};
  for (int i = 2; i + 1 < std::ssize(call.arguments); ++i) {
    const Argument& argument = call.arguments[i];
    if (argument.label() == "c") {
      call.grouping.c_array = i;
    } else if (!std::ranges::all_of(argument.view.shape, [](int64_t extent) { return extent == 1; })) {
      refuse("{} has shape {}, and in a list must have one element. For a bias, give each product a c.",
             argument.label(), to_string(argument.view.shape));
    }
  }
  return call;
}

/// Each product has been checked by itself. In the order of their addresses, only neighbours can meet.
void check_overlaps_between(const ops::Call& call) {
  struct Placed {
    intptr_t first, end;
    const Argument* argument;
  };
  std::vector<Placed> arrays;
  const auto add = [&](int index) {
    const Argument& argument = call.arguments[index];
    if (argument.view.data == nullptr || !ops::has_elements(argument.view)) return;
    const auto [first, end] = ops::span_of(argument.view);
    const auto at = reinterpret_cast<intptr_t>(argument.view.data);
    arrays.push_back({at + first, at + end, &argument});
  };
  for (int index = 0; index < call.list[0].a; ++index) add(index);
  for (const ops::Listed& product : call.list) {
    if (product.pointers) continue;
    for (const int index : {product.a, product.b, product.d}) add(index);
    if (product.c >= 0 && call.arguments[product.c].view.data != call.arguments[product.d].view.data)
      add(product.c);
  }
  std::ranges::sort(arrays, {}, &Placed::first);
  std::vector<const Placed*> inputs, outputs;  // Those that may reach as far as the next array.
  for (const Placed& array : arrays) {
    const auto meet = [&](std::vector<const Placed*>& earlier) {
      std::erase_if(earlier, [&](const Placed* other) { return other->end <= array.first; });
      for (const Placed* other : earlier)
        ops::check_overlaps({.arguments = {*array.argument, *other->argument}});
    };
    meet(outputs);
    if (array.argument->written()) meet(inputs);
    (array.argument->written() ? outputs : inputs).push_back(&array);
  }
}

}  // namespace

void gemm_list(const std::vector<Product>& given, const Options& options,
               const std::function<Expr(const Expr&)>& epilogue) {
  const base::ProfilerRange range("gemm_list");
  if (options.c) refuse("c is given for the whole list. Give each product its own.");
  for (size_t i = 0; i < given.size(); ++i) {
    try {
      check_product(given[i], given[0], options);
    } catch (const std::invalid_argument& error) {
      refuse("product {} of the list: {}", i, error.what());
    }
  }
  const std::vector<Product> products = without_host_pointers(given, options);
  if (products.empty()) return;
  ops::Call call = typical_call(products, options, epilogue);
  for (int i = 0; i < std::ssize(products); ++i) {
    const Product& product = products[i];
    const auto add = [&](const View& view, const char* name, Role role = Role::factor) {
      call.arguments.push_back({view, role, name, i});
      return static_cast<int>(call.arguments.size()) - 1;
    };
    call.list.push_back({add(product.a, "a"), add(product.b, "b"), product.c ? add(*product.c, "c") : -1,
                         add(product.d, "out", Role::output), product.pointers});
  }
  check_overlaps_between(call);
  ops::launch(std::move(call), options);
}

}  // namespace kukri
