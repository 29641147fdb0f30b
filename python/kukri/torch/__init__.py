"""Kukri in PyTorch. Importing this registers the operators under `torch.ops.kukri`."""

from kukri.torch import _list_operator  # noqa: F401 (it registers itself, and the others with it)
from kukri.torch._conv_layers import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from kukri.torch._layers import Linear, accelerate

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Linear",
    "accelerate",
]
