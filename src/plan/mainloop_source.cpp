#include "plan/mainloop_source.hpp"

#include <fmt/format.h>

#include "plan/convolution_source.hpp"
#include "plan/direct.hpp"
#include "plan/groups.hpp"
#include "plan/source.hpp"

namespace kukri::plan {
namespace {

using fmt::format;

DType type_of(const Problem& problem, const Side& side) { return problem.arrays[side.first_array].type; }

bool conjugates(const Problem& problem, const Side& side) {
  return is_complex_type(type_of(problem, side)) && problem.arrays[side.first_array].conjugated;
}

std::string operand_shape(const OperandShape& shape) {
  constexpr std::array loadings{"tma", "shifted", "elements", "blocks"};
  return format(
      "{{{{.extent = {}, .depth = {}, .k_major = {}, .parts = {}, .element_bytes = {}, .swizzling = "
      "Swizzling({})}}, "
      "Loading::{}, {}}}",
      shape.format.extent, shape.format.depth, shape.format.k_major, shape.format.parts,
      shape.format.element_bytes, int(shape.format.swizzling), loadings.at(size_t(shape.loading)),
      shape.block_bytes);
}

std::string packed_format(const Problem& problem) {
  const PackedFormat packed = problem.decoding.packed.value_or(PackedFormat{});
  return format("PackedFormat{{PackedKind({}), PackedType({}), {}}}", int(packed.kind), int(packed.type),
                packed.group);
}

std::string block_scales(const Problem& problem, const Kernel& kernel) {
  const auto slot = [&](const Side& side) {
    const ScaleSlot& scales = side.first_array == 0 ? problem.decoding.scale_a : problem.decoding.scale_b;
    return format("ScaleSlot{{{}, {}}}", scales.operand, scales.span);
  };
  return format("BlockScales<shape, {}, {}>", slot(kernel.rows), slot(kernel.columns));
}

/// The type that the atom itself multiplies, or each part of it if it is complex.
DType atom_input(const Problem& problem, Atom atom) {
  const DType type = problem.a_type();
  if (is_complex_type(type)) return problem.computed(Domain::real);
  if (bytes_of(type) > 1 || atom == Atom::integer) return type;
  if (atom == Atom::fma) return domain_of(type) == Domain::integer ? DType::i32 : DType::f32;
  return problem.b_type() == DType::bf16 ? DType::bf16 : DType::f16;
}

/// Beside wgmma, single warps use the multistage kernel's.
std::string patch_atom(const Problem& problem, const Kernel& kernel) {
  if (kernel.instructions.splits) return format("SplitPatch<{}>", device_type(problem.a_type()));
  if (kernel.instructions.sums_doubles()) return "WideningPatch";
  constexpr std::array atoms{
      "",          "FmaPatch<{0}, {2}>", "VoltaPatch<{1}, {2}>",  "TuringPatch", "AmperePatch<{0}>",
      "Tf32Patch", "Fp64Patch",          "IntegerPatch<{3}, {4}>"};
  const Atom kind = in_place(problem, kernel.instructions).atom;
  const DType input = atom_input(problem, kind), a = type_of(problem, kernel.rows),
              b = type_of(problem, kernel.columns);
  std::string atom =
      format(fmt::runtime(atoms.at(size_t(kind))), device_type(input),
             kernel.by_warps() || kernel.block.a.format.k_major,
             kernel.by_warps() || kernel.block.b.format.k_major, device_type(a), device_type(b));
  if (is_complex_type(a)) {
    return format("ComplexPatch<{}, {}, {}>", atom, conjugates(problem, kernel.rows),
                  conjugates(problem, kernel.columns));
  }
  return kind == Atom::integer || (a == input && b == input)
             ? atom
             : format("ConvertingPatch<{}, {}, {}>", atom, device_type(a), device_type(b));
}

std::string feed(const Problem& problem, const Kernel& kernel) {
  const std::string_view a = device_type(type_of(problem, kernel.rows)),
                         b = device_type(type_of(problem, kernel.columns));
  if (kernel.instructions.splits) return format("SplitFeed<{}, shape>", a);
  if (!kernel.rows_in_registers) return format("SharedFeed<{}, {}, shape>", a, b);
  const auto& packed = problem.decoding.packed;
  if (packed && !packed->sparse() && kernel.promotes)
    return format("GroupScaledFeed<{}, {}, shape>", packed_format(problem), b);
  return format("RegisterFeed<{}, {}, shape, {}>",
                packed ? format("PackedLines<{}, {}>", packed_format(problem), a)
                       : format("PlainLines<{}, {}, shape.a>", a, b),
                b, kernel.promotes ? 1 : 2);
}

std::string mainloop_before_rounding(const Problem& problem, const Kernel& kernel) {
  if (kernel.by_warps()) {
    return format(R"(WarpMainloop<{}, WarpShape{{.m = {}, .n = {}, .k = {}, .b_parts = {},
                                              .batch_rank = {}, .a_pairs = {}, .b_pairs = {}}}>)",
                  patch_atom(problem, kernel), kernel.tile.m, kernel.tile.n, kernel.used_depth,
                  problem.b_count, problem.batch_rank, in_pairs(problem, kernel.rows),
                  in_pairs(problem, kernel.columns));
  }
  if (kernel.multistage())
    return format("MultistageMainloop<{}, shape, {}, {}>", patch_atom(problem, kernel),
                  block_scales(problem, kernel), kernel.used_depth * kernel.rows.planes);
  return format("SteppedMainloop<{}, shape>",
                kernel.promotes ? format("PromotingStep<{}, {}, shape, {}>", feed(problem, kernel),
                                         device_type(problem.sum_type()), block_scales(problem, kernel))
                                : format("DirectStep<{}, shape>", feed(problem, kernel)));
}

std::string thin_mainloop(const Problem& problem, const Kernel& kernel) {
  const ThinShape& shape = *kernel.thin;
  return format(R"(ThinMainloop<{}, {}, {},
      ThinShape{{.rows = {}, .columns = {}, .k_major = {}, .swapped = {}, .element_bytes = {}, .sum_bytes = {},
                .batch_rank = {}}},
      {}, {}>)",
                device_type(problem.a_type()),
                device_type(kernel.instructions.widens ? DType::f64 : problem.sum_type()),
                device_type(problem.sum_type()), shape.rows, shape.columns, shape.k_major, shape.swapped,
                shape.element_bytes, shape.sum_bytes, shape.batch_rank, conjugates(problem, kernel.rows),
                conjugates(problem, kernel.columns));
}

std::string mainloop(const Problem& problem, const Kernel& kernel) {
  if (kernel.thin) return thin_mainloop(problem, kernel);
  if (kernel.direct) return direct_mainloop(problem, device_type(problem.a_type()));
  const std::string text = mainloop_before_rounding(problem, kernel);
  return kernel.instructions.sums_doubles() ? format("RoundingMainloop<{}>", text) : text;
}

std::string loader(const Problem& problem, const Kernel& kernel, char name, const Side& side, int map) {
  const std::string_view input = device_type(side.planes > 1 ? DType::bf16 : type_of(problem, side));
  if (side.run > 0) return windowed_loader(problem, kernel, side, name, input, map);
  const std::string place =
      format("shape.batch_rank, Slot{{.operand = {}, .map = {}}}", side.first_array, map);
  if (side.gathered)
    return format("GatheredRowLoader<{}, shape.{}.format, {}, {}>", input, name, place, side.gathers_chunks);
  if (has_overlapping_maps(problem, kernel))
    return format("TmaLoader<{}, shape.{}.format, {}, true>", input, name, place);
  if (side.packed) {
    return format("{}{}, shape.{}.format, {}>",
                  kernel.multistage() ? format("UnpackingLoader<{}, ", input) : "BlockLoader<",
                  packed_format(problem), name, place);
  }
  if (side.whole_chunks) return format("WholeChunkLoader<{}, shape.{}.format, {}>", input, name, place);
  if (kernel.multistage())
    return format("ChunkLoader<{}, shape.{}, {}, {}>", input, name, place, kernel.instructions.copies_async);
  constexpr std::array loaders{"TmaLoader", "ShiftedLoader", "ElementLoader"};
  return format("{}<{}, shape.{}.format, {}>", loaders.at(size_t(side.shape.loading)), input, name, place);
}

}  // namespace

std::string mainloop_includes(const Problem& problem, const Kernel& kernel) {
  std::string text;
  const auto include = [&](bool needed, std::string_view header) {
    if (needed) text += format("#include <kukri/{}.hpp>\n", header);
  };
  include(kernel.multistage() || kernel.by_warps(), "tile/patch_adapters");
  include(kernel.promotes, "kernel/promotion");
  include(kernel.specialised() && kernel.instructions.splits, "kernel/split_feed");
  include(kernel.rows_in_registers, "kernel/register_feed");
  include(problem.decoding.packed.has_value(), "kernel/packed_loaders");
  include(bool(problem.grouping), "kernel/grouped/schedulers");
  include(problem.grouping.gather_array >= 0, "kernel/grouped/gather_loader");
  return text;
}

std::string mainloop_parts(const Problem& problem, const Kernel& kernel) {
  const BlockShape& block = kernel.block;
  if (kernel.direct || kernel.by_warps() || kernel.thin)
    return format("  using Mainloop = {};\n", mainloop(problem, kernel));
  return format(R"(  static constexpr BlockShape shape{{.a = {}, .b = {},
      .team_warpgroups = {}, .teams = {}, .batch_rank = {}, .sum_words = {}, .step_registers = {}}};
  using LoaderA = {};
  using LoaderB = {};
  using Mainloop = {};
)",
                operand_shape(block.a), operand_shape(block.b), block.team_warpgroups, block.teams,
                block.batch_rank, block.sum_words, block.step_registers,
                loader(problem, kernel, 'a', kernel.rows, 0),
                loader(problem, kernel, 'b', kernel.columns,
                       block.a.loading == Loading::tma ? block.a.format.parts : 0),
                mainloop(problem, kernel));
}

}  // namespace kukri::plan
