// The parts that a convolution names in a kernel's source, in place of a product's.
#pragma once

#include <string>
#include <string_view>

#include "jit/source.hpp"
#include "plan/convolution.hpp"

namespace kukri::plan {

std::string convolution_includes(const Problem& problem, const Kernel& kernel);

/// `name` is the side's in the block's shape: 'a' or 'b'.
std::string windowed_loader(const Problem& problem, const Kernel& kernel, const Side& side, char name,
                            std::string_view input, int map);

std::string convolution_scheduler(const Problem& problem, const Kernel& kernel);

/// What serves a step, given the node template and the arguments that would serve it in a product.
std::string convolution_node(const Problem& problem, const Kernel& kernel, const PlacedNode& node,
                             std::string_view name, std::string_view element, std::string_view place);

std::string direct_mainloop(const Problem& problem, std::string_view input);

/// The kernels that run before the product: one for each reordering, then that of the partial sums.
std::vector<jit::Source> preparing_sources(const Problem& problem);

}  // namespace kukri::plan
