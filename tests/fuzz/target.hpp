// A fuzz target is one file that defines these two. `make fuzz` runs each under libFuzzer.
#pragma once

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace kukri::fuzz {

/// Sound inputs for the fuzzer to start from.
std::vector<std::string> seeds();

/// May throw std::invalid_argument, which is how Kukri refuses. Any other exception is a finding.
void consume(std::string_view input);

inline void require(bool holds) {
  if (!holds) std::abort();
}

}  // namespace kukri::fuzz
