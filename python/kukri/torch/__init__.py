"""Kukri in PyTorch. Importing this registers the operator `torch.ops.kukri.matmul`."""

from kukri.torch._layers import Linear, accelerate

__all__ = ["Linear", "accelerate"]
