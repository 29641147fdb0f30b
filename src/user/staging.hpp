// Device copies of a launch's host arrays.
#pragma once

#include <cstddef>
#include <vector>

#include "device/device.hpp"
#include "kukri/view.hpp"

namespace kukri::user {

/// Unlike a product, a user's kernel does its own indexing and may read its outputs, so each array keeps its
/// strides, and arrays that overlap still do. The emulator gets copies too: it checks bounds only around
/// memory that it allocated.
class Staging {
 public:
  Staging(device::Device& device, void* stream) : device_(device), stream_(stream) {}

  void add(const View& host_array, bool written);
  void upload();

  /// Where the kernel finds an array, after `upload`. One that was not added stays where it is.
  void* address_of(const View& array) const;

  /// Brings the written arrays back, and waits for them.
  void download();

 private:
  struct Span {
    std::byte* begin;
    std::byte* end;
  };
  struct Region {
    Span host;
    device::Buffer buffer;
    std::byte* copy = nullptr;
  };

  std::byte* translate(std::byte* host) const;

  device::Device& device_;
  void* stream_;
  std::vector<Span> added_, written_;
  std::vector<Region> regions_;
};

}  // namespace kukri::user
