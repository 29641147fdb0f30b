#include "plan/problem.hpp"

#include <algorithm>
#include <span>

#include "plan/convolution.hpp"

namespace kukri::plan {

DType Problem::sum_type() const {
  const Domain domain = domain_of(a_type());
  return domain == Domain::integer && !decoding.scales_blocks() ? DType::i32
                                                                : computed(std::max(domain, Domain::real));
}

bool Problem::belongs_to_b(int array) const {
  const auto among = [&](int first) { return first >= 0 && array >= first && array < first + b_count; };
  return among(1) || among(decoding.scale_b.operand) || array == decoding.order_array;
}

int64_t Problem::batches() const {
  int64_t count = 1;
  for (int axis = 0; axis < batch_rank; ++axis) count *= batch[axis];
  return count;
}

bool Problem::has(Action::Kind kind) const {
  return std::ranges::find(steps, kind, &Step::kind) != steps.end();
}

double Problem::flops() const {
  if (convolution) return convolution->flops;
  return 2.0 * double(m) * double(n) * double(k) *
         double(grouping.form == Grouping::Form::depth  ? 1
                : grouping.form == Grouping::Form::list ? grouping.count
                                                        : matrices()) *
         b_count * (is_complex_type(a_type()) ? 4 : 1);
}

std::string Problem::key() const {
  std::string key;
  key.reserve(512);
  const auto put = [&](const auto&... values) {
    // NOLINTBEGIN(bugprone-sizeof-expression): a table's row is known by its address.
    std::array<char, (sizeof(values) + ...)> bytes;
    char* to = bytes.data();
    ((to = std::copy_n(reinterpret_cast<const char*>(&values), sizeof(values), to)), ...);
    // NOLINTEND(bugprone-sizeof-expression)
    key.append(bytes.data(), bytes.size());
  };
  put(m, n, k, batch_rank, b_count, numbers, alpha_array, arrays.size(), precision ? int(*precision) : -1);
  put(decoding.order_array, decoding.scale_a, decoding.scale_b, decoding.packed.has_value());
  if (grouping)
    put(grouping.form, grouping.count, grouping.offsets_array, grouping.gather_array, grouping.gathered_scale,
        grouping.c_array, grouping.records);
  if (const auto& packed = decoding.packed) put(packed->kind, packed->type, packed->group);
  for (int axis = 0; axis < batch_rank; ++axis) put(batch[axis]);
  for (const Strided& array : arrays) {
    put(array.type, array.misalignment != 0, array.conjugated, array.row_stride, array.column_stride);
    for (int axis = 0; axis < batch_rank; ++axis) put(array.batch_strides[axis]);
  }
  if (convolution)
    key.append(reinterpret_cast<const char*>(convolution->identity.data()),
               std::span(convolution->identity).size_bytes());
  for (const Step& step : steps) {
    put(step.kind, step.domain, step.cast_to, step.index, step.operation, step.reduction, step.along_rows,
        step.along_columns, step.along_batch, step.by_spans, static_cast<int>(step.inputs.size()));
    for (const int input : step.inputs) put(input);
    if (!step.function) continue;
    for (const std::string& parameter : step.function->parameters) key += parameter + ',';
    put(step.function->body.size());
    key += step.function->body;
  }
  return key;
}

bool suits_tma(const Problem& problem, const Strided& array, int64_t rows, int64_t columns) {
  const auto allowed = [&](int64_t stride) {
    const int64_t bytes = stride * bytes_of(array.type);
    return bytes >= 0 && bytes % 16 == 0 && bytes < int64_t{1} << 40;
  };
  // A tensor map has five axes. Only those of the batch can be broadcast, by their coordinates.
  return array.misalignment == 0 && problem.batch_rank <= 3 && (columns == 1 || array.column_stride == 1) &&
         (rows == 1 || (array.row_stride != 0 && allowed(array.row_stride))) &&
         std::ranges::all_of(array.batch_strides, allowed);
}

int64_t distinct_matrices(const Problem& problem, const Strided& array) {
  int64_t count = 1;
  for (int axis = 0; axis < problem.batch_rank; ++axis)
    count *= array.batch_strides[axis] != 0 ? problem.batch[axis] : 1;
  return count;
}

}  // namespace kukri::plan
