#include "plan/source.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "kukri/kernel/helper_launches.hpp"
#include "plan/convolution_source.hpp"
#include "plan/groups.hpp"
#include "plan/mainloop_source.hpp"

namespace kukri::plan {
namespace {

using enum Action::Kind;
using fmt::format;

using plan::device_type;

std::string_view device_type(const Problem& problem, Domain domain) {
  return device_type(problem.computed(domain));
}

std::string number_at(const Problem& problem, int index, Domain domain) {
  return format("site.arguments.numbers[{}].{}", index,
                domain != Domain::real      ? "integer"
                : is_wide(problem.a_type()) ? "wide"
                                            : "real");
}

std::string_view node_template(NodeType type) {
  constexpr std::array names{"",
                             "RowValues",
                             "ColumnValues",
                             "DirectLoad",
                             "TmaLoad",
                             "DirectStore",
                             "ShiftedStore",
                             "ElementStore",
                             "ChunkStore",
                             "TmaStore",
                             "TransposedStore",
                             "SpanStore",
                             "RowReduction",
                             "ColumnReduction",
                             "MatrixReduction"};
  return names.at(static_cast<size_t>(type));
}

/// An index fills its half of a state: the finishing kernel tells its width from the state's.
std::string reducer(const Problem& problem, const Step& step) {
  return "reducers::" + format(fmt::runtime(step.reduction->reducer),
                               device_type(problem, problem.steps[step.inputs[0]].domain),
                               state_bytes(problem, step) > 8 ? "int64_t" : "int");
}

/// The type of the member that serves a step, if it needs one.
std::string member_type(const Problem& problem, const Kernel& kernel, const Step& step,
                        const PlacedNode& node) {
  if (step.kind == row_index || step.kind == column_index) {
    return format("Indices<shape, {}>", (step.kind == row_index) != kernel.swapped);
  }
  if (step.kind == reduce_groups)
    return format("GroupReduction<{}, shape, {}>", reducer(problem, step), step.index);
  if (node.type == NodeType::none) return "";
  const std::string element = step.kind == reduce ? reducer(problem, step)
                                                  : std::string(device_type(problem.arrays[step.index].type));
  const std::string place = format("shape, Slot{{.operand = {}, .map = {}, .shared = {}}}", node.slot.operand,
                                   node.slot.map, node.slot.shared);
  if (problem.convolution)
    return convolution_node(problem, kernel, node, node_template(node.type), element, place);
  return format("{}<{}, {}>", node_template(node.type), element, place);
}

/// Step i's values are `vi`, and its member is `ni`.
std::string statement(const Problem& problem, const Step& step, int i) {
  const auto define = [&](const std::string& value) { return format("const auto v{} = {};", i, value); };
  const auto mapped = [&](const std::string& function) {
    return define(
        format("map([](auto... x) {{ return {}(x...); }}, v{})", function, fmt::join(step.inputs, ", v")));
  };
  switch (step.kind) {
    case accumulator:
      return problem.sum_type() == DType::i32
                 ? define(format("map([](auto x) {{ return convert<{}>(x); }}, acc{})",
                                 device_type(problem, step.domain), step.index))
                 : format("const auto& v{} = acc{};", i, step.index);
    case number:
      return define(format("map([&](auto) -> {} {{ return {}; }}, acc0)", device_type(problem, step.domain),
                           number_at(problem, step.index, step.domain)));
    case operand:
    case row_index:
    case column_index:
      return define(format("n{}.load<{}>(site, at)", i, device_type(problem, step.domain)));
    case apply:
      return mapped(format("functions::{}", step.operation->name));
    case user_function:
      return mapped(format("user{}::function", i));
    case cast:
      return mapped(format("functions::astype<{}, {}>",
                           device_type(is_wide(step.cast_to) ? problem.computed(step.domain) : step.cast_to),
                           device_type(problem, Domain::real)));
    case reduce_groups:
      return define(format("n{}.apply(site, at, v{})", i, step.inputs[0]));
    default: {
      // The compiler would saturate integer sums that were only widened.
      const Step& input = problem.steps[step.inputs[0]];
      return step.kind == store && input.kind == accumulator && input.domain == Domain::integer
                 ? format("n{}.store(site, at, acc{});", i, input.index)
                 : format("n{}.store(site, at, v{});", i, step.inputs[0]);
    }
  }
}

/// `#line` makes the compiler report errors against the user's own lines.
std::string user_functions(const Problem& problem) {
  const std::string_view real = device_type(problem, Domain::real);
  std::string text = problem.has(user_function) ? "#include <kukri/kernel/epilogue/user_math.hpp>\n" : "";
  for (size_t i = 0; i < problem.steps.size(); ++i) {
    const auto& function = problem.steps[i].function;
    if (!function) continue;
    text += format(
        "#line 1 \"{0}\"\nnamespace user{1} {{ KUKRI_DEVICE {4} function({4} {2}) {{ {3}\n}} }}\n#line 1 "
        "\"kernel\"\n",
        function->name, i, fmt::join(function->parameters, format(", {} ", real)), function->body, real);
  }
  return text;
}

/// A product of integers has its alpha among the steps.
std::string alpha_of(const Problem& problem) {
  if (domain_of(problem.a_type()) == Domain::integer) return "1";
  if (problem.alpha_array < 0) {
    return is_complex_type(problem.a_type()) ? format("{{{}, {}}}", number_at(problem, 0, Domain::real),
                                                      number_at(problem, 1, Domain::real))
                                             : number_at(problem, 0, Domain::real);
  }
  const Strided& array = problem.arrays[problem.alpha_array];
  return format("{}(convert<Sum>(*static_cast<const {}*>(site.arguments.operands[{}].data)))",
                array.conjugated ? "functions::conj" : "", device_type(array.type), problem.alpha_array);
}

std::string graph(const Problem& problem, const Kernel& kernel) {
  std::string members, hooks, statements;
  for (int i = 0; i < std::ssize(problem.steps); ++i) {
    const Step& step = problem.steps[i];
    if (const std::string type = member_type(problem, kernel, step, kernel.nodes[i]); !type.empty()) {
      members += format("  {} n{};\n", type, i);
      hooks += format(" hook(n{});", i);
    }
    statements += format("    {}\n", statement(problem, step, i));
  }
  const EpilogueShape& shape = kernel.epilogue;
  return format(R"(struct Graph {{
  static constexpr EpilogueShape shape{{.rows = {}, .columns = {}, .team_warps = {}, .teams = {},
                                       .block_stride = {}, .span = {}, .batch_rank = {}, .piece_row_bytes = {},
                                       .grouped = {}}};
  static constexpr int shared_bytes = {};
  static constexpr bool needs_whole_team = {};
  static constexpr int parts = {};
  using Sum = {};
  using Sums = Values<Sum, shape.span>;
{}  KUKRI_DEVICE static Sum alpha(const Site& site) {{ return {}; }}
  KUKRI_DEVICE void each_node(auto hook) {{{} }}
  KUKRI_DEVICE void visit(const Site& site, Position at, const Sums& acc0{}) {{
{}  }}
}};
)",
                shape.rows, shape.columns, shape.team_warps, shape.teams, shape.block_stride, shape.span,
                shape.batch_rank, shape.piece_row_bytes, shape.grouped, kernel.epilogue_bytes,
                kernel.needs_whole_team, problem.b_count, device_type(problem.sum_type()), members,
                alpha_of(problem), hooks, problem.b_count > 1 ? ", const Sums& acc1" : "", statements);
}

/// The kernel's last parameter, if it has one, and the lines that make its `arguments`.
std::pair<std::string_view, std::string> arguments_of(const Problem& problem) {
  if (!problem.grouping) {
    return {
        problem.convolution ? ",\n    const KUKRI_GRID_CONSTANT ConvGeometry geometry" : "",
        format("const Arguments arguments{{launch.extents, operands.values, maps.values, numbers.values{}}};",
               problem.convolution ? ", &geometry" : "")};
  }
  const bool listed = problem.grouping.form == Grouping::Form::list;
  return {",\n    const KUKRI_GRID_CONSTANT GroupLaunch groups",
          format(R"(Extents extents = launch.extents;
  auto{} own = operands;
  GroupPlace group{{groups, extents, {}}};
  const Arguments arguments{{extents, own.values, maps.values, numbers.values, nullptr, &group}};)",
                 listed ? "" : "&", listed ? "own.values" : "nullptr")};
}

}  // namespace

std::string_view device_type(DType type) {
  constexpr std::array names{"half",    "bfloat16", "float",          "double",         "int8_t",
                             "uint8_t", "int16_t",  "int32_t",        "int64_t",        "bool",
                             "e4m3",    "e5m2",     "Complex<float>", "Complex<double>"};
  return names.at(static_cast<size_t>(type));
}

jit::Source helper_source(const std::string& name, std::string_view header, std::string_view launch,
                          const std::string& function, int blocks_per_sm) {
  return {name, format(R"(#include <kukri/kernel/{}.hpp>
using namespace kukri;
extern "C" KUKRI_KERNEL({}, {}) {}(const KUKRI_GRID_CONSTANT {} launch) {{ {}(launch); }}
)",
                       header, helper_threads, blocks_per_sm, name, launch, function)};
}

std::string types_name(const Problem& problem) {
  constexpr std::array kinds{"int4", "uint4", "mxfp4", "nvfp4", "sparse"};
  std::string name(name_of(problem.a_type()));
  if (const auto& packed = problem.decoding.packed)
    return name + '_' + kinds.at(static_cast<size_t>(packed->kind));
  return problem.a_type() == problem.b_type() ? name : format("{}_{}", name, name_of(problem.b_type()));
}

std::string kernel_name(const Problem& problem, const Kernel& kernel) {
  if (const auto& thin = kernel.thin) {
    return format("kukri_gemm_{}_{}x{}x{}_thin_{}{}{}", types_name(problem), thin->rows, thin->columns,
                  thin->depth(), thin->k_major ? 'k' : 'm', kernel.swapped ? "_swapped" : "",
                  problem.steps.size() > 2 ? "_fused" : "");
  }
  std::string name =
      format("kukri_{}_{}_{}x{}x{}_{}",
             problem.convolution ? name_of(problem.convolution->pass)
             : problem.grouping  ? "grouped"
                                 : "gemm",
             types_name(problem), kernel.tile.m, kernel.tile.n, kernel.tile.k, name_of(kernel.consumers));
  if (kernel.direct) name += "_direct";
  if (kernel.instructions.splits) name += "_split";
  if (problem.decoding.scales_blocks()) name += "_scaled";
  if (kernel.instructions.atom != Atom::wgmma) name += format("_{}", name_of(kernel.instructions.atom));
  if (!kernel.by_warps()) {
    name +=
        format("_{}{}", kernel.block.a.format.k_major ? 'k' : 'm', kernel.block.b.format.k_major ? 'k' : 'n');
    if (kernel.block.loads_by_threads())
      name += problem.convolution || problem.grouping.gather_array >= 0 ? "_gathered" : "_unaligned";
  }
  if (kernel.swapped) name += "_swapped";
  if (problem.steps.size() > 2) name += "_fused";
  return name;
}

jit::Source product_source(const Problem& problem, const Kernel& kernel) {
  const std::string name = kernel_name(problem, kernel);
  const std::string_view skeleton = kernel.by_warps()     ? "warp_gemm"
                                    : kernel.thin         ? "thin_gemm"
                                    : kernel.multistage() ? "multistage_gemm"
                                                          : "gemm";
  std::string includes =
      format("#include <kukri/kernel/{}.hpp>\n", skeleton) + mainloop_includes(problem, kernel);
  const auto include = [&](bool needed, std::string_view header) {
    if (needed) includes += format("#include <kukri/kernel/epilogue/{}.hpp>\n", header);
  };
  include(problem.has(apply) || problem.has(cast) || is_complex_type(problem.a_type()), "functions");
  include(problem.has(operand) || problem.has(row_index) || problem.has(column_index), "loads");
  include(problem.has(reduce) || problem.has(reduce_groups), "reductions");
  include(problem.has(store), "stores");
  if (problem.convolution) includes += convolution_includes(problem, kernel);
  const auto [last_parameter, arguments] = arguments_of(problem);
  return {name,
          format(R"({}{}namespace kukri::generated {{
{}
struct Parts {{
{}  using Scheduler = {};
  using Graph = generated::Graph;
}};
}}
using namespace kukri;
extern "C" KUKRI_KERNEL({}, {}) {}(
    const KUKRI_GRID_CONSTANT Array<arch::TensorMap, {}> maps, const KUKRI_GRID_CONSTANT GemmLaunch launch,
    const KUKRI_GRID_CONSTANT Array<Operand, {}> operands, const KUKRI_GRID_CONSTANT Array<Number, {}> numbers{}) {{
  {}
  {}{};
}}
)",
                 includes, user_functions(problem), graph(problem, kernel), mainloop_parts(problem, kernel),
                 problem.convolution ? convolution_scheduler(problem, kernel)
                 : problem.grouping  ? group_scheduler(problem, kernel)
                                     : "TileScheduler",
                 kernel.threads(), kernel.blocks_per_sm(), name, kernel.maps, problem.arrays.size(),
                 problem.numbers, last_parameter, arguments,
                 kernel.instructions.splits_or_stands_in() ? "if (launch.gate.closed()) return;\n  " : "",
                 kernel.specialised() ? "GemmKernel<generated::Parts>(launch, arguments).run()"
                                      : format("run_{}<generated::Parts>(launch, arguments)", skeleton))};
}

jit::Source repack_source(const Problem& problem, const Kernel& kernel) {
  if (kernel.instructions.splits) {
    return helper_source("kukri_split", "repack", "RepackLaunch",
                         format("split<{}, {}>", device_type(problem.a_type()), problem.batch_rank),
                         is_complex_type(problem.a_type()) ? 2 : 3);
  }
  return helper_source("kukri_repack", "repack", "RepackLaunch",
                       format("repack<uint{}_t, uint{}_t, {}>", 8 * bytes_of(problem.a_type()),
                              8 * bytes_of(problem.b_type()), problem.batch_rank));
}

jit::Source finish_source(const Problem& problem, const Step& reduction) {
  return helper_source(format("kukri_finish_{}", reduction.reduction->name), "finish_reduction",
                       "FinishLaunch",
                       format("finish_reduction<{}, {}, {}>", reducer(problem, reduction),
                              device_type(problem.arrays[reduction.index].type),
                              reduction.along_batch ? 0 : problem.batch_rank),
                       state_bytes(problem, reduction) > 8 ? 3 : 4);
}

std::vector<jit::Source> group_sources(const Problem& problem) {
  std::vector sources{helper_source("kukri_upload", "grouped/setup", "UploadLaunch", "upload")};
  if (problem.grouping.form != Grouping::Form::list)
    sources.push_back(
        helper_source("kukri_set_up_groups", "grouped/setup", "GroupSetupLaunch", "set_up_groups"));
  return sources;
}

std::vector<jit::Source> sources_of(const Problem& problem, const Plan& plan) {
  const Kernel& kernel = plan.kernel;
  std::vector<jit::Source> sources;
  if (!problem.empty()) sources.push_back(product_source(problem, kernel));
  if (problem.convolution) std::ranges::move(preparing_sources(problem), std::back_inserter(sources));
  if (problem.grouping) std::ranges::move(group_sources(problem), std::back_inserter(sources));
  if (kernel.repack) sources.push_back(repack_source(problem, kernel));
  if (plan.fallback) sources.push_back(product_source(problem, plan.fallback->kernel));
  for (const Step& step : problem.steps) {
    if (step.kind == reduce) sources.push_back(finish_source(problem, step));
  }
  return sources;
}

}  // namespace kukri::plan
