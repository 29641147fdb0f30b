"""DTensors, in processes that torchrun starts on this machine."""

from pathlib import Path

import pytest

from support import run_python

EXAMPLE = Path(__file__).parents[2] / "examples/frameworks/tensor_parallel.py"


def torchrun(processes, *program):
    options = ["--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", processes]
    result = run_python("-m", "torch.distributed.run", *options, *program, GLOO_SOCKET_IFNAME="lo")
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_every_placement_and_the_example_with_gloo():
    assert "every gradient" in torchrun(2, Path(__file__).with_name("sharded_cases.py"), EXAMPLE)


@pytest.mark.gpu
def test_the_example_with_nccl():
    assert "every gradient" in torchrun(1, EXAMPLE)
