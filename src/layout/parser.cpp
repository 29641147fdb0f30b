#include "layout/parser.hpp"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <vector>

#include "layout/functions.hpp"

namespace kukri::layout {
namespace {

constexpr int max_expression_depth = 64;
constexpr size_t shown_around_caret = 60;

class Parser {
 public:
  enum class Pass { syntax, values };

  Parser(std::string_view text, Pass pass) : text_(text), pass_(pass) {}

  Value whole() {
    const Value value = expression();
    if (next_token() < text_.size()) fail(at_, "expected the end of the expression");
    return value;
  }

 private:
  Value expression() {
    if (++depth_ > max_expression_depth) {
      fail(next_token(), fmt::format("an expression nests at most {} deep", max_expression_depth));
    }
    Value value = term();
    const size_t sign = next_token();
    if (const bool adds = accept('+'); adds || accept('o')) {
      const Value pair[] = {value, expression()};
      value = blaming(sign, [&]() -> Value {
        // CuTe prints an offset as one more link of a composition: `Sw<3,3,3> o _0 o _64:_1`.
        if (adds || std::holds_alternative<IntTuple>(value)) {
          const Placed moved = as_placed(pair[1]);
          if (moved.swizzle.bits != 0) throw std::invalid_argument("write the offset after the swizzle");
          return shifted(moved, as_integer(value));
        }
        return function_named("composition")(pair);
      });
    }
    --depth_;
    return value;
  }

  Value term() {
    const Value shape = primary();
    const size_t colon = next_token();
    if (!accept(':')) return shape;
    const Value stride = primary();
    return blaming(colon,
                   [&] { return Placed{checked(make_layout(as_integers(shape), as_integers(stride)))}; });
  }

  Value primary() {
    const size_t start = next_token();
    if (accept('(')) {
      if (++tuple_depth_ > Layout::max_depth) {
        fail(start, to_string(LayoutFault{LayoutError::nested_deeper_than_A, Layout::max_depth}));
      }
      const std::vector<Value> parts = items(')');
      --tuple_depth_;
      return blaming(start, [&] { return tuple_of(parts); });
    }
    if (accept('[')) {
      const std::vector<Value> parts = items(']');
      return blaming(start, [&] { return tiler_of(parts); });
    }
    if (std::isalpha(peek())) return named();
    // CuTe marks compile-time integers with an underscore.
    const bool underscore = accept('_');
    if (std::isdigit(peek()) || peek() == '-') return integer();
    if (underscore) return IntTuple(whole_mode);
    fail(start, "expected an integer, '(', '[' or a function");
  }

  Value integer() {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
    if (error == std::errc::invalid_argument) fail(at_ + 1, "expected a digit");
    if (error != std::errc() || value == whole_mode) fail(at_, "this integer overflows 64 bits");
    at_ = end - text_.data();
    return IntTuple(value);
  }

  Value named() {
    const size_t start = at_;
    while (std::isalnum(peek()) || peek() == '_') ++at_;
    const std::string_view name = text_.substr(start, at_ - start);
    if (name == "X") return IntTuple(0);
    if (name == "Sw" || name == "Swizzle") {
      expect('<');
      const std::vector<Value> fields = items('>');
      if (fields.size() != 3) fail(start, "a swizzle is written Sw<bits,base,shift>");
      return blaming(start, [&] {
        return checked_swizzle(as_integer(fields[0]), as_integer(fields[1]), as_integer(fields[2]));
      });
    }
    const Function* function = nullptr;
    try {
      function = &function_named(name);
    } catch (const std::invalid_argument& error) {
      fail(start, error.what());
    }
    expect('(');
    const std::vector<Value> arguments = items(')');
    return blaming(start, [&] { return (*function)(arguments); });
  }

  /// Allows a trailing comma, as in Python's `(4,)`.
  std::vector<Value> items(char closer) {
    std::vector<Value> values;
    while (true) {
      if (values.size() == Layout::max_leaves) {
        fail(next_token(), to_string(LayoutFault{LayoutError::more_than_A_integers, Layout::max_leaves}));
      }
      values.push_back(expression());
      const bool comma = accept(',');
      if (accept(closer)) return values;
      if (!comma) fail(at_, fmt::format("expected ',' or '{}'", closer));
    }
  }

  [[nodiscard]] int peek() const { return at_ < text_.size() ? static_cast<unsigned char>(text_[at_]) : 0; }

  /// Skips blanks, and returns where the next token starts.
  size_t next_token() {
    while (std::isspace(peek())) ++at_;
    return at_;
  }

  bool accept(char token) {
    next_token();
    if (peek() != token) return false;
    ++at_;
    return true;
  }

  void expect(char token) {
    if (!accept(token)) fail(at_, fmt::format("expected '{}'", token));
  }

  /// Runs `step`, and puts the caret at `place` if it refuses.
  template <class Step>
  Value blaming(size_t place, Step step) const {
    if (pass_ == Pass::syntax) return IntTuple(0);
    try {
      return step();
    } catch (const std::invalid_argument& error) {
      fail(place, error.what());
    }
  }

  [[noreturn]] void fail(size_t place, std::string_view reason) const {
    const size_t first = place - std::min(place, shown_around_caret);
    std::string shown(text_.substr(first, place - first + shown_around_caret));
    // One column for each byte keeps the caret in place.
    for (char& letter : shown) {
      const auto byte = static_cast<unsigned char>(letter);
      if (!std::isprint(byte)) letter = std::isspace(byte) ? ' ' : '?';
    }
    const std::string_view before = first > 0 ? "..." : "",
                           after = first + shown.size() < text_.size() ? "..." : "";
    throw std::invalid_argument(fmt::format("{}\n  {}{}{}\n  {:>{}}", reason, before, shown, after, '^',
                                            before.size() + place - first + 1));
  }

  std::string_view text_;
  Pass pass_;
  size_t at_ = 0;
  int depth_ = 0, tuple_depth_ = 0;
};

}  // namespace

Value evaluate(std::string_view expression) {
  // A missing parenthesis must be reported as that, and not as the nonsense that it makes of the values.
  Parser(expression, Parser::Pass::syntax).whole();
  return Parser(expression, Parser::Pass::values).whole();
}

}  // namespace kukri::layout
