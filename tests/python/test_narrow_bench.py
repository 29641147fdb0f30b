"""The benchmark's 8-bit, packed and grouped workloads. Their timing, and most peers, need a GPU."""

import pytest

from bench import contenders, narrow
from bench.cases import FAMILIES, Case
from bench.settings import Settings
from bench.workload import Pool
from support import DEVICE

NARROW = [name for name, family in FAMILIES.items() if family.kind == "narrow"]


@pytest.mark.parametrize("family", NARROW)
def test_the_check_passes_kukri_and_fails_one_wrong_element(family):
    workload = narrow.NarrowWorkload(Case(family, 16, 192, 256), Pool(DEVICE), most_sets=2)
    (result,) = contenders.kukri_call(workload)(workload.sets[0])
    workload.reference().check([result])
    result[3, 5] += 1 if family == "int8" else 4
    with pytest.raises(ArithmeticError, match=r"^1 of"):
        workload.reference().check([result])


@pytest.mark.gpu
@pytest.mark.parametrize("family", NARROW)
def test_the_peers_compute_the_same_product(family):
    workload = narrow.NarrowWorkload(Case(family, 128, 256, 512), Pool(DEVICE), most_sets=1)
    peer, *_ = contenders.variants(FAMILIES[family].peer, workload, Settings()).values()
    workload.reference().check(peer(workload.sets[0]))


def test_packing_is_measured_in_each_form():
    assert [name.split(",")[0] for name, _, _ in narrow.packing_figures(128, 8, DEVICE)] == [
        "pack_int4",
        "pack_sparse",
        "quantize to nvfp4",
    ]


@pytest.mark.parametrize("gradient", ["", "dgrad", "wgrad"])
def test_each_grouped_pass_agrees_with_its_peer(gradient):
    case = Case.parse("grouped", f"200x64x32 groups=5 {gradient}")
    workload = contenders.make_workload(case, Pool(DEVICE), most_sets=1)
    assert len(set(workload.sizes)) > 2
    (peer,) = contenders.variants("torch._grouped_mm", workload, Settings()).values()
    for contender in (contenders.kukri_call(workload), peer):
        workload.reference().check(contender(workload.sets[0]))
