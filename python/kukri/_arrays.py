"""What differs between array frameworks. Another framework is one more class, and a row of `_FRAMEWORKS`.

The bindings call these on every product, so they do as little as they can. No framework is imported
before one of its arrays arrives.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import sys
import warnings
from typing import Any, Protocol, TypeAlias

Array: TypeAlias = Any
"""An array of torch, NumPy, CuPy or JAX."""

Shape: TypeAlias = tuple[int, ...]

Description: TypeAlias = tuple[Array, int, str, Shape, Shape, int]
"""The array that owns the memory, its address, type, shape, strides in elements, and GPU or `HOST`."""

HOST = -1

# Kukri's name for each element type, and the name that torch and NumPy share.
DTYPES = {
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
    "int8": "int8",
    "uint8": "uint8",
    "int16": "int16",
    "int32": "int32",
    "int64": "int64",
    "bool": "bool",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "complex64": "complex64",
    "complex128": "complex128",
}


class NeedsGradient(ValueError):
    """An array's gradient is wanted, and a direct launch would lose it."""


class Framework(Protocol):
    """One that can allocate also has `empty(like, shape, dtype, strides)`.

    That gives a new array on the device of `like`, and its address. `strides` leave no gaps, or are None.
    One that has DLPack's exchange API gives its capsule for a class, or None, from `exchange(kind)`. That
    stands in for `stream`, and for `read` if `is_plain(array)`.
    One whose views can be conjugated lazily also has `is_conjugated(array)`.
    """

    def read(self, array: Array, name: str, writing: bool) -> Description:
        """Describes the argument `name`. An input may be replaced by a copy, an output never."""

    def stream(self, array: Array, gpu: int) -> int:
        """The cudaStream_t on which the framework now orders its work and its allocations."""

    def mark_written(self, array: Array) -> None:
        """Records that an array has changed in place."""


def _unknown_dtype(name: str, dtype: object) -> TypeError:
    return TypeError(f"{name} has type {dtype}. Convert it to one of {', '.join(DTYPES.values())}.")


class _Torch:
    def __init__(self) -> None:
        import torch

        self._torch = torch
        self._strided = torch.strided
        self._dtypes = {ours: getattr(torch, theirs) for ours, theirs in DTYPES.items()}
        self._names = {dtype: name for name, dtype in self._dtypes.items()}

    def exchange(self, kind: type) -> object:
        is_builtin = kind in (self._torch.Tensor, self._torch.nn.Parameter)
        return getattr(kind, "__dlpack_c_exchange_api__", None) if is_builtin else None

    def is_plain(self, array: Array) -> bool:
        """Whether it has none of the marks that DLPack drops."""
        return not ((array.requires_grad and self._torch.is_grad_enabled()) or array.is_neg())

    def read(self, array: Array, name: str, writing: bool) -> Description:
        if array.requires_grad and self._torch.is_grad_enabled():
            raise NeedsGradient(
                f"{name} requires grad, which this call cannot give it. "
                "Call it under torch.no_grad(), or detach() the tensor."
            )
        if array.layout is not self._strided or array.is_nested:
            raise TypeError(f"{name} is a sparse or nested tensor. Convert it to a dense one.")
        dtype = self._names.get(array.dtype)
        if dtype is None:
            raise _unknown_dtype(name, array.dtype)
        if array.is_neg():
            if writing:
                raise ValueError(f"{name} is a lazily negated view. Pass {name}.resolve_neg().")
            array = array.resolve_neg()
        if array.is_cuda or array.is_cpu:
            return array, array.data_ptr(), dtype, array.shape, array.stride(), array.get_device()
        if array.is_meta:
            return array, 0, dtype, array.shape, array.stride(), HOST
        raise ValueError(f"{name} is on device {array.device}. Move it to the CPU or to a CUDA device.")

    def empty(self, like: Array, shape: Shape, dtype: str, strides: Shape | None) -> tuple[Array, int]:
        if strides is None:
            # Given by position, the shape is first tried as one integer, which costs an exception.
            array = like.new_empty(size=shape, dtype=self._dtypes[dtype])
        else:
            array = like.new_empty_strided(shape, strides, dtype=self._dtypes[dtype])
        return array, array.data_ptr()

    def is_conjugated(self, array: Array) -> bool:
        return bool(array.is_conj())

    def stream(self, array: Array, gpu: int) -> int:
        # torch.cuda.current_stream() builds an object, and takes longer than all the rest.
        return self._torch._C._cuda_getCurrentRawStream(gpu)

    def mark_written(self, array: Array) -> None:
        self._torch.autograd.graph.increment_version(array)


def _numpy_name(dtype: str) -> str:
    if dtype in ("bf16", "e4m3", "e5m2"):
        import ml_dtypes  # noqa: F401 (importing it teaches NumPy the name)
    return DTYPES[dtype]


def _empty(module: Any, shape: Shape, dtype: str, strides: Shape | None) -> Array:
    if strides is None:
        return module.empty(shape, _numpy_name(dtype))
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    array = module.empty([shape[axis] for axis in order], _numpy_name(dtype))
    return array.transpose([order.index(axis) for axis in range(len(shape))])


class _NumPy:
    def __init__(self) -> None:
        import numpy

        self._numpy = numpy

    def read(self, array: Array, name: str, writing: bool) -> Description:
        if array.dtype.name not in DTYPES.values():
            raise _unknown_dtype(name, array.dtype)
        if hasattr(array, "mask"):
            raise TypeError(f"{name} is a masked array, whose mask would be lost. Pass {name}.filled(0).")
        if writing and not array.flags.writeable:
            raise ValueError(f"{name} is read-only. Pass a writeable array.")
        if isinstance(array, self._numpy.generic):
            array = self._numpy.asarray(array)
        size = array.itemsize
        if not array.dtype.isnative or any(offset % size for offset in (array.ctypes.data, *array.strides)):
            if writing:
                raise ValueError(
                    f"{name} is byte-swapped, or its elements are not {size}-byte aligned. "
                    "Pass an ordinary array."
                )
            array = array.astype(array.dtype.newbyteorder("="))
        strides = tuple(stride // size for stride in array.strides)
        return array, array.ctypes.data, array.dtype.name, array.shape, strides, HOST

    def empty(self, like: Array, shape: Shape, dtype: str, strides: Shape | None) -> tuple[Array, int]:
        array = _empty(self._numpy, shape, dtype, strides)
        return array, array.ctypes.data

    def stream(self, array: Array, gpu: int) -> int:
        return 0

    def mark_written(self, array: Array) -> None:
        """NumPy keeps no such record."""


class _CuPy:
    def __init__(self) -> None:
        import cupy

        self._cupy = cupy

    def read(self, array: Array, name: str, writing: bool) -> Description:
        if array.dtype.name not in DTYPES.values():
            raise _unknown_dtype(name, array.dtype)
        size = array.itemsize
        if any(offset % size for offset in (array.data.ptr, *array.strides)):
            raise ValueError(f"{name}'s elements are not {size}-byte aligned. Pass an ordinary array.")
        strides = tuple(stride // size for stride in array.strides)
        return array, array.data.ptr, array.dtype.name, array.shape, strides, array.device.id

    def empty(self, like: Array, shape: Shape, dtype: str, strides: Shape | None) -> tuple[Array, int]:
        with like.device:
            array = _empty(self._cupy, shape, dtype, strides)
        return array, array.data.ptr

    def stream(self, array: Array, gpu: int) -> int:
        with array.device:
            return int(self._cupy.cuda.get_current_stream().ptr)

    def mark_written(self, array: Array) -> None:
        """CuPy keeps no such record."""


@dataclasses.dataclass
class LentBuffer:
    """Row-major GPU memory, which a runtime such as XLA lends for the work of one call on `stream`."""

    address: int
    dtype: str
    shape: Shape
    stream: int


class _Lender:
    """It allocates nothing, so results need `out`, and workspace comes from Kukri's own pool."""

    def read(self, array: Array, name: str, writing: bool) -> Description:
        strides = tuple(math.prod(array.shape[axis + 1 :]) for axis in range(len(array.shape)))
        # Any GPU's number will do: the library finds the GPU from the address, and the stream is given.
        return array, array.address, array.dtype, array.shape, strides, 0

    def stream(self, array: Array, gpu: int) -> int:
        return int(array.stream)

    def mark_written(self, array: Array) -> None:
        """The lender knows which buffers are results."""


_FRAMEWORKS: list[tuple[str, str, type[Framework]]] = [
    ("torch", "Tensor", _Torch),
    ("numpy", "ndarray", _NumPy),
    ("numpy", "generic", _NumPy),
    ("cupy", "ndarray", _CuPy),
    (__name__, "LentBuffer", _Lender),
]


@functools.cache
def framework_of(kind: type) -> Framework | None:
    """The framework whose array class `kind` is."""
    for module, base, framework in _FRAMEWORKS:
        if module in sys.modules and issubclass(kind, getattr(sys.modules[module], base)):
            return framework()
    return None


def dtype_name(dtype: object) -> str | None:
    """The name of a torch, NumPy or Python type, or None if `dtype` is no type."""
    if isinstance(dtype, str):
        return dtype
    if isinstance(dtype, type):
        return {float: "float64", int: "int64", complex: "complex128"}.get(
            dtype, dtype.__name__.removesuffix("_")
        )
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    name: str | None = getattr(dtype, "name", None)
    return name


def warn(message: str) -> None:
    """Blames the nearest caller outside the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "kukri":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
