// From a launch's arguments to the bytes of the kernel's parameters.
#pragma once

#include <string_view>

#include "device/device.hpp"
#include "kukri/kernel.hpp"
#include "kukri/tile/signature.hpp"

namespace kukri::user {

/// What KUKRI_SIGNATURE left in a compiled kernel.
Signature read_signature(std::string_view binary);

/// The array that `argument` passes, or null.
const View* array_in(const Argument& argument);

/// `address` is where the kernel finds the argument's array. Throws std::invalid_argument with a predicate
/// for a sentence about the argument: "is a number, but...".
Bytes encode(const Argument& argument, const Parameter& parameter, void* address, device::Device& device);

}  // namespace kukri::user
