// Source to binary, through the disk cache. Needs no GPU. Everything here is thread-safe.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "jit/source.hpp"

namespace kukri::jit {

struct Binary {
  std::string bytes;  ///< A cubin or PTX, or for the emulator a shared object (see jit/shared_object.hpp).
  std::string log;    ///< What the compiler printed. For a cubin: registers, spills and C75xx lines.
};

/// Different requests compile in parallel; equal requests made at the same time share one compile.
/// Throws std::runtime_error, with the compiler's log, if there is no compiler or it rejects the source.
Binary compile(const Source& source, const Target& target);

/// Fills the cache, on all cores. Throws the first error once the other compiles have ended.
void compile_all(std::span<const Source> sources, const Target& target);

/// How many times this process has run a compiler. Cache hits do not count.
int64_t compile_count();

}  // namespace kukri::jit
