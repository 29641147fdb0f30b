"""Products with each packed form, against the dense weight that it stands for. All sums here are exact."""

import pytest
import torch

import kukri
import packed_weights as weights
from packed_weights import FORMS
from support import DEVICE, SCHEDULES, assert_equal, exact_product, full, integers, on_arch

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
M, N, K = 11, 72, 296


def check(a, weight, dense, **options):
    out_dtype = torch.float32 if a.is_floating_point() else None
    assert_equal(kukri.matmul(a, weight, out_dtype=out_dtype, **options), exact_product(a, dense))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("int4", torch.float16),
        ("int4-32-bf16", torch.bfloat16),
        ("uint4-column", torch.bfloat16),
        ("uint4-256", torch.bfloat16),
        ("gptq", torch.float16),
        ("gptq-v2", torch.float16),
        ("awq", torch.float16),
        ("mxfp4", torch.bfloat16),
        ("nvfp4", torch.bfloat16),
        ("uint4-64-fp32", E4M3),
        ("mxfp4", E4M3),
        ("sparse-bfloat16", torch.bfloat16),
        ("sparse-float8_e5m2", E4M3),
        ("sparse-int8", torch.int8),
    ],
)
def test_each_form_on_a_ragged_shape(name, dtype):
    check(integers(M, K, dtype=dtype), *FORMS[name](K, N))


@pytest.mark.parametrize("config", SCHEDULES)
def test_each_weight_meets_its_own_scale_and_zero_point(config):
    k = torch.arange(160, device=DEVICE)
    q = (k % 16)[:, None].expand(160, 8)
    scales = torch.tensor([[1], [2], [4]], device=DEVICE).half().expand(3, 8)
    zeros = torch.tensor([[8], [7], [0]], device=DEVICE).expand(3, 8)
    even_and_odd = torch.stack([k % 2 == 0, k % 2 == 1]).half()
    options = {"config": config, "out_dtype": torch.float32}
    assert_equal(kukri.matmul(even_and_odd, kukri.pack_int4(q - 8, scales), **options), [[-160] * 8, [0] * 8])
    assert_equal(kukri.matmul(full((2, 160), 1), kukri.pack_int4(q, scales, zeros), **options), 992)


@pytest.mark.parametrize("zeros", [None, 0, 15])
def test_a_few_tokens_meet_every_code_unrounded_at_any_scale(zeros):
    q = (torch.arange(128, device=DEVICE)[:, None] + torch.arange(16, device=DEVICE)) % 16
    scales = torch.tensor([[255 / 128, 2.0**127, 2.0**-100, -1] * 4], device=DEVICE).bfloat16()
    points = [] if zeros is None else [torch.full((1, 16), zeros, device=DEVICE)]
    weight = kukri.pack_int4(q - 8 if zeros is None else q, scales, *points)
    a = torch.eye(128, device=DEVICE)[::9].bfloat16() / 64
    got = kukri.matmul(a, weight, out_dtype=torch.float32, config=kukri.Config(tile=(16, 64)))
    assert_equal(got, a.double() @ ((q - (8 if zeros is None else zeros)) * scales.double()))


def test_an_invariant_row_is_rounded_alike_among_few_tokens_and_many():
    scales = torch.rand(3, N, device=DEVICE).half()
    weight = kukri.pack_int4(integers(K, N, dtype=torch.int8), scales, group_size=128)
    a = torch.randn(70, K, device=DEVICE).half()
    options = {"out_dtype": torch.float32, "config": kukri.Config(batch_invariant=True)}
    assert_equal(kukri.matmul(a[:3], weight, **options), kukri.matmul(a, weight, **options)[:3])


def test_experts_have_their_own_tensor_scales():
    check(integers(3, M, K, dtype=torch.bfloat16), *weights.nvfp4(3, K, N))


def test_two_weights_and_an_epilogue():
    a, bias = integers(M, K), integers(N)
    (gate, dense_gate), (up, dense_up) = weights.int4(K, N), weights.int4(K, N)
    got = kukri.matmul(a, (gate, up), out_dtype=torch.float32, epilogue=lambda g, u: kukri.relu(g + bias) - u)
    assert_equal(got, (exact_product(a, dense_gate) + bias).relu() - exact_product(a, dense_up))


@pytest.mark.parametrize(("name", "arch"), [("gptq", "sm80"), ("sparse-float16", "sm70")])
def test_older_gpus(name, arch):
    check(integers(M, K), *FORMS[name](K, N), **on_arch(arch))
