"""The layers that the package transformers defines for itself."""

from __future__ import annotations

from torch import Tensor
from transformers import pytorch_utils

from kukri.torch._layers import project


class Conv1D(pytorch_utils.Conv1D):  # type: ignore[misc]
    """GPT-2's linear layer, whose weight is K×N, computed by Kukri."""

    def forward(self, x: Tensor) -> Tensor:
        return project(x, self.weight, self.bias, transposes_weight=False)
