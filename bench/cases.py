"""What is measured: families of cases, their peers and their targets."""

from __future__ import annotations

import dataclasses
import math
import random
from pathlib import Path
from typing import Any

from bench.layers import DIRECTIONS, Layer


@dataclasses.dataclass(frozen=True)
class Family:
    """Targets are the least geometric mean, and the least single value, of peer time over Kukri's."""

    peer: str
    geomean: float | None
    worst: float
    second_peer: str | None = None  # Kukri is to be no slower than this one.
    dtype: str = "bfloat16"
    precision: str | None = None
    arch: str | None = None
    shapes_of: str | None = None  # The family whose cases it shares.
    kind: str = "plain"  # Or "narrow" or "grouped", which make their own arrays.


FAMILIES = {
    "large": Family("cuBLASLt", 1.04, 0.98),
    "mid": Family("cuBLASLt", 1.08, 0.97),
    "skinny": Family("cuBLASLt", 1.12, 1.00),
    "deep": Family("cuBLASLt", 1.05, 0.97),
    "odd": Family("cuBLASLt", 3.0, 1.8, second_peer="torch.compile"),
    "batched": Family("cuBLASLt", 1.03, 0.97),
    "batched-small": Family("cuBLASLt", 3.0, 2.0),
    "fused": Family("torch.compile", 1.6, 1.0),
    # The large shapes with a bias and an activation, which may cost 3%.
    "activation": Family("plain product", None, 1 / 1.03),
    "fp32": Family("cuBLASLt", 2.0, 1.2, dtype="float32"),
    "complex64": Family("cuBLASLt", 2.0, 1.2, dtype="complex64"),
    "fma": Family("cuBLASLt", 0.95, 0.90, dtype="float32", precision="fma", shapes_of="fp32"),
    "tf32": Family("cuBLASLt", 1.10, 0.97, dtype="float32", precision="tf32"),
    "fp64": Family("cuBLASLt", 1.00, 0.95, dtype="float64"),
    "fp32-small": Family("torch.mm", None, 1.0, dtype="float32"),
    "sm80": Family("cuBLASLt", 0.60, 0.55, arch="sm80", shapes_of="large"),
    "fp8-tensor": Family("torch._scaled_mm", 1.05, 0.97, kind="narrow"),
    "fp8-row": Family("torch._scaled_mm", 1.25, 1.00, kind="narrow"),
    "fp8-block": Family("torch._scaled_mm", 1.30, 1.05, kind="narrow"),
    "int8": Family("torch._int_mm", 1.6, 1.05, kind="narrow"),
    "int4-decode": Family("cuBLASLt", 3.0, 2.4, kind="narrow"),
    "int4-batch": Family("cuBLASLt", 1.4, 0.95, kind="narrow"),
    "sparse": Family("cuSPARSELt", 1.2, 1.0, kind="narrow"),
    "grouped": Family("torch._grouped_mm", 1.2, 1.05, kind="grouped"),
    "grouped-decode": Family("torch._grouped_mm", None, 1.0, kind="grouped"),
    "grouped-limit": Family("reading the weights", None, 0.9, kind="grouped", shapes_of="grouped-decode"),
    "conv": Family("cuDNN", 1.10, 0.95),
    "conv-stem": Family("cuDNN", 3.0, 2.0),
    "conv-grouped": Family("cuDNN", 2.0, 1.2),
    # Channels first, 1-D and 3-D.
    "conv-other": Family("cuDNN", None, 1.0),
    # Random extents and storage orders.
    "survey": Family("torch.mm", None, 0.9),
    # The same, crossed with types, batches and epilogues; and random convolutions.
    "crossed": Family("torch", None, 0.9),
}

MOST_REGRET = 1.03
"""The target for the geometric mean of the planner's time over the best candidate's."""

RANDOM_CASES = {"survey": 200, "crossed": 500}

_TYPES = ("bfloat16", "bfloat16", "float16", "tf32", "float32", "float64", "complex64", "complex128")
_EPILOGUES = ("bias-relu", "bias-gelu", "bias-gelu-residual-colsum", "logsumexp", "argmin")
_MOST_CROSSED_PRODUCTS = 2**33
_MOST_CROSSED_ELEMENTS = 2**26


@dataclasses.dataclass(frozen=True)
class Case:
    """A product, written as in shapes.tsv: "512x512x64 batch=8 a=m-major b=n-major swiglu"."""

    family: str
    m: int
    n: int
    k: int
    batch: int = 1
    shares_b: bool = False  # One B serves the whole batch.
    a_m_major: bool = False
    b_n_major: bool = False
    epilogue: str | None = None
    groups: int = 0  # M is then the total of their rows.
    gradient: str | None = None  # Of a grouped product: "dgrad" or "wgrad".
    layer: Layer | None = None  # A convolution, which then stands in for all the above.
    type: str | None = None  # In place of the family's: a name of torch's, or "tf32". It is written last.

    def traits(self) -> Family:
        """The family's, with this case's type."""
        family = FAMILIES[self.family]
        if self.type == "tf32":
            return dataclasses.replace(family, dtype="float32", precision="tf32")
        return dataclasses.replace(family, dtype=self.type or family.dtype)

    @staticmethod
    def parse(family: str, text: str) -> Case:
        text, typed, name = text.partition(" type=")
        if typed:
            return dataclasses.replace(Case.parse(family, text), type=name)
        if text.startswith(DIRECTIONS):
            return Case(family, 0, 0, 0, layer=Layer.parse(text))
        extents, *words = text.split()
        m, n, k = map(int, extents.split("x"))
        case = Case(family, m, n, k)
        for word in words:
            if word.startswith("batch="):
                case = dataclasses.replace(case, batch=int(word.removeprefix("batch=")))
            elif word.startswith("groups="):
                case = dataclasses.replace(case, groups=int(word.removeprefix("groups=")))
            elif word in ("dgrad", "wgrad"):
                case = dataclasses.replace(case, gradient=word)
            elif word == "a=m-major":
                case = dataclasses.replace(case, a_m_major=True)
            elif word == "b=shared":
                case = dataclasses.replace(case, shares_b=True)
            elif word == "b=n-major":
                case = dataclasses.replace(case, b_n_major=True)
            else:
                case = dataclasses.replace(case, epilogue=word)
        return case

    def __str__(self) -> str:
        if self.type:
            return f"{dataclasses.replace(self, type=None)} type={self.type}"
        if self.layer:
            return str(self.layer)
        words = {
            f"{self.m}x{self.n}x{self.k}": True,
            f"batch={self.batch}": self.batch > 1,
            "b=shared": self.shares_b,
            f"groups={self.groups}": self.groups > 0,
            str(self.gradient): self.gradient is not None,
            "a=m-major": self.a_m_major,
            "b=n-major": self.b_n_major,
            str(self.epilogue): self.epilogue is not None,
        }
        return " ".join(word for word, applies in words.items() if applies)


def listed(family: str) -> list[Case]:
    """The family's own cases."""
    if family in RANDOM_CASES:
        return drawn(family, RANDOM_CASES[family], seed=0)
    if family == "activation":
        return [
            dataclasses.replace(case, family=family, epilogue=epilogue)
            for case in listed("large")
            for epilogue in ("bias-relu", "bias-gelu")
        ]
    rows = (line.split("\t") for line in Path(__file__).with_name("shapes.tsv").read_text().splitlines())
    return [Case.parse(family, row[1]) for row in rows if row[0] == (FAMILIES[family].shapes_of or family)]


def drawn(family: str, count: int, seed: int) -> list[Case]:
    """Random cases of the family's kind."""
    generator = random.Random(f"{family} {seed}")
    if family in RANDOM_CASES:
        return [(_any_case if family == "survey" else _crossed_case)(generator) for _ in range(count)]
    models = listed(family)
    return [_similar_case(models[index % len(models)], generator) for index in range(count)]


def _any_case(generator: random.Random) -> Case:
    unit = generator.choice((1, 8))
    m, n, k = (max(1, round(16384 ** generator.random() / unit)) * unit for _ in range(3))
    return Case("survey", m, n, k, a_m_major=generator.random() < 0.5, b_n_major=generator.random() < 0.5)


def _crossed_case(generator: random.Random) -> Case:
    pick = generator.choice
    if generator.random() < 0.12:
        # torch's float convolutions use TF32.
        return Case("crossed", 0, 0, 0, layer=Layer.any(generator), type=pick(_TYPES[:4]))
    name = pick(_TYPES)
    batch = pick((1, 1, round(2 * 512 ** generator.random())))
    options: dict[str, Any] = {
        "type": name,
        "batch": batch,
        "shares_b": batch > 1 and pick((False, False, True)),
    }
    if batch == 1 and "complex" not in name:
        options["epilogue"] = pick((None, pick(_EPILOGUES)))
    while True:
        case = dataclasses.replace(_any_case(generator), family="crossed", **options)
        m, n, k = case.m, case.n, case.k
        if (
            batch * m * n * k <= _MOST_CROSSED_PRODUCTS
            and batch * max(m * n, m * k, n * k) <= _MOST_CROSSED_ELEMENTS
        ):
            return case


def _similar_case(model: Case, generator: random.Random) -> Case:
    """Each extent moves by up to 1.5 times either way, and stays as aligned, or as odd, as it was."""
    if model.layer:
        return dataclasses.replace(model, layer=model.layer.similar(generator))

    def move(extent: int) -> int:
        if extent == 1:
            return 1
        unit = min(extent & -extent, 128 if FAMILIES[model.family].kind == "narrow" else 64)
        multiple = max(1, round(extent / unit * 1.5 ** generator.uniform(-1, 1)))
        return unit * (multiple | 1 if unit < 8 else multiple)

    case = dataclasses.replace(
        model, m=move(model.m), n=move(model.n), k=move(model.k), batch=move(model.batch)
    )
    # torch takes scales for blocks only where K has a multiple of four blocks.
    return dataclasses.replace(case, k=math.ceil(case.k / 512) * 512) if case.family == "fp8-block" else case
