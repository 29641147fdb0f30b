// The operations that epilogues are made of.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kukri/view.hpp"

namespace kukri::plan {

/// What a value is computed in: bool, int64 or fp32. Mixed arguments take the later one.
enum class Domain : uint8_t { boolean, integer, real };

Domain domain_of(DType type);

enum class Typing : uint8_t {
  real,        ///< Floats in and out.
  arithmetic,  ///< Integers stay integers.
  comparison,
  logical,
  selection,  ///< A condition, then two values.
};

/// An elementwise operation: the function of this name in kernel/epilogue/functions.hpp.
struct Operation {
  std::string_view name;
  int arity;
  Typing typing;
  int instructions;  ///< Roughly, for the cost model.
};

const Operation& find_operation(std::string_view name);

struct Reduction {
  std::string_view name;
  std::string_view
      reducer;  ///< Its type in kernel/epilogue/reducers.hpp. {0} is the value's, {1} the index's.
  bool real;    ///< Takes floats only.
  bool gives_index;
  bool has_identity;  ///< So is defined for no elements.
  int instructions;
};

const Reduction& find_reduction(std::string_view name);

struct UserFunction {
  std::string name;
  std::vector<std::string> parameters;
  std::string body;
};

}  // namespace kukri::plan
