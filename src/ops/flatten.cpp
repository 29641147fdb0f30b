#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/refuse.hpp"
#include "kukri/packed.hpp"
#include "ops/call.hpp"
#include "ops/conv/lowering.hpp"
#include "ops/factors.hpp"
#include "ops/grouped/checks.hpp"
#include "ops/node.hpp"

namespace kukri {

using base::refuse;

Axes product_shape(const View& a, const View& b) {
  const auto shapes = [&] {
    return fmt::format("a has shape {} and b has shape {}", to_string(a.shape), to_string(b.shape));
  };
  if (a.rank() == 0 || b.rank() == 0)
    refuse("{}, but each needs at least one axis. For a scalar, use alpha.", shapes());
  const int64_t a_depth = a.shape[a.rank() - 1];
  const int64_t b_depth = b.shape[std::max(b.rank() - 2, 0)];
  if (a_depth != b_depth) {
    refuse("{}: a's {} columns do not match b's {} rows. If b is stored as N×K, pass its transpose.",
           shapes(), a_depth, b_depth);
  }
  const auto leading = [](const View& view) {
    Axes axes;
    for (int axis = 0; axis < view.rank() - 2; ++axis) axes.push_back(view.shape[axis]);
    return axes;
  };
  auto shape = ops::broadcast(leading(a), leading(b));
  if (!shape) refuse("{}: their batch axes do not broadcast.", shapes());
  if (a.rank() > 1) shape->push_back(a.shape[a.rank() - 2]);
  if (b.rank() > 1) shape->push_back(b.shape[b.rank() - 1]);
  return *shape;
}

namespace ops {
namespace {

using plan::Domain;
using plan::Node;
using Kind = plan::Action::Kind;
using Role = Argument::Role;
using Form = plan::Grouping::Form;

constexpr size_t most_arguments = 32;
constexpr size_t most_steps = 512;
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

class Flattener {
 public:
  explicit Flattener(const Gemm& gemm) : gemm_(gemm) {}

  Call run() {
    if (gemm_.b.empty() || gemm_.b.size() > 2)
      refuse("b holds {} matrices. Give one or two.", gemm_.b.size());
    if (gemm_.stores.empty()) refuse("the epilogue stores nothing. Return at least one result.");
    call_.arguments.reserve(6);
    call_.steps.reserve(8);
    call_.b_count = static_cast<int>(gemm_.b.size());
    if (gemm_.convolution) call_.convolution = sizes_of(gemm_);
    add_factors();
    add_sums();
    for (size_t i = 0; i < gemm_.stores.size(); ++i)
      add_store(gemm_.stores[i], gemm_.stores.size() > 1 ? int(i) : -1);
    // Every load of a visit comes before its stores, which lets an output be one of the operands.
    call_.steps.insert(call_.steps.end(), stores_.begin(), stores_.end());
    if (call_.convolution) check_convolution_steps(call_);
    if (gemm_.groups) add_indices(*gemm_.groups);
    return std::move(call_);
  }

 private:
  int add_argument(const Argument& argument) {
    check_view(argument);
    if (call_.arguments.size() == most_arguments)
      refuse("the call has more than {} arrays. Split it into several.", most_arguments);
    call_.arguments.push_back(argument);
    return static_cast<int>(call_.arguments.size()) - 1;
  }

  const char* factor_name(int which) const {
    return (call_.convolution ? factor_names(call_.convolution->pass) : std::array{"a", "b"}).at(which);
  }

  void add_factors() {
    const View& a = gemm_.a;
    add_argument({a, Role::factor, factor_name(0)});
    call_.precision = gemm_.options.config.precision;
    for (const View& b : gemm_.b) {
      const bool packed = b.packed != nullptr && !call_.convolution;
      const Argument& added =
          call_.arguments[add_argument({packed ? PackedWeight::behind(b).blocks() : b, Role::factor,
                                        factor_name(1), call_.b_count > 1 ? int(&b - gemm_.b.data()) : -1})];
      call_.b_type = check_types(a, b, factor_name(0), added.label(), call_.precision);
      const auto format = packed ? std::optional(PackedWeight::behind(b).format()) : std::nullopt;
      if (&b == gemm_.b.data()) call_.decoding.packed = format;
      if (b.dtype != gemm_.b[0].dtype || b.conjugated != gemm_.b[0].conjugated ||
          format != call_.decoding.packed)
        refuse(
            "b[0] and b[1] differ in type, packing or conjugation. Make them alike, or multiply them apart.");
      if (b.shape != gemm_.b[0].shape) {
        refuse("b[0] has shape {} and b[1] has shape {}. They must be equal.", to_string(gemm_.b[0].shape),
               to_string(b.shape));
      }
    }
    if (gemm_.groups) return read_groups(*gemm_.groups);
    call_.shape = call_.convolution ? call_.convolution->result : product_shape(a, gemm_.b[0]);
    if (call_.convolution) return;
    double batches = 1;
    for (int axis = 0; axis < call_.batch_rank(); ++axis) batches *= double(call_.shape[axis]);
    if (batches > most_extent)
      refuse("the product has shape {}, with more than {} matrices.", to_string(call_.shape), most_extent);
  }

  void read_groups(const Groups& groups) {
    if (call_.convolution) refuse("a convolution has groups of its own, and takes no offsets.");
    const auto [form, shape] = grouped_shape(gemm_.a, gemm_.b[0], groups);
    call_.shape = shape;
    call_.grouping = {.form = form, .count = static_cast<int>(groups.offsets.shape[0])};
  }

  void add_indices(const Groups& groups) {
    plan::Grouping& grouping = call_.grouping;
    if (grouping.form == Form::depth && (call_.decoding.packed || call_.decoding.scales_blocks()))
      refuse("groups along K start anywhere, so take no packed weight, and no scales for blocks of K.");
    if (groups.gather && call_.decoding.order_array >= 0)
      refuse("b has a g_idx, and so a cannot be gathered too. Index a before the call.");
    grouping.offsets_array = add_argument({groups.offsets, Role::offsets, "offsets"});
    if (groups.gather) grouping.gather_array = add_argument({*groups.gather, Role::scale, "gather"});
  }

  /// As groups × rows × columns.
  int add_per_group(View view) {
    if (!call_.grouping) refuse("per_group is for grouped products, and this one has no offsets.");
    if (view.shape[0] != call_.grouping.count || view.strides.size() != view.rank())
      refuse("per_group's array has shape {}, and there are {} groups.", to_string(view.shape),
             call_.grouping.count);
    if (view.rank() < 3) {
      view.strides = {view.strides[0], 0, view.rank() == 2 ? view.strides[1] : 0};
      view.shape = {view.shape[0], 1, view.rank() == 2 ? view.shape[1] : 1};
    }
    return add_operand(view, "epilogue operand", operands_++, Role::scale);
  }

  static View scalar_view(const View& view, const char* name) {
    if (!std::ranges::all_of(view.shape, [](int64_t extent) { return extent == 1; })) {
      refuse("{} has shape {}, and must be one number. For more, multiply in an epilogue.", name,
             to_string(view.shape));
    }
    View one = view;
    one.shape = one.strides = {};
    return one;
  }

  /// Builds the steps that give the epilogue alpha·(scaled A·B) + beta·C. The mainloop applies the scales
  /// that change along K, and the alpha of floats.
  void add_sums() {
    const Options& options = gemm_.options;
    domain_ = sums_domain(gemm_.a, options);
    const bool of_integers = plan::domain_of(gemm_.a.dtype) == Domain::integer;
    require_real("alpha", options.alpha);
    call_.numbers.push_back(real_number(options.alpha.value));
    if (domain_ == Domain::complex) call_.numbers.push_back(real_number(options.alpha.imaginary));
    call_.ignores_product = is_zero(options.alpha);
    if (options.alpha.view && !of_integers)
      call_.alpha_argument =
          add_argument({scalar_view(*options.alpha.view, "alpha"), Role::operand, "alpha"});

    const auto scales = add_scales();
    if (!call_.decoding.scales_blocks()) check_depth(gemm_.a.dtype, call_.b_type, depth());
    for (int which = 0; which < call_.b_count; ++which) {
      int sums = add_step({{.domain = domain_, .index = which}});
      for (const int scale : scales.at(which)) sums = add_apply("multiply", {sums, scale});
      if (of_integers && (options.alpha.view || options.alpha.value != 1))
        sums = add_apply("add_scaled", {add_scalar(0, ""), add_scalar(options.alpha, "alpha"), sums});
      sums_.at(which) = with_c(sums);
    }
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
    require_broadcast("c", options.c->shape);
    if (is_zero(beta)) return sums;
    return add_apply("add_scaled", {sums, add_scalar(beta, "beta"), in_domain(add_operand(*options.c, "c"))});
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
        steps.at(which).push_back(add_operand(*scale, "b's tensor scale", -1, Role::scale));
      }
      if (const auto order = weight.order()) {
        if (call_.b_count > 1)
          refuse("b[{}] has a g_idx, and so cannot share a with another weight. Multiply them apart.", which);
        call_.decoding.order_array = add_argument({*order, Role::scale, "b's g_idx"});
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
      require_broadcast(name, scale.view->shape);
      return steps.push_back(in_domain(add_operand(*scale.view, name)));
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
      steps.push_back(form ? in_domain(add_operand(form->view, name, -1, Role::scale))
                           : add_scalar(scale, name));
      return;
    }
    if (bytes_of(gemm_.a.dtype) > 2) {
      refuse("{} has a scale for each block, which is for 8-bit and 16-bit types, and a has type {}.", name,
             name_of(gemm_.a.dtype));
    }
    const int index = add_argument({form->view, Role::scale, name});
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
               : add_step(
                     {{.kind = Kind::cast, .domain = domain_, .cast_to = plan::type_of(domain_)}, {step}});
  }

  int add_apply(std::string_view operation, std::vector<int> inputs) {
    return add_step({{.kind = Kind::apply, .domain = domain_, .operation = &plan::find_operation(operation)},
                     std::move(inputs)});
  }

  int add_scalar(const Scalar& scalar, const char* name) {
    if (scalar.view) return in_domain(add_operand(scalar_view(*scalar.view, name), name));
    if (domain_ == Domain::integer)
      return add_number({.integer = static_cast<int64_t>(scalar.value)}, domain_);
    const int real = add_number(real_number(scalar.value), Domain::real);
    return domain_ == Domain::real
               ? real
               : add_apply("complex", {real, add_number(real_number(scalar.imaginary), Domain::real)});
  }

  void require_broadcast(std::string_view what, const Axes& shape) const {
    if (broadcast(call_.shape, shape) != call_.shape) {
      refuse("{} has shape {}, which does not broadcast to the product's {}.{}", what, to_string(shape),
             to_string(call_.shape),
             call_.grouping ? " For values that each group has its own of, use per_group." : "");
    }
  }

  /// A step equal to an earlier one is that one.
  int add_step(plan::Step step) {
    const size_t at = std::ranges::find(call_.steps, step) - call_.steps.begin();
    if (at == call_.steps.size()) call_.steps.push_back(std::move(step));
    return static_cast<int>(at);
  }

  Number real_number(double value) const {
    return call_.wide() ? Number{.wide = value} : Number{.real = static_cast<float>(value)};
  }

  int add_number(Number number, plan::Domain domain) {
    call_.numbers.push_back(number);
    return add_step(
        {{.kind = Kind::number, .domain = domain, .index = static_cast<int>(call_.numbers.size()) - 1}});
  }

  int add_operand(const View& view, const char* name, int number = -1, Role role = Role::operand) {
    const int index = add_argument({view, role, name, number});
    return as_stored(
        view, add_step({{.kind = Kind::operand, .domain = plan::domain_of(view.dtype), .index = index}}));
  }

  /// A conjugated view's values, from its memory's or the other way round.
  int as_stored(const View& view, int step) {
    if (!view.conjugated || call_.steps[step].domain != Domain::complex) return step;
    return add_step(
        {{.kind = Kind::apply, .domain = Domain::complex, .operation = &plan::find_operation("conj")},
         {step}});
  }

  int step_of(const std::shared_ptr<const Node>& node) {
    const auto seen = std::ranges::find(seen_, node.get(), &std::pair<const Node*, int>::first);
    if (seen != seen_.end()) return seen->second;
    if (seen_.size() >= most_steps)
      refuse("the epilogue has more than {} operations. Split it into several calls.", most_steps);
    const int step = new_step(node);
    seen_.emplace_back(node.get(), step);
    return step;
  }

  int new_step(const std::shared_ptr<const Node>& node) {
    if (node->kind == Kind::number)
      return add_number(node->domain == plan::Domain::real ? real_number(node->number.wide) : node->number,
                        node->domain);
    if (node->kind == Kind::operand) {
      require_broadcast("an operand of the epilogue", node->shape);
      return node->per_group ? add_per_group(node->view)
                             : add_operand(node->view, "epilogue operand", operands_++);
    }
    if (node->inputs.empty() || node->kind == Kind::reduce_groups) require_whole(node);
    if (node->kind == Kind::accumulator) {
      if (node->index < 0 || node->index >= call_.b_count)
        refuse("the epilogue uses accumulator {}, but b holds {} matrix.", node->index, call_.b_count);
      if (node->domain != domain_)
        refuse(
            "the epilogue's accumulator was made for other factors or options than the call's. Pass it the "
            "same.");
      return sums_.at(node->index);
    }
    if (node->kind == Kind::reduce_groups && !call_.has_columns())
      refuse("reduce_groups needs columns, and a product with a 1-D b has none.");
    plan::Step step{*node};
    for (const auto& input : node->inputs) step.inputs.push_back(step_of(input));
    return add_step(std::move(step));
  }

  void require_whole(const std::shared_ptr<const Node>& node) const {
    if (node->shape != call_.shape) {
      refuse("{} must have the product's shape, {}. Compute it outside the epilogue.", to_string(Expr(node)),
             to_string(call_.shape));
    }
  }

  plan::Step reduction_step(const Expr& value) {
    const Node& node = *value.node();
    require_whole(node.inputs[0]);
    const int batch_rank = call_.batch_rank();
    const unsigned all_batch = (1U << batch_rank) - 1;
    const unsigned batch = node.dropped & all_batch;
    plan::Step step{node, {step_of(node.inputs[0])}};
    if (call_.convolution) {
      orient_reduction(*call_.convolution, node.dropped, step);
      return step;
    }
    // The axis that a 1-D operand takes away has one element, so counts as reduced or not as suits. A lone
    // row is reduced as any row is, and so keeps its bits.
    step.along_rows = call_.has_rows() ? (node.dropped >> batch_rank & 1) != 0 : batch != 0;
    step.along_columns = !call_.has_columns() || (node.dropped >> (call_.shape.size() - 1) & 1) != 0;
    step.along_batch = batch != 0;
    const bool indexable =
        !step.along_batch || (step.along_rows && step.along_columns) || !node.reduction->gives_index;
    if ((batch != 0 && batch != all_batch) || (!step.along_rows && !step.along_columns) || !indexable ||
        (call_.grouping.of_rows() && step.along_batch && !step.along_rows)) {
      refuse(
          "{} cannot be fused along those axes of {}. Reduce along the rows, the columns or both, and then "
          "along the "
          "batch in a second step.",
          node.reduction->name, to_string(call_.shape));
    }
    return step;
  }

  void add_store(const Store& store, int number) {
    const auto& result = store.value.node();
    const bool reduces = result->kind == Kind::reduce;
    plan::Step step = reduces ? reduction_step(store.value)
                              : plan::Step{{.kind = Kind::store, .by_spans = result->by_spans},
                                           {step_of(result->by_spans ? result->inputs[0] : result)}};
    step.inputs[0] = as_stored(store.to, step.inputs[0]);
    const Argument argument{store.to, reduces ? Role::reduced : Role::output, "out", number,
                            store.clears_rest && call_.grouping.of_rows() && !step.along_rows};
    if (argument.clears_rest && store.to.strides != packed_strides(store.to.shape))
      refuse("{} has strides {}, and clears_rest needs a row-major array without gaps.", argument.label(),
             to_string(store.to.strides));
    if (result->domain == Domain::complex && !is_complex_type(store.to.dtype)) {
      refuse(
          "{} has type {}, but its result is complex. Store it in a complex array, or take its real, imag or "
          "abs.",
          argument.label(), name_of(store.to.dtype));
    }
    const Axes& shape = reduces || step.by_spans ? store.value.shape() : call_.shape;
    if (store.to.shape != shape) {
      if (store.to.shape == store.value.shape()) require_whole(store.value.node());
      refuse("{} has shape {}, but its result has shape {}.", argument.label(), to_string(store.to.shape),
             to_string(shape));
    }
    if (const auto& type = store.value.node()->stored_as; type && *type != store.to.dtype) {
      refuse("{} has type {}, but its result is rounded to {}. Leave out astype.", argument.label(),
             name_of(store.to.dtype), name_of(*type));
    }
    if (reduces && step.reduction->gives_index && store.to.dtype != DType::i64 &&
        (store.to.dtype != DType::i32 || step.along_rows == step.along_columns)) {
      refuse("{} has type {}, which cannot hold every index of {}. Use int64.", argument.label(),
             name_of(store.to.dtype), step.reduction->name);
    }
    step.index = add_argument(argument);
    stores_.push_back(std::move(step));
  }

  const Gemm& gemm_;
  Call call_;
  std::vector<plan::Step> stores_;
  std::vector<std::pair<const Node*, int>> seen_;
  Domain domain_ = Domain::real;  ///< Of the sums,
  std::array<int, 2> sums_{};     ///< and their step for each B.
  int operands_ = 0;
};

}  // namespace

std::string Argument::label() const { return number < 0 ? name : fmt::format("{}[{}]", name, number); }

Call flatten(const Gemm& gemm) { return Flattener(gemm).run(); }

}  // namespace ops
}  // namespace kukri
