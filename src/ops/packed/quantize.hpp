#pragma once

#include "jit/source.hpp"
#include "kukri/view.hpp"

namespace kukri::ops {

jit::Source quantize_source(DType from, DType to, bool by_column, int batch_rank);

}  // namespace kukri::ops
