"""Convolution against torch in fp64: the three passes, gradients, torch.compile and `accelerate`."""

import copy
import random

import numpy
import pytest
import torch
from torch import nn
from torch.nn import functional

import kukri
from kukri import conv, conv_input_grad, conv_transpose, conv_weight_grad, describe_conv
from support import DEVICE, assert_equal, integers, on_arch
from test_torch import assert_same_gradients

# One tile for every geometry keeps the kernels few.
ONE_TILE = kukri.Config(tile=(64, 64), consumers="cooperative")


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def reference(x, w, **geometry):
    return getattr(functional, f"conv{w.ndim - 2}d")(x.double(), w.double(), **geometry)


def random_layer(seed, rank):
    pick = random.Random(seed).choice
    groups = pick([2, 3])
    taps, stride, padding, dilation = (
        [pick(values) for _ in range(rank)] for values in ([2, 3, 4], [2, 3], [0, 1, 4], [1, 2])
    )
    extents = [(tap - 1) * gap + pick([1, 2, 5]) for tap, gap in zip(taps, dilation, strict=True)]
    channels = pick([8, 16, 24])
    x, w = (
        integers(pick([2, 3]), groups * channels, *extents),
        integers(groups * pick([8, 24]), channels, *taps),
    )
    return x, w, {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_geometries_match_torch(rank):
    for seed in range(6):
        x, w, geometry = random_layer(seed, rank)
        x, w = channels_last(x), channels_last(w)
        wide = [x.double().requires_grad_(), w.double().requires_grad_()]
        y = reference(*wide, **geometry)
        dy = channels_last(integers(*y.shape))
        expected = [y, *torch.autograd.grad(y, wide, dy.double())]
        options = {**geometry, "out_dtype": "fp32", "config": ONE_TILE}
        got = [
            conv(x, w, **options),
            conv_input_grad(dy, w, x.shape, **options),
            conv_weight_grad(x, dy, w.shape, **options),
        ]
        for ours, theirs in zip(got, expected, strict=True):
            assert_equal(ours, theirs)
            assert ours.movedim(1, -1).is_contiguous()


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_results_keep_the_format_and_the_kind_of_their_input():
    x, w = integers(2, 8, 6, 7), integers(24, 8, 2, 3)
    expected = reference(x, w, padding="same")
    first = conv(x, w, padding="same", config=ONE_TILE)
    assert first.is_contiguous()
    assert_equal(first, expected)
    assert_equal(conv(x[0], w, padding="same", config=ONE_TILE), expected[0])
    last = conv(
        channels_last(x).cpu().numpy(),
        w.cpu().numpy(),
        padding="same",
        config=ONE_TILE,
        device=None if x.is_cuda else "emulator",
    )
    assert numpy.moveaxis(last, 1, -1).flags.c_contiguous
    assert_equal(torch.from_numpy(last), expected.cpu())


def test_gradients_pass_through_a_fused_epilogue_and_its_channel_sums():
    def fused(x, w, bias):
        return conv(x, w, padding=1, epilogue=lambda acc: (y := kukri.relu(acc + bias), y.sum((0, 2, 3))))

    def unfused(x, w, bias):
        y = functional.relu(reference(x, w, padding=1) + bias)
        return y, y.sum((0, 2, 3))

    inputs = [channels_last(integers(2, 24, 5, 5)), channels_last(integers(24, 24, 3, 3)), integers(24, 1, 1)]
    assert_same_gradients(fused, unfused, inputs)


def test_gradients_of_gradients_and_of_the_transpose():
    geometry = {"stride": 2, "padding": 1, "groups": 2}
    x, w = channels_last(integers(2, 16, 5)), channels_last(integers(16, 8, 3))
    assert_same_gradients(
        lambda x, w: conv_transpose(x, w, output_padding=1, config=ONE_TILE, **geometry),
        lambda x, w: functional.conv_transpose1d(x, w, output_padding=1, **geometry),
        [x, w],
    )
    assert_same_gradients(
        lambda x, dy: conv_weight_grad(x, dy, w.shape, config=ONE_TILE, **geometry),
        lambda x, dy: torch.nn.grad.conv1d_weight(x, w.shape, dy, **geometry),
        [x, channels_last(integers(2, 16, 3))],
    )


def test_an_accelerated_model_trains_as_torchs_does_also_compiled():
    model = nn.Sequential(
        nn.Conv2d(24, 24, 3, padding=1, padding_mode="circular"), nn.ConvTranspose2d(24, 24, 3, bias=False)
    )
    model = model.to(DEVICE, torch.float16, memory_format=torch.channels_last)
    for parameter in model.parameters():
        parameter.data.copy_(integers(*parameter.shape).sign())
    x = channels_last(integers(2, 24, 4, 4).sign())

    def step(network, x):
        y = network(x)
        return [y, *torch.autograd.grad(y, list(network.parameters()), torch.ones_like(y))]

    expected = step(copy.deepcopy(model).double(), x.double())
    kukri.torch.accelerate(model)
    assert [type(layer) for layer in model] == [kukri.torch.Conv2d, kukri.torch.ConvTranspose2d]
    for network in (model, torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)):
        for ours, theirs in zip(step(network, x), expected, strict=True):
            assert_equal(ours, theirs.half())


@pytest.mark.parametrize(("extents", "groups"), [((6, 12), 1), ((5, 6), 2), ((20,), 1), ((5, 7), 1)])
def test_a_strided_input_gradient_reaches_a_channels_first_view_and_no_neighbour(extents, groups):
    rank = len(extents)
    x = integers(3, 40 * groups, *extents).double().requires_grad_()
    w, c = integers(40 * groups, 40, *[3] * rank), integers(*x.shape)
    geometry = {"stride": 2, "padding": 1, "groups": groups}
    y = reference(x, w, **geometry)
    dy = integers(*y.shape)
    memory = torch.full((3, 40 * groups + 4, *extents), 7.0, device=DEVICE)
    expected = memory.clone()
    out = memory[:, 2:-2].copy_(c)
    options = {**geometry, "out": out, "c": out, "config": kukri.Config(tile=(64, 64), repack=True)}
    plan = kukri.explain(describe_conv(dy, w, input_shape=x.shape, **options)).text
    assert ("first written channels last" in plan) == (extents != (5, 7))
    conv_input_grad(dy, w, x.shape, **options)
    expected[:, 2:-2] = torch.autograd.grad(y, x, dy.double())[0] + c
    assert_equal(memory, expected)


def test_explain_takes_each_pass():
    x, w, y = (
        channels_last(torch.empty(shape, dtype=torch.bfloat16, device="meta"))
        for shape in [(128, 128, 56, 56), (128, 128, 3, 3), (128, 128, 28, 28)]
    )
    options = {"stride": 2, "padding": 1, "device": "H100"}
    forward = kukri.explain(describe_conv(x, w, **options))
    assert "A: windows by TMA" in forward.text
    assert forward.workspace_bytes == 0
    assert "in 4 phases" in kukri.explain(describe_conv(y, w, input_shape=x.shape, **options)).text
    for_weights = kukri.explain(describe_conv(x, y, weight_shape=w.shape, **options))
    assert for_weights.candidates[0].config.split_k > 1
    assert for_weights.workspace_bytes <= 64 << 20


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"groups": 4}, ValueError, "groups = 4 must divide both the 6 channels"),
        ({"dilation": 4}, ValueError, "spans 9, and the padded input only 5"),
        ({"stride": (1, 1, 1)}, ValueError, r"stride = \(1, 1, 1\) must be one number"),
        ({"stride": 0}, ValueError, "stride = 0 is out of range"),
        ({"stride": 1.5}, TypeError, "stride holds a float"),
        ({"padding": "full"}, ValueError, "padding = 'full' is unknown"),
        ({"bias": 1}, TypeError, "bias is no argument of conv"),
        ({"epilogue": lambda acc: acc + integers(4)}, ValueError, "do not broadcast"),
    ],
)
def test_refusals_name_the_argument(options, error, message, requires_grad):
    x, w = integers(1, 6, 5, 5), integers(4, 6, 3, 3).requires_grad_(requires_grad)
    with pytest.raises(error, match=message):
        conv(x, w, **options)


@pytest.mark.parametrize(
    ("x_type", "w_type", "channels", "groups", "arch"),
    [
        (torch.uint8, torch.int8, 128, 1, "sm90"),
        (torch.int8, torch.int8, 3, 1, "sm90"),
        (torch.int8, torch.int8, 8, 8, "sm80"),
        (torch.float8_e4m3fn, torch.float8_e5m2, 48, 1, "sm90"),
        (torch.float8_e4m3fn, torch.float8_e4m3fn, 16, 2, "sm75"),
    ],
)
def test_8_bit_layers_with_a_scale_for_each_filter(x_type, w_type, channels, groups, arch):
    x, w = integers(2, channels, 9, 8).abs(), integers(24, channels // groups, 3, 3)
    geometry, scales = {"padding": 1, "stride": (2, 1), "groups": groups}, 2.0 ** integers(24, 1, 1).float()
    narrow = channels_last(x.to(x_type)), w.to(w_type)
    y = conv(*narrow, scale_a=0.5, scale_b=scales, out_dtype="fp32", **geometry, **on_arch(arch))
    assert_equal(y, reference(x, w, **geometry) * scales / 2)
    with pytest.raises(ValueError, match="conv_input_grad takes fp16, bf16, fp32 or fp64"):
        conv_input_grad(y.to(x_type), narrow[1], x.shape, **geometry)


def test_int8_sums_are_exact_past_a_floats_range():
    x = torch.full((1, 128, 3, 3), -128, dtype=torch.int8, device=DEVICE)
    assert_equal(conv(x, x, epilogue=lambda acc: acc + 1), 9 * 2**21 + 1)


def test_tf32_rounds_to_nearest_in_each_pass():
    x, w, dy = (
        channels_last(torch.full(shape, value, device=DEVICE))
        for shape, value in (((2, 32, 8, 8), 1 + 3 * 2**-12), ((32, 32, 3, 3), 1.0), ((2, 32, 6, 6), 1.0))
    )
    assert (
        "_tf32"
        not in kukri.explain(describe_conv(x, w, precision="tf32", device="H100")).candidates[0].kernel
    )
    assert_equal(conv(x, w, precision="tf32"), 288 * (1 + 2**-10))
    assert_equal(conv_weight_grad(x, dy, w.shape, precision="tf32"), 72 * (1 + 2**-10))
    assert_equal(conv_input_grad(dy, w, x.shape, precision="tf32")[:, :, 2:6, 2:6], 288)
