#include "ops/sums.hpp"

#include <algorithm>

#include "base/refuse.hpp"
#include "kukri/packed.hpp"
#include "ops/factors.hpp"

namespace kukri::ops {
namespace {

using base::refuse;
using plan::Domain;
using Kind = plan::Action::Kind;
using Role = Argument::Role;

class Sums {
 public:
  Sums(const Gemm& gemm, Domain domain, CallBuilder& builder)
      : gemm_(gemm), domain_(domain), builder_(builder), call_(builder.call) {}

  std::array<int, 2> run() {
    const Options& options = gemm_.options;
    const bool of_integers = plan::domain_of(gemm_.a.dtype) == Domain::integer;
    require_real("alpha", options.alpha);
    call_.numbers.push_back(builder_.real_number(options.alpha.value));
    if (domain_ == Domain::complex) call_.numbers.push_back(builder_.real_number(options.alpha.imaginary));
    call_.ignores_product = is_zero(options.alpha);
    if (options.alpha.view && !of_integers)
      call_.alpha_argument =
          builder_.add_argument({scalar_view(*options.alpha.view, "alpha"), Role::operand, "alpha"});

    const auto scales = add_scales();
    if (!call_.decoding.scales_blocks()) check_depth(gemm_.a.dtype, call_.b_type, depth());
    std::array<int, 2> steps{};
    for (int which = 0; which < call_.b_count; ++which) {
      int sums = builder_.add_step({{.domain = domain_, .index = which}});
      for (const int scale : scales.at(which)) sums = add_apply("multiply", {sums, scale});
      if (of_integers && (options.alpha.view || options.alpha.value != 1))
        sums = add_apply("add_scaled", {add_scalar(0, ""), add_scalar(options.alpha, "alpha"), sums});
      steps.at(which) = with_c(sums);
    }
    return steps;
  }

 private:
  static View scalar_view(const View& view, const char* name) {
    if (!std::ranges::all_of(view.shape, [](int64_t extent) { return extent == 1; })) {
      refuse("{} has shape {}, and must be one number. For more, multiply in an epilogue.", name,
             to_string(view.shape));
    }
    View one = view;
    one.shape = one.strides = {};
    return one;
  }

  int with_c(int sums) {
    const Options& options = gemm_.options;
    const Scalar beta = options.beta.value_or(options.c ? 1 : 0);
    require_real("beta", beta);
    if (!options.c) {
      if (beta.view) refuse("beta is given without c. Pass c, or leave beta out.");
      if (beta.value != 0 || beta.imaginary != 0)
        refuse("beta = {} is given without c. Pass c, or leave beta out.", beta.value);
      return sums;
    }
    if (call_.b_count > 1)
      refuse("c is given with two Bs, and could belong to either. Add it in the epilogue.");
    require_real("c", *options.c);
    if (plan::domain_of(options.c->dtype) < std::min(plan::domain_of(gemm_.a.dtype), Domain::real))
      refuse("c has type {}, and must be a float. Add it in an epilogue.", name_of(options.c->dtype));
    builder_.require_broadcast("c", options.c->shape);
    if (is_zero(beta)) return sums;
    return add_apply("add_scaled",
                     {sums, add_scalar(beta, "beta"), in_domain(builder_.add_operand(*options.c, "c"))});
  }

  int64_t depth() const {
    if (!call_.convolution) return gemm_.a.shape[gemm_.a.rank() - 1];
    int64_t terms = call_.convolution->channels;
    for (const SpatialAxis& axis : call_.convolution->axes) terms *= axis.filter;
    return terms;
  }

  /// For each B, the steps that its sums are to be multiplied by.
  std::array<std::vector<int>, 2> add_scales() {
    const Options& options = gemm_.options;
    if (options.second_scale_b.has_value() != (options.scale_b && call_.b_count > 1))
      refuse("b holds {} matrices, and scale_b must give one scale for each, or none.", call_.b_count);
    std::array<std::vector<int>, 2> steps;
    if (options.scale_a) add_scale(*options.scale_a, -1, steps[0]);
    steps[1] = steps[0];
    if (options.scale_b) add_scale(*options.scale_b, 0, steps[0]);
    if (options.second_scale_b) add_scale(*options.second_scale_b, 1, steps[1]);
    for (int which = 0; call_.decoding.packed && which < call_.b_count; ++which) {
      const PackedWeight weight = PackedWeight::behind(gemm_.b[which]);
      if (auto scale = weight.tensor_scale()) {
        for (Axes* axes : {&scale->shape, &scale->strides, &scale->shape, &scale->strides})
          axes->push_back(1);
        steps.at(which).push_back(builder_.add_operand(*scale, "b's tensor scale", -1, Role::scale));
      }
      if (const auto order = weight.order()) {
        if (call_.b_count > 1)
          refuse("b[{}] has a g_idx, and so cannot share a with another weight. Multiply them apart.", which);
        call_.decoding.order_array = builder_.add_argument({*order, Role::scale, "b's g_idx"});
      }
    }
    return steps;
  }

  /// `which` is its B, or -1 for A.
  void add_scale(const Scalar& scale, int which, std::vector<int>& steps) {
    const bool of_b = which >= 0;
    const char* name = of_b ? "scale_b" : "scale_a";
    ScaleSlot& slot = of_b ? call_.decoding.scale_b : call_.decoding.scale_a;
    if (scale.view && call_.convolution) {
      require_real(name, scale);
      builder_.require_broadcast(name, scale.view->shape);
      return steps.push_back(in_domain(builder_.add_operand(*scale.view, name)));
    }
    std::optional<ScaleForm> form;
    if (scale.view && !std::ranges::all_of(scale.view->shape, [](int64_t extent) { return extent == 1; })) {
      Axes batch;
      for (int axis = 0; axis < call_.batch_rank(); ++axis) batch.push_back(call_.shape[axis]);
      if (of_b && call_.grouping.of_rows()) {
        batch = {call_.grouping.count};
        // Groups×N would pass for blocks×N whenever their numbers agree.
        if (scale.view->rank() == 2 && scale.view->shape[0] > 1)
          refuse("scale_b has shape {}. In a grouped product it has three axes, such as ({}, 1, {}).",
                 to_string(scale.view->shape), batch[0], call_.columns());
      }
      const bool gathered = !of_b && gemm_.groups && gemm_.groups->gather;
      form = scale_form(*scale.view, name, of_b,
                        of_b       ? call_.columns()
                        : gathered ? gemm_.a.shape[0]
                                   : call_.rows(),
                        depth(), batch);
      if (gathered) call_.grouping.gathered_scale = static_cast<int>(call_.arguments.size());
    }
    const int span = form ? form->span : 0;
    if (which == 1 && span != (slot.operand >= 0 ? slot.span : 0))
      refuse("scale_b has different forms for the two Bs. Give both the same shape.");
    if (span == 0) {
      require_real(name, scale);
      steps.push_back(form ? in_domain(builder_.add_operand(form->view, name, -1, Role::scale))
                           : add_scalar(scale, name));
      return;
    }
    if (bytes_of(gemm_.a.dtype) > 2) {
      refuse("{} has a scale for each block, which is for 8-bit and 16-bit types, and a has type {}.", name,
             name_of(gemm_.a.dtype));
    }
    const int index = builder_.add_argument({form->view, Role::scale, name});
    if (which < 1) slot = {index, span};
  }

  void require_real(std::string_view name, const Scalar& scalar) const {
    if (domain_ != Domain::complex &&
        (scalar.view ? is_complex_type(scalar.view->dtype) : scalar.imaginary != 0))
      refuse("{} is complex, and the product is not. Convert a and b, or use an epilogue.", name);
  }

  bool is_zero(const Scalar& scalar) const {
    const auto zero = [&](double value) { return (call_.wide() ? value : static_cast<float>(value)) == 0; };
    return !scalar.view && zero(scalar.value) && zero(scalar.imaginary);
  }

  /// These three give steps in the domain of the sums.
  int in_domain(int step) {
    return call_.steps[step].domain == domain_
               ? step
               : builder_.add_step(
                     {{.kind = Kind::cast, .domain = domain_, .cast_to = plan::type_of(domain_)}, {step}});
  }

  int add_apply(std::string_view operation, std::vector<int> inputs) {
    return builder_.add_step(
        {{.kind = Kind::apply, .domain = domain_, .operation = &plan::find_operation(operation)},
         std::move(inputs)});
  }

  int add_scalar(const Scalar& scalar, const char* name) {
    if (scalar.view) return in_domain(builder_.add_operand(scalar_view(*scalar.view, name), name));
    if (domain_ == Domain::integer)
      return builder_.add_number({.integer = static_cast<int64_t>(scalar.value)}, domain_);
    const int real = builder_.add_number(builder_.real_number(scalar.value), Domain::real);
    return domain_ == Domain::real
               ? real
               : add_apply("complex",
                           {real, builder_.add_number(builder_.real_number(scalar.imaginary), Domain::real)});
  }

  const Gemm& gemm_;
  Domain domain_;
  CallBuilder& builder_;
  Call& call_;
};

}  // namespace

std::array<int, 2> add_sums(const Gemm& gemm, Domain domain, CallBuilder& builder) {
  return Sums(gemm, domain, builder).run();
}

}  // namespace kukri::ops
