// Everything for writing a kernel: see docs/toolkit.md.
#pragma once

#include "kukri/tile/patch_atoms.hpp"
#include "kukri/tile/patch_copy.hpp"
#include "kukri/tile/patch_fetch.hpp"
#include "kukri/tile/pipeline.hpp"
#include "kukri/tile/print.hpp"
#include "kukri/tile/shared_memory.hpp"
#include "kukri/tile/tiled_mma.hpp"
#include "kukri/tile/tma_tensor.hpp"
