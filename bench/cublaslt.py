"""The cuBLASLt peer: its heuristic's candidates for a case, from the library that torch has loaded."""

from __future__ import annotations

import ctypes
import functools
from ctypes import byref, c_double, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p

import torch

from bench.cases import FAMILIES, Case
from bench.workload import Arrays

CANDIDATES = 8
WORKSPACE_BYTES = 64 << 20

# From cublasLt.h, cublas_api.h and library_types.h.
_TYPES = {"float32": 0, "float64": 1, "complex64": 4, "bfloat16": 14}
_COMPUTE_32F = 68
_COMPUTE_64F = 70
_COMPUTE_32F_FAST_TF32 = 77
_MATMUL_DESC_TRANSA = 3
_MATMUL_DESC_TRANSB = 4
_MATRIX_LAYOUT_BATCH_COUNT = 5
_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 6
_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1


class _HeuristicResult(ctypes.Structure):
    _fields_ = (
        ("algorithm", c_uint64 * 8),
        ("workspace_bytes", c_size_t),
        ("status", c_int),
        ("waves", c_float),
        ("reserved", c_int * 4),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(f"libcublasLt.so.{str(torch.version.cuda).partition('.')[0]}")


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), f"cublasLt{name}")(*arguments):
        raise RuntimeError(f"cublasLt{name} failed with status {status}")


def _create(kind: str, *arguments: object) -> c_void_p:
    """Descriptors take a few hundred bytes a case, and are left to the end of the process."""
    handle = c_void_p()
    _call(f"{kind}Create", byref(handle), *arguments)
    return handle


def _set(kind: str, handle: c_void_p, attribute: int, value: c_int | c_int64) -> None:
    _call(f"{kind}SetAttribute", handle, attribute, byref(value), c_size_t(ctypes.sizeof(value)))


def _layout(dtype: str, rows: int, columns: int, batch: int) -> c_void_p:
    """Packed, column-major matrices."""
    layout = _create("MatrixLayout", _TYPES[dtype], c_uint64(rows), c_uint64(columns), c_int64(rows))
    if batch > 1:
        _set("MatrixLayout", layout, _MATRIX_LAYOUT_BATCH_COUNT, c_int(batch))
        _set("MatrixLayout", layout, _MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, c_int64(rows * columns))
    return layout


@functools.cache
def _context() -> tuple[c_void_p, torch.Tensor]:
    return _create(""), torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")


class Product:
    """cuBLAS is column-major, so it computes the transpose of D, and B is its first operand."""

    def __init__(self, case: Case) -> None:
        m, n, k, batch = case.m, case.n, case.k, case.batch
        family = FAMILIES[case.family]
        wide = family.dtype == "float64"
        compute = (
            _COMPUTE_32F_FAST_TF32 if family.precision == "tf32" else _COMPUTE_64F if wide else _COMPUTE_32F
        )
        self._scalar = (c_double if wide else c_float) * 2  # With room for an imaginary part.
        scalar_type = "float32" if family.dtype == "bfloat16" else family.dtype
        self._operation = _create("MatmulDesc", compute, _TYPES[scalar_type])
        layout = functools.partial(_layout, family.dtype)
        _set("MatmulDesc", self._operation, _MATMUL_DESC_TRANSA, c_int(not case.b_n_major))
        _set("MatmulDesc", self._operation, _MATMUL_DESC_TRANSB, c_int(case.a_m_major))
        self._b = layout(n, k, batch) if case.b_n_major else layout(k, n, batch)
        self._a = layout(m, k, batch) if case.a_m_major else layout(k, m, batch)
        self._d = layout(n, m, batch)

    def algorithms(self) -> list[_HeuristicResult]:
        """The heuristic's first candidates."""
        preference = _create("MatmulPreference")
        _set("MatmulPreference", preference, _MATMUL_PREF_MAX_WORKSPACE_BYTES, c_int64(WORKSPACE_BYTES))
        results, count = (_HeuristicResult * CANDIDATES)(), c_int()
        problem = (self._operation, self._b, self._a, self._d, self._d)
        _call(
            "MatmulAlgoGetHeuristic", _context()[0], *problem, preference, CANDIDATES, results, byref(count)
        )
        return [result for result in results[: count.value] if result.status == 0]

    def run(self, candidate: _HeuristicResult, arrays: Arrays) -> tuple[torch.Tensor, ...]:
        """Puts the product on torch's current stream."""
        handle, workspace = _context()
        a, b, d, scratch = (c_void_p(x.data_ptr()) for x in (arrays.a, arrays.b, arrays.out[0], workspace))
        alpha, beta = byref(self._scalar(1)), byref(self._scalar(0))
        operands = (alpha, b, self._b, a, self._a, beta, d, self._d, d, self._d)
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        how = (byref(candidate.algorithm), scratch, c_size_t(WORKSPACE_BYTES), stream)
        _call("Matmul", handle, self._operation, *operands, *how)
        return arrays.out
