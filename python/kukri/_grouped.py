"""Many products in one launch."""

from __future__ import annotations

import sys
from typing import Any

from kukri import _core
from kukri._arrays import Array, NeedsGradient
from kukri._matmul import dispatch, in_order, torch_must_see

_UNORIENTED = {"out_dtype", "alpha", "precision", "device"}
"""The options that mean the same for the transposed product."""


def grouped_matmul(
    a: Array | list[Array],
    b: Any,
    offsets: Array | None = None,
    *,
    gather: Array | None = None,
    **options: Any,
) -> Any:
    """Multiplies each group by its own matrix, with sizes that only the device need know.

    | a        | b      | result   | offsets                                    |
    |----------|--------|----------|--------------------------------------------|
    | rows×K   | G×K×N  | rows×N   | each group's end, as for torch._grouped_mm |
    | M×rows   | rows×N | G×M×N    | the same, along K: a weight's gradient     |
    | G×room×K | G×K×N  | G×room×N | how many of each group's rows count        |
    | G×M×K    | K×cols | M×cols   | each group's end; no epilogue, scale or out |
    | a list   | a list | a list   | none: independent matrices of any shapes   |

    Rows outside the groups enter no reduction. They are zero in a new result, and untouched in `out`.

    Args:
        a: As above.
        b: As above. With three axes it may be a `PackedWeight`. A tuple holds two, as for `matmul`.
        offsets: G of int32 or int64. On a GPU, values out of range or order are clamped, and the next grouped
            call on that stream to see it raises: see `take_group_status`.
        gather: In the first form, row i is `a[gather[i]]`, with that row of `scale_a`.
        **options: As for `matmul`. `scale_b` has the groups as its first axis, and `per_group` gives an
            epilogue such an operand. For lists, `out` and `c` are lists, and other arrays have one element.

    Raises:
        ValueError: A shape, value or overlap is wrong. Nothing has been written.
        TypeError: An argument is the wrong kind of object.
    """
    arguments = in_order("grouped_matmul", a, b, options)
    if isinstance(a, list):
        if offsets is not None or gather is not None:
            raise ValueError("a is a list of independent matrices, which takes neither offsets nor gather.")
        return _run_list(arguments)
    if offsets is None:
        raise ValueError("offsets is missing. Give each group's end, or for equal groups call matmul.")
    if (
        getattr(a, "ndim", 0) == 3
        and getattr(b, "ndim", 0) == 2
        and gather is None
        and options.keys() <= _UNORIENTED
    ):
        return grouped_matmul(b.T, a.swapaxes(1, 2), offsets, **options).T
    return dispatch((*arguments, (offsets, gather, False)))


def _run_list(arguments: tuple[Any, ...]) -> list[Array]:
    a, b, out, _, c = arguments[:5]
    for name, given in (("b", b), ("out", out), ("c", c)):
        if (given is not None or name == "b") and not isinstance(given, list):
            raise TypeError(f"{name} is of type {type(given).__name__}, but must be a list, as a is.")
        if given is not None and len(given) != len(a):
            raise ValueError(f"{name} holds {len(given)} arrays, and a holds {len(a)}.")
    if not a:
        return []
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(a[0], torch.Tensor) or not torch_must_see(torch, a[0], b[0]):
        try:
            return _core.matmul_list(*arguments)
        except NeedsGradient:
            pass  # A later array wants one.
    from kukri.torch._list_operator import matmul_list

    return matmul_list(*arguments)


def take_group_status(like: Array) -> str | None:
    """What grouped products had to clamp since the last look: "offsets", "gather" or None.

    It covers the current stream on the GPU of `like`, and all of that GPU's graphs. It does not wait, so
    synchronise first to be sure. Host arrays are checked before they run, and have no status.
    """
    return _core.take_group_status(like) or None
