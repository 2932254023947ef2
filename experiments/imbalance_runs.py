"""Which runs the study of imbalanced data consists of."""

import hashlib
import json
from typing import Any, NamedTuple

from offline_jax.config import make_plan

TASKS = ("walker2d", "halfcheetah")
ABLATION_TASK = "walker2d"
ROWS = 1_000_000
HARDEST, EXPERT_MAJORITY, MEDIUM = "0.9", "0.1", "medium"

# Every run gets these, so that the comparison stays fair.
SHARED_AGENT: dict[str, Any] = {}

MAIN: dict[str, dict[str, Any]] = {"cql": {"algorithm": "cql"}, "rc_cql": {}}
ABLATIONS: dict[str, dict[str, Any]] = {
    "rc_cql without pseudo-labels": {"sampler": {"num_clusters": 1}},
    "rc_cql without resampling and reweighting": {"sampler": {"name": "uniform"}, "agent": {"reweight": False}},
    "rc_cql without the rare-cluster penalty": {"agent": {"rare_penalty": False}},
    "rc_cql without the tighter bound": {"agent": {"tighter_bound": "off"}},
    "rc_cql with a constant bonus": {"agent": {"tighter_bound": "constant"}},
}
SAMPLERS: dict[str, dict[str, Any]] = {
    f"cql with {name}": {"algorithm": "cql", "sampler": {"name": name}} for name in ("quality", "return", "cluster")
}


class Size(NamedTuple):
    steps: int
    seeds: range
    shares: tuple[str, ...]


# Settings are chosen on seeds from 100 up, and never on these.
CPU_SIZE = Size(50_000, range(3), ("0.5", "0.7", "0.9"))
PAPER_SIZE = Size(1_000_000, range(4), ("0.5", "0.6", "0.7", "0.8", "0.9"))


class Run(NamedTuple):
    task: str
    data: str  # the random share, or "medium"
    method: str
    steps: int
    seed: int

    def config(self) -> dict[str, Any]:
        changes = (MAIN | ABLATIONS | SAMPLERS)[self.method]
        sizes = {"steps": self.steps, "eval_every": self.steps // 5, "eval_episodes": 20, "seed": self.seed}
        agent = SHARED_AGENT | changes.get("agent", {})
        return {"algorithm": "rc_cql", "dataset": dataset_id(self.task, self.data), **sizes, **changes, "agent": agent}

    def key(self) -> str:
        """Changes with any setting, a default too, so that a result of other settings is never reported."""
        resolved = make_plan(self.config()).to_dict() | {"precision": "auto"}
        return hashlib.sha256(json.dumps(resolved, sort_keys=True).encode()).hexdigest()[:12]


def dataset_id(task: str, data: str) -> str:
    if data == MEDIUM:
        return f"builtin/{task}/medium-v0"
    random_rows = round(float(data) * ROWS)
    # The smallest of two sizes that will do, so that few datasets are collected.
    expert_size = 100_000 if data == HARDEST else 900_000
    return f"builtin/{task}/random-900000-v0@{random_rows}+builtin/{task}/expert-{expert_size}-v0@{ROWS - random_rows}"


def study(size: Size) -> list[Run]:
    """The most telling runs come first."""
    others = [share for share in reversed(size.shares) if share != HARDEST] + [MEDIUM, EXPERT_MAJORITY]
    cells = [(task, HARDEST, method) for task in TASKS for method in MAIN]
    cells += [(ABLATION_TASK, HARDEST, method) for method in SAMPLERS | ABLATIONS]
    cells += [(task, data, method) for data in others for task in TASKS for method in MAIN]
    return [Run(*cell, size.steps, seed) for cell in cells for seed in size.seeds]
