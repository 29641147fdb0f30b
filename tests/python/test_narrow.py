"""Products of FP8 and of 8-bit integers, and their scales."""

import math

import pytest
import torch

import kukri
from support import DEVICE, SCHEDULES, assert_equal, exact_product, full, integers, on_arch, poisoned

E4M3, E5M2, F32 = torch.float8_e4m3fn, torch.float8_e5m2, torch.float32
M, N, K = 70, 136, 300


def by_columns(x):
    return x.mT.contiguous().mT


def powers_of_two(*shape):
    return 2.0 ** torch.randint(-1, 2, shape, device=DEVICE)


def spread(scale, shape):
    """A scale for each element."""
    for axis, extent in enumerate(shape):
        if scale.shape[axis] not in (1, extent):
            scale = scale.repeat_interleave(128, axis).narrow(axis, 0, extent)
    return scale.double()


@pytest.mark.parametrize(
    ("a_type", "b_type", "usual"),
    [
        (E4M3, E5M2, torch.bfloat16),
        (torch.int8, torch.uint8, torch.int32),
        (torch.float16, torch.int8, torch.float16),
        (torch.bfloat16, E4M3, torch.bfloat16),
    ],
)
@pytest.mark.parametrize("arch", ["sm70", "sm80", "sm90"])
def test_each_pair_of_types(a_type, b_type, usual, arch):
    a, b = integers(M, K, dtype=a_type), integers(K, N)
    b = (b.abs() if b_type == torch.uint8 else b).to(b_type)
    d = kukri.matmul(a, b, **on_arch(arch))
    assert d.dtype == usual
    assert_equal(d, exact_product(a, b).to(usual))


@pytest.mark.parametrize("repack", [False, True])
def test_any_storage_order(repack):
    a, b = by_columns(integers(M, K, dtype=E4M3)), by_columns(integers(K, N, dtype=E4M3))
    assert_equal(kukri.matmul(a, b, out_dtype=F32, config=kukri.Config(repack=repack)), exact_product(a, b))


@pytest.mark.parametrize(
    ("for_a", "for_b", "arch", "m"),
    [
        ((1, 1), (1, 1), "sm90", M),
        ((M, 1), (1, N), "sm90", M),
        ((M, 3), (3, 2), "sm90", M),
        ((5, 3), (3, 2), "sm90", 5),
        ((M, 3), (3, N), "sm90", M),
        ((M, 3), (1, N), "sm90", M),
        ((M, 3), (3, 2), "sm80", M),
    ],
)
def test_each_form_of_scales(for_a, for_b, arch, m):
    a, b = integers(m, K, dtype=E4M3), by_columns(integers(K, N, dtype=E4M3))
    scale_a, scale_b = by_columns(powers_of_two(*for_a)), powers_of_two(*for_b)
    d = kukri.matmul(a, b, scale_a=scale_a, scale_b=scale_b, out_dtype=F32, **on_arch(arch))
    assert_equal(d, (a.double() * spread(scale_a, a.shape)) @ (b.double() * spread(scale_b, b.shape)))


@pytest.mark.parametrize("config", [kukri.Config(tile=(128, 96), split_k=pieces) for pieces in (1, 2, 3)])
def test_each_element_meets_its_own_scale_once(config):
    a, b = full((130, 384), 1, E4M3), by_columns(full((384, 136), 1, E4M3))
    i, p, q = (torch.arange(extent, device=DEVICE) for extent in (130, 3, 2))
    scale_a, scale_b = 2.0**p * (1 + i % 2)[:, None], (p[:, None] + 1.0) * (q + 1)
    d = kukri.matmul(a, b, scale_a=scale_a, scale_b=scale_b, out_dtype=F32, config=config)
    assert_equal(d, 2176 * (1 + i % 2)[:, None] * (torch.arange(136, device=DEVICE) // 128 + 1))


def test_misaligned_operands_and_scales():
    a, b = full((16, 49), 1, E4M3)[:, :48], full((48, 16), 1, E4M3)
    rows = torch.arange(17.0, device=DEVICE)[1:, None]
    d = kukri.matmul(a, b, scale_a=rows, scale_b=full((1, 16), 0.5, F32), out_dtype=F32)
    assert_equal(d, 24 * rows.expand(16, 16))


def test_sums_are_promoted_unless_fast_is_asked_for():
    a = full((16, 16384), 0.25, F32)
    a[:, :128], a[:, 0] = 0, 256
    a, config = a.to(E4M3), kukri.Config(schedule="data_parallel", tile=(64, 16), max_sms=1)
    assert_equal(kukri.matmul(a, a.T, out_dtype=F32, config=config), 66552)
    assert (kukri.matmul(a, a.T, out_dtype=F32, config=config, precision="fast") < 65600).all()


@pytest.mark.parametrize("config", SCHEDULES)
def test_integers_stay_exact_through_an_epilogue(config):
    a = full((16, 1024), -128, torch.int8)
    one = full((16,), 1, torch.int32)
    assert_equal(kukri.matmul(a, a.T, epilogue=lambda acc: kukri.relu(acc + one), config=config), 2**24 + 1)


def test_integers_stay_exact_through_alpha_and_c():
    a, c = full((16, 1024), -128, torch.int8), full((16, 16), 1, torch.int32)
    assert_equal(kukri.matmul(a, a.T, alpha=2, c=c, beta=-1), 2**25 - 1)


def test_integers_that_meet_a_float_give_floats():
    a = full((16, 32), 3, torch.int8)
    for options in ({"scale_a": 2**-6}, {"alpha": 2**-6}, {"epilogue": lambda acc: acc * 2**-6}):
        d = kukri.matmul(a, a.T, **options)
        assert d.dtype == torch.bfloat16
        assert_equal(d, 4.5)


def test_narrow_outputs_saturate():
    a, b = (
        torch.tensor([[64], [-64], [0]], device=DEVICE).bfloat16().expand(3, 16),
        full((16, 17), 1, torch.bfloat16),
    )
    as_int8, as_e4m3 = kukri.matmul(a, b, epilogue=lambda acc: (acc.astype("int8"), acc.astype("e4m3")))
    assert_equal(as_int8, [[127] * 17, [-128] * 17, [0] * 17])
    assert_equal(as_e4m3, [[448] * 17, [-448] * 17, [0] * 17])


@pytest.mark.parametrize("dtype", ["e4m3", "int8"])
def test_an_epilogue_quantises_as_quantize_does(dtype):
    a, b = integers(M, 32, dtype=torch.bfloat16), integers(32, 300, dtype=torch.bfloat16)
    a[0], a[1] = 0, a[1] * 1e-37
    got = kukri.matmul(a, b, epilogue=lambda acc: kukri.quantize_groups(acc, dtype))
    expected = kukri.quantize(kukri.matmul(a, b, out_dtype=F32), dtype, "1x128")
    for ours, theirs in zip(got, expected, strict=True):
        assert ours.dtype == theirs.dtype
        assert ours.float().isfinite().all()
        assert_equal(ours, theirs)


def test_two_bs_have_their_own_scales():
    a, gate, up = integers(M, K, dtype=E4M3), *(by_columns(integers(K, N, dtype=E4M3)) for _ in range(2))
    scales = powers_of_two(3, 2), powers_of_two(3, 2)
    d = kukri.matmul(a, (gate, up), scale_b=scales, out_dtype=F32, epilogue=lambda g, u: kukri.relu(g) - u)
    g, u = (a.double() @ (b.double() * spread(s, b.shape)) for b, s in zip((gate, up), scales, strict=True))
    assert_equal(d, g.relu() - u)


def test_a_nan_stays_in_its_row():
    a, b = integers(M, K, dtype=F32), by_columns(integers(K, N, dtype=E4M3))
    a[3, 299] = math.nan
    assert_equal(
        kukri.matmul(a.to(E4M3), b, out_dtype=F32, config=kukri.Config(repack=True)), exact_product(a, b)
    )


def test_compiled_calls_equal_eager_ones():
    a, b, q = (
        integers(M, K, dtype=E4M3),
        by_columns(integers(K, N, dtype=E4M3)),
        integers(M, K, dtype=torch.int8),
    )
    scale_a, weight = powers_of_two(M, 3), kukri.quantize(integers(K, N), "int4")

    def products(a, b, q, x, weight):
        return (
            *kukri.matmul(a, b, scale_a=scale_a, scale_b=0.5, epilogue=kukri.quantize_groups),
            kukri.matmul(q, q.T, alpha=2.0),
            kukri.matmul(q, q.T, alpha=0.5),
            kukri.matmul(x, weight),
        )

    compiled = torch.compile(products, fullgraph=True, backend="aot_eager")
    for each in (weight, kukri.quantize(integers(K, N), "int4")):
        arguments = (a, b, q, integers(11, K), each)
        for ours, theirs in zip(compiled(*arguments), products(*arguments), strict=True):
            assert ours.dtype == theirs.dtype
            assert_equal(ours, theirs)


def test_no_gradient_is_dropped_silently():
    x = integers(M, K).requires_grad_()
    for b, options in (
        (integers(K, N, dtype=torch.int8), {}),
        (integers(K, N), {"scale_b": 2.0}),
        (kukri.quantize(integers(K, N), "int4"), {}),
    ):
        with pytest.raises(ValueError, match="8-bit, packed or scaled operands has no gradient"):
            kukri.matmul(x, b, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale_a": torch.ones(3, 1)}, r"scale_a has shape \(3, 1\).*\(70, 1\) or \(70, 3\)"),
        ({"scale_a": torch.ones(M)}, r"scale_a has shape \(70,\)"),
        ({"scale_b": torch.ones(2, 2)}, r"scale_b has shape \(2, 2\).*\(1, 136\), \(3, 2\)"),
        ({"scale_b": torch.ones(3, 2).half()}, "scales for blocks must be fp32"),
        ({"precision": "tf32"}, "tf32 is for fp32"),
    ],
)
def test_bad_scales_are_refused(options, message):
    out = poisoned(M, N)
    options = {name: x.to(DEVICE) if torch.is_tensor(x) else x for name, x in options.items()}
    with pytest.raises(ValueError, match=message):
        kukri.matmul(integers(M, K, dtype=E4M3), integers(K, N, dtype=E4M3), out=out, **options)
    assert out.isnan().all()


def test_a_depth_that_could_overflow_is_refused():
    a = full((1, 1), 255, torch.uint8).expand(1, 33026)
    with pytest.raises(ValueError, match="K = 33026, and past 33025"):
        kukri.matmul(a, a.T)
