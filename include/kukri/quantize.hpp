// Floats to the FP8 or int8 operands of a product, and their scales. kukri/packed.hpp has the 4-bit forms.
#pragma once

#include <string>

#include "kukri/view.hpp"

namespace kukri {

struct QuantizeOptions {
  std::string device;      ///< "cuda", "cuda:1" or "emulator". By default, where the arrays are.
  void* stream = nullptr;  ///< A cudaStream_t.
};

/// Fills `q` and `scales` so that q·scales is nearest to `x`, and the largest magnitude under each scale
/// becomes the largest of q's type.
///
/// `x` is R×C after any batch axes, in fp16, bf16 or fp32. `q` has its shape, in e4m3, e5m2 or int8. `scales`
/// is fp32, and its shape says what shares a scale. With one element, the whole array does. Else it has x's
/// batch axes, then 1×1, R×1, 1×C, R×⌈C/128⌉, ⌈R/128⌉×C or ⌈R/128⌉×⌈C/128⌉.
///
/// On device arrays, puts the work on the stream and returns. On host arrays, returns with the results ready.
void quantize(const View& x, const View& q, const View& scales, const QuantizeOptions& options = {});

}  // namespace kukri
