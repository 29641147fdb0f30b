#include "device/driver.hpp"

#include <unistd.h>

#include <stdexcept>
#include <string>

namespace kukri::device::cuda {

const Driver& driver() {
  static const Driver loaded{jit::SharedObject::open("libcuda.so.1"), ::getpid()};
  return loaded;
}

void throw_error(const char* symbol, Result result) {
  constexpr const char* fork_advice =
      ". CUDA does not work in a process that was forked after CUDA started. Spawn the process instead.";
  const char* text = nullptr;
  driver().error_text.unchecked(result, &text);
  throw std::runtime_error(std::string(symbol) + " failed with CUDA error " + std::to_string(result) + ": " +
                           (text != nullptr ? text : "unknown") +
                           (::getpid() != driver().process ? fork_advice : ""));
}

// The scopes are made in destructors too, so they do not throw. What failed here fails again, and is
// reported, in the call that the scope was made for.
ContextScope::ContextScope(Context context) {
  Context current = nullptr;
  driver().current_context.unchecked(&current);
  pushed_ = current != context && driver().push_context.unchecked(context) == 0;
}

ContextScope::~ContextScope() {
  Context ours = nullptr;
  if (pushed_) driver().pop_context.unchecked(&ours);
}

RelaxedScope::RelaxedScope(Context context) : context_(context) {
  driver().exchange_capture_mode.unchecked(&mode_);
}

RelaxedScope::~RelaxedScope() { driver().exchange_capture_mode.unchecked(&mode_); }

}  // namespace kukri::device::cuda
