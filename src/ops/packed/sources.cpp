// The forms in which weights arrive: their shapes and types, and where each keeps its codes.
#include <algorithm>
#include <numeric>

#include <fmt/ranges.h>

#include "base/refuse.hpp"
#include "ops/packed/packing.hpp"

namespace kukri {
namespace {

using base::refuse;
using ops::Packing;
using ops::with_batch_of;
using Sharing = CodeArray::Sharing;
using enum DType;

void require_type(std::string_view name, const View& view, std::initializer_list<DType> types) {
  if (std::ranges::count(types, view.dtype) > 0) return;
  std::vector<std::string_view> names;
  for (const DType type : types) names.push_back(name_of(type));
  refuse("{} has type {}, but must have {}{}.", name, name_of(view.dtype),
         names.size() > 1 ? "one of " : "type ", fmt::join(names, ", "));
}

void require_integers(std::string_view name, const View& view) {
  require_type(name, view, {i8, u8, i16, i32, i64, f16, bf16, f32});
}

void require_shape(std::string_view name, const View& view, const Axes& shape, const Axes& weight) {
  if (view.shape == shape) return;
  refuse("{} has shape {}, but a weight of shape {} needs {}.", name, to_string(view.shape),
         to_string(weight), to_string(shape));
}

/// The shape of the weight whose codes are `array`'s, `per_row` by `per_column` to an element.
Axes weight_shape(std::string_view name, const View& array, int per_row = 1, int per_column = 1) {
  ops::check_weight_shape(name, array.shape);
  Axes shape = array.shape;
  shape[shape.size() - 2] *= per_row;
  shape[shape.size() - 1] *= per_column;
  ops::check_weight_shape("the weight", shape);
  return shape;
}

int64_t k_of(const Axes& shape) { return shape[shape.size() - 2]; }
int64_t n_of(const Axes& shape) { return shape[shape.size() - 1]; }

int64_t whole_column(int64_t k) { return round_up(std::max<int64_t>(k, 1), 128); }

int64_t checked_group_size(int64_t size, int64_t k) {
  if (size == -1 || size >= std::max<int64_t>(k, 1)) return whole_column(k);
  if (size != 32 && size != 64 && (size <= 0 || size % 128 != 0))
    refuse("group_size = {}, but must be 32, 64, a multiple of 128, or -1 for the whole column.", size);
  return size;
}

/// No two sizes give the same number of groups, unless that is one.
int64_t infer_group_size(const Axes& shape, const View& scales) {
  const int64_t k = k_of(shape);
  std::string choices;
  for (const int64_t size : {int64_t{32}, int64_t{64}, int64_t{128}, whole_column(k)}) {
    if (size >= k && size != whole_column(k)) continue;
    const Axes its = with_batch_of(shape, {ceil_div(k, size), n_of(shape)});
    if (its == scales.shape) return size;
    if (size >= k) {
      choices += fmt::format("{}{} for whole columns", choices.empty() ? "" : "or ", to_string(its));
      break;
    }
    choices += fmt::format("{} for groups of {}, ", to_string(its), size);
  }
  refuse("scales has shape {}, but a weight of shape {} needs {}.", to_string(scales.shape), to_string(shape),
         choices);
}

PackedFormat int4_format(bool has_zeros, DType scales, int64_t group_size) {
  return {has_zeros ? PackedKind::uint4 : PackedKind::int4, *ops::packed_type_of(scales),
          static_cast<int>(std::min<int64_t>(group_size, 128))};
}

Packing int4_packing(const Axes& shape, const ops::Codes& values, const View& scales,
                     const std::optional<ops::Codes>& zeros, const PackOptions& options) {
  require_type("scales", scales, {f16, bf16, f32});
  const int64_t k = k_of(shape), n = n_of(shape);
  const int64_t size =
      options.group_size ? checked_group_size(*options.group_size, k) : infer_group_size(shape, scales);
  require_shape("scales", scales, with_batch_of(shape, {ceil_div(k, size), n}), shape);
  if (zeros) {
    const int64_t columns = zeros->sharing == Sharing::none ? n : ceil_div(n, 8);
    require_shape(zeros->array.name, zeros->array.view, with_batch_of(shape, {ceil_div(k, size), columns}),
                  shape);
  }
  return {shape,
          int4_format(zeros.has_value(), scales.dtype, size),
          size,
          values,
          ops::NamedView{"scales", scales},
          zeros};
}

constexpr PackedFormat mxfp4{PackedKind::mxfp4, PackedType::e8m0, 32};
constexpr PackedFormat nvfp4{PackedKind::nvfp4, PackedType::e4m3, 16};

void require_own_group(std::string_view kind, int64_t size, const PackOptions& options) {
  if (options.group_size.value_or(size) != size)
    refuse("group_size = {}, but {} has groups of {}. Leave it out.", *options.group_size, kind, size);
}

Packing fp4_packing(PackedFormat format, const View& codes, const View& scales, const PackOptions& options) {
  require_own_group(format == mxfp4 ? "mxfp4" : "nvfp4", format.group, options);
  require_type("codes", codes, {u8});
  ops::check_weight_shape("codes", codes.shape);
  const Axes shape = weight_shape("codes", codes.transposed(), 2);
  require_shape("scales", scales, with_batch_of(shape, {n_of(shape), ceil_div(k_of(shape), format.group)}),
                shape);
  return {shape,
          format,
          format.group,
          {{"codes", codes.transposed()}, Sharing::rows},
          ops::NamedView{"scales", scales.transposed()}};
}

/// The rows, sorted by their groups. Nothing if they are in that order already.
std::vector<int> order_of(const View& g_idx, const Packing& packing, void* stream) {
  const int64_t k = k_of(packing.shape), size = packing.group_size, groups = ceil_div(k, size);
  require_type("g_idx", g_idx, {i32, i64});
  require_shape("g_idx", g_idx, {k}, packing.shape);
  const ops::HostView host = ops::on_host(g_idx, stream);
  const PackArray array = ops::pack_array({host.view.data, g_idx.dtype, {k, 1}, {g_idx.strides[0], 0}});
  std::vector<int> order(k);
  std::vector<int64_t> filled(groups);
  for (int row = 0; row < k; ++row) {
    const int64_t group = array.integer(&array.matrix({})(row, 0));
    if (group < 0 || group >= groups)
      refuse("g_idx[{}] = {}, but the groups are 0 to {}.", row, group, groups - 1);
    if (filled[group] == std::min(size, k - group * size)) {
      refuse(
          "g_idx[{}] = {}, but that group already has its {} rows. Give the whole weight, not a slice along "
          "K.",
          row, group, filled[group]);
    }
    order[group * size + filled[group]++] = row;
  }
  if (std::ranges::is_sorted(order)) order.clear();
  return order;
}

std::vector<float> tensor_scales_of(const std::optional<View>& given, const Axes& shape, void* stream) {
  const Axes batch = with_batch_of(shape, {});
  std::vector<float> scales(std::accumulate(batch.begin(), batch.end(), int64_t{1}, std::multiplies()), 1.0F);
  if (!given) return scales;
  require_type("tensor_scale", *given, {f32});
  const bool single = std::ranges::all_of(given->shape, [](int64_t extent) { return extent == 1; });
  if (!single) require_shape("tensor_scale", *given, batch, shape);
  const ops::HostView host = ops::on_host(*given, stream);
  View matrices(host.view.data, f32, with_batch_of(shape, {1, 1}), {});
  for (int axis = 0; axis < shape.size(); ++axis)
    matrices.strides.push_back(single || axis >= batch.size() ? 0 : given->strides[axis]);
  const PackArray array = ops::pack_array(matrices);
  const Extents extents = ops::packing_extents(shape);
  for (int i = 0; i < std::ssize(scales); ++i) scales[i] = array.value(array.matrix({extents, i}).data);
  return scales;
}

}  // namespace

PackedWeight pack_int4(const View& q, const View& scales, const std::optional<View>& zeros,
                       const PackOptions& options) {
  require_integers("q", q);
  std::optional<ops::Codes> zero_codes;
  if (zeros) {
    require_integers("zeros", *zeros);
    zero_codes = ops::Codes{{"zeros", *zeros}};
  }
  return pack(int4_packing(weight_shape("q", q), {{"q", q}, Sharing::none, zeros ? 0 : 8}, scales, zero_codes,
                           options),
              options);
}

PackedWeight pack_sparse(const View& w, const PackOptions& options) {
  require_type("w", w, {f16, bf16, DType::e4m3, DType::e5m2, i8, u8});
  if (options.group_size)
    refuse("group_size = {}, but a sparse weight has no scales. Leave it out.", *options.group_size);
  return pack(
      Packing{weight_shape("w", w), {PackedKind::sparse, *ops::packed_type_of(w.dtype)}, 0, {{"w", w}}},
      options);
}

PackedWeight pack_mxfp4(const View& codes, const View& scales, const PackOptions& options) {
  require_type("scales", scales, {u8});
  return pack(fp4_packing(mxfp4, codes, scales, options), options);
}

PackedWeight pack_nvfp4(const View& codes, const View& scales, const std::optional<View>& tensor_scale,
                        const PackOptions& options) {
  require_type("scales", scales, {DType::e4m3, u8});
  Packing packing = fp4_packing(nvfp4, codes, scales, options);
  packing.tensor_scales = tensor_scales_of(tensor_scale, packing.shape, options.stream);
  return pack(packing, options);
}

PackedWeight load_gptq(const View& qweight, const View& qzeros, const View& scales,
                       const std::optional<View>& g_idx, GptqVersion version, const PackOptions& options) {
  require_type("qweight", qweight, {i32});
  require_type("qzeros", qzeros, {i32});
  // Version 1 subtracts from whole words, so a zero point of 0 borrows from its neighbour. This carries it
  // back.
  const ops::Codes zeros{{"qzeros", qzeros}, Sharing::columns, version == GptqVersion::v1 ? 0x11111111 : 0};
  Packing packing = int4_packing(weight_shape("qweight", qweight, 8), {{"qweight", qweight}, Sharing::rows},
                                 scales, zeros, options);
  if (g_idx) packing.order = order_of(*g_idx, packing, options.stream);
  return pack(packing, options);
}

PackedWeight load_awq(const View& qweight, const View& qzeros, const View& scales,
                      const PackOptions& options) {
  require_type("qweight", qweight, {i32});
  require_type("qzeros", qzeros, {i32});
  return pack(
      int4_packing(weight_shape("qweight", qweight, 1, 8), {{"qweight", qweight}, Sharing::awq_columns},
                   scales, ops::Codes{{"qzeros", qzeros}, Sharing::awq_columns}, options),
      options);
}

PackedWeight quantize(const View& x, std::string_view kind, const PackOptions& options) {
  require_type("x", x, {f16, bf16, f32});
  Packing packing{.shape = weight_shape("x", x), .values = {{"x", x}}};
  if (kind == "int4") {
    packing.group_size = checked_group_size(options.group_size.value_or(128), k_of(x.shape));
    packing.format = int4_format(false, x.dtype, packing.group_size);
  } else if (kind == "mxfp4" || kind == "nvfp4") {
    packing.format = kind == "mxfp4" ? mxfp4 : nvfp4;
    packing.group_size = packing.format.group;
    require_own_group(kind, packing.group_size, options);
  } else {
    refuse("kind = '{}', but must be 'int4', 'mxfp4' or 'nvfp4'.", kind);
  }
  return pack(packing, options);
}

}  // namespace kukri
