"""What must hold of every operation, each compared with its own plain call, which other files check."""

import concurrent.futures
import functools
import math

import pytest
import torch

import kukri
from support import DEVICE, HAS_GPU, assert_equal, integers

F32, E4M3 = torch.float32, torch.float8_e4m3fn


def indices(*values):
    return torch.tensor(values, device=DEVICE)


def of_type(dtype, k=32, tile=None):
    return (
        functools.partial(kukri.matmul, config=kukri.Config(tile=tile)),
        integers(3, k, dtype=dtype),
        integers(k, 24, dtype=dtype),
    )


def against(pack):
    weight = pack(integers(64, 24, dtype=torch.int8))
    return lambda a, **options: kukri.matmul(a, weight, **options), integers(3, 64)


def grouped(a, b, offsets, **more):
    return functools.partial(kukri.grouped_matmul, offsets=offsets, **more), a, b


def convolution(function, a, b, **more):
    return functools.partial(function, padding=1, **more), a, b


X, W = (3, 16, 6, 5), (16, 16, 3, 3)
# The first factor of each has three elements along its first axis.
OPERATIONS = {
    "fp32": lambda: of_type(F32, tile=(16, 64, 32)),
    "thin": lambda: of_type(F32, tile=(4, 16)),
    "complex": lambda: of_type(torch.complex64, tile=(16, 64, 16)),
    "fp8": lambda: of_type(E4M3),
    "int4": lambda: against(lambda q: kukri.pack_int4(q, integers(2, 24))),
    "sparse": lambda: against(lambda q: kukri.pack_sparse(q.half() * (indices(*range(64)) % 2)[:, None])),
    "rows": lambda: grouped(integers(3, 32), integers(3, 32, 24), indices(1, 1, 3)),
    "gathered": lambda: grouped(integers(3, 32), integers(2, 32, 24), indices(1, 3), gather=indices(2, 0, 2)),
    "depth": lambda: grouped(integers(3, 32), integers(32, 24), indices(5, 5, 32)),
    "counts": lambda: grouped(integers(3, 4, 32), integers(3, 32, 24), indices(4, 4, 4)),
    "conv": lambda: convolution(kukri.conv, integers(*X), integers(*W)),
    "depthwise": lambda: convolution(kukri.conv, integers(*X), integers(16, 1, 3, 3), groups=16),
    "input_grad": lambda: convolution(kukri.conv_input_grad, integers(*X), integers(*W), input_shape=X),
    "weight_grad": lambda: convolution(kukri.conv_weight_grad, integers(*X), integers(*X), weight_shape=W),
}


@pytest.fixture(params=OPERATIONS)
def operation(request):
    """A function, its arrays, and their result."""
    function, *arrays = OPERATIONS[request.param]()
    expected = function(*arrays)
    assert expected.count_nonzero() > expected.numel() / 2
    return function, arrays, expected


def nan_like(x, shape=None):
    return torch.full(shape or x.shape, math.nan, device=DEVICE).to(x.dtype)


def spread_out(x):
    """A copy whose last slice starts past 2^32 bytes. Only the pages that it touches take host memory."""
    pitch = (2**32 // x.itemsize // (len(x) - 1) // 64 + 1) * 64
    memory = x.new_empty(pitch * (len(x) - 1) + x[0].numel())
    return memory.as_strided(x.shape, (pitch, *x[0].contiguous().stride())).copy_(x)


def surrounded(x):
    """A misaligned copy with NaN on every side, and the array that holds it."""
    whole = nan_like(x, [extent + 3 for extent in x.shape])
    return whole[tuple(slice(1, extent + 1) for extent in x.shape)].copy_(x), whole


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


def test_offsets_past_32_bits(operation):
    function, (first, *rest), expected = operation
    assert_same(function(spread_out(first), *rest, out=spread_out(nan_like(expected))), expected)


def test_nothing_outside_a_view_is_read_or_written(operation):
    function, arrays, expected = operation
    out, whole = surrounded(nan_like(expected))
    function(*(surrounded(x)[0] for x in arrays), out=out)
    assert_same(out, expected)
    assert_equal(whole.isnan().sum(), whole.numel() - out.numel())


def test_zeros_ignore_what_they_scale(operation):
    function, (first, *rest), expected = operation
    assert_same(function(first, *rest, c=nan_like(expected), beta=0), expected)
    assert_same(function(nan_like(first), *rest, alpha=0, c=expected, beta=2), 2 * expected)


def test_an_overlap_is_refused_and_nothing_is_written(operation):
    function, arrays, expected = operation
    out = nan_like(expected)
    with pytest.raises(ValueError, match="overlaps itself"):
        function(*arrays, out=out[:1].expand_as(out))
    assert out.isnan().all()


def test_new_threads_get_equal_bits(operation):
    function, (first, *rest), _ = operation
    first = torch.randn(first.shape, device=DEVICE).to(first.dtype)
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: function(first, *rest), range(100 if HAS_GPU else 4)))
    for result in results:
        assert_same(result, results[0])


@pytest.mark.gpu
def test_a_graph_replays_with_new_values(operation):
    function, (first, *rest), expected = operation
    given, graph = nan_like(first), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function(given, *rest)
    given.copy_(first)
    graph.replay()
    assert_same(result, expected)
