// Layout expressions: a value prints as text that gives the same value.
#include <fstream>

#include "fuzz/target.hpp"
#include "layout/functions.hpp"
#include "layout/parser.hpp"

namespace kukri::fuzz {

std::vector<std::string> seeds() {
  std::vector<std::string> expressions{"Sw<3,4,3> o 64 + (8,64):(64,1)"};
  for (const layout::Function& function : layout::functions())
    expressions.push_back(std::string(function.name) + "((4,(2,3)):(6,(1,2)),(2,3))");
  std::ifstream table(KUKRI_SOURCE_DIR "/tests/layout/layouts.tsv");
  for (std::string line; std::getline(table, line);) expressions.push_back(line.substr(0, line.find('\t')));
  return expressions;
}

void consume(std::string_view input) {
  const std::string text = layout::to_text(layout::evaluate(input));
  require(layout::to_text(layout::evaluate(text)) == text);
}

}  // namespace kukri::fuzz
