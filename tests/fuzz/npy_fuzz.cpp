// .npy files: an array that is read is written and read again unchanged.
#include "fuzz/target.hpp"
#include "npy.hpp"

namespace kukri::fuzz {

std::vector<std::string> seeds() {
  return {cli::format_npy({"f2", {2, 3}, false, std::string(12, 'x')}),
          cli::format_npy({"c8", {2}, true, std::string(16, 'x')}), cli::format_npy({"V2", {}, false, "xx"})};
}

void consume(std::string_view input) {
  const cli::NpyArray array = cli::parse_npy(input);
  const cli::NpyArray again = cli::parse_npy(cli::format_npy(array));
  require(again.type == array.type && again.shape == array.shape && again.data == array.data);
}

}  // namespace kukri::fuzz
