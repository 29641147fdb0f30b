// What flattening and describing a call do differently for a convolution.
#pragma once

#include "ops/call.hpp"
#include "ops/conv/sizes.hpp"

namespace kukri::ops {

/// Checks the factors of a call that is a convolution.
ConvSizes sizes_of(const Gemm& gemm);

/// Sets which of the product's axes a reduction of the result's `dropped` axes runs along, or refuses it.
void orient_reduction(const ConvSizes& sizes, unsigned dropped, plan::Step& step);

/// Refuses the steps that speak of a matrix's rows and columns.
void check_convolution_steps(const Call& call);

/// Gives `problem`, which has its steps, the extents and arrays of the convolution's implicit product.
void lower_convolution(const Call& call, const device::Spec& device, bool ignores_product,
                       plan::Problem& problem);

}  // namespace kukri::ops
