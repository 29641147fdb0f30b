// An open POSIX file descriptor, closed when the object goes.
#pragma once

#include <string>
#include <string_view>

namespace kukri::base {

/// Throws std::system_error for errno.
[[noreturn]] void throw_system_error(const std::string& failure);

class Descriptor {
 public:
  /// Takes the result of a call such as open(). Errors, that call's included, begin with `failure`.
  Descriptor(int descriptor, std::string failure);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return descriptor_; }
  std::string read_all() const;
  void write_all(std::string_view bytes) const;

 private:
  int descriptor_;
  std::string failure_;
};

}  // namespace kukri::base
