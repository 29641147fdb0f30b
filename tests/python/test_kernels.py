"""Launching users' own kernels."""

import struct

import numpy as np
import pytest
import torch

import kukri
from support import DEVICE

SOURCE = """#include <kukri/tile/toolkit.hpp>
using namespace kukri;
struct Both { int first; float second; };

extern "C" KUKRI_KERNEL(32, 1) gather(float* out, GlobalTensor<const float, 3> x, Both pair,
    double real, uint8_t small, bool flag, const KUKRI_GRID_CONSTANT arch::TensorMap map) {
  auto* box = reinterpret_cast<float*>(arch::dynamic_shared());
  auto* landed = reinterpret_cast<arch::Mbarrier*>(box + 8);
  arch::mbarrier_init(landed, 1);
  arch::fence_mbarrier_init();
  arch::mbarrier_arrive_expect(landed, 32);
  arch::tma_load(box, &map, Array<int, 2>{4, 1}, landed);
  arch::mbarrier_wait(landed, 0);
  double values[] = {x[1](2, 3), 1.0 * pair.first, pair.second, real, 1.0 * small, 1.0 * flag, box[5]};
  for (int i = 0; i < 7; ++i) out[i] += values[i];
}
"""
KERNEL = kukri.Kernel(SOURCE, "gather")
LAUNCH = {"grid": 1, "threads": 1, "shared_bytes": 64}
EXPECTED = [24, 6, 1.5, 4, 256, 2, 22]


def arguments(device=DEVICE, **changed):
    numbers = torch.arange(24.0, device=device)
    usual = {
        "out": torch.ones(7, device=device),
        "x": numbers.view(4, 3, 2).permute(2, 1, 0),
        "pair": struct.pack("if", 5, 0.5),
        "real": 3,
        "small": 255,
        "flag": True,
        "map": kukri.TensorMap(numbers.view(3, 8).clone(), box=(2, 4)),
    }
    return list((usual | changed).values())


@pytest.mark.parametrize("device", sorted({"cpu", DEVICE}))
def test_every_kind_of_argument_arrives(device):
    given = arguments(device)
    KERNEL.launch(*given, **LAUNCH)
    assert given[0].tolist() == EXPECTED
    assert (given[0]._version, given[1]._version) == (1, 0)


def test_numpy_arrays_and_scalars_with_negative_strides():
    out = np.ones(7, np.float32)
    x = np.arange(23, -1, -1, dtype=np.float32).reshape(2, 3, 4)[::-1, ::-1, ::-1]
    x.flags.writeable = False
    KERNEL.launch(*arguments("cpu", out=out, x=x, real=np.float32(3), small=np.int64(255)), **LAUNCH)
    assert out.tolist() == EXPECTED


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"more": 1}, "gather takes 7 arguments, but 8 were given"),
        ({"out": 1.5}, r"arguments\[0\] of gather is a float, but the kernel takes an array"),
        ({"out": torch.ones(7).half()}, "has type fp16, but the kernel takes fp32"),
        ({"out": torch.ones(14)[::2]}, r"has strides \(2,?\), which a pointer would lose"),
        ({"out": read_only(np.ones(7, np.float32))}, "is read-only"),
        ({"out": np.ones(7, ">f4")}, "is read-only"),
        ({"x": torch.ones(2, 3)}, r"arguments\[1\] .* has shape \(2, 3\), but the kernel takes 3 axes"),
        ({"x": torch.ones(2, 3, 4, device="meta")}, "but no memory"),
        ({"pair": b"1234"}, "has 4 bytes, but the kernel takes 8"),
        ({"small": 256}, "= 256 does not fit the kernel's uint8"),
        ({"small": -1}, "= -1 does not fit"),
        ({"small": 1.0}, "is a float, but the kernel takes uint8"),
        ({"flag": 2}, "= 2 does not fit the kernel's bool"),
        ({"map": torch.ones(3, 8)}, "is an array, but the kernel takes a TensorMap"),
        ({"map": kukri.TensorMap(torch.ones(3, 9), (2, 4))}, r"has strides \(9, 1\), but TMA needs"),
        ({"map": kukri.TensorMap(torch.ones(25)[1:].view(3, 8), (2, 4))}, "TMA needs a multiple of 16"),
        ({"map": kukri.TensorMap(torch.ones(3, 8), (4,))}, r"has shape \(3, 8\) and box \(4,?\)"),
        ({"map": kukri.TensorMap(torch.ones(3, 8), (2, 3))}, "is refused: .*box"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_written(changed, message):
    given = arguments("cpu", **changed)
    with pytest.raises(ValueError, match=message):
        KERNEL.launch(*given, **LAUNCH)
    assert "out" in changed or given[0].tolist() == [1] * 7


def test_a_wrong_kind_of_object_is_a_type_error():
    with pytest.raises(TypeError, match=r"arguments\[3\] is of type str"):
        KERNEL.launch(*arguments(real="3"), **LAUNCH)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"grid": 0}, "grid"),
        ({"grid": (1, 1, 1, 1)}, "4 axes"),
        ({"threads": 2000}, "threads = 2000"),
        ({"cluster": 2}, "cluster = 2"),
    ],
)
def test_a_wrong_launch_is_refused(changed, message):
    with pytest.raises(ValueError, match=message):
        KERNEL.launch(*arguments("cpu"), **LAUNCH | changed, device="emulator")


@pytest.mark.parametrize(
    ("name", "defines", "message"),
    [
        ("", {}, "not a C"),
        ("a b", {}, "not a C"),
        ("scatter", {}, "nowhere in"),
        ("gather", {"A\n#error": 1}, "not a C"),
    ],
)
def test_names_are_identifiers(name, defines, message):
    with pytest.raises(ValueError, match=message):
        kukri.Kernel(SOURCE, name, defines)


def test_errors_give_the_line_in_the_users_file():
    kernel = kukri.Kernel(SOURCE.replace("box + 8", "lid"), "gather", {"UNUSED": 1}, file='my "own"\nfile.cu')
    with pytest.raises(RuntimeError, match=r"my__own__file\.cu\(8\).*lid"):
        kernel.compile()


def test_the_checked_emulator_sees_past_the_end_of_a_host_array():
    given = arguments("cpu", out=torch.ones(4))
    with pytest.raises(RuntimeError, match=r"(?s)out of bounds.*kernel\.cu:15"):
        KERNEL.launch(*given, **LAUNCH, device="emulator:checked")
    assert given[0].tolist() == [1] * 4
