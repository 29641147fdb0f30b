"""Kukri in PyTorch. Importing this registers the operators `torch.ops.kukri.matmul` and `conv`."""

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
