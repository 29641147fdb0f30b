// A packed weight's saved form, which knows nothing of blocks. docs/quantized.md describes it.
#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/files.hpp"
#include "base/parallel.hpp"
#include "base/refuse.hpp"
#include "jit/digest.hpp"
#include "ops/packed/packing.hpp"

namespace kukri {
namespace {

using Contents = PackedWeight::Contents;

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "KUKRIPKW";
constexpr uint32_t version = 1;

// A file's numbers index these tables, which may grow but never change.
constexpr std::array kinds{PackedKind::int4, PackedKind::uint4, PackedKind::mxfp4, PackedKind::nvfp4,
                           PackedKind::sparse};
constexpr std::array types{PackedType::f16,  PackedType::bf16, PackedType::f32, PackedType::e4m3,
                           PackedType::e5m2, PackedType::i8,   PackedType::u8,  PackedType::e8m0};

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint8_t kind, type, has_order, rank;
  int64_t group_size;
  std::array<int64_t, 7> shape;
};
static_assert(sizeof(Header) == 80);

/// Where the parts after the header start. Each is padded to a multiple of 8 bytes.
struct Sections {
  int64_t columns;       ///< In all the matrices.
  int64_t nibble_bytes;  ///< Of one column: its codes, or its sparse positions.
  int64_t numbers;       ///< In one column: its scales, or its kept values.
  int64_t tensor_scales, order, numbers_start, zeros, nibbles, end;

  explicit Sections(const Contents& weight)
      : columns(weight.matrices() * weight.n()),
        nibble_bytes(ceil_div(weight.k(), weight.format.sparse() ? 8 : 2)),
        numbers(weight.format.sparse() ? 2 * ceil_div(weight.k(), 4) : weight.groups()) {
    end = sizeof(Header);
    const auto take = [&](int64_t bytes) { return std::exchange(end, end + round_up(bytes, 8)); };
    tensor_scales = take(weight.has_tensor_scale() ? 4 * weight.matrices() : 0);
    order = take(weight.has_order ? 4 * weight.k() : 0);
    numbers_start = take(columns * numbers * weight.format.type_bytes());
    zeros = take(weight.format.has_zeros() ? columns * numbers : 0);
    nibbles = take(columns * nibble_bytes);
  }
};

void save_column(const Contents& weight, const PackedBlocks& blocks, const Sections& sections, int64_t column,
                 unsigned char* file) {
  const PackedFormat format = weight.format;
  const int bytes = format.type_bytes();
  const int n = static_cast<int>(column % weight.n());
  const int index = n % format.columns;
  const auto put_number = [&](int64_t i, uint32_t bits) {
    std::memcpy(file + sections.numbers_start + (column * sections.numbers + i) * bytes, &bits, bytes);
  };
  const auto put_nibble = [&](int i, uint32_t bits) {
    file[sections.nibbles + column * sections.nibble_bytes + i / 2] |= bits << 4 * (i % 2);
  };
  for (int first = 0; first < weight.k(); first += format.depth()) {
    const PackedElements block{format, blocks.block(static_cast<int>(column / weight.n()), first, n)};
    const int depth = static_cast<int>(std::min<int64_t>(format.depth(), weight.k() - first));
    if (format.sparse()) {
      for (int k = 0; k < depth; k += 4) {
        put_nibble((first + k) / 4, block.positions(index, k));
        for (const int which : {0, 1}) put_number((first + k) / 2 + which, block.kept_bits(index, k, which));
      }
      continue;
    }
    for (int k = 0; k < depth; ++k) put_nibble(first + k, block.code(index, k));
    for (int k = 0; k < depth; k += format.group) {
      const int64_t group = (first + k) / weight.group_size;
      put_number(group, block.scale_bits(index, k));
      if (format.has_zeros()) file[sections.zeros + column * sections.numbers + group] = block.zero(index, k);
    }
  }
}

[[noreturn]] void refuse_damaged(std::string_view reason) {
  base::refuse("the saved weight is damaged: {}. Pack and save it again.", reason);
}

bool is_valid(PackedFormat format, int64_t size) {
  using enum PackedType;
  switch (format.kind) {
    case PackedKind::mxfp4:
      return format.type == e8m0 && size == 32;
    case PackedKind::nvfp4:
      return format.type == e4m3 && size == 16;
    case PackedKind::sparse:
      return format.type != f32 && format.type != e8m0 && size == 0;
    default:
      return (format.type == f16 || format.type == bf16 || format.type == f32) &&
             (size == 32 || size == 64 || (size > 0 && size % 128 == 0 && size <= INT32_MAX));
  }
}

/// Everything but the memory.
Contents read_header(std::string_view file) {
  if (!file.starts_with(magic))
    base::refuse("this is not a saved Kukri weight: it does not start with {}.", magic);
  if (file.size() < sizeof(Header) + jit::digest_length) refuse_damaged("it ends inside its header");
  Header header;
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.version != version) {
    base::refuse("the saved weight has format version {}, and this Kukri reads version {}. Upgrade Kukri.",
                 header.version, version);
  }
  const size_t body = file.size() - jit::digest_length;
  if (jit::digest(file.substr(0, body)) != file.substr(body)) refuse_damaged("its checksum does not match");
  if (header.kind >= kinds.size() || header.type >= types.size() || header.rank > header.shape.size() ||
      header.has_order > 1)
    refuse_damaged("its header is not valid");

  Contents weight{.format = {kinds[header.kind], types[header.type]},
                  .group_size = header.group_size,
                  .has_order = header.has_order != 0};
  if (!is_valid(weight.format, weight.group_size) || (weight.has_order && !weight.format.has_zeros()))
    refuse_damaged("its kind, type and groups do not go together");
  if (!weight.format.sparse())
    weight.format.group = static_cast<int>(std::min<int64_t>(weight.group_size, 128));
  for (int axis = 0; axis < header.rank; ++axis) weight.shape.push_back(header.shape[axis]);
  ops::check_weight_shape("the saved weight", weight.shape);
  if (const int64_t needed = Sections(weight).end; needed != static_cast<int64_t>(body))
    refuse_damaged(fmt::format("its shape needs {} bytes, and it has {}", needed, body));
  return weight;
}

template <class T>
std::vector<T> read_vector(const char* from, int64_t count) {
  std::vector<T> values(count);
  std::copy_n(from, count * sizeof(T), reinterpret_cast<char*>(values.data()));
  return values;
}

/// The dense weight, one column after another.
std::vector<char> expand_sparse(const Contents& weight, const Sections& sections, const char* file) {
  const int bytes = weight.format.type_bytes();
  std::vector<char> dense(sections.columns * weight.k() * bytes);
  for (int64_t i = 0; i < sections.columns * sections.numbers; ++i) {
    const int64_t column = i / sections.numbers, kept = i % sections.numbers;
    const unsigned positions =
        static_cast<unsigned char>(file[sections.nibbles + column * sections.nibble_bytes + kept / 4]);
    const unsigned pair = positions >> kept / 2 % 2 * 4 & 15;
    if (pair % 4 >= pair / 4) refuse_damaged("two of its positions are out of order");
    const int64_t k = kept / 2 * 4 + (kept % 2 == 0 ? pair % 4 : pair / 4);
    if (k < weight.k())
      std::memcpy(&dense[(column * weight.k() + k) * bytes], file + sections.numbers_start + i * bytes,
                  bytes);
  }
  return dense;
}

/// A section with `rows` elements for each of the weight's columns.
View by_columns(const void* data, DType type, const Contents& weight, int64_t rows) {
  const Axes shape = ops::with_batch_of(weight.shape, {rows, weight.n()});
  return {const_cast<void*>(data), type, shape, packed_strides(shape, Order::column_major)};
}

}  // namespace

std::string PackedWeight::to_bytes() const {
  const PackedWeight on_host = to("cpu");
  const Contents& weight = *on_host.contents_;
  const Sections sections(weight);
  Header header{.version = version,
                .kind = static_cast<uint8_t>(std::ranges::find(kinds, weight.format.kind) - kinds.begin()),
                .type = static_cast<uint8_t>(std::ranges::find(types, weight.format.type) - types.begin()),
                .has_order = weight.has_order,
                .rank = static_cast<uint8_t>(weight.shape.size()),
                .group_size = weight.group_size};
  std::ranges::copy(magic, header.magic.begin());
  std::ranges::copy(weight.shape, header.shape.begin());

  std::string text;
  text.reserve(sections.end + jit::digest_length);
  text.resize(sections.end);
  auto* file = reinterpret_cast<unsigned char*>(text.data());
  std::memcpy(file, &header, sizeof(header));
  std::copy(weight.at(weight.order_offset()), weight.at(weight.tensor_scale_offset()), file + sections.order);
  std::copy(weight.at(weight.tensor_scale_offset()), weight.at(weight.bytes()),
            file + sections.tensor_scales);
  const PackedBlocks blocks = weight.blocks();
  base::parallel_for(weight.k() > 0 ? sections.columns : 0,
                     [&](int64_t column) { save_column(weight, blocks, sections, column, file); });
  text += jit::digest(text);
  return text;
}

PackedWeight PackedWeight::from_bytes(std::string_view bytes, const std::string& device) {
  const Contents weight = read_header(bytes);
  const Sections sections(weight);
  const char* file = bytes.data();
  const DType type = ops::dtype_of(weight.format.type);
  ops::Packing packing{weight.shape, weight.format, weight.group_size};
  if (weight.format.sparse()) {
    const std::vector<char> dense = expand_sparse(weight, sections, file);
    packing.values = {{"the saved weight", by_columns(dense.data(), type, weight, weight.k())}};
    return pack(packing, {.device = device});
  }
  // The caller's bytes may have any alignment.
  const auto scales =
      read_vector<char>(file + sections.numbers_start, sections.zeros - sections.numbers_start);
  packing.scales = {"scales", by_columns(scales.data(), type, weight, sections.numbers)};
  packing.values = {
      {"the saved weight", by_columns(file + sections.nibbles, DType::u8, weight, sections.nibble_bytes)},
      CodeArray::Sharing::rows};
  if (weight.format.has_zeros())
    packing.zeros = ops::Codes{
        {"the saved weight's zeros", by_columns(file + sections.zeros, DType::u8, weight, sections.numbers)}};
  if (weight.has_tensor_scale())
    packing.tensor_scales = read_vector<float>(file + sections.tensor_scales, weight.matrices());
  if (weight.has_order) {
    packing.order = read_vector<int>(file + sections.order, weight.k());
    packing.values_are_ordered = true;
    std::vector<bool> seen(weight.k());
    for (const int row : packing.order) {
      if (row < 0 || row >= weight.k() || seen[row]) refuse_damaged("its order of rows is no permutation");
      seen[row] = true;
    }
  }
  return pack(packing, {.device = device});
}

void PackedWeight::save(const std::filesystem::path& path) const {
  base::write_output_file(path, to_bytes());
}

PackedWeight PackedWeight::load(const std::filesystem::path& path, const std::string& device) {
  try {
    return from_bytes(base::read_file(path), device);
  } catch (const std::invalid_argument& error) {
    base::refuse("{}: {}", path.string(), error.what());
  }
}

}  // namespace kukri
