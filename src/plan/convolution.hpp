// What a Problem has besides, if it is a convolution. The product's columns are the result's channels in one
// group, its rows are the result's other axes, and its first factor is x or dy, seen through windows.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "device/spec.hpp"
#include "kukri/convolution.hpp"
#include "kukri/kernel/conv/direct_shape.hpp"
#include "kukri/kernel/conv/reorder_launch.hpp"
#include "plan/kernel.hpp"

namespace kukri::plan {

/// How the kernel reads a factor, or its copy.
struct ConvFactor {
  bool windowed = false;      ///< Otherwise it is a plain matrix, for a product's own loaders.
  bool along_images = false;  ///< Its images are its contiguous axis, and not its channels.
  int run = 1;                ///< Elements along that axis that are contiguous and aligned together.
  bool suits_tma = false;
  double bytes = 0;
};

/// A copy of a factor, made before the product, or of a result, made after it.
struct Reordering {
  int array = 0;
  int run = 1;
  int64_t bytes = 0;
  ReorderLaunch launch;

  bool of_result() const { return array > 1; }
};

struct Convolution {
  Pass pass = Pass::forward;
  ConvShape shape;
  ConvGeometry geometry;
  std::array<ConvFactor, 2> factors;
  std::vector<Reordering> reorderings;
  uint32_t folded_arrays = 0;  ///< A bit for each array whose rows have no one stride.
  bool has_gaps = false;       ///< Some rows of the product stand for no element of the result.
  bool direct = false;         ///< A direct kernel serves it, and the columns are the channels of all groups.
  DirectShape direct_shape;
  double flops = 0;
  double result_elements = 0;
  /// Every extent, stride and setting of the call. Part of the format of stored tuning.
  std::vector<int64_t> identity;
};

bool is_windowed(const Problem& problem, int array);
bool is_folded(const Problem& problem, int array);

/// How many neighbouring matrices of the batch belong to one group.
int64_t matrices_in_group(const Problem& problem);

Side windowed_side(const Problem& problem, const KernelChoice& choice, int array, OperandFormat format);

/// Whether finding the windows takes more registers than the tile leaves its producer.
bool strains_producer(const Problem& problem, const Kernel& kernel);

double reordering_seconds(const Problem& problem, const device::Spec& device);

/// One line for `explain`.
std::string convolution_text(const Problem& problem);

}  // namespace kukri::plan
