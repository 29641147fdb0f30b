#include <algorithm>

#include "ops/call.hpp"
#include "ops/conv/lowering.hpp"

namespace kukri::ops {
namespace {

using plan::Problem;
using plan::Strided;
using Kind = plan::Action::Kind;

/// Reads a view's strides from its last axis backwards. A missing or one-element axis has stride 0.
class StrideReader {
 public:
  explicit StrideReader(const View& view) : view_(view), axis_(view.rank()) {}

  int64_t next(bool present = true) {
    if (!present || --axis_ < 0) return 0;
    return view_.shape[axis_] == 1 ? 0 : view_.strides[axis_];
  }

 private:
  const View& view_;
  int axis_;
};

Strided strided(const Call& call, int index) {
  const Argument& argument = call.arguments[index];
  const View& view = argument.view;
  Strided array{.type = view.dtype,
                .misalignment = static_cast<int>(reinterpret_cast<uintptr_t>(view.data) % 16),
                .conjugated = view.conjugated};
  if (argument.role == Argument::Role::offsets || index == call.grouping.gather_array)
    return {.type = view.dtype};
  if (index == call.grouping.gathered_scale)
    return {.type = view.dtype, .row_stride = view.shape[1], .column_stride = view.shape[1] > 1 ? 1 : 0};
  // A list's matrices may lie anywhere.
  if (!call.list.empty()) array.misalignment = 1;
  StrideReader strides(view);
  if (index > 0 && index <= call.b_count && call.decoding.packed) {
    array.type = call.b_type;
    strides.next();
    array.column_stride = strides.next();
    array.row_stride = strides.next();
  } else if (index == 0 || argument.role == Argument::Role::scale) {
    array.column_stride = strides.next();
    array.row_stride = strides.next();
  } else if (index <= call.b_count) {
    array.row_stride = strides.next(call.has_columns());
    array.column_stride = strides.next();
  } else {
    const auto step = std::ranges::find_if(
        call.steps, [&](const auto& s) { return s.kind == Kind::reduce && s.index == index; });
    const bool reduced = step != call.steps.end();
    array.column_stride = strides.next(call.has_columns() && !(reduced && step->along_columns));
    array.row_stride = strides.next(call.has_rows() && !(reduced && step->along_rows));
    if (reduced && step->along_batch) return array;
  }
  for (int axis = 0; axis < (call.grouping.of_rows() ? 1 : call.batch_rank()); ++axis)
    array.batch_strides[axis] = strides.next();
  return array;
}

void erase_batch_axis(Problem& problem, int axis) {
  const auto erase = [&](auto& values) { *std::shift_left(values.begin() + axis, values.end(), 1) = 0; };
  erase(problem.batch);
  for (Strided& array : problem.arrays) erase(array.batch_strides);
  --problem.batch_rank;
}

void merge_batch_axes(Problem& problem) {
  for (int axis = problem.batch_rank - 1; axis >= 0; --axis) {
    if (problem.batch[axis] == 1) erase_batch_axis(problem, axis);
  }
  for (int axis = problem.batch_rank - 1; axis > 0; --axis) {
    const auto continues = [&](const Strided& array) {
      return array.batch_strides[axis] == array.batch_strides[axis - 1] * problem.batch[axis - 1];
    };
    if (!std::ranges::all_of(problem.arrays, continues)) continue;
    problem.batch[axis - 1] *= problem.batch[axis];
    erase_batch_axis(problem, axis);
  }
}

/// A batch of As against one B is one taller product, with fuller tiles.
void fold_batch_into_rows(Problem& problem) {
  if (problem.batch_rank == 0 || problem.empty() || problem.m * problem.batch[0] > most_extent) return;
  const auto tells_rows_from_batch = [](const plan::Step& step) {
    return step.kind == Kind::row_index || (step.kind == Kind::reduce && step.along_rows != step.along_batch);
  };
  if (std::ranges::any_of(problem.steps, tells_rows_from_batch)) return;

  for (int i = 0; i < std::ssize(problem.arrays); ++i) {
    const Strided& array = problem.arrays[i];
    if (problem.belongs_to_b(i) ? array.batch_strides[0] != 0
                                : problem.m > 1 && array.batch_strides[0] != array.row_stride * problem.m)
      return;
  }
  for (int i = 0; i < std::ssize(problem.arrays); ++i) {
    if (problem.m == 1 && !problem.belongs_to_b(i))
      problem.arrays[i].row_stride = problem.arrays[i].batch_strides[0];
  }
  problem.m *= problem.batch[0];
  erase_batch_axis(problem, 0);
}

}  // namespace

Problem describe(const Call& call, const device::Spec& device) {
  const View& a = call.arguments[0].view;
  const int batch_rank = call.batch_rank();
  Problem problem{.m = call.rows(),
                  .n = call.columns(),
                  .k = call.ignores_product ? 0 : a.shape[a.rank() - 1],
                  .batch_rank = batch_rank,
                  .b_count = call.b_count,
                  .steps = call.steps,
                  .numbers = static_cast<int>(call.numbers.size()),
                  .alpha_array = call.alpha_argument,
                  .precision = call.precision};
  if (call.convolution) {
    lower_convolution(call, device, call.ignores_product, problem);
    return problem;
  }
  for (int axis = 0; axis < batch_rank; ++axis) problem.batch[axis] = call.shape[batch_rank - 1 - axis];
  problem.arrays.reserve(call.arguments.size());
  for (int i = 0; i < (call.list.empty() ? std::ssize(call.arguments) : call.list[0].a); ++i)
    problem.arrays.push_back(strided(call, i));
  problem.decoding = call.decoding;
  problem.grouping = call.grouping;
  if (call.grouping.of_rows()) {
    problem.batch_rank = 1;
    problem.batch[0] = call.grouping.count;
  }
  if (!call.grouping) {
    merge_batch_axes(problem);
    fold_batch_into_rows(problem);
  }
  if (problem.k == 0 || problem.empty()) problem.decoding = {};
  return problem;
}

}  // namespace kukri::ops
