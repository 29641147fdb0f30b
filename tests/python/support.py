"""Inputs and checks that the tests share.

Each distinct kernel costs the emulator a compile, so most tests use the shape and types of `operands()`.
"""

import math
import os
import subprocess
import sys

import torch

import kukri

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"
M, N, K = 72, 40, 24

SCHEDULES = [
    kukri.Config(schedule="data_parallel"),
    kukri.Config(schedule="split_k", split_k=2),
    kukri.Config(schedule="stream_k"),
]


def on_arch(arch):
    """The options that run a generation's mainloop: on its emulator, or on the GPU."""
    return {"config": kukri.Config(arch=arch)} if HAS_GPU else {"device": f"emulator:{arch}"}


def integers(*shape, dtype=torch.float16):
    """Small random integers, whose products and sums are exact."""
    return torch.randint(-3, 4, shape, device=DEVICE).to(dtype)


def full(shape, value, dtype=torch.float16):
    return torch.full(shape, value, dtype=dtype, device=DEVICE)


def poisoned(*shape, dtype=torch.float16):
    return full(shape, math.nan, dtype)


def operands(m=M, n=N, k=K):
    return integers(m, k), integers(k, n)


def host_operands():
    return tuple(x.cpu().numpy() for x in operands())


def exact_product(a, b):
    return a.double() @ b.double()


def assert_equal(got, expected):
    """The same shape and values; `expected` may be a number, and has any type."""
    expected = torch.as_tensor(expected, device=got.device).double()
    if expected.dim() == 0:
        expected = expected.expand(got.shape)
    torch.testing.assert_close(got.double(), expected, rtol=0, atol=0, equal_nan=True)


def run_python(*arguments, **environment):
    """A new interpreter's completed process."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
