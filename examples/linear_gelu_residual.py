"""A linear layer, its activation and a residual connection in one kernel, with column sums beside it."""

import torch

import kukri

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
x = torch.randn(200, 64, dtype=torch.bfloat16, device=device)
weight = torch.randn(136, 64, dtype=torch.bfloat16, device=device) / 8
bias = torch.randn(136, dtype=torch.bfloat16, device=device)
residual = torch.randn(200, 136, dtype=torch.bfloat16, device=device)


def block(acc: kukri.Expr) -> tuple[kukri.Expr, kukri.Expr]:
    y = kukri.gelu(acc + bias) + residual
    return y, kukri.sum(y, axis=0)


y, column_sums = kukri.matmul(x, weight.T, epilogue=block)

expected = torch.nn.functional.gelu(x.float() @ weight.float().T + bias) + residual
torch.testing.assert_close(y, expected.bfloat16())
torch.testing.assert_close(column_sums, expected.sum(0), rtol=1e-5, atol=1e-3)
print(f"y is {y.dtype} {list(y.shape)}, and its column sums are {column_sums.dtype}")
