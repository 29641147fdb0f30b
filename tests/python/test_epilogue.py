"""Epilogues as Python writes them."""

import gc
import math
import operator
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import kukri
from support import (
    DEVICE,
    SCHEDULES,
    M,
    N,
    assert_equal,
    exact_product,
    full,
    integers,
    operands,
    poisoned,
)

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_examples_pass_their_own_checks(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


def test_an_operation_is_an_epilogue():
    a, b = operands()
    assert_equal(kukri.matmul(a, b, epilogue=kukri.relu), exact_product(a, b).relu())


def every_operator(x, y):
    """Distinct weights tell the operators apart in one exact result."""
    comparisons = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
    tests = [compare(x, y) for compare in comparisons] + [(x > 0) & (y > 0), (x > 0) | (y > 0), ~(y > 0)]
    return (x + y) * 3 - (x - y) + x * y + abs(-y) * +x, sum(
        test * 2.0**bit for bit, test in enumerate(tests)
    )


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_arrays_go_on_either_side_of_an_operator(framework, side):
    a, b = operands()
    row = integers(N, dtype=torch.float32)
    arrays = (a, b, row) if framework == "torch" else [x.cpu().numpy() for x in (a, b, row)]

    def function(acc, row):
        return every_operator(row, acc) if side == "left" else every_operator(acc, row)

    results = kukri.matmul(*arrays[:2], epilogue=lambda acc: function(acc, arrays[2]), out_dtype="fp32")
    for got, expected in zip(results, function(exact_product(a, b), row), strict=True):
        assert_equal(torch.as_tensor(got), expected)


def test_division_and_powers_keep_their_order():
    a, b = operands()
    base = full((N,), 1.125, torch.float32)

    def function(acc):
        return base / (abs(acc) + 1) + acc / base + base**acc + acc**2 + 1 / (2 - acc * 0.01) + 1.01**acc

    got = kukri.matmul(a, b, epilogue=function, out_dtype="fp32")
    torch.testing.assert_close(got, function(exact_product(a, b)).float(), rtol=1e-5, atol=1e-5)


def test_a_lambda_sees_current_values_and_compiles_once():
    a, b = operands()
    state = {}

    def epilogue(acc):
        return acc * state["scale"] + state["bias"]

    counts = []
    for scale in (2.0, np.float32(-3), torch.tensor(0.5), 0.0, 1.0):
        state.update(scale=scale, bias=integers(N))
        assert_equal(kukri.matmul(a, b, epilogue=epilogue), epilogue(exact_product(a, b)))
        counts.append(kukri._core.compile_count())
    assert len(set(counts)) == 1


def test_an_epilogue_keeps_its_temporary_arrays_alive():
    a, b = operands()
    bias = integers(N)

    def epilogue(acc):
        y = acc * 1.0 + bias.clone()
        gc.collect()
        for _ in range(8):
            poisoned(N)
        return y

    assert_equal(kukri.matmul(a, b, epilogue=epilogue), exact_product(a, b) + bias)


def test_results_have_their_own_types_and_out_takes_a_tuple():
    a, b = operands()
    product = exact_product(a, b)

    def epilogue(acc):
        narrow = (acc * 10).astype(torch.int8)
        return (
            acc,
            narrow,
            (acc > 0).astype(bool),
            kukri.where(acc > 0, 1, -1),
            acc.clip(0, 1).sum(0).astype(torch.bfloat16),
            kukri.sum(acc, axis=-1),
            kukri.argmax(acc, axis=0),
            kukri.min(acc, (0, 1)),
        )

    expected = [
        product,
        (product * 10).clamp(-128, 127),
        product > 0,
        torch.where(product > 0, 1, -1),
        product.clip(0, 1).sum(0),
        product.sum(-1),
        product.argmax(0),
        product.min(),
    ]
    results = kukri.matmul(a, b, epilogue=epilogue)
    types = ["float16", "int8", "bool", "float16", "bfloat16", "float32", "int64", "float32"]
    assert [result.dtype for result in results] == [getattr(torch, name) for name in types]
    given = tuple(torch.ones_like(result) if index != 1 else None for index, result in enumerate(results))
    again = kukri.matmul(a, b, epilogue=epilogue, out=given)
    assert all(one is None or one is other for one, other in zip(given, again, strict=True))
    for first, second, wanted in zip(results, again, expected, strict=True):
        assert_equal(first, wanted)
        assert_equal(second, wanted)


def test_indices_make_a_causal_mask():
    a, b = operands()

    def causal(acc):
        return kukri.where(kukri.column_index(acc) <= kukri.row_index(acc), acc, -math.inf)

    above = torch.ones(M, N, dtype=torch.bool, device=DEVICE).triu(1)
    assert_equal(kukri.matmul(a, b, epilogue=causal), exact_product(a, b).masked_fill(above, -math.inf))


def test_a_groups_result_is_used_further():
    a, b = operands(n=64)
    groups = exact_product(a, b).view(M, 2, 32)
    got = kukri.matmul(a, b, epilogue=lambda acc: acc - kukri.reduce_groups("max", acc, 32))
    assert_equal(got, (groups - groups.amax(-1, keepdim=True)).view(M, 64))


def test_a_function_of_the_users_own():
    a, b = operands()
    cut = kukri.Function("cut", ["x", "limit"], "const float size = fabsf(x);\nreturn size > limit ? 0 : x;")
    product = exact_product(a, b)
    assert_equal(kukri.matmul(a, b, epilogue=lambda acc: cut(acc, 9.0)), product.where(product.abs() <= 9, 0))
    with pytest.raises(ValueError, match="cut"):
        kukri.matmul(a, b, epilogue=cut)


def test_a_compile_error_points_at_the_users_line():
    broken = kukri.Function("broken", ["x"], "const float y = x;\nreturn y + missing;")
    with pytest.raises((ValueError, RuntimeError), match=r"broken\W+2\b.*missing"):
        kukri.matmul(*operands(), epilogue=broken)


@pytest.mark.parametrize("config", SCHEDULES, ids=lambda config: config.schedule)
def test_operands_are_added_once_under_each_schedule(config):
    vector, c1, c2 = full((256,), 1), full((128, 256), 1), full((128, 256), 1)
    a, b, out = full((128, 64), 1), full((64, 256), 1), poisoned(128, 256)
    assert_equal(kukri.matmul(a, b, epilogue=lambda acc: acc + vector + c1 + c2, out=out, config=config), 67)


def test_a_reduction_overwrites_garbage_each_time():
    a, b = operands(8, 8, 8)
    out = full((8,), 1e30, torch.float32)
    for _ in range(2):
        kukri.matmul(a, b, epilogue=lambda acc: kukri.sum(acc, axis=0), out=out)
        assert_equal(out, exact_product(a, b).sum(0))
