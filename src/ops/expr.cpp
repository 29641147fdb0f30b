// Building epilogue expressions: their types and shapes, and what is refused.
#include "kukri/expr.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "base/refuse.hpp"
#include "kukri/conv.hpp"
#include "kukri/grouped.hpp"
#include "ops/factors.hpp"
#include "ops/grouped/checks.hpp"
#include "ops/node.hpp"

namespace kukri {
namespace {

using base::refuse;
using plan::Domain;
using plan::Node;
using plan::Typing;
using Kind = plan::Action::Kind;
using NodePointer = std::shared_ptr<const Node>;

constexpr int most_depth = 256;

std::string_view name_of(const Node& node) {
  if (node.operation != nullptr) return node.operation->name;
  if (node.function) return node.function->name;
  if (node.kind == Kind::reduce) return node.reduction->name;
  constexpr std::array names{"acc", "a number", "an array", "row_index",    "column_index",
                             "",    "",         "astype",   "reduce_groups"};
  return names.at(static_cast<size_t>(node.kind));
}

std::shared_ptr<Node> new_node(Kind kind, Domain domain, const Axes& shape = {}) {
  auto node = std::make_shared<Node>();
  node->kind = kind;
  node->domain = domain;
  node->shape = shape;
  return node;
}

[[noreturn]] void refuse_complex(std::string_view what, const Expr& x) {
  refuse("{} cannot take {}, which is complex. Take its real, imag or abs first.", what, to_string(x));
}

/// Gives `node` one more input, converted to `domain`, and broadcasts its shape with that input's.
void add_input(Node& node, const Expr& argument, Domain domain) {
  NodePointer input = argument.node();
  if (input->kind == Kind::reduce) {
    refuse(
        "{} cannot take {}: a reduction is complete only when every tile is, so it cannot be fused further. "
        "Return it "
        "from the epilogue and finish in a second step, or use reduce_groups for runs of up to 128 columns.",
        name_of(node), to_string(argument));
  }
  if (input->by_spans)
    refuse("{} cannot take the scales of quantize_groups. Return them as they are.", name_of(node));
  if (input->domain == Domain::complex && domain == Domain::real) refuse_complex(name_of(node), argument);
  const auto shape = ops::broadcast(node.shape, input->shape);
  if (!shape) {
    refuse(
        "{}: shapes {} and {} do not broadcast. A vector with a value for each row needs shape (M, 1), "
        "and one for each group needs per_group.",
        name_of(node), to_string(node.shape), to_string(input->shape));
  }
  if (input->domain != domain) input = argument.astype(plan::type_of(domain)).node();
  node.shape = *shape;
  node.wide |= input->wide;
  node.depth = std::max(node.depth, input->depth + 1);
  if (node.depth > most_depth)
    refuse("the epilogue is nested more than {} deep. Split it into several calls.", most_depth);
  node.inputs.push_back(std::move(input));
}

Domain reduced_domain(const plan::Reduction& reduction, const Expr& x) {
  if (x.node()->domain == Domain::complex && reduction.name != "sum") refuse_complex(reduction.name, x);
  return reduction.real ? Domain::real : std::max(x.node()->domain, Domain::integer);
}

Expr accumulator_of(const View& a, const Axes& shape, int which, const Options& options) {
  auto node = new_node(Kind::accumulator, ops::sums_domain(a, options), shape);
  node->index = which;
  node->wide = plan::is_wide(a.dtype);
  return Expr(std::move(node));
}

void require_identifier(std::string_view what, const std::string& name) {
  const auto allowed = [](unsigned char c) { return c < 128 && (std::isalnum(c) != 0 || c == '_'); };
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ||
      !std::ranges::all_of(name, allowed)) {
    refuse("a Function's {} must be a C++ identifier, and '{}' is not.", what, name);
  }
}

}  // namespace

std::optional<Axes> ops::broadcast(const Axes& x, const Axes& y) {
  if (x.size() < y.size()) return broadcast(y, x);
  Axes result = x;
  for (int axis = 0; axis < y.size(); ++axis) {
    int64_t& extent = result[x.size() - y.size() + axis];
    if (extent != 1 && y[axis] != 1 && extent != y[axis]) return std::nullopt;
    if (extent == 1) extent = y[axis];
  }
  return result;
}

Expr::Expr(const View& operand) {
  auto node = new_node(Kind::operand, plan::domain_of(operand.dtype), operand.shape);
  node->view = operand;
  node_ = std::move(node);
}

Expr Expr::of_real(double value) {
  auto node = new_node(Kind::number, Domain::real);
  node->number.wide = value;
  return Expr(std::move(node));
}

Expr Expr::of_complex(double re, double im) { return apply("complex", {re, im}); }

Expr Expr::of_integer(int64_t value, bool boolean) {
  auto node = new_node(Kind::number, boolean ? Domain::boolean : Domain::integer);
  node->number.integer = value;
  return Expr(std::move(node));
}

const Axes& Expr::shape() const { return node_->shape; }

bool Expr::has_own_type() const { return node_->kind == Kind::cast || node_->kind == Kind::reduce; }

DType Expr::result_type(DType output) const {
  if (node_->kind == Kind::cast) return node_->cast_to;
  const bool is_complex = node_->domain == Domain::complex;
  const DType computed = plan::type_of(node_->domain, node_->wide);
  if (node_->kind == Kind::reduce) return node_->stored_as.value_or(computed);
  // Neither drops a fraction or an imaginary part, nor adds one.
  if (is_complex != is_complex_type(output))
    return is_complex ? computed : plan::type_of(Domain::real, output == DType::c128);
  return node_->domain == Domain::real && !is_floating(output) ? DType::bf16 : output;
}

Expr Expr::astype(DType type) const {
  if (node_->domain == Domain::complex && !is_complex_type(type) && type != DType::boolean)
    refuse_complex(fmt::format("astype({})", kukri::name_of(type)), *this);
  // A reduction's store rounds it, which is the one thing that can still be done to it.
  if (node_->kind == Kind::reduce && !node_->stored_as) {
    auto rounded = std::make_shared<Node>(*node_);
    rounded->stored_as = type;
    return Expr(std::move(rounded));
  }
  auto node = new_node(Kind::cast, plan::domain_of(type));
  node->cast_to = type;
  add_input(*node, *this, node_->domain);
  return Expr(std::move(node));
}

std::string to_string(const Expr& x) {
  const Node& node = *x.node();
  return fmt::format("{}{} of shape {}", name_of(node), node.inputs.empty() ? "" : "(...)",
                     to_string(node.shape));
}

Expr accumulator(const View& a, const View& b, int which, const Options& options) {
  return accumulator_of(a, product_shape(a, b), which, options);
}

Expr Gemm::accumulator(int which) const {
  const View& its_b = b.at(std::min<size_t>(which, b.size() - 1));
  return accumulator_of(a,
                        convolution ? result_shape(*convolution, a, its_b)
                        : groups    ? ops::grouped_shape(a, its_b, *groups).result
                                    : product_shape(a, its_b),
                        which, options);
}

DType output_type(const View& a, const Options& options) {
  return ops::sums_domain(a, options) == Domain::integer ? DType::i32
         : bytes_of(a.dtype) == 1                        ? DType::bf16
                                                         : a.dtype;
}

Expr apply(std::string_view name, const std::vector<Expr>& arguments) {
  const plan::Operation& operation = plan::find_operation(name);
  if (std::ssize(arguments) != operation.arity)
    refuse("{} takes {} arguments, not {}.", name, operation.arity, arguments.size());
  const Typing typing = operation.typing;
  const size_t first_value = typing == Typing::selection ? 1 : 0;
  Domain domain = typing == Typing::real || typing == Typing::joining ? Domain::real
                  : typing == Typing::arithmetic                      ? Domain::integer
                                                                      : Domain::boolean;
  for (size_t i = first_value; i < arguments.size(); ++i) {
    domain = std::max(domain, arguments[i].node()->domain);
    if (domain == Domain::complex && operation.on_complex == plan::OnComplex::nothing)
      refuse_complex(name, arguments[i]);
    if (typing == Typing::logical && domain != Domain::boolean) {
      refuse("{} takes conditions, and {} is a number. Compare it first, as in x != 0.", name,
             to_string(arguments[i]));
    }
  }
  auto node =
      new_node(Kind::apply, typing == Typing::comparison                    ? Domain::boolean
                            : typing == Typing::joining                     ? Domain::complex
                            : operation.on_complex == plan::OnComplex::real ? std::min(domain, Domain::real)
                                                                            : domain);
  node->operation = &operation;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Node& argument = *arguments[i].node();
    // An integer that meets a float becomes one here, so that 2 and 2.5 share a kernel.
    const bool as_real = i >= first_value && domain == Domain::real && argument.kind == Kind::number &&
                         argument.domain != domain;
    add_input(*node, as_real ? Expr(static_cast<double>(argument.number.integer)) : arguments[i],
              i < first_value ? Domain::boolean : domain);
  }
  return Expr(std::move(node));
}

Expr per_group(const View& operand) {
  if (operand.rank() < 1 || operand.rank() > 3)
    refuse(
        "per_group takes an array of one to three axes, the first for the groups, and this one has shape {}.",
        to_string(operand.shape));
  auto node = new_node(Kind::operand, plan::domain_of(operand.dtype));
  for (int axis = 1; axis < operand.rank(); ++axis) node->shape.push_back(operand.shape[axis]);
  node->view = operand;
  node->per_group = true;
  return Expr(std::move(node));
}

Expr row_index(const Expr& like) { return Expr(new_node(Kind::row_index, Domain::integer, like.shape())); }
Expr column_index(const Expr& like) {
  return Expr(new_node(Kind::column_index, Domain::integer, like.shape()));
}

Expr reduce(std::string_view name, const Expr& x, const std::vector<int>& axes) {
  const plan::Reduction& reduction = plan::find_reduction(name);
  const Domain domain = reduced_domain(reduction, x);
  auto node = new_node(Kind::reduce, reduction.gives_index ? Domain::integer : domain);
  node->reduction = &reduction;
  add_input(*node, x, domain);
  const int rank = x.shape().size();
  node->dropped = axes.empty() ? (1U << rank) - 1 : 0;
  for (const int axis : axes) {
    if (axis < -rank || axis >= rank)
      refuse("{}: axis = {} is out of range for {}.", name, axis, to_string(x));
    const unsigned bit = 1U << (axis + rank) % rank;
    if ((node->dropped & bit) != 0) refuse("{}: axis = {} is given twice.", name, axis);
    node->dropped |= bit;
  }
  node->shape = {};
  for (int axis = 0; axis < rank; ++axis) {
    if ((node->dropped >> axis & 1) == 0) {
      node->shape.push_back(x.shape()[axis]);
    } else if (x.shape()[axis] == 0 && !reduction.has_identity) {
      refuse("{} of no elements has no value: axis {} of {} is empty.", name, axis, to_string(x));
    }
  }
  return Expr(std::move(node));
}

Expr reduce_groups(std::string_view name, const Expr& x, int columns) {
  const plan::Reduction& reduction = plan::find_reduction(name);
  if (reduction.gives_index) refuse("reduce_groups takes sum, max, min or logsumexp, not {}.", name);
  if (columns != 16 && columns != 32 && columns != 64 && columns != 128) {
    refuse("reduce_groups: columns = {} is not one of 16, 32, 64 and 128.", columns);
  }
  auto node = new_node(Kind::reduce_groups, reduced_domain(reduction, x));
  node->reduction = &reduction;
  node->index = columns;
  add_input(*node, x, node->domain);
  return Expr(std::move(node));
}

Quantized quantize_groups(const Expr& x, DType type) {
  if (type != DType::e4m3 && type != DType::e5m2 && type != DType::i8)
    refuse("quantize_groups gives e4m3, e5m2 or int8, not {}.", name_of(type));
  if (x.shape().size() == 0) refuse("quantize_groups needs columns, and {} has none.", to_string(x));
  const Expr wide = x.astype(DType::f32);
  const Expr scale =
      apply(fmt::format("{}_scale", name_of(type)), {reduce_groups("max", abs(wide), scale_block)});
  const Expr scaled = apply("unscale", {wide, scale});
  auto scales = std::make_shared<Node>(*scale.astype(DType::f32).node());
  scales->by_spans = true;
  int64_t& columns = scales->shape[scales->shape.size() - 1];
  columns = ceil_div(columns, scale_block);
  return {(type == DType::i8 ? round(scaled) : scaled).astype(type), Expr(std::move(scales))};
}

Function::Function(std::string name, std::vector<std::string> parameters, std::string body) {
  require_identifier("name", name);
  if (parameters.empty()) refuse("the Function {} has no parameters. Give it at least one.", name);
  for (const std::string& parameter : parameters) require_identifier("parameter", parameter);
  // Falling off the end of a function is no error to a compiler, and gives garbage.
  if (body.find("return") == std::string::npos)
    refuse("the body of the Function {} returns nothing. Write 'return ...;'.", name);
  definition_ = std::make_shared<plan::UserFunction>(
      plan::UserFunction{std::move(name), std::move(parameters), std::move(body)});
}

Expr Function::call(const std::vector<Expr>& arguments) const {
  if (arguments.size() != definition_->parameters.size()) {
    refuse("{}({}) was given {} arguments.", definition_->name, fmt::join(definition_->parameters, ", "),
           arguments.size());
  }
  auto node = new_node(Kind::user_function, Domain::real);
  node->function = definition_;
  for (const Expr& argument : arguments) add_input(*node, argument, Domain::real);
  return Expr(std::move(node));
}

}  // namespace kukri
