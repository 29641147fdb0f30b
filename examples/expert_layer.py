"""A layer of experts, forward and backward, beside a plain torch loop. Nothing in it waits for the GPU."""

import torch
from torch import Tensor
from torch.nn import functional

import kukri

TOKENS, WIDTH, HIDDEN, EXPERTS, CHOSEN = 50, 64, 96, 6, 2


def with_kukri(x: Tensor, router: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    weights, experts = (x @ router).float().softmax(-1).topk(CHOSEN)
    experts, order = experts.flatten().sort(stable=True)
    offsets = torch.searchsorted(experts, torch.arange(EXPERTS, device=x.device), right=True)
    hidden = kukri.grouped_matmul(
        x, (gate, up), offsets, gather=order // CHOSEN, epilogue=lambda g, u: kukri.silu(g) * u
    )
    weight_of_row = weights.flatten()[order, None]
    y: Tensor = kukri.grouped_matmul(hidden, down, offsets, epilogue=lambda acc: acc * weight_of_row)
    return y[order.argsort()].view(-1, CHOSEN, WIDTH).sum(1)


def with_a_loop(x: Tensor, router: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    weights, experts = (x @ router).float().softmax(-1).topk(CHOSEN)
    x, y = x.float(), torch.zeros_like(x, dtype=torch.float32)
    for expert in range(EXPERTS):
        tokens, places = torch.where(experts == expert)
        hidden = functional.silu(x[tokens] @ gate[expert].float()) * (x[tokens] @ up[expert].float())
        y = y.index_add(0, tokens, hidden @ down[expert].float() * weights[tokens, places, None])
    return y


torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
shapes = [(TOKENS, WIDTH), (WIDTH, EXPERTS), *[(EXPERTS, WIDTH, HIDDEN)] * 2, (EXPERTS, HIDDEN, WIDTH)]
inputs = [(torch.randn(shape, device=device) / 4).half().requires_grad_() for shape in shapes]
outcomes = []
for layer in (with_kukri, with_a_loop):
    result = layer(*inputs).float()
    outcomes.append([result.detach(), *torch.autograd.grad(result.square().sum(), inputs)])
error = max(
    float((ours - theirs).float().norm() / theirs.float().norm())
    for ours, theirs in zip(*outcomes, strict=True)
)
assert error < 2**-9  # A few roundings to fp16.
print(f"the result and all {len(inputs)} gradients are within {error:.1e} of the loop's")
