"""A refused call names the argument and its value, and writes nothing."""

import math
import re

import numpy as np
import pytest
import torch

import kukri
from kukri import Config
from support import (
    HAS_GPU,
    K,
    M,
    N,
    assert_equal,
    exact_product,
    integers,
    operands,
    poisoned,
    run_python,
)


def assert_refused(error, words, **changes):
    a, b = operands()
    out = poisoned(M, N)
    with pytest.raises(error) as refusal:
        kukri.matmul(**{"a": a, "b": b, "out": out} | changes)
    for word in words:
        assert re.search(rf"(?<!\w){re.escape(word)}(?!\w)", str(refusal.value), re.IGNORECASE), refusal.value
    assert out.isnan().all()


WRONG_VALUES = {
    "inner extents": (["(72, 24)", "(25, 40)"], lambda: {"b": integers(K + 1, N)}),
    "batches": (["(2, 72, 24)", "(3, 24, 40)"], lambda: {"a": integers(2, M, K), "b": integers(3, K, N)}),
    "types": (["fp16", "bf16"], lambda: {"b": integers(K, N, dtype=torch.bfloat16)}),
    "no axes": (["a", "()"], lambda: {"a": integers()}),
    "too many axes": (["a", "9"], lambda: {"a": integers(*[1] * 7, M, K)}),
    "out's shape": (["(40, 72)", "(72, 40)"], lambda: {"out": poisoned(N, M)}),
    "too many outs": (["out", "2", "1"], lambda: {"out": (poisoned(M, N), None)}),
    "c's shape": (["c", "(72, 41)"], lambda: {"c": integers(M, N + 1)}),
    "a result without acc": (
        ["relu", "(40,)", "(72, 40)"],
        lambda: {"epilogue": lambda acc: kukri.relu(integers(N)), "out": None},
    ),
    "a sum rounded twice": (
        ["out", "fp32", "bf16"],
        lambda: {"epilogue": lambda acc: acc.sum(0).astype("bf16"), "out": integers(N, dtype=torch.float32)},
    ),
    "beta without c": (["beta", "c"], lambda: {"beta": 2}),
    "many alphas": (["alpha", "(2,)"], lambda: {"alpha": integers(2, dtype=torch.float32)}),
    "huge alpha": (["alpha", "overflows"], lambda: {"alpha": 2**70}),
    "out_dtype": (["out_dtype", "fp17"], lambda: {"out_dtype": "fp17"}),
    "device": (["device", "tpu"], lambda: {"device": "tpu"}),
    "no memory": (["b"], lambda: {"b": integers(K, N).to("meta")}),
    "three bs": (["b", "3"], lambda: {"b": (integers(K, N),) * 3}),
    "unequal bs": (["(24, 40)", "(24, 48)"], lambda: {"b": (integers(K, N), integers(K, 48)), "out": None}),
    "c with two bs": (
        ["c"],
        lambda: {"b": (integers(K, N),) * 2, "c": integers(M, N), "epilogue": lambda x, y: x * y},
    ),
    "stages": (["stages", "80"], lambda: {"config": Config(tile=(128, 256), stages=80)}),
    "tile": (["tile"], lambda: {"config": Config(tile=(100, 100))}),
    "tile's length": (["tile", "(128)"], lambda: {"config": Config(tile=(128,))}),
    "cluster": (["cluster"], lambda: {"config": Config(cluster=(8, 8))}),
    "split_k": (["split_k", "-2"], lambda: {"config": Config(split_k=-2)}),
    "max_sms": (["max_sms", "0"], lambda: {"config": Config(max_sms=0)}),
    "schedule": (["streamk", "stream_k"], lambda: {"config": Config(schedule="streamk")}),
    "consumers": (["many", "ping_pong"], lambda: {"config": Config(consumers="many")}),
    "arch": (["arch", "sm12"], lambda: {"config": Config(arch="sm12")}),
}

WRONG_KINDS = {
    "list": (["a", "list"], lambda: {"a": [[1.0]]}),
    "none": (["b", "NoneType"], lambda: {"b": None}),
    "objects": (["a", "object"], lambda: {"a": np.empty((M, K), object)}),
    "masked": (["a", "masked"], lambda: {"a": np.ma.zeros((M, K), np.float16)}),
    "sparse": (["b", "sparse"], lambda: {"b": integers(K, N).to_sparse()}),
    "type": (["c", "torch.uint16"], lambda: {"c": integers(M, N).abs().to(torch.uint16)}),
    "alpha": (["alpha", "str"], lambda: {"alpha": "2"}),
    "out_dtype": (["out_dtype", "int"], lambda: {"out_dtype": 32}),
    "config": (["config", "dict"], lambda: {"config": {"stages": 3}}),
    "stages": (["stages", "2.5"], lambda: {"config": Config(stages=2.5)}),
    "tile": (["tile", "128x256"], lambda: {"config": Config(tile="128x256")}),
    "epilogue": (["epilogue", "str"], lambda: {"epilogue": "relu"}),
}

WRONG_EPILOGUES = {
    "broadcast": (ValueError, ["add", "(72, 40)", "(41,)"], lambda acc: acc + integers(N + 1)),
    "if": (TypeError, ["less", "kukri.where"], lambda acc: acc if acc > 0 else 0),
    "python's max": (TypeError, ["kukri.maximum"], lambda acc: max(acc, 0)),
    "python's math": (TypeError, ["acc", "kukri.exp"], math.exp),
    "reduction used": (ValueError, ["max", "reduce_groups"], lambda acc: acc - kukri.max(acc, axis=0)),
    "keepdims": (ValueError, ["max", "reduce_groups"], lambda acc: acc - kukri.max(acc, 1, keepdims=True)),
    "reduction indexed": (TypeError, ["sum", "second call"], lambda acc: kukri.sum(acc, axis=1)[:, None]),
    "axis": (ValueError, ["axis", "2"], lambda acc: kukri.sum(acc, axis=2)),
    "no axis": (ValueError, ["axis", "()"], lambda acc: kukri.sum(acc, axis=())),
    "axis's kind": (TypeError, ["axis", "rows"], lambda acc: kukri.sum(acc, axis="rows")),
    "group": (ValueError, ["columns", "7"], lambda acc: kukri.reduce_groups("max", acc, 7)),
    "approximation": (ValueError, ["approximate", "fast"], lambda acc: kukri.gelu(acc, approximate="fast")),
    "astype": (ValueError, ["astype's", "uint16"], lambda acc: acc.astype(torch.uint16)),
    "operand": (TypeError, ["list"], lambda acc: acc + [1.0] * N),
    "no return": (TypeError, ["result", "NoneType"], lambda acc: None),
    "no results": (ValueError, ["nothing"], lambda acc: ()),
    "torch's function": (TypeError, ["relu", "kukri.relu"], torch.relu),
    "numpy's function": (TypeError, ["kukri.where"], lambda acc: np.where(acc > 0, acc, 0)),
    "the user's own error": (ZeroDivisionError, [], lambda acc: acc * (1 / 0)),
}


@pytest.mark.parametrize("name", WRONG_VALUES)
def test_wrong_values(name):
    words, changes = WRONG_VALUES[name]
    assert_refused(ValueError, words, **changes())


@pytest.mark.parametrize("name", WRONG_KINDS)
def test_wrong_kinds_of_object(name):
    words, changes = WRONG_KINDS[name]
    assert_refused(TypeError, words, **changes())


@pytest.mark.parametrize("name", WRONG_EPILOGUES)
def test_wrong_epilogues(name):
    error, words, epilogue = WRONG_EPILOGUES[name]
    assert_refused(error, words, epilogue=epilogue)


def test_an_empty_maximum_is_refused():
    with pytest.raises(ValueError, match="max"):
        kukri.matmul(*operands(n=0), epilogue=lambda acc: kukri.max(acc, axis=1))


def test_an_output_that_overlaps_itself_is_refused():
    assert_refused(ValueError, [], out=poisoned(1, N).expand(M, N))


@pytest.mark.parametrize("argument", ["a", "c"])
def test_an_output_that_overlaps_an_input_is_refused(argument):
    memory = integers(M + 1, N)
    before = memory.clone()
    arguments = {"a": integers(M, N), "b": integers(N, N), argument: memory[1:]}
    with pytest.raises(ValueError, match="overlap"):
        kukri.matmul(**arguments, out=memory[:-1])
    assert_equal(memory, before)


def test_a_call_works_after_a_refusal():
    assert_refused(ValueError, [], b=integers(K + 1, N))
    a, b = operands()
    assert_equal(kukri.matmul(a, b), exact_product(a, b))


@pytest.mark.gpu
@pytest.mark.parametrize("argument", ["b", "c", "out"])
def test_host_and_device_arrays_do_not_mix(argument):
    assert_refused(ValueError, ["host"], **{argument: integers(K if argument == "b" else M, N).cpu()})


@pytest.mark.gpu
def test_a_host_operand_of_a_device_epilogue_is_refused():
    assert_refused(ValueError, ["host"], epilogue=lambda acc: acc + np.ones(N, np.float32))


def run_product(statement, **environment):
    program = f"import kukri, numpy, warnings; x = numpy.ones((8, 8), numpy.float16); {statement}"
    return run_python("-c", program, **environment)


def test_cuda_without_a_gpu():
    result = run_product("kukri.matmul(x, x, device='cuda')", CUDA_VISIBLE_DEVICES="")
    assert re.search(r'RuntimeError: device = "cuda".*no GPU.*"emulator"', result.stderr)


def test_a_missing_nvrtc(tmp_path):
    missing = tmp_path / "nowhere"
    result = run_product(
        "kukri.compile([kukri.describe(x, x)])", KUKRI_NVRTC=missing, KUKRI_CACHE_DIR=tmp_path
    )
    assert re.search(f"RuntimeError: .*{re.escape(str(missing))}", result.stderr)


def test_a_missing_host_compiler(tmp_path):
    missing = tmp_path / "nowhere"
    result = run_product("kukri.matmul(x, x, device='emulator')", KUKRI_CXX=missing, KUKRI_CACHE_DIR=tmp_path)
    assert re.search(f"RuntimeError: .*{re.escape(str(missing))}", result.stderr)


def test_without_a_gpu_python_gets_one_warning():
    result = run_product(
        "warnings.simplefilter('always'); kukri.matmul(x, x); kukri.matmul(x, x)", CUDA_VISIBLE_DEVICES=""
    )
    assert result.returncode == 0
    assert len(re.findall("<string>:1: RuntimeWarning: .*emulator", result.stderr)) == 1


def test_an_unwritable_cache_is_a_python_warning_from_any_thread(tmp_path):
    (tmp_path / "file").touch()
    calls = "[kukri.describe(x, x, out_dtype=name) for name in ('fp16', 'fp32')]"
    result = run_product(f"kukri.compile({calls})", KUKRI_CACHE_DIR=tmp_path / "file" / "kernels")
    assert result.returncode == 0
    assert result.stderr.count("RuntimeWarning: cannot write to") == 1


@pytest.mark.skipif(HAS_GPU, reason="a GPU would run it")
def test_without_a_gpu_a_huge_product_is_refused():
    x = np.broadcast_to(np.float16(1), (2**15, 2**15))
    with pytest.raises((ValueError, RuntimeError), match="emulator"):
        kukri.matmul(x, x)
