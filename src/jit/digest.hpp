// Fingerprints for cache keys and checksums.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace kukri::jit {

inline constexpr size_t digest_length = 32;

/// A 128-bit hash, in hexadecimal.
std::string digest(std::string_view bytes);

/// Tells builds of a program or library apart without reading 100 MB: the digest of its size and its
/// first pages, which hold the linker's build ID.
std::string program_digest(const std::filesystem::path& path);

}  // namespace kukri::jit
