// Whether a direct kernel serves a convolution, and how it reads the factors if so.
#pragma once

#include "device/spec.hpp"
#include "ops/conv/factor.hpp"

namespace kukri::ops {

struct DirectForm {
  DirectShape shape;
  /// Their windows are patches, and their channels those of all groups.
  std::array<Factor, 2> factors;
  std::vector<plan::Reordering> reorderings;
};

/// The factors have the windows of the implicit product.
std::optional<DirectForm> direct_form(const ConvSizes& sizes, const device::Spec& device, plan::Atom atom,
                                      ConvShape conv, const Factor& image, const Factor& other);

/// Into how many pieces a direct weight gradient cuts its patches, to fill the GPU once.
int count_pieces(const plan::Convolution& convolution, int sms);

}  // namespace kukri::ops
