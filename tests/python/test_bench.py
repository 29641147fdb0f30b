"""The benchmark's cases, checks and report. Its timing needs a GPU."""

import copy
import json
import math
from pathlib import Path

import pytest
import torch

import kukri
from bench import cases, contenders, kernels, report
from bench.cases import FAMILIES, Case
from bench.epilogues import EPILOGUES
from bench.results import Result, Swept
from bench.settings import Settings, format_config, parse_config
from bench.workload import ROTATED_BYTES, Pool, Reference, Workload
from support import DEVICE, run_python


@pytest.mark.parametrize("family", FAMILIES)
def test_cases_are_seeded_and_survive_their_text(family):
    drawn = cases.drawn(family, 20, seed=1)
    assert drawn == cases.drawn(family, 20, seed=1) != cases.drawn(family, 20, seed=2)
    for case in cases.listed(family) + drawn:
        assert Case.parse(family, str(case)) == case
        assert case.epilogue in EPILOGUES


def test_random_odd_cases_stay_odd():
    assert all(case.m % 8 or case.n % 8 or case.k % 8 for case in cases.drawn("odd", 100, seed=0))


@pytest.mark.parametrize(
    "family", [name for name, x in FAMILIES.items() if name not in cases.RANDOM_CASES and x.kind != "narrow"]
)
def test_inputs_rotate_through_more_than_l2(family):
    for case in cases.listed(family):
        sets = contenders.make_workload(case, Pool("meta"), most_sets=256).sets
        assert sum(x.nbytes for one in sets for x in (one.a, one.b, *one.operands)) >= ROTATED_BYTES


def test_storage_orders_are_as_the_case_says():
    plain, marked = (
        Workload(Case.parse("mid", text), Pool("meta"), most_sets=1).sets[0]
        for text in ("2x3x5", "2x3x5 a=m-major b=n-major")
    )
    assert (plain.a.stride(), plain.b.stride()) == ((5, 1), (1, 5))
    assert (marked.a.stride(), marked.b.stride()) == ((1, 2), (3, 1))


@pytest.mark.parametrize("epilogue", EPILOGUES)
def test_the_check_passes_right_results_and_fails_one_wrong_element(epilogue):
    workload = Workload(Case("fused", 200, 136, 64, epilogue=epilogue), Pool(DEVICE), most_sets=2)
    arrays = workload.sets[0]
    reference = Reference(arrays, epilogue)
    reference.check(contenders.torch_call(workload, None)(arrays))
    results = contenders.kukri_call(workload)(arrays)
    reference.check(results)
    results[-1].view(-1)[-1] = math.nan if results[-1].is_floating_point() else -1
    with pytest.raises(ArithmeticError, match=r"^1 of"):
        reference.check(results)


@pytest.mark.parametrize("family", ["fma", "complex64", "tf32", "fp64", "sm80"])
def test_a_family_sets_its_type_and_mainloop(family):
    workload = Workload(Case(family, 64, 64, 64), Pool(DEVICE), most_sets=1)
    arrays = workload.sets[0]
    kernel = kukri.explain(**workload.kukri_arguments(arrays)).candidates[0].kernel
    assert {"fp64": "dmma", "sm80": "m16n8k16", "tf32": "fp32"}.get(family, family) in kernel
    Reference(arrays, None, workload.family.precision).check(contenders.kukri_call(workload)(arrays))


@pytest.mark.parametrize("direction", ["fprop", "dgrad", "wgrad"])
def test_a_convolution_agrees_with_its_peer(direction):
    case = Case.parse("conv", f"{direction} n=2 c=64 hw=6 k=64 filter=3 stride=2 groups=1")
    workload = Workload(case, Pool(DEVICE), most_sets=1)
    arrays = workload.sets[0]
    assert all(x.stride(1) == 1 for x in (arrays.a, arrays.b, *arrays.out))
    assert "conv" in kukri.explain(workload.describe(arrays)).candidates[0].kernel
    reference = Reference(arrays, None, layer=case.layer)
    for contender in (
        contenders.kukri_call(workload),
        *contenders.variants("cuDNN", workload, Settings()).values(),
    ):
        reference.check(contender(arrays))


def test_a_config_survives_its_text():
    config = kukri.Config(tile=(128, 256, 64), stages=4, schedule="stream_k", repack=False)
    assert parse_config(format_config(config)) == config


def test_the_summary_sets_figures_beside_targets():
    results = [
        Result("large", "1x1x1", times={"kukri": 10, "peer": 40}, sweep=[Swept("", "", 1, measured=5)]),
        Result("large", "2x2x2", times={"kukri": 10, "peer": 9}),
        Result("large", "3x3x3", errors=["kukri: wrong"]),
    ]
    assert report.summary("large", results) == (
        "== large against cuBLASLt: 2 of 3 cases, geomean 1.897 (target 1.04: met), "
        "worst 0.900 (target 0.98: MISSED), 1 below it, regret 2.000 (target 1.03: MISSED)"
    )
    assert "FAILED kukri: wrong" in report.row(results[2])


def test_the_tutorials_float_steps_are_checked_beside_their_peer(monkeypatch):
    monkeypatch.setattr(kernels, "Pool", lambda _: Pool(DEVICE))
    monkeypatch.setattr(kernels, "_race", lambda case, flops, workload, entries, *_: list(entries))
    name = next(name for name, step in kernels.gemm.STEPS.items() if step.dtype == torch.float32)
    entered = kernels._products(
        "128x128x32", torch.float32, {name: kernels._step(name)}, Settings(max_calls=2)
    )
    assert list(entered) == [name, "torch.mm"]


@pytest.mark.gpu
def test_a_run_times_every_contender(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    saved = tmp_path / "run.json"
    run = run_python(
        "-m", "bench", "mid", "--case", "256x384x512", "--rounds", 3, "--top", 2, "--json", saved
    )
    assert run.returncode == 0, run.stdout + run.stderr
    record = json.loads(saved.read_text())
    (result,) = record["results"]
    assert record["machine"]["card"] == torch.cuda.get_device_name()
    assert {"kukri", "peer", "control"} <= result["times"].keys()
    assert len(result["sweep"]) == 2


def test_both_contenders_take_the_same_model_steps():
    import transformers

    from bench import models

    tokens = torch.randint(32, (2, 6))
    sizes = {"vocab_size": 32, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    plain = transformers.LlamaForCausalLM(transformers.LlamaConfig(intermediate_size=8, **sizes))
    ours = kukri.torch.accelerate(copy.deepcopy(plain))
    decode = models.decode_step(copy.deepcopy(ours).half(), tokens, 4)
    assert models.error(decode, lambda: plain(tokens).logits[:, -1:].detach()) < 2**-9
    train = models.training_step(ours, tokens)
    assert models.error(train, models.training_step(plain, tokens)) < 2**-8
    assert train() > train()


def test_the_chart_shows_the_mean_of_the_cases_that_were_right(tmp_path):
    from bench import chart

    def run(*times, **fields):
        cases = [
            Result("large", str(i), times={"kukri": 1, "peer": t}, **fields) for i, t in enumerate(times)
        ]
        return {"machine": {"card": "a <card>"}, "results": [vars(case) for case in cases]}

    chart.draw([run(9, 2), run(0.75), run(7, 7, errors=["wrong"])], tmp_path / "chart.svg")
    text = (tmp_path / "chart.svg").read_text()
    assert f"large, against {FAMILIES['large'].peer}: 1.22" in text
    assert "a &lt;card&gt;" in text
    with pytest.raises(ValueError, match="no case that was measured"):
        chart.draw([run()], tmp_path / "empty.svg")
