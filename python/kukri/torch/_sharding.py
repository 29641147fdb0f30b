"""The sharding rules for DTensor. Along each axis of the mesh, a product is split along one of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from kukri import _recipe
from kukri._arrays import Shape
from kukri.torch import _operator
from kukri.torch._unfused import Unfused, sum_dtype

Label: TypeAlias = int | str | None
"""Which of the product's axes an array's axis is: "m", "n", "k", a batch axis, or None if it broadcasts."""

_SEES_OTHER_ELEMENTS = {"reduce", "reduce_groups", "quantize_groups", "row_index", "column_index"}


class _Split:
    """How one call is spread over a mesh."""

    def __init__(self, a: DTensor, b: DTensor, only_k: bool) -> None:
        self._mesh = a.device_mesh
        self._shape = _recipe.product_shape(a, b)
        rows: list[Label] = ["m"] if a.ndim > 1 else []
        columns: list[Label] = ["n"] if b.ndim > 1 else []
        batch = len(self._shape) - len(rows) - len(columns)
        self._labels: list[Label] = [*range(batch), *rows, *columns]
        self.a_labels = [*self.labels(a.shape[:-2], batch), *rows, "k"]
        self.b_labels = [*self.labels(b.shape[:-2], batch), "k", *columns]
        # B decides before A, since it is usually the weight, which should stay where it is.
        self.axes: list[Label] = []
        for for_a, for_b in zip(a.placements, b.placements, strict=True):
            pairs = ((self.b_labels, for_b), (self.a_labels, for_a))
            split = [labels[placement.dim] for labels, placement in pairs if isinstance(placement, Shard)]
            allowed = [label for label in split if label == "k" or (label is not None and not only_k)]
            self.axes.append(allowed[0] if allowed else None)

    def labels(self, shape: Shape, end: int | None = None) -> list[Label]:
        """For an array that broadcasts to the product's axes, or to those before `end`."""
        end = len(self._shape) if end is None else end
        axes = range(end - len(shape), end)
        return [self._labels[i] if n == self._shape[i] else None for i, n in zip(axes, shape, strict=True)]

    def _placements(self, labels: Sequence[Label], summed: Sequence[Label] = ()) -> list[Placement]:
        def along(axis: Label) -> Placement:
            if axis is not None and axis in labels:
                return Shard(labels.index(axis))
            return Partial() if axis is not None and axis in summed else Replicate()

        return [along(axis) for axis in self.axes]

    def piece(self, x: Tensor, labels: Sequence[Label]) -> Tensor:
        """This process's part of `x`. If it is used in several, each has a term of its gradient."""
        if not isinstance(x, DTensor):
            if x.ndim > 0 or x.requires_grad:
                raise TypeError(f"a tensor of shape {tuple(x.shape)} joins DTensors. Distribute it too.")
            return x
        x = x.redistribute(self._mesh, self._placements(labels))
        return x.to_local(grad_placements=self._placements(labels, self._labels))

    def whole(self, piece: Tensor, summed: Sequence[Label] = ()) -> DTensor:
        """A result, from this process's part of it."""
        if all(axis in (None, "k") for axis in self.axes):
            return DTensor.from_local(piece, self._mesh, self._placements([], summed))
        strides = torch.empty(self._shape, device="meta").stride()
        placements = self._placements(self._labels, summed)
        return DTensor.from_local(
            piece, self._mesh, placements, shape=torch.Size(self._shape), stride=strides
        )

    def finish_sum(self, piece: Tensor) -> Tensor:
        """This process's part of the product, from its terms."""
        return self.whole(piece, ["k"]).redistribute(placements=self._placements(self._labels)).to_local()


def matmul(
    a: Any,
    bs: list[Any],
    arrays: list[Tensor],
    recipe: str,
    numbers: list[_recipe.Number],
    out_dtype: torch.dtype | None,
    config: str,
    device: str | None,
) -> list[Tensor]:
    """The operator, on DTensors."""
    if not all(isinstance(x, DTensor) for x in (a, *bs)):
        raise TypeError("a and b must both be DTensors if any argument is. Distribute them too.")
    steps, _, named = _recipe.parse(recipe)
    if named or a.itemsize == 1:
        raise ValueError("DTensors cannot be 8-bit, or be scaled. Multiply their local pieces.")
    operations = [step.operation for step in steps]
    split = _Split(a, bs[0], only_k=any(operation in _SEES_OTHER_ELEMENTS for operation in operations))
    a, bs = split.piece(a, split.a_labels), [split.piece(b, split.b_labels) for b in bs]
    arrays = [split.piece(x, split.labels(x.shape)) for x in arrays]
    if "k" not in split.axes or (operations == ["product"] and (out_dtype or a.dtype).is_floating_point):
        results = _operator.matmul(a, bs, arrays, recipe, numbers, out_dtype, config, device)
        return [split.whole(result, ["k"]) for result in results]
    if "function" in operations:
        raise ValueError("a Function cannot follow a product whose K is sharded. Shard M or N instead.")
    # No bias or activation may meet a partial sum, so the epilogue waits until the terms are added.
    terms = [_operator.matmul(a, [b], [], _recipe.PLAIN, [], sum_dtype(a), config, device)[0] for b in bs]
    products = [split.finish_sum(term) for term in terms]
    results = Unfused(a, bs[0]).results(recipe, products, arrays, numbers, out_dtype)
    return [split.whole(result) for result in results]
