// Lists of products, and the status of grouped ones. Other grouped products are calls of matmul's kind.
#include "kukri/grouped.hpp"

#include <nanobind/stl/string.h>

#include "base/refuse.hpp"
#include "call.hpp"
#include "expr.hpp"

namespace kukri::python {
namespace {

/// The first product gives the options and the result's type.
nb::list run_list(const nb::args& given) {
  const Arguments lists = Arguments::of(given);
  Arguments first = lists;
  const nb::object a = lists.a[0], b = lists.b[0],
                   c = lists.c.is_none() ? nb::none() : nb::object(lists.c[0]);
  first.a = a;
  first.b = b;
  first.c = c;
  first.out = Py_None;
  return Call(first).run_list(lists);
}

std::string take_status(nb::handle like) {
  const Array array(like, "like");
  if (!array.on_gpu()) return "";
  return take_group_status(fmt::format("cuda:{}", array.gpu()), array.stream());
}

}  // namespace

nb::list Call::run_list(const Arguments& lists) && {
  const Store& result = gemm_.stores[0];
  if (gemm_.stores.size() > 1 || gemm_.b.size() > 1 || result.to.shape != gemm_.accumulator().shape())
    base::refuse("each product of a list has one b and one result, of the product's shape.");
  std::vector<Product> products(nb::len(lists.a));
  std::vector<Array> outputs;
  for (size_t i = 0; i < products.size(); ++i) {
    const auto read = [&](nb::handle list, std::string_view name, Array::Use use = Array::Use::read) {
      return Array(list[i], fmt::format("{}[{}]", name, i), use);
    };
    const View a = keep(read(lists.a, "a")), b = keep(read(lists.b, "b"));
    if (a.rank() != 2 || b.rank() != 2)
      base::refuse("a[{0}] has shape {1} and b[{0}] has shape {2}. A list holds matrices.", i,
                   to_string(a.shape), to_string(b.shape));
    outputs.push_back(lists.out.is_none() ? a_.empty({a.shape[0], b.shape[1]}, result.to.dtype)
                                          : read(lists.out, "out", Array::Use::write));
    products[i] = {a, b, outputs.back().view()};
    if (!lists.c.is_none()) products[i].c = keep(read(lists.c, "c"));
  }
  gemm_.options.c.reset();
  use_framework();
  {
    const nb::gil_scoped_release unlocked;
    gemm_list(products, gemm_.options, [&](const Expr& acc) {
      const nb::gil_scoped_acquire gil;
      return trace(lists.epilogue, {acc})[0];
    });
  }
  nb::list results;
  for (const Array& output : outputs) {
    if (!lists.out.is_none()) output.mark_written();
    results.append(output.owner());
  }
  return results;
}

void bind_grouped(nb::module_& module) {
  module.def("matmul_list", run_list);
  module.def("take_group_status", take_status);
  module.def("per_group", [](nb::handle operand) {
    const Array array(operand, "per_group's operand");
    return OwningExpr{per_group(array.view()), array.owner()};
  });
}

}  // namespace kukri::python
