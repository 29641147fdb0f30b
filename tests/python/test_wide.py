"""fp32 by splitting, TF32, and complex numbers."""

import dataclasses
import math

import pytest
import torch

import kukri
from support import DEVICE, SCHEDULES, assert_equal, full, integers, on_arch

SPLIT = kukri.Config(repack=True, tile=(128, 64))
SPLIT_ON_AMPERE = kukri.Config(repack=True, tile=(64, 64), arch="sm80")
C64, C128 = torch.complex64, torch.complex128


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, device=DEVICE)


def gaussian_integers(*shape, dtype=C64):
    return torch.view_as_complex(torch.randint(-3, 4, (*shape, 2), device=DEVICE).double()).to(dtype)


def error(d, a, b):
    """The largest, over Σ|a||b|."""
    wide = C128 if a.is_complex() else torch.float64
    return ((d - a.to(wide) @ b.to(wide)).abs() / (a.abs().double() @ b.abs().double())).max()


def test_large_floats_are_split_by_default_and_thin_ones_are_not():
    def kernel(m, dtype, k=4096, **options):
        a, b = (torch.empty(shape, dtype=dtype, device="meta") for shape in ((m, k), (k, 4096)))
        return kukri.explain(a, b, device="H100", **options).candidates[0].kernel

    assert "_split" in kernel(4096, torch.float32)
    assert "_split" in kernel(4096, C64)
    assert "_split" not in kernel(4, torch.float32)
    assert "_split" not in kernel(4096, torch.float32, k=1)
    assert "_fma" in kernel(4096, torch.float32, precision="fma")


@pytest.mark.parametrize("config", [SPLIT, SPLIT_ON_AMPERE])
@pytest.mark.parametrize("k", [64, 70, 1000])
def test_split_sums_are_as_good_as_floats(config, k):
    a, b = normal(70, k), normal(k, 72)
    assert "_split" in kukri.explain(a, b, config=config).candidates[0].kernel
    assert error(kukri.matmul(a, b, config=config), a, b) < 2**-23
    # With terms of one sign, a float's own rounding grows with K.
    assert error(kukri.matmul(a.abs(), b.abs(), config=config), a.abs(), b.abs()) < 2**-21


@pytest.mark.parametrize(
    ("shape", "config"),
    [
        ((96, 96, 16), None),
        ((96, 96, 256), None),
        ((1, 200, 1000), kukri.Config(schedule="data_parallel")),
        ((33, 35, 301), kukri.Config(tile=(16, 16, 16))),
        ((96, 96, 256), kukri.Config(arch="sm80", batch_invariant=True)),
    ],
)
@pytest.mark.parametrize("order", ["rows", "columns"])
def test_small_float_products_are_rounded_once(shape, config, order):
    """SGEMM slices K for these, and one chain of FMAs would err up to four times as much as it does."""
    m, n, k = shape
    a, b = normal(m, k).abs(), normal(k, n).abs()
    if order == "columns":
        a, b = a.mT.contiguous().mT, b.mT.contiguous().mT
    config = dataclasses.replace(config or kukri.Config(), split_k=1, repack=False)
    assert_equal(kukri.matmul(a, b, config=config), (a.double() @ b.double()).float())


@pytest.mark.parametrize(
    ("dtype", "depths"), [(torch.complex64, (1, 4, 5, 8, 9)), (torch.float32, (3, 16, 17))]
)
def test_a_k_shorter_than_a_stage_is_summed_whole(dtype, depths):
    config = kukri.Config(tile=(64, 16, 32))
    for k in depths:
        a, b = integers(70, k, dtype=torch.float32).to(dtype), integers(k, 20, dtype=torch.float32).to(dtype)
        assert_equal(kukri.matmul(a, b, config=config).real, a.real @ b.real)


def test_a_tile_too_large_for_doubles_takes_fma():
    a, b = integers(130, 40, dtype=torch.float32), integers(40, 136, dtype=torch.float32)
    config = kukri.Config(tile=(128, 128, 16))
    assert "_fma" in kukri.explain(a, b, config=config).candidates[0].kernel
    assert_equal(kukri.matmul(a, b, config=config), a.double() @ b.double())


@pytest.mark.parametrize("config", [SPLIT, None])
@pytest.mark.parametrize("extreme", [1.0, 1e-44, 1e-39, 2**-70, 3.4028234e38])
def test_the_identity_returns_a_exactly(extreme, config):
    a = normal(70, 72)
    a[3, 5] = extreme
    assert_equal(kukri.matmul(a, torch.eye(72, device=DEVICE), config=config), a)


@pytest.mark.parametrize("config", [SPLIT, None])
def test_special_values_land_where_ieee_puts_them(config):
    a, b = torch.ones(70, 64, device=DEVICE), torch.ones(64, 72, device=DEVICE)
    a[0, 0], a[1, 1], a[2, 2], a[3, 3], a[3, 4] = math.inf, -math.inf, math.nan, math.inf, -math.inf
    b[0, 7] = 0
    expected = (a[:, :, None].double() * b[None].double()).sum(1)
    assert_equal(kukri.matmul(a, b, config=config), expected)


@pytest.mark.parametrize("extreme", [1.0, 2.0**-100])
def test_only_one_method_runs_the_epilogue(extreme):
    a, b, c = (full(shape, 1, torch.float32) for shape in ((70, 64), (64, 72), (70, 72)))
    a[0, 0], b[0] = extreme, 0
    _, sums = kukri.matmul(a, b, c=c, out=(c, None), epilogue=lambda acc: (acc, acc.sum(0)), config=SPLIT)
    assert_equal(c, 64)
    assert_equal(sums, 4480)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("orders", ["rr", "cc"])
def test_split_operands_may_lie_any_way_under_any_schedule(schedule, orders):
    a, b = (
        torch.randint(-999, 999, (2, 70, 100)).float().to(DEVICE),
        torch.randint(-9, 9, (100, 50)).float().to(DEVICE),
    )
    if orders == "cc":
        a, b = a.mT.contiguous().mT, b.mT.contiguous().mT
    config = kukri.Config(repack=True, tile=(128, 64), schedule=schedule.schedule, split_k=schedule.split_k)
    assert_equal(kukri.matmul(a, b, config=config), a.double() @ b.double())


@pytest.mark.parametrize("orders", ["rr", "rc", "cr", "cc"])
def test_tf32_rounds_to_nearest_in_every_order(orders):
    a, b = full((72, 64), 1 + 3 * 2**-12, torch.float32), full((64, 40), 1, torch.float32)
    a, b = (x if order == "r" else x.mT.contiguous().mT for x, order in zip((a, b), orders, strict=True))
    d = kukri.matmul(a, b, precision="tf32", config=kukri.Config(tile=(128, 64, 32)))
    assert_equal(d, 64 * (1 + 2**-10))


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("across", ["a", "b"])
def test_tf32_reads_one_operand_across_k_without_a_copy(across, schedule):
    a, b, bias = (integers(*shape, dtype=torch.float32) for shape in ((2, 136, 76), (76, 200), (200,)))
    if across == "a":
        a, b = (x.mT.contiguous().mT for x in (a, b))
    options = {
        "epilogue": lambda acc: acc + bias,
        "precision": "tf32",
        "config": dataclasses.replace(schedule, tile=(128, 128, 32), consumers="cooperative", repack=False),
    }
    assert "_tf32_" not in kukri.explain(a, b, **options).candidates[0].kernel  # That would be mma.sync.
    assert_equal(kukri.matmul(a, b, **options), a.double() @ b.double() + bias)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (C64, {"config": SPLIT}),
        (C64, {"config": SPLIT_ON_AMPERE}),
        (C64, {"precision": "tf32"}),
        (C64, on_arch("sm70")),
        (C128, {}),
        (C128, on_arch("sm75")),
    ],
)
def test_conjugated_views_are_honoured(dtype, options):
    a, b, c = (gaussian_integers(*shape, dtype=dtype) for shape in ((70, 72), (40, 72), (70, 40)))
    d = kukri.matmul(a, b.mH, c=c.conj(), alpha=2 - 1j, beta=3j, **options)
    assert d.dtype == dtype
    assert torch.equal(d, (2 - 1j) * (a @ b.mH) + 3j * c.conj())


def test_a_conjugated_a_and_a_conjugated_output():
    a, b, out = gaussian_integers(20, 24), gaussian_integers(24, 9), gaussian_integers(20, 9)
    kukri.matmul(a.conj(), b, out=out.conj())
    assert torch.equal(out, a @ b.conj())


@pytest.mark.parametrize("config", [SPLIT, kukri.Config(repack=False)])
def test_complex_sums_are_as_good_as_floats(config):
    a, b = normal(70, 200, dtype=C64), normal(200, 40, dtype=C64)
    assert error(kukri.matmul(a, b, config=config), a, b) < 2**-21


def test_complex_epilogues_and_their_types():
    a, b, bias = gaussian_integers(20, 24), gaussian_integers(24, 9), gaussian_integers(9)
    y = a @ b + bias
    got = kukri.matmul(
        a, b, epilogue=lambda acc: ((z := acc + bias).conj() / (1 + 1j), abs(z), z.real - z.imag, z.sum(0))
    )
    for ours, theirs in zip(got, (y.conj() / (1 + 1j), y.abs(), y.real - y.imag, y.sum(0)), strict=True):
        torch.testing.assert_close(ours, theirs.resolve_conj())


def test_complex_gradients():
    a, b, bias = (normal(*shape, dtype=C128).requires_grad_() for shape in ((5, 7), (7, 9), (9,)))
    weights = normal(5, 9, dtype=torch.float64)
    ours = kukri.matmul(a, b.conj(), alpha=1j, epilogue=lambda acc: abs(acc + bias))
    theirs = (1j * (a @ b.conj()) + bias).abs()
    torch.testing.assert_close(
        torch.autograd.grad(ours, (a, b, bias), weights), torch.autograd.grad(theirs, (a, b, bias), weights)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epilogue": kukri.relu}, "relu cannot take acc.*complex"),
        ({"epilogue": lambda acc: acc.max(0)}, "max cannot take acc.*complex"),
        ({"out_dtype": "fp32"}, "out has type fp32, but its result is complex"),
    ],
)
def test_nothing_drops_an_imaginary_part(options, message):
    a = gaussian_integers(4, 4)
    with pytest.raises(ValueError, match=message):
        kukri.matmul(a, a, **options)
    with pytest.raises(ValueError, match="alpha is complex"):
        kukri.matmul(a.real, a.real, alpha=1j)
