// A checked call without its addresses and values: all that planning and compiling depend on.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kukri/config.hpp"
#include "kukri/kernel/arguments.hpp"
#include "kukri/tile/packed_format.hpp"
#include "plan/operations.hpp"

namespace kukri::plan {

/// An operand whose copy would be larger is read where it lies, or cut into panels.
inline constexpr int64_t largest_copy_bytes = int64_t{1} << 30;

/// What an epilogue does at one node, apart from its inputs.
struct Action {
  enum class Kind : uint8_t {
    accumulator,  ///< `index` is which B.
    number,       ///< `index` is its place among the call's numbers.
    operand,      ///< `index` is its array.
    row_index,
    column_index,
    apply,
    user_function,
    cast,
    reduce_groups,  ///< `index` is the columns in a group.
    reduce,         ///< `index` is the array that receives it.
    store,          ///< The same.
  };

  Kind kind = Kind::accumulator;
  Domain domain = Domain::real;  ///< Of its result.
  DType cast_to = DType::f32;
  int index = 0;
  const Operation* operation = nullptr;
  const Reduction* reduction = nullptr;
  std::shared_ptr<const UserFunction> function;
  bool along_rows = false;  ///< The axes that a reduction drops.
  bool along_columns = false;
  bool along_batch = false;
  bool by_spans = false;  ///< Only one value of each `scale_block` columns is stored.

  bool operator==(const Action&) const = default;
};

/// Its inputs are earlier steps.
struct Step : Action {
  std::vector<int> inputs;

  bool operator==(const Step&) const = default;
};

/// An array, broadcast to the product's axes. An axis of extent 1 has stride 0.
struct Strided {
  DType type = DType::f32;
  int misalignment = 0;  ///< Its address, modulo 16.
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  std::array<int64_t, max_batch_rank> batch_strides{};

  bool conjugated = false;

  Strided transposed() const {
    return {type, misalignment, column_stride, row_stride, batch_strides, conjugated};
  }
};

struct Convolution;

/// What a product does to its factors on their way to the sums.
struct Decoding {
  /// Then B's arrays are its blocks, with strides in bytes, and have the type that they unpack to.
  std::optional<PackedFormat> packed;
  int order_array = -1;  ///< The column of A for each row of a packed B.
  ScaleSlot scale_a;     ///< Their arrays are M×K and K×N, in blocks.
  ScaleSlot scale_b;

  bool scales_blocks() const { return scale_a.operand >= 0 || scale_b.operand >= 0; }
};

/// How a grouped product is divided. But for a list, its batch has a matrix for each group.
struct Grouping {
  enum class Form : uint8_t {
    none,
    rows,    ///< One group's rows of A and of the result follow another's.
    counts,  ///< Each group has its own matrices, and uses their first rows.
    depth,   ///< One group's K follows another's.
    list,    ///< Independent products. The problem's extents and strides are only typical.
  };

  Form form = Form::none;
  int count = 0;
  int offsets_array = -1;
  int gather_array = -1;
  int gathered_scale = -1;  ///< That array is a copy of A's scales, in the order of the rows.
  int c_array = -1;         ///< Of a list,
  int records = 0;          ///< and the products that its table has room for.

  explicit operator bool() const { return form != Form::none; }
  bool of_rows() const { return form == Form::rows || form == Form::counts; }
};

struct Problem {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int batch_rank = 0;
  std::array<int64_t, max_batch_rank> batch{};  ///< Fastest axis first.
  int b_count = 1;
  /// A as M×K, each B as N×K, then the epilogue's as M×N.
  std::vector<Strided> arrays;
  std::vector<Step> steps;
  int numbers = 0;
  int alpha_array = -1;  ///< If alpha is not the first number.
  std::optional<Precision> precision;
  Decoding decoding;
  Grouping grouping;
  std::shared_ptr<const Convolution> convolution;

  DType a_type() const { return arrays[0].type; }
  DType b_type() const { return arrays[1].type; }
  /// The type of the mainloop's sums.
  DType sum_type() const;
  /// The type that the epilogue computes a domain in.
  DType computed(Domain domain) const { return type_of(domain, is_wide(a_type())); }
  /// Whether the array has no axis along M.
  bool belongs_to_b(int array) const;
  int64_t batches() const;
  /// How many matrices the result has.
  int64_t matrices() const { return grouping.form == Grouping::Form::rows ? 1 : batches(); }
  bool empty() const { return m == 0 || n == 0 || batches() == 0; }
  bool has(Action::Kind kind) const;
  double flops() const;

  /// Equal for problems that one plan and one set of kernels serve. It is quick, and valid in this process
  /// only.
  std::string key() const;
};

/// Whether TMA can move this array's `rows` × `columns` matrices, with the columns as its inner axis.
bool suits_tma(const Problem& problem, const Strided& array, int64_t rows, int64_t columns);

/// How many different matrices of the batch the array holds.
int64_t distinct_matrices(const Problem& problem, const Strided& array);

}  // namespace kukri::plan
