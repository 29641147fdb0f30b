#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/refuse.hpp"
#include "ops/call.hpp"
#include "ops/conv/lowering.hpp"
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

using plan::Node;
using Kind = plan::Action::Kind;
using Role = Argument::Role;

constexpr size_t most_arguments = 32;
constexpr size_t most_steps = 512;
constexpr double most_span_bytes = 0x1p56;

void check_view(const Argument& argument) {
  const View& view = argument.view;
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
    add_scalars();
    for (size_t i = 0; i < gemm_.stores.size(); ++i)
      add_store(gemm_.stores[i], gemm_.stores.size() > 1 ? int(i) : -1);
    // Every load of a visit comes before its stores, which lets an output be one of the operands.
    call_.steps.insert(call_.steps.end(), stores_.begin(), stores_.end());
    if (call_.convolution) check_convolution_steps(call_);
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
    if (a.dtype > DType::f64) {
      refuse("a has type {}, and products take fp16, bf16, fp32 or fp64. Convert a and b to one of them.",
             name_of(a.dtype));
    }
    call_.precision = gemm_.options.config.precision;
    if (call_.precision == Precision::tf32 && a.dtype != DType::f32)
      refuse("precision = tf32 is for fp32, and a has type {}. Choose fma, or leave it out.",
             name_of(a.dtype));
    for (const View& b : gemm_.b) {
      const Argument& added = call_.arguments[add_argument(
          {b, Role::factor, factor_name(1), call_.b_count > 1 ? int(&b - gemm_.b.data()) : -1})];
      if (b.dtype != a.dtype) {
        refuse("a has type {} and {} has type {}. Convert one to the other's.", name_of(a.dtype),
               added.label(), name_of(b.dtype));
      }
      if (b.shape != gemm_.b[0].shape) {
        refuse("b[0] has shape {} and b[1] has shape {}. They must be equal.", to_string(gemm_.b[0].shape),
               to_string(b.shape));
      }
    }
    call_.shape = call_.convolution ? call_.convolution->result : product_shape(a, gemm_.b[0]);
    if (call_.convolution) return;
    double batches = 1;
    for (int axis = 0; axis < call_.batch_rank(); ++axis) batches *= double(call_.shape[axis]);
    if (batches > most_extent)
      refuse("the product has shape {}, with more than {} matrices.", to_string(call_.shape), most_extent);
  }

  static View scalar_view(const View& view, const char* name) {
    if (!std::ranges::all_of(view.shape, [](int64_t extent) { return extent == 1; })) {
      refuse("{} has shape {}, and must be one number. For more, multiply in an epilogue.", name,
             to_string(view.shape));
    }
    return {view.data, view.dtype, {}, {}};
  }

  void add_scalars() {
    const Options& options = gemm_.options;
    call_.numbers.push_back(real_number(options.alpha.value));
    if (options.alpha.view)
      call_.alpha_argument =
          add_argument({scalar_view(*options.alpha.view, "alpha"), Role::operand, "alpha"});
    const Scalar beta = options.beta.value_or(options.c ? 1 : 0);
    if (!options.c) {
      if (beta.view) refuse("beta is given without c. Pass c, or leave beta out.");
      if (beta.value != 0) refuse("beta = {} is given without c. Pass c, or leave beta out.", beta.value);
      return;
    }
    if (call_.b_count > 1)
      refuse("c is given with two Bs, and could belong to either. Add it in the epilogue.");
    if (!is_floating(options.c->dtype))
      refuse("c has type {}, and must be a float. Add it in an epilogue.", name_of(options.c->dtype));
    require_broadcast("c", options.c->shape);
    if (!beta.view && (call_.wide() ? beta.value : static_cast<float>(beta.value)) == 0) return;
    const int beta_step = beta.view ? add_operand(scalar_view(*beta.view, "beta"), "beta")
                                    : add_number(real_number(beta.value), plan::Domain::real);
    // Integer operands come as integers, and add_scaled takes floats.
    const int real_beta = call_.steps[beta_step].domain == plan::Domain::real
                              ? beta_step
                              : add_step({{.kind = Kind::cast, .cast_to = DType::f64}, {beta_step}});
    const int c_step = add_operand(*options.c, "c");
    with_c_ = add_step({{.kind = Kind::apply, .operation = &plan::find_operation("add_scaled")},
                        {add_step({}), real_beta, c_step}});
  }

  void require_broadcast(std::string_view what, const Axes& shape) const {
    if (broadcast(call_.shape, shape) != call_.shape) {
      refuse("{} has shape {}, which does not broadcast to the product's {}.", what, to_string(shape),
             to_string(call_.shape));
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

  int add_operand(const View& view, const char* name, int number = -1) {
    const int index = add_argument({view, Role::operand, name, number});
    return add_step({{.kind = Kind::operand, .domain = plan::domain_of(view.dtype), .index = index}});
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
      return add_operand(node->view, "epilogue operand", operands_++);
    }
    if (node->inputs.empty() || node->kind == Kind::reduce_groups) require_whole(node);
    if (node->kind == Kind::accumulator) {
      if (node->index < 0 || node->index >= call_.b_count)
        refuse("the epilogue uses accumulator {}, but b holds {} matrix.", node->index, call_.b_count);
      if (with_c_ >= 0) return with_c_;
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
    if ((batch != 0 && batch != all_batch) || (!step.along_rows && !step.along_columns) || !indexable) {
      refuse(
          "{} cannot be fused along those axes of {}. Reduce along the rows, the columns or both, and then "
          "along the "
          "batch in a second step.",
          node.reduction->name, to_string(call_.shape));
    }
    return step;
  }

  void add_store(const Store& store, int number) {
    const bool reduces = store.value.node()->kind == Kind::reduce;
    plan::Step step = reduces ? reduction_step(store.value)
                              : plan::Step{{.kind = Kind::store}, {step_of(store.value.node())}};
    const Argument argument{store.to, reduces ? Role::reduced : Role::output, "out", number};
    const Axes& shape = reduces ? store.value.shape() : call_.shape;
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
  int with_c_ = -1;
  int operands_ = 0;
};

}  // namespace

std::string Argument::label() const { return number < 0 ? name : fmt::format("{}[{}]", name, number); }

Call flatten(const Gemm& gemm) { return Flattener(gemm).run(); }

}  // namespace ops
}  // namespace kukri
