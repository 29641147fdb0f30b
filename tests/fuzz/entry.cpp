// libFuzzer's entry points. The last argument is the corpus's folder, or a file to replay.
#include <cstdint>
#include <stdexcept>

#include "base/files.hpp"
#include "fuzz/target.hpp"
#include "support/scoped.hpp"

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  static const kukri::test::ScopedCache cache;
  static const kukri::test::ScopedVariable tuning("KUKRI_TUNING_DIR", cache.folder.path());
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  int index = 0;
  for (const std::string& seed : kukri::fuzz::seeds()) {
    if (is_directory(corpus))
      kukri::base::write_file_atomically(corpus / ("seed" + std::to_string(index++)), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    kukri::fuzz::consume({reinterpret_cast<const char*>(data), size});
  } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}
