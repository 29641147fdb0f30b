"""Weights of 4 bits, and 2:4 sparse ones.

Leading axes are a batch of matrices, such as experts, and any strides do. GPU arrays are packed where they
are, and host arrays by the CPU. `device` puts the result elsewhere: "cpu", "cuda" or "cuda:1".
"""

from __future__ import annotations

import importlib
import itertools
import os
import sys
import weakref
from typing import ClassVar

from kukri import _core
from kukri._arrays import Array, Shape


class PackedWeight(_core.PackedWeight):
    """An immutable 4-bit or 2:4 sparse weight, which matmul takes as b."""

    _handles = itertools.count()
    _alive: ClassVar[weakref.WeakValueDictionary[int, PackedWeight]] = weakref.WeakValueDictionary()

    def __init__(self, packed: _core.PackedWeight) -> None:
        super().__init__(packed)
        # torch.compile can read plain attributes only, and a graph can hold a number but no object.
        self._shape = self.shape
        self._handle = next(self._handles)
        self._alive[self._handle] = self

    def to(self, device: object) -> PackedWeight:
        """The weight on "cpu", "cuda", "cuda:1" or a torch.device."""
        return PackedWeight(super().to(device))

    @staticmethod
    def load(path: str | os.PathLike[str], device: object = "cpu") -> PackedWeight:
        """Packs the file's weight again, on `device`."""
        return PackedWeight(_core.PackedWeight.load(path, device))

    @staticmethod
    def from_bytes(data: bytes, device: object = "cpu") -> PackedWeight:
        """As `load`, from what `to_bytes` gave."""
        return PackedWeight(_core.PackedWeight.from_bytes(data, device))

    def __getstate__(self) -> tuple[bytes, str]:
        return self.to_bytes(), self.device

    def __setstate__(self, state: tuple[bytes, str]) -> None:
        """A pickle goes back to its GPU if this machine has one of that number."""
        data, home = state
        is_here = home != "cpu" and int(home.removeprefix("cuda:")) < _core.gpu_count()
        PackedWeight.__init__(self, _core.PackedWeight.from_bytes(data, home if is_here else "cpu"))

    def __copy__(self) -> PackedWeight:
        return self

    def __deepcopy__(self, memo: object) -> PackedWeight:
        return self


PackedWeight.__module__ = "kukri"  # Pickles name the class by its public home.


def weight_of(handle: int) -> PackedWeight:
    """The weight that a traced graph refers to."""
    weight = PackedWeight._alive.get(handle)
    if weight is None:
        raise ValueError("a traced graph uses a packed weight that no longer exists. Trace it again.")
    return weight


def plain(array: Array) -> Array:
    """A parameter's values: packing ends a weight's training."""
    torch = sys.modules.get("torch")
    return array.detach() if torch is not None and isinstance(array, torch.Tensor) else array


def _as_bytes(array: Array, dtype: str) -> Array:
    """torch and ml_dtypes have names for these bytes, which Kukri's other functions do not take."""
    if not str(getattr(array, "dtype", "")).endswith(dtype):
        return plain(array)
    torch = sys.modules.get("torch")
    return plain(array).view(
        torch.uint8 if torch is not None and isinstance(array, torch.Tensor) else "uint8"
    )


def _fp4_codes(codes: Array, scales: Array) -> Array:
    codes = _as_bytes(codes, "float4_e2m1fn_x2")
    if getattr(codes, "ndim", 0) >= 3 and codes.shape[:-1] == getattr(scales, "shape", None):
        return codes.reshape(*codes.shape[:-2], codes.shape[-2] * codes.shape[-1])
    return codes


def pack_int4(
    q: Array,
    scales: Array,
    zeros: Array | None = None,
    *,
    group_size: int | None = None,
    device: object = None,
) -> PackedWeight:
    """The weight q·scale, or (q - zero)·scale.

    Args:
        q: K×N integers: from -8 to 7, or with `zeros` from 0 to 15.
        scales: groups×N, in fp16, bf16 or fp32. Products are fastest with the activations' type.
        zeros: groups×N integers from 0 to 15.
        group_size: 32, 64, a multiple of 128, or -1 for the whole column. By default, whichever of 32, 64,
            128 and the whole column gives that many groups. The last group may be short.

    Raises:
        ValueError: With the expected shape, or the first index that is out of range.
    """
    return PackedWeight(_core.pack_int4(plain(q), plain(scales), plain(zeros), group_size, device))


def pack_sparse(w: Array, *, device: object = None) -> PackedWeight:
    """`w` is K×N, in fp16, bf16, FP8, int8 or uint8. At most two of each four along K are not zero."""
    return PackedWeight(_core.pack_sparse(plain(w), device))


def pack_mxfp4(codes: Array, scales: Array, *, device: object = None) -> PackedWeight:
    """A K×N weight from MXFP4 as checkpoints hold it, with a row for each column of the weight.

    Args:
        codes: N×(K/2) or N×(K/32)×16 bytes, each two e2m1 with the even k in the low bits.
        scales: N×⌈K/32⌉ bytes of E8M0.
    """
    return PackedWeight(
        _core.pack_mxfp4(_fp4_codes(codes, scales), _as_bytes(scales, "float8_e8m0fnu"), device)
    )


def pack_nvfp4(
    codes: Array, scales: Array, tensor_scale: float | Array = 1.0, *, device: object = None
) -> PackedWeight:
    """A K×N weight from NVFP4 as checkpoints hold it, with a row for each column of the weight.

    Args:
        codes: N×(K/2) bytes, each two e2m1 with the even k in the low bits.
        scales: N×⌈K/16⌉ of e4m3, or of its bits in uint8.
        tensor_scale: Multiplies the scales: a number, or fp32 with one element or one for each matrix.
    """
    return PackedWeight(
        _core.pack_nvfp4(_fp4_codes(codes, scales), plain(scales), plain(tensor_scale), device)
    )


def load_gptq(
    qweight: Array,
    qzeros: Array,
    scales: Array,
    g_idx: Array | None = None,
    *,
    checkpoint_format: str = "gptq",
    group_size: int | None = None,
    device: object = None,
) -> PackedWeight:
    """A layer of a 4-bit GPTQ checkpoint, from its tensors and the settings of the same names.

    "gptq" saves each zero point less one, and "gptq_v2" saves it as it is.
    """
    if checkpoint_format not in ("gptq", "gptq_v2"):
        raise ValueError(f"checkpoint_format = {checkpoint_format!r}, but must be 'gptq' or 'gptq_v2'.")
    return PackedWeight(
        _core.load_gptq(
            qweight, qzeros, plain(scales), g_idx, checkpoint_format == "gptq_v2", group_size, device
        )
    )


def load_awq(
    qweight: Array, qzeros: Array, scales: Array, *, group_size: int | None = None, device: object = None
) -> PackedWeight:
    """A layer of a 4-bit AWQ checkpoint, of its usual version, "GEMM"."""
    return PackedWeight(_core.load_awq(qweight, qzeros, plain(scales), group_size, device))


def dense_for(shape: Shape, device: str, dtype: object, out: Array | None) -> Array:
    """The array that `PackedWeight.unpack` fills."""
    if (dtype is None) == (out is None) or isinstance(dtype, str):
        raise TypeError("unpack takes either dtype, a type of torch or NumPy, or out, an array.")
    if out is not None:
        return out
    if type(dtype).__module__ == "torch":
        return sys.modules["torch"].empty(shape, dtype=dtype, device=device)
    if device == "cpu":
        return importlib.import_module("numpy").empty(shape, dtype)
    cupy = importlib.import_module("cupy")
    with cupy.cuda.Device(int(device.removeprefix("cuda:"))):
        return cupy.empty(shape, dtype)
