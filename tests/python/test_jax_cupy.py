"""JAX, on its default device, and CuPy, which needs a GPU."""

import os

import numpy
import pytest
from numpy.testing import assert_array_equal

import kukri
from support import M, N, host_operands


@pytest.fixture
def jax():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # torch shares the GPU.
    return pytest.importorskip("jax")


def test_jax_gets_its_own_arrays_eagerly_and_inside_jit(jax):
    a, b = host_operands()
    bias = numpy.arange(N, dtype=numpy.float32)

    def layer(a, b, bias, scale):
        return kukri.matmul(
            a, b, alpha=scale, epilogue=lambda acc: (y := kukri.relu(bias + acc), y.argmax(1))
        )

    for function, scale in ((layer, 2), (jax.jit(layer), 3.0), (jax.jit(layer), -1.0)):
        y, best = function(*map(jax.numpy.asarray, (a, b, bias)), scale)
        expected = numpy.maximum(scale * (a @ b) + bias, 0)
        assert isinstance(y, jax.Array)
        assert (y.dtype, best.dtype) == ("float16", "int32")
        assert_array_equal(y, expected)
        assert_array_equal(best, expected.argmax(1))


def test_jax_maps_a_product_of_bf16(jax):
    a, b = (jax.numpy.asarray(x, "bfloat16") for x in host_operands())
    d = jax.vmap(lambda a: kukri.matmul(a, b, out_dtype=jax.numpy.float32))(jax.numpy.stack([a, -a]))
    assert_array_equal(d, [a.astype("float32") @ b, -a.astype("float32") @ b])


def test_jax_is_refused_while_it_traces(jax):
    a, b = map(jax.numpy.asarray, host_operands())
    with pytest.raises(ValueError, match=rf"\({M}, "):
        jax.jit(kukri.matmul)(a, a)
    with pytest.raises(ValueError, match="bf16"):
        jax.jit(kukri.matmul)(a, b.astype("bfloat16"))
    with pytest.raises(ValueError, match="out cannot be given"):
        kukri.matmul(a, b, out=a @ b)
    with pytest.raises(TypeError, match="b is of type list"):
        kukri.matmul(a, b.tolist())
    with pytest.raises(ValueError, match="do not support JVP"):
        jax.grad(lambda a: kukri.matmul(a, b).sum())(a)


@pytest.mark.gpu
def test_cupy_gets_its_own_arrays_on_its_own_stream():
    cupy = pytest.importorskip("cupy")
    host_a, host_b = host_operands()
    a, b, bias = cupy.asarray(host_a), cupy.asarray(host_b), cupy.arange(N, dtype="float32")
    kukri.matmul(a[::-1], b, epilogue=lambda acc: bias + acc)
    cupy.cuda.Device().synchronize()
    # Only work on this very stream gets into the graph.
    with cupy.cuda.Stream(non_blocking=True) as stream:
        d = kukri.matmul(a[::-1], b, epilogue=lambda acc: bias + acc)
        stream.begin_capture()
        kukri.matmul(a[::-1], b, epilogue=lambda acc: bias + acc, out=d)
        graph = stream.end_capture()
        bias += 1
        graph.launch(stream)
        stream.synchronize()
    assert isinstance(d, cupy.ndarray)
    assert_array_equal(d.get(), host_a[::-1] @ host_b + numpy.arange(1, N + 1))
