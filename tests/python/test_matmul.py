"""kukri.matmul without an epilogue: its arguments, and the arrays of each framework."""

import concurrent.futures
import math

import ml_dtypes
import numpy as np
import pytest
import torch

import kukri
from support import (
    DEVICE,
    K,
    M,
    N,
    assert_equal,
    exact_product,
    full,
    host_operands,
    integers,
    operands,
    poisoned,
)


@pytest.mark.parametrize("device", sorted({"cpu", DEVICE}))
def test_torch_gives_torch_on_the_same_device(device):
    a, b = (x.to(device) for x in operands())
    d = kukri.matmul(a, b)
    assert (type(d), d.dtype, d.device) == (torch.Tensor, a.dtype, a.device)
    assert_equal(d, exact_product(a, b))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_numpy_gives_numpy(dtype):
    a, b = host_operands()
    d = kukri.matmul(a.astype(dtype), b.astype(dtype))
    assert (type(d), d.dtype) == (np.ndarray, dtype)
    np.testing.assert_array_equal(d.astype(np.float32), a @ b)


def test_the_first_operand_decides_the_kind_of_result():
    a, b = host_operands()
    assert isinstance(kukri.matmul(a, torch.from_numpy(b)), np.ndarray)
    assert isinstance(kukri.matmul(torch.from_numpy(a), b), torch.Tensor)


def test_the_emulator_can_be_named():
    a, b = host_operands()
    np.testing.assert_array_equal(kukri.matmul(a, b, device="emulator"), a @ b)


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def reversed_in_memory(x):
    return x[::-1, ::-1].copy()[::-1, ::-1]


def byte_swapped(x):
    return x.astype(x.dtype.newbyteorder())


def misaligned(x):
    view = np.ndarray(x.shape, x.dtype, bytearray(x.nbytes + 1), offset=1)
    view[...] = x
    return view


def field_of_records(x):
    records = np.zeros(x.shape, [("value", x.dtype), ("flag", np.uint8)])
    records["value"] = x
    return records["value"]


@pytest.mark.parametrize("view", [read_only, reversed_in_memory, byte_swapped, misaligned, field_of_records])
def test_unusual_numpy_inputs(view):
    a, b = host_operands()
    np.testing.assert_array_equal(kukri.matmul(view(a), view(b)), a @ b)


@pytest.mark.parametrize(
    ("view", "reason"),
    [
        (read_only, "read-only"),
        (byte_swapped, "byte-swapped"),
        (misaligned, "aligned"),
        (field_of_records, "aligned"),
    ],
)
def test_numpy_outputs_that_cannot_be_written_are_refused(view, reason):
    out = view(np.zeros((M, N), np.float16))
    with pytest.raises(ValueError, match=f"out is .*{reason}"):
        kukri.matmul(*host_operands(), out=out)
    assert not out.any()


def test_a_reversed_output():
    a, b = host_operands()
    out = reversed_in_memory(np.zeros((M, N), np.float16))
    assert kukri.matmul(a, b, out=out) is out
    np.testing.assert_array_equal(out, a @ b)


def test_an_output_view_leaves_its_neighbours():
    a, b = operands()
    wide = poisoned(M + 2, 64)
    expected = wide.clone()
    expected[1:-1, 8 : 8 + N] = exact_product(a, b)
    kukri.matmul(a, b, out=wide[1:-1, 8 : 8 + N])
    assert_equal(wide, expected)


@pytest.mark.parametrize("name", [torch.float32, np.float32, np.dtype("float32"), "float32", "fp32"])
def test_out_dtype_has_many_spellings(name):
    assert kukri.matmul(*operands(), out_dtype=name).dtype == torch.float32


def test_outs_type_comes_before_out_dtype():
    assert kukri.matmul(*operands(), out=poisoned(M, N), out_dtype="fp32").dtype == torch.float16


@pytest.mark.parametrize("number", [int, float, np.float32, np.int64, np.array, torch.tensor])
def test_host_scalars_of_any_kind_are_numbers(number):
    a, b = operands()
    c = integers(M, N)
    assert_equal(kukri.matmul(a, b, c=c, alpha=number(2), beta=number(-3)), 2 * exact_product(a, b) - 3 * c)


def test_alpha_and_beta_may_be_arrays():
    a, b = operands()
    c = integers(M, N)
    alpha, beta = full((1,), 0.5, torch.float32), full((1,), 2, torch.float32)
    assert_equal(kukri.matmul(a, b, c=c, alpha=alpha, beta=beta), exact_product(a, b) / 2 + 2 * c)


def test_beta_defaults_to_one_and_c_may_be_out():
    a, b = operands()
    c = integers(M, N)
    expected = exact_product(a, b) + c
    assert_equal(kukri.matmul(a, b, c=c, out=c), expected)


def test_a_zero_beta_ignores_c():
    a, b = operands()
    assert_equal(kukri.matmul(a, b, c=full((M, N), math.nan), beta=0), exact_product(a, b))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((2, 1, M, K), (3, K, N)),
        ((K,), (K, N)),
        ((M, K), (K,)),
        ((K,), (K,)),
        ((0, K), (K, N)),
        ((M, 0), (0, N)),
        ((0, M, K), (K, N)),
    ],
)
def test_shapes_follow_numpy(a_shape, b_shape):
    a, b = integers(*a_shape), integers(*b_shape)
    d = kukri.matmul(a, b)
    assert d.shape == exact_product(a, b).shape
    assert_equal(d, exact_product(a, b))


@pytest.mark.parametrize("name", kukri._arrays.DTYPES.values())
def test_a_subclass_is_read_as_a_plain_tensor_is(name):
    """Only plain tensors come by DLPack."""

    class Marked(torch.Tensor):
        pass

    dtype = getattr(torch, name)
    a = torch.zeros(M, K, dtype=torch.complex64 if dtype.is_complex else torch.float16)
    c = torch.zeros(N + 1, 2 * M, dtype=dtype)[1:, ::2].T
    plain, marked = (
        kukri.explain(a, a.T[:, :1].expand(K, N), out=x, device="H100") for x in (c, c.as_subclass(Marked))
    )
    assert plain == marked


def test_lazily_negated_tensors():
    a, b = operands()
    assert_equal(kukri.matmul(a._neg_view(), b), -exact_product(a, b))
    with pytest.raises(ValueError, match="out is a lazily negated view"):
        kukri.matmul(a, b, out=poisoned(M, N)._neg_view())


def test_a_tensor_that_requires_grad_is_never_detached_silently():
    a, b = operands()
    weight, bias = torch.nn.Parameter(b), torch.nn.Parameter(integers(N))
    assert kukri.matmul(a, weight).requires_grad
    with pytest.raises(ValueError, match="b requires grad"):
        kukri.matmul(a.cpu().numpy(), weight)
    with pytest.raises(ValueError, match="epilogue requires grad"):
        kukri.exp(bias)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert_equal(kukri.matmul(a, weight, out=poisoned(M, N)), exact_product(a, b))


def test_autograd_sees_that_out_was_overwritten():
    saved, x = integers(M, N), integers(M, N).requires_grad_()
    loss = (saved * x).sum()
    kukri.matmul(*operands(), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_threads_call_at_once():
    def multiply(value):
        return kukri.matmul(full((M, K), value), full((K, N), 1))

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for value, d in enumerate(pool.map(multiply, range(16))):
            assert_equal(d, K * value)


def test_a_repeated_shape_follows_its_new_addresses_alignment_alpha_and_type():
    memory, b = integers(M * K + 8), integers(K, N)
    for start, alpha, dtype in (
        (0, 1, None),
        (8, 1, None),
        (1, 1, None),
        (0, 2, None),
        (0, 2, torch.float32),
    ):
        a = memory[start : start + M * K].view(M, K)
        assert_equal(kukri.matmul(a, b, alpha=alpha, out_dtype=dtype), alpha * exact_product(a, b))
