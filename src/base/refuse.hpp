// Refusing a caller's argument.
#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace kukri::base {

template <class... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> message, Values&&... values) {
  throw std::invalid_argument(fmt::format(message, std::forward<Values>(values)...));
}

}  // namespace kukri::base
