"""Epilogue functions, alone and in seeded random graphs, against NumPy in fp64."""

import math
import random
import types

import numpy as np
import pytest
import torch

import kukri
from support import DEVICE, SCHEDULES, exact_product, integers, operands


def _sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def _gelu(x, approximate="none"):
    if approximate == "tanh":
        return x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


# Kukri's names, for arrays.
reference = types.SimpleNamespace(
    **{
        name: getattr(np, name)
        for name in [
            "abs",
            "clip",
            "exp",
            "log",
            "maximum",
            "minimum",
            "sqrt",
            "tanh",
            "where",
            "sum",
            "max",
            "min",
        ]
    },
    rsqrt=lambda x: 1 / np.sqrt(x),
    sigmoid=_sigmoid,
    relu=lambda x: np.maximum(x, 0),
    leaky_relu=lambda x, slope: np.where(x > 0, x, slope * x),
    gelu=_gelu,
    silu=lambda x: x * _sigmoid(x),
    logsumexp=lambda x, axis: np.logaddexp.reduce(x, axis),
    row_index=lambda x: np.indices(x.shape)[-2],
    column_index=lambda x: np.indices(x.shape)[-1],
)


def on_host(x):
    return x.cpu().double().numpy()


FUNCTIONS = {
    "exp log sqrt rsqrt": lambda f, x: (f.exp(x), f.log(x), f.sqrt(x), f.rsqrt(x)),
    "tanh sigmoid silu": lambda f, x: (f.tanh(x), f.sigmoid(x), f.silu(x)),
    "gelu": lambda f, x: (f.gelu(x), f.gelu(x, approximate="tanh")),
}


@pytest.mark.parametrize("names", FUNCTIONS)
def test_functions_are_good_to_1e_5(names):
    magnitudes = torch.cat([torch.linspace(0, 12, 4096), torch.logspace(-30, math.log10(88), 4096)])
    x = torch.cat([magnitudes, -magnitudes]).view(128, 128).to(DEVICE)
    a, b = operands(128, 128, 8)
    results = kukri.matmul(a * 0, b, c=x, epilogue=lambda acc: FUNCTIONS[names](kukri, acc), out_dtype="fp32")
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[names](reference, on_host(x) + 0.0)
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(on_host(got), wanted, rtol=1e-5, atol=1e-5)


# None magnifies an error much. Comparisons, which would, see only the exact accumulator.
STEPS = [
    lambda f, acc, x, y: x + y,
    lambda f, acc, x, y: y - x,
    lambda f, acc, x, y: x * f.tanh(y),
    lambda f, acc, x, y: x / (f.abs(y) + 1),
    lambda f, acc, x, y: f.maximum(x, y),
    lambda f, acc, x, y: f.minimum(-x, y),
    lambda f, acc, x, y: f.where(acc > 0.5, x, y),
    lambda f, acc, x, y: f.where((f.row_index(acc) < f.column_index(acc)) | (acc == 0), x, y),
    lambda f, acc, x, y: f.exp(f.clip(x, -2, 1)) + y,
    lambda f, acc, x, y: f.log(x * x + 1) - y,
    lambda f, acc, x, y: f.sqrt(f.abs(x) + 1) * f.rsqrt(f.relu(y) + 2),
    lambda f, acc, x, y: f.leaky_relu(x, 0.25) * f.sigmoid(y),
    lambda f, acc, x, y: f.gelu(x) + f.silu(y),
]


@pytest.mark.parametrize("seed", range(24))
def test_random_graphs(seed):
    generator = random.Random(seed)
    batch = (2,) if seed % 2 else ()
    m, n, k = generator.randint(1, 150), generator.randint(1, 150), 8 * generator.randint(9, 24)
    a, b = integers(*batch, m, k) / 8, integers(n, k).T / 4
    shapes = generator.sample([(n,), (m, 1), (m, n), (*batch, 1, n), (*batch, m, n), (1,)], 3)
    dtypes = generator.choices([torch.float16, torch.bfloat16, torch.float32, torch.int32], k=3)
    leaves = [integers(*shape, dtype=dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
    # Each step takes the latest value and any other, so earlier ones are shared.
    steps = [(generator.choice(STEPS), generator.randrange(4 + index)) for index in range(7)]
    reduction, axis = generator.choice(["sum", "max", "min", "logsumexp"]), generator.choice([-1, -2, None])

    def graph(f, acc, leaves):
        values = [*leaves, acc]
        for step, other in steps:
            values.append(step(f, acc, values[-1], values[other]))
        return values[-1], getattr(f, reduction)(f.abs(values[-2]), axis)

    results = kukri.matmul(
        a, b, epilogue=lambda acc: graph(kukri, acc, leaves), out_dtype="fp32", config=SCHEDULES[seed % 3]
    )
    expected = graph(reference, on_host(exact_product(a, b)), [on_host(leaf) for leaf in leaves])
    for got, wanted in zip(results, expected, strict=True):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(on_host(got), wanted, rtol=1e-4, atol=1e-4)
