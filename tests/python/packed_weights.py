"""Random weights in each packed form, made as checkpoints make them, and what they stand for in fp64."""

import torch

import kukri
from support import DEVICE

E2M1 = torch.tensor(
    [0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], dtype=torch.float64, device=DEVICE
)


def randint(low, high, *shape):
    return torch.randint(low, high, shape, device=DEVICE)


def spread(by_group, group, k):
    return by_group.double().repeat_interleave(group, -2)[..., :k, :]


def int4_parts(shape, group, has_zeros, dtype):
    """Scales of few bits, so that every weight is exact in each activation's type."""
    *batch, k, n = shape
    groups = -(-k // group)
    scales = (randint(1, 8, *batch, groups, n) / 8).to(dtype)
    if not has_zeros:
        return randint(-8, 8, *shape), scales, None
    return randint(0, 16, *shape), scales, randint(0, 16, *batch, groups, n)


def int4(*shape, group=128, has_zeros=False, dtype=torch.float16, **options):
    q, scales, zeros = int4_parts(shape, group, has_zeros, dtype)
    dense = (q - (spread(zeros, group, shape[-2]) if has_zeros else 0)) * spread(scales, group, shape[-2])
    return kukri.pack_int4(q, scales, zeros, **options), dense


def words(codes, order=range(8)):
    """Each eight codes of a row as an int32, whose nibble i is their `order[i]`."""
    eights = codes.unflatten(-1, (-1, 8))
    return sum(eights[..., j] << 4 * i for i, j in enumerate(order))


def gptq(*shape, group=64, checkpoint_format="gptq", shuffled=True, **options):
    k = shape[-2]
    q, scales, zeros = int4_parts(shape, group, True, torch.float16)
    g_idx = (torch.randperm(k, device=DEVICE) if shuffled else torch.arange(k, device=DEVICE)) // group
    qzeros = words(zeros) - (0x11111111 if checkpoint_format == "gptq" else 0)
    weight = kukri.load_gptq(
        words(q.mT).mT.int(),
        qzeros.int(),
        scales,
        g_idx.int(),
        checkpoint_format=checkpoint_format,
        **options,
    )
    return weight, (q - zeros[..., g_idx, :]) * scales.double()[..., g_idx, :]


def awq(*shape, group=64, **options):
    q, scales, zeros = int4_parts(shape, group, True, torch.float16)
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    weight = kukri.load_awq(words(q, order).int(), words(zeros, order).int(), scales, **options)
    return weight, (q - spread(zeros, group, shape[-2])) * spread(scales, group, shape[-2])


def fp4_parts(shape, group, low, high):
    *batch, k, n = shape
    codes = randint(0, 16, *batch, n, k)
    pairs = (codes[..., ::2] | codes[..., 1::2] << 4).to(torch.uint8)
    return pairs, randint(low, high, *batch, n, -(-k // group)).to(torch.uint8), E2M1[codes].mT


def mxfp4(*shape, **options):
    codes, scales, values = fp4_parts(shape, 32, 124, 129)
    return kukri.pack_mxfp4(codes, scales, **options), values * spread(
        2 ** (scales.mT - 127.0), 32, shape[-2]
    )


def nvfp4(*shape, **options):
    codes, scales, values = fp4_parts(shape, 16, 0x28, 0x40)
    scales = scales.view(torch.float8_e4m3fn)
    tensor_scale = 2.0 ** randint(-2, 0, *shape[:-2])
    dense = values * spread(scales.mT.float(), 16, shape[-2]) * tensor_scale[..., None, None]
    return kukri.pack_nvfp4(codes, scales, tensor_scale, **options), dense


def sparse(*shape, dtype=torch.float16, **options):
    """Pruned by a mask, which leaves -0 behind. Some fours keep fewer than two values."""
    *batch, k, n = shape
    mask = torch.rand(*batch, -(-k // 4), 4, n, device=DEVICE).argsort(-2).flatten(-3, -2)[..., :k, :] < 2
    values = randint(0, 256, *shape) if dtype == torch.uint8 else randint(-4, 5, *shape)
    dense = values.double() * mask
    return kukri.pack_sparse(dense.to(dtype), **options), dense


def form(make, **fixed):
    return lambda *shape, **options: make(*shape, **fixed, **options)


FOUR_BITS = {
    "int4": int4,
    "int4-32-bf16": form(int4, group=32, dtype=torch.bfloat16),
    "uint4-64-fp32": form(int4, group=64, has_zeros=True, dtype=torch.float32),
    "uint4-column": form(int4, group=1 << 12, has_zeros=True),
    "uint4-256": form(int4, group=256, has_zeros=True, group_size=256),
    "gptq": gptq,
    "gptq-v2": form(gptq, checkpoint_format="gptq_v2", shuffled=False),
    "awq": awq,
    "mxfp4": mxfp4,
    "nvfp4": nvfp4,
}
SPARSE_TYPES = [
    torch.float16,
    torch.bfloat16,
    torch.float8_e4m3fn,
    torch.float8_e5m2,
    torch.int8,
    torch.uint8,
]
FORMS = FOUR_BITS | {f"sparse-{str(dtype)[6:]}": form(sparse, dtype=dtype) for dtype in SPARSE_TYPES}
