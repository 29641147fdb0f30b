#include "layout/atoms.hpp"

#include <fmt/format.h>

#include <map>
#include <stdexcept>
#include <string>

#include "kukri/layout/mma_layouts.hpp"

namespace kukri::layout {
namespace {

using Catalogue = std::map<std::string, std::vector<MmaOperand>, std::less<>>;

/// Types that one instruction takes together.
struct Types {
  std::string_view accumulator;
  std::string inputs;
  int bits;
};

std::vector<Types> all_types() {
  std::vector<Types> types = {{"F16", "F16F16", 16},
                              {"F32", "F16F16", 16},
                              {"F32", "BF16BF16", 16},
                              {"F32", "TF32TF32", 32},
                              {"F64", "F64F64", 64}};
  for (const char* inputs : {"S8S8", "S8U8", "U8S8", "U8U8"}) types.push_back({"S32", inputs, 8});
  for (const char* inputs : {"E4M3E4M3", "E4M3E5M2", "E5M2E4M3", "E5M2E5M2"}) {
    types.push_back({"F16", inputs, 8});
    types.push_back({"F32", inputs, 8});
  }
  return types;
}

MmaOperand a_operand(int m, const Layout& layout) { return {"A", "M x K", m, layout}; }
MmaOperand b_operand(const Layout& layout) { return {"B", "N x K", 8, layout}; }
MmaOperand accumulator(int m, const Layout& layout) { return {"C", "M x N", m, layout}; }

void add_volta(Catalogue& atoms, const Types& types) {
  for (const std::string_view order : {"TN", "NT", "NN", "TT"}) {
    atoms[fmt::format("SM70_8x8x4_{0}F16F16{0}_{1}", types.accumulator, order)] = {
        a_operand(8, volta_operand_layout(order[0] == 'T')), b_operand(volta_operand_layout(order[1] == 'N')),
        accumulator(8, volta_accumulator_layout(types.accumulator == "F16" ? 16 : 32))};
  }
}

void add_mma_sync(Catalogue& atoms, const Types& types) {
  const auto add = [&](int sm, int m, int k) {
    atoms[fmt::format("SM{0}_{1}x8x{2}_{3}{4}{3}_TN", sm, m, k, types.accumulator, types.inputs)] = {
        a_operand(m, mma_operand_layout(m, k, types.bits)), b_operand(mma_operand_layout(8, k, types.bits)),
        accumulator(m, mma_accumulator_layout(m))};
  };
  if (types.bits == 64) {
    add(80, 8, 4);
    for (const int k : {4, 8, 16}) add(90, 16, k);
  } else if (types.inputs.starts_with('E')) {
    add(89, 16, 32);
  } else {
    for (const int row_bits : {128, 256}) add(80, 16, row_bits / types.bits);
  }
  if (types.inputs == "F16F16") add(75, 16, 8);
  if (types.accumulator == "S32") {
    for (const int sm : {75, 80}) add(sm, 8, 16);
  }
}

void add_wgmma(Catalogue& atoms, const Types& types) {
  for (int n = 8; n <= 256; n += types.accumulator == "S32" && n >= 32 ? 16 : 8) {
    const std::string name =
        fmt::format("SM90_64x{}x{}_{}{}", n, 256 / types.bits, types.accumulator, types.inputs);
    // Only 16-bit operands may be transposed; CuTe's names for the others say so.
    const char* order = types.bits == 16 ? "" : "_TN";
    const MmaOperand sums = accumulator(64, wgmma_accumulator_layout(n));
    atoms[name + "_SS" + order] = {sums};
    atoms[name + "_RS" + order] = {a_operand(64, wgmma_a_layout(types.bits)), sums};
  }
}

Catalogue all_atoms() {
  Catalogue atoms;
  for (const Types& types : all_types()) {
    if (types.inputs == "F16F16") add_volta(atoms, types);
    add_mma_sync(atoms, types);
    if (types.bits < 64) add_wgmma(atoms, types);
  }
  return atoms;
}

}  // namespace

std::vector<MmaOperand> mma_operands(std::string_view atom) {
  static const Catalogue atoms = all_atoms();
  if (const auto found = atoms.find(atom); found != atoms.end()) return found->second;
  throw std::invalid_argument(fmt::format(
      "there is no MMA atom '{}'; names give MxNxK and the types of D, A, B and C, as in "
      "SM70_8x8x4_F32F16F16F32_NT, SM80_16x8x16_F32BF16BF16F32_TN, SM90_64x128x16_F32F16F16_RS and "
      "SM90_64x64x32_F32E4M3E4M3_SS_TN",
      atom));
}

}  // namespace kukri::layout
