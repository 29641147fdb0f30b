"""Wide types and older GPUs."""

import numpy as np
import pytest

import kukri


def normal(shape, dtype):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "precision", "error"),
    [(np.float32, None, 2**-21), (np.float32, "tf32", 2**-10), (np.float64, None, 2**-50)],
)
def test_errors_are_those_of_the_type(dtype, precision, error):
    a, b = normal((70, 300), dtype), normal((300, 90), dtype)
    d = kukri.matmul(a, b, precision=precision)
    assert d.dtype == dtype
    exact = a.astype(np.longdouble) @ b.astype(np.longdouble)
    assert (np.abs(d - exact) <= error * (np.abs(a) @ np.abs(b))).all()


def test_every_function_of_an_fp64_epilogue_keeps_fp64():
    a, b = normal((20, 16), np.float64) / 4, normal((16, 24), np.float64)
    x = a @ b
    larger = kukri.Function("larger", ["x"], "return max(x, 0.1) + sin(x);")
    results = kukri.matmul(
        a,
        b,
        epilogue=lambda acc: (
            kukri.tanh(acc) + kukri.silu(acc) + kukri.exp(acc) / 3,
            kukri.log(abs(acc)) + kukri.sqrt(abs(acc)) + kukri.rsqrt(abs(acc)) + abs(acc) ** 0.3,
            larger(acc) + acc.astype("fp32"),
            acc.sum(0),
        ),
    )
    y = np.abs(x)
    expected = (
        np.tanh(x) + x / (1 + np.exp(-x)) + np.exp(x) / 3,
        np.log(y) + np.sqrt(y) + 1 / np.sqrt(y) + y**0.3,
        np.maximum(x, 0.1) + np.sin(x) + x.astype(np.float32),
        x.sum(0),
    )
    for got, want in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-11, strict=True)


def test_a_v100_multiplies_floats_even_where_tf32_is_allowed():
    a = normal((40, 40), np.float32)
    d = kukri.matmul(a, np.eye(40, dtype=np.float32), precision="tf32", device="emulator:sm70")
    np.testing.assert_array_equal(d, a)


def test_a_candidate_carries_its_precision_and_arch():
    a = normal((512, 512), np.float32)
    plan = kukri.explain(a, a, precision="tf32", config=kukri.Config(arch="sm80")).candidates[0]
    assert kukri.explain(a, a, config=plan.config).candidates[0] == plan


def test_an_unknown_precision_lists_the_known():
    a = normal((4, 4), np.float32)
    with pytest.raises(ValueError, match=r"precision = 'quick'.*fma, tf32, fast"):
        kukri.matmul(a, a, precision="quick")
