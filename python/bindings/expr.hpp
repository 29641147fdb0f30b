// Epilogue expressions in Python.
#pragma once

#include <string_view>

#include "bindings.hpp"
#include "kukri/expr.hpp"

namespace kukri::python {

/// An Expr holds only views, so this keeps their arrays alive: an epilogue may make temporary ones.
struct OwningExpr {
  Expr expr;
  nb::object owners;
};

/// An expression, an array or a number. `name` says what it is for, in errors.
OwningExpr to_expr(nb::handle object, std::string_view name);

}  // namespace kukri::python
