// Cache entries, with a right checksum: each is a hit or a miss, never an error.
#include "base/files.hpp"
#include "fuzz/target.hpp"
#include "jit/cache.hpp"
#include "jit/digest.hpp"

namespace kukri::fuzz {

namespace {

std::filesystem::path entry() { return jit::cache_directory() / "kernels/key.kernel"; }

}  // namespace

std::vector<std::string> seeds() {
  jit::write_cache("key", "kernel", "sm_90a", {.bytes = "binary", .log = "log"});
  return {base::read_file(entry()).substr(jit::digest_length)};
}

void consume(std::string_view input) {
  const std::string record(input);
  base::write_file_atomically(entry(), jit::digest("key" + record) + record,
                              std::filesystem::perms::owner_read);
  require(jit::read_cache("key").has_value() == (jit::list_cache().size() == 1));
}

}  // namespace kukri::fuzz
