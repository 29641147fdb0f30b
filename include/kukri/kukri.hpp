// The whole host interface. It needs only a host compiler.
#pragma once

#include "kukri/conv.hpp"
#include "kukri/gemm.hpp"
#include "kukri/grouped.hpp"
#include "kukri/packed.hpp"
#include "kukri/planning.hpp"
#include "kukri/quantize.hpp"
