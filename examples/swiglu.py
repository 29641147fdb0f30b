"""SwiGLU: two products of one input, combined before either reaches memory."""

import torch

import kukri

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
x = torch.randn(200, 64, dtype=torch.bfloat16, device=device)
w_gate, w_up = torch.randn(2, 136, 64, dtype=torch.bfloat16, device=device) / 8

y = kukri.matmul(x, (w_gate.T, w_up.T), epilogue=lambda gate, up: kukri.silu(gate) * up)

expected = torch.nn.functional.silu(x.float() @ w_gate.float().T) * (x.float() @ w_up.float().T)
torch.testing.assert_close(y, expected.bfloat16())
print(f"y is {y.dtype} {list(y.shape)}")
