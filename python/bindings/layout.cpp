// kukri.Layout and kukri.Swizzle. Every function of layout expressions is also a function here, and a method.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <new>
#include <vector>

#include "layout/banks.hpp"
#include "layout/functions.hpp"
#include "layout/parser.hpp"
#include "layout/views.hpp"

namespace kukri::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using namespace kukri::layout;

// Past this a picture is too large to read, and a notebook shows the text.
constexpr int64_t largest_drawn_in_notebook = 4096;

/// What a notebook displays, and `print` shows as a table.
struct Drawing {
  Picture picture;
};

int64_t to_integer(nb::handle object) {
  int64_t value = 0;
  if (!nb::try_cast(nb::int_(object), value) || value == whole_mode) {
    throw std::invalid_argument(std::string(nb::str(object).c_str()) + " overflows 64 bits");
  }
  return value;
}

Value to_value(nb::handle object, int depth = 0) {
  if (depth > Layout::max_depth) {
    throw std::invalid_argument(to_string(LayoutFault{LayoutError::nested_deeper_than_A, Layout::max_depth}));
  }
  if (object.is_none()) return IntTuple(whole_mode);
  if (nb::isinstance<Placed>(object)) return nb::cast<Placed>(object);
  if (nb::isinstance<Swizzle>(object)) return nb::cast<Swizzle>(object);
  if (nb::isinstance<nb::str>(object)) return evaluate(nb::cast<std::string>(object));
  if (PyIndex_Check(object.ptr())) return IntTuple(to_integer(object));
  if (!nb::isinstance<nb::tuple>(object) && !nb::isinstance<nb::list>(object)) {
    throw WrongKind(std::string("expected a Layout, Swizzle, str, int, tuple, list or None, but got ") +
                    nb::inst_name(object).c_str());
  }
  std::vector<Value> items;
  for (const nb::handle item : object) items.push_back(to_value(item, depth + 1));
  return nb::isinstance<nb::list>(object) ? tiler_of(items) : tuple_of(items);
}

nb::object tuple_to_python(const IntTuple& tuple) {
  if (detail::is_leaf(tuple.nest)) return nb::int_(tuple.nest.leaves[0].extent);
  nb::list items;
  for (int i = 0; i < rank(tuple.nest); ++i) items.append(tuple_to_python(shape_of(mode(tuple.nest, i))));
  return nb::tuple(items);
}

/// Functions give only integers, tuples and layouts.
nb::object call(const layout::Function& function, std::vector<Value> arguments, const nb::args& more = {}) {
  for (const nb::handle argument : more) arguments.push_back(to_value(argument));
  const Value result = function(arguments);
  const auto* tuple = std::get_if<IntTuple>(&result);
  return tuple ? tuple_to_python(*tuple) : nb::cast(as_placed(result));
}

Placed construct(nb::handle shape, nb::handle stride) {
  std::vector<Value> arguments = {to_value(shape)};
  if (!stride.is_none()) arguments.push_back(to_value(stride));
  const bool made = arguments.size() == 1 && !std::holds_alternative<IntTuple>(arguments[0]);
  return as_placed(made ? arguments[0] : function_named("make_layout")(arguments));
}

nb::object at(const Placed& self, const nb::args& indices) {
  const IntTuple where = as_coordinate(indices.size() == 1 ? to_value(indices[0]) : to_value(indices));
  return call(function_named(keeps_a_mode(where) ? "slice" : "offset_at"), {self, where});
}

Access access_of(const Placed& tile, int element_bytes, nb::handle pattern, int vector) {
  if (pattern.is_none()) return {row_per_thread(tile.layout, vector), element_bytes};
  if (vector != 1)
    throw std::invalid_argument("give access or vector: an access's second mode is its vector");
  return {as_plain(to_value(pattern)), element_bytes};
}

void bind_algebra(nb::module_& algebra, nb::class_<Placed>& type) {
  for (const layout::Function& function : functions()) {
    const std::string_view name = function.name;
    const std::string usage = std::string(name) + "(" + function.parameters + ")";
    algebra.def(
        function.name, [&function](const nb::args& args) { return call(function, {}, args); }, usage.c_str());
    if (name == "shape" || name == "stride" || name == "size" || name == "cosize" || name == "rank") {
      type.def_prop_ro(function.name, [&function](const Placed& self) { return call(function, {self}); });
    } else if (name != "make_layout") {
      type.def(
          function.name,
          [&function](const Placed& self, const nb::args& args) { return call(function, {self}, args); },
          usage.c_str());
    }
  }
}

void bind_pictures(nb::module_& algebra, nb::class_<Placed>& type) {
  nb::class_<Drawing>(algebra, "Drawing", "Prints as a table, and draws itself in a notebook.")
      .def("__repr__", [](const Drawing& self) { return as_table(self.picture); })
      .def("svg", [](const Drawing& self) { return as_svg(self.picture); })
      .def("_repr_svg_", [](const Drawing& self) { return as_svg(self.picture); });
  algebra.def(
      "draw_mma", [](const std::string& atom) { return Drawing{mma_view(atom)}; }, "atom"_a,
      "The thread and value that hold each element of an MMA atom's operands.");
  type.def(
          "draw", [](const Placed& self) { return Drawing{{offset_view(self)}}; }, "The offsets.")
      .def(
          "draw_partition",
          [](const Placed& self, nb::handle threads, nb::handle projection) {
            return Drawing{{partition_view(self.layout, as_plain(to_value(threads)),
                                           as_integers(to_value(projection)))}};
          },
          "threads"_a, "projection"_a = 1, "The thread and value that get each element.")
      .def(
          "draw_banks",
          [](const Placed& self, int element_bytes) { return Drawing{{bank_view(self, element_bytes)}}; },
          "element_bytes"_a, "The shared-memory bank of each element.")
      .def("_repr_svg_", [](const Placed& self) -> std::optional<std::string> {
        if (size(self.layout) > largest_drawn_in_notebook) return std::nullopt;
        return as_svg({offset_view(self)});
      });
}

void bind_conflicts(nb::class_<Placed>& type) {
  type.def(
          "conflict_ways",
          [](const Placed& self, int element_bytes, nb::handle access, int vector) {
            return conflict_ways(self, access_of(self, element_bytes, access, vector));
          },
          "element_bytes"_a, "access"_a = nb::none(), "vector"_a = 1,
          "The worst bank conflict of an access to this tile; 1 means none.")
      .def(
          "propose_swizzle",
          [](const Placed& self, int element_bytes, nb::handle access, int vector) {
            return propose_swizzle(self, access_of(self, element_bytes, access, vector));
          },
          "element_bytes"_a, "access"_a = nb::none(), "vector"_a = 1,
          "The smallest swizzle that frees an access of bank conflicts, or None.");
}

/// A value's text says all about it, so it serves comparison, hashing and pickling.
template <class T>
void bind_value_protocol(nb::class_<T>& type) {
  type.def("__str__", [](const T& self) { return to_text(self); })
      .def(
          "__eq__", [](const T& self, const T& other) { return to_text(self) == to_text(other); },
          nb::is_operator())
      .def("__hash__", [](const T& self) { return std::hash<std::string>()(to_text(self)); })
      .def("__getstate__", [](const T& self) { return to_text(self); })
      .def("__setstate__",
           [](T& self, const std::string& text) { new (&self) T(std::get<T>(evaluate(text))); });
}

void bind_swizzle(nb::module_& module) {
  nb::class_<Swizzle> type(module, "Swizzle",
                           "XORs `bits` bits, from bit `base + shift`, onto those from bit `base`.");
  type.def(
          "__init__",
          [](Swizzle* self, int64_t bits, int64_t base, int64_t shift) {
            new (self) Swizzle(checked_swizzle(bits, base, shift));
          },
          "bits"_a, "base"_a, "shift"_a)
      .def_ro("bits", &Swizzle::bits)
      .def_ro("base", &Swizzle::base)
      .def_ro("shift", &Swizzle::shift)
      .def("__call__", [](const Swizzle& self, int64_t offset) { return self(offset); })
      .def("__repr__", [](const Swizzle& self) {
        return nb::str("Swizzle({}, {}, {})").format(self.bits, self.base, self.shift);
      });
  bind_value_protocol(type);
}

void translate_wrong_kind(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const WrongKind& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  }
}

}  // namespace

void bind_layout(nb::module_& module) {
  nb::register_exception_translator(translate_wrong_kind);
  bind_swizzle(module);
  nb::class_<Placed> type(
      module, "Layout",
      "A map from coordinates to offsets: Layout('(4,3):(3,1)'), or Layout((4, 3), (3, 1)).");
  type.def(
          "__init__",
          [](Placed* self, nb::handle shape, nb::handle stride) {
            new (self) Placed(construct(shape, stride));
          },
          "shape"_a, "stride"_a = nb::none())
      .def_ro("offset", &Placed::offset, "Where a slice starts, before any swizzle.")
      .def_ro("swizzle", &Placed::swizzle)
      .def("__call__", at, "The offset of an index or coordinate; or, if it holds None, the slice.")
      .def("__len__", [](const Placed& self) { return rank(self.layout); })
      .def("__getitem__",
           [](const Placed& self, int64_t which) {
             const Layout part = mode(self.layout, which < 0 ? which + rank(self.layout) : which);
             if (part.fault) throw std::out_of_range(to_string(part.fault));
             return Placed{part, self.offset, self.swizzle};
           })
      .def("__repr__", [](const Placed& self) { return "Layout('" + to_text(self) + "')"; });
  bind_value_protocol(type);
  nb::module_ algebra = module.def_submodule("layout_algebra");
  bind_algebra(algebra, type);
  bind_pictures(algebra, type);
  bind_conflicts(type);
}

}  // namespace kukri::python
