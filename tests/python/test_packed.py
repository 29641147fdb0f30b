"""Making, moving, saving and unpacking packed weights."""

import copy
import io
import math
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
import torch

import kukri
import packed_weights as weights
from packed_weights import FORMS, randint
from support import DEVICE, HAS_GPU, assert_equal, full

# With no GPU, the emulator runs the kernels that would pack there.
KERNELS = None if HAS_GPU else "emulator:checked"
SAVED = Path(__file__).parent / "packed_v1"


def dense(weight):
    return weight.unpack(torch.float32)


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("shape", [(8, 8), (296, 72), (2, 3, 160, 8), (0, 8), (8, 0), (0, 8, 8)])
def test_a_weight_unpacks_to_what_was_packed_also_after_saving(name, shape):
    weight, expected = FORMS[name](*shape)
    assert weight.shape == shape
    assert_equal(dense(weight), expected)
    loaded = kukri.PackedWeight.from_bytes(weight.to_bytes())
    assert (loaded.device, loaded.kind, loaded.group_size) == ("cpu", weight.kind, weight.group_size)
    assert_equal(dense(loaded), expected)
    assert loaded.to_bytes() == weight.to_bytes()


@pytest.mark.parametrize("name", ["int4", "uint4-64-fp32", "sparse-float16", "sparse-int8"])
def test_odd_extents(name):
    weight, expected = FORMS[name](131, 67)
    assert_equal(dense(kukri.PackedWeight.from_bytes(weight.to_bytes())), expected)


@pytest.mark.parametrize("name", FORMS)
def test_the_kernel_packs_as_the_host_does(name):
    weight, expected = FORMS[name](2, 136, 8, device=KERNELS)
    assert_equal(dense(weight.to("cpu")), expected)
    assert_equal(dense(kukri.PackedWeight.from_bytes(weight.to_bytes(), KERNELS or "cuda")), expected)


def test_any_strides_and_numpy():
    q = np.arange(2 * 70 * 9).reshape(9, 2, 70) % 16
    q = q.transpose(1, 2, 0)[::-1, ::-1, ::2].astype(np.int16, order="K")[:, ::-1]
    scales = np.broadcast_to(np.float32([[1], [2], [4]]), (2, 3, 5))
    weight = kukri.pack_int4(q, scales, np.full((2, 3, 5), 7, np.float16))
    out = np.zeros((5, 70, 4), np.float16).T[::2]
    assert weight.unpack(out=out) is out
    np.testing.assert_array_equal(out, (q - 7) * scales.repeat(32, 1)[:, :70])
    np.testing.assert_array_equal(weight.unpack(np.float32), out)


@pytest.mark.parametrize(
    ("k", "groups", "size"), [(160, 5, 32), (160, 3, 64), (160, 2, 128), (160, 1, 256), (20, 1, 128)]
)
def test_the_group_size_follows_from_the_shapes(k, groups, size):
    assert kukri.pack_int4(randint(0, 1, k, 8), full((groups, 8), 1)).group_size == size


def test_parameters_and_the_types_and_shapes_of_fp4_checkpoints():
    codes, scales, _ = weights.fp4_parts((2, 64, 8), 32, 120, 130)
    blocks = codes.unflatten(-1, (2, 16)).view(torch.float4_e2m1fn_x2)
    as_saved = kukri.pack_mxfp4(blocks, scales.view(torch.float8_e8m0fnu))
    assert as_saved.to_bytes() == kukri.pack_mxfp4(codes, scales).to_bytes()
    ones = kukri.pack_nvfp4(full((2, 8, 8), 0x22, torch.uint8), full((2, 8, 1), 0x38, torch.uint8), 3)
    assert_equal(dense(ones), 3)
    assert_equal(dense(kukri.pack_sparse(torch.nn.Parameter(full((2, 8), 5)))), 5)


@pytest.mark.parametrize("device", [None, KERNELS])
def test_the_first_offending_index_is_named(device):
    q, scales = randint(0, 8, 2, 160, 8), full((2, 3, 8), 1)
    zeros = randint(0, 16, 2, 3, 8)
    zeros[1, 1, 7] = 16
    with pytest.raises(ValueError, match=r"zeros\[1, 1, 7\] = 16, but must be an integer from 0 to 15"):
        kukri.pack_int4(q, scales, zeros, device=device)
    q[1, 159, 0], q[1, 130, 5] = -9, 8
    with pytest.raises(
        ValueError, match=r"q\[1, 130, 5\] = 8, but .* -8 to 7\. Values from 0 to 15 need zeros"
    ):
        kukri.pack_int4(q, scales, device=device)
    with pytest.raises(ValueError, match=r"q\[1, 159, 0\] = -9, but must be an integer from 0 to 15"):
        kukri.pack_int4(q, scales, zeros, device=device)
    for value in (1 << 32, 0.5, math.nan):
        with pytest.raises(ValueError, match=r"q\[0, 0\] = "):
            kukri.pack_int4(torch.tensor([[value]], device=DEVICE), full((1, 1), 1), device=device)
    w = full((11, 3), 0)
    w[8:, 0] = w[5:8, 2] = math.nan
    with pytest.raises(ValueError, match=r"w\[4:8, 2\] has 3 values that are not zero"):
        kukri.pack_sparse(w, device=device)
    with pytest.raises(ValueError, match=r"\[5, 2\] = -?nan, but 4 bits hold only finite weights"):
        kukri.quantize(w, "nvfp4", device=device)


def zeros_of(dtype, *shape):
    return full(shape, 0, dtype)


def load_gptq(g_idx=None, qzeros=(2, 1), **options):
    if g_idx is not None:
        g_idx = torch.tensor(g_idx, device=DEVICE)
    return kukri.load_gptq(
        zeros_of(torch.int32, 8, 8), zeros_of(torch.int32, *qzeros), full((2, 8), 1), g_idx, **options
    )


Q, BYTES = zeros_of(torch.int8, 160, 8), zeros_of(torch.uint8, 8, 32)
REFUSED = [
    (
        lambda: kukri.pack_int4(Q, full((4, 8), 1)),
        r"\(4, 8\), .* \(5, 8\) for groups of 32, .* or \(1, 8\) for whole",
    ),
    (lambda: kukri.pack_int4(Q, full((3, 8), 1), group_size=32), r"\(3, 8\), but .* needs \(5, 8\)"),
    (lambda: kukri.pack_int4(Q, full((4, 8), 1), group_size=40), "group_size = 40, but must be 32"),
    (lambda: kukri.pack_int4(Q, full((3, 8), 1), Q), r"zeros has shape \(160, 8\), .* needs \(3, 8\)"),
    (lambda: kukri.pack_int4(Q, Q[:3]), "scales has type int8, but must have one of fp16, bf16, fp32"),
    (lambda: kukri.pack_int4(Q[0], full((8,), 1)), r"q has shape \(8,?\), but must be a matrix"),
    (lambda: kukri.pack_sparse(Q.float()), "w has type fp32"),
    (lambda: kukri.pack_sparse(Q.to("meta")), "null pointer"),
    (lambda: kukri.pack_sparse(Q, device="tpu"), "device = 'tpu'"),
    (lambda: kukri.pack_mxfp4(BYTES, BYTES[:, :4]), r"a weight of shape \(64, 8\) needs \(8, 2\)"),
    (lambda: kukri.pack_nvfp4(BYTES, BYTES[:, :4], Q[0].float()), "tensor_scale has shape"),
    (lambda: load_gptq(qzeros=(2, 8)), r"qzeros has shape \(2, 8\), .* needs \(2, 1\)"),
    (lambda: load_gptq([0] * 32 + [2] * 32), r"g_idx\[32\] = 2, but the groups are 0 to 1"),
    (lambda: load_gptq([1] * 64), r"g_idx\[32\] = 1, but that group already has its 32 rows"),
    (lambda: load_gptq([0] * 32), r"g_idx has shape"),
    (lambda: load_gptq(checkpoint_format="marlin"), "checkpoint_format = 'marlin'"),
    (
        lambda: load_gptq().unpack(out=full((8, 64), 0)),
        r"out has shape \(8, 64\), but the weight has shape \(64, 8\)",
    ),
    (lambda: load_gptq().unpack(out=full((1, 8), 0).expand(64, 8)), "overlaps itself"),
    (lambda: load_gptq().unpack(torch.int8), "out has type int8"),
]


@pytest.mark.parametrize(("call", "message"), REFUSED)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_wrong_kinds_of_object():
    with pytest.raises(TypeError, match="scales is of type list"):
        kukri.pack_int4(Q, [1.0])
    with pytest.raises(TypeError, match="either dtype"):
        load_gptq().unpack()


def test_files_pickles_and_copies(tmp_path):
    weight, expected = weights.gptq(136, 8)
    weight.save(tmp_path / "w")
    assert [path.name for path in tmp_path.iterdir()] == ["w"]
    checkpoint = io.BytesIO()
    torch.save({"w": weight}, checkpoint)
    checkpoint.seek(0)
    with torch.serialization.safe_globals([kukri.PackedWeight]):
        restored = torch.load(checkpoint)["w"]
    loaded = kukri.PackedWeight.load(tmp_path / "w").to(torch.device(DEVICE))
    for its in (loaded, restored, pickle.loads(pickle.dumps(weight)), copy.deepcopy(weight)):
        assert its.device == weight.device
        assert_equal(dense(its), expected)
    with pytest.raises(RuntimeError, match="missing"):
        weight.save(tmp_path / "missing" / "w")


@pytest.mark.gpu
def test_arrays_in_different_places_are_refused():
    with pytest.raises(ValueError, match="q is on cuda:0 but scales is in host memory"):
        kukri.pack_int4(Q, torch.ones(3, 8))


def test_files_of_version_1_still_open():
    """Never write these files again: users hold others like them."""
    k, n = torch.arange(40.0)[:, None], torch.arange(8.0)
    expected = {
        "gptq": ((k + n) % 16 - (n + (k < 8))) * (1 + (k < 8)),
        "nvfp4": weights.E2M1.cpu()[(k + n).long() % 16]
        * 2 ** (k // 16)
        * torch.tensor([0.5, 3])[:, None, None],
        "sparse": (k + 1) * ((k + n) % 4 < 2),
    }
    for name, values in expected.items():
        assert_equal(dense(kukri.PackedWeight.load(SAVED / f"{name}.kukri")), values)


def test_damage_is_found():
    saved = (SAVED / "gptq.kukri").read_bytes()
    for at in range(len(saved)):
        for damaged in (saved[:at], saved[:at] + bytes([saved[at] ^ 1]) + saved[at + 1 :]):
            with pytest.raises(ValueError, match=r"saved (Kukri )?weight"):
                kukri.PackedWeight.from_bytes(damaged)
    with pytest.raises(ValueError, match="format version 2, and this Kukri reads version 1"):
        kukri.PackedWeight.from_bytes(saved[:8] + struct.pack("<I", 2) + saved[12:])
    with pytest.raises(ValueError, match=r"test_packed\.py: this is not a saved Kukri weight"):
        kukri.PackedWeight.load(__file__)
