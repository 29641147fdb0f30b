"""A language model's loss, with no logits in memory: only two numbers for each token leave the kernel."""

import torch

import kukri

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
hidden = torch.randn(200, 64, dtype=torch.bfloat16, device=device)
embedding = torch.randn(1003, 64, dtype=torch.bfloat16, device=device)
targets = torch.randint(1003, (200,), device=device)


def loss_terms(logits: kukri.Expr) -> tuple[kukri.Expr, kukri.Expr]:
    is_target = kukri.column_index(logits) == targets[:, None]
    return kukri.logsumexp(logits, axis=1), kukri.sum(kukri.where(is_target, logits, 0), axis=1)


normaliser, target_logit = kukri.matmul(hidden, embedding.T, epilogue=loss_terms)
loss = (normaliser - target_logit).mean()

expected = torch.nn.functional.cross_entropy(hidden.float() @ embedding.float().T, targets)
torch.testing.assert_close(loss, expected, rtol=1e-5, atol=1e-5)
print(f"loss = {loss:.4f}")
