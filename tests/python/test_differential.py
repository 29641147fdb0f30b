"""Seeded random calls that cross operation, type, schedule, epilogue, view and generation, against torch.

KUKRI_CASES=20000 runs that many, from the seed KUKRI_FIRST_CASE on. A run of `SHAPES` seeds differs only in
extents and values, and so shares its kernels. Inputs are small integers, so every result is exact.
"""

import math
import os
import random

import pytest
import torch
from torch.nn import functional

import kukri
import packed_weights
from support import DEVICE, HAS_GPU, assert_equal

SHAPES = 25 if HAS_GPU else 3
FIRST, COUNT = (
    int(os.environ.get(name, usual)) for name, usual in (("KUKRI_FIRST_CASE", 0), ("KUKRI_CASES", 48))
)

E4M3, E5M2, F32 = torch.float8_e4m3fn, torch.float8_e5m2, torch.float32
FLOATS = [(x, x) for x in (torch.float16, torch.bfloat16, F32, torch.float64)]
BYTES = [(E4M3, E5M2), (torch.uint8, torch.int8)]
OTHERS = [
    (torch.complex64,) * 2,
    (torch.complex128,) * 2,
    (torch.bfloat16, torch.int8),
    (torch.float16, "packed"),
]
VIEWS = ["rows", "columns", "shifted", "shifted columns", "spaced"]


class Case:
    def __init__(self, seed):
        kind, self.size = random.Random(seed // SHAPES), random.Random(f"extents {seed}")
        torch.manual_seed(seed)
        pick = kind.choice
        self.operation = pick(
            [self.product, self.product, self.batch, self.rows, self.depth, self.counts, self.conv]
        )
        self.direction = pick(["forward", "input", "weight"])
        types = FLOATS + BYTES + OTHERS
        if self.operation == self.conv:
            types = FLOATS + (BYTES if self.direction == "forward" else [])
        self.a_type, self.b_type = pick(types[:-1] if self.operation == self.depth else types)
        self.views = [pick(VIEWS + VIEWS[:2]) for _ in range(4)]
        self.unit = pick([1, 16, 16])
        self.scale = pick([40, 150, 300])
        self.form = pick(["int4", "uint4-64-fp32", "mxfp4", "sparse-float16"])
        self.epilogue = pick([None, "c", "bias", "row sums", "column sums", "scales"])
        self.rank, self.groups = pick([1, 2, 2, 3]), pick([1, 1, 2, 8])
        config = {"arch": pick(["sm90"] * 4 + ["sm80", "sm75", "sm70"]), "max_sms": pick([None, None, 3])}
        if self.operation not in (self.rows, self.depth, self.counts):
            config |= pick([{}, {}, {"schedule": "stream_k"}, {"split_k": 3}, {"batch_invariant": True}])
        self.config = kukri.Config(**config, repack=pick([None, None, False, True]))
        self.precision = pick([None, "tf32"]) if self.a_type == F32 else None
        self.wide = torch.complex128 if self.a_type.is_complex else torch.float64

    def __repr__(self):
        return repr({**vars(self), "operation": self.operation.__name__, "size": None})

    def extent(self, most=None):
        return self.unit * math.ceil((most or self.scale) ** self.size.random() / self.unit)

    def lay(self, x, view):
        """The same values, with NaN or other large numbers all round them."""
        order = (
            [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
            if "columns" in view and x.ndim > 1
            else [*range(x.ndim)]
        )
        if self.operation == self.conv and "columns" in view and x.ndim > 2:
            order = [0, *range(2, x.ndim), 1]
        *outer, inner = x.permute(order).shape
        step, start = 2 if view == "spaced" else 1, int("shifted" in view)
        poison = math.nan if x.dtype.is_floating_point or x.dtype.is_complex else 99
        memory = torch.full((*outer, step * inner + 3 * start), poison, device=DEVICE).to(x.dtype)
        placed = memory[..., start : start + step * inner : step].permute(
            [order.index(i) for i in range(x.ndim)]
        )
        return placed.copy_(x)

    def array(self, shape, dtype, view="rows"):
        """For Kukri, and in fp64."""
        if dtype == "packed":
            weight, dense = packed_weights.FORMS[self.form](*shape)
            return weight, dense.double()
        x = torch.randint(0 if dtype == torch.uint8 else -2, 3, shape, device=DEVICE).to(
            self.wide if dtype.is_complex else torch.float64
        )
        if dtype.is_complex:
            x += 1j * torch.randint(-2, 3, shape, device=DEVICE)
        return self.lay(x.to(dtype), view), x

    def factors(self, a_shape, b_shape):
        return *self.array(a_shape, self.a_type, self.views[0]), *self.array(
            b_shape, self.b_type, self.views[1]
        )

    def mnk(self):
        k = self.extent()
        return self.extent(), self.extent(), 32 * math.ceil(k / 32) if self.b_type == "packed" else k

    # Each operation gives a function of the options, the exact sums, and which of them belong to the result.

    def product(self, a_batch=(), b_batch=()):
        m, n, k = self.mnk()
        a, x, b, y = self.factors((*a_batch, m, k), (*b_batch, k, n))
        return lambda **options: kukri.matmul(a, b, **options), x @ y, None

    def batch(self):
        return self.product(*self.size.choice([((3,), (3,)), ((3,), ()), ((2, 1), (3,))]))

    def sizes(self, most):
        return torch.tensor(
            [self.size.choice([0, 1, self.size.randint(0, most)]) for _ in range(4)], device=DEVICE
        )

    def rows(self):
        m, n, k = self.mnk()
        ends = self.sizes(m).cumsum(0)
        row = torch.arange(int(ends[-1]) + self.unit - int(ends[-1]) % self.unit, device=DEVICE)
        gather = torch.randint(m, row.shape, device=DEVICE) if self.direction == "weight" else None
        a, x, b, y = self.factors((len(row) if gather is None else m, k), (4, k, n))
        group = torch.searchsorted(ends, row, right=True)
        sums = ((x if gather is None else x[gather]) @ y)[group.clamp(max=3), row]
        return (
            lambda **options: kukri.grouped_matmul(a, b, ends, gather=gather, **options),
            sums,
            group[:, None] < 4,
        )

    def depth(self):
        m, n, k = self.mnk()
        ends = self.sizes(k).cumsum(0)
        row = torch.arange(int(ends[-1]) + self.unit - int(ends[-1]) % self.unit, device=DEVICE)
        a, x, b, y = self.factors((m, len(row)), (len(row), n))
        chosen = torch.searchsorted(ends, row, right=True) == torch.arange(4, device=DEVICE)[:, None, None]
        return lambda **options: kukri.grouped_matmul(a, b, ends, **options), (x * chosen) @ y, None

    def counts(self):
        m, n, k = self.mnk()
        counts = self.sizes(m)
        a, x, b, y = self.factors((4, m, k), (4, k, n))
        inside = torch.arange(m, device=DEVICE)[:, None] < counts[:, None, None]
        return lambda **options: kukri.grouped_matmul(a, b, counts, **options), x @ y, inside

    def conv(self):
        pick = self.size.choice
        taps, stride, padding, dilation = (
            [pick(x) for _ in range(self.rank)] for x in ([1, 2, 3], [1, 1, 2, 3], [0, 1, 2], [1, 1, 2])
        )
        extents = [
            (tap - 1) * gap + self.size.randint(1, 40 // self.rank**2)
            for tap, gap in zip(taps, dilation, strict=True)
        ]
        channels, filters = (1, 1) if self.groups == 8 else (self.extent(70), self.extent(70))
        geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": self.groups}
        a, x, b, w = self.factors(
            (pick([1, 3]), self.groups * channels, *extents), (self.groups * filters, channels, *taps)
        )
        y = getattr(functional, f"conv{self.rank}d")(x.requires_grad_(), w.requires_grad_(), **geometry)
        if self.direction == "forward":
            return lambda **options: kukri.conv(a, b, **geometry, **options), y.detach(), None
        dy, wide = self.array(y.shape, self.a_type, self.views[2])
        dx, dw = torch.autograd.grad(y, (x, w), wide)
        if self.direction == "input":
            return lambda **options: kukri.conv_input_grad(dy, b, x.shape, **geometry, **options), dx, None
        return lambda **options: kukri.conv_weight_grad(a, dy, w.shape, **geometry, **options), dw, None

    def check(self):
        function, sums, inside = self.operation()
        dtype = torch.promote_types(self.a_type, F32) if self.a_type.itemsize > 1 else F32
        options, reduced = {"config": self.config, "precision": self.precision}, None
        is_conv = self.operation == self.conv
        channel_axis = (0 if self.direction == "weight" else 1) if is_conv else sums.ndim - 1
        if self.epilogue == "c":
            options["c"], c = self.array(sums.shape, dtype, self.views[2])
            options["alpha"], options["beta"], sums = 2, -1, 2 * sums - c
        elif self.epilogue in ("bias", "scales"):
            vector, wide = self.array(
                [n if i == channel_axis else 1 for i, n in enumerate(sums.shape)], F32, self.views[2]
            )
            if self.epilogue == "bias":
                options["epilogue"], sums = lambda acc: acc + vector, sums + wide
            else:
                options["scale_a"], options["scale_b"], sums = 0.5, vector.detach(), sums * wide / 2
        elif self.epilogue is not None:
            axes = (
                tuple(i for i in range(sums.ndim) if i != channel_axis)
                if is_conv
                else -1
                if self.epilogue == "row sums"
                else -2
            )
            options["epilogue"], reduced = (
                lambda acc: (acc, acc.sum(axes)),
                (sums if inside is None else sums * inside).sum(axes),
            )
        out = self.lay(torch.full(sums.shape, 7, dtype=dtype, device=DEVICE), self.views[3])
        results = function(out=out if reduced is None else (out, None), **options)
        pairs = [(out, sums if inside is None else torch.where(inside, sums, 7))]
        for got, expected in pairs if reduced is None else [*pairs, (results[1], reduced)]:
            assert_equal(*(torch.view_as_real(x.to(torch.complex128)) for x in (got, expected)))


@pytest.mark.parametrize("first", range(FIRST, FIRST + COUNT, SHAPES))
def test_random_calls_match_torch(first):
    for seed in range(first, first + SHAPES):
        case = Case(seed)
        try:
            case.check()
        except Exception as error:
            error.add_note(f"seed {seed}: {case}")
            raise
