"""Fast matrix products and convolutions with fused epilogues on NVIDIA GPUs.

y = kukri.matmul(x, w, epilogue=lambda acc: kukri.gelu(acc + bias))
"""

import importlib
import sys
from types import ModuleType

from kukri import _core, cache, layout
from kukri._config import Config
from kukri._conv import conv, conv_input_grad, conv_transpose, conv_weight_grad, describe_conv
from kukri._core import Call, Expr, __version__
from kukri._epilogue import (
    Function,
    abs,
    argmax,
    argmin,
    clip,
    column_index,
    conj,
    exp,
    gelu,
    imag,
    leaky_relu,
    log,
    logsumexp,
    max,
    maximum,
    min,
    minimum,
    per_group,
    pow,
    quantize_groups,
    real,
    reduce_groups,
    relu,
    round,
    row_index,
    rsqrt,
    sigmoid,
    silu,
    sqrt,
    sum,
    tanh,
    where,
)
from kukri._grouped import grouped_matmul, take_group_status
from kukri._matmul import describe, matmul
from kukri._packed import PackedWeight, load_awq, load_gptq, pack_int4, pack_mxfp4, pack_nvfp4, pack_sparse
from kukri._planning import Candidate, Explanation, Tuning, clear_tuning, compile, explain, tune, warm
from kukri._quantize import quantize
from kukri.kernel import Kernel, TensorMap, take_bank_conflicts
from kukri.layout import Layout, Swizzle

__all__ = [
    "Call",
    "Candidate",
    "Config",
    "Explanation",
    "Expr",
    "Function",
    "Kernel",
    "Layout",
    "PackedWeight",
    "Swizzle",
    "TensorMap",
    "Tuning",
    "__version__",
    "abs",
    "argmax",
    "argmin",
    "cache",
    "clear_tuning",
    "clip",
    "column_index",
    "compile",
    "conj",
    "conv",
    "conv_input_grad",
    "conv_transpose",
    "conv_weight_grad",
    "describe",
    "describe_conv",
    "exp",
    "explain",
    "gelu",
    "grouped_matmul",
    "imag",
    "layout",
    "leaky_relu",
    "load_awq",
    "load_gptq",
    "log",
    "logsumexp",
    "matmul",
    "max",
    "maximum",
    "min",
    "minimum",
    "pack_int4",
    "pack_mxfp4",
    "pack_nvfp4",
    "pack_sparse",
    "per_group",
    "pow",
    "quantize",
    "quantize_groups",
    "real",
    "reduce_groups",
    "relu",
    "round",
    "row_index",
    "rsqrt",
    "sigmoid",
    "silu",
    "sqrt",
    "sum",
    "take_bank_conflicts",
    "take_group_status",
    "tanh",
    "tune",
    "warm",
    "where",
]


def __getattr__(name: str) -> ModuleType:
    """`kukri.torch` imports torch, so it waits until it is asked for."""
    if name != "torch":
        raise AttributeError(f"module 'kukri' has no attribute {name!r}")
    return importlib.import_module("kukri.torch")


# NVIDIA's wheel of NVRTC may be in any folder that Python imports from.
for _folder in filter(None, sys.path):
    _core.add_site_packages(_folder)
