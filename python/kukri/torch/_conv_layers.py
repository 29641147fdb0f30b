"""torch's convolution layers, computed by Kukri, with the bias in the same kernel."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from kukri import _conv
from kukri.torch import _eager


def _as_column(layer: Any, bias: Tensor | None) -> Tensor | None:
    return None if bias is None else bias.reshape((-1,) + (1,) * len(layer.kernel_size))


def _settings(layer: Any, bias: Tensor | None) -> dict[str, Any]:
    column = _as_column(layer, bias)
    epilogue = None if column is None else lambda acc: acc + column
    return {"stride": layer.stride, "dilation": layer.dilation, "groups": layer.groups, "epilogue": epilogue}


class _Conv:
    def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = (
                functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode),
                0,
            )
        if _eager.takes(input, weight, bias):
            passes = _eager.convolution(input, weight, self.stride, padding, self.dilation, self.groups)
            return _eager.run(passes, input, weight, _as_column(self, bias))
        y: Tensor = _conv.conv(input, weight, padding=padding, **_settings(self, bias))
        return y


class _ConvTranspose:
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        rank = len(self.kernel_size)
        extra = self._output_padding(
            input, output_size, self.stride, self.padding, self.kernel_size, rank, self.dilation
        )
        y: Tensor = _conv.conv_transpose(
            input, self.weight, padding=self.padding, output_padding=extra, **_settings(self, self.bias)
        )
        return y


class Conv1d(_Conv, nn.Conv1d):
    """torch.nn.Conv1d, computed by Kukri."""


class Conv2d(_Conv, nn.Conv2d):
    """torch.nn.Conv2d, computed by Kukri."""


class Conv3d(_Conv, nn.Conv3d):
    """torch.nn.Conv3d, computed by Kukri."""


class ConvTranspose1d(_ConvTranspose, nn.ConvTranspose1d):
    """torch.nn.ConvTranspose1d, computed by Kukri."""


class ConvTranspose2d(_ConvTranspose, nn.ConvTranspose2d):
    """torch.nn.ConvTranspose2d, computed by Kukri."""


class ConvTranspose3d(_ConvTranspose, nn.ConvTranspose3d):
    """torch.nn.ConvTranspose3d, computed by Kukri."""


REPLACEMENTS: dict[type, type[nn.Module]] = {
    layer.__bases__[1]: layer
    for layer in (Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d)
}
