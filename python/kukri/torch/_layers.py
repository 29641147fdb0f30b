"""Moving a model's layers to Kukri."""

from __future__ import annotations

import sys
import warnings
from typing import TypeVar

import torch
from torch import Tensor

import kukri
import kukri.torch._call
from kukri.torch import _conv_layers, _eager

Model = TypeVar("Model", bound=torch.nn.Module)


def project(x: Tensor, weight: Tensor, bias: Tensor | None, transposes_weight: bool) -> Tensor:
    """x·weight + bias, in one kernel."""
    if _eager.takes(x, weight, bias) and weight.ndim == 2:
        return _eager.run(_eager.Product(transposes_weight), x, weight, bias)
    epilogue = None if bias is None else lambda acc: acc + bias
    y: Tensor = kukri.matmul(x, weight.T if transposes_weight else weight, epilogue=epilogue)
    return y


class Linear(torch.nn.Linear):
    """torch.nn.Linear, computed by Kukri."""

    def forward(self, input: Tensor) -> Tensor:
        return project(input, self.weight, self.bias, transposes_weight=True)


def _replacements() -> dict[type, type[torch.nn.Module]]:
    replacements: dict[type, type[torch.nn.Module]] = {torch.nn.Linear: Linear, **_conv_layers.REPLACEMENTS}
    if "transformers.pytorch_utils" in sys.modules:
        from kukri.torch._transformers import Conv1D

        replacements[Conv1D.__bases__[0]] = Conv1D
    return replacements


def accelerate(model: Model) -> Model:
    """Routes the model's linear layers and convolutions through Kukri, and returns it.

    Only each layer's class changes, so parameters, hooks, tied weights and the state_dict stay as they are.
    Subclasses may compute something else. They are left alone, with a warning.
    """
    replacements = _replacements()
    left = []
    for name, layer in model.named_modules():
        if type(layer) in replacements:
            layer.__class__ = replacements[type(layer)]
        elif isinstance(layer, tuple(replacements)) and not isinstance(layer, tuple(replacements.values())):
            left.append(f"{name} ({type(layer).__name__})")
    if left:
        warnings.warn(f"these layers are subclasses, so they stay in torch: {', '.join(left)}", stacklevel=2)
    return model
