"""torch's own sample inputs for its products and convolutions, through Kukri."""

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

import kukri
from support import DEVICE


def addmm(c, a, b, alpha=1, beta=1):
    return kukri.matmul(a, b, c=c, alpha=alpha, beta=beta)


def biased(convolve):
    def function(x, w, bias=None, **geometry):
        shaped = None if bias is None else bias.reshape(-1, *[1] * (w.ndim - 2))
        return convolve(x, w, c=shaped, **geometry)

    return function


FUNCTIONS = {
    "matmul": kukri.matmul,
    "mm": kukri.matmul,
    "bmm": kukri.matmul,
    "addmm": addmm,
    "baddbmm": addmm,
    **{f"nn.functional.conv{rank}d": biased(kukri.conv) for rank in (1, 2, 3)},
    **{f"nn.functional.conv_transpose{rank}d": biased(kukri.conv_transpose) for rank in (1, 2, 3)},
}


def as_integers(x):
    return x.detach().round() if torch.is_tensor(x) else x


@pytest.mark.parametrize(
    "operator", [op for op in op_db if op.name in FUNCTIONS], ids=lambda op: op.formatted_name
)
def test_every_sample_gives_torchs_result(operator):
    samples = list(operator.sample_inputs(DEVICE, torch.float32))
    assert samples
    for sample in samples:
        arguments = [as_integers(x) for x in (sample.input, *sample.args)]
        expected = operator.op(*(x.double() if torch.is_tensor(x) else x for x in arguments), **sample.kwargs)
        got = FUNCTIONS[operator.name](*arguments, **sample.kwargs)
        # The sums are exact, and alpha and beta may round.
        torch.testing.assert_close(got.double(), expected, rtol=1e-6, atol=1e-4)
