// The operations that epilogues are made of.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kukri/view.hpp"

namespace kukri::plan {

/// What a value is computed in: bool, int64, or the product's float or its complex form. Mixed arguments take
/// the later one.
enum class Domain : uint8_t { boolean, integer, real, complex };

Domain domain_of(DType type);

/// Whether a product of this type computes in doubles.
inline bool is_wide(DType type) { return type == DType::f64 || type == DType::c128; }

/// The type that a domain is computed in. A cast to a wide one gives whichever the epilogue computes in.
DType type_of(Domain domain, bool wide = true);

enum class Typing : uint8_t {
  real,        ///< Floats in and out.
  arithmetic,  ///< Integers stay integers.
  comparison,
  logical,
  selection,  ///< A condition, then two values.
  joining,    ///< Two floats make a complex number.
};

/// What an operation gives for complex arguments.
enum class OnComplex : uint8_t { nothing, same, real };

/// An elementwise operation: the function of this name in kernel/epilogue/functions.hpp.
struct Operation {
  std::string_view name;
  int arity;
  Typing typing;
  int instructions;  ///< Roughly, for the cost model.
  OnComplex on_complex = OnComplex::nothing;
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
