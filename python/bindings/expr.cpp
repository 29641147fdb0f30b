#include "expr.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <fmt/format.h>

#include "arrays.hpp"

namespace kukri::python {
namespace {

using namespace nb::literals;

constexpr std::string_view operand_name = "an operand of the epilogue";

/// What `build` makes of the expressions for `objects`.
template <class Objects, class Build>
OwningExpr combine(const Objects& objects, const Build& build) {
  std::vector<Expr> arguments;
  arguments.reserve(objects.size());
  nb::list owners;
  for (const nb::handle object : objects) {
    OwningExpr argument = to_expr(object, operand_name);
    arguments.push_back(std::move(argument.expr));
    if (argument.owners.is_valid()) owners.append(argument.owners);
  }
  return {build(arguments), std::move(owners)};
}

template <class Objects = std::initializer_list<nb::handle>>
OwningExpr apply_to(std::string_view operation, const Objects& objects) {
  return combine(objects, [&](const std::vector<Expr>& arguments) { return apply(operation, arguments); });
}

template <class Build>
OwningExpr transform(nb::handle object, const Build& build) {
  OwningExpr x = to_expr(object, operand_name);
  return {build(x.expr), std::move(x.owners)};
}

struct Operator {
  const char* operation;
  const char* method;
  const char* swapped_method;  ///< The method that is `operation` of its arguments exchanged.
};

constexpr Operator operators[] = {
    {"add", "__add__", "__radd__"},      {"subtract", "__sub__", "__rsub__"},
    {"multiply", "__mul__", "__rmul__"}, {"divide", "__truediv__", "__rtruediv__"},
    {"power", "__pow__", "__rpow__"},    {"logical_and", "__and__", "__rand__"},
    {"logical_or", "__or__", "__ror__"}, {"less", "__lt__", "__gt__"},
    {"less_equal", "__le__", "__ge__"},  {"equal", "__eq__", nullptr},
    {"not_equal", "__ne__", nullptr},
};

void bind_operators(nb::class_<OwningExpr>& type) {
  for (const Operator& entry : operators) {
    const std::string_view operation = entry.operation;
    type.def(
        entry.method, [operation](nb::handle x, nb::handle y) { return apply_to(operation, {x, y}); },
        "other"_a.none());
    if (entry.swapped_method == nullptr) continue;
    type.def(
        entry.swapped_method, [operation](nb::handle y, nb::handle x) { return apply_to(operation, {x, y}); },
        "other"_a.none());
  }
  type.def("__neg__", [](nb::handle x) { return apply_to("negative", {x}); })
      .def("__pos__", [](const OwningExpr& x) { return x; })
      .def("__abs__", [](nb::handle x) { return apply_to("abs", {x}); })
      .def("__invert__", [](nb::handle x) { return apply_to("logical_not", {x}); });
}

/// Protocols that would need an expression's values, which exist only in the kernel.
void bind_refusals(nb::class_<OwningExpr>& type) {
  const auto refuse = [&](const char* method, const char* message) {
    type.def(method, [message](const OwningExpr& self, const nb::args&, const nb::kwargs&) {
      throw nb::type_error(fmt::format(fmt::runtime(message), to_string(self.expr)).c_str());
    });
  };
  refuse(
      "__bool__",
      "{} has no value until the kernel runs, so Python's `if`, `and`, `or`, `not`, max() and min() cannot "
      "test it. Write kukri.where(condition, x, y), &, |, ~, kukri.maximum or kukri.minimum.");
  refuse("__float__",
         "{} has no value until the kernel runs, so float() and the math module cannot take it. Write "
         "Kukri's functions, such as kukri.exp.");
  refuse("__getitem__",
         "{} cannot be indexed. Slice the arrays before the call, or mask with kukri.where and "
         "kukri.row_index or kukri.column_index. To use a reduction's result, return it and pass it to a "
         "second call, or write kukri.reduce_groups.");
  refuse("__array__",
         "{} is no array, so NumPy cannot compute with it. Write Kukri's functions, such as "
         "kukri.where.");
}

}  // namespace

OwningExpr to_expr(nb::handle object, std::string_view name) {
  if (nb::isinstance<OwningExpr>(object)) return nb::cast<const OwningExpr&>(object);
  return std::visit(
      []<class T>(const T& operand) -> OwningExpr {
        if constexpr (std::is_same_v<T, Array>) {
          return {operand.view(), operand.owner()};
        } else {
          return {operand, {}};
        }
      },
      to_operand(object, name));
}

void bind_expr(nb::module_& module) {
  nb::class_<OwningExpr> type(
      module, "Expr",
      "A value in an epilogue. Operators and Kukri's functions combine it with arrays and numbers.");
  type.def_prop_ro("shape", [](const OwningExpr& self) { return to_tuple(self.expr.shape()); })
      .def(
          "astype",
          [](const OwningExpr& self, nb::handle dtype) {
            return OwningExpr{self.expr.astype(to_dtype(dtype, "astype's dtype")), self.owners};
          },
          "dtype"_a, "Rounds to a torch or NumPy type, or one named as \"bf16\" is. Integers saturate.")
      .def("__repr__", [](const OwningExpr& self) { return "<kukri.Expr " + to_string(self.expr) + ">"; });
  bind_operators(type);
  bind_refusals(type);

  nb::class_<Function>(module, "Function",
                       "An elementwise function of your own, from floats to a float, in device C++:\n\n"
                       "    softsign = Function(\"softsign\", [\"x\"], \"return x / (1 + fabsf(x));\")")
      .def(nb::init<std::string, std::vector<std::string>, std::string>(), "name"_a, "parameters"_a, "body"_a)
      .def("__call__", [](const Function& self, const nb::args& objects) {
        return combine(objects, [&](const std::vector<Expr>& arguments) { return self.call(arguments); });
      });

  module.def("apply", apply_to<nb::args>);
  module.def("quantize_groups", [](nb::handle x, nb::handle dtype) {
    const OwningExpr given = to_expr(x, operand_name);
    const auto [values, scales] = quantize_groups(given.expr, to_dtype(dtype, "dtype"));
    return nb::make_tuple(OwningExpr{values, given.owners}, OwningExpr{scales, given.owners});
  });
  module.def("row_index", [](nb::handle like) { return transform(like, row_index); });
  module.def("column_index", [](nb::handle like) { return transform(like, column_index); });
  module.def("reduce", [](std::string_view reduction, nb::handle x, const std::vector<int>& axes) {
    return transform(x, [&](const Expr& value) { return reduce(reduction, value, axes); });
  });
  module.def("reduce_groups", [](std::string_view reduction, nb::handle x, int columns) {
    return transform(x, [&](const Expr& value) { return reduce_groups(reduction, value, columns); });
  });
}

}  // namespace kukri::python
