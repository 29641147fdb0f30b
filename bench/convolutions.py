"""A layer's pass, in Kukri and in torch."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import kukri
from bench.layers import Layer


def in_format(layer: Layer, packed: Tensor) -> Tensor:
    """The same memory, with the channels last unless the layer says otherwise."""
    if layer.channels_first:
        return packed
    return packed.view(packed.shape[0], *packed.shape[2:], packed.shape[1]).movedim(-1, 1).detach()


def _gradient_shape(layer: Layer) -> dict[str, Any]:
    name = {"dgrad": "input_shape", "wgrad": "weight_shape"}.get(layer.direction)
    return {name: layer.shapes()[2]} if name else {}


def describe(layer: Layer, a: Tensor, b: Tensor, **options: Any) -> kukri.Call:
    arguments: dict[str, Any] = _gradient_shape(layer) | layer.geometry() | options
    return kukri.describe_conv(a, b, **arguments)


def in_kukri(layer: Layer, a: Tensor, b: Tensor, **options: Any) -> None:
    passes: dict[str, Any] = {
        "fprop": kukri.conv,
        "dgrad": kukri.conv_input_grad,
        "wgrad": kukri.conv_weight_grad,
    }
    passes[layer.direction](a, b, **_gradient_shape(layer), **(layer.geometry() | options))


def in_torch(layer: Layer, a: Tensor, b: Tensor, like: Tensor) -> Tensor:
    """By cuDNN, autotuned. `like` has the result's shape and format, and is not read."""
    settings: Any = [[value] * layer.rank for value in (layer.stride, layer.filter // 2, 1)]
    settings += [False, [0] * layer.rank, layer.groups]
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        if layer.direction == "fprop":
            return torch.convolution(a, b, None, *settings)
        for_x = layer.direction == "dgrad"
        dy, x, w = (a, like, b) if for_x else (b, a, like)
        gradients = torch.ops.aten.convolution_backward(dy, x, w, None, *settings, [for_x, not for_x, False])
    gradient: Tensor = gradients[0 if for_x else 1]
    return gradient
