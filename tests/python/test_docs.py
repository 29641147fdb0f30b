"""The manual's snippets: Python and `kukri` commands run, and C++ compiles."""

import inspect
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import kukri
from support import DEVICE, HAS_GPU, integers, run_python

ROOT = Path(__file__).parents[2]
PAGES = ["README.md"]
PAGES += [
    f"docs/{name}.md"
    for name in ("python", "cpp", "cli", "epilogues", "frameworks", "quantized", "grouped", "convolution")
]

# What the C++ snippets take as given.
CPP_NAMES = """#include <kukri/kukri.hpp>
int64_t m, n, k;
kukri::View a, b, d, x, w, y, dx, dw, dy, bias, residual, weight, column_sums, b_up, w_gate, w_up, offsets;
kukri::View a0, b0, d0, a1, b1, d1;
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def python_names():
    """What the Python snippets take as given."""
    matrices = ["a", "b", "x", "w", "weight", "residual", "w_gate", "w_up"]
    matrices += ["hidden", "embedding", "points", "centroids"]
    names = {name: integers(32, 32) for name in matrices}
    names |= {"bias": integers(32), "norms": integers(32), "targets": torch.arange(32, device=DEVICE)}
    return names | {"kukri": kukri, "torch": torch, "model": torch.nn.Linear(2, 2)}


def without_spaces(text):
    return "".join(text.split())


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_runs(page):
    examples = without_spaces("".join(path.read_text() for path in (ROOT / "examples").glob("*.py")))
    names = python_names()
    for code in blocks(page, "python"):
        if ", *, " in code:
            assert re.findall(r"(\w+)=", code) == list(inspect.getfullargspec(kukri.matmul).kwonlyargs)
        elif "jax" in code:
            names["jax"] = jax = pytest.importorskip("jax")
            exec(code, names)
            ones = jax.numpy.ones((32, 32), "float16")
            assert (names["layer"](ones, ones, ones[0]) == 33).all()
        elif not all(without_spaces(line) in examples for line in code.splitlines()):
            names["x"].requires_grad_("backward" in code)
            if not HAS_GPU:
                code = re.sub(r"kukri\.(tune|warm)\(.*", "", code)
            exec(code.replace('"cuda"', f'"{DEVICE}"'), names)


def test_cpp_compiles():
    snippets = [code for page in PAGES for code in blocks(page, "cpp")]
    bodies = "".join(f"{{\n{re.sub('#include.*', '', code)}}}\n" for code in snippets)
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", f"-I{ROOT}/include", "-xc++", "-"]
    source = f"{CPP_NAMES}void snippets() {{\n{bodies}}}"
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert snippets
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", ["docs/cli.md", "docs/convolution.md"])
def test_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shapes = dict.fromkeys(("a", "b", "x", "gate", "up"), (32, 32))
    if "convolution" in page:
        shapes = {"x": (2, 16, 12, 12), "dy": (2, 32, 12, 12)}
    for name, shape in shapes.items():
        np.save(name, np.ones(shape, np.float16))
    lines = [line for code in blocks(page, "sh") for line in code.splitlines()]
    # The cache's commands would empty the one that the tests share.
    commands = [line for line in lines if " cache " not in line and (HAS_GPU or " tune " not in line)]
    assert commands
    for command in commands:
        result = run_python("-m", *shlex.split(command, comments=True))
        assert result.returncode == 0, (command, result.stderr)
