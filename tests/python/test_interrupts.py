"""Ctrl-C and fork, each in an interpreter of its own."""

import pytest

from support import run_python

START = """
import os, signal, threading, time, numpy as np, kukri
x = np.ones((64, 64), np.float16)
def check():
    assert (kukri.matmul(x, x, device="emulator") == 64).all()
check()
"""

ENDLESS = {
    "an emulated run": "huge = np.broadcast_to(x[:1, :1], (2**13, 2**20)); "
    "kukri.matmul(huge, huge.T, config=kukri.Config(repack=False), device='emulator')",
    "compiles": "kukri.compile(kukri.describe(x, x, device='emulator', epilogue=kukri.Function("
    "f'f{os.getpid()}_{i}', ['x'], 'return x;')) for i in range(2000))",
}


@pytest.mark.parametrize("work", ENDLESS)
def test_ctrl_c_stops_long_work_and_the_next_call_is_right(work):
    result = run_python(
        "-c",
        f"""{START}
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    threading.Timer(3, os.kill, [os.getpid(), signal.SIGINT]).start()
    {ENDLESS[work]}
except KeyboardInterrupt:
    check()
    print("stopped")
""",
    )
    assert result.stdout == "stopped\n", result.stderr


def test_a_forked_child_and_its_parent_both_go_on():
    result = run_python("-c", f"{START}\nchild = os.fork()\ncheck()\nprint(child and os.wait()[1])")
    assert result.stdout == "0\n0\n", result.stderr
