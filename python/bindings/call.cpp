#include "call.hpp"

#include <nanobind/stl/string.h>

#include <fmt/format.h>

#include "config.hpp"
#include "expr.hpp"
#include "kukri/conv.hpp"
#include "kukri/packed.hpp"
#include "ops/conv/sizes.hpp"

namespace kukri::python {
namespace {

/// The items of a tuple, or anything else as one item.
nb::tuple as_tuple(nb::handle object) {
  return nb::isinstance<nb::tuple>(object) ? nb::borrow<nb::tuple>(object) : nb::make_tuple(object);
}

nb::list describe_results(const Call& call) {
  nb::list results;
  for (const Store& result : call.gemm().stores) {
    results.append(nb::make_tuple(to_tuple(result.to.shape), std::string(name_of(result.to.dtype))));
  }
  return results;
}

/// Binds `use` as a function of matmul's arguments, in order, which the Python side names and documents.
template <class Use>
void define(nb::module_& module, const char* name, Use use) {
  module.def(name, [use](const nb::args& given) { return use(Call(Arguments::of(given))); });
}

}  // namespace

Arguments Arguments::of(const nb::args& given) {
  const auto at = [&](size_t i) {
    return i < given.size() ? nb::handle(PyTuple_GET_ITEM(given.ptr(), i)) : nb::handle(Py_None);
  };
  return {at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), at(9), at(10), at(11), at(12)};
}

Call::Call(const Arguments& arguments, const std::optional<Convolution>& convolution, bool channels_last)
    : a_(arguments.a, convolution ? ops::factor_names(convolution->pass)[0] : "a"),
      gemm_(a_.view(), {}, std::vector<Store>{}),
      channels_last_(channels_last) {
  gemm_.convolution = convolution;
  read_b(arguments.b);
  read_options(arguments);
  if (!arguments.groups.is_none()) read_groups(arguments.groups);
  pair_with_outputs(trace(arguments.epilogue, accumulators()), arguments.out,
                    arguments.out_dtype.is_none()
                        ? std::nullopt
                        : std::optional(to_dtype(arguments.out_dtype, "out_dtype")));
}

View Call::keep(const Array& array) {
  owners_.append(array.owner());
  return array.view();
}

Scalar Call::to_scalar(nb::handle object, std::string_view name) {
  return std::visit(
      [&]<class T>(const T& operand) -> Scalar {
        if constexpr (std::is_same_v<T, Array>) {
          return keep(operand);
        } else if constexpr (ComplexNumber<T>) {
          return operand;
        } else {
          return static_cast<double>(operand);
        }
      },
      to_operand(object, name));
}

void Call::read_b(nb::handle b) {
  const nb::tuple arrays = as_tuple(b);
  if (arrays.size() != 1 && arrays.size() != 2) {
    throw std::invalid_argument(
        fmt::format("b is a tuple of {} arrays, but must be one array or a tuple of two.", arrays.size()));
  }
  for (const nb::handle array : arrays) {
    if (nb::isinstance<PackedWeight>(array)) {
      owners_.append(array);
      gemm_.b.push_back(nb::cast<const PackedWeight&>(array));
    } else {
      gemm_.b.push_back(
          keep(Array(array, gemm_.convolution ? ops::factor_names(gemm_.convolution->pass)[1] : "b")));
    }
  }
}

void Call::read_options(const Arguments& arguments) {
  Options& options = gemm_.options;
  options.alpha = to_scalar(arguments.alpha, "alpha");
  if (!arguments.c.is_none()) options.c = keep(Array(arguments.c, "c"));
  if (!arguments.beta.is_none()) options.beta = to_scalar(arguments.beta, "beta");
  if (!arguments.scale_a.is_none()) options.scale_a = to_scalar(arguments.scale_a, "scale_a");
  if (!arguments.scale_b.is_none()) {
    const nb::tuple scales = as_tuple(arguments.scale_b);
    if (scales.size() != gemm_.b.size()) {
      throw std::invalid_argument(
          fmt::format("scale_b has {} scales for {} Bs. Give one for each.", scales.size(), gemm_.b.size()));
    }
    options.scale_b = to_scalar(scales[0], "scale_b");
    if (scales.size() > 1) options.second_scale_b = to_scalar(scales[1], "scale_b");
  }
  if (!arguments.config.is_none()) options.config = to_config(arguments.config);
  // str() also names a torch.device.
  if (!arguments.device.is_none()) options.device = nb::cast<std::string>(nb::str(arguments.device));
}

void Call::read_groups(nb::handle groups) {
  gemm_.groups.emplace(keep(Array(groups[0], "offsets")));
  if (!groups[1].is_none()) gemm_.groups->gather = keep(Array(groups[1], "gather"));
  out_is_new_ = nb::cast<bool>(groups[2]);
}

std::vector<Expr> Call::accumulators() const {
  std::vector<Expr> values;
  values.reserve(gemm_.b.size());
  for (int which = 0; which < std::ssize(gemm_.b); ++which) values.push_back(gemm_.accumulator(which));
  return values;
}

std::vector<Expr> Call::trace(nb::handle epilogue, std::vector<Expr> values) {
  if (epilogue.is_none()) return values;
  if (!PyCallable_Check(epilogue.ptr())) {
    refuse_kind("epilogue", epilogue, "a function, such as kukri.relu or lambda acc: acc + bias");
  }
  nb::object returned = values.size() == 1 ? epilogue(OwningExpr{values[0]})
                                           : epilogue(OwningExpr{values[0]}, OwningExpr{values[1]});
  if (nb::isinstance<nb::list>(returned)) returned = nb::tuple(returned);
  values.clear();
  for (const nb::handle result : as_tuple(returned)) {
    if (!nb::isinstance<OwningExpr>(result)) {
      refuse_kind("the epilogue's result", result, "an expression of its argument, or a tuple of them");
    }
    values.push_back(nb::cast<const OwningExpr&>(result).expr);
  }
  if (values.empty()) throw std::invalid_argument("the epilogue returned nothing. Return an expression.");
  owners_.append(returned);
  return values;
}

void Call::pair_with_outputs(const std::vector<Expr>& results, nb::handle out, std::optional<DType> asked) {
  const DType usual = asked.value_or(output_type(gemm_.a, gemm_.options));
  outputs_.resize(results.size());
  if (!out.is_none()) {
    const nb::tuple given = as_tuple(out);
    if (given.size() != results.size()) {
      throw std::invalid_argument(
          fmt::format("out has {} arrays for {} results. Give a tuple with an array, or None, for each.",
                      given.size(), results.size()));
    }
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i].is_none()) outputs_[i].emplace(given[i], "out", Array::Use::write);
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const Expr& result = results[i];
    const DType type = asked && !result.has_own_type() ? *asked : result.result_type(usual);
    const bool channels_last = channels_last_ && result.shape().size() > 2;
    gemm_.stores.push_back(store(outputs_[i] ? outputs_[i]->view()
                                             : View(nullptr, type, result.shape(),
                                                    channels_last ? channels_last_strides(result.shape())
                                                                  : packed_strides(result.shape())),
                                 result));
    gemm_.stores.back().clears_rest = !outputs_[i] || out_is_new_;
  }
}

void Call::use_framework() {
  if (!a_.on_gpu()) return;
  gemm_.options.stream = a_.stream();
  if (!a_.allocates()) return;
  gemm_.options.workspace.allocate = [this](int64_t bytes) {
    const nb::gil_scoped_acquire gil;
    return keep(a_.empty({bytes}, DType::u8)).data;
  };
}

nb::object Call::run() && {
  nb::list results;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    View& to = gemm_.stores[i].to;
    const Array output =
        outputs_[i] ? *outputs_[i] : a_.empty(to.shape, to.dtype, channels_last_ ? &to.strides : nullptr);
    to.data = output.view().data;
    results.append(output.owner());
  }
  use_framework();
  {
    const nb::gil_scoped_release unlocked;
    kukri::gemm(gemm_);
  }
  for (const std::optional<Array>& given : outputs_) {
    if (given) given->mark_written();
  }
  if (results.size() == 1) return results[0];
  return nb::tuple(results);
}

void bind_call(nb::module_& module) {
  nb::class_<Call>(module, "Call", "The arguments of a product, read but not run.")
      .def_prop_ro("results", describe_results, "The shape and type of each result.");
  bind_convolution(module);
  bind_grouped(module);
  define(module, "describe", [](Call&& call) { return std::move(call); });
  define(module, "matmul", [](Call&& call) { return std::move(call).run(); });
}

}  // namespace kukri::python
