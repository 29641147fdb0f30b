#include "jit/digest.hpp"

#include <fstream>

#include <fmt/format.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kukri::jit {

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string program_digest(const std::filesystem::path& path) {
  std::string head(16384, '\0');
  std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head));
  return digest(head + std::to_string(std::filesystem::file_size(path)));
}

}  // namespace kukri::jit
