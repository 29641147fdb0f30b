"""`kukri gemm` on .npy files as NumPy writes them, against NumPy's own product."""

import io
import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

PROGRAM = Path(os.environ.get("KUKRI_PROGRAM", Path(__file__).parents[2] / "build/kukri")).resolve()


def integers(*shape, dtype=np.float16):
    """Small integers, so that every sum is exact."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(array), version=version)
    return stream.getvalue()


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


A, B = integers(24, 40), integers(40, 16)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gemm(*flags, out="d.npy", **files):
    """Each keyword is a flag, and the array or bytes for its file."""
    for name, content in files.items():
        path = Path(f"{name} é.npy")
        path.write_bytes(content if isinstance(content, bytes) else npy(content))
        flags += (f"--{name}", path)
    return subprocess.run(
        [PROGRAM, "gemm", *flags, "--out", out], capture_output=True, text=True, check=False
    )


def result(*flags, **files):
    done = gemm(*flags, **files)
    assert done.returncode == 0, done.stderr
    return np.load("d.npy")


@pytest.mark.parametrize(
    "a",
    [
        npy(A, (1, 0)),
        npy(A, (2, 0)),
        npy(A, (3, 0)),
        npy(np.asfortranarray(A)),
        npy(A.astype(">f2")),
        npy(A).replace(b"(24, 40), }", b"(24L, 40L)}"),
    ],
    ids=["version 1", "version 2", "version 3", "fortran order", "big-endian", "python 2"],
)
def test_reads_every_form(a):
    np.testing.assert_array_equal(result(a=a, b=B), exact(A, B).astype(np.float16), strict=True)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (integers(2, 1, 24, 40), integers(3, 40, 16)),
        (np.asfortranarray(integers(3, 24, 40)), B),
        (integers(40), B),
        (A, integers(40)),
        (integers(40), integers(40)),
        (integers(0, 40), B),
        (integers(24, 0), integers(0, 16)),
    ],
    ids=["broadcast", "fortran batch", "row", "column", "dot", "no rows", "no terms"],
)
def test_shapes_follow_matmul(a, b):
    np.testing.assert_array_equal(result(a=a, b=b), exact(a, b).astype(np.float16), strict=True)


def test_bfloat16_goes_in_and_out():
    d = result(a=A.astype(ml_dtypes.bfloat16), b=B.astype(ml_dtypes.bfloat16))
    np.testing.assert_array_equal(d.view(ml_dtypes.bfloat16).astype(np.float64), exact(A, B))


def test_dtype_rounds_wider_inputs():
    a = A.astype(">f8") * (1 + 2**-14)
    d = result("--dtype", "fp16", "--out-dtype", "fp32", "--out-order", "column", a=a, b=B.astype(np.int64))
    assert d.flags.f_contiguous
    np.testing.assert_array_equal(d, exact(A, B).astype(np.float32), strict=True)


def test_epilogue_operands_come_from_files():
    c, bias, residual = integers(24, 16, dtype=np.float32), integers(16), integers(24, 1)
    flags = ["--alpha", "2", "--beta", "-1", "--activation", "relu", "--reduce", "sum", "--axis", "0"]
    d = result(*flags, a=A, b=B, c=c, bias=bias, residual=residual)
    np.testing.assert_array_equal(d, (np.maximum(2 * exact(A, B) - c + bias, 0) + residual).sum(0))


def test_output_goes_through_a_link_and_keeps_its_permissions():
    Path("target.npy").touch(mode=0o600)
    Path("d.npy").symlink_to("target.npy")
    np.testing.assert_array_equal(result(a=A, b=B), exact(A, B))
    assert Path("d.npy").is_symlink()
    assert Path("target.npy").stat().st_mode & 0o777 == 0o600


def npz():
    stream = io.BytesIO()
    np.savez(stream, a=A)
    return stream.getvalue()


BAD_INPUTS = {
    "shapes": (integers(24, 39), ["(24, 39)", "(40, 16)"]),
    "types": (A.astype(ml_dtypes.bfloat16), ["bf16", "fp16"]),
    "short data": (npy(A)[:-1], ["--a = a é.npy", "truncated", "1920", "1919"]),
    "short header": (npy(A)[:40], ["--a", "truncated"]),
    "empty": (b"", ["--a", "empty"]),
    "text": (b"1,2,3\n4,5,6\n", ["--a", "not a .npy file", "numpy.save"]),
    "archive": (npz(), ["--a", "savez"]),
    "version": (npy(A).replace(b"NUMPY\x01", b"NUMPY\x04"), ["--a", "version is 4"]),
    "objects": (A.astype(object), ["--a", "not numbers"]),
    "records": (np.zeros(4, dtype=[("x", "f2")]), ["--a", "fields"]),
    "uint16": (A.astype(np.uint16), ["--a", "u2", "astype"]),
    "opaque": (A.astype(ml_dtypes.float8_e4m3fn), ["--a", "opaque", "--dtype e4m3"]),
    "negative shape": (npy(A).replace(b"(24, 40)", b"(-2, 40)"), ["--a", "shape"]),
    "huge shape": (
        npy(A).replace(b"(24, 40), }" + b" " * 16, b"(9999999999, 9999999999), }"),
        ["--a", "shape"],
    ),
}


@pytest.mark.parametrize("case", BAD_INPUTS)
def test_bad_input_is_explained_and_the_old_output_survives(case):
    a, words = BAD_INPUTS[case]
    Path("d.npy").write_text("old")
    done = gemm(a=a, b=B)
    assert done.returncode == 1
    assert [word for word in words if word not in done.stderr] == [], done.stderr
    assert Path("d.npy").read_text() == "old"
    assert len(os.listdir()) == 3


def test_paths_that_cannot_be_used_are_named():
    for done, words in [
        (gemm("--a", "missing.npy", b=B), "--a: cannot read missing.npy"),
        (gemm(a=A, b=B, out="nowhere/d.npy"), "cannot write nowhere/d.npy"),
        (gemm(a=A, b=B, out="."), "cannot write ."),
        (gemm("--bias", a=A, b=B), "--bias FILE.npy"),
    ]:
        assert done.returncode == 1
        assert words in done.stderr
    assert not Path("d.npy").exists()


def test_complex_int8_and_fp8_files():
    a = A + 1j * A[::-1].astype(np.complex64)
    assert gemm(a=a, b=B.astype(np.complex64)).returncode == 0
    np.testing.assert_array_equal(np.load("d.npy"), a @ B, strict=True)
    assert "imaginary" in gemm("--dtype", "fp32", a=a, b=B).stderr

    assert gemm(a=A.astype(np.int8), b=B.astype(np.int8)).returncode == 0
    np.testing.assert_array_equal(np.load("d.npy"), exact(A, B).astype(np.int32), strict=True)

    a, b = (x.astype(ml_dtypes.float8_e4m3fn) for x in (A, B))
    assert gemm("--dtype", "e4m3", "--out-dtype", "fp32", a=a, b=b).returncode == 0
    np.testing.assert_array_equal(np.load("d.npy"), exact(A, B))


@pytest.mark.parametrize("dtype", ["complex64", "complex128", "e4m3", "uint8"])
def test_generated_inputs_are_verified_in_every_kind_of_type(dtype):
    result = gemm("--m", "40", "--n", "24", "--k", "300", "--dtype", dtype, "--bias")
    assert "verified: all 960 elements" in result.stdout, result.stderr
