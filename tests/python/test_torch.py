"""Gradients, the operator, torch.compile, autocast and `accelerate`."""

import copy
import functools
import pickle

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import kukri
from kukri import _recipe
from kukri.torch._unfused import Unfused
from support import DEVICE, K, M, N, assert_equal, exact_product, integers, operands


def leaves(*tensors):
    return [x.detach().requires_grad_() for x in tensors]


def assert_same_gradients(ours, theirs, inputs, exact=True):
    """Compares with `theirs` in fp64, for random gradients of the results."""
    inputs, wide = leaves(*inputs), leaves(*(x.double() for x in inputs))
    got, expected = ours(*inputs), theirs(*wide)
    got, expected = (got, expected) if isinstance(got, tuple) else ((got,), (expected,))
    weights = [integers(*y.shape or (1,), dtype=y.dtype).reshape(y.shape) for y in got]
    got += torch.autograd.grad(got, inputs, weights)
    expected += torch.autograd.grad(expected, wide, [weight.double() for weight in weights])
    for x, y in zip(got, expected, strict=True):
        if exact:
            assert_equal(x, y.to(x.dtype))
        else:
            # The product's gradient is rounded to fp16, and so is what is computed from it.
            torch.testing.assert_close(x.double(), y, rtol=0, atol=2**-9 * y.abs().max().item())


class Operators(TorchDispatchMode):
    """Lists the operators that torch dispatches."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.names.append(operator.name())
        return operator(*args, **kwargs or {})


def test_a_linear_layer_has_torchs_gradients_in_torchs_order():
    x, weight, bias = leaves(integers(2, M // 2, K), integers(N, K), integers(N))
    assert_same_gradients(
        lambda x, w, bias: kukri.matmul(x, w.T, epilogue=lambda acc: acc + bias),
        functional.linear,
        (x, weight, bias),
    )
    y = kukri.matmul(x, weight.T, epilogue=lambda acc: acc + bias)
    assert torch.autograd.grad(y, weight, torch.ones_like(y))[0].is_contiguous()


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((3, 5, 4), (4, 6)),
        ((5, 4), (2, 3, 4, 6)),
        ((2, 1, 5, 4), (3, 4, 6)),
        ((1, 5, 4), (4, 1)),
        ((4,), (3, 4, 6)),
        ((3, 5, 4), (4,)),
        ((4,), (4,)),
        ((0, 4), (4, 6)),
        ((2, 5, 0), (0, 6)),
    ],
    ids=str,
)
def test_gradients_of_broadcast_batches_and_vectors(a_shape, b_shape):
    assert_same_gradients(kukri.matmul, torch.matmul, (integers(*a_shape), integers(*b_shape)))


@pytest.mark.parametrize("scale", [0.0, 2.0])
def test_gradients_of_alpha_beta_and_c(scale):
    scales = [torch.full(shape, scale, device=DEVICE) for shape in ((), (1,))]
    assert_same_gradients(
        lambda a, b, c, alpha, beta: kukri.matmul(a, b, c=c, alpha=alpha, beta=beta),
        lambda a, b, c, alpha, beta: alpha * (a @ b) + beta * c,
        (*operands(), integers(M, 1), *scales),
    )


EPILOGUES = {
    "used twice": (lambda acc, v: (s := acc + v) + s, lambda acc, v: 2 * (acc + v)),
    "operand on the left": (lambda acc, v: v - v * acc,) * 2,
    "gelu": (lambda acc, v: kukri.gelu(acc / 8 + v), lambda acc, v: functional.gelu(acc / 8 + v)),
    "operand alone": (lambda acc, v: acc * kukri.exp(v), lambda acc, v: acc * v.exp()),
    "causal": (
        lambda acc, v: kukri.where(kukri.row_index(acc) >= kukri.column_index(acc), acc + v, 0),
        lambda acc, v: (acc + v).tril(),
    ),
    "reductions": (
        lambda acc, v: (kukri.logsumexp(acc + v, axis=1), (acc * v).sum(0) if acc.shape == (M, N) else None),
        lambda acc, v: ((acc + v).logsumexp(1), (acc * v).sum(0)),
    ),
}


@pytest.mark.parametrize("name", EPILOGUES)
def test_gradients_of_epilogues(name):
    ours, theirs = EPILOGUES[name]
    assert_same_gradients(
        lambda a, b, v: kukri.matmul(a, b, epilogue=lambda acc: ours(acc, v)),
        lambda a, b, v: theirs(a @ b, v),
        (*operands(), integers(N)),
        exact=False,
    )


def test_gradients_of_two_products():
    assert_same_gradients(
        lambda a, gate, up: kukri.matmul(a, (gate, up), epilogue=lambda g, u: kukri.silu(g) * u),
        lambda a, gate, up: functional.silu(a @ gate) * (a @ up),
        (*operands(), integers(K, N)),
        exact=False,
    )


def test_second_gradients():
    def slopes(square):
        return lambda a, v: torch.autograd.grad(square(a, v).sum(), (a, v), create_graph=True)

    assert_same_gradients(
        slopes(lambda a, v: kukri.matmul(a, a, epilogue=lambda acc: kukri.tanh(acc * v) * a)),
        slopes(lambda a, v: (a @ a * v).tanh() * a),
        (integers(3, 3) / 4, integers(3)),
        exact=False,
    )


def test_an_operand_alone_may_want_a_gradient():
    (bias,) = leaves(integers(N))
    kukri.matmul(integers(M, K), integers(N, K).T, epilogue=lambda acc: acc + bias).sum().backward()
    assert_equal(bias.grad, M)


def every_operation(acc, v):
    x, row, column = acc / 16 + v, kukri.row_index(acc), kukri.column_index(acc)
    terms = [f(x) for f in (kukri.tanh, kukri.sigmoid, kukri.silu, kukri.gelu, kukri.relu, kukri.leaky_relu)]
    terms += [f(abs(x) + 1) for f in (kukri.log, kukri.sqrt, kukri.rsqrt)]
    terms += [kukri.exp(-abs(x)), kukri.gelu(x, "tanh"), x.clip(-1, 2), 2 ** x.clip(max=1), 1 / (1 + x**2)]
    terms += [(row < column) & (acc != 0), (row >= 7) | ~(acc == 1), acc.astype("bf16") / 16]
    terms += [kukri.reduce_groups("max", x, 16), kukri.where(acc > v, 1 - x, v * 2)]
    total = sum(term * (1 + index / 4) for index, term in enumerate(terms))
    return total.astype("fp32"), (acc * 9).astype("int8"), acc <= 0, total.max(0), acc.argmin()


def test_torchs_operations_agree_with_the_kernel_that_they_differentiate():
    (a, b), v = operands(), integers(N)
    direct = kukri.matmul(a, b, epilogue=lambda acc: every_operation(acc, v))
    with Operators() as seen:
        recorded = kukri.matmul(a, b, epilogue=lambda acc: every_operation(acc, v))
    assert "kukri::matmul" in seen.names
    torch.testing.assert_close(recorded, direct, rtol=0, atol=0)
    recipe = _recipe.Recipe(_recipe.record(a, [b], None, 1, None, lambda acc: every_operation(acc, v)))
    product = exact_product(a, b).float()
    unfused = Unfused(a, b).results(recipe.text, [product], recipe.arrays, recipe.numbers, a.dtype)
    # Twenty terms, each good to 1e-5, with weights of up to 6.
    torch.testing.assert_close(tuple(unfused), direct, rtol=1e-5, atol=1e-3)


def test_what_has_no_gradient_is_refused():
    a, b = leaves(*operands())
    halve = kukri.Function("halve", ["x"], "return x / 2;")
    with pytest.raises(ValueError, match="the Function halve in the epilogue has no gradient"):
        kukri.matmul(a, b, epilogue=halve)
    with pytest.raises(ValueError, match=r"astype\(int8\) in the epilogue has no gradient"):
        kukri.matmul(a, b, epilogue=lambda acc: acc.astype(torch.int8) * 0.5)
    with pytest.raises(ValueError, match=r"out_dtype = torch\.int8 has no gradient"):
        kukri.matmul(a, b, out_dtype="int8")
    out = integers(M, N)
    before = out.clone()
    with pytest.raises(ValueError, match="out has no gradient"):
        kukri.matmul(a, b, out=out)
    assert_equal(out, before)
    with torch.autograd.forward_ad.dual_level(), torch.no_grad(), pytest.raises(ValueError, match="tangent"):
        kukri.matmul(torch.autograd.forward_ad.make_dual(a, a), b)


@pytest.mark.parametrize(
    ("error", "message", "options"),
    [
        (TypeError, "b is of type list", {"b": [1]}),
        (ValueError, "b is a tuple of 0", {"b": ()}),
        (ValueError, "another argument is on meta", {"b": torch.ones(K, N, device="meta")}),
        (TypeError, "alpha is of type str", {"alpha": "2"}),
        (ValueError, r"alpha has shape \(2,\)", {"alpha": torch.ones(2)}),
        (ValueError, "beta is given", {"beta": 1}),
        (ValueError, r"c has shape \(3,\)", {"c": torch.ones(3)}),
        (TypeError, "epilogue is of type int", {"epilogue": 3}),
        (TypeError, "epilogue's result", {"epilogue": lambda acc: 3}),
        (TypeError, "no value until", {"epilogue": lambda acc: acc if acc > 0 else 0}),
        (ValueError, "astype's dtype", {"epilogue": lambda acc: acc.astype('fp32"')}),
        (ValueError, "out_dtype = fp17", {"out_dtype": "fp17"}),
    ],
)
def test_the_operators_path_names_a_bad_argument(error, message, options):
    a, b = leaves(*operands())
    with pytest.raises(error, match=message):
        kukri.matmul(a, **{"b": b} | options)


def test_the_operator_passes_opcheck():
    a, b, v = leaves(integers(2, M, K), integers(K, N), integers(N))
    recipe = _recipe.Recipe(_recipe.record(a, [b], None, 2, None, lambda acc: (acc * v, acc.argmax(-1))))
    arguments = (a, [b], recipe.arrays, recipe.text, recipe.numbers, torch.float32, "", None)
    assert set(torch.library.opcheck(torch.ops.kukri.matmul, arguments).values()) == {"SUCCESS"}


def test_compile_traces_epilogues_whole_and_for_any_rows():
    def block(x, w, v, scale):
        config = kukri.Config(max_sms=8)
        y = kukri.matmul(x, w, alpha=scale, epilogue=lambda acc: kukri.relu(v + acc) * kukri.abs(v))
        return y, kukri.matmul(x, w, out_dtype="fp32", epilogue=lambda acc: (v * acc).sum(0), config=config)

    compiled = torch.compile(block, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows, stance in ((M, "default"), (M + 3, "fail_on_recompile")):
        with torch.compiler.set_stance(stance):
            assert_same_gradients(
                functools.partial(compiled, scale=0.5),
                lambda x, w, v: ((v + x @ w / 2).relu() * v.abs(), (v * (x @ w)).sum(0)),
                (*operands(m=rows), integers(N)),
            )


def test_autocast_casts_the_operands_and_not_their_gradients():
    a, b = leaves(*(x.float() for x in operands()))
    out = torch.empty(M, N, device=DEVICE)
    with torch.autocast(DEVICE, torch.bfloat16):
        y = kukri.matmul(a, b)
        assert kukri.matmul(a.detach(), b.detach(), out=out) is out
    y.sum().backward()
    assert (y.dtype, a.grad.dtype) == (torch.bfloat16, torch.float32)
    assert_equal(out, exact_product(a, b))
    assert_equal(a.grad, b.sum(1).expand(M, K))


def test_plain_calls_bypass_the_operator(monkeypatch):
    monkeypatch.delattr("kukri.torch._call.matmul")
    a, b = operands()
    assert_equal(kukri.matmul(a, b), exact_product(a, b))
    with torch.no_grad():
        assert_equal(kukri.matmul(a, torch.nn.Parameter(b)), exact_product(a, b))


def test_eager_gradients_bypass_the_dispatcher(monkeypatch):
    monkeypatch.delattr("kukri.torch._operator.matmul.registered")
    assert_same_gradients(kukri.matmul, torch.matmul, operands())


def test_accelerate_moves_every_projection_of_gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(vocab_size=37, n_embd=16, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    plain = GPT2LMHeadModel(config).to(DEVICE, torch.float16).eval()
    model = pickle.loads(pickle.dumps(kukri.torch.accelerate(copy.deepcopy(plain))))
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)
    tokens = torch.randint(37, (2, 5), device=DEVICE)
    with Operators() as seen:
        model(tokens, labels=tokens).loss.backward()
    assert seen.names.count("kukri::matmul") == 3 * (4 * config.n_layer + 1)
    assert not {"aten::mm", "aten::addmm"} & set(seen.names)
    plain(tokens, labels=tokens).loss.backward()
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        assert (ours.grad - theirs.grad).float().norm() <= 2**-7 * theirs.grad.float().norm()


def test_accelerate_names_the_layers_that_it_leaves():
    with pytest.warns(UserWarning, match="stay in torch: out_proj"):
        kukri.torch.accelerate(torch.nn.MultiheadAttention(8, 2))


@pytest.mark.gpu
def test_a_compiled_training_step_replays_in_a_cuda_graph():
    plain = torch.nn.Linear(K, N, device="cuda", dtype=torch.float16)
    plain.load_state_dict({"weight": integers(N, K), "bias": integers(N)})
    layer, x = kukri.torch.accelerate(copy.deepcopy(plain)), integers(M, K)
    compiled = torch.compile(layer, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        x.copy_(integers(M, K))
        for model in (compiled, plain):
            model.zero_grad()
            model(x).relu().float().sum().backward()
        assert_equal(layer.weight.grad, plain.weight.grad)
