"""Whole steps of unmodified, randomly initialised models, before and after kukri.torch.accelerate."""

from __future__ import annotations

import copy
import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

import kukri.torch
from bench import timing
from bench.report import verdict
from bench.settings import Settings

Step = Callable[[], Tensor]
"""Does one step, and gives what both contenders must agree on."""

# Each of a model's hundred steps rounds to bf16's 8 bits, which leaves logits a few hundredths from fp32's.
# A loss is a mean over thousands of tokens.
_MOST_LOGIT_ERROR = 2**-4
_MOST_LOSS_ERROR = 2**-8
_MOST_IMAGE_LOSS_ERROR = 2**-6  # A mean over only 128 images.

# The shapes of Llama 3 8B, with a quarter of its layers.
_LLAMA = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 8,
    "vocab_size": 128256,
}


def training_step(model: Any, inputs: Tensor, labels: Tensor | None = None) -> Step:
    """Forward under autocast, backward, and AdamW. Gives the loss. Tokens are their own labels."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def step() -> Tensor:
        optimizer.zero_grad()
        with torch.autocast(inputs.device.type, torch.bfloat16):
            if labels is None:
                loss = model(inputs, labels=inputs, use_cache=False).loss
            else:
                loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        # Waiting for the loss keeps the host's time for one step out of the next contender's.
        return torch.tensor(loss.item())

    return step


def decode_step(model: Any, tokens: Tensor, most_steps: int) -> Step:
    """Each sequence's last token against a cache of the others. Gives the logits."""
    context = tokens.shape[1] - 1
    cache = transformers.StaticCache(model.config, max_cache_len=context + most_steps)
    with torch.no_grad():
        model(tokens[:, :-1], past_key_values=cache, logits_to_keep=1)
    # Each step fills another slot of the cache. The mask hides those, so that all steps are the same.
    slots = torch.arange(context + most_steps, device=tokens.device)
    mask = (slots <= context).expand(len(tokens), 1, 1, -1)
    position = slots[None, context : context + 1]

    @torch.no_grad()
    def step() -> Tensor:
        outputs = model(tokens[:, -1:], attention_mask=mask, position_ids=position, past_key_values=cache)
        logits: Tensor = outputs.logits
        return logits

    return step


def error(ours: Step, theirs: Step) -> float:
    """The relative distance between the two results, after both have taken a few steps."""
    for _ in range(3):
        got, expected = ours().float(), theirs().float()
    return float((got - expected).norm() / expected.norm())


class _Timed:
    calls = 1

    def __init__(self, step: Step, captured: bool) -> None:
        self._run: Callable[[], object] = step
        if captured:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                step()
            self._run = graph.replay

    def replay(self) -> None:
        self._run()


class Row(NamedTuple):
    case: str
    kukri_ms: float
    torch_ms: float
    error: float
    most_error: float
    target: float


def _race(
    case: str,
    model: Any,
    make_step: Callable[[Any], Step],
    captured: bool,
    goals: tuple[float, float],
    rounds: int,
) -> Row:
    steps = {"kukri": make_step(kukri.torch.accelerate(copy.deepcopy(model))), "torch": make_step(model)}
    distance = error(*steps.values())
    times = timing.median_microseconds({name: _Timed(step, captured) for name, step in steps.items()}, rounds)
    return Row(case, times["kukri"] / 1e3, times["torch"] / 1e3, distance, *goals)


def _gpt2(settings: Settings) -> Row:
    config = transformers.GPT2Config(attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0)
    with torch.device("cuda"):
        model, tokens = transformers.GPT2LMHeadModel(config), torch.randint(config.vocab_size, (8, 1024))
    make_step = functools.partial(training_step, inputs=tokens)
    return _race(
        "GPT-2 training, 8x1024 tokens, eager",
        model,
        make_step,
        False,
        (_MOST_LOSS_ERROR, 1.15),
        settings.rounds,
    )


def _llama(batch: int, settings: Settings) -> Row:
    config = transformers.LlamaConfig(**_LLAMA)
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        tokens = torch.randint(config.vocab_size, (batch, 257))
    make_step = functools.partial(decode_step, tokens=tokens, most_steps=(settings.rounds // 64 + 2) * 64)
    return _race(
        f"Llama decode, batch {batch}, CUDA graph",
        model,
        make_step,
        True,
        (_MOST_LOGIT_ERROR, 1.08),
        settings.rounds,
    )


def _vision(name: str, target: float, settings: Settings) -> Row:
    torch.backends.cudnn.benchmark = True
    with torch.device("cuda"):
        model = importlib.import_module("timm").create_model(name).to(memory_format=torch.channels_last)
        images = torch.randn(128, 3, 224, 224).contiguous(memory_format=torch.channels_last)
        make_step = functools.partial(training_step, inputs=images, labels=torch.randint(1000, (128,)))
    goals = (_MOST_IMAGE_LOSS_ERROR, target)
    return _race(f"{name} training, 128 images, eager", model, make_step, False, goals, settings.rounds)


def report(settings: Settings, record: dict[str, Any]) -> bool:
    """Prints a row for each step, adds it to `record`, and returns whether all results matched torch's."""
    torch.manual_seed(0)
    torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    print(f"card: {torch.cuda.get_device_name()}")
    print(f"{'case':<42}{'kukri ms':>9}{'torch ms':>9}{'error':>9}  ratio")
    rows: list[Row] = record.setdefault("models", [])
    decoders = [functools.partial(_llama, batch) for batch in (1, 16)]
    vision = [functools.partial(_vision, *goal) for goal in (("resnet50", 1.05), ("convnext_tiny", 1.15))]
    measures: list[Callable[[Settings], Row]] = [_gpt2, *decoders, *vision]
    for measure in measures:
        row = measure(settings)
        ratio = verdict(row.torch_ms / row.kukri_ms, row.target)
        failure = "" if row.error <= row.most_error else "  FAILED to match torch"
        print(f"{row.case:<42}{row.kukri_ms:9.3f}{row.torch_ms:9.3f}{row.error:9.1e}  {ratio}{failure}")
        rows.append(row)
    return all(row.error <= row.most_error for row in rows)
