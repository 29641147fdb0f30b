// Reads a call's factors, and turns its epilogue's graph into steps.
#include <algorithm>

#include "base/refuse.hpp"
#include "kukri/packed.hpp"
#include "ops/call_builder.hpp"
#include "ops/conv/lowering.hpp"
#include "ops/factors.hpp"
#include "ops/grouped/checks.hpp"
#include "ops/node.hpp"
#include "ops/sums.hpp"

namespace kukri::ops {
namespace {

using base::refuse;
using plan::Domain;
using plan::Node;
using Kind = plan::Action::Kind;
using Role = Argument::Role;
using Form = plan::Grouping::Form;

constexpr size_t most_steps = 512;

class Flattener : CallBuilder {
 public:
  explicit Flattener(const Gemm& gemm) : gemm_(gemm) {}

  Call run() {
    if (gemm_.b.empty() || gemm_.b.size() > 2)
      refuse("b holds {} matrices. Give one or two.", gemm_.b.size());
    if (gemm_.stores.empty()) refuse("the epilogue stores nothing. Return at least one result.");
    call.arguments.reserve(6);
    call.steps.reserve(8);
    call.b_count = static_cast<int>(gemm_.b.size());
    if (gemm_.convolution) call.convolution = sizes_of(gemm_);
    add_factors();
    domain_ = sums_domain(gemm_.a, gemm_.options);
    sums_ = add_sums(gemm_, domain_, *this);
    for (size_t i = 0; i < gemm_.stores.size(); ++i)
      add_store(gemm_.stores[i], gemm_.stores.size() > 1 ? int(i) : -1);
    // Every load of a visit comes before its stores, which lets an output be one of the operands.
    call.steps.insert(call.steps.end(), stores_.begin(), stores_.end());
    if (call.convolution) check_convolution_steps(call);
    if (gemm_.groups) add_indices(*gemm_.groups);
    return std::move(call);
  }

 private:
  const char* factor_name(int which) const {
    return (call.convolution ? factor_names(call.convolution->pass) : std::array{"a", "b"}).at(which);
  }

  void add_factors() {
    const View& a = gemm_.a;
    add_argument({a, Role::factor, factor_name(0)});
    call.precision = gemm_.options.config.precision;
    for (const View& b : gemm_.b) {
      const bool packed = b.packed != nullptr && !call.convolution;
      const Argument& added =
          call.arguments[add_argument({packed ? PackedWeight::behind(b).blocks() : b, Role::factor,
                                       factor_name(1), call.b_count > 1 ? int(&b - gemm_.b.data()) : -1})];
      call.b_type = check_types(a, b, factor_name(0), added.label(), call.precision);
      const auto format = packed ? std::optional(PackedWeight::behind(b).format()) : std::nullopt;
      if (&b == gemm_.b.data()) call.decoding.packed = format;
      if (b.dtype != gemm_.b[0].dtype || b.conjugated != gemm_.b[0].conjugated ||
          format != call.decoding.packed)
        refuse(
            "b[0] and b[1] differ in type, packing or conjugation. Make them alike, or multiply them apart.");
      if (b.shape != gemm_.b[0].shape) {
        refuse("b[0] has shape {} and b[1] has shape {}. They must be equal.", to_string(gemm_.b[0].shape),
               to_string(b.shape));
      }
    }
    if (gemm_.groups) return read_groups(*gemm_.groups);
    call.shape = call.convolution ? call.convolution->result : product_shape(a, gemm_.b[0]);
    if (call.convolution) return;
    double batches = 1;
    for (int axis = 0; axis < call.batch_rank(); ++axis) batches *= double(call.shape[axis]);
    if (batches > most_extent)
      refuse("the product has shape {}, with more than {} matrices.", to_string(call.shape), most_extent);
  }

  void read_groups(const Groups& groups) {
    if (call.convolution) refuse("a convolution has groups of its own, and takes no offsets.");
    const auto [form, shape] = grouped_shape(gemm_.a, gemm_.b[0], groups);
    call.shape = shape;
    call.grouping = {.form = form, .count = static_cast<int>(groups.offsets.shape[0])};
  }

  void add_indices(const Groups& groups) {
    plan::Grouping& grouping = call.grouping;
    if (grouping.form == Form::depth && (call.decoding.packed || call.decoding.scales_blocks()))
      refuse("groups along K start anywhere, so take no packed weight, and no scales for blocks of K.");
    if (groups.gather && call.decoding.order_array >= 0)
      refuse("b has a g_idx, and so a cannot be gathered too. Index a before the call.");
    grouping.offsets_array = add_argument({groups.offsets, Role::offsets, "offsets"});
    if (groups.gather) grouping.gather_array = add_argument({*groups.gather, Role::scale, "gather"});
  }

  /// As groups × rows × columns.
  int add_per_group(View view) {
    if (!call.grouping) refuse("per_group is for grouped products, and this one has no offsets.");
    if (view.shape[0] != call.grouping.count || view.strides.size() != view.rank())
      refuse("per_group's array has shape {}, and there are {} groups.", to_string(view.shape),
             call.grouping.count);
    if (view.rank() < 3) {
      view.strides = {view.strides[0], 0, view.rank() == 2 ? view.strides[1] : 0};
      view.shape = {view.shape[0], 1, view.rank() == 2 ? view.shape[1] : 1};
    }
    return add_operand(view, "epilogue operand", operands_++, Role::scale);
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
      if (node->index < 0 || node->index >= call.b_count)
        refuse("the epilogue uses accumulator {}, but b holds {} matrix.", node->index, call.b_count);
      if (node->domain != domain_)
        refuse(
            "the epilogue's accumulator was made for other factors or options than the call's. Pass it the "
            "same.");
      return sums_.at(node->index);
    }
    if (node->kind == Kind::reduce_groups && !call.has_columns())
      refuse("reduce_groups needs columns, and a product with a 1-D b has none.");
    plan::Step step{*node};
    for (const auto& input : node->inputs) step.inputs.push_back(step_of(input));
    return add_step(std::move(step));
  }

  void require_whole(const std::shared_ptr<const Node>& node) const {
    if (node->shape != call.shape) {
      refuse("{} must have the product's shape, {}. Compute it outside the epilogue.", to_string(Expr(node)),
             to_string(call.shape));
    }
  }

  plan::Step reduction_step(const Expr& value) {
    const Node& node = *value.node();
    require_whole(node.inputs[0]);
    const int batch_rank = call.batch_rank();
    const unsigned all_batch = (1U << batch_rank) - 1;
    const unsigned batch = node.dropped & all_batch;
    plan::Step step{node, {step_of(node.inputs[0])}};
    if (call.convolution) {
      orient_reduction(*call.convolution, node.dropped, step);
      return step;
    }
    // The axis that a 1-D operand takes away has one element, so counts as reduced or not as suits. A lone
    // row is reduced as any row is, and so keeps its bits.
    step.along_rows = call.has_rows() ? (node.dropped >> batch_rank & 1) != 0 : batch != 0;
    step.along_columns = !call.has_columns() || (node.dropped >> (call.shape.size() - 1) & 1) != 0;
    step.along_batch = batch != 0;
    const bool indexable =
        !step.along_batch || (step.along_rows && step.along_columns) || !node.reduction->gives_index;
    if ((batch != 0 && batch != all_batch) || (!step.along_rows && !step.along_columns) || !indexable ||
        (call.grouping.of_rows() && step.along_batch && !step.along_rows)) {
      refuse(
          "{} cannot be fused along those axes of {}. Reduce along the rows, the columns or both, and then "
          "along the "
          "batch in a second step.",
          node.reduction->name, to_string(call.shape));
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
                            store.clears_rest && call.grouping.of_rows() && !step.along_rows};
    if (argument.clears_rest && store.to.strides != packed_strides(store.to.shape))
      refuse("{} has strides {}, and clears_rest needs a row-major array without gaps.", argument.label(),
             to_string(store.to.strides));
    if (result->domain == Domain::complex && !is_complex_type(store.to.dtype)) {
      refuse(
          "{} has type {}, but its result is complex. Store it in a complex array, or take its real, imag or "
          "abs.",
          argument.label(), name_of(store.to.dtype));
    }
    const Axes& shape = reduces || step.by_spans ? store.value.shape() : call.shape;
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
  std::vector<plan::Step> stores_;
  std::vector<std::pair<const Node*, int>> seen_;
  Domain domain_ = Domain::real;  ///< Of the sums,
  std::array<int, 2> sums_{};     ///< and their step for each B.
  int operands_ = 0;
};

}  // namespace

Call flatten(const Gemm& gemm) { return Flattener(gemm).run(); }

}  // namespace kukri::ops
