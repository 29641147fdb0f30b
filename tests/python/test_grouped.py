"""Grouped products and lists of products. All sums here are exact."""

import math

import numpy as np
import pytest
import torch

import kukri
import packed_weights as weights
from support import DEVICE, HAS_GPU, assert_equal, exact_product, full, integers, on_arch, poisoned

SIZES = [5, 0, 150, 17, 0, 1]
GROUPS, ROWS, N, K = len(SIZES), sum(SIZES) + 9, 72, 40
F32, E4M3 = torch.float32, torch.float8_e4m3fn


def ends(sizes=SIZES, dtype=torch.int32):
    return torch.tensor(sizes, device=DEVICE, dtype=torch.int64).cumsum(0).to(dtype)


def by_columns(x):
    return x.mT.contiguous().mT


def spoil_rest(x, sizes=SIZES):
    x = x.clone()
    x[sum(sizes) :] = math.nan
    return x


def by_rows(a, b, sizes=SIZES):
    """The rows that belong to a group."""
    return torch.cat([exact_product(x, y) for x, y in zip(a[: sum(sizes)].split(sizes), b, strict=True)])


def by_depth(a, b, sizes=SIZES):
    pairs = zip(a[:, : sum(sizes)].split(sizes, 1), b[: sum(sizes)].split(sizes), strict=True)
    return torch.stack([exact_product(x, y) for x, y in pairs])


def padded(x, value=0, rows=ROWS):
    return torch.cat([x, x.new_full((rows - len(x), *x.shape[1:]), value)])


def tiled(*tile, **config):
    return {"config": kukri.Config(tile=tile, **config)}


KERNELS = {
    "cooperative": tiled(128, 64, cluster=(1, 2)),
    "ping_pong": tiled(64, 32, consumers="ping_pong", max_sms=2),
    "swapped": tiled(48, 64),
    "narrow": tiled(16, 64),
    "warp": tiled(16, 32, 16),
    "sm80": on_arch("sm80"),
    "sm70": on_arch("sm70"),
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_groups_of_rows(kernel):
    a, b, out = spoil_rest(integers(ROWS, K)), integers(GROUPS, K, N), poisoned(ROWS, N)
    assert_equal(kukri.grouped_matmul(a, b, ends(), **KERNELS[kernel]), padded(by_rows(a, b)))
    kukri.grouped_matmul(a, b, ends(dtype=torch.int64), out=out, **KERNELS[kernel])
    assert_equal(out, padded(by_rows(a, b), math.nan))


@pytest.mark.parametrize("kernel", KERNELS)
def test_groups_along_k(kernel):
    x, dy = spoil_rest(integers(ROWS, K)), spoil_rest(integers(ROWS, N))
    x[4], dy[155] = math.inf, math.inf  # Each stays within its group.
    out = poisoned(GROUPS, K, N)
    assert_equal(kukri.grouped_matmul(x.T, dy, ends(), out=out, **KERNELS[kernel]), by_depth(x.T, dy))


@pytest.mark.parametrize("kernel", ["cooperative", "swapped", "sm80"])
def test_counted_rows(kernel):
    a, b, out = integers(GROUPS, 160, K), integers(GROUPS, K, N), poisoned(GROUPS, 160, N)
    counts = torch.tensor(SIZES, device=DEVICE)
    inside = torch.arange(160, device=DEVICE)[:, None] < counts[:, None, None]
    a = torch.where(inside, a, math.nan)
    assert_equal(kukri.grouped_matmul(a, b, counts, out=out, **KERNELS[kernel]), exact_product(a, b))
    assert_equal(kukri.grouped_matmul(a, b, counts, **KERNELS[kernel]), exact_product(a, b).nan_to_num(0))


@pytest.mark.parametrize(
    "options", [tiled(64, 64, repack=False), tiled(64, 64, repack=True), on_arch("sm80")]
)
def test_other_storage_orders(options):
    a, b = by_columns(integers(ROWS + 2, K)), by_columns(integers(GROUPS, K, N))
    out = by_columns(full((ROWS + 2, N), 0))
    kukri.grouped_matmul(a, b, ends(), out=out, **options)
    assert_equal(out, padded(by_rows(a, b), rows=ROWS + 2))
    dy = integers(ROWS + 2, N)
    assert_equal(kukri.grouped_matmul(a.T, dy, ends(), **options), by_depth(a.T, dy))


@pytest.mark.parametrize("sizes", [[0, 3, 0, 130, 0], [0] * 5])
def test_an_empty_group_gives_zeros(sizes):
    x, out = full((133, 16), 1), poisoned(5, 16, 16)
    kukri.grouped_matmul(x.T, x, ends(sizes), out=out)
    assert_equal(out, torch.tensor(sizes)[:, None, None].expand(5, 16, 16))


def test_groups_of_columns():
    a, b = integers(GROUPS, N, K), integers(K, ROWS)
    assert_equal(kukri.grouped_matmul(a, b, ends()), padded(by_rows(b.T, a.mT)).T)


def test_nothing_to_multiply():
    bias = integers(GROUPS, N)
    a, b = integers(ROWS, 0), integers(GROUPS, 0, N)
    d = kukri.grouped_matmul(a, b, ends(), epilogue=lambda acc: acc + kukri.per_group(bias))
    assert_equal(d, padded(bias.repeat_interleave(torch.tensor(SIZES, device=DEVICE), 0)))
    assert_equal(kukri.grouped_matmul(integers(4, K), integers(0, K, N), ends([])), torch.zeros(4, N))
    assert kukri.grouped_matmul(integers(0, K), integers(2, K, N), ends([0, 0])).shape == (0, N)
    assert_equal(kukri.grouped_matmul(integers(K, 0), integers(0, N), ends([0, 0])), torch.zeros(2, K, N))
    assert_equal(kukri.grouped_matmul(poisoned(K, ROWS), poisoned(ROWS, N), ends(), alpha=0), 0)


def test_more_groups_than_a_block_has_threads_and_more_tiles_than_a_band():
    sizes = [i % 3 for i in range(600)] + [300]
    a, b = integers(sum(sizes), K), integers(len(sizes), K, N)
    assert_equal(kukri.grouped_matmul(a, b, ends(sizes), **KERNELS["narrow"]), by_rows(a, b, sizes))


@pytest.mark.parametrize("kernel", ["cooperative", "swapped", "sm80"])
def test_rows_outside_are_zero_and_enter_no_reduction(kernel):
    a, b, bias = spoil_rest(integers(ROWS, K)), integers(GROUPS, K, N), integers(GROUPS, N)
    weight = spoil_rest(integers(ROWS, 1, dtype=F32))

    def epilogue(acc):
        y = (acc + kukri.per_group(bias)) * weight + 1
        return y, y.sum(0), y.max(1), y.argmin()

    y = (by_rows(a, b) + bias.repeat_interleave(torch.tensor(SIZES, device=DEVICE), 0)) * weight[:-9] + 1
    got = kukri.grouped_matmul(a, b, ends(), epilogue=epilogue, **KERNELS[kernel])
    for ours, theirs in zip(got, (padded(y), y.sum(0), padded(y.amax(1)), y.argmin()), strict=True):
        assert_equal(ours, theirs)


def test_reductions_of_counted_rows():
    a, b, counts = integers(GROUPS, 160, K), integers(GROUPS, K, N), torch.tensor(SIZES, device=DEVICE)
    y = (exact_product(a, b) + 1) * (torch.arange(160, device=DEVICE)[:, None] < counts[:, None, None])
    got = kukri.grouped_matmul(a, b, counts, epilogue=lambda acc: ((acc + 1).sum(1), (acc + 1).sum(2)))
    assert_equal(got[0], y.sum(1))
    assert_equal(got[1], y.sum(2))


@pytest.mark.parametrize(
    ("options", "k"),
    [
        (tiled(128, 64), 72),
        (tiled(16, 64), 72),
        (tiled(64, 64), 71),
        (on_arch("sm80"), 72),
        (on_arch("sm70"), 72),
    ],
)
def test_gathered_rows_against_two_bs(options, k):
    x, gate, up = integers(50, k), integers(GROUPS, k, N), integers(GROUPS, k, N)
    index = torch.randint(50, (ROWS,), device=DEVICE)
    expected = padded(by_rows(x[index], gate).relu() - by_rows(x[index], up))
    index[-9:] = -1
    d = kukri.grouped_matmul(
        x, (gate, up), ends(), gather=index, epilogue=lambda g, u: kukri.relu(g) - u, **options
    )
    assert_equal(d, expected)


@pytest.mark.parametrize("blocks", [1, 2])
@pytest.mark.parametrize("gathered", [False, True])
def test_fp8_with_scales(blocks, gathered):
    x, b = integers(ROWS, 256, dtype=F32), integers(GROUPS, 256, 256, dtype=F32)
    scale_a = 2.0 ** integers(ROWS, blocks, dtype=F32).clamp(-1, 1)
    scale_b = 2.0 ** integers(GROUPS, blocks, 256 if blocks == 1 else 2, dtype=F32).clamp(-1, 1)
    index = torch.randperm(ROWS, device=DEVICE).int() if gathered else None
    scaled_a = x * scale_a.repeat_interleave(256 // blocks, 1)
    scaled_b = b * scale_b.repeat_interleave(256 // blocks, 1).repeat_interleave(256 // scale_b.shape[2], 2)
    options = {"gather": index, "scale_a": scale_a, "scale_b": scale_b, "out_dtype": F32}
    d = kukri.grouped_matmul(x.to(E4M3), by_columns(b.to(E4M3)), ends(), **options)
    assert_equal(d, padded(by_rows(scaled_a[index] if gathered else scaled_a, scaled_b)))


@pytest.mark.parametrize("gathered", [False, True])
def test_4_bit_weights(gathered):
    a, (weight, dense) = integers(ROWS, 160), weights.int4(GROUPS, 160, N)
    index = torch.randperm(ROWS, device=DEVICE) if gathered else None
    d = kukri.grouped_matmul(a, weight, ends(), gather=index, out_dtype=F32)
    assert_equal(d, padded(by_rows(a[index] if gathered else a, dense)))


@pytest.mark.parametrize("dtype", [F32, torch.int8])
def test_other_types(dtype):
    a, b, dy = (
        integers(ROWS, 80, dtype=dtype),
        integers(GROUPS, 80, N, dtype=dtype),
        integers(ROWS, N, dtype=dtype),
    )
    assert_equal(kukri.grouped_matmul(a, b, ends()), padded(by_rows(a, b)))
    assert_equal(kukri.grouped_matmul(a.T, dy, ends()), by_depth(a.T, dy))


def test_aligned_operands_are_not_copied():
    a, b, dy = (
        torch.empty(shape, dtype=torch.bfloat16, device="meta")
        for shape in ((16384, 2048), (8, 2048, 2048), (16384, 2048))
    )
    offsets = torch.empty(8, dtype=torch.int32, device="meta")
    for left, right in ((a, b), (a, b.mT), (a.T, dy)):
        plan = kukri.explain(left, right, offsets=offsets, device="H100")
        assert plan.workspace_bytes < 65536
        assert "A: TMA" in plan.text


def test_a_row_has_the_same_bits_in_any_group():
    a, b = torch.randn(ROWS, K, device=DEVICE).half(), torch.randn(K, N, device=DEVICE).half()
    options = {"config": kukri.Config(batch_invariant=True), "out_dtype": F32}
    d = kukri.grouped_matmul(a, b.expand(GROUPS, K, N), ends(), **options)
    assert torch.equal(d[:-9], kukri.matmul(a, b, **options)[:-9])


def test_numpy_and_jax():
    jax = pytest.importorskip("jax")
    a, b = integers(ROWS, K), integers(GROUPS, K, N)
    arrays = [x.cpu().numpy() for x in (a, b, ends())]
    expected = padded(by_rows(a, b)).cpu().numpy()
    np.testing.assert_array_equal(kukri.grouped_matmul(*arrays), expected)
    np.testing.assert_array_equal(jax.jit(kukri.grouped_matmul)(*map(jax.numpy.asarray, arrays)), expected)


def assert_same_gradients(ours, theirs, inputs):
    seeds = [integers(*x.shape, dtype=x.dtype) for x in ours]
    for got, expected in zip(
        torch.autograd.grad(ours, inputs, seeds), torch.autograd.grad(theirs, inputs, seeds), strict=True
    ):
        assert_equal(got, expected)


def leaves(*shapes):
    return [integers(*shape, dtype=F32).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("compiled", [False, True])
def test_gradients_of_groups_of_rows(compiled):
    x, b, bias, shared = inputs = leaves((50, K), (GROUPS, K, N), (GROUPS, N), (N,))
    index, weight = torch.randint(50, (ROWS,), device=DEVICE), spoil_rest(integers(ROWS, 1, dtype=F32))

    def layer(x, b, bias, shared, offsets):
        def epilogue(acc):
            y = kukri.relu(acc + kukri.per_group(bias) + shared) * weight
            return y, y.sum(0)

        return kukri.grouped_matmul(x, b, offsets, gather=index, epilogue=epilogue)

    ours = (torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer)(*inputs, ends())
    y = (
        by_rows(x[index], b) + bias.repeat_interleave(torch.tensor(SIZES, device=DEVICE), 0) + shared
    ).relu() * weight[:-9]
    assert_equal(ours[0], padded(y))
    assert_same_gradients(ours, [padded(y).float(), y.sum(0).float()], inputs)


def test_gradients_of_the_other_forms():
    a, b = inputs = leaves((K, ROWS), (ROWS, N))
    assert_same_gradients([kukri.grouped_matmul(a, b, ends())], [by_depth(a, b).float()], inputs)
    a, b, bias = inputs = leaves((GROUPS, 160, K), (GROUPS, K, N), (N,))
    counts = torch.tensor(SIZES, device=DEVICE)
    inside = torch.arange(160, device=DEVICE)[:, None] < counts[:, None, None]
    ours = kukri.grouped_matmul(torch.where(inside, a, math.nan), b, counts, epilogue=lambda acc: acc + bias)
    assert_same_gradients([ours], [(a @ b + bias) * inside], inputs)


def test_a_compiled_call_leaves_the_rest_of_out():
    a, b, out = integers(ROWS, K), integers(GROUPS, K, N), poisoned(ROWS, N)
    torch.compile(lambda: kukri.grouped_matmul(a, b, ends(), out=out), fullgraph=True, backend="aot_eager")()
    assert_equal(out, padded(by_rows(a, b), math.nan))


SHAPES = [(70, 33, 41), (1, 130, 8), (0, 5, 5), (17, 1, 200), (9, 9, 0), (129, 70, 64)]


@pytest.mark.parametrize("options", [tiled(64, 64), tiled(16, 64), tiled(16, 32, 16), on_arch("sm80")])
def test_a_list_of_unlike_products(options):
    a, b = [integers(m, k + 1)[:, 1:] for m, _, k in SHAPES], [integers(k, n) for _, n, k in SHAPES]
    c, wide = [integers(n) for _, n, _ in SHAPES], [poisoned(m, n + 2) for m, n, _ in SHAPES]
    kukri.grouped_matmul(a, b, c=c, alpha=2, out=[x[:, 1:-1] for x in wide], epilogue=kukri.relu, **options)
    for x, y, z, got in zip(a, b, c, wide, strict=True):
        assert_equal(
            got, torch.nn.functional.pad((2 * exact_product(x, y) + z).relu(), (1, 1), value=math.nan)
        )


def test_a_long_list_of_mixed_orders():
    a = [integers(3 + i % 5, 8) if i % 2 else integers(8, 3 + i % 5).T for i in range(70)]
    b = [integers(8, 4 + i % 3) for i in range(70)]
    for x, y, got in zip(a, b, kukri.grouped_matmul(a, b), strict=True):
        assert_equal(got, exact_product(x, y))


@pytest.mark.parametrize("compiled", [False, True])
def test_gradients_of_a_list(compiled):
    inputs = leaves((5, 7), (20, 3), (7, 9), (3, 4))

    def products(*x):
        return kukri.grouped_matmul(list(x[:2]), list(x[2:]), alpha=2, epilogue=kukri.relu)

    ours = (torch.compile(products, fullgraph=True, backend="aot_eager") if compiled else products)(*inputs)
    assert_same_gradients(ours, [(2 * inputs[i] @ inputs[i + 2]).relu() for i in range(2)], inputs)


def test_a_list_may_not_write_what_another_product_reads():
    x, y = integers(8, 8), integers(8, 8)
    with pytest.raises(ValueError, match=r"out\[1\] overlaps a\[0\]"):
        kukri.grouped_matmul([x, y], [y, y], out=[integers(8, 8), x])
    with pytest.raises(ValueError, match=r"product 1 of the list.*\(8, 8\).*\(4, 8\)"):
        kukri.grouped_matmul([x, x], [y, y[:4]])


@pytest.mark.parametrize(
    ("offsets", "options", "message"),
    [
        ([5, 3, 8], {}, r"offsets\[1\] = 3 is less than the 5"),
        ([-1, 4, 8], {}, r"offsets\[0\] = -1"),
        ([4, 8, 9], {}, r"offsets\[2\] = 9.*from 0 to 8"),
        ([0, 4, 6, 8], {}, "offsets has 4 entries"),
        ([2.0, 4.0, 8.0], {}, "offsets has type fp32"),
        (
            [2, 4, 8],
            {"scale_b": torch.ones(3, N, device=DEVICE)},
            r"scale_b has shape \(3, 72\).*\(3, 1, 72\)",
        ),
        ([2, 4, 8], {"c": torch.ones(3, 1, N, device=DEVICE)}, "use per_group"),
        ([2, 4, 8], {"config": kukri.Config(schedule="stream_k")}, "keeps K whole"),
    ],
)
def test_bad_calls_are_refused(offsets, options, message):
    out = poisoned(8, N)
    with pytest.raises(ValueError, match=message):
        kukri.grouped_matmul(integers(8, K), integers(3, K, N), torch.tensor(offsets), out=out, **options)
    assert out.isnan().all()


def test_a_bad_index_on_the_host_is_refused():
    a, b = integers(8, K).cpu(), integers(1, K, N).cpu()
    with pytest.raises(ValueError, match=r"gather\[1\] = 8, but a's rows are from 0 to 7"):
        kukri.grouped_matmul(a, b, torch.tensor([2]), gather=torch.tensor([0, 8]))


@pytest.mark.gpu
def test_bad_offsets_on_the_gpu_set_a_status_that_the_next_call_raises():
    a, b = integers(8, K), integers(3, K, N)
    kukri.grouped_matmul(a, b, torch.tensor([4, 8, 9], device=DEVICE))
    torch.cuda.synchronize()
    with pytest.raises(ValueError, match="an earlier grouped product"):
        kukri.grouped_matmul(a, b, ends([1, 2, 5]))
    kukri.grouped_matmul(a, b, ends([1, 2, 5]), gather=torch.arange(1, 9, device=DEVICE))
    torch.cuda.synchronize()
    assert [kukri.take_group_status(a), kukri.take_group_status(a)] == ["gather", None]


@pytest.mark.gpu
def test_a_graph_replays_with_new_offsets():
    a, b = full((8, 256), 1), torch.stack([full((256, 16), 1), full((256, 16), 2)])
    offsets, graph = ends([3, 5]), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        d = kukri.grouped_matmul(a, b, offsets)
    a.fill_(3)
    for sizes, expected in (([8, 0], 768), ([0, 8], 1536)):
        offsets.copy_(ends(sizes))
        graph.replay()
        assert_equal(d, expected)


def test_more_groups_than_a_grid_axis_holds():
    sizes = [1, *[0] * 65535, 2]
    a, b = integers(3, 8), integers(len(sizes), 8, 8)
    assert_equal(kukri.grouped_matmul(a, b, ends(sizes)), by_rows(a, b[[0, -1]], [1, 2]))


@pytest.mark.gpu
def test_a_chain_waits_for_each_result_and_for_the_kernel_that_writes_the_offsets():
    x = torch.arange(128, device=DEVICE).half().repeat(128, 1)
    shifts = torch.eye(128, device=DEVICE).half().roll(1, dims=1).repeat(2, 1, 1)
    buffers, offsets = [x.clone(), poisoned(128, 128)], ends([0, 0])
    # Each step's offsets are the one row of a product of integers.
    ones = torch.ones(1, 16, dtype=torch.int8, device=DEVICE)
    terms = [torch.tensor([[step % 8, 8]] * 16, dtype=torch.int8, device=DEVICE) for step in range(200)]
    torch.cuda._sleep(50_000_000)  # Lets the calls queue up, so that they run back to back.
    for step, term in enumerate(terms):
        offsets.zero_()
        kukri.matmul(ones, term, out=offsets[None])
        kukri.grouped_matmul(buffers[step % 2], shifts, offsets, out=buffers[1 - step % 2])
    assert_equal(buffers[0], x.roll(-56, dims=1))


def test_no_buffer_is_reused_while_in_flight():
    groups = 512 if HAS_GPU else 12
    sizes = [64 * (1 + g % 3) for g in range(groups)]
    values = torch.arange(groups, device=DEVICE) % 4 + 1
    x = (
        values.repeat_interleave(torch.tensor(sizes, device=DEVICE))[:, None]
        .expand(-1, 128)
        .half()
        .contiguous()
    )
    expected = (values * torch.tensor(sizes, device=DEVICE))[:, None, None]
    noise = torch.empty(2**24 if HAS_GPU else 1, device=DEVICE)
    for _ in range(1000 if HAS_GPU else 1):
        noise.add_(1)
        assert (kukri.grouped_matmul(x.T, torch.ones_like(x), ends(sizes)) == expected).all()
