// A shared library, opened at run time. It stays loaded for the life of the process.
#pragma once

#include <string>
#include <string_view>

namespace kukri::jit {

class SharedObject {
 public:
  /// Opens a path or a soname. Throws std::runtime_error with the loader's reason.
  static SharedObject open(const std::string& name);

  /// Opens the bytes of a Binary that was compiled for the emulator.
  static SharedObject from_bytes(std::string_view bytes);

  /// Throws std::runtime_error if there is no such symbol.
  void* symbol(const std::string& name) const;

  /// Points `function` at the symbol.
  template <class Function>
  void bind(Function*& function, const std::string& name) const {
    function = reinterpret_cast<Function*>(symbol(name));
  }

 private:
  explicit SharedObject(void* handle) : handle_(handle) {}

  void* handle_;
};

}  // namespace kukri::jit
