"""The toolkit's pages show what their code really does.

Python blocks run, and so do the commands in console blocks. A C++ block is a kernel's body if its output
follows, and otherwise an excerpt from an example.
"""

import ctypes
import doctest
import re
import shlex
from pathlib import Path

import pytest

import kukri
from support import run_python

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(python|cpp|console)\n(.*?)^```\n(?:```text\n(.*?)^```\n)?", re.S | re.M)
KERNEL = '#include <kukri/tile/toolkit.hpp>\nusing namespace kukri;\nextern "C" KUKRI_KERNEL(32, 1) body() {'


def words(text):
    return " ".join(text.split())


def assert_shows(expected, got):
    assert doctest.OutputChecker().check_output(words(expected), words(got), doctest.ELLIPSIS), got


@pytest.mark.parametrize("page", ["toolkit.md", "tutorial.md", "questions.md"])
def test_a_page_is_true(page, capfd):
    examples = words("".join(path.read_text() for path in (ROOT / "examples").rglob("*.cu")))
    blocks = BLOCK.findall((ROOT / "docs" / page).read_text())
    assert blocks
    names = {}
    for language, code, output in blocks:
        if language == "console":
            command, _, output = code.partition("\n")
            print(run_python("-m", *shlex.split(command.removeprefix("$ "))).stdout)
        elif language == "python":
            exec(code, names)
        elif output:
            kernel = kukri.Kernel(KERNEL + code + "}", "body")
            assert "warning" not in kernel.compile()
            kernel.launch(grid=1, threads=1, shared_bytes=1024, device="emulator")
            ctypes.CDLL(None).fflush(None)
        else:
            assert words(code) in examples
        assert_shows(output, capfd.readouterr().out)
