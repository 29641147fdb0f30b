"""The kernel for products with at most eight rows or columns."""

import dataclasses
import math

import pytest
import torch

import kukri
from support import DEVICE, SCHEDULES, assert_equal, integers, on_arch, poisoned

F32, C64, C128 = torch.float32, torch.complex64, torch.complex128
THIN = kukri.Config(tile=(16, 4))


def whole(*shape, dtype):
    if not dtype.is_complex:
        return integers(*shape, dtype=dtype)
    return torch.view_as_complex(integers(*shape, 2, dtype=torch.float64)).to(dtype)


@pytest.mark.parametrize("order", ["rows", "columns"])
@pytest.mark.parametrize(
    ("tile", "dtype"),
    [
        ((16, 1), F32),
        ((64, 1), C64),
        ((4, 16), torch.bfloat16),
        ((2, 64), torch.float64),
        ((16, 8), C128),
        ((8, 64), F32),
    ],
)
def test_every_tile_order_and_schedule_is_exact(tile, dtype, order):
    m, n = (75 if extent > 8 else max(extent - 1, 1) for extent in tile)
    a, b = whole(2, m, 601, dtype=dtype), whole(2, 601, n, dtype=dtype)
    if order == "columns":
        a, b = a.mT.contiguous().mT, b.mT.contiguous().mT
    for schedule in SCHEDULES:
        config = dataclasses.replace(schedule, tile=tile, max_sms=3)
        memory = poisoned(2, m + 1, n + 1, dtype=torch.promote_types(dtype, F32))
        kukri.matmul(a, b, out=memory[:, :m, :n], config=config)
        assert torch.equal(memory[:, :m, :n].to(C128), a.to(C128) @ b.to(C128))
        assert memory[:, m].isnan().all()
        assert memory[:, :, n].isnan().all()


@pytest.mark.parametrize("schedule", SCHEDULES[:2])
@pytest.mark.parametrize("tile", [(16, 4), (4, 64)])
def test_epilogues_see_only_the_columns_that_exist(tile, schedule):
    m, n = (70 if extent > 8 else 3 for extent in tile)
    a, b, c, bias = (integers(*shape, dtype=F32) for shape in ((m, 700), (700, n), (m, n), (n,)))
    got = kukri.matmul(
        a,
        b,
        c=c,
        alpha=2,
        epilogue=lambda acc: (y := acc + bias, y.sum(0), y.sum(1), y.min(), y.argmax(1)),
        config=dataclasses.replace(schedule, tile=tile),
    )
    y = 2 * a.double() @ b.double() + c + bias
    for ours, theirs in zip(got, (y, y.sum(0), y.sum(1), y.min(), y.argmax(1)), strict=True):
        assert_equal(ours, theirs)


def test_conjugated_and_broadcast_operands():
    a, b = whole(40, 1, dtype=C64).expand(40, 90), whole(3, 90, dtype=C64)
    assert torch.equal(kukri.matmul(a.conj(), b.mH, config=THIN), a.conj() @ b.mH)


def test_floats_are_rounded_once_and_special_values_stay_in_their_rows():
    a, b = torch.rand(20, 3000, device=DEVICE), torch.rand(3000, 3, device=DEVICE)
    a[1, 7], a[2, 2999], b[5, 2] = math.inf, math.nan, -math.inf
    expected = (a[:, :, None].double() * b[None].double()).sum(1).float()
    assert_equal(kukri.matmul(a, b, config=dataclasses.replace(THIN, split_k=1)), expected)


@pytest.mark.parametrize("arch", ["sm70", "sm80"])
def test_older_generations_have_it(arch):
    a, b = integers(33, 300), integers(300, 2)
    options = on_arch(arch)
    options["config"] = dataclasses.replace(options.get("config", kukri.Config()), tile=THIN.tile)
    assert_equal(kukri.matmul(a, b, **options), a.double() @ b.double())


@pytest.mark.parametrize("dtype", [F32, torch.float64, C64])
def test_a_matrix_times_a_vector_takes_it_and_its_config_names_it(dtype):
    a, b = (torch.empty(shape, dtype=dtype, device="meta") for shape in ((2315, 4379), (4379,)))
    chosen = kukri.explain(a, b, device="H100").candidates[0]
    assert "_thin" in chosen.kernel
    assert kukri.explain(a, b, device="H100", config=chosen.config).candidates[0].kernel == chosen.kernel
    invariant = kukri.Config(batch_invariant=True)
    assert "_thin" not in kukri.explain(a, b, device="H100", config=invariant).candidates[0].kernel


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"tile": (16, 2)}, "short side must cover"),
        ({"tile": (16, 3)}, "1, 2, 4 or 8 beside 16 or 64"),
        ({"tile": (32, 4)}, "1, 2, 4 or 8 beside 16 or 64"),
        ({"tile": (16, 4), "stages": 3}, "has no stages"),
    ],
)
def test_a_thin_tile_that_does_not_fit_is_refused(config, message):
    with pytest.raises(ValueError, match=message):
        kukri.matmul(integers(20, 30), integers(30, 3), config=kukri.Config(**config))
