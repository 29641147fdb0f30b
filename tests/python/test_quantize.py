"""kukri.quantize, against the same rules written in torch."""

import math

import numpy as np
import pytest
import torch

import kukri
from packed_weights import E2M1, spread
from support import DEVICE, HAS_GPU, assert_equal, full

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
LIMITS = {E4M3: 448, E5M2: 57344, torch.int8: 127}
CHECKED = None if HAS_GPU else "emulator:checked"
ALL = 1 << 30
SPANS = {
    "tensor": (ALL, ALL),
    "matrix": (ALL, ALL),
    "row": (1, ALL),
    "column": (ALL, 1),
    "1x128": (1, 128),
    "128x1": (128, 1),
    "128x128": (128, 128),
}


def floats(*shape, dtype=torch.float32):
    return (torch.randn(shape, device=DEVICE) * torch.randn(shape, device=DEVICE).exp()).to(dtype)


def largest(x, rows, columns):
    bands = [
        torch.stack([block.abs().amax((-2, -1)) for block in band.split(columns, -1)], -1)
        for band in x.split(rows, -2)
    ]
    return torch.stack(bands, -2)


def expect_quantized(x, dtype, per, **options):
    q, scales = kukri.quantize(x, dtype, per, **options)
    x, (rows, columns) = x.cpu().float(), SPANS[per]
    expected = ((x.abs().max() if per == "tensor" else largest(x, rows, columns)) / LIMITS[dtype]).clamp(
        min=2.0**-126
    )
    assert (q.dtype, scales.dtype, scales.shape) == (dtype, torch.float32, expected.shape)
    assert_equal(scales, expected)
    if per != "tensor":
        expected = expected[..., torch.arange(x.shape[-2]) // rows, :][
            ..., torch.arange(x.shape[-1]) // columns
        ]
    ratios = x / expected
    assert_equal(q.float(), (ratios.round() if dtype == torch.int8 else ratios).to(dtype).float())
    return q


@pytest.mark.parametrize("per", SPANS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 17), (1, 300), (130, 1), (131, 264)])
def test_each_form_on_ragged_shapes_in_either_order(per, shape):
    assert expect_quantized(floats(*shape), E4M3, per, device=CHECKED).is_contiguous()
    assert expect_quantized(floats(*shape).mT, E4M3, per, device=CHECKED).mT.is_contiguous()


@pytest.mark.parametrize("per", SPANS)
def test_batches_and_any_strides(per):
    expect_quantized(floats(2, 3, 136), E4M3, per, device=CHECKED)
    q = expect_quantized(
        floats(130, 2, 21).transpose(0, 1)[..., 1::2], E4M3, per, order="column_major", device=CHECKED
    )
    assert q.mT.is_contiguous()


def test_rows_too_long_to_hold():
    expect_quantized(floats(2, 16384 + 9), E4M3, "row", device=CHECKED)


@pytest.mark.parametrize(("source", "dtype"), [(torch.bfloat16, E5M2), (torch.float16, torch.int8)])
def test_other_types(source, dtype):
    expect_quantized(floats(5, 1100, dtype=source), dtype, "row")
    expect_quantized(floats(5, 301, dtype=source), dtype, "1x128")


def test_zero_and_tiny_rows_give_finite_scales_and_nan_stays_in_its_row():
    x = torch.tensor([0, 1e-37, 3e38, 1, 1], device=DEVICE)[:, None].repeat(1, 17)
    expect_quantized(x, E4M3, "row", device=CHECKED)
    x[3, 16], x[4, 0] = math.nan, math.inf
    q, scales = kukri.quantize(x, E4M3, "row", device=CHECKED)
    back = q.float() * scales
    torch.testing.assert_close(back[:3], x[:3], rtol=1 / 16, atol=0)
    assert back[3:].isnan().all()


@pytest.mark.parametrize("per", ["tensor", "row", "column", "128x128"])
@pytest.mark.parametrize("shape", [(0, 200), (200, 0)])
def test_empty_arrays(per, shape):
    q, scales = kukri.quantize(floats(*shape), E4M3, per, device=CHECKED)
    assert q.shape == shape
    assert_equal(scales, 2.0**-126)


def test_numpy_and_names():
    q, scales = kukri.quantize(np.float16([[127, -3], [0.5, 254]]), "int8", "row")
    assert (q.tolist(), scales.tolist()) == ([[127, -3], [0, 127]], [[1], [2]])


@pytest.mark.gpu
def test_capture():
    x = floats(300, 264)
    kukri.quantize(x, E4M3)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        q, scale = kukri.quantize(x, E4M3)
    x.copy_(floats(300, 264))
    graph.replay()
    assert_equal(q.float(), expect_quantized(x, E4M3, "tensor").float())
    assert_equal(scale, x.abs().max().cpu() / 448)


@pytest.mark.parametrize("device", [None, CHECKED])
@pytest.mark.parametrize(
    ("kind", "group"), [("int4", 128), ("int4", 32), ("int4", 512), ("mxfp4", 32), ("nvfp4", 16)]
)
def test_four_bit_weights_are_the_nearest_that_their_scales_allow(kind, group, device):
    w = floats(2, 141, 9, dtype=torch.bfloat16)
    w[0, :, 1] = 0
    weight = kukri.quantize(w, kind, group_size=group, device=device)
    w = w.cpu().float()
    top = largest(w, group, 1)
    if kind == "int4":
        levels, scales = torch.arange(-8, 8), (top / 7).bfloat16()
    elif kind == "mxfp4":
        levels, scales = E2M1.cpu(), 2 ** (top / 6).log2().ceil()
    else:
        tensor_scale = top.amax((1, 2), keepdim=True) / (6 * 448)
        levels, scales = E2M1.cpu(), (top / 6 / tensor_scale).to(E4M3).float() * tensor_scale
    least = (spread(scales, group, 141)[..., None] * levels - w[..., None]).abs().amin(-1)
    error = (weight.unpack(torch.float32).cpu().double() - w).abs()
    assert ((error - least).abs() <= 2**-22 * w.abs()).all()


@pytest.mark.parametrize(
    ("x", "arguments", "message"),
    [
        (full((4, 4), 1), {"dtype": "bf16"}, "dtype = bf16, but must be e4m3"),
        (full((4, 4), 1), {"dtype": "e4m3", "per": "64x64"}, "per = '64x64', but must be one of 'tensor'"),
        (full((4, 4), 1), {"dtype": "e4m3", "group_size": 32}, "group_size = 32 is for 'int4'"),
        (full((4, 4), 1), {"dtype": "e4m3", "order": "F"}, "order = 'F'"),
        (full((4, 4), 1), {"dtype": "int4", "per": "row"}, "per and order are for 8 bits"),
        (full((4, 4), 1), {"dtype": "mxfp4", "group_size": 16}, "mxfp4 has groups of 32"),
        (full((4,), 1), {"dtype": "e4m3"}, "must be a matrix"),
        (full((4, 4), 1, torch.int8), {"dtype": "e4m3"}, "x has type int8"),
    ],
)
def test_refusals(x, arguments, message):
    with pytest.raises(ValueError, match=message):
        kukri.quantize(x, **arguments)
