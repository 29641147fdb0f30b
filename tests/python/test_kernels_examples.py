"""The tutorial and the attention example: their results, their barriers and what ptxas makes of them."""

import re

import pytest
import torch

import kukri
from bench import banks
from examples import attention
from examples.tutorial import gemm

CHECKED = ["emulator:checked", "emulator:checked:early:reversed"]
DEVICES = [*CHECKED, pytest.param("cuda", marks=pytest.mark.gpu)]
SOURCES = {name: step.path for name, step in gemm.STEPS.items()} | {"attention": attention.SOURCE}


def multiply(name, kernel, device, m=200, n=136, k=328):
    """Whether the product is exact, and the rest of the array that holds D untouched."""
    step = gemm.STEPS[name]
    a, b = (torch.randint(-2, 3, (rows, k)).to(step.dtype) for rows in (m, n))
    around = torch.full((m + 1, n + 8), 7, dtype=step.dtype)
    expected = around.clone()
    expected[:m, :n] = a.double() @ b.double().T
    step.launch(kernel, a, b, around[:m, :n], device)
    return torch.equal(around, expected)


def attend(device, queries=130, keys=400, causal=False, head_size=128, heads=(1, 1), kernel=None):
    """Whether the result is within bf16's roundings, of the weights and of the result, of torch's in fp64."""
    q, k, v = (torch.randn(*heads, length, head_size).bfloat16() for length in (queries, keys, keys))
    q *= 3  # So that the largest score moves from tile to tile.

    def exact(values):
        return torch.nn.functional.scaled_dot_product_attention(
            q.double(), k.double(), values.double(), is_causal=causal
        )

    error = attention.attention(q, k, v, causal, device, kernel) - exact(v)
    return bool((error.abs() <= 2**-7 * exact(v.abs())).all())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", gemm.STEPS)
def test_each_step_is_exact_on_ragged_shapes(name, device):
    assert multiply(
        name, gemm.kernel_of(name), device, k=136 if gemm.STEPS[name].dtype.itemsize == 4 else 328
    )
    assert multiply(name, gemm.kernel_of(name), device, m=1, n=8, k=8)


@pytest.mark.parametrize("defines", [{}, {"CLEAR_SUMS": 1}], ids=str)
def test_persistent_blocks_walk_several_bands(defines):
    assert multiply("persistent", gemm.kernel_of("persistent", **defines), None, m=2500, n=264, k=72)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (128, 128), (130, 400), (390, 140), (385, 385)])
def test_attention_matches_torch(queries, keys, causal, device):
    assert attend(device, queries, keys, causal)


@pytest.mark.parametrize("head_size", [32, 64])
def test_attention_takes_batches_heads_and_other_head_sizes(head_size):
    assert attend(None, 140, 140, causal=True, head_size=head_size, heads=(2, 3))


def test_the_scripts_pass_their_own_checks(capsys):
    gemm.main()
    attention.main()
    assert capsys.readouterr().out.count("\n") == len(gemm.STEPS) + 1


BARRIER = re.compile(
    r"[\w:.]*\b(sync_block|sync_warp|cluster_arrive\w*|fence_\w+|\w*(wait|commit)\w*|wgmma_fence|acquire|release)"
    r"(<[^>]*>)?\(.*?\);"
)


def with_switchable_barriers(source):
    """The source, such that one compile can leave out any one of its barriers; and their lines."""
    lines = []

    def guard(match):
        lines.append(source.count("\n", 0, match.start()) + 1)
        return f"(left_out == {lines[-1]} ? void() : {match[0][:-1]});"

    switched = BARRIER.sub(guard, source).replace(
        "using namespace kukri;", "using namespace kukri; int left_out;"
    )
    return re.sub(
        r"(KUKRI_KERNEL\(.*?\)\s+\w+\()(.*?\) \{)", r"\1int line, \2 left_out = line;", switched, flags=re.S
    ), lines


class WithoutLine:
    def __init__(self, kernel, line):
        self.launch = lambda *arguments, **options: kernel.launch(line, *arguments, **options)


@pytest.mark.parametrize("name", sorted(SOURCES.keys() - {"naive"}))
def test_removing_any_barrier_or_wait_is_caught(name):
    text = SOURCES[name].read_text()
    source, lines = with_switchable_barriers(text)
    kernel = kukri.Kernel(source, name)

    def is_caught(line):
        mutant = WithoutLine(kernel, line)
        try:
            if name == "attention":
                attend(CHECKED[0], queries=128, keys=512, kernel=mutant)
            else:
                multiply(
                    name,
                    mutant,
                    CHECKED[0],
                    m=128,
                    n=128,
                    k=128 if gemm.STEPS[name].dtype.itemsize == 4 else 392,
                )
        except RuntimeError as fault:
            assert str(fault).startswith(f"{name}: ")  # noqa: PT017
            return True
        return False

    assert len(lines) >= 2
    assert not is_caught(0)
    assert [text.splitlines()[line - 1] for line in lines if not is_caught(line)] == []


def test_only_the_unswizzled_steps_have_bank_conflicts():
    counts = {name: banks.emulated(name) for name in banks.LAUNCHES}
    assert {name for name, count in counts.items() if count} == {
        "shared_tiles",
        "swizzled_tiles, swizzle off",
    }


@pytest.mark.parametrize("name", SOURCES)
def test_ptxas_neither_spills_nor_serialises(name):
    log = kukri.Kernel.from_file(SOURCES[name], name).compile()
    assert " 0 bytes stack frame, 0 bytes spill stores" in log
    assert "C75" not in log
    assert "warning" not in log


@pytest.mark.parametrize(("name", "most"), [("persistent", 100), ("attention", 250)])
def test_the_fast_kernels_are_short(name, most):
    assert len(SOURCES[name].read_text().splitlines()) <= most
