// A file is a magic string, a version, the header's length, a Python dict as its header, then the data.
#include "npy.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <stdexcept>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace kukri::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

[[noreturn]] void refuse(const std::string& reason) {
  throw std::invalid_argument(reason + ". Save one array of numbers with numpy.save.");
}

[[noreturn]] void refuse_field(std::string_view key) {
  refuse(fmt::format("its header has no valid '{}'", key));
}

std::string_view take(std::string_view& rest, uint64_t bytes, std::string_view part) {
  if (rest.size() < bytes) {
    refuse(fmt::format("it is truncated: its {} needs {} bytes, and {} are left", part, bytes, rest.size()));
  }
  const std::string_view taken = rest.substr(0, bytes);
  rest.remove_prefix(bytes);
  return taken;
}

std::string take_header(std::string_view& rest) {
  if (rest.starts_with("PK")) refuse("it is a zip archive, as numpy.savez and torch.save write");
  if (!rest.starts_with(magic)) refuse(rest.empty() ? "it is empty" : "it is not a .npy file");
  rest.remove_prefix(magic.size());
  const int version = static_cast<unsigned char>(take(rest, 2, "version")[0]);
  if (version < 1 || version > 3) refuse(fmt::format("its format version is {}, not 1, 2 or 3", version));
  const std::string_view length_bytes = take(rest, version == 1 ? 2 : 4, "header length");
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());

  // Writers other than NumPy differ in spaces and quotes.
  std::string header(take(rest, length, "header"));
  std::erase_if(header, [](char letter) { return letter == ' ' || letter == '\n'; });
  std::ranges::replace(header, '"', '\'');
  return header;
}

/// The header from the start of `key`'s value.
std::string_view field(std::string_view header, std::string_view key) {
  const std::string label = fmt::format("'{}':", key);
  const size_t start = header.find(label);
  if (start == std::string_view::npos) refuse_field(key);
  return header.substr(start + label.size());
}

int64_t take_number(std::string_view& rest, std::string_view key) {
  int64_t number = -1;
  const char* end = std::from_chars(rest.data(), rest.data() + rest.size(), number).ptr;
  if (number < 0) refuse_field(key);
  rest.remove_prefix(end - rest.data());
  return number;
}

std::vector<int64_t> parse_shape(std::string_view rest) {
  const auto skip = [&](char letter) {
    const bool found = rest.starts_with(letter);
    if (found) rest.remove_prefix(1);
    return found;
  };
  if (!skip('(')) refuse_field("shape");
  std::vector<int64_t> shape;
  while (!skip(')')) {
    shape.push_back(take_number(rest, "shape"));
    skip('L');  // Python 2's long integers
    skip(',');
  }
  return shape;
}

struct Element {
  char byte_order;
  char kind;
  int64_t bytes;
};

Element parse_element(std::string_view rest) {
  if (rest.starts_with('[')) refuse("it holds records with named fields");
  if (rest.size() < 4 || rest[0] != '\'' ||
      std::string_view("<>|=").find(rest[1]) == std::string_view::npos) {
    refuse_field("descr");
  }
  const char byte_order = rest[1], kind = rest[2];
  if (std::string_view("fiubcV").find(kind) == std::string_view::npos) {
    refuse(
        fmt::format("its elements, of type '{}', are not numbers", rest.substr(1, rest.find('\'', 1) - 1)));
  }
  rest.remove_prefix(3);
  const int64_t bytes = take_number(rest, "descr");
  if (bytes == 0) refuse_field("descr");
  return {byte_order, kind, bytes};
}

}  // namespace

NpyArray parse_npy(std::string_view file) {
  const std::string header = take_header(file);
  const Element element = parse_element(field(header, "descr"));
  const std::string_view order = field(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) refuse_field("fortran_order");
  NpyArray array{.type = fmt::format("{}{}", element.kind, element.bytes),
                 .shape = parse_shape(field(header, "shape")),
                 .fortran_order = order.starts_with("True")};

  int64_t bytes = element.bytes;
  for (const int64_t extent : array.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) refuse_field("shape");
  }
  array.data = take(file, bytes, "data");
  if (element.byte_order == '>') {
    const int64_t number_bytes = element.kind == 'c' ? (element.bytes + 1) / 2 : element.bytes;
    for (int64_t at = 0; at + number_bytes <= bytes; at += number_bytes)
      std::reverse(&array.data[at], &array.data[at + number_bytes]);
  }
  return array;
}

std::string format_npy(const NpyArray& array) {
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': {}, 'shape': ({}{}), }}", array.type,
                                   array.fortran_order ? "True" : "False", fmt::join(array.shape, ", "),
                                   array.shape.size() == 1 ? "," : "");
  // Spaces and a newline put the data on a 64-byte boundary.
  const size_t preamble = magic.size() + 4;
  header.append(63 - (preamble + header.size()) % 64, ' ');
  header += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size() % 256),
                                       static_cast<char>(header.size() / 256)};
  return std::string(magic) + version_and_length + header + array.data;
}

}  // namespace kukri::cli
