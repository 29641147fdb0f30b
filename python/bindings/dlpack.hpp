// DLPack's exchange API, which describes an array without running any Python.
#pragma once

#include <optional>

#include "bindings.hpp"
#include "kukri/view.hpp"

namespace kukri::python {

struct Located {
  View view;
  int gpu;  ///< Negative on the host.
};

class Exchange {
 public:
  /// From the `__dlpack_c_exchange_api__` of an array class, if Kukri knows its version.
  static std::optional<Exchange> of(nb::handle capsule);

  /// Nothing if the array's layout, type, rank or device is one that a View cannot have.
  std::optional<Located> read(nb::handle array) const;

  /// The framework's current one on that GPU.
  void* stream(int gpu) const;

 private:
  struct Table;
  explicit Exchange(const Table* table) : table_(table) {}

  const Table* table_;
};

}  // namespace kukri::python
