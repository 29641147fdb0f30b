"""Accelerated layers in eager mode, against torch's own in fp64."""

import copy
import weakref

import pytest
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

import kukri.torch
from support import DEVICE, assert_equal, integers

LAYERS = {
    "linear": (lambda: nn.Linear(16, 24), (2, 40, 16)),
    "no bias": (lambda: nn.Linear(16, 24, bias=False), (40, 16)),
    "no rows": (lambda: nn.Linear(16, 24), (0, 16)),
    "gpt-2's": (lambda: Conv1D(24, 16), (2, 40, 16)),
    "strided": (lambda: nn.Conv2d(64, 64, 3, stride=2, padding=1), (2, 64, 5, 6)),
    "depthwise": (lambda: nn.Conv1d(16, 16, 3, padding="same", groups=16), (16, 40)),
}


def make(name, dtype=torch.float32):
    """Kukri's layer, torch's in fp64, and an input."""
    build, shape = LAYERS[name]
    layer = build().to(DEVICE, dtype)
    for parameter in layer.parameters():
        parameter.data.copy_(integers(*parameter.shape))
    wide = copy.deepcopy(layer).double()
    return kukri.torch.accelerate(layer), wide, integers(*shape, dtype=dtype).requires_grad_()


def widened(x):
    return x.detach().double().requires_grad_()


@pytest.mark.parametrize("name", LAYERS)
def test_autocast_rounds_the_result_but_not_the_gradients(name):
    layer, wide, x = make(name)
    wide_x = widened(x)
    expected = wide(wide_x)
    dy = (integers(*expected.shape) * 31).bfloat16()
    with torch.autocast(x.device.type, torch.bfloat16):
        y = layer(x)
        with torch.no_grad():
            assert_equal(layer(x), y)
    assert_equal(y, expected.bfloat16())
    ours = torch.autograd.grad(y, [x, *layer.parameters()], dy)
    theirs = torch.autograd.grad(expected, [wide_x, *wide.parameters()], dy.double())
    for got, exact in zip(ours, theirs, strict=True):
        assert_equal(got, exact.float())


@pytest.mark.parametrize("name", ["linear", "strided"])
def test_a_gradient_has_gradients(name):
    def penalty(layer, x):
        y = layer(x)
        for_x, for_weight = torch.autograd.grad(y.sum(), [x, layer.weight], create_graph=True)
        return torch.autograd.grad(for_x.sum() + for_weight.sum(), [x, layer.weight])

    layer, wide, x = make(name, torch.float16)
    for got, exact in zip(penalty(layer, x), penalty(wide, widened(x)), strict=True):
        assert_equal(got, exact.half())


@pytest.mark.parametrize("name", ["linear", "strided"])
def test_a_frozen_layer_lets_its_input_go(name):
    layer, wide, x = make(name, torch.float16)
    wide_x, doubled = widened(x), 2 * x
    y, memory = layer.requires_grad_(False)(doubled), weakref.ref(doubled.untyped_storage())
    del doubled
    assert memory() is None
    y.sum().backward()
    wide(2 * wide_x).sum().backward()
    assert_equal(x.grad, wide_x.grad.half())


def test_a_weight_changed_before_the_backward_pass_is_refused():
    layer, _, x = make("linear", torch.float16)
    y = layer(x)
    with torch.no_grad():
        layer.weight += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
