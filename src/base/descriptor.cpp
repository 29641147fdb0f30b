#include "base/descriptor.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

namespace kukri::base {

void throw_system_error(const std::string& failure) {
  throw std::system_error(errno, std::generic_category(), failure);
}

Descriptor::Descriptor(int descriptor, std::string failure)
    : descriptor_(descriptor), failure_(std::move(failure)) {
  if (descriptor_ < 0) throw_system_error(failure_);
}

Descriptor::~Descriptor() { ::close(descriptor_); }

std::string Descriptor::read_all() const {
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (const ssize_t count = ::read(descriptor_, block.data(), block.size())) {
    if (count > 0) {
      bytes.append(block.data(), count);
    } else if (errno != EINTR) {
      throw_system_error(failure_);
    }
  }
  return bytes;
}

void Descriptor::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EINTR) {
      throw_system_error(failure_);
    }
  }
}

}  // namespace kukri::base
