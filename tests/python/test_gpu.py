"""What only a GPU shows: streams, graphs, torch's allocator, and sizes past 32 bits and the grid's limits."""

import concurrent.futures

import pytest
import torch

import kukri
from support import SCHEDULES, assert_equal, exact_product, full, integers, operands, poisoned

pytestmark = pytest.mark.gpu

BF16, FP32 = torch.bfloat16, torch.float32
ACROSS_THE_GRID = kukri.Config(schedule="split_k", split_k=8, cluster=(1, 1, 1))


def counting(count, modulus):
    return (torch.arange(count, device="cuda") % modulus).to(BF16)


def test_work_goes_to_the_current_stream_without_waiting():
    a, b = operands()
    late, stream = torch.zeros_like(a), torch.cuda.Stream()
    kukri.matmul(late, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        out = poisoned(len(a), b.shape[1])
        torch.cuda._sleep(500_000_000)
        late.copy_(a)
        kukri.matmul(late, b, out=out)
        assert not stream.query()
    stream.synchronize()
    assert_equal(out, exact_product(a, b))


def test_a_graph_replays_with_new_values():
    a, b = operands()
    alpha, bias = torch.tensor(1.0, device="cuda"), integers(b.shape[1])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # The kernel is new, so it is also compiled and loaded under capture.
        d, sums = kukri.matmul(a, b, alpha=alpha, epilogue=lambda acc: (acc - bias, kukri.sum(acc, axis=0)))
    for value in (2, -1):
        alpha.fill_(value)
        a.copy_(integers(*a.shape))
        graph.replay()
        assert_equal(d, value * exact_product(a, b) - bias)
        assert_equal(sums, value * exact_product(a, b).sum(0))


def test_workspace_comes_from_torch_and_goes_back():
    a, b, out = full((64, 4096), 1), full((4096, 64), 1), poisoned(64, 64)
    needed = kukri.explain(a, b, config=ACROSS_THE_GRID).workspace_bytes
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    kukri.matmul(a, b, out=out, config=ACROSS_THE_GRID)
    assert torch.cuda.max_memory_allocated() - before >= needed > 0
    assert torch.cuda.memory_allocated() == before
    assert_equal(out, 4096)


def test_two_streams_share_no_flags():
    calls, config = 2000, kukri.Config(schedule="stream_k")
    inputs, b = [full((136, 8192), value, BF16) for value in (1, 2)], full((8192, 136), 1, BF16)
    outputs = poisoned(2, calls, 136, 136, dtype=FP32)
    streams = [torch.cuda.Stream(), torch.cuda.Stream()]
    torch.cuda.synchronize()
    for call in range(calls):
        for stream, a, out in zip(streams, inputs, outputs, strict=True):
            with torch.cuda.stream(stream):
                kukri.matmul(a, b, out=out[call], config=config)
    torch.cuda.synchronize()
    assert_equal(outputs[0], 8192)
    assert_equal(outputs[1], 16384)


def test_a_graphs_workspace_outlives_its_thread_and_the_allocators_cache():
    a, b, out = full((64, 4096), 1), full((4096, 64), 1), poisoned(64, 64)
    graph = torch.cuda.CUDAGraph()

    def capture():
        with torch.cuda.graph(graph):
            kukri.matmul(a, b, out=out, config=ACROSS_THE_GRID)

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        thread.submit(capture).result()
    assert_equal(kukri.matmul(full((512, 4096), 1), full((4096, 512), 1), config=ACROSS_THE_GRID), 4096)
    torch.cuda.empty_cache()
    sentinels = [full((2**size,), 7) for size in range(10, 24) for _ in range(4)]
    for _ in range(100):
        graph.replay()
    assert_equal(out, 4096)
    assert_equal(torch.cat(sentinels), 7)


@pytest.mark.parametrize("config", SCHEDULES, ids=lambda config: config.schedule)
def test_a_chain_of_dependent_launches_waits_for_each_result(config):
    buffers = [counting(128, 128).repeat(128, 1), poisoned(128, 128, dtype=BF16)]
    shift = torch.eye(128, dtype=BF16, device="cuda").roll(1, dims=1)
    kukri.matmul(buffers[0], shift, config=config)
    torch.cuda._sleep(50_000_000)  # Lets the calls queue up, so that they run back to back.
    for step in range(200):
        kukri.matmul(buffers[step % 2], shift, out=buffers[1 - step % 2], config=config)
    assert_equal(buffers[0], counting(128, 128).roll(-56).repeat(128, 1))


@pytest.mark.parametrize("m", [65537, 131073])
def test_outputs_past_32_bits(m):
    a = full((m, 16), 0, BF16)
    a[:, 0] = counting(m, 251)
    d = kukri.matmul(a, full((16, 32768), 1, BF16), out=poisoned(m, 32768, dtype=BF16))
    assert_equal(d.amin(dim=1), a[:, 0])
    assert_equal(d.amax(dim=1), a[:, 0])


def test_more_matrices_than_a_grid_has_rows():
    values = (counting(65537, 61) + 1)[:, None, None].repeat(1, 8, 8)
    d = kukri.matmul(values, full((65537, 8, 8), 1, BF16), out=poisoned(65537, 8, 8, dtype=FP32))
    assert_equal(d, 8 * values)


@pytest.mark.parametrize("transposed", [False, True])
def test_more_tiles_than_a_grid_has_rows(transposed):
    n = 2**24 + 8
    ones, wide = full((8, 8), 1, BF16), counting(n, 7).repeat(8, 1)
    if transposed:
        d = kukri.matmul(wide.T.contiguous(), ones, out=poisoned(n, 8, dtype=FP32)).T
    else:
        d = kukri.matmul(ones, wide, out=poisoned(8, n, dtype=FP32))
    assert torch.equal(d, 8 * wide.float())


@pytest.mark.parametrize("config", [None, *SCHEDULES], ids=lambda config: config and config.schedule)
@pytest.mark.parametrize("n", [1, 8, 264])
def test_tile_counts_around_one_and_two_waves(n, config):
    heights, k = [128 * t + 8 for t in range(271)], 4224
    a, b = full((heights[-1], k), 1, BF16), full((n, k), 1, BF16).T
    a[:, 0] = counting(len(a), 5)
    expected = k - 1 + a[:, :1].float()
    calls = [{"a": a[:m], "b": b, "out": poisoned(m, n, dtype=FP32), "config": config} for m in heights]
    kukri.compile(kukri.describe(**call) for call in calls)
    right = torch.stack([(kukri.matmul(**call) == expected[: len(call["a"])]).all() for call in calls])
    assert [m for m, is_right in zip(heights, right.tolist(), strict=True) if not is_right] == []


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_call_runs_where_its_arrays_are_and_keeps_the_current_gpu():
    ones = [torch.ones(256, 256, dtype=torch.float16, device=f"cuda:{gpu}") for gpu in (0, 1)]
    for x in ones:
        d = kukri.matmul(x, x)
        assert (d.device, torch.cuda.current_device()) == (x.device, 0)
        assert_equal(d, 256)
    with pytest.raises(ValueError, match="a is on cuda:0 but b is on cuda:1"):
        kukri.matmul(*ones)
