"""Config, explain, tune, warm, compile, the cache and the command."""

import pickle

import pytest
import torch

import kukri
from support import HAS_GPU, assert_equal, exact_product, operands, run_python


def placeholders(m, n, k):
    return (torch.empty(shape, dtype=torch.bfloat16, device="meta") for shape in ((m, k), (k, n)))


def test_importing_kukri_imports_no_framework():
    result = run_python("-c", "import kukri, sys; print({'numpy', 'torch', 'ml_dtypes'} & set(sys.modules))")
    assert result.stdout == "set()\n"


def test_the_command_gives_output_and_status():
    result = run_python("-m", "kukri", "layout", "composition((4,3):(3,1),4:1)")
    assert (result.returncode, result.stdout) == (0, "4:3\n")
    result = run_python("-m", "kukri", "layout", "composition(")
    assert result.returncode != 0
    assert "Traceback" not in result.stderr


def test_a_config_is_a_value():
    config = kukri.Config(tile=(128, 256), schedule="stream_k", batch_invariant=True)
    assert repr(config) == "Config(tile=(128, 256), schedule='stream_k', batch_invariant=True)"
    assert {pickle.loads(pickle.dumps(config))} == {config}


def test_explain_needs_no_memory_and_ranks_its_candidates():
    explanation = kukri.explain(*placeholders(4096, 4096, 4096), epilogue=kukri.relu)
    estimates = [candidate.seconds for candidate in explanation.candidates]
    assert len(estimates) > 1
    assert explanation.limit_seconds <= estimates[0] == min(estimates)
    assert explanation.device in str(explanation)
    assert (explanation.tuned, explanation.workspace_bytes) == (False, 0)


def test_a_candidates_config_chooses_that_candidate():
    for candidate in kukri.explain(*placeholders(300, 2000, 8192)).candidates[:20]:
        assert (
            kukri.explain(*placeholders(300, 2000, 8192), config=candidate.config).candidates[0] == candidate
        )


def test_explain_follows_a_partial_config():
    config = kukri.Config(tile=(128, 128), cluster=(2, 1), stages=3, consumers="ping_pong", max_sms=100)
    plan = kukri.explain(*placeholders(4096, 4096, 4096), config=config).candidates[0].config
    assert (plan.tile, plan.cluster, plan.stages) == ((128, 128, 64), (2, 1, 1), 3)
    assert (plan.consumers, plan.max_sms) == ("ping_pong", 100)


def test_planning_refuses_what_matmul_does_not_take():
    with pytest.raises(TypeError, match="bias is no argument of matmul"):
        kukri.explain(*operands(), bias=1)
    with pytest.raises(TypeError, match=r"kukri\.describe"):
        kukri.compile([operands()])


def test_compile_fills_the_cache_and_clear_empties_it(tmp_path, monkeypatch):
    monkeypatch.setenv("KUKRI_CACHE_DIR", str(tmp_path))
    names = kukri.compile([kukri.describe(*placeholders(512, 512, 512))])
    assert kukri.cache.directory() == tmp_path
    assert [(entry.name, entry.target) for entry in kukri.cache.list()] == [(names[0], "sm_90a")]
    assert kukri.cache.clear() == 1
    assert kukri.cache.list() == []


def test_after_warm_no_smaller_m_compiles():
    a, b = operands(m=100)
    device = "cuda" if HAS_GPU else "emulator"
    assert 1 <= len(kukri.warm(a, b, device=device)) <= 12
    compiles = kukri._core.compile_count()
    for m in (1, 7, 33, 64, 100):
        assert_equal(kukri.matmul(a[:m], b), exact_product(a[:m], b))
    assert kukri._core.compile_count() == compiles


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_tune_needs_a_gpu():
    with pytest.raises(RuntimeError, match="GPU"):
        kukri.tune(*operands())


@pytest.mark.gpu
def test_tune_stores_its_winner(capsys):
    a, b = operands(512, 512, 512)
    tuning = kukri.tune(a, b, count=4)
    assert "tuning [" in capsys.readouterr().err
    explanation = kukri.explain(a, b)
    assert explanation.tuned
    assert explanation.candidates[0].config == tuning.candidates[0].config
    assert_equal(kukri.matmul(a, b), exact_product(a, b))
    assert kukri.clear_tuning() == 1
    assert not kukri.explain(a, b).tuned


@pytest.mark.parametrize(("k", "dtype"), [(4093, torch.bfloat16), (4096, torch.float32)])
def test_workspace_grows_no_faster_than_the_work(k, dtype):
    def workspace(m):
        a, b = (x.to(dtype) for x in placeholders(m, 4096, k))
        plan = kukri.explain(a, b, epilogue=lambda acc: (acc, acc.sum(0)), device="H100")
        return plan.workspace_bytes

    assert 0 < workspace(40960) <= 10 * workspace(4096)
